"""For users' own tests: `run(scenario, model=ScriptedModel([...]), engine="inline")`."""

from hubbub.models.builtin.scripted import ScriptedModel
from hubbub.models.protocol import BackendError, Reply, Request, ToolCall

__all__ = ["BackendError", "Reply", "Request", "ScriptedModel", "ToolCall"]
