"""Imported once by the process from which every job is forked, so that no job waits for imports."""

import gc
import json
import multiprocessing.popen_forkserver  # noqa: F401
import os
from contextlib import suppress

import anyio

import hubbub.service.jobs.work  # noqa: F401
from hubbub.actors.hosting.backends import Backends
from hubbub.errors import BadInput
from hubbub.hash_seed import pinning
from hubbub.models.access import Access
from hubbub.models.prices import Prices
from hubbub.runtime.commands.folders import new_manifest
from hubbub.runtime.settings import configure
from hubbub.service.jobs.processes import PRELOAD_VARIABLE

os.environ.pop("PYTHONSAFEPATH", None)  # It is not for the programs that tools start.
_models, _base_url, _owner = json.loads(os.environ.pop(PRELOAD_VARIABLE, "[[], null, null]"))
Backends(Access(_base_url, os.environ, _owner)).warm(_models)
for _model in _models:
    Prices().known(_model)
pinning.current()
anyio.run(anyio.sleep, 0)  # It loads its backend at first use.
with suppress(BadInput):  # This reads the packages' versions, and builds the validators.
    new_manifest("run", "", configure({}))
gc.freeze()
