"""A paused folder of each kind and format, as `support/kept_folders.py` wrote it."""

import json
import shutil
from pathlib import Path

import pytest
from support import kept_folders
from support.chaos import contents
from support.cli import here

import hubbub

FIXTURES = Path(__file__).parents[2] / "fixtures"
KEPT = {
    f"{path.parent.name}/{kind}": expected
    for path in sorted(FIXTURES.glob("*/resumed.json"))
    for kind, expected in json.loads(path.read_text()).items()
}


@pytest.fixture(params=KEPT)
def kept(request, server):
    shutil.copytree(FIXTURES / request.param, "kept")
    server.answer = kept_folders.answer
    if request.param.startswith("format-1"):  # It did not keep its data.
        Path("lots.txt").write_text(kept_folders.INPUTS["lots.txt"])
    return request.param


def test_it_shows_and_replays_and_is_not_changed(kept):
    shown = here("show", "kept", "--json")
    replayed = hubbub.replay("kept")

    assert json.loads(shown.stdout)["usage"]["calls"] == KEPT[kept]["calls"]
    results = getattr(replayed, "results", [replayed])
    assert {it.digest for it in results} == set(kept_folders.digests("kept").values())
    assert contents("kept") == contents(FIXTURES / kept)


def test_it_resumes_to_the_same_end_and_pays_for_nothing_twice(kept, server):
    if kept.endswith("docs"):  # A batch reads its files where they were.
        kept_folders.write_inputs()
        kept_folders.replace_in(Path("kept"), kept_folders.PLACE, str(Path.cwd()))

    result = hubbub.resume("kept", base_url=server.url)

    expected = KEPT[kept]
    assert result.status == "finished"
    assert len(server.requests) == expected["final_calls"] - expected["calls"]
    assert kept_folders.digests("kept") == expected["final_digests"]
    assert hubbub.replay("kept").status == "finished"


def test_it_forks(kept, server):
    episode = min(kept_folders.digests("kept"))
    if kept.endswith("docs"):
        with hubbub.open_run("kept") as run:
            episode = next(it["episode"] for it in run.rows("episodes") if it["ticks"] > 1)

    forked = hubbub.fork("kept", 1, episode=episode, base_url=server.url)

    assert forked.status == "finished" and hubbub.replay(forked.path).digest == forked.digest
    assert contents("kept") == contents(FIXTURES / kept)
