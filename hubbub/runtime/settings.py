"""Settings come from defaults, then `.env`, then the environment, then the caller."""

import io
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

import hubbub.masking as masking
from hubbub.actors.crowd import plain_int
from hubbub.errors import BadInput
from hubbub.files import read_text
from hubbub.journal.events import Listener
from hubbub.journal.manifest import TIERS, Asking, Code, Segment
from hubbub.models.identity import identity_of
from hubbub.models.protocol import Backend
from hubbub.models.registry import ACCESS_VARIABLES, Access
from hubbub.models.spec import CUSTOM as CUSTOM
from hubbub.models.spec import checked_url, model_of
from hubbub.runtime.thresholds import check_alerts
from hubbub.settings.definition import FLAGS, Settings

PathName = str | PathLike[str]


# Keywords that some ways of running take, and others do not.
_ELSEWHERE = {
    "seed": "`run` and `fork` take `seed`; `run_many` and `sweep` take `seeds`.",
    "seeds": "For several seeds, use `run_many` or `sweep`.",
    "vary": "To vary a parameter, use `sweep`.",
    "params": "A run keeps its parameters. To change its world, fork it with an intervention.",
}


@dataclass(frozen=True)
class Config:
    """Settings, with what never enters a file: keys, and the caller's own objects."""

    settings: Settings
    access: Access
    backends: dict[str, Backend]
    listeners: list[Listener]
    given: frozenset[str]
    """The names of the settings that the caller passed."""
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    """With `.env`. A host is given only the variables that it asks for."""
    identities: dict[str, str] = field(default_factory=dict)
    """What each of the caller's backends is, or was in the folder that is being gone on with."""

    def add_backend(self, name: str, backend: Backend) -> None:
        self.backends[name] = backend
        self.identities[name] = identity_of(backend)

    def naming(self, specs: Iterable[str]) -> "Config":
        """For a command with more models than its settings name. They have keys and addresses."""
        return replace(self, access=_access(self.settings, self.environment, list(specs)))

    def segment(self, first_tick: int, seed: int, intervention: Code | None = None) -> Segment:
        settings, seed = self.settings, plain_int(seed)
        if isinstance(seed, bool) or not isinstance(seed, int) or not -(2**63) <= seed < 2**63:
            raise BadInput(f"The seed cannot be {seed!r}.", "Give a whole number of up to 63 bits.")
        return Segment(
            first_tick=first_tick,
            seed=seed,
            model=settings.model,
            models=settings.models,
            play=settings.play,
            asking=Asking(**{name: getattr(settings, name) for name in Asking.model_fields}),
            intervention=intervention,
            backends={
                spec: self.identities[spec]
                for spec in specs_of(settings)
                if spec in self.identities and spec != settings.fallback_model
            },
        )

    def kept(self) -> dict[str, Any]:
        """The settings for a manifest."""
        return self.settings.model_dump(
            mode="json", exclude={name for name, flag in FLAGS.items() if not flag.kept}
        ) | {"backends": self.identities}


def configure(options: Mapping[str, Any], kept: Mapping[str, Any] | None = None) -> Config:
    """`kept` are an earlier run's settings, which go before the environment's."""
    given = {name: value for name, value in options.items() if value is not None}
    environment = environment_with(given.pop("env_file", None))
    listeners = [given.pop("on_event")] if "on_event" in given else []
    for name in given.keys() - Settings.model_fields.keys():
        near = get_close_matches(name, FLAGS, n=1)
        fix = f"Did you mean {near[0]!r}?" if near else "A scenario's parameters go in `params`."
        raise BadInput(f"There is no setting {name!r}.", _ELSEWHERE.get(name, fix))
    backends = _name_backends(given)
    if isinstance(given.get("play"), str):
        given["play"] = [given["play"]]
    if "reuse" in given:
        given["reuse"] = os.path.abspath(given["reuse"])
    variables = _variables(environment)
    values = variables | {k: v for k, v in (kept or {}).items() if k in Settings.model_fields}
    for name in given.keys() & values.keys():
        if isinstance(given[name], Mapping) and isinstance(values[name], Mapping):
            given[name] = {**values[name], **given[name]}
    if "base_url" in given:
        given["base_url"] = checked_url(given["base_url"])
    _write_models(values, environment)
    _write_models(given, environment)
    # An address that was given for one vendor's model must not get another vendor's key.
    if "model" in given and len(_vendors([values.get("model"), given["model"]])) == 2:
        values.pop("base_url", None)
    if given.get("engine") == "inline":
        values["address"] = None
    if "engine" in given and given["engine"] != values.get("engine", "ray"):
        values.pop("hosts", None)
    if "address" in given:
        values["engine"] = "ray"
    try:
        settings = Settings(**values | given)
    except ValidationError as error:
        item = error.errors()[0]
        name = str(item["loc"][0])
        origin = name if name in given or kept else f"HUBBUB_{name.upper()}"
        fix = "Give a number from 1 to 1000, or each." if name == "hosts" else f"{item['msg']}."
        raise BadInput(f"{origin} cannot be {item['input']!r:.80}.", fix, "bad_setting") from None
    _check(settings)
    identities = _identities(backends, kept)
    access = _access(settings, environment, [])
    return Config(settings, access, backends, listeners, frozenset(given), environment, identities)


