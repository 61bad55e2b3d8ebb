"""`hubbub docs`."""

import re
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hubbub.cli import common
from hubbub.cli.common import counted, money, safe
from hubbub.cli.rendering.spending import spent
from hubbub.errors import BadInput

if TYPE_CHECKING:
    from hubbub.documents import DocumentBatch

_LISTED = 10
_SCHEMA = "What to extract: a YAML of field: description, a JSON Schema, or file.py:Class."
_CLASS = "Sort documents into classes, each with its schema. Repeat it for each class."
_INSTRUCTIONS = "A text of further instructions for filling the fields."
_LADDER = "Models for the fields, cheapest first. What one gets wrong goes to the next. Repeat it."
_ROWS = "Make each row of a table a document, whose text is in this column. It can be repeated."
_CORRECTIONS = "A sheet of a person's values, which win over the model's."
_SUMMARY = "Write summaries: by default for files, but not for rows."
_ENCODING = "The encoding of text files, such as cp1252."


def _option(flag: str, metavar: str, about: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=about)


@common.command
def command(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files and folders.")],
    schema: Annotated[str | None, typer.Option("--schema", metavar="FILE", help=_SCHEMA)] = None,
    classes: Annotated[list[str] | None, _option("--class", "NAME=FILE", _CLASS)] = None,
    instructions: Annotated[str | None, _option("--instructions", "FILE", _INSTRUCTIONS)] = None,
    ladder: Annotated[list[str] | None, _option("--ladder", "SPEC", _LADDER)] = None,
    rows: Annotated[list[str] | None, _option("--rows", "COLUMN", _ROWS)] = None,
    corrections: Annotated[str | None, _option("--corrections", "FILE", _CORRECTIONS)] = None,
    out: common.Out = None,
    extract_only: Annotated[
        bool, typer.Option("--extract-only", help="Give each file's text, with no model.")
    ] = False,
    summary: Annotated[
        bool | None, typer.Option("--summary/--no-summary", help=_SUMMARY, show_default=False)
    ] = None,
    ocr: Annotated[bool, typer.Option("--ocr", help="Read scans with Tesseract.")] = False,
    vision: Annotated[bool, typer.Option("--vision", help="Have the model read scans.")] = False,
    encoding: Annotated[str | None, _option("--encoding", "NAME", _ENCODING)] = None,
    sample: Annotated[
        int | None, typer.Option("--sample", metavar="N", help="Try only this many documents.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count files, tokens and price, and call nothing.")
    ] = False,
    chunk_characters: Annotated[
        int | None,
        typer.Option("--chunk-characters", metavar="N", help="The most text in one prompt."),
    ] = None,
    *,
    options: common.Options,
    output: common.Output,
) -> int:
    """Extract facts, quotes and summaries from a batch of documents.

    Run again on the same --out, it does only new, changed and failed files, and the results cover
    the earlier ones too.
    """
    chosen: dict[str, Any] = options | {"schema": schema, "out": out, "extract_only": extract_only}
    chosen |= {"summary": summary, "ocr": ocr, "vision": vision, "encoding": encoding}
    chosen |= {"sample": sample, "rows": rows, "corrections": corrections}
    if ladder:  # A comma before a digit is within a price.
        chosen["ladder"] = [it for text in ladder for it in re.split(r",\s*(?=[A-Za-z])", text)]
    if classes:
        chosen["classes"] = _classes(classes)
    if instructions is not None:
        from hubbub.files import read_text

        chosen["instructions"] = read_text(instructions, encoding=encoding).strip()
    if chunk_characters is not None:
        chosen["chunk_characters"] = chunk_characters
    with common.ProgressLine(output, noun="document") as progress:
        from hubbub.documents import estimate_documents, process_documents

        if dry_run:
            progress.doing("Reading the files.")
            estimate = estimate_documents(paths, **chosen)
        else:
            result = process_documents(paths, on_event=progress, **chosen)
    if not dry_run:
        return report(result, output)
    output.result(estimate, lambda: _show_estimate(estimate, output))
    return 0


def _classes(given: list[str]) -> dict[str, str | None]:
    pairs = [entry.partition("=") for entry in given]
    if len(classes := {name.strip(): file or None for name, _, file in pairs}) < len(pairs):
        raise BadInput("--class names a class twice.", "Keep one of them.")
    return classes


def report(result: "DocumentBatch", output: common.Output) -> int:
    document = result.to_dict()
    output.result(document, lambda: _show(result, output))
    if result.error:
        output.explain(result.error, paused=result.status == "paused")
    return common.exit_code(document)


def _show(result: "DocumentBatch", output: common.Output) -> None:
    from hubbub.documents.batch.outputs import MARKS

    counts, usage = result.counts, result.usage
    _show_files(result.files, counts, result.skipped, result.hidden, output)
    if result.error and result.error["code"] == "unwritable":
        return
    noted = (row for row in result.rows() if row["reason"] and not row["pending"])
    for row in islice(noted, _LISTED):
        status = (f"  {row['status']} ", "red" if row["status"] == "error" else "yellow")
        output.say(status, safe(f"{row['file']}: {row['reason']}", line=True, limit=300))
    if next(noted, None):
        output.say(("  The rest are in report.md.", "dim"))
    for mark, meaning in MARKS.items():
        if counts[mark]:
            output.say(f"With {meaning}: {counted(counts[mark], 'document')}")
    if usage.calls or usage.unconfirmed_usd:
        output.say(("This folder has used: ", "bold"), spent(usage))
    firsts = islice(result.rows(), 100)
    if any((row["status"], row["summary_kind"]) == ("ok", "extractive") for row in firsts):
        output.say("With no --model, the summaries are the documents' own sentences.")
    output.say(("Results: ", "bold"), f"{result.path} (results.csv, results.jsonl, report.md)")


def _show_estimate(estimate: Any, output: common.Output) -> None:
    for warning in estimate.warnings:
        output.say(("Warning: ", "yellow"), warning, aside=True)
    _show_files(estimate.files, estimate.counts, estimate.skipped, estimate.hidden, output)
    output.say(("Text to do: ", "bold"), counted(estimate.characters, "character"))
    tokens = f"{estimate.input_tokens:,} tokens in and {estimate.output_tokens:,} out"
    output.say(("Calls: ", "bold"), f"{estimate.calls:,}, with about {tokens}")
    price = "unknown. Pass --model, and --price if it has no published one."
    if estimate.cost_usd is not None:
        high = f"{money(estimate.high_cost_usd)} if every reply is of full length and is revised"
        price = f"about {money(estimate.cost_usd)}; {high}" if estimate.cost_usd else money(0)
    output.say(("Price: ", "bold"), price)
    output.say(("This was a dry run: nothing was called or written.", "dim"))


def _show_files(
    files: int, counts: dict[str, int], skipped: int, hidden: int, output: common.Output
) -> None:
    from hubbub.documents.batch.outputs import MARKS

    statuses = {name: n for name, n in counts.items() if n and name not in MARKS}
    said = ", ".join(f"{number:,} {name}" for name, number in statuses.items())
    output.say((f"{counted(files, 'document')}: ", "bold"), said)
    if skipped:
        output.say(f"Done before, or copies of others: {skipped:,}")
    if hidden:
        output.say(f"Hidden entries left out: {hidden:,}")
