"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    moment = sa.DateTime(timezone=True)
    op.create_table("service", sa.Column("id", sa.Text, primary_key=True))
    op.create_table(
        "jobs",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("idempotency_key", sa.Text, unique=True),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("setup", sa.Text),
        sa.Column("version", sa.Integer),
        sa.Column("created", moment, nullable=False),
        sa.Column("started", moment),
        sa.Column("ended", moment),
        sa.Column("unsettled", sa.Boolean, nullable=False),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("result", sa.JSON),
    )
    op.create_index("jobs_by_status", "jobs", ["status", "number"])
    op.create_index("jobs_by_setup", "jobs", ["setup", "version"])
    op.create_table(
        "spending",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("month", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("input_tokens", sa.BigInteger, nullable=False),
        sa.Column("output_tokens", sa.BigInteger, nullable=False),
        sa.Column("cost_usd", sa.Double, nullable=False),
        sa.Column("unconfirmed_usd", sa.Double, nullable=False),
        sa.Column("unpriced_calls", sa.BigInteger, nullable=False),
        sa.Column("surcharge_usd", sa.Double, nullable=False),
    )
    op.create_table(
        "results",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("status", sa.Text),
        sa.Column("failed", sa.Boolean, nullable=False),
        sa.Column("flagged", sa.Boolean, nullable=False),
        sa.Column("accuracy", sa.Double),
        sa.Column("data", sa.JSON, nullable=False),
    )
    op.create_table(
        "setups",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("promoted", sa.JSON, nullable=False),
        sa.Column("trial", sa.Integer),
        sa.Column("share", sa.Double, nullable=False),
    )
    op.create_table(
        "setup_versions",
        sa.Column("name", sa.Text, sa.ForeignKey("setups.name"), primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("job", sa.JSON, nullable=False),
        sa.Column("created", moment, nullable=False),
    )
