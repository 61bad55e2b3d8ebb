"""Rows are agents like any other: the same world gives the same result and the same record."""

import subprocess
import sys

import pytest
from support.twins import Coin, nest

from hubbub import fork, open_run, replay, run


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    return [
        run(nest, params={"arrays": arrays}, engine="inline", out=folder / str(arrays))
        for arrays in (False, True)
    ]


def test_rows_do_what_objects_do(twins):
    objects, rows = twins
    assert (rows.status, rows.failures, objects.failures) == ("finished", 0, 0)
    assert (rows.outcome, rows.metrics) == (objects.outcome, objects.metrics)
    assert rows.validity.dropped == objects.validity.dropped > 0


@pytest.mark.parametrize("hosts", [2, 3, 7])
def test_the_hosts_do_not_change_the_digest(twins, hosts):
    result = run(nest, engine="inline", hosts=hosts)
    assert (result.digest, result.validity) == (twins[1].digest, twins[1].validity)


@pytest.mark.parametrize("block_rows", [1, 1000])
def test_the_blocks_do_not_change_the_outcome(twins, block_rows):
    result = run(nest, params={"block_rows": block_rows}, engine="inline", hosts=2)
    assert result.outcome == twins[0].outcome


def test_every_turn_reads_as_an_objects_does(twins):
    def by_id(messages):
        return sorted(messages, key=lambda message: message["id"])

    with open_run(twins[0].path) as objects, open_run(twins[1].path) as rows:
        for tick in (0, 1, 2, 3, 7):
            for name in ["queen", *(f"ant-{i}" for i in range(0, 32, 2))]:
                left, right = objects.turn(name, tick), rows.turn(name, tick)
                for turn in (left, right):
                    turn |= {"role": None, "inbox": by_id(turn["inbox"])}
                assert left == right
        for table in ("messages", "decisions", "agents"):
            left, right = (
                sorted(str(row | {"episode": None, "condition": None}) for row in it.rows(table))
                for it in (objects, rows)
            )
            assert left == right
        left, right = objects.tick(4), rows.tick(4)
        for key in ("steps", "views", "woken", "decisions", "messages_count", "spawned", "removed"):
            assert left[key] == right[key]


def test_a_run_of_rows_replays_and_forks(twins, tmp_path):
    rows = twins[1]
    assert replay(rows.path, engine="inline").digest == rows.digest
    assert fork(rows.path, at=5, engine="inline", hosts=3, out=tmp_path / "f").digest == rows.digest


def test_a_run_of_rows_is_the_same_on_ray(twins):
    result = run(nest, engine="ray", hosts=2)
    assert (result.digest, result.validity) == (twins[1].digest, twins[1].validity)


@pytest.mark.parametrize("at, before, after", [(2, 1, 3), (6, 3, 2)])
def test_a_checkpoint_brings_rows_and_their_mail_back(twins, monkeypatch, at, before, after):
    monkeypatch.setattr("hubbub.runtime.commands.world_runner.CHECKPOINT_S", 0)
    monkeypatch.setattr("hubbub.runtime.commands.world_runner._CHECKPOINT_SHARE", 0)
    monkeypatch.setattr("hubbub.runtime.loop.tick_loop._FLUSH_S", -1)
    run(nest, engine="inline", hosts=before, ticks=at + 1, out="run")
    events = []

    result = fork("run", at=at, ticks=8, engine="inline", hosts=after, on_event=events.append)

    assert f"Going on from the checkpoint at tick {at}." in [it.get("message") for it in events]
    assert (result.digest, result.validity) == (twins[1].digest, twins[1].validity)


def test_a_diff_names_the_row_where_two_runs_part(twins):
    def give(arbiter, tick):
        tick.crowd("ant").send([2], Coin(1, "tails"))

    other = fork(twins[1].path, at=3, intervention=give, engine="inline", out="fork")

    with open_run(twins[1].path) as opened:
        difference = opened.diff(other.path)["difference"]
    assert (difference["tick"], difference["what"]) == (3, "message")
    assert difference["right"]["receiver"] == "ant-2"


def test_reading_a_run_of_rows_needs_no_numpy(twins):
    program = f"""
import sys, hubbub
with hubbub.open_run({str(twins[1].path)!r}) as run:
    print(run.turn("ant-2", 3)["awake"], len(list(run.rows("messages"))) > 100)
hubbub.run("gossip", {{"agents": 3}}, engine="inline")
print("numpy" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "True", "False"], done.stderr
