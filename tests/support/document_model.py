"""An honest model for `sample_documents.report`: it quotes the lines that it was shown."""

import re

from hubbub.testing import ScriptedModel

_FIELDS = {"title": "Report", "findings": "Revenue", "risks": "The main risk"}


def cite(value, quote, page=1):
    return {"value": value, "quote": quote, "page": page}


def scripted(script):
    """The same model, whatever it is made to say."""
    model = ScriptedModel(script)
    model.identity = "scripted"
    return model


def is_summary(request):
    return "point_1" in request.schema["properties"]


def answer(request):
    """For a `ScriptedModel` or a `ModelServer`."""
    if is_summary(request):
        return {"point_1": "It sold.", "point_2": "It has a risk.", "point_3": "It should grow."}
    found = {}
    for name, start in _FIELDS.items():
        if lines := re.findall(rf"{start} [^\n|]+", request.prompt):
            cited = [cite(line, line) for line in lines]
            found[name] = cited[0] if name == "title" else cited
    return found
