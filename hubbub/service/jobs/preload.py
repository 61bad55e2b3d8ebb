"""Imported once by the process from which every job is forked, so that no job waits for imports."""

import gc
import json
import os

import hubbub.cli.main  # noqa: F401  Each child runs the `hubbub` script's imports again.
from hubbub.actors.hosting.backends import Backends
from hubbub.models.access import Access
from hubbub.models.prices import Prices
from hubbub.service.jobs import work

_models: list[str] = json.loads(os.environ.pop(work.MODELS_VARIABLE, "[]"))
Backends(Access(None, {})).warm(_models)
for _model in _models:
    Prices().known(_model)
gc.freeze()
