"""Accepting a job: checked first, then its uploads on disk, then its row in the queue."""

import asyncio
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import ValidationError

from hubbub.errors import BadInput
from hubbub.service.config import ServiceConfig
from hubbub.service.database.jobs import Job, Jobs
from hubbub.service.database.setups import Setups
from hubbub.service.jobs import work
from hubbub.service.jobs.processes import Processes
from hubbub.service.requests import SetupJob, invalid, read_job

Uploads = Mapping[str, BinaryIO]

_CHECK_S = 120


class Intake:
    def __init__(
        self, config: ServiceConfig, jobs: Jobs, setups: Setups, processes: Processes
    ) -> None:
        self._config, self._jobs, self._setups, self._processes = config, jobs, setups, processes

    async def accept(self, sent: dict[str, Any], uploads: Uploads, key: str | None) -> Job:
        """Once this has returned, no kill loses the job."""
        fingerprint = await asyncio.to_thread(_fingerprint, sent, uploads)
        if earlier := await asyncio.to_thread(self._jobs.repeated, key, fingerprint):
            return earlier
        job_id, request, setup, version = secrets.token_hex(8), sent, None, None
        if "setup" in sent:
            request, setup, version = await asyncio.to_thread(self._from_setup, sent, job_id)
        kind = read_job(request).kind
        if (kind == "docs") != bool(uploads):
            raise BadInput(
                "A job of the kind docs needs files, and no other kind takes any.",
                "Send multipart/form-data, with the JSON as `job` and each file as `files`.",
                "bad_upload",
            )
        settings = await self.check(request)
        job = Job(job_id, kind, request, settings, fingerprint, key, setup, version)
        return await asyncio.to_thread(self._keep, job, uploads)

    async def check(self, request: dict[str, Any]) -> dict[str, Any]:
        """Raise `BadInput` for a job that cannot or may not run. Returns the settings it keeps."""
        read_job(request)
        order = work.Order(self._config, "unsent", request)
        return await self._processes.call(work.check, order, timeout_s=_CHECK_S)

    def clear_unaccepted(self) -> None:
        """Remove the uploads of requests that a kill cut short."""
        for name in set(os.listdir(self._config.uploads)) - self._jobs.ids():
            shutil.rmtree(self._config.uploads / name, ignore_errors=True)

    def _from_setup(self, sent: dict[str, Any], job_id: str) -> tuple[dict[str, Any], str, int]:
        try:
            named = SetupJob.model_validate(sent)
        except ValidationError as error:
            raise invalid(error) from None
        own = dict(named.model_extra or {})
        setup = self._setups.get(named.setup)
        version = setup.version_for(job_id) if named.version is None else named.version
        base = self._setups.job_of(setup.name, version)
        for name in ("kind", "scenario"):
            if own.get(name, base.get(name)) != base.get(name):
                message = f"The set-up {setup.name} fixes the job's {name}."
                raise BadInput(message, "Leave it out.", "bad_request")
        if isinstance(own.get("params"), dict):
            own["params"] = base.get("params", {}) | own["params"]
        return base | own, setup.name, version

    def _keep(self, job: Job, uploads: Uploads) -> Job:
        folder = self._config.uploads / job.id
        try:
            if uploads:
                _write_durably(folder, uploads)
            kept = self._jobs.add(job)
        except (BadInput, OSError):  # After a database's error, the row may exist all the same.
            shutil.rmtree(folder, ignore_errors=True)
            raise
        if kept is not job:
            shutil.rmtree(folder, ignore_errors=True)
        return kept


def _fingerprint(sent: dict[str, Any], uploads: Uploads) -> str:
    hashes = {}
    for name, file in uploads.items():
        hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        file.seek(0)
    return hashlib.sha256(json.dumps([sent, hashes], sort_keys=True).encode()).hexdigest()


def _write_durably(folder: Path, uploads: Uploads) -> None:
    folder.mkdir()
    for name, upload in uploads.items():
        with (folder / name).open("xb") as file:
            shutil.copyfileobj(upload, file)
    for path in (*folder.iterdir(), folder, folder.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
