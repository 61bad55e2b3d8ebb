"""Every test runs in an empty folder, with dummy keys and none of the machine's settings."""

import gc
import os
import shutil
import sys

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

_SCRUBBED = ("ANTHROPIC_", "OPENAI_", "CLAUDE", "HUBBUB_", "OTEL_", "RAY_")
_SCRUBBED += ("COLUMNS", "LINES", "FORCE_COLOR", "NO_COLOR", "TTY_")
_MEMORY = "/dev/shm"
# Longest first, and the rest after them, so that parallel workers end together.
_LONG = [
    "service/test_kills.py",
    "runtime/recovery/test_on_ray.py",
    "runtime/recovery/test_cluster.py",
    "viewer/test_reading.py",
    "viewer/test_page.py",
    "actors/hosting/test_placement.py",
    "scenarios/test_town.py",
    "runtime/checks/test_verify.py",
    "runtime/recovery/test_deadlines.py",
    "runtime/recovery/test_careless_worlds.py",
    "test_docs.py",
    "runtime/driver/test_tools.py",
    "actors/arrays/test_rows.py",
    "models/test_providers.py",
    "viewer/test_pictures.py",
    "test_packaging.py",
    "runtime/recovery/test_chaos.py",
    "actors/test_meetings.py",
    "runtime/driver/test_budget.py",
    "runtime/commands/test_used_folders.py",
    "actors/hosting/test_variables.py",
    "runtime/recovery/test_checkpoints.py",
    "runtime/commands/test_episodes.py",
    "runtime/recovery/test_kept_folders.py",
    "teams/test_team_runs.py",
    "studies/test_surveys.py",
    "cli/test_commands.py",
    "runtime/telemetry/test_telemetry.py",
    "experiments/test_tutorial.py",
    "experiments/test_sweep_command.py",
]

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

settings.register_profile(
    "steady",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("steady")
# Hypothesis also draws literals from whichever modules have been imported so far, which would
# make a seeded test's examples depend on the tests that ran before it.
providers._get_local_constants = providers.Constants

# With every SDK in one process, a full collection is a pause of tenths of a second.
gc.set_threshold(20_000, 20, 100)

# A journal waits for the disk at every call, and a busy disk keeps it waiting for long.
if os.access(_MEMORY, os.W_OK):
    _is_roomy = shutil.disk_usage(_MEMORY).free > 8 << 30
    if _is_roomy and not os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", _MEMORY)


def pytest_configure(config):
    config.option.loadscopereorder = False  # Or xdist would start the files with most tests first.


def pytest_collection_modifyitems(items):
    places = {f"tests/{name}": place for place, name in enumerate(_LONG)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(places)))


def pytest_collection_finish():
    """A run hashes and copies the loaded modules beside its scenario, so tests hide each other."""
    for name in list(sys.modules):
        if name.startswith("tests.") and name.rpartition(".")[2].startswith("test_"):
            del sys.modules[name]


@pytest.fixture(scope="module", autouse=True)
def loaded(request):
    sys.modules[request.module.__name__] = request.module
    yield
    del sys.modules[request.module.__name__]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    """The scenarios that a test loads from there are forgotten, so that no other can meet them."""
    monkeypatch.chdir(tmp_path)
    known, own = set(sys.modules), os.path.join(tmp_path, "")
    yield
    sys.path[:] = [entry for entry in sys.path if not os.path.join(entry, "").startswith(own)]
    for name in set(sys.modules) - known:
        if str(getattr(sys.modules.get(name), "__dict__", {}).get("__file__")).startswith(own):
            del sys.modules[name]


@pytest.fixture(scope="session")
def traded(tmp_path_factory):
    """One finished run of the market, which no test may change."""
    from support.market import PRICES, market, traders

    from hubbub import run

    out = tmp_path_factory.mktemp("observing") / "traded"
    return run(market, model=traders(), prices=PRICES, engine="inline", out=out)
