"""One document's episode: a parser, an analyzer, a checker and a summarizer.

The parser publishes the text in parts, each a task. The analyzer answers each to the checker, who
sends back once what fails its check. The editor merges the parts into the document's row.
"""

# Batches in format 1 name their scenario by this module.
from hubbub.documents.team.format1 import documents

__all__ = ["documents"]
