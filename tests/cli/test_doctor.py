"""`hubbub doctor` says what works, and what to change."""

import json

from support import model_server as mock
from support.cli import here
from support.model_server import Call, ModelServer, Status


def examine(answer, *flags):
    with ModelServer(answer) as server:
        return here("doctor", "--model", f"openai:local@{server.url}", *flags)


def healthy(seen):
    return Call("find_shelf", {"title": "Emma"}) if seen.tools and not seen.tool_results else None


def test_a_model_that_works_passes_in_four_calls():
    done = examine(healthy, "--json", "--price", "local=1,1")
    found = json.loads(done.stdout)

    assert [check["status"] for check in found["checks"]] == ["ok"] * 3
    assert (done.returncode, found["calls"], found["notes"]) == (0, 4, []) and found["cost_usd"] > 0


def test_a_server_that_refuses_tools_is_quoted_with_the_fix():
    done = examine(lambda seen: Status(400, message="No tools here") if seen.tools else None)

    assert done.returncode == 1 and "No tools here" in done.stdout
    assert "--enable-auto-tool-choice" in done.stdout and "--price local=" in done.stdout


def test_after_a_bad_key_nothing_more_is_tried():
    found = json.loads(examine(lambda seen: mock.BAD_KEY, "--json").stdout)

    assert [check["status"] for check in found["checks"]] == ["failed", "skipped", "skipped"]
    assert "invalid x-api-key" in found["checks"][0]["detail"]


def test_ollamas_window_is_asked_for():
    with ModelServer(healthy) as server:
        done = here("doctor", "--model", f"ollama:qwen3@{server.url}")

    assert done.returncode == 0 and "context_window=4096" in done.stdout
