"""The wire formats behind `ModelServer`. Tests import from `support.model_server`."""

import enum
import hashlib
import json
import random
import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass, field

from support.provider_wire import APIS, THOUGHT, deepseek_complaint

from hubbub.models.builtin.random_model import sample

ANSWER_TOOL = "StructuredOutput"
SDK_SENTENCE = "You are a Claude agent, built on Anthropic's Claude Agent SDK."
CHOICES = re.compile(r'\s*Reply with \{"answer": CHOICE\} alone, [^\[]*(\[.*\])')


@dataclass
class Seen:
    """A request, whichever API it came by."""

    api: str  # "anthropic", "openai", or one of `APIS`
    body: dict = field(repr=False)
    headers: dict = field(repr=False)
    model: str
    system: str  # without the Agent SDK's opening sentence
    turns: list  # (role, text) for each text of the conversation
    text: str = field(repr=False)  # the system prompt, every turn and every tool result
    prompt: str  # the user's last text
    schema: dict | None
    tools: list  # names, without an MCP prefix or the tool that carries the answer
    tool_results: list  # the texts of the results since the last prompt
    tool_errors: list  # those of them that are marked as errors
    max_tokens: int
    wire_names: dict = field(repr=False)
    images: list = field(default_factory=list, repr=False)  # the bytes of each
    batch: str | None = None
    input_tokens: int = 0  # as billed
    output_tokens: int = 0

    @property
    def key(self):
        names = "x-api-key", "api-key", "x-goog-api-key"
        own = next(filter(None, map(self.headers.get, names)), None)
        return own or self.headers.get("authorization", "")[7:]


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Status:
    status: int
    retry_after_s: float | None = None
    message: str = "Injected fault"


TOO_LONG = Status(400, message="prompt is too long: 250000 tokens > 200000 maximum")
NO_CREDIT = Status(400, message="Your credit balance is too low to access the Anthropic API.")
BAD_KEY = Status(401, message="invalid x-api-key")
NO_SUCH_MODEL = Status(404, message="model: no such model")
Mishap = enum.Enum("Mishap", "DROP STALL OVERLOAD GARBAGE REFUSAL CUT_OFF")
DROP, STALL, OVERLOAD, GARBAGE, REFUSAL, CUT_OFF = Mishap


def _texts(content):
    if isinstance(content, str):
        return [content] if content else []
    return [block["text"] for block in content or () if block["type"] == "text"]


def _images(content):
    for block in content if isinstance(content, list) else ():
        if block["type"] == "image":
            yield b64decode(block["source"]["data"])
        elif block["type"] == "image_url":
            url = block["image_url"]
            yield b64decode((url if isinstance(url, str) else url["url"]).partition(",")[2])


def see(api, sent, headers, path=""):
    body, choices = APIS[api].as_chat(sent, path) if api in APIS else sent, None
    system = [text for text in _texts(body.get("system")) if text != SDK_SENTENCE]
    turns, results, everything = [], [], []
    for entry in body["messages"]:
        role, content = entry["role"], entry.get("content")
        if role in ("system", "developer"):
            system += _texts(content)
            continue
        if role == "tool":
            found = [(content, content.startswith("Error: "))]
        else:
            blocks = content if isinstance(content, list) else ()
            found = [
                ("".join(_texts(block.get("content"))), block.get("is_error", False))
                for block in blocks
                if block["type"] == "tool_result"
            ]
        results += found
        everything += [text for text, _ in found]
        for text in _texts(content) if role != "tool" else ():
            if listed := CHOICES.search(text):  # A model reads its choices in the prompt.
                choices = {"answer": {"enum": json.loads(listed[1])}}
                if not (text := text.replace(listed[0], "")):
                    continue
            turns.append((role, text))
            everything.append(text)
            if role == "user" and not found:
                results = []
    specs = [tool.get("function", tool) for tool in body.get("tools", ())]
    names = {re.sub(r"^mcp__.+?__", "", spec["name"]): spec["name"] for spec in specs}
    schema = body.get("output_config", {}).get("format", {}).get("schema")
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema", schema)
    for spec in specs:
        if spec["name"] == ANSWER_TOOL:
            schema = spec.get("input_schema") or spec["parameters"]
    if choices and schema is None:
        schema = {"type": "object", "properties": choices, "required": ["answer"]}
    return Seen(
        api=api,
        body=sent,
        headers=headers,
        model=body["model"],
        system="\n".join(system),
        turns=turns,
        text="\n".join(system + everything),
        prompt=next((text for role, text in reversed(turns) if role == "user"), ""),
        schema=schema,
        tools=[name for name in names if name != ANSWER_TOOL],
        tool_results=[text for text, _ in results],
        tool_errors=[text for text, failed in results if failed],
        max_tokens=body.get("max_tokens") or body.get("max_completion_tokens") or 4096,
        wire_names=names,
        images=[it for entry in body["messages"] for it in _images(entry.get("content"))],
    )


