"""The wire formats of the providers that pydantic-ai speaks to, as their documentation gives them.

Each turns its request into a chat completion's, which `see` reads, and says what it would refuse.
Its model thinks before every tool call, and wants that thought back with the result.
"""

import json
from base64 import b64decode

SIGNATURE = "c2lnbmVkIGJ5IHRoZSBzZXJ2ZXI="
THOUGHT = "I had better look that up."


def _text(text):
    return {"type": "text", "text": text}


def _image(media_type, data):
    data = data.replace("-", "+").replace("_", "/")
    return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}


def _form(schema):
    return {"json_schema": {"schema": schema}} if schema else {}


class Responses:
    """OpenAI's Responses API."""

    def as_chat(self, body, path):
        messages = [{"role": "system", "content": body.get("instructions")}]
        for item in body["input"]:
            if item.get("type") == "function_call_output":
                messages.append({"role": "tool", "content": item["output"]})
            elif "role" in item:
                said = item["content"]
                parts = said if isinstance(said, str) else list(map(self._part, said))
                messages.append({"role": item["role"], "content": parts})
        return {
            "model": body["model"],
            "messages": messages,
            "tools": body.get("tools", ()),
            "response_format": _form(body.get("text", {}).get("format", {}).get("schema")),
            "max_tokens": body["max_output_tokens"],
        }

    def _part(self, part):
        if part["type"] == "input_image":
            return {"type": "image_url", "image_url": {"url": part["image_url"]}}
        return _text(part["text"])

    def complaint(self, body):
        kinds = [item.get("type") for item in body["input"]]
        signed = [item.get("encrypted_content") for item in body["input"]]
        if "function_call" in kinds and SIGNATURE not in signed:
            return "Item of type 'function_call' was provided without its 'reasoning' item."

    def reply(self, seen, spoken):
        text, calls, stop = spoken
        output = []
        if calls:
            thought = {"id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}
            output.append({"type": "reasoning"} | thought)
        if text:
            said = {"type": "output_text", "text": text, "annotations": []}
            said = {"type": "refusal", "refusal": text} if stop == "refusal" else said
            spoke = {"id": "msg_1", "role": "assistant", "status": "completed", "content": [said]}
            output.append({"type": "message"} | spoke)
        for id_, name, arguments in calls:
            call = {"id": f"fc_{id_}", "call_id": id_, "name": name}
            output.append({"type": "function_call", "arguments": json.dumps(arguments)} | call)
        cut = stop == "max_tokens"
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": seen.model,
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "error": None,
            "output": output,
            "usage": {
                "input_tokens": seen.input_tokens,
                "output_tokens": seen.output_tokens,
                "total_tokens": seen.input_tokens + seen.output_tokens,
            },
        }

    def error(self, status, text):
        return {"error": {"message": text, "type": "invalid_request_error", "code": None}}


class Gemini:
    """`generateContent`, on the Gemini API and on Vertex."""

    def as_chat(self, body, path):
        system = body.get("systemInstruction", {}).get("parts", ())
        messages = [{"role": "system", "content": [_text(it["text"]) for it in system]}]
        for turn in body["contents"]:
            role, said = "assistant" if turn["role"] == "model" else "user", []
            for part in turn["parts"]:
                if "functionResponse" in part:
                    [result] = part["functionResponse"]["response"].values()
                    messages.append({"role": "tool", "content": result})
                elif "inlineData" in part:
                    inline = part["inlineData"]
                    said.append(
                        _image(inline.get("mimeType") or inline["mime_type"], inline["data"])
                    )
                elif "text" in part and not part.get("thought"):
                    said.append(_text(part["text"]))
            messages += [{"role": role, "content": said}] if said else []
        declared = [it for tool in body.get("tools", ()) for it in tool["functionDeclarations"]]
        config = body["generationConfig"]
        return {
            "model": path.rpartition("/")[2].partition(":")[0],
            "messages": messages,
            "tools": [
                {
                    "name": it["name"],
                    "parameters": it.get("parametersJsonSchema") or it["parameters_json_schema"],
                }
                for it in declared
            ],
            "response_format": _form(config.get("responseJsonSchema")),
            "max_tokens": config["maxOutputTokens"],
        }

    def complaint(self, body):
        for turn in body["contents"]:
            calls = [part for part in turn["parts"] if "functionCall" in part]
            if calls and b64decode(calls[0].get("thoughtSignature", "")) != b64decode(SIGNATURE):
                return "Function call is missing a thought_signature."

    def reply(self, seen, spoken):
        text, calls, stop = spoken
        parts = [{"text": text}] if text and stop != "refusal" else []
        for place, (_, name, arguments) in enumerate(calls):
            signed = {} if place else {"thoughtSignature": SIGNATURE}
            parts.append({"functionCall": {"name": name, "args": arguments}} | signed)
        reason = {"max_tokens": "MAX_TOKENS", "refusal": "SAFETY"}.get(stop, "STOP")
        thought = seen.output_tokens // 2
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
            "modelVersion": seen.model,
            "usageMetadata": {
                "promptTokenCount": seen.input_tokens,
                "candidatesTokenCount": seen.output_tokens - thought,
                "thoughtsTokenCount": thought,
                "totalTokenCount": seen.input_tokens + seen.output_tokens,
            },
        }

    def error(self, status, text):
        named = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED"}.get(status, "INTERNAL")
        return {"error": {"code": status, "message": text, "status": named}}


