"""Bad input gets a short message with the cause and the fix, exit 2, and nothing overwritten."""

import os
import socket
from pathlib import Path

import pytest
from support.cli import here_json, hubbub, hubbub_json

from hubbub import run


@pytest.mark.parametrize(
    ("words", "cause", "fix"),
    [
        ("run twon", "no scenario 'twon'", "Did you mean 'town'?"),
        ("run world", "no scenario 'world'", "Did you mean 'world.py'?"),
        ("run world.py -p lenght=2", "no parameter 'lenght'", "Did you mean 'length'?"),
        ("run world.py -p length=many", "cannot be 'many'", "whole number"),
        ("run world.py -p length", "-p cannot be 'length'", "KEY=VALUE"),
        ("run world.py --params nothing.toml", "nothing.toml", ""),
        ("run world.py --concurrency 0", "--concurrency cannot be 0", "1"),
        ("run world.py -p bob=ask", "bob needs a model", "--model"),
        ("run world.py --seed x", "--seed", "hubbub run --help"),
        ("run world.py --modle random", "--model", "hubbub run --help"),
        ("run world.py --length 2", "--length", "-p KEY=VALUE"),
        ("run trial.toml", "not Python", "hubbub sweep trial.toml"),
        ("new random", "would hide the module", "my_random"),
        ("fork .", "--at", "hubbub fork --help"),
        ("resume .", "holds no run", "path"),
        ("rnu", "Did you mean 'run'?", "hubbub --help"),
    ],
)
def test_the_error_is_one_document_and_leaves_nothing_behind(words, cause, fix):
    code, document = here_json(*words.split())

    assert (code, document["status"]) == (2, "failed")
    assert cause in document["error"]["message"] and fix in document["error"]["fix"]
    assert not list(Path().glob("runs/*"))


def test_an_error_has_every_key_of_a_runs_document():
    def shape(document):
        return {k: k != "error" and isinstance(v, dict) and list(v) for k, v in document.items()}

    good = run("gossip", {"agents": 1}).to_dict() | {"outcome": None}

    assert shape(here_json("run", "--no-such-flag")[1]) == shape(good)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("total = 0", "total = = 0", "SyntaxError"),
        ("ticks=length", "ticks=lenght", "NameError"),
    ],
)
def test_an_error_in_the_users_file_names_the_line_without_a_traceback(world, old, new, said):
    source = world.read_text()
    world.write_text(source.replace(old, new))
    line = source[: source.index(old)].count("\n") + 1

    done = hubbub("run", world)

    assert (done.returncode, done.stdout) == (2, "")
    assert f"world.py, line {line}: {said}" in done.stderr
    assert len(done.stderr.splitlines()) == 2


def test_a_cluster_that_does_not_answer_is_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"

        code, document = hubbub_json("run", "world.py", "--address", address, "--out", "out")

    assert code == 2 and address in document["error"]["message"]
    assert document["path"] is None and not os.path.exists("out")


def test_a_folder_that_holds_a_run_is_left_as_it_is():
    run("world.py", out="out")
    before = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    code, document = here_json("run", "world.py", "--out", "out", "--seed", 1)

    assert (code, document["error"]["code"]) == (2, "out_exists")
    assert {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()} == before
