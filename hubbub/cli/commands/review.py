"""`hubbub correct`, `hubbub evaluate` and `hubbub report`: what follows a document batch."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hubbub.cli import common
from hubbub.cli.common import counted, safe
from hubbub.cli.rendering.layout import Layout
from hubbub.cli.rendering.spending import spent

if TYPE_CHECKING:
    from hubbub.documents import Evaluation, Report

_MISSES = 30
_SOURCES = 3

Batch = Annotated[str, typer.Argument(metavar="DIR", help="A document batch's folder.")]
Encoding = Annotated[
    str | None, typer.Option("--encoding", metavar="NAME", help="The sheet's, such as cp1252.")
]


@common.command
def correct(
    folder: Batch,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A sheet, or an edited results.csv.")],
    encoding: Encoding = None,
    *,
    output: common.Output,
) -> None:
    """Set a person's values in a document batch. They win in every later run."""
    from hubbub.documents import correct_documents

    count = correct_documents(folder, file, encoding=encoding)
    said = f"Set {counted(count, 'value')}, and wrote the results in {folder} again."
    output.result({"corrected": count, "path": folder}, lambda: output.say(said))


@common.command
def evaluate(
    folder: Batch,
    labels: Annotated[
        str | None,
        typer.Option(
            "--labels", metavar="FILE", help="The right values. Default: the corrections."
        ),
    ] = None,
    encoding: Encoding = None,
    *,
    output: common.Output,
) -> None:
    """Score a document batch against a labelled sheet, and list the misses."""
    from hubbub.documents import evaluate_documents

    found = evaluate_documents(folder, labels, encoding=encoding)
    output.result(found.to_dict(), lambda: _show_scores(found, output))


@common.command
def report(
    folder: Batch,
    question: Annotated[
        str | None, typer.Argument(metavar="[QUESTION]", help="Without one, a general report.")
    ] = None,
    *,
    options: common.Options,
    output: common.Output,
) -> int:
    """Answer a question across a document batch's rows, with citations."""
    with common.ProgressLine(output, noun="report") as progress:
        from hubbub.documents import report_documents

        found = report_documents(folder, question, on_event=progress, **options)
    output.result(found.to_dict(), lambda: _show_report(found, output))
    if found.error:
        output.explain(found.error, paused=found.status == "paused")
    return common.exit_code(found.to_dict())


def _show_scores(found: "Evaluation", output: common.Output) -> None:
    def share(figures: dict[str, Any], name: str, prefix: str) -> str:
        if figures.get(name) is None:
            return ""
        return (
            f"{figures[name]:.1%} ({figures[prefix + 'low']:.0%} to {figures[prefix + 'high']:.0%})"
        )

    page = Layout(output)
    page.title(f"{counted(found.documents, 'document')} scored", "with 95% intervals")
    names = ["accuracy"] + ["precision", "recall"] * any(
        "recall" in it for it in found.fields.values()
    )
    page.table(
        ["field", ">right", *names],
        (
            [field, f"{it['right']:,} of {it['n']:,}"]
            + [share(it, name, "" if name == "accuracy" else f"{name}_") for name in names]
            for field, it in found.fields.items()
        ),
    )
    if blank := sum(it["blank"] for it in found.fields.values()):
        page.note(f"Blank labels, read as not stated: {blank:,}. Write ? to leave one out.")
    if found.misses:
        page.heading("Misses", f"{len(found.misses):,}")
        page.table(["file", "field", "label", "model", ""], map(_miss, found.misses[:_MISSES]))
    if found.misses[_MISSES:]:
        page.note("--json lists them all.")
    for names, what in (
        (found.unmatched, "Labels for no document of the batch"),
        (found.pending, "Documents that are not done yet"),
        (found.ignored_columns, "Columns that are no field"),
    ):
        if names:
            listed = safe(", ".join(names), line=True, limit=200)
            output.say(("Left out: ", "yellow"), f"{what} ({len(names):,}): {listed}")


def _miss(miss: dict[str, Any]) -> list[str]:
    values = [json.dumps(miss[key], ensure_ascii=False) for key in ("expected", "got")]
    note = miss["status"] if miss["status"] != "ok" else "flagged" * miss["flagged"]
    return [miss["file"], miss["field"], *values, note]


def _show_report(found: "Report", output: common.Output) -> None:
    from hubbub.documents.review.reporting import left_out_text

    for statement in found.statements:
        files = list(dict.fromkeys(it["file"] or "totals" for it in statement["sources"]))
        more = f" and {len(files) - _SOURCES:,} more" if files[_SOURCES:] else ""
        flag = f" Flagged: {statement['problem']}" if statement["problem"] else ""
        cited = safe(f" [{', '.join(files[:_SOURCES])}{more}]", line=True)
        output.say("- ", statement["text"], (f" {cited}", "dim"), (flag, "red"))
    if found.path is None:
        return
    if not found.statements:
        output.say("The results say nothing on this.")
    output.say(f"From {counted(found.documents, 'document')}. {left_out_text(found.left_out)}")
    output.say(("This folder has used: ", "bold"), spent(found.usage))
    output.say(("With its quotes: ", "bold"), str(found.path))