class Converse:
    """Bedrock's Converse API."""

    def as_chat(self, body, path):
        system = [_text(it["text"]) for it in body.get("system", ()) if "text" in it]
        messages = [{"role": "system", "content": system}]
        for turn in body["messages"]:
            said = []
            for part in turn["content"]:
                if "toolResult" in part:
                    [result] = part["toolResult"]["content"]
                    messages.append({"role": "tool", "content": result["text"]})
                elif "image" in part:
                    image = part["image"]
                    said.append(_image(f"image/{image['format']}", image["source"]["bytes"]))
                elif "text" in part:
                    said.append(_text(part["text"]))
            messages += [{"role": turn["role"], "content": said}] if said else []
        specs = [it["toolSpec"] for it in body.get("toolConfig", {}).get("tools", ())]
        form = body.get("outputConfig", {}).get("textFormat", {}).get("structure", {})
        schema = form.get("jsonSchema", {}).get("schema")
        return {
            "model": path.split("/")[2],
            "messages": messages,
            "tools": [
                {"name": it["name"], "parameters": it["inputSchema"]["json"]} for it in specs
            ],
            "response_format": _form(schema and json.loads(schema)),
            "max_tokens": body["inferenceConfig"]["maxTokens"],
        }

    def complaint(self, body):
        last = [turn["content"] for turn in body["messages"][-2:-1]]
        if "toolUse" in json.dumps(last) and SIGNATURE not in json.dumps(last):
            return "Expected `thinking`, but found `tool_use`."

    def reply(self, seen, spoken):
        text, calls, stop = spoken
        thought = {"reasoningText": {"text": THOUGHT, "signature": SIGNATURE}}
        content = [{"reasoningContent": thought}] if calls else []
        content += [{"text": text}] if text else []
        content += [{"toolUse": {"toolUseId": i, "name": n, "input": a}} for i, n, a in calls]
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "content_filtered" if stop == "refusal" else stop,
            "usage": {
                "inputTokens": seen.input_tokens,
                "outputTokens": seen.output_tokens,
                "totalTokens": seen.input_tokens + seen.output_tokens,
            },
        }

    def error(self, status, text):
        named = {400: "ValidationException", 429: "ThrottlingException"}
        return {"message": text, "__type": named.get(status, "InternalServerException")}


def deepseek_complaint(body):
    if body.get("response_format", {}).get("type") == "json_schema":
        return "This response_format type is unavailable now."
    calls = [message for message in body["messages"] if message.get("tool_calls")]
    if any(message.get("reasoning_content") != THOUGHT for message in calls):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."


APIS = {"responses": Responses(), "gemini": Gemini(), "converse": Converse()}


def api_at(path):
    endings = {"responses": "responses", "generateContent": "gemini", "converse": "converse"}
    found = (api for ending, api in endings.items() if path.endswith(ending))
    return next(found, "openai" if "chat" in path else "anthropic")
