"""Which models an ask goes to: one, or a ladder of them from the cheapest up."""

from collections.abc import Sequence

from hubbub.errors import BadInput
from hubbub.journal.manifest import Segment
from hubbub.models.spec import Model

Wanted = str | Model | Sequence[str | Model]


def models_for(agent: str, wanted: Wanted | None, segment: Segment) -> list[str | None]:
    """In the order in which they are tried. Names that come to the same model count once."""
    if wanted is None or not isinstance(wanted, list | tuple):
        return [_model_for(agent, wanted, segment)]
    models = list(dict.fromkeys(_model_for(agent, it, segment) for it in wanted))
    if not models or (len(models) > 1 and not {None, "offline", "random"}.isdisjoint(models)):
        raise BadInput(
            f"{agent} has a ladder with a step that is no model: {wanted!r:.120}.",
            "Name a model at each step, and set every tier among them with --tier or --model.",
        )
    return models


def _model_for(agent: str, wanted: object, segment: Segment) -> str | None:
    if isinstance(wanted, Model):  # The run may put another in the place of its name.
        wanted = wanted.name if wanted.name in segment.models else str(wanted)
    if wanted is not None and not isinstance(wanted, str):
        raise BadInput(
            f"{agent} names its model with a {type(wanted).__name__}.",
            "Pass the backend as run(models={'mine': backend}), and name it 'mine'.",
        )
    return segment.model_for(agent, wanted)
