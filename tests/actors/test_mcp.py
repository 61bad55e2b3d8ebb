"""A real MCP server's tools, as recorded calls."""

import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import support.worlds_that_ask
from support.worlds_that_ask import Story, asking

import hubbub
from hubbub import BadInput, mcp
from hubbub.models import ToolCall
from hubbub.teams import Pipeline, Worker
from hubbub.testing import ScriptedModel

SERVER = Path(support.worlds_that_ask.__file__).with_name("mcp_library.py")


def calling(*calls):
    """Makes the calls, and then says what they gave."""

    def answer(request):
        if results := request.entries[-1].tool_results:
            return " | ".join(result.content for result in results)
        named = [(next(t.name for t in request.tools if n in t.name), it) for n, it in calls]
        return [ToolCall(str(n), name, arguments) for n, (name, arguments) in enumerate(named)]

    return ScriptedModel(answer)


def test_a_servers_tools_are_called_approved_and_replayed_without_it():
    Path(".env").write_text("LIBRARY_SHELF=seven\n")
    Path("server.py").write_text(SERVER.read_text())
    story = Story(asking(), tools=[mcp("python", "server.py", env={"SHELF": "${LIBRARY_SHELF}"})])
    books = [("find", {"title": "Emma"}), ("find", {"title": "Lost"}), ("lend", {"title": 3})]
    model = calling(*books, ("lend", {"title": "Emma"}), ("burn", {"title": "Emma"}))

    paused = story.run(model)
    [request] = hubbub.approve(paused.path)
    assert (request["tool"], request["why"]) == ("burn", "destructive")
    hubbub.approve(paused.path, deny=request["id"])
    Path("server.py").rename("moved.py")
    found, lost, invalid, lent, burnt = story.resume(model=model).outcome["ada"][0].split(" | ")

    assert (found, lent) == ("Emma is on shelf seven, None", "Lent.")
    assert "No such book." in lost and "Invalid arguments" in invalid and "denied" in burnt
    effects = {call["name"]: call["purpose"] for call in story.calls() if call["kind"] == "tool"}
    assert (effects["books.find"], effects["lend"]) == ("read", "write")
    assert story.replays() and not Path("burnt.txt").exists()
    assert not [it for it in psutil.Process().children() if "server.py" in it.cmdline()]


def test_a_team_worker_uses_a_server_over_http_and_the_user_says_what_reads():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", listener.fileno()
        with subprocess.Popen([sys.executable, SERVER, str(fd)], pass_fds=[fd]) as server:
            try:
                library = mcp(url, only=["lend"], effects={"lend": "read"}, prefix="town_")
                team = Pipeline({"clerk": Worker("You lend.", tools=[library])})
                model = calling(("lend", {"title": "Emma"}))
                result = team.run("Emma", model=model, engine="inline", read_only_tools=True)
            finally:
                server.kill()

    assert [tool.name for tool in model.requests[0].tools] == ["town_lend"]
    assert result.outcome["result"] == "Lent."


def test_a_server_that_cannot_start_pauses_the_run_with_its_own_words():
    Path("server.py").write_text("raise SystemExit('No catalogue here')")

    result = Story(asking(), tools=[mcp("python", "server.py")]).run(calling())

    assert (result.error.code, result.failures) == ("mcp_unreachable", 0)
    assert "No catalogue here" in result.error.message


WORLD = f"""
from hubbub import Agent, Arbiter, World, mcp, run, scenario
from hubbub.models import ToolCall
from hubbub.testing import ScriptedModel

class Librarian(Agent):
    tools = [mcp("python", {str(SERVER)!r})]

    async def step(self, turn):
        self.said = await turn.ask("Lend Emma.")

    def outcome(self):
        return self.said

@scenario
def library():
    return World(Arbiter(), {{"ada": Librarian()}}, ticks=1)

if __name__ == "__main__":
    model = ScriptedModel([ToolCall("1", "lend", {{"title": "Emma"}})])
    run(library, model=model, engine="inline", out="run")
"""


def test_a_write_happens_once_across_a_kill():
    Path("library.py").write_text(WORLD)
    Path("hold").touch()
    with subprocess.Popen([sys.executable, "library.py"]) as process:
        while not Path("lent.txt").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    Path("hold").unlink()

    assert hubbub.resume("run", model=calling()).error.code == "approval"
    [request] = hubbub.approve("run")
    hubbub.approve("run", deny=request["id"])
    result = hubbub.resume("run", model=calling())

    assert "unknown" in result.outcome["ada"] and Path("lent.txt").read_text() == "Emma\n"


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ([["python", "x.py"]], {}),
        (["http://127.0.0.1:9/mcp", "x"], {}),
        (["python"], {"headers": {"a": "b"}}),
        (["python"], {"effects": {"lend": "readonly"}}),
    ],
)
def test_a_server_that_is_wrongly_described_is_refused(words, options):
    with pytest.raises(BadInput):
        mcp(*words, **options)