def complaint(seen):
    """Why the API, by its documentation, would turn this request away."""
    if seen.api in APIS:
        return APIS[seen.api].complaint(seen.body)
    if seen.model.startswith("deepseek"):
        return deepseek_complaint(seen.body)
    if not all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in seen.wire_names.values()):
        return "tools.0.name: String should match pattern '^[a-zA-Z0-9_-]{1,64}$'"
    if seen.api != "anthropic":
        return None
    if "temperature" in seen.body and seen.headers.get("anthropic-version") != "2023-06-01":
        return "temperature: Extra inputs are not permitted"
    if json.dumps(seen.body).count('"cache_control": {') > 4:
        return "A maximum of 4 blocks with cache_control may be provided."
    waiting = set()
    for entry in seen.body["messages"]:
        if entry["role"] == "system":
            continue
        blocks = entry["content"] if isinstance(entry["content"], list) else []
        if not entry["content"] or any(not text.strip() for text in _texts(entry["content"])):
            return "messages: text content blocks must contain non-whitespace text"
        if waiting != {b["tool_use_id"] for b in blocks if b["type"] == "tool_result"}:
            return "messages: each tool_use needs a tool_result in the next message"
        waiting = {b["id"] for b in blocks if b["type"] == "tool_use"}
    strict = json.dumps(seen.body.get("output_config", {}).get("format", {}))
    if re.search(r'"(oneOf|prefixItems)": \[|"(m..imum|m..Length|multipleOf)": [-\d]', strict):
        return "output_config.format.schema: a keyword is not supported"
    return None


def default_answer(seen):
    digest = hashlib.sha256(json.dumps([seen.model, seen.text]).encode()).digest()
    rng = random.Random(digest)
    if seen.schema is None:
        return sample({"type": "string", "minLength": 20}, rng)
    return sample(_heed_descriptions(seen.schema), rng)


def _heed_descriptions(schema):
    """Read the constraints that a strict schema can only state in words, as a model would."""
    if isinstance(schema, list):
        return [_heed_descriptions(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: _heed_descriptions(part) for key, part in schema.items()}
    description = schema.get("description")
    if isinstance(description, str) and (stated := re.search(r'\{"\w+":.*\}$', description)):
        with suppress(ValueError):  # The field's own description may end in braces.
            result |= json.loads(stated[0])
    return result


def speak(seen, answer):
    """Bill an answer, and return its text, its (id, name, arguments) calls and its stop reason."""
    text, calls, stop = "", [], "end_turn"
    if answer is REFUSAL:
        text, stop = "I cannot help with that.", "refusal"
    elif answer is CUT_OFF:
        text, stop = '{"answer": "It all began', "max_tokens"
    elif isinstance(answer, str):
        text = answer
    elif isinstance(answer, dict) and ANSWER_TOOL not in seen.wire_names:
        text = json.dumps(answer)
    else:
        answer = Call(ANSWER_TOOL, answer) if isinstance(answer, dict) else answer
        tag = hashlib.sha256(seen.text.encode(errors="replace")).hexdigest()[:12]
        for index, call in enumerate(answer if isinstance(answer, list) else [answer]):
            name = seen.wire_names.get(call.name, call.name)
            calls.append((f"toolu_{tag}{index}", name, call.arguments))
        stop = "tool_use"
    size = len(text.encode()) + sum(len(json.dumps(call[2])) for call in calls)
    if size // 4 + 1 > seen.max_tokens:
        text, calls, stop = (text or "Well")[: seen.max_tokens * 4], [], "max_tokens"
    read = [seen.text, seen.schema, [t for t in seen.body.get("tools", ())]]
    seen.input_tokens = len(json.dumps(read, ensure_ascii=False).encode(errors="replace")) // 4 + 8
    seen.output_tokens = min(seen.max_tokens, size // 4 + 1)
    return text, calls, stop


def message(seen, spoken):
    text, calls, stop = spoken
    content = [{"type": "text", "text": text}] if text else []
    content += [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
    return {
        "id": f"msg_{random.SystemRandom().getrandbits(64):x}",
        "type": "message",
        "role": "assistant",
        "model": seen.model,
        "content": content,
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": {"input_tokens": seen.input_tokens, "output_tokens": seen.output_tokens},
    }


def events(body):
    usage = body["usage"]
    opening = body | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    stream = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(body["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            arguments = json.dumps(block["input"])
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": arguments}
        stream += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    ending = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    spent = {"output_tokens": usage["output_tokens"]}
    stream += [{"type": "message_delta", "delta": ending, "usage": spent}, {"type": "message_stop"}]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in stream]


def chat_completion(seen, spoken):
    text, calls, stop = spoken
    said = {"role": "assistant", "content": text or None}
    if stop == "refusal":
        said |= {"content": None, "refusal": text}
    if calls:
        said["tool_calls"] = [
            {"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
            for i, n, a in calls
        ]
    if calls and seen.model.startswith("deepseek"):
        said["reasoning_content"] = THOUGHT
    finish = {"tool_use": "tool_calls", "max_tokens": "length"}.get(stop, "stop")
    return {
        "id": "chatcmpl-mock",
        "object": "chat.completion",
        "created": 0,
        "model": seen.model,
        "choices": [{"index": 0, "message": said, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": seen.input_tokens,
            "completion_tokens": seen.output_tokens,
            "total_tokens": seen.input_tokens + seen.output_tokens,
        },
    }


def error_body(api, fault):
    if api in APIS:
        return fault.status, APIS[api].error(fault.status, fault.message)
    if api == "openai":
        status, code, text = {
            TOO_LONG: (400, "context_length_exceeded", "The input exceeds the context window."),
            NO_CREDIT: (429, "insufficient_quota", "You exceeded your current quota."),
            NO_SUCH_MODEL: (404, "model_not_found", "The model does not exist."),
        }.get(fault, (fault.status, None, fault.message))
        return status, {"error": {"message": text, "type": "api_error", "code": code}}
    kind = {
        400: "invalid_request_error",
        401: "authentication_error",
        402: "billing_error",
        403: "permission_error",
        404: "not_found_error",
        413: "request_too_large",
        429: "rate_limit_error",
        529: "overloaded_error",
    }.get(fault.status, "api_error")
    return fault.status, {"type": "error", "error": {"type": kind, "message": fault.message}}
