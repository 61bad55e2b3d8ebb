"""`survey`, `interview` and `score`: questions about a run that is over."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hubbub.cli import common
from hubbub.cli.rendering.spending import spent
from hubbub.errors import BadInput, ModelError

if TYPE_CHECKING:
    from hubbub.studies.findings import Findings

Studied = Annotated[str, typer.Argument(metavar="DIR", help="The folder of a run or a sweep.")]
Elsewhere = Annotated[
    str | None,
    typer.Option("--out", metavar="DIR", help="Where its own record goes, by default inside DIR."),
]
Context = Annotated[
    str | None, typer.Option(metavar="NAME", help="Answer from this context alone.")
]
Moved = Annotated[
    str | None,
    typer.Option("--scenario", metavar="SCENARIO", help="Where the scenario's code is now."),
]


@common.command
def command(
    folder: Studied,
    questions: Annotated[list[str], typer.Argument(metavar="QUESTION...", help="What to ask.")],
    schema: Annotated[
        str | None,
        typer.Option(
            metavar="TYPE", help="text, int, float, bool, a range such as 1..7, or file.py:Class."
        ),
    ] = None,
    choices: Annotated[
        list[str] | None,
        typer.Option("--choice", metavar="TEXT", help="One of the answers that may be given."),
    ] = None,
    at: Annotated[
        list[int] | None,
        typer.Option(metavar="TICKS", help="Ask after this many ticks. By default, at the end."),
    ] = None,
    agents: Annotated[
        list[str] | None, typer.Option("--agent", metavar="NAME", help="Ask only these agents.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Keep the mean answer as this measure."),
    ] = None,
    context: Context = None,
    episode: common.Episode = None,
    scenario: Moved = None,
    out: Elsewhere = None,
    *,
    options: common.Options,
    output: common.Output,
) -> int:
    """Put questions to a run's agents, as they were at any past moment.

    The run's record is only read, and asking again costs nothing.
    """
    from hubbub.studies.surveys import survey

    keywords: dict[str, Any] = {"choices": choices or None, "at": at or None, "name": name}
    keywords |= {"agents": agents or None, "context": context, "episode": episode}
    keywords |= {"scenario": scenario, "out": out}
    asked = questions[0] if len(questions) == 1 else questions
    with common.ProgressLine(output) as progress:
        found = survey(folder, asked, schema, on_event=progress, **keywords, **options)
    return report(found, output)


@common.command
def score(
    folder: Studied,
    rubric: Annotated[
        str,
        typer.Argument(
            metavar="RUBRIC",
            help="file.py:Class, a type or range such as 1..7, or file.py:function.",
        ),
    ],
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="What its measures are called."),
    ] = None,
    instructions: Annotated[
        str, typer.Option(metavar="TEXT", help="More words for the judge.")
    ] = "",
    judge: Annotated[
        str | None,
        typer.Option(
            metavar="FILE:NAME", help="A function of the transcript, in place of a model."
        ),
    ] = None,
    per: Annotated[
        str, typer.Option(metavar="episode|message", help="What is given one score.")
    ] = "episode",
    arbiter: Annotated[
        bool, typer.Option("--arbiter", help="Show the judge the arbiter's messages too.")
    ] = False,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table of labels to report agreement with.")
    ] = None,
    episode: common.Episode = None,
    out: Elsewhere = None,
    *,
    options: common.Options,
    output: common.Output,
) -> int:
    """Have a model or a function code each transcript by a rubric, blind to the condition."""
    from hubbub.studies.judges import score

    keywords: dict[str, Any] = {"name": name, "instructions": instructions, "judge": judge}
    keywords |= {"per": per, "arbiter": arbiter, "labels": labels, "episode": episode, "out": out}
    with common.ProgressLine(output) as progress:
        found = score(folder, rubric, on_event=progress, **keywords, **options)
    return report(found, output)


@common.command
def interview(
    folder: Studied,
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="Whom to talk to.")],
    at: Annotated[
        int | None,
        typer.Option(metavar="TICKS", help="Talk after this many ticks. By default, at the end."),
    ] = None,
    context: Context = None,
    episode: common.Episode = None,
    scenario: Moved = None,
    out: Elsewhere = None,
    *,
    options: common.Options,
    output: common.Output,
) -> int:
    """Talk to one agent as it was at a past moment. Each line that you type is a question."""
    from hubbub.studies.interviews import Interview

    where: dict[str, Any] = {"at": at, "context": context, "episode": episode, "out": out}
    talk = Interview(folder, agent, scenario=scenario, **where, **options)
    if sys.stdin.isatty():
        ticks = common.counted(talk.at, "tick")
        output.say(
            (f"You are talking to {agent} after {ticks}. Ctrl-D ends it.", "dim"), aside=True
        )
    said: list[dict[str, str | None]] = []
    while (question := _next_question()) is not None:
        try:
            answer, error = talk.ask(question), None
        except ModelError as failure:
            answer, error = None, failure.message
            output.explain(failure.to_dict())
        said.append({"question": question, "answer": answer, "error": error})
        if answer is not None and not output.json:
            output.say((f"{agent}: ", "bold"), answer)
    failures = sum(it["error"] is not None for it in said)
    document = {"status": "finished", "agent": agent, "at": talk.at, "path": str(talk.path)}
    output.result(document | {"rows": said, "failures": failures}, lambda: None)
    return common.exit_code({"failures": failures})


def report(found: "Findings", output: common.Output) -> int:
    """An ask that failed is exit 1, as a failed step is."""
    document = found.to_dict()
    output.result(document, lambda: _show(found, output))
    if found.error:
        output.explain(found.error, paused=found.status == "paused")
    return common.exit_code(document)


def _show(found: "Findings", output: common.Output) -> None:
    from hubbub.cli.commands.sweep import show_blocks

    show_blocks(found.blocks(), found.notes, output)
    parts = [common.counted(len(found.rows) - found.failures, "answer")]
    if found.usage["calls"] or found.usage["unconfirmed_usd"]:
        parts.append(spent(found.usage))
    output.say((", ".join(parts) + ".", "bold"))
    output.say(("In ", "dim"), str(found.path / "answers.csv"))
    output.suggest({f"hubbub view {shlex.quote(str(found.path))}": "see what was asked"})


def _next_question() -> str | None:
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        try:
            line = sys.stdin.readline()
        except UnicodeDecodeError:
            raise BadInput("A question is not text.", "Send it as UTF-8.") from None
        if not line or line.strip("\ufeff \t\r\n"):
            return line.strip("\ufeff \t\r\n") or None
