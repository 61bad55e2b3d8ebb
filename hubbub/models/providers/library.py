"""`PROVIDER:NAME`: any provider but Claude's own API, through pydantic-ai's model layer."""

import warnings
from dataclasses import replace
from typing import Any, Literal, get_args

from pydantic_ai import exceptions as failures
from pydantic_ai import messages as said
from pydantic_ai.direct import model_request
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ThinkingEffort
from pydantic_ai.tools import ToolDefinition

from hubbub.models import wire
from hubbub.models.access import Access, Endpoint
from hubbub.models.bounds import api_bound
from hubbub.models.protocol import BackendError, Entry, Fault, Reply, Request, Tokens, ToolCall
from hubbub.models.providers.chat_format import read_completion
from hubbub.models.providers.connecting import Heard, connect, heard, library_name
from hubbub.models.rate_limits import read_limits
from hubbub.models.servers import ways
from hubbub.models.servers.reasoning import binding, split_reasoning
from hubbub.models.servers.truncation import Truncation
from hubbub.models.servers.usage import Counts, charged
from hubbub.models.spec import Model
from hubbub.models.temperature import check_temperature, no_temperature

Way = Literal["text", "native", "tool", "words"]

_FAULTS: dict[type[Exception], Fault] = {
    failures.ModelContextWindowExceededError: "overflow",
    failures.ModelAuthenticationError: "auth",
    failures.ModelNotFoundError: "unknown_model",
    failures.ModelQuotaExceededError: "credit",
    failures.ModelRateLimitError: "rate_limit",
}

# It would drop a temperature with this warning. Here that is an error.
warnings.filterwarnings("ignore", "Sampling parameters", UserWarning, "pydantic_ai")
# Counts that make no sense are charged as the worst case, with a warning of Hubbub's own.
warnings.filterwarnings("ignore", "Failed to extract usage", module="pydantic_ai")


