"""The member that takes the text out of a file, and publishes it in parts."""

import asyncio
import math
from base64 import b64decode
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from hubbub import Agent, Image, Message, ModelError, Turn, tool
from hubbub.actors.asking.tool_calls import MAX_RECORDED_BYTES, episode_input
from hubbub.documents import prompts
from hubbub.documents.batch.rows import row_of
from hubbub.documents.extraction import reader
from hubbub.documents.extraction.document import Document
from hubbub.documents.extraction.extract import tidy
from hubbub.documents.team.messages import why_failed
from hubbub.documents.team.parts import parts_of

# An episode waits for a reader before it fetches its file, so that few files are in memory.
_FETCHED_AT_ONCE = 8
_fetching: WeakKeyDictionary[object, asyncio.Semaphore] = WeakKeyDictionary()
_TABLES = ("csv", "xlsx", "xls", "ods", "jsonl")
_MANY_ROWS = 50


async def read_input(suffix: str, **how: Any) -> Document:
    """Inside a tool: the text of this episode's file."""
    loop = asyncio.get_running_loop()
    if loop not in _fetching:
        _fetching[loop] = asyncio.Semaphore(_FETCHED_AT_ONCE)
    async with _fetching[loop]:
        try:
            data = await episode_input()
        except OSError as error:
            return Document("error", f"The file cannot be read: {error}.")
        return await reader.read(f"file{suffix}", data, **how)


# The reader keeps time itself, from when it takes the file and not while the file waits.
@tool(effect="read", timeout_s=math.inf, max_result_bytes=MAX_RECORDED_BYTES)
async def read_document(suffix: str, ocr: bool, vision: bool, encoding: str | None) -> Document:
    """Take the text out of this episode's file."""
    return await read_input(suffix, ocr=ocr, vision=vision, encoding=encoding)


def read_as_one(document: Document) -> str | None:
    """A note for a table whose rows may each have been meant as a document."""
    if document.format in _TABLES and (rows := document.text.count("\n")) > _MANY_ROWS:
        fix = "For a result for each row, pass --rows COLUMN."
        return f"This table of about {rows:,} rows was read as one document. {fix}"
    return None


class Parser(Agent):
    def __init__(self, chunk_characters: int, *, for_model: bool) -> None:
        self.chunk_characters, self.for_model = chunk_characters, for_model

    async def on_task(self, message: Message, turn: Turn[Any, Any]) -> None:
        document = await turn.call(read_document, **message.payload)
        copied: dict[int, str] = {}
        if document.pictures:
            document, copied = await self._copy_out(document, turn)
        parts = parts_of(document, self.chunk_characters, copied)
        for part in parts:
            turn.publish("text", part, "task", task_id=part.number)
        row = row_of(document)
        row["vision_pages"] = list(copied)
        if self.for_model and (note := read_as_one(document)):
            row["reason"] = " ".join(filter(None, [document.reason, note]))
        turn.reply(message, {"row": row, "parts": len(parts)})

    async def _copy_out(
        self, document: Document, turn: Turn[Any, Any]
    ) -> tuple[Document, dict[int, str]]:
        """Have the model copy each picture. Gives also the text that each such page had before."""
        pages, copied, failed = list(document.pages), {}, []

        async def copy(picture: str) -> str | ModelError:
            images = [Image(b64decode(picture))]
            try:
                answer = await turn.ask(
                    prompts.TRANSCRIBE, prompts.Transcript, context=None, images=images
                )
            except ModelError as error:
                return error
            return tidy(answer.text)

        texts = await asyncio.gather(*(copy(picture) for _, picture in document.pictures))
        for (number, _), text in zip(document.pictures, texts, strict=True):
            if isinstance(text, ModelError):
                failed.append((number, text))
            elif text:
                copied[number], pages[number - 1] = pages[number - 1], text
        unread = sorted({*document.unread_pages, *(number for number, _ in failed)})
        document = replace(document, pages=pages, pictures=[], unread_pages=unread)
        if failed:
            number, error = failed[0]
            more = f" So did {len(failed) - 1} more." if failed[1:] else ""
            why = f"Reading the picture of page {number} failed: {why_failed(error)}{more}"
            turn.send("arbiter", why, "error")
        elif not any(pages):
            document = replace(document, status="no_text", reason="It shows no text.", pages=[])
        return document, copied
