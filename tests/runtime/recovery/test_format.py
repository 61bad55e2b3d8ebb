"""A folder that the first release wrote. It is never to be written again."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.chaos import contents

import hubbub
from hubbub.journal.reader import RunFolder

KEPT = Path(__file__).parents[2] / "fixtures" / "format-1"


@pytest.fixture
def expected(server):
    shutil.copytree(KEPT / "run", "run")
    server.answer = lambda seen: {"coins": sum(seen.prompt.encode()) % 100}
    return json.loads((KEPT / "expected.json").read_text())


def test_a_format_1_folder_opens_and_replays(expected):
    with hubbub.open_run("run") as run:
        turn = run.turn("guest-1", 3)
    result = hubbub.replay("run")

    assert turn["view"] == expected["metrics"][2]["price"]
    assert [message["topic"] for message in turn["inbox"]] == ["rumours"] * 3
    assert set(turn["inbox"][0]["payload"]) == {"about", "prices"}
    assert (result.digest, result.metrics) == (expected["digest"], expected["metrics"])
    assert contents("run") == contents(KEPT / "run")


def test_a_format_1_folder_forks_and_resumes(expected, server):
    forked = hubbub.fork("run", 3, base_url=server.url)
    server.requests.clear()
    resumed = hubbub.resume("run", base_url=server.url)

    assert forked.digest == resumed.digest == expected["final_digest"]
    assert len(server.requests) == expected["final_calls"] - expected["calls"]


def test_a_folder_from_an_older_pydantic_replays_with_its_repairs_and_summaries():
    """Pydantic 2.11 spelled its schemas and its complaints differently."""
    shutil.copytree(KEPT / "older-pydantic", "run")

    result = hubbub.replay("run")

    assert (result.status, result.error) == ("finished", None)
    assert result.usage.replayed == result.usage.calls > 36 and result.validity.repaired == 3


def test_in_an_old_folder_the_verdict_on_each_reply_stands():
    """It has JSON amid prose, a wrapped answer, a cut-off, a refusal and a trim in a tool loop."""
    shutil.copytree(KEPT / "readings", "run")

    result = hubbub.replay("run")

    assert (result.error, result.outcome) == (None, {"ada": [1, 0, 2, 3, "Cy", "Large.", 360]})


def test_an_old_journal_reads_as_if_it_had_every_table_and_a_writer_adds_them(expected, server):
    with closing(sqlite3.connect("run/journal.db")) as db:
        db.executescript("DROP TABLE approvals; ALTER TABLE episodes DROP COLUMN failures")
    before = contents("run")

    with RunFolder("run") as folder:
        assert (folder.approvals(), folder.episode().failures) == ([], 0)
    assert hubbub.fork("run", 3, base_url=server.url).digest == expected["final_digest"]
    assert contents("run") == before

    assert hubbub.resume("run", base_url=server.url).digest == expected["final_digest"]
    with RunFolder("run") as folder:
        assert (folder.manifest.format, folder.episode().plan.format) == (2, 1)
        assert not folder.query("SELECT * FROM sqlite_temp_master")
