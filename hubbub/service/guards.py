"""Keeps callers from naming code, a path or an address on the server."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo

from hubbub.errors import BadInput
from hubbub.models.spec import FREE_SPECS, model_of
from hubbub.runtime.loading.scenarios import BUNDLED, Scenario
from hubbub.runtime.settings import configure, specs_of
from hubbub.service.config import ServiceConfig

_FILE = re.compile(r"((?:\w[\w .-]*/)*\w[\w .-]*\.py)(:[^\W\d]\w*)?")
_PLACE = re.compile(
    r"""^(/|\\\\|~[\w.-]*(/|$)|\.[/\\]|\$\{?[A-Za-z_]\w*\}?/)  # a path from some root
    | (^|[/\\])\.\.([/\\]|$)                               # a way up
    | ^\S*:// | ^(file|env|sqlite):\S                      # a URL, also inside a list or a spec
    | ^(localhost|\d{1,3}(\.\d{1,3}){3}|\[[\da-f:]+\])(:\d+)?(/\S*)?$""",
    re.VERBOSE | re.IGNORECASE,
)
_PLACE_FORMAT = re.compile(r"path$|uri|iri|hostname|^ipv")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_MAX_NAME_BYTES = 255


def scenario_under(config: ServiceConfig, name: str) -> str:
    """What `find_scenario` is to be given for a caller's name."""
    if name in BUNDLED:
        return name
    if (folder := config.scenarios) is not None and (match := _FILE.fullmatch(name)):
        path = os.path.join(folder, match[1])
        above = Path(os.path.realpath(path)).parents
        # The root may lie under --scenarios, and an upload may be Python.
        is_sent = any(it.resolve() in above for it in config.folders)
        if os.path.isfile(path) and folder in above and not is_sent:
            return path + (match[2] or "")
    own = ", or file.py[:function] under the server's --scenarios" if folder else ""
    fix = f"Give one of {', '.join(BUNDLED)}{own}."
    raise BadInput(f"This server has no scenario {name!r:.80}.", fix, "unknown_scenario")


def offered_model(name: str, options: Mapping[str, Any], *, as_main: bool = True) -> str:
    """The server's own line for a model that a caller names. `options` are the server's."""
    config = configure(options)
    offered = {"offline": "offline", "random": "random"}
    for line in specs_of(config.settings):
        # As the run's model, another vendor's would take over the server's --base-url.
        owner = configure({**options, "model": line}).access.owner
        if not as_main or config.settings.base_url is None or owner == config.access.owner:
            tiers = [tier for tier, it in config.settings.models.items() if it == line]
            model = model_of(line)
            offered = dict.fromkeys([model.name or model.spec, *tiers], line) | offered
    if name not in offered:
        fix = f"Give one of {', '.join(sorted(offered))}."
        raise BadInput(f"This server has no model {name!r:.80}.", fix, "forbidden_model")
    return offered[name]


def check_params(
    scenario: Scenario,
    params: Mapping[str, Any],
    vary: Mapping[str, Sequence[Any]],
    folders: Sequence[Path],
    models: Collection[str],
) -> None:
    """Refuse a parameter whose type is for a place, or whose text names a place or a model.

    `folders` are those from which a scenario may follow a relative path, and `models` those that
    the server offers. Nothing is validated until all has been looked at, since that may itself
    touch the disk or import a module.
    """

    def check_texts(name: str, value: object) -> None:
        for text in map(str.strip, _texts(value)):
            if _is_a_place(text, folders):
                raise _forbidden(name, f"would name a path or an address with {text!r:.80}")
            if _is_another_model(text, models):
                raise _forbidden(name, f"would name the model {text!r:.80}")

    fields = {str(it.alias): it for it in scenario.parameters.model_fields.values()}
    varied = [(name, value) for name, values in vary.items() for value in values]
    for name in dict.fromkeys(name for name, it in [*params.items(), *varied] if it is not None):
        if name in fields and _is_for_a_place(fields[name]):
            raise _forbidden(name, "takes a path, an address or code")
    for name, value in [*params.items(), *varied]:
        check_texts(name, value)
    # Text may be read as a list or as JSON, whose items are new texts.
    first = {**params, **dict(reversed(varied))}
    for given in [first, *(first | {name: value} for name, value in varied)]:
        checked = scenario.check(given)
        for name in given:
            check_texts(name, checked.get(name))


def check_schema(schema: object) -> None:
    for part in _objects(schema):
        for key in _REFERENCES:
            if isinstance(target := part.get(key), str) and not target.startswith("#"):
                fix = "Copy what it refers to into the schema's $defs."
                raise BadInput(f"The schema refers to {target!r:.80}.", fix, "forbidden_schema")


def check_upload_name(name: str) -> None:
    plain = name.isprintable() and not re.search(r"^$|^\.|^~\$|[/\\]", name)
    if not plain or len(name.encode()) > _MAX_NAME_BYTES:
        raise BadInput(
            f"An upload cannot be named {name!r:.80}.",
            "Give a plain file name, with no folder and no leading dot. Send folders as a ZIP.",
            "bad_upload",
        )


def _is_for_a_place(field: FieldInfo) -> bool:
    adapter: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation())
    try:
        schemas = [adapter.json_schema(), field.json_schema_extra]
    except PydanticUserError:  # What JSON Schema cannot describe is not data.
        return True
    parts = list(_objects(schemas))
    if any("api_key_env" in part for part in parts):  # A `Model`.
        return True
    formats = (part.get("format") for part in parts)
    # Pydantic's ImportString looks like any other text in a JSON Schema.
    return "import_string" in repr(adapter.core_schema) or any(
        isinstance(it, str) and _PLACE_FORMAT.search(it) for it in formats
    )


def _is_a_place(text: str, folders: Sequence[Path]) -> bool:
    """Only a relative path's first step is looked up, since the rest may come to exist later."""
    first = text.partition("/")[0]
    is_here = first and any(os.path.lexists(os.path.join(folder, first)) for folder in folders)
    return bool(is_here or _PLACE.search(text))


def _is_another_model(text: str, offered: Collection[str]) -> bool:
    """A scenario may use any text as a model, and that can name an address, a folder or a key."""
    try:
        return str(model_of(text)) not in (*FREE_SPECS, *offered)
    except (BadInput, TypeError):
        return False


def _forbidden(name: str, why: str) -> BadInput:
    return BadInput(
        f"The parameter {name!r:.80} {why}, which a caller may not choose.",
        "Leave it out. The server's owner can fix it in a scenario under --scenarios.",
        "forbidden_parameter",
    )


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)


def _objects(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _objects(item)
