"""`hubbub docs`."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hubbub.cli import common
from hubbub.cli.common import counted, money, safe
from hubbub.cli.rendering.spending import spent

if TYPE_CHECKING:
    from hubbub.documents import DocumentBatch

_LISTED = 10
_SCHEMA = "What to extract: a YAML of field: description, a JSON Schema, or file.py:Class."


@common.command
def command(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files and folders.")],
    schema: Annotated[str | None, typer.Option("--schema", metavar="FILE", help=_SCHEMA)] = None,
    out: common.Out = None,
    extract_only: Annotated[
        bool, typer.Option("--extract-only", help="Give each file's text, with no model.")
    ] = False,
    no_summary: Annotated[bool, typer.Option("--no-summary", help="Write no summaries.")] = False,
    ocr: Annotated[bool, typer.Option("--ocr", help="Read scans with Tesseract.")] = False,
    sample: Annotated[
        int | None, typer.Option("--sample", metavar="N", help="Try only this many files.")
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

    Run again on the same --out, it does only new, changed and failed files.
    """
    chosen: dict[str, Any] = options | {"schema": schema, "out": out, "extract_only": extract_only}
    chosen |= {"summary": not no_summary, "ocr": ocr, "sample": sample}
    if chunk_characters is not None:
        chosen["chunk_characters"] = chunk_characters
    with common.Progress(output, noun="document") as progress:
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


def report(result: "DocumentBatch", output: common.Output) -> int:
    document = result.to_dict()
    output.result(document, lambda: _show(result, output))
    if result.error:
        output.explain(result.error, paused=result.status == "paused")
    return common.exit_code(document)


def _show(result: "DocumentBatch", output: common.Output) -> None:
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
    if counts.flagged:
        output.say(
            f"Flagged, for a quote that is not in the source: {counted(counts.flagged, 'file')}"
        )
    if counts.conflicts:
        output.say(f"With conflicting values: {counted(counts.conflicts, 'file')}")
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
    statuses = {name: n for name, n in counts.items() if n and name not in ("flagged", "conflicts")}
    said = ", ".join(f"{number:,} {name}" for name, number in statuses.items())
    output.say((f"{counted(files, 'file')}: ", "bold"), said)
    if skipped:
        output.say(f"Done before, or copies of others: {skipped:,}")
    if hidden:
        output.say(f"Hidden entries left out: {hidden:,}")
