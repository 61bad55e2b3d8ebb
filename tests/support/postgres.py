"""A real PostgreSQL on loopback, with its data in a temporary folder."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

PASSWORD = "dummy p@ss/word"


def _binaries():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if initdb := debian[-1] if debian else shutil.which("initdb"):
        return Path(initdb).resolve().parent
    (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed.")


@contextmanager
def postgres():
    """Yields a connection of the superuser `boss`, whose password is PASSWORD."""
    binaries = _binaries()
    # The server refuses to run as root.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="pg-", dir="/tmp") as folder:
        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, f"{folder}/password") if user else ():
            shutil.chown(path, "nobody")
        options = {"cwd": folder, "env": {"LC_ALL": "C"}, "stdout": subprocess.DEVNULL} | user
        init = "-D data -U boss -A scram-sha-256 --pwfile password -E UTF8 --no-sync"
        subprocess.run([binaries / "initdb", *init.split()], check=True, **options)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        flags = f"-D data -h 127.0.0.1 -p {port} -F -c unix_socket_directories="
        server = subprocess.Popen([binaries / "postgres", *flags.split()], **options)
        try:
            with _connect(server, port) as connection:
                yield connection
        finally:
            server.send_signal(2)  # A fast shutdown, which does not wait for clients.
            server.wait()


def _connect(server, port):
    where = {"host": "127.0.0.1", "port": port, "dbname": "postgres"}
    while True:
        try:
            return psycopg.connect(user="boss", password=PASSWORD, autocommit=True, **where)
        except psycopg.OperationalError:
            assert server.poll() is None, "PostgreSQL did not start"
            time.sleep(0.05)
