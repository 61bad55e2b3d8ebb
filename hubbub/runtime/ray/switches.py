"""The environment variables that keep Ray quiet, private and off the network."""

import os
import sys
from contextlib import ExitStack, suppress

from hubbub.errors import BadInput

ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working folder, .env included.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    # Its handler answers SIGTERM with a stack trace.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}
# Or Ray would listen everywhere, and look for its own address by way of a public one.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def apply(values: dict[str, str], undo: ExitStack) -> None:
    """Set the variables until `undo` closes."""
    undo.callback(_give_back)
    for name, value in values.items():
        if name in os.environ:
            undo.callback(os.environ.__setitem__, name, os.environ[name])
        else:
            undo.callback(os.environ.pop, name, None)
        os.environ[name] = value
    if "ray" in sys.modules:
        _catch_up()


def _give_back() -> None:
    """The program may start a Ray of its own next."""
    with suppress(BadInput):
        _catch_up()


def _catch_up() -> None:
    """Ray reads its switches when it is imported, and has no public way to read them again.

    So this alone reaches inside it. A program that has not imported Ray before does not need it.
    """
    try:
        constants, core = sys.modules["ray._private.ray_constants"], sys.modules["ray._raylet"]
        for name, variable in [
            ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"),
            ("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"),
        ]:
            getattr(constants, name)
            setattr(constants, name, constants.env_bool(variable, True))
        core.Config.initialize("")
        core.AuthenticationTokenLoader.instance().reset_cache()
    except (KeyError, AttributeError):
        raise BadInput(
            "Ray was imported before Hubbub could set it up, and this version cannot catch up.",
            "Import Ray only after the run, or call ray.init() yourself first.",
            "cluster",
        ) from None
