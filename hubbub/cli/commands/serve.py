"""`hubbub serve`."""

import math
import os
import secrets
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from hubbub.cli import common
from hubbub.errors import BadInput, needs_extra

_PACKAGES = ("alembic", "fastapi", "psycopg", "python_multipart", "uvicorn")


def _option(name: str, metavar: str, help: str, **details: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, **details)


@common.command
def command(
    root: Annotated[str, _option("--root", "DIR", "Holds the jobs' folders.")] = "service",
    scenarios: Annotated[
        str | None, _option("--scenarios", "DIR", "Holds the scenarios that callers may run.")
    ] = None,
    host: Annotated[str, _option("--host", "ADDRESS", "Where to listen.")] = "127.0.0.1",
    port: Annotated[
        int, _option("--port", "N", "The port, or 0 for any free one.", envvar="HUBBUB_SERVE_PORT")
    ] = 8000,
    database: Annotated[
        str | None, _option("--database", "URL", "PostgreSQL, in place of SQLite in the root.")
    ] = None,
    monthly_budget_usd: Annotated[
        float | None, _option("--monthly-budget-usd", "USD", "A cap over all jobs.", min=0)
    ] = None,
    max_jobs: Annotated[int, _option("--max-jobs", "N", "Jobs that run at once.", min=1)] = 4,
    max_queued: Annotated[int, _option("--max-queued", "N", "Jobs that may wait.", min=1)] = 1000,
    max_upload_mb: Annotated[
        float, _option("--max-upload-mb", "MB", "The most that one job may upload.", min=0)
    ] = 100,
    *,
    options: common.Options,
    output: common.Output,
) -> None:
    """Take runs, sweeps and document batches over HTTP, under a monthly cap.

    Callers send HUBBUB_TOKEN as a bearer token. A run's flags apply to every job.
    """
    if not all(map(find_spec, _PACKAGES)):
        raise needs_extra("hubbub serve", "service")
    if not math.isfinite((monthly_budget_usd or 0) + max_upload_mb):
        raise BadInput("A limit must be a finite number.", "See: hubbub serve --help", "usage")
    from hubbub.runtime.settings import environment_with
    from hubbub.service.config import ServiceConfig
    from hubbub.service.server import serve

    environment = environment_with(options.get("env_file"))
    for secret in ("HUBBUB_TOKEN", "HUBBUB_DATABASE"):  # Jobs and their tools inherit the rest.
        os.environ.pop(secret, None)
    given = environment.get("HUBBUB_TOKEN", "").strip()
    token = given or secrets.token_urlsafe(32)
    config = ServiceConfig(
        root=Path(root).expanduser().resolve(),
        scenarios=None if scenarios is None else Path(scenarios).expanduser().resolve(),
        monthly_budget_usd=monthly_budget_usd,
        max_jobs=max_jobs,
        max_queued=max_queued,
        max_upload_bytes=int(max_upload_mb * 1e6),
        options=options,
    )

    def announce(url: str) -> None:
        def show() -> None:
            lines = [url, *([] if given else [f"HUBBUB_TOKEN={token}"])]
            print(*lines, sep="\n", file=output.stdout, flush=True)

        document = {"url": url, "root": str(config.root), "token": None if given else token}
        output.result(document, show)
        output.say(f"Serving the jobs in {config.root}. Press Ctrl-C to stop.", aside=True)

    database = database or environment.get("HUBBUB_DATABASE")
    serve(config, host=host, port=port, database_url=database, token=token, on_ready=announce)
