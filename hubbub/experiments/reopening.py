"""`analyse`: a sweep's result again, from its folder. It runs none of the folder's code."""

import json
from collections.abc import Iterable
from pathlib import Path

from hubbub.errors import BadInput
from hubbub.experiments.analysis import Analysis, Baseline
from hubbub.experiments.results import SweepResult, with_attributes
from hubbub.experiments.rows import Endings, last_attempts
from hubbub.journal.added import caveats_on_added
from hubbub.journal.manifest import damaged
from hubbub.journal.reader import RunFolder
from hubbub.runtime.result import Figures
from hubbub.runtime.settings import PathName


def analyse(
    folder: PathName,
    *,
    baseline: Baseline | None = None,
    measures: str | Iterable[str] | None = None,
    max_failed_share: float | None = None,
) -> SweepResult:
    """The result of the last sweep given for a folder, with its scores. Nothing is run or written.

    The choices that are not given stay as that sweep had them.
    """
    with RunFolder(folder) as opened:
        result = reopened(opened)
    return result.analyse(baseline=baseline, measures=measures, max_failed_share=max_failed_share)


def reopened(folder: RunFolder) -> SweepResult:
    """The sweep's files say which episodes are its own, and the journal says how each stands."""
    path = folder.path
    if folder.manifest.kind != "sweep":
        fix = "Open it with `hubbub show`, or with hubbub.open_run."
        raise BadInput(f"{path} holds no sweep.", fix, "not_a_sweep")
    if not all((path / name).is_file() for name in ("summary.json", "results.jsonl")):
        fix = f"Wait for it to end, or go on with: hubbub resume {path}"
        raise BadInput(f"The sweep in {path} has not written its results yet.", fix, "no_results")
    kept, endings = last_attempts(folder), Endings(folder)
    try:
        summary = json.loads((path / "summary.json").read_bytes())
        rows = [json.loads(line) for line in (path / "results.jsonl").read_bytes().splitlines()]
        if len(rows) != len(summary["seeds"]) * len(summary["conditions"]):
            raise ValueError
        rows = [row | endings.of(kept.get(row["episode"])) for row in rows]
        return SweepResult(
            status=summary["status"],
            error=summary["error"] and Figures(summary["error"]),
            scenario=summary["scenario"],
            seeds=summary["seeds"],
            usage=Figures(summary["usage"]),
            timing=Figures(summary["timing"]),
            reuse=summary["reuse"] and Figures(summary["reuse"]),
            files=summary["files"],
            path=Path(path),
            ran=summary["ran"],
            skipped=summary["skipped"],
            rows=list(map(with_attributes, rows)),
            design=[{"name": it["name"], "varied": it["varied"]} for it in summary["conditions"]],
            analysis=Analysis(**summary.get("analysis", {})),
            remarks=summary.get("remarks", summary["notes"]),
            caveats=caveats_on_added(path),
        )
    except (ValueError, LookupError, TypeError):
        error = damaged(path, "summary.json and results.jsonl cannot be read together")
        fix = f"`hubbub resume {path}` writes them again from the journal."
        raise BadInput(error.message, fix, error.code) from None
