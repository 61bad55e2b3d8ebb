"""`hubbub view`, and what the single file holds."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from support.cli import COMMAND, hubbub_json

from hubbub import BadInput
from hubbub.viewer import saving, view, write_html


@pytest.fixture
def browser_pipe(monkeypatch):
    """The user's browser is a script that writes its address into a pipe."""
    os.mkfifo("opened")
    Path("browser").write_text('#!/bin/sh\necho "$1" > opened\n')
    Path("browser").chmod(0o755)
    monkeypatch.setenv("BROWSER", str(Path("browser").absolute()))


def test_the_url_comes_at_once_as_json_and_no_browser_opens(auction, browser_pipe):
    opened = os.open("opened", os.O_RDONLY | os.O_NONBLOCK)
    with subprocess.Popen([*COMMAND, "view", auction, "--json"], stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            folder = json.load(build_opener(ProxyHandler({})).open(f"{url}api/folder"))
        finally:
            server.send_signal(signal.SIGINT)
        rest = server.stdout.read()

    assert (folder["scenario"], rest, server.returncode) == ("auction", b"", 0)
    assert os.read(opened, 100) == b""
    os.close(opened)


def test_a_browser_opens_at_a_terminal(auction, browser_pipe):
    ours, theirs = pty.openpty()
    with subprocess.Popen([*COMMAND, "view", auction], stdout=theirs) as server, open(ours) as out:
        try:
            assert out.readline() == Path("opened").read_text()
        finally:
            server.terminate()
    os.close(theirs)


def test_html_writes_one_episode_of_a_sweep(tosses):
    cell = json.loads((tosses / "summary.json").read_text())["conditions"][0]["episodes"][0]

    code, said = hubbub_json("view", tosses, "--episode", cell[:8], "--html", "new/one.html")

    page = Path("new/one.html").read_text()
    assert (code, said["left_out"], said["bytes"]) == (0, [], len(page.encode()))
    assert page.count('"series/') == 1 and f'"series/{cell}' in page


def test_bad_input_names_the_cause(auction):
    with view(auction) as viewer, pytest.raises(BadInput, match=f"Port {viewer.port} cannot"):
        view(auction, port=viewer.port)
    with pytest.raises(BadInput, match="not a port"):
        view(auction, port=70000)
    with pytest.raises(BadInput, match="no episode"):
        view(auction, episode="zzz")
    with pytest.raises(BadInput, match="holds no run"):
        write_html(".", "out.html")
    with pytest.raises(BadInput, match="could replace"):
        write_html(auction, auction / "journal.db")
    with pytest.raises(BadInput, match="is a folder"):
        write_html(auction, ".")


def test_the_file_says_what_it_leaves_out_of_a_crowd_and_a_batch(crowd, tosses, monkeypatch):
    monkeypatch.setattr(saving, "_MESSAGES_READ", 10 * 2 * 1201)
    monkeypatch.setattr(saving, "MAX_ROWS", 6)
    monkeypatch.setattr(saving, "MAX_EPISODES", 2)

    assert write_html(crowd, "crowd.html") == [
        "Transcript entries past the first 300 of a tick, in 2 ticks.",
        "The mail of 282 turns, whose views and decisions it has.",
    ]
    assert write_html(tosses, "tosses.html") == [
        "The last 2 of 8 episodes.",
        "The record of 4 of 6 episodes.",
    ]


def test_the_file_stops_growing_at_its_limit(long_day, monkeypatch):
    monkeypatch.setattr(saving, "MAX_BYTES", 150_000)

    left_out = write_html(long_day, "long.html")

    assert "ticks, which the charts still cover" in " ".join(left_out)
    assert Path("long.html").stat().st_size < 350_000
