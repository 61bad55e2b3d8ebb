"""Batches of documents: each is an episode of a parser, an analyzer, a checker and a summarizer."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hubbub.documents.batch.estimate import estimate_documents
    from hubbub.documents.batch.running import DocumentBatch, process_documents

__all__ = ["DocumentBatch", "estimate_documents", "process_documents"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # A reader's process imports this package too, and has no use for the runtime.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = "estimate" if name == "estimate_documents" else "running"
        return getattr(import_module(f"{__name__}.batch.{home}"), name)
