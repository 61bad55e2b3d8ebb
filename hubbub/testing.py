"""For users' own tests: `run(scenario, model=ScriptedModel([...]), engine="inline")`."""

from hubbub.models.protocol import BackendError, Reply, Request, ToolCall
from hubbub.models.scripted import ScriptedModel

__all__ = ["BackendError", "Reply", "Request", "ScriptedModel", "ToolCall"]
