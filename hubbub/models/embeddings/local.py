"""`onnx:NAME`: a sentence-transformers model's ONNX build, from Hugging Face or from a folder."""

import asyncio
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput, needs_extra
from hubbub.models.embeddings.vectors import as_text
from hubbub.models.protocol import Reply, Request, Tokens
from hubbub.models.spec import Model

_FILES = ("onnx/model.onnx", "tokenizer.json")
# What the MiniLM models were trained on.
_MAX_TOKENS = 256


class LocalEmbedder:
    def __init__(self, model: Model) -> None:
        try:
            import onnxruntime
            from huggingface_hub import hf_hub_download
            from tokenizers import Tokenizer, Truncation
        except ImportError:
            raise needs_extra(model.spec, "embeddings") from None
        name = model.served_as
        folder = Path(name).expanduser()
        try:
            weights, tokenizer = (
                str(folder / it) if folder.is_dir() else hf_hub_download(name, it) for it in _FILES
            )
            editable = Tokenizer.from_file(tokenizer)
            editable.truncation, editable.padding = Truncation(max_length=_MAX_TOKENS), None
            self._tokenizer = editable.compile()
            self._session = onnxruntime.InferenceSession(
                weights, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # The three libraries share no base class.
            raise BadInput(
                f"{model.spec} cannot be loaded: {str(error).strip().splitlines()[0]:.300}",
                f"Check the network, or name a folder that has {' and '.join(_FILES)}.",
            ) from None

    async def complete(self, request: Request) -> Reply:
        return await asyncio.to_thread(self._embed, [entry.text for entry in request.entries])

    async def aclose(self) -> None:
        """There is nothing to release."""

    def _embed(self, texts: list[str]) -> Reply:
        """One text at a time, so that a vector does not depend on what it was sent with."""
        import numpy

        wanted, vectors, tokens = {it.name for it in self._session.get_inputs()}, [], 0
        for it in self._tokenizer.encode_batch(texts):
            given = {"input_ids": it.ids, "attention_mask": it.attention_mask}
            given["token_type_ids"] = it.type_ids
            inputs: Any = {
                k: numpy.array([v], numpy.int64) for k, v in given.items() if k in wanted
            }
            vectors.append(self._session.run(None, inputs)[0][0].mean(axis=0).tolist())
            tokens += len(it.ids)
        return Reply(as_text(vectors), tokens=Tokens(input=tokens))
