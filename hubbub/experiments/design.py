"""What an experiment is to run: its conditions, each with the same seeds."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args, get_origin

from hubbub.actors.hosting.arbiter_host import Intervention
from hubbub.errors import BadInput
from hubbub.experiments.analysis import Analysis
from hubbub.journal.manifest import TIERS, Asking, Plan
from hubbub.journal.reader import RunFolder
from hubbub.journal.reports.naming import name_of
from hubbub.models.protocol import Backend
from hubbub.models.spec import model_of
from hubbub.runtime.commands.folders import cell_of
from hubbub.runtime.commands.many import list_seeds
from hubbub.runtime.commands.pool import EpisodeRequest
from hubbub.runtime.commands.runs import plan_for
from hubbub.runtime.loading.code import Function
from hubbub.runtime.loading.data_files import named_in_code, named_in_params
from hubbub.runtime.loading.scenarios import Scenario
from hubbub.runtime.settings import CUSTOM, Config, configure

MAX_CONDITIONS = 10_000
DRY = ("offline", "random")
# The settings that shape an episode, and so can differ between conditions.
VARIABLE = ("model", *Asking.model_fields)

_LISTS = "To vary a list, give a JSON array of arrays, as in [[1,2],[3,4]]."


@dataclass(frozen=True)
class Condition:
    """`plan` is that of each of its episodes, but for the last segment's seed."""

    name: str
    varied: dict[str, Any]
    plan: Plan
    interventions: dict[int, list[Intervention]] = field(default_factory=dict)

    def plan_with(self, seed: int) -> Plan:
        *shared, last = self.plan.segments
        segments = [*shared, last.model_copy(update={"seed": seed})]
        return self.plan.model_copy(update={"segments": segments})


@dataclass
class Design:
    """`recipe` is what a resume needs to make it again. A counterfactual has a `parent`."""

    function: Function
    conditions: list[Condition]
    seeds: list[int]
    config: Config
    recipe: dict[str, Any]
    parent: tuple[RunFolder, int] | None = None
    notes: list[str] = field(default_factory=list)
    analysis: Analysis = Analysis()

    @property
    def scenario(self) -> str:
        return self.conditions[0].plan.scenario

    @property
    def outline(self) -> list[dict[str, Any]]:
        """All that the statistics need to know of the conditions."""
        return [{"name": it.name, "varied": it.varied} for it in self.conditions]

    @cached_property
    def cells(self) -> list[list[str]]:
        """For each condition, the id of each seed's episode."""
        return [[cell_of(it.plan_with(seed)) for seed in self.seeds] for it in self.conditions]

    @cached_property
    def _data_files(self) -> dict[str, dict[str, str]]:
        shared = named_in_code(self.conditions[0].plan.code)
        return {it.name: shared | named_in_params(it.plan.params) for it in self.conditions}

    def jobs(self) -> Iterator[EpisodeRequest]:
        """Seed by seed, so that a sweep that stops early has whole pairs."""
        for seed in self.seeds:
            for condition in self.conditions:
                yield self.job(condition, seed)

    def job(self, condition: Condition, seed: int) -> EpisodeRequest:
        label = {"condition": condition.name, "varied": condition.varied, "seed": seed}
        files = self._data_files[condition.name]
        plan = condition.plan_with(seed).model_copy(update={"data_files": files})
        return EpisodeRequest(
            plan, self.function, label, condition.interventions, parent=self.parent
        )


def seeds_of(seeds: int | Iterable[int], conditions: int, config: Config) -> list[int]:
    listed = list_seeds(seeds, conditions, config)
    if len(set(listed)) < len(listed):
        raise BadInput("A seed is given twice, and would count twice.", "Give each seed once.")
    return listed


def conditions_of(
    scenario: Scenario,
    params: Mapping[str, Any] | None,
    vary: Mapping[str, Any] | None,
    config: Config,
) -> list[dict[str, Any]]:
    """Every combination, the last key varying fastest, as JSON data for `condition_of`."""
    if not isinstance(vary or {}, Mapping):
        raise BadInput("`vary` is not a mapping.", 'Give one like {"agents": [10, 20]}.')
    if not isinstance(params or {}, Mapping):
        scenario.check(params)
    own = {str(it.alias): it.annotation for it in scenario.parameters.model_fields.values()}
    axes = {key: _values(key, values) for key, values in (vary or {}).items()}
    if math.prod(map(len, axes.values())) > MAX_CONDITIONS:
        message = f"The sweep would have more than {MAX_CONDITIONS:,} conditions."
        raise BadInput(message, "Vary fewer values.")
    for key in axes.keys() - own.keys():
        if key in ("seed", "seeds"):
            raise BadInput("Seeds are not varied as a parameter is.", "Pass --seeds N.")
        if key == "models" or _tier(key, config):
            axes[key] = [_tiers(key, value, config) for value in axes[key]]
        elif key in VARIABLE:
            axes[key] = [_setting(key, v, place, config) for place, v in enumerate(axes[key])]
    found: dict[str, dict[str, Any]] = {}
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        settings = {k: v for k, v in chosen.items() if k in VARIABLE and k not in own}
        tiers = [k for k in chosen if k not in own and (k == "models" or _tier(k, config))]
        given = {k: v for k, v in chosen.items() if k not in settings and k not in tiers}
        try:
            checked = scenario.check({**(params or {}), **given})
        except BadInput as error:
            if not any(_takes_list(own.get(k)) and type(v) is not list for k, v in given.items()):
                raise
            raise BadInput(error.message, f"{error.fix} {_LISTS}", error.code) from None
        shown = {key: _labels(key, chosen[key]) for key in tiers}
        if settings.get("model"):
            shown["model"] = model_of(settings["model"]).label
        varied = {key: (checked | settings | shown)[key] for key in axes}
        if tiers:
            settings["models"] = {tier: it for key in tiers for tier, it in chosen[key].items()}
        name = name_of(varied)
        if name in found:
            fix = "Give each value once." + f" {_LISTS}" * ("[" in name)
            raise BadInput(f"The condition {name:.200} is given twice.", fix)
        found[name] = {"name": name, "varied": varied, "params": checked, "settings": settings}
    return list(found.values())


