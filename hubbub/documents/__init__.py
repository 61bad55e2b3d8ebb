"""Batches of documents: each is an episode of a parser, an analyzer, a checker and a summarizer."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hubbub.documents.batch.estimate import estimate_documents
    from hubbub.documents.batch.running import DocumentBatch, process_documents
    from hubbub.documents.review.correcting import correct_documents
    from hubbub.documents.review.evaluation import Evaluation, evaluate_documents
    from hubbub.documents.review.reporting import Report, report_documents

__all__ = [
    "DocumentBatch",
    "Evaluation",
    "Report",
    "correct_documents",
    "estimate_documents",
    "evaluate_documents",
    "process_documents",
    "report_documents",
]

_HOMES = {
    "batch.estimate": ["estimate_documents"],
    "batch.running": ["DocumentBatch", "process_documents"],
    "review.correcting": ["correct_documents"],
    "review.evaluation": ["Evaluation", "evaluate_documents"],
    "review.reporting": ["Report", "report_documents"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # A reader's process imports this package too, and has no use for the runtime.
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
