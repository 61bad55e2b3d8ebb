"""What needs no running server."""

import asyncio
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from hubbub import BadInput
from hubbub.service.database.connection import Database
from hubbub.service.database.jobs import Job, Jobs
from hubbub.service.database.setups import Setup
from hubbub.service.database.tables import metadata
from hubbub.service.jobs import month


def database_in(root, url=None):
    (root / "jobs").mkdir(parents=True, exist_ok=True)
    return closing(Database(url, root))


def test_the_migrations_make_the_tables_that_the_code_expects(tmp_path):
    with database_in(tmp_path) as database, database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_root_and_a_database_stay_together(tmp_path):
    with database_in(tmp_path / "one"):
        (tmp_path / "one" / "jobs" / "a").mkdir()
    with pytest.raises(BadInput, match="knows nothing"):
        database_in(tmp_path / "one", "sqlite:///new.db")
    with pytest.raises(BadInput, match="another root"):
        database_in(tmp_path / "two", "sqlite:///one/service.db")


def test_a_full_queue_refuses_a_new_job_and_still_knows_a_repeat(tmp_path):
    with database_in(tmp_path) as database:
        jobs = Jobs(database, max_queued=1)
        jobs.add(Job("a", "run", {}, {}, "same", "key"))
        assert jobs.add(Job("b", "run", {}, {}, "same", "key")).id == "a"
        with pytest.raises(BadInput, match="queue is full"):
            jobs.add(Job("c", "run", {}, {}, "same"))
        assert jobs.start_next([]).id == "a"
        assert jobs.add(Job("c", "run", {}, {}, "same")).id == "c"
        jobs.settle("a", "finished", {"odd": [float("nan"), "a\0\ud800"]}, 0)
        assert jobs.get("a").result["odd"][0] is None


def test_a_trial_gets_its_share_of_the_jobs():
    versions = [Setup("s", [1], 2, 0.2).version_for(f"{n:016x}") for n in range(2000)]
    assert 340 < versions.count(2) < 460


def test_a_call_waits_for_what_others_hold_and_a_new_month_starts_afresh(monkeypatch):
    async def story():
        budget = month.MonthlyBudget(10)
        budget.begin({"2030-01": 3, "2029-12": 50})
        assert await budget.reserve("a", "m", 5, 5, False) == 5
        waiting = asyncio.create_task(budget.reserve("b", "m", 5, 5, False))
        await asyncio.sleep(0)
        assert not waiting.done()
        budget.settle("a", "m", 5, 1, True)
        assert await waiting == 5
        budget.close("b", None)  # Its process died, and its folder cannot say what was billed.
        assert budget.spent_usd == 9
        assert (await budget.reserve("a", "m", 5, 5, False)).code == "monthly_budget"
        monkeypatch.setattr(month, "this_month", lambda: "2030-02")
        assert await budget.reserve("a", "m", 5, 5, False) == 5

    monkeypatch.setattr(month, "this_month", lambda: "2030-01")
    asyncio.run(story())