def condition_of(
    data: Mapping[str, Any], scenario: Scenario, ticks: int | None, config: Config
) -> Condition:
    """A dry run's model overrides the varied ones, as it does all others."""
    changes = dict(data["settings"])
    changes["models"] = config.settings.models | changes.get("models", {})
    if config.settings.model in DRY:
        changes.pop("model", None)
    own = replace(config, settings=config.settings.model_copy(update=changes))
    plan = plan_for(scenario, data["params"], own.segment(0, 0), ticks)
    # As first checked: a parameter that the scenario has gained since must not make a new cell.
    plan = plan.model_copy(update={"params": data["params"]})
    return Condition(data["name"], data["varied"], plan)


def _takes_list(hint: Any) -> bool:
    return (get_origin(hint) or hint) in (list, tuple, set, frozenset, Sequence) or any(
        map(_takes_list, get_args(hint))
    )


def _values(key: str, values: Any) -> list[Any]:
    if isinstance(values, str):
        values = _from_text(key, values.strip())
    if isinstance(values, Mapping) or not isinstance(values, Iterable):
        raise BadInput(f"{key} cannot vary over {values!r:.80}.", "Give a list of values.")
    listed = list(map(_plain, itertools.islice(values, MAX_CONDITIONS + 1)))
    if not listed:
        raise BadInput(f"{key} has no values to vary over.", f"Write --vary {key}=A,B.")
    return sorted(listed, key=repr) if isinstance(values, Set) else listed


def _from_text(key: str, text: str) -> Any:
    """A JSON array, or values between commas, which the parameter's type will read."""
    if not text.startswith(("[", "{", '"')):
        values = [value.strip() for value in text.split(",")] if text else []
        if "" in values:
            raise BadInput(f"One of the values of {key} is empty.", "Remove the stray comma.")
        return values
    for reading in (text, f"[{text}]"):
        try:
            if isinstance(data := json.loads(reading), list):
                return data
        except (ValueError, RecursionError):
            continue
    fix = f"{_LISTS} Put text in double quotes, and the whole in single quotes for the shell."
    raise BadInput(f"The values of {key} are not JSON: {text:.80}", fix)


def _setting(key: str, value: Any, place: int, config: Config) -> Any:
    if key == "model" and isinstance(value, Backend) and not isinstance(value, type):
        name = f"{CUSTOM}model-{place}"
        config.add_backend(name, value)
        earlier = [config.identities.get(f"{CUSTOM}model-{it}") for it in range(place)]
        if config.identities[name] in earlier:
            config.identities[name] += f"#{place}"  # They differ in some way that cannot be seen.
        return name
    kept = config.kept() | {key: None} if value is None else config.kept()
    if key == "model" and value is not None:
        return _line(value, config)
    return getattr(configure({key: value}, kept).settings, key)


def _line(given: Any, config: Config) -> str:
    model, secrets = model_of(given).without_secrets()
    config.environment.update(secrets)
    return str(model)


def _tier(key: str, config: Config) -> str | None:
    """`models.NAME` varies the model that agents call NAME. A known name needs no prefix."""
    name = key.removeprefix("models.")
    return name if name != key or name in (*TIERS, *config.settings.models) else None


def _tiers(key: str, value: Any, config: Config) -> dict[str, str]:
    if key == "models" and not isinstance(value, Mapping):
        raise BadInput("A value of `models` does not map names to models.", "Vary models.NAME.")
    named = value if key == "models" else {_tier(key, config): value}
    return {str(name): _line(model, config) for name, model in named.items()}


def _labels(key: str, lines: dict[str, str]) -> Any:
    labels = {name: model_of(line).label for name, line in lines.items()}
    return labels if key == "models" else next(iter(labels.values()))


def _plain(value: Any) -> Any:
    """NumPy's values as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value
