import asyncio
import os
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from support import sample_documents as make
from support.processes import children, is_running, until

from hubbub.documents.extraction.document import MAX_EXPANDED_BYTES, MAX_FILE_BYTES
from hubbub.documents.extraction.reader import read

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's process limits")


def read_all(files, **options):
    async def main():
        return await asyncio.gather(*(read(name, data, **options) for name, data in files))

    return asyncio.run(main())


def workers(parent=None):
    return children(lambda child: "hubbub.documents.extraction.process" in child.cmdline(), parent)


# An HTML parser's time grows with the square of the depth, so this one never ends in time.
ENDLESS = "slow.html", b"<div>" * 1_000_000


def test_many_tasks_and_loops_share_a_few_workers():
    for _ in range(2):
        found = read_all(map(make.report, range(40)))
        assert all(f"was {1000 + n} euros" in document.text for n, document in enumerate(found))
        assert 1 <= len(workers()) <= 4


def test_a_hanging_parser_costs_only_its_own_result():
    async def main():
        others = (read(*make.report(n)) for n in range(8))
        return await asyncio.gather(read(*ENDLESS, timeout_s=0.5), *others)

    hung, *others = asyncio.run(main())
    assert (hung.status, hung.reason) == ("error", "Reading it took more than 0.5 seconds.")
    assert {document.status for document in others} == {"ok"}


def test_a_worker_killed_while_idle_costs_nothing():
    read_all(map(make.report, range(8)))
    for worker in workers():
        worker.kill()
    assert {document.status for document in read_all(map(make.report, range(8)))} == {"ok"}


def test_a_parser_that_keeps_crashing_gives_an_error():
    async def main():
        task = asyncio.create_task(read(*ENDLESS))
        while not task.done():
            for worker in workers():
                with suppress(psutil.NoSuchProcess):  # The last look's kill may land only now.
                    if worker.cpu_times().user > 0.5:
                        worker.kill()
            await asyncio.sleep(0.05)
        return task.result()

    assert "crashed" in asyncio.run(main()).reason


def test_cancelling_frees_the_worker():
    async def main():
        hung = asyncio.gather(*(read(*ENDLESS, timeout_s=600) for _ in range(4)))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(hung, 0.5)
        return await asyncio.wait_for(read("a.txt", b"Hello"), 120)

    assert asyncio.run(main()).text == "Hello"


@linux_only
def test_files_past_the_limits_are_too_large():
    files = [
        ("huge.txt", bytes(MAX_FILE_BYTES + 1)),
        ("bomb.docx", make.docx(xml=" " * MAX_EXPANDED_BYTES)),
        ("memory.docx", make.docx(xml="<a/>" * 12_000_000)),
    ]
    assert [document.status for document in read_all(files)] == ["too_large"] * 3


@linux_only
def test_a_busy_worker_dies_with_its_killed_parent(tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit")  # a user's file, not to be imported
    script = "import asyncio; from hubbub.documents.extraction.reader import read\n"
    script += "asyncio.run(read('a.html', b'<div>' * 3_000_000))"
    command, env = [sys.executable, "-P", "-c", script], {"PATH": os.environ["PATH"]}
    with subprocess.Popen(command, cwd=tmp_path, env=env) as parent:
        try:
            [worker] = until(lambda: workers(parent.pid))
            until(lambda: worker.cpu_times().user > 0.5)
        finally:
            parent.kill()
    assert until(lambda: not is_running(worker), 20)
