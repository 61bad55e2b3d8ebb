"""How a service was started, and where it keeps things."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MAX_BODY_BYTES = 1 << 20
MAX_FILES = 1000


@dataclass(frozen=True)
class ServiceConfig:
    """It holds no token and no database URL, since every job's process gets a copy.

    `options` are a run's keywords, for every job.
    """

    root: Path
    scenarios: Path | None
    monthly_budget_usd: float | None
    max_jobs: int
    max_queued: int
    max_upload_bytes: int
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def jobs(self) -> Path:
        return self.root / "jobs"

    @property
    def uploads(self) -> Path:
        return self.root / "uploads"

    @property
    def scratch(self) -> Path:
        """Emptied at every start."""
        return self.root / "scratch"

    @property
    def folders(self) -> tuple[Path, ...]:
        """All that hold what callers have sent."""
        return self.jobs, self.uploads, self.scratch
