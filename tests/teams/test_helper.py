"""A worker offered to another agent's model as a tool."""

from support.model_server import Call, ModelServer, Status

from hubbub import replay, resume
from hubbub.teams import Pipeline, Worker

french = Worker("Translate into French.", model="fast")
team = Pipeline([Worker("Answer the guest.", tools=[french.as_tool("translate")])])


def model(seen):
    if seen.system == "Translate into French.":
        return Status(400) if seen.prompt == "bad" else f"le {seen.prompt}"
    if not seen.tool_results:
        return [Call("translate", {"task": word}) for word in seen.prompt.split()]
    return f"{len(seen.tool_errors)} failed: {seen.tool_results[0]}"


def ask(server, task, **options):
    models = {"model": "openai:big", "models": {"fast": "openai:small"}}
    return team.run(task, engine="inline", base_url=server.url, **models, **options)


def test_a_helper_answers_with_its_own_prompt_and_model_and_is_recorded():
    with ModelServer(model) as server:
        result = ask(server, "chat chien")

    assert result.outcome["result"] == "0 failed: le chat"
    assert [seen.model for seen in server.requests] == ["big", "small", "small", "big"]
    assert server.requests[1].turns == [("user", "chat")]
    again = replay(result.path)
    assert (again.digest, again.usage.replayed, result.usage.calls) == (result.digest, 4, 4)


def test_a_helpers_failure_goes_back_to_the_model_that_called_it():
    with ModelServer(model) as server:
        result = ask(server, "chat bad")

    assert result.outcome["result"].endswith("failed: le chat")
    assert "Injected fault" in server.requests[-1].tool_results[1]


def test_a_helper_is_under_the_budget():
    prices = {"openai:big": [0, 0], "openai:small": [1e6, 1e6]}
    with ModelServer(model) as server:
        paused = ask(server, "chat", prices=prices, budget_usd=1)
        assert (paused.status, len(server.requests)) == ("paused", 1)
        resumed = resume(paused.path, budget_usd=1e6)

    assert (resumed.outcome["result"], len(server.requests)) == ("0 failed: le chat", 3)
