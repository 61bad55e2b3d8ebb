"""Every test runs in an empty folder, with dummy keys and none of the machine's settings."""

import os

import pytest

_SCRUBBED = ("ANTHROPIC_", "OPENAI_", "CLAUDE", "HUBBUB_", "OTEL_", "RAY_")

for name in list(os.environ):
    if name.startswith(_SCRUBBED) and not name.startswith("HUBBUB_TEST_"):
        del os.environ[name]

os.environ |= {
    "ANTHROPIC_API_KEY": "sk-dummy-anthropic-key",
    "OPENAI_API_KEY": "sk-dummy-openai-key",
    # A test that forgets its base URL reaches nothing.
    "ANTHROPIC_BASE_URL": "http://127.0.0.1:9",
    "OPENAI_BASE_URL": "http://127.0.0.1:9",
    "NO_PROXY": ",".join(filter(None, ["127.0.0.1,localhost", os.environ.get("NO_PROXY")])),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
