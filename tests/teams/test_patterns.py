"""What each pattern promises its user."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from enum import Enum

import pytest
from pydantic import BaseModel

from hubbub import Agent, BadInput, tool
from hubbub.teams import FanOut, Member, Pipeline, Review, Router, Supervisor, Verdict, Worker
from hubbub.testing import ScriptedModel


class Outline(BaseModel):
    points: list[str]


@dataclass
class Sum:
    a: int
    b: int


def answer(team, task="go", **options):
    return team.run(task, engine="inline", **options).outcome


def broken(task):
    raise ValueError("no luck")


def add(task: Sum) -> int:
    """Adds two numbers."""
    return task.a + task.b


class Silent(Agent):
    def on_task(self, message, turn):
        pass


def test_each_stage_of_a_pipeline_gets_the_last_ones_result_as_its_schema():
    def count(outline: Outline) -> int:
        return len(outline.points)

    model = ScriptedModel([Outline(points=["a", "b"])])
    team = Pipeline([Worker("Outline it.", Outline), count, str])

    assert answer(team, "bees", model=model) == {"result": "2", "error": None}
    assert [(it.system, it.prompt) for it in model.requests] == [("Outline it.", "bees")]


def test_a_stage_that_breaks_its_schema_is_named_and_ends_only_that_task():
    team = Pipeline({"parse": Member(lambda task: task, returns=Sum), "add": add})

    result = team.run(tasks=[{"a": 1}, {"a": 1, "b": 2}], engine="inline")

    assert result.outcome == [
        {"result": None, "error": "parse: Invalid result: b: Field required"},
        {"result": 3, "error": None},
    ]
    assert (result.reason, result.failures) == ("1 of 2 tasks failed", 1)


def test_a_function_gets_its_annotated_type_even_if_no_message_could_carry_it():
    def parts(day: date) -> Iterable[int]:
        return [day.day, day.day, day.month]

    def total(numbers: set[int]):
        return sum(numbers)

    assert answer(Pipeline([Pipeline([parts]), total]), "2025-03-04")["result"] == 7


def test_a_stage_that_is_switched_off_is_skipped():
    assert answer(Pipeline([Member(broken, enabled=False), str.upper]))["result"] == "GO"


def test_one_failure_does_not_sink_a_fan_out():
    team = FanOut([str.upper, broken, Member(Silent(), timeout_ticks=3), len], quorum=2)

    assert answer(team)["result"] == {
        "results": {"upper": "GO", "len": 2},
        "errors": {"broken": "ValueError: no luck", "silent": "No reply came within 3 ticks."},
    }


def test_a_fan_out_below_its_quorum_fails_and_says_why():
    error = answer(FanOut([len, broken], quorum=2))["error"]

    assert error == "1 of 2 succeeded, and the quorum is 2. broken: ValueError: no luck"


def test_a_fan_out_need_not_wait_for_more_than_its_quorum():
    result = FanOut([Silent(), len], wait_for_all=False).run("go", engine="inline")

    assert result.outcome["result"]["errors"] == {"silent": "The quorum was reached without it."}
    assert result.ticks == 3


def test_a_fan_out_splits_a_task_and_merges_the_parts():
    def join(gathered):
        return list(gathered.results.items())

    dealt = FanOut([str.upper, str.title], split=str.split, merge=join)
    named = FanOut(
        [str.upper, str.title], split=lambda _: {"title": "ab", "upper": "cd"}, merge=join
    )

    assert answer(dealt, "ab cd ef")["result"] == [["0", "AB"], ["1", "Cd"], ["2", "EF"]]
    assert answer(named)["result"] == [["upper", "CD"], ["title", "Ab"]]


def test_a_router_goes_by_target_then_rule_then_model():
    def billing(task):
        """Invoices and refunds."""
        return "billing"

    members = {"billing": billing, "tech": Member(lambda _: "tech", description="Crashes.")}
    members["legal"] = Member(broken, enabled=False)
    team = Router(members, rule=lambda task: "billing" if "refund" in str(task) else None)
    model = ScriptedModel(["tech"])
    tasks = [{"target": "tech", "text": "refund"}, "refund", "it froze"]
    tasks += [{"target": "sales"}, {"target": "legal"}]

    answers = team.run(tasks=tasks, model=model, engine="inline").outcome

    assert [it["result"] or it["error"] for it in answers] == [
        "tech",
        "billing",
        "tech",
        "sales: There is no such member. Choose from: billing, tech.",
        "legal: It is switched off. Choose from: billing, tech.",
    ]
    assert model.prompts == [
        'The members:\n- billing: Invoices and refunds.\n- tech: Crashes.\n\nThe task: "it froze"'
    ]


def test_a_router_with_a_default_needs_no_model():
    assert answer(Router([len, str.upper], default="upper"))["result"] == "GO"


def test_a_critic_sends_revise_until_it_is_satisfied():
    verdicts = [Verdict(approved=False, feedback="Shorter."), Verdict(approved=True)]
    model = ScriptedModel({"team/author": ["long", "short"], "team/critic": verdicts})

    result = answer(Review(Worker("Write."), Worker("Judge.")), model=model)["result"]

    assert result == {"work": "short", "approved": True, "rounds": 2, "feedback": ""}
    assert '"long"' in model.prompts[2] and '"Shorter."' in model.prompts[2]


def test_a_review_that_reaches_its_limit_says_so():
    def author(task, draft):
        return draft.work + 1 if draft else 1

    result = answer(Review(author, lambda draft: f"{draft.work} is low", max_rounds=4))["result"]

    assert result == {"work": 4, "approved": False, "rounds": 4, "feedback": "4 is low"}


def test_feedback_reaches_the_members_of_a_team_that_is_an_author():
    def sign(text, draft):
        return f"{text} {draft.feedback}" if draft else text

    team = Review(Pipeline([str.upper, sign]), lambda draft: "!" if draft.work == "GO" else None)

    assert answer(team)["result"]["work"] == "GO !"


def test_a_supervisors_mistakes_come_back_to_it_as_observations():
    first = [("oracle", "x"), ("add", {"a": 1}), ("off", "x"), ("broken", "x")]
    moves = [
        {"thought": "Try all.", "assignments": [{"worker": w, "task": t} for w, t in first]},
        {"assignments": [{"worker": "add", "task": '{"a": 1, "b": 2}'}]},
        {"answer": 3},
    ]
    workers = {"add": add, "broken": Member(broken, retries=2), "off": Member(len, enabled=False)}
    model = ScriptedModel(moves)

    result = answer(Supervisor(workers, schema=int), model=model)["result"]

    assert (result["answer"], result["finished"], result["iterations"]) == (3, True, 2)
    assert [it.get("error") or it["result"] for it in result["observations"]] == [
        "There is no such member. Choose from: add, broken.",
        "Invalid task: b: Field required",
        "It is switched off. Choose from: add, broken.",
        "ValueError: no luck (3 tries)",
        3,
    ]
    assert "Adds two numbers." in model.prompts[0] and '"required": ["a", "b"]' in model.prompts[0]
    assert "- off" not in model.prompts[0]
    assert "b: Field required" in model.prompts[1] and '"result": 3' in model.prompts[2]


def test_a_supervisor_must_answer_when_its_iterations_run_out():
    def busy(request):
        if "assignments" in request.schema["properties"]:
            return {"assignments": [{"worker": "len", "task": "abc"}]}
        return {"answer": "Perhaps 3."}

    model = ScriptedModel(busy)
    result = answer(Supervisor([len], max_iterations=3), model=model)["result"]

    assert (result["answer"], result["finished"], result["iterations"]) == ("Perhaps 3.", False, 3)
    assert len(model.requests) == 4


def test_a_member_is_tried_again_and_then_its_fallback_takes_over():
    class Sloppy(Agent):
        def on_task(self, message, turn):
            turn.reply(message, 7 if message.metadata.get("attempt") == 3 else "seven")

    def only(**terms):
        return answer(Pipeline([Member(Sloppy(), returns=int, **terms)]))["result"]

    assert only(retries=2) == 7
    assert only(retries=1) is None
    assert only(retries=1, fallback=Member(broken, fallback=len)) == 2
    assert only(retries=2, enabled=False, fallback=len) == 2


def test_slow_tools_and_asks_time_out_by_the_record():
    @tool(effect="read", timeout_s=0.05)
    async def slow(text: str) -> str:
        await asyncio.Event().wait()

    async def never(request):
        await asyncio.Event().wait()

    team = FanOut([slow, Worker("Think.", timeout_s=0.05)], quorum=0)
    errors = answer(team, model=ScriptedModel(never))["result"]["errors"]

    assert errors["slow"] == "ToolError: slow gave no result in 0.05 s."
    assert errors["worker"].startswith("ModelTimeout")


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: Pipeline([]), "at least one"),
        (lambda: Pipeline(["Summarise it."]), r"Worker\(prompt\)"),
        (lambda: Pipeline([Silent]), r"Silent\(\)"),
        (lambda: Pipeline([lambda a, b: a]), "just one task"),
        (lambda: Pipeline({"a/b": len}), "without a slash"),
        (lambda: Pipeline([Member(len, enabled=False)]), "switched off"),
        (lambda: Member(len, returns=Silent), "cannot be a schema"),
        (lambda: Member(len, timeout_ticks=0), "1 or more"),
        (lambda: FanOut([len], quorum=2), "quorum of 2"),
        (lambda: Router([len], default="size"), "takes no work"),
        (lambda: Review(len, len), "no way to hear"),
        (lambda: Review(Worker("Write."), Worker("Judge.", Outline)), "no way to approve"),
        (lambda: Pipeline([len]).run(), "either task or tasks"),
        (lambda: Pipeline([len]).run(tasks="abc"), "a list of tasks"),
        (lambda: Pipeline([len]).run(tasks=[Sum(1, 2), 3]), "mix classes"),
    ],
)
def test_a_team_that_cannot_work_is_refused_with_the_fix(build, complaint):
    with pytest.raises(BadInput, match=complaint):
        build()


def test_a_dry_run_of_a_supervisor_reaches_its_workers():
    boss = Supervisor({"essay": Worker("Write."), "off": Member(len, enabled=False)})
    results = answer(boss, None, tasks=list("abcdefgh"), model="random")
    seen = [it for result in results for it in result["result"]["observations"]]
    assert {(it["worker"], "result" in it) for it in seen} == {("essay", True)}


def test_a_rule_may_give_an_enum_and_a_split_any_sequence():
    Desk = Enum("Desk", {"SUMS": "sums"})
    team = Router({"words": str, "sums": FanOut([abs], split=range)}, rule=lambda _: Desk.SUMS)
    assert answer(team, 2)["result"]["results"] == {"0": 0, "1": 1}


def test_the_usual_slips_are_named():
    class Returns(Agent):
        def on_task(self, message, turn):
            return "done"

    def critic(text: str): ...

    author = Worker("Write.", offline="Words.")
    assert "turn.reply" in answer(Pipeline([Returns()]))["error"]
    assert "of type Draft" in answer(Review(author, critic))["error"]
    assert "Answer with a Verdict" in answer(Review(author, lambda draft: 7))["error"]