class Library:
    """`timeout_s` is the longest wait for a reply to begin. A local server queues in silence."""

    def __init__(self, model: Model, access: Access, *, timeout_s: float = 900) -> None:
        self._model = model
        endpoint = access.endpoint(model)
        endpoint.check()
        provider, self._http = connect(model, endpoint, timeout_s)
        self._endpoint = self._http.endpoint
        self._served = infer_model(f"{library_name(model)}:{model.served_as}", lambda _: provider)
        self._truncation = Truncation(self._endpoint)
        self._ways: ways.Ways[Way] = ways.Ways()

    async def complete(self, request: Request) -> Reply:
        wire.refuse_sdk_options(request)
        check_temperature(self._model, request.temperature, request.effort)
        return await self._ways.first_taken(
            request, self._ways_for(request), lambda way: self._send(request, way)
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    def _ways_for(self, request: Request) -> list[Way]:
        if request.schema is None:
            return ["text"]
        profile = self._served.profile
        # A model whose text is constrained may have no way to call a tool.
        enforces = profile.get("supports_json_schema_output") and not request.tools
        native: list[Way] = ["native"] if enforces else []
        if ways.choices_in_words(request):
            is_local = self._model.provider is not None and self._model.provider.is_local
            return [*native, "text"] if is_local or ways.is_repair(request) else ["text"]
        return [*native, "tool", "words"]

    async def _send(self, request: Request, way: Way) -> Reply:
        notes, response = Heard(), None
        if request.temperature is not None:
            notes.without_temperature = no_temperature(self._model)
        settings, messages = self._settings(request), self._messages(request, way)
        token = heard.set(notes)
        try:
            response = await model_request(
                self._served,
                messages,
                model_settings=settings,
                model_request_parameters=_parameters(request, way),
                instrument=False,
            )
        except Exception as error:  # Each SDK wraps the transport's errors in its own.
            if notes.error or not _is_chat(notes.body):
                raise fault_of(self._model, self._endpoint, error, notes) from None
        finally:
            heard.reset(token)
        if response is None or _is_chat(notes.body):
            reply = self._chat_reply(notes.body, response, request)
        else:
            counts = _counts(response, notes.body)
            reply = charged(self._reply(response, request), counts, api_bound(request))
        self._truncation.check(request, reply)
        return replace(reply, limits=read_limits(notes.headers))

    def _settings(self, request: Request) -> Any:
        profile, spec = self._served.profile, self._model.spec
        settings: dict[str, Any] = {"max_tokens": request.max_tokens}
        if self._model.family != "bedrock":
            settings["max_retries"] = 0
        if self._model.family in ("openai", "openai-responses", "azure-responses"):
            settings["openai_store"] = False  # Or the provider keeps every exchange for a month.
        if request.temperature is not None:
            settings["temperature"] = request.temperature
        if request.effort:
            thinks = profile.get("supports_thinking") or profile.get("thinking_always_enabled")
            if not thinks or request.effort not in ("none", *get_args(ThinkingEffort)):
                message = f"{spec} does not take the effort {request.effort!r}."
                raise BackendError("unsupported", message, tokens=Tokens())
            settings["thinking"] = request.effort != "none" and request.effort
        return settings

    def _messages(self, request: Request, way: Way) -> list[said.ModelMessage]:
        system, messages = request.system, list[said.ModelMessage]()
        choices, asked_at = ways.choices_in_words(request), ways.prompt_place(request)
        # Ollama enforces a schema without showing the model its descriptions.
        is_unseen = way == "native" and self._model.family == "ollama" and not choices
        if (way in ("tool", "words") or is_unseen) and request.schema is not None:
            wanted = ways.USE_THE_TOOL if way == "tool" else ways.schema_in_words(request.schema)
            system = f"{system}\n\n{wanted}".lstrip()
        parts: list[said.ModelRequestPart] = [said.SystemPromptPart(system)] if system else []
        names: dict[str, str] = {}
        for place, entry in enumerate(request.entries):
            if entry.role == "assistant":
                messages += [said.ModelRequest(parts)] if parts else []
                messages.append(self._response(request, place))
                parts, names = [], {call.id: call.name for call in entry.tool_calls}
                continue
            for result in entry.tool_results:
                content = f"Error: {result.content}" if result.is_error else result.content
                parts.append(said.ToolReturnPart(names[result.call_id], content, result.call_id))
            if entry.text or not entry.tool_results:
                parts.append(_prompt(entry, choices if place == asked_at else ""))
        return [*messages, said.ModelRequest(parts)]

    def _response(self, request: Request, place: int) -> said.ModelMessage:
        """The provider's own reply, with its signatures and reasoning, if it is still good."""
        entry = request.entries[place]
        native = entry.native if isinstance(entry.native, dict) else {}
        if native.get("model") == self._model.spec and (
            "binding" not in native or native["binding"] == binding(request, place)
        ):
            return said.ModelMessagesTypeAdapter.validate_json(wire.encode(native["messages"]))[0]
        calls = [said.ToolCallPart(it.name, it.arguments, it.id) for it in entry.tool_calls]
        text = [said.TextPart(_sendable(entry.text))] if entry.text or not calls else []
        return said.ModelResponse([*text, *calls])

    def _chat_reply(
        self, completion: wire.Json, response: said.ModelResponse | None, request: Request
    ) -> Reply:
        """A chat completion is read by the same rules as a compatible server's.

        The library refuses odd counts and sparse replies after they have been paid for, and passes
        reasoning that never closes as text. It still says what must go back to the provider.
        """
        reply = read_completion(self._endpoint, completion, request, self._model.spec)
        known = {call.tool_call_id for call in response.tool_calls} if response else set()
        if response is None or any(call.id not in known for call in reply.tool_calls):
            return replace(reply, native=None)
        native = self._native(response, request, reply.tool_calls)
        return replace(reply, thinking=reply.thinking or response.thinking or "", native=native)

    def _reply(self, response: said.ModelResponse, request: Request) -> Reply:
        details = response.provider_details or {}
        texts = [part for part in response.parts if isinstance(part, said.TextPart)]
        asides = [it.content for it in texts if _is_aside(it)]
        text, thought = split_reasoning("".join(it.content for it in texts if not _is_aside(it)))
        thinking = "\n".join(filter(None, [response.thinking, *asides, thought]))
        if response.finish_reason == "content_filter":
            why = details.get("block_reason") or details.get("finish_reason") or ""
            return Reply(details.get("refusal") or text, stop="refusal", category=str(why))
        if response.finish_reason == "length":
            return Reply(text, stop="max_tokens", thinking=thinking)
        # Such as a call that the provider could not read, or an end that the library does not know.
        is_unknown_end = response.finish_reason is None and details.get("finish_reason")
        if response.finish_reason == "error" or is_unknown_end:
            return Reply(thinking=thinking)
        uses = response.tool_calls
        calls = [wire.read_call(it.tool_call_id, it.tool_name, it.args) for it in uses]
        reply = wire.with_calls(Reply(text, thinking=thinking), calls)
        return replace(reply, native=self._native(response, request, reply.tool_calls))

    def _native(
        self, response: said.ModelResponse, request: Request, calls: tuple[ToolCall, ...]
    ) -> dict[str, Any] | None:
        if not calls:
            return None
        # An answer given beside a call is dropped, since it was made without the result.
        parts = [it for it in response.parts if getattr(it, "tool_name", "") != wire.ANSWER_TOOL]
        kept: list[said.ModelMessage] = [replace(response, parts=parts)]
        messages = said.ModelMessagesTypeAdapter.dump_python(kept, mode="json", exclude_none=True)
        native: dict[str, Any] = {"model": self._model.spec, "messages": messages}
        if "claude" in self._model.served_as:
            return native | {"binding": binding(request, len(request.entries))}
        return native | {"lasting": True}


def fault_of(model: Model, endpoint: Endpoint, error: Exception, notes: Heard) -> BackendError:
    """What an SDK raised, as one of the faults that the runtime knows."""
    known = notes.error
    if known is None and isinstance(error, failures.ModelHTTPError):  # From boto3.
        known = wire.status_error(endpoint, error.status_code, error.headers or {}, error.body)
    if known is not None:
        if known.fault == "rejected":  # The library knows more of this provider's codes.
            found = (fault for kind, fault in _FAULTS.items() if isinstance(error, kind))
            known.fault = next(found, "rejected")
        if known.retry_after_s is None:
            known.retry_after_s = getattr(error, "retry_after", None)
        return known
    if notes.body is not None:
        return wire.foreign_reply(endpoint)
    reason = f"{model.spec}: {wire.one_line(endpoint, str(error))}"
    if isinstance(error, failures.ModelConnectionError):
        unsent = error.phase in ("pool", "connect")
        return BackendError("connection", reason, tokens=Tokens() if unsent else None)
    if isinstance(error, failures.ModelAuthenticationError):
        return BackendError("auth", reason, tokens=Tokens())
    if isinstance(error, failures.UserError | failures.ModelRequestRejectedError):
        return wire.Refused("unsupported", reason, tokens=Tokens())
    if not notes.was_sent and model.family != "bedrock":  # Such as missing credentials.
        return BackendError("unsupported", reason, tokens=Tokens())
    return BackendError("server", reason)


def _sendable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def _prompt(entry: Entry, choices: str) -> said.UserPromptPart:
    text = _sendable(f"{entry.text}\n\n{choices}" if choices else entry.text)
    images = [said.BinaryContent(it.data, media_type=it.media_type) for it in entry.images]
    return said.UserPromptPart([*images, text] if images else text)


def _parameters(request: Request, way: Way) -> ModelRequestParameters:
    tools, schema = request.tools, request.schema
    if way == "tool" and schema is not None:
        tools = (*tools, wire.answer_tool(schema))
    parameters = ModelRequestParameters(
        function_tools=[
            ToolDefinition(
                name=it.name, description=it.description, parameters_json_schema=it.parameters
            )
            for it in tools
        ]
    )
    if way == "native" and schema is not None:
        parameters.output_mode = "native"
        parameters.output_object = OutputObjectDefinition(schema, name="answer")
    return parameters


def _is_chat(body: Any) -> bool:
    return isinstance(body, dict) and "choices" in body


def _is_aside(part: said.TextPart) -> bool:
    """OpenAI's models mark what they say on the way to an answer."""
    return (part.provider_details or {}).get("phase") == "commentary"


def _counts(response: said.ModelResponse, body: Any) -> Counts:
    """The library leaves out the server's own total, which may show more."""
    used, body = response.usage, body or {}
    raw = body.get("usage") or body.get("usageMetadata")
    total = raw.get("total_tokens") or raw.get("totalTokenCount") if isinstance(raw, dict) else None
    cached = used.cache_read_tokens, used.cache_write_tokens
    return Counts(used.input_tokens, used.output_tokens, *cached, total=total)
