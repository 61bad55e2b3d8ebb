"""The tables as they are now. Every change to them needs a module in migrations/versions."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

# One row, whose id is also in a file under the root.
service = Table("service", metadata, Column("id", Text, primary_key=True))

jobs = Table(
    "jobs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("request", JSON, nullable=False),
    # The settings that shape its result, as they were when it was accepted.
    Column("settings", JSON, nullable=False),
    Column("idempotency_key", Text, unique=True),
    Column("fingerprint", Text, nullable=False),
    Column("setup", Text),
    Column("version", Integer),
    Column("created", DateTime(timezone=True), nullable=False),
    Column("started", DateTime(timezone=True)),
    Column("ended", DateTime(timezone=True)),
    # Set from before its process starts until what it spent has been copied from its folder.
    Column("unsettled", Boolean, nullable=False, default=False),
    Column("crashes", Integer, nullable=False, default=0),
    Column("result", JSON(none_as_null=True)),
    Index("jobs_by_status", "status", "number"),
    Index("jobs_by_setup", "setup", "version"),
)

spending = Table(
    "spending",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id"), primary_key=True),
    Column("month", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("calls", BigInteger, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost_usd", Double, nullable=False),
    Column("unconfirmed_usd", Double, nullable=False),
    Column("unpriced_calls", BigInteger, nullable=False),
    # The job's dearest call that was billed at more than its worst case, or 0.
    Column("surcharge_usd", Double, nullable=False),
)

results = Table(
    "results",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("status", Text),
    Column("failed", Boolean, nullable=False),
    Column("flagged", Boolean, nullable=False),
    # The share of its reviewed fields that the model had right.
    Column("accuracy", Double),
    Column("data", JSON, nullable=False),
)

setups = Table(
    "setups",
    metadata,
    Column("name", Text, primary_key=True),
    # The versions that have been live, the present one last.
    Column("promoted", JSON, nullable=False),
    Column("trial", Integer),
    Column("share", Double, nullable=False),
)

setup_versions = Table(
    "setup_versions",
    metadata,
    Column("name", Text, ForeignKey("setups.name"), primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("job", JSON, nullable=False),
    Column("created", DateTime(timezone=True), nullable=False),
)
