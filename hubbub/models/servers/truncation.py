"""Notices a server that cuts a long prompt to its window and reports no error, as Ollama does."""

import re

from hubbub.models.access import Endpoint
from hubbub.models.protocol import BackendError, Reply, Request

# A count below any window is a server's placeholder, or leaves out what it had cached.
_SMALLEST_WINDOW = 512
# No tokenizer makes one token of two words, of a very long one, or of much Chinese or Thai.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_AT_LEAST_A_TOKEN = re.compile(rf"[{_UNSPACED}]{{1,6}}|[^\W_]\S{{0,15}}")
# English has about four characters for each token.
_FEW_FOR_A_TOKEN, _MANY_FOR_A_TOKEN = 3, 5
# A server may keep this many tokens of its window free.
_SPARE = 4


class Truncation:
    """Judges one model's replies by the count of tokens that its server says it read."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._most_read = 0
        self._has_cut = False

    def check(self, request: Request, reply: Reply) -> None:
        """Raise an overflow if the server read only a part of the request."""
        if (read := reply.tokens.input) < _SMALLEST_WINDOW:
            return
        is_cut = self._is_cut(_texts(request), read)
        if not reply.miscount:
            self._has_cut &= read <= self._most_read + _SPARE  # Or its window has been raised.
            self._most_read = max(self._most_read, read)
        if is_cut:
            self._has_cut = True
            message = (
                f"{self._endpoint.host} read only {read:,} tokens, so it cut the prompt. "
                "Raise the server's context window, or give the model's context_window."
            )
            raise BackendError("overflow", message, tokens=reply.tokens)

    def _is_cut(self, texts: list[str], read: int) -> bool:
        """Fewer tokens than words prove a cut. A smaller one shows in where the count stops."""
        size = sum(len(text.encode(errors="replace")) for text in texts)
        if self._has_cut and abs(read - self._most_read) <= _SPARE:
            return size >= _FEW_FOR_A_TOKEN * read
        if size < _MANY_FOR_A_TOKEN * read:
            return False
        # Windows are powers of two. Ollama drops whole messages, so it may also stop below one.
        is_at_window = 1 in (read.bit_count(), (read + 1).bit_count()) and read >= self._most_read
        is_long = sum(map(len, texts)) >= _MANY_FOR_A_TOKEN * max(read, self._most_read)
        if is_long and (is_at_window or (self._has_cut and read < self._most_read)):
            return True
        return read < 0.9 * sum(len(_AT_LEAST_A_TOKEN.findall(text)) for text in texts)


def _texts(request: Request) -> list[str]:
    texts = [request.system]
    for entry in request.entries:
        texts += [entry.text, *(result.content for result in entry.tool_results)]
    return texts
