"""Hubbub works where it is installed, away from the checkout."""

import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

import hubbub

ROOT = Path(__file__).parents[1]
FOLDERS = {"hubbub": "hubbub"} | {name: f"hubbub/{name}" for name in ("actors", "bus", "scenarios")}
# Built with this environment's setuptools, so that no test depends on a registry.
OFFLINE = "--no-build-isolation", "--no-index", "--no-cache"


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of its own with the tree as it is now, so that no build touches the real one."""
    copy = tmp_path_factory.mktemp("any-name")
    for name in FOLDERS:
        litter = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=litter)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    git = ["git", "-C", copy, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    call(*git, "init")
    call(*git, "add", ".")
    call(*git, "-c", "commit.gpgsign=false", "commit", "-m", "The tree")
    return copy


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    """Built by way of the source distribution, which is thereby checked too."""
    dist = tmp_path_factory.mktemp("dist")
    call(find_uv_bin(), "build", *OFFLINE, "--python", sys.executable, "--out-dir", dist, checkout)
    return next(dist.glob("*.whl"))


def installed(source):
    """The `hubbub` command of a new environment, which borrows its dependencies from this one."""
    home = Path("environment").absolute()
    call(find_uv_bin(), "venv", "--python", sys.executable, home)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    # A folder named in a .pth has no .pth of its own read, so the editable install stays out.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    install = "pip", "install", *OFFLINE, "--no-deps", "--python", home / "bin/python"
    call(find_uv_bin(), *install, source)
    where = call(home / "bin/python", "-c", "import hubbub.scenarios as s; print(s.__file__)")
    assert Path(where.strip()).is_relative_to(packages)
    return home / "bin/hubbub"


def test_the_wheel_holds_every_file_of_the_tree_and_nothing_else(checkout, wheel):
    tree = {
        f"{place}/{Path(folder, file).relative_to(checkout / name)}"
        for name, place in FOLDERS.items()
        for folder, _, files in os.walk(checkout / name)
        for file in files
    }

    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}

    assert held == tree


def test_installed_from_the_wheel_it_plays_the_town_on_ray(wheel):
    command = installed(wheel)
    Path("scenarios").mkdir()
    Path("scenarios/__init__.py").write_text("raise SystemExit('the user has these too')")

    document = json.loads(call(command, "run", "town", "--hosts", 1, "--json"))

    assert document["digest"] == hubbub.run("town", engine="inline").digest
    assert_it_sweeps_and_reads_documents(command)


def assert_it_sweeps_and_reads_documents(command):
    inline = "--engine", "inline", "--json"
    sweep = json.loads(call(command, "sweep", "commons", "--seeds", 2, *inline))
    assert sweep["episodes"]["finished"] == 2

    Path("note.txt").write_text("The total is 120 euros.")
    call(command, "docs", "note.txt", "--out", "read", *inline)
    assert "120 euros" in Path("read/results.jsonl").read_text()


def test_installed_from_a_git_url_it_plays_the_town(checkout):
    command = installed(f"git+{checkout.as_uri()}")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]

    assert "A whale rises" in call(command, "run", "town", "--engine", "inline")
    assert call(command, "--version") == f"hubbub {version}\n"
    assert_it_sweeps_and_reads_documents(command)
