"""`openai:NAME`: chat completions, as vLLM, Ollama, llama.cpp and OpenAI serve them."""

import re
from typing import Any

import httpx2
import openai

from hubbub.models import wire
from hubbub.models.access import Access, Endpoint
from hubbub.models.bounds import api_bound
from hubbub.models.claude.messages_format import MALFORMED, Json
from hubbub.models.protocol import Entry, Reply, Request, Tokens, ToolCall

_INSTRUCTION = "Answer with one JSON object that fits this schema:\n"


class ChatApi:
    """`timeout_s` is the longest wait for a reply to begin. A local server queues in silence."""

    def __init__(self, model: str, access: Access, *, timeout_s: float = 900) -> None:
        self._model = model
        self._endpoint = Endpoint(access, "OPENAI")
        # OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
        modern = self._endpoint.is_official or re.match(r"gpt-[5-9]|o\d", model)
        self._length = "max_completion_tokens" if modern else "max_tokens"
        self._client = openai.AsyncOpenAI(
            api_key=self._endpoint.key,
            base_url=self._endpoint.url,
            max_retries=0,
            timeout=httpx2.Timeout(timeout_s, connect=wire.CONNECT_TIMEOUT_S),
            http_client=openai.DefaultAioHttpClient(follow_redirects=False),
        )

    async def complete(self, request: Request) -> Reply:
        self._endpoint.check()
        content = wire.encode(self._body(request))
        try:
            response: Any = await self._client.post(
                "/chat/completions", cast_to=httpx2.Response, content=content, stream=True
            )
            completion = await wire.read(self._endpoint, response)
            if completion.get("error"):
                raise wire.status_error(self._endpoint, 200, response.headers, completion)
            return _reply(completion, request)
        except openai.APIStatusError as error:
            status, headers = error.status_code, error.response.headers
            raise wire.status_error(self._endpoint, status, headers, error.body) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            raise wire.transport_error(self._endpoint, error) from None
        except (openai.APIError, *MALFORMED):
            raise wire.foreign_reply(self._endpoint) from None

    def _body(self, request: Request) -> Json:
        wire.refuse_sdk_options(request)
        body: Json = {"model": self._model, self._length: request.max_tokens}
        system, tools = request.system, request.tools
        if request.schema is not None and tools:
            # A local server that constrains the text leaves the model no way to call a tool.
            tools = (*tools, wire.answer_tool(request.schema))
        elif request.schema is not None:
            form = {"name": "answer", "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
            # Local servers enforce the schema without showing the model its descriptions.
            system = f"{system}\n\n{_INSTRUCTION}{_json(request.schema)}".lstrip()
        messages: list[Json] = [{"role": "system", "content": system}] if system else []
        for entry in request.entries:
            _append(messages, entry)
        body["messages"] = messages
        if tools:
            specs = [
                {"name": t.name, "description": t.description, "parameters": t.parameters}
                for t in tools
            ]
            body["tools"] = [{"type": "function", "function": spec} for spec in specs]
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.effort:
            body["reasoning_effort"] = request.effort
        return body

    async def aclose(self) -> None:
        await self._client.close()


def _json(data: Any) -> str:
    return wire.encode(data).decode()


def _append(messages: list[Json], entry: Entry) -> None:
    for result in entry.tool_results:
        content = f"Error: {result.content}" if result.is_error else result.content
        messages.append({"role": "tool", "tool_call_id": result.call_id, "content": content})
    if entry.tool_results and not entry.text:
        return
    # Many chat templates insist that the two sides take turns.
    if messages and messages[-1]["role"] == entry.role:
        messages[-1]["content"] += f"\n\n{entry.text}"
    else:
        messages.append({"role": entry.role, "content": entry.text})
    for call in entry.tool_calls:
        function = {"name": call.name, "arguments": _json(call.arguments)}
        calls = messages[-1].setdefault("tool_calls", [])
        calls.append({"id": call.id, "type": "function", "function": function})


def _tokens(usage: Json | None, request: Request) -> Tokens:
    usage = usage or {}
    sent, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
    # The cap must hold on a server that does not count.
    sent = api_bound(request).input if sent is None else sent
    written = request.max_tokens if written is None else written
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return Tokens(int(sent), int(written), int(cached))


def _reply(completion: Json, request: Request) -> Reply:
    choice = completion["choices"][0]
    message, reason = choice["message"], choice.get("finish_reason")
    tokens = _tokens(completion.get("usage"), request)
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    thinking = message.get("reasoning_content") or message.get("reasoning") or ""
    if inline := re.match(r"\s*<think>(.*?)</think>\s*", text, re.DOTALL):
        thinking, text = inline[1].strip(), text[inline.end() :]
    if message.get("refusal") or reason == "content_filter":
        return Reply(message.get("refusal") or text, stop="refusal", tokens=tokens)
    if reason == "length":
        return Reply(text, stop="max_tokens", tokens=tokens, thinking=thinking)
    calls, answer = [], text
    for index, call in enumerate(message.get("tool_calls") or ()):
        name, written = call["function"]["name"], call["function"].get("arguments") or "{}"
        written = written if isinstance(written, str) else _json(written)
        if name == wire.ANSWER_TOOL:
            answer = written
            continue
        if not isinstance(arguments := wire.decode(written), dict):
            # No tool takes this name, so the model is told of its mistake.
            arguments = {"(not a JSON object)": written}
        fallback_id = f"call_{len(request.entries)}_{index}"
        calls.append(ToolCall(call.get("id") or fallback_id, name, arguments))
    if calls:
        return Reply(text, tuple(calls), "tool_use", tokens, thinking)
    return Reply(answer, tokens=tokens, thinking=thinking)