def specs_of(settings: Settings) -> list[str]:
    """The models that the settings name."""
    if settings.model in ("offline", "random"):
        return []
    named = [settings.model, *settings.models.values(), settings.fallback_model]
    return list(dict.fromkeys(spec for spec in named if spec is not None))


def _check(settings: Settings) -> None:
    check_alerts(settings.alerts)
    if settings.address and settings.engine == "inline":
        raise BadInput("The inline engine cannot use a cluster.", "Drop --address or --engine.")
    if settings.base_url is not None:
        checked_url(settings.base_url)


def _write_models(values: dict[str, Any], environment: dict[str, str]) -> None:
    """Put each model's line of text in its place, and its secret headers in the environment."""

    def line(given: object) -> str:
        model, secrets = model_of(given).without_secrets()
        environment.update(secrets)
        masking.add(secrets.values())
        return str(model)

    for name in ("model", "fallback_model"):
        if values.get(name) is not None:
            values[name] = line(values[name])
    if isinstance(values.get("models"), Mapping):
        values["models"] = {name: line(model) for name, model in values["models"].items()}


def _access(settings: Settings, environment: Mapping[str, str], more: list[str]) -> Access:
    """Hosts are given only the variables that the command's models read."""
    models = [model_of(spec) for spec in (*specs_of(settings), *more)]
    names = [*ACCESS_VARIABLES, *(name for model in models for name in model.variables)]
    keys = {name: environment[name] for name in names if name in environment}
    masking.add(keys.get(model.api_key_env or "", "") for model in models)
    return Access(settings.base_url, keys, _owner(settings, more))


def _owner(settings: Settings, more: Iterable[str]) -> str | None:
    """The vendor that the base URL is for: that of the run's model, or else of all the others."""
    others = [*settings.models.values(), settings.fallback_model, *more]
    vendors = _vendors([settings.model]) or _vendors(others)
    return vendors.pop() if len(vendors) == 1 else None


def _vendors(specs: Iterable[str | None]) -> set[str]:
    """Of the models that have no address of their own."""
    models = (model_of(spec) for spec in specs if spec is not None)
    return {it.provider.vendor for it in models if it.provider and not it.base_url}


def _name_backends(given: dict[str, Any]) -> dict[str, Backend]:
    """Put a name in the place of each of the caller's own backends."""
    backends: dict[str, Backend] = {}

    def named(name: str, model: object) -> object:
        if isinstance(model, type) or not isinstance(model, Backend):
            return model
        backends[CUSTOM + name] = model
        return CUSTOM + name

    for name in given.keys() & {"model", "fallback_model"}:
        given[name] = named(name, given[name])
    if isinstance(given.get("models"), Mapping):
        given["models"] = {name: named(name, model) for name, model in given["models"].items()}
    return backends


def _identities(backends: dict[str, Backend], kept: Mapping[str, Any] | None) -> dict[str, str]:
    """A backend that a folder has used, and has no identity for, is taken to be the same."""
    kept = kept or {}
    found = dict(kept.get("backends", {}))
    unknown = {kept.get("model"), *kept.get("models", {}).values()} - found.keys()
    return found | {name: identity_of(it) for name, it in backends.items() if name not in unknown}


def environment_with(env_file: PathName | None) -> dict[str, str]:
    """The environment's variables, and under them those of a file, by default `.env`."""
    path = Path(".env" if env_file is None else env_file)
    masking.learn(os.environ)
    if env_file is None and not path.is_file():
        return dict(os.environ)
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(read_text(path)))
    found = {name: value for name, value in values.items() if value}
    masking.learn(found, from_file=True)
    return found | {name: value for name, value in os.environ.items() if value}


def _variables(environment: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name in Settings.model_fields:
        variable = f"HUBBUB_{name.upper()}"
        if not (text := environment.get(variable, "").strip()):
            continue
        values[name] = (
            [part.strip() for part in text.split(",")] if FLAGS[name].type is list else text
        )
        if FLAGS[name].type is dict:
            try:
                values[name] = dict(json.loads(text))
            except (ValueError, TypeError):
                raise BadInput(f"{variable} is not a JSON object.", "Mend it.") from None
    for tier in TIERS:
        if spec := environment.get(f"HUBBUB_MODEL_{tier.upper()}"):
            values.setdefault("models", {})[tier] = spec
    if endpoint := environment.get("OTEL_EXPORTER_OTLP_ENDPOINT"):
        values.setdefault("otlp_endpoint", endpoint)
    return values
