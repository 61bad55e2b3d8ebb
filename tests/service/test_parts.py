"""What needs no running server."""

import asyncio
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support.cli import here

from hubbub import BadInput
from hubbub.service.config import ServiceConfig
from hubbub.service.database.connection import Database
from hubbub.service.database.jobs import Job, Jobs
from hubbub.service.database.setups import JobSetup
from hubbub.service.database.tables import metadata
from hubbub.service.jobs import folders, month, work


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


def test_a_result_row_holds_no_nul_which_postgresql_could_not_query(tmp_path):
    result = {"status": "finished", "outcome": {"a\0": ["b\0", 1]}}
    [row] = folders.rows_in(tmp_path, "run", result)
    assert row["data"]["outcome"] == {"a\ufffd": ["b\ufffd", 1]}


def test_a_trial_gets_its_share_of_the_jobs():
    versions = [JobSetup("s", [1], 2, 0.2).version_for(f"{n:016x}") for n in range(2000)]
    assert 340 < versions.count(2) < 460


def test_a_call_waits_for_what_others_hold_and_a_new_month_starts_afresh(monkeypatch):
    async def story():
        budget = month.MonthlyBudget(10)
        budget.begin({"2030-01": 3, "2029-12": 50}, {})
        assert await budget.reserve("a", "m", 5, 5, False) == 5
        waiting = asyncio.create_task(budget.reserve("b", "m", 5, 5, False))
        await asyncio.sleep(0)
        assert not waiting.done()
        budget.settle("a", "m", 5, 1, 0.0)
        assert await waiting == 5
        budget.close("b", None)  # Its process died, and its folder cannot say what was billed.
        assert budget.spent_usd == 9
        assert (await budget.reserve("a", "m", 5, 5, False)).code == "monthly_budget"
        monkeypatch.setattr(month, "this_month", lambda: "2030-02")
        assert await budget.reserve("a", "m", 5, 5, False) == 5

    monkeypatch.setattr(month, "this_month", lambda: "2030-01")
    asyncio.run(story())


def test_what_one_job_finds_a_model_to_overbill_is_reserved_for_all():
    async def story():
        budget = month.MonthlyBudget(10)
        budget.begin({}, {"known": 2})
        assert await budget.reserve("a", "m", 1, 1, False) == 1
        budget.settle("a", "m", 1, 4, 4)
        assert await budget.reserve("b", "known", 1, 1, False) == 3
        budget.settle("b", "known", 3, 2, 0.0)
        assert (await budget.reserve("b", "m", 1, 1, False)).code == "monthly_budget"

    asyncio.run(story())


def test_a_waiting_job_follows_its_model_to_a_new_address_and_never_to_another_vendors(tmp_path):
    def config(model, port):
        flags = {"model": model, "base_url": f"http://127.0.0.1:{port}"}
        return ServiceConfig(tmp_path, None, None, 1, 1, 1, flags)

    order = work.Order(config("openai:a", 1), "id", {"kind": "run", "scenario": "town"})
    order = replace(order, settings=work.check(order))
    for model, port in (("openai:b", 2), ("anthropic:b", 1)):
        options = replace(order, config=config(model, 2)).options()
        assert (options["model"], options["base_url"]) == ("openai:a", f"http://127.0.0.1:{port}")


@pytest.mark.parametrize(
    ("words", "package", "extra"),
    [(["serve"], "fastapi", "service"), (["improve", "town"], "gepa", "improve")],
)
def test_a_missing_extra_gives_the_line_that_installs_it(monkeypatch, words, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    done = here(*words)
    assert done.returncode == 2 and f'pip install ".[{extra}]"' in done.stderr
