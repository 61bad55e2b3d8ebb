"""One cited report, or the answer to a question, across a batch's rows."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Unpack

from hubbub.actors.asking.tool_calls import MAX_RECORDED_BYTES
from hubbub.documents.batch import outputs
from hubbub.documents.batch.options import BatchPlan
from hubbub.documents.review.correcting import results_of
from hubbub.documents.review.facts import Fact, Facts
from hubbub.documents.team.reporter import report
from hubbub.errors import BadInput
from hubbub.journal.manifest import read_manifest, write_whole
from hubbub.journal.reader import Episode
from hubbub.journal.sql.documents import DocumentRows
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.pool import BatchEnding, EpisodeRequest, latest, run_jobs
from hubbub.runtime.commands.runs import plan_for
from hubbub.runtime.loading.scenarios import find_scenario
from hubbub.runtime.result import Figures
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import PathName
from hubbub.settings.options import Options

_MAX_FACT_BYTES = MAX_RECORDED_BYTES - 1_000_000


@dataclass(frozen=True)
class Report:
    """Each of `statements` has its `text`, its `sources`, and a `problem` if it is flagged.

    A source has the `file`, `field`, `value`, `quote` and `page` of a row's value, or is a total
    and has no `file`. `left_out` counts the `documents` with no result, the `values` that were not
    verified, and the `notes` on a part of the batch that failed their check. `path` is its file.
    """

    status: str
    error: Figures | None
    question: str | None
    statements: list[dict[str, Any]]
    documents: int
    left_out: Figures
    path: Path | None
    episode: str | None
    usage: Figures

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        found = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return found | {"path": self.path and str(self.path)}


def report_documents(
    folder: PathName, question: str | None = None, **options: Unpack[Options]
) -> Report:
    """Write a report on a batch's results, or answer a question from them, under `reports/`.

    It is one more episode of the batch, with the batch's model and budget unless others are given.
    The same question on the same results is not paid for twice. A pause or a failure is returned.
    """
    order, path = BatchPlan.of(folder), Path(folder).expanduser()
    kept = read_manifest(path).settings | {"engine": "inline", "hosts": None, "address": None}
    config = replace(order, extract_only=False, ocr=False, vision=False).configure(options, kept)
    if (segment := config.segment(0, 0)).model in (None, "offline"):
        raise BadInput("A report needs a model.", "Pass --model.")
    facts = Facts(outputs.read_rows(results_of(path).parent))
    if not facts.facts:
        raise BadInput(
            f"{path} has no verified values or summaries.", "Run the batch with a model."
        )
    listed = [*facts.totals(), *facts.facts]
    data = json.dumps([[it.id, it.file, it.text] for it in listed], ensure_ascii=False).encode()
    if len(data) > _MAX_FACT_BYTES:
        what = f"The batch's values take more than {_MAX_FACT_BYTES:,} bytes."
        raise BadInput(what, "Report on a batch with fewer documents or fields.")
    question, sha256 = (question or "").strip() or None, hashlib.sha256(data).hexdigest()
    params = {"question": question, "chunk_characters": order.chunk_characters}
    plan = plan_for(find_scenario(report), params, segment, None)
    plan = plan.model_copy(update={"input_hash": sha256})

    async def work() -> tuple[BatchEnding, Episode | None]:
        with Journal(path) as journal:
            job = EpisodeRequest(
                plan,
                report,
                {"file": f"(report) {question or ''}".strip(), "sha256": sha256},
                input=lambda: data,
                redo=lambda episode: bool(episode.outcome["error"]),
                earlier=DocumentRows(journal).episodes_of(sha256),
            )
            return await run_jobs(journal, config, [job], 1), latest(journal, plan)

    ending, episode = complete(work())
    left_out = Figures(facts.left_out, notes=0)
    found = Report(
        "finished", None, question, [], facts.documents, left_out, None, None, ending.usage
    )
    again = "Give the same command again. What has been answered is not paid for twice."
    if ending.error is not None or episode is None:
        return replace(found, status=ending.status, error=Figures(ending.error or {}, fix=again))
    if why := (episode.error or {}).get("message") or episode.outcome["error"]:
        error = Figures(code="model_error", message=f"The report failed: {why}", fix=again)
        return replace(found, status="failed", error=error, episode=episode.id)
    by_id = {fact.id: fact for fact in listed}
    left_out["notes"] = episode.outcome["dropped"]
    statements = [
        it | {"sources": [asdict(by_id[id]) for id in it["sources"]]}
        for it in episode.outcome["statements"]
    ]
    found = replace(found, statements=statements, episode=episode.id)
    return replace(found, path=_save(path / "reports", "\n".join(_markdown(found)) + "\n"))


def _save(folder: Path, text: str) -> Path:
    """Under the first number that is free or already has this text, so that nothing is replaced."""
    folder.mkdir(exist_ok=True)
    data, paths = text.encode(errors="replace"), (folder / f"{n}.md" for n in count(1))
    path = next(it for it in paths if not it.exists() or it.read_bytes() == data)
    write_whole(path, data)
    return path


def _markdown(found: Report) -> Iterator[str]:
    escaped, numbers = outputs.escaped, dict[str, tuple[int, Fact]]()
    yield f"# {escaped(found.question or 'Report')}\n"
    yield f"From {found.documents:,} documents. {left_out_text(found.left_out)}".rstrip() + "\n"
    for statement in found.statements:
        for source in statement["sources"]:
            numbers.setdefault(source["id"], (len(numbers) + 1, Fact(**source)))
        marks = ", ".join(str(numbers[source["id"]][0]) for source in statement["sources"])
        flag = f" **Flagged: {escaped(statement['problem'])}**" if statement["problem"] else ""
        yield f"- {escaped(statement['text'])}{f' ({marks})' if marks else ''}{flag}"
    yield "\n## Sources\n" if found.statements else "The results say nothing on this."
    for number, fact in numbers.values():
        quote = f" (page {fact.page}: “{escaped(fact.quote)}”)" if fact.quote else ""
        yield f"{number}. {escaped(fact.file or 'All documents')}, {escaped(fact.text)}{quote}"


def left_out_text(left_out: Figures) -> str:
    meanings = {
        "documents": "Documents with no result",
        "values": "Values that are not verified",
        "notes": "Notes that failed their check",
    }
    return " ".join(
        f"{it}, left out: {left_out[key]:,}." for key, it in meanings.items() if left_out[key]
    )
