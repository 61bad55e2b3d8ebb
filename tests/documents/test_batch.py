import asyncio
import hashlib
import os
import shutil
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest
from support import sample_documents as make
from support.cli import COMMAND, here_json, hubbub
from support.document_model import answer, is_summary, scripted
from support.model_server import STALL, ModelServer

from hubbub import BadInput, resume
from hubbub.documents import estimate_documents, process_documents
from hubbub.documents.batch import inputs
from hubbub.documents.batch.outputs import FILES, read_rows
from hubbub.documents.extraction.document import MAX_FILE_BYTES
from hubbub.journal.reader import RunFolder
from hubbub.runtime.commands import episode_pools
from hubbub.testing import BackendError, Reply

MODEL = "openai:mock"


def reports(count):
    Path("in").mkdir(exist_ok=True)
    for name, data in map(make.report, range(count)):
        Path("in", name).write_bytes(data)


def process(paths="in", script=answer, **options):
    """The batch, and how many calls it made."""
    model = scripted(script)
    batch = process_documents(paths, **{"out": "out", "engine": "inline", "model": model} | options)
    return batch, len(model.requests)


def written(folder="out"):
    return [Path(folder, name).read_bytes() for name in FILES]


def test_every_input_has_exactly_one_row_in_a_stable_order():
    Path("in/sub/.git").mkdir(parents=True)
    for name in ("a.txt", "sub/copy.txt", "new\nline ü.txt", os.fsdecode(b"\xff.txt"), ".env"):
        Path("in", name).write_text("Report 1")
    Path("in/bad.pdf").write_bytes(make.pdf("Hello")[:200])
    Path("in/empty.txt").touch()
    Path("in/locked.pdf").write_bytes(make.locked(make.pdf("Hello")))
    Path("in/photo.png").write_bytes(b"\x89PNG\r\n")
    with open("in/huge.txt", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    os.mkfifo("in/pipe")
    for link, target in {"broken": "nowhere", "loop": ".", "alias": "sub", "self": "self"}.items():
        Path("in", link).symlink_to(target)

    batch, calls = process(["in/sub", "./in/", "in/a.txt", "in/sub/../a.txt"], out="in/out")

    assert [(row["file"], row["status"]) for row in batch.rows()] == [
        ("in/a.txt", "ok"),
        ("in/bad.pdf", "error"),
        ("in/broken", "error"),
        ("in/empty.txt", "no_text"),
        ("in/huge.txt", "too_large"),
        ("in/locked.pdf", "password"),
        ("in/new\nline ü.txt", "ok"),
        ("in/photo.png", "unsupported"),
        ("in/pipe", "unsupported"),
        ("in/self", "error"),
        ("in/sub/copy.txt", "ok"),
        ("in/\\xff.txt", "ok"),
    ]
    assert all(bool(row["reason"]) == (row["status"] != "ok") for row in batch.rows())
    assert (calls, batch.files, batch.failures, batch.hidden) == (2, 12, 3, 2)
    again, calls = process(sorted(Path("in").glob("[!.l]*")), out="in/out")
    assert calls == 0 and not any("out" in row["file"] for row in again.rows())
    assert resume("in/out").files == again.files


def test_running_again_does_only_new_changed_and_failed_files():
    reports(4)
    refusal = BackendError("bad_request", "No.")
    first, _ = process(script=lambda r: refusal if "1003" in r.prompt else answer(r))
    assert (first.status, first.failures) == ("finished", 1)
    assert resume("out").failures == 1

    Path("in/new.txt").write_text("Report 50")
    Path("in/report-00000.pdf").write_bytes(make.pdf("Report 60"))
    Path("in/report-00001.docx").rename("in/renamed.docx")
    second, calls = process()

    assert (calls, second.ran, second.skipped, second.failures) == (6, 3, 2, 0)
    titles = [row["fields"]["title"].split()[1] for row in second.rows()]
    assert titles == ["50", "1", "60", "2", "3"]
    before = written()
    assert process()[1] == 0 and written() == before


def test_a_sample_is_not_paid_for_twice_and_a_dry_run_counts_what_is_left():
    reports(8)
    prices = {"model": [1, 5]}
    options = {"out": "out", "model": scripted([]), "prices": prices}
    whole = estimate_documents("in", **options)
    assert (whole.files, whole.calls, whole.counts.ok) == (8, 16, 8) and not Path("out").exists()
    assert whole.cost_usd == pytest.approx((whole.input_tokens + 5 * whole.output_tokens) / 1e6)
    assert whole.high_cost_usd > whole.cost_usd and estimate_documents("in").cost_usd is None

    sample, calls = process(sample=3)
    assert (len(list(sample.rows())), calls) == (3, 6)
    rest = estimate_documents("in", **options)
    assert (rest.skipped, rest.calls, process()[1]) == (3, 10, 10)


def test_more_tokens_are_spent_only_on_the_files_that_lacked_them():
    def script(request):
        short = "1001" in request.entries[0].text and request.max_tokens < 30_000
        return Reply("{", stop="max_tokens") if short else answer(request)

    reports(3)
    assert process(script=script, max_tokens=100)[0].failures == 1
    batch, calls = process(script=script, max_tokens=30_000)
    assert (batch.failures, calls) == (0, 2)


@pytest.mark.parametrize("again", [{}, {"max_tokens": 9000}])
def test_only_the_failed_part_of_a_long_document_is_asked_again(again):
    def script(request):
        if not is_summary(request) and len(request.entries) == 1 and "part 1 " in request.prompt:
            return "Not JSON, and so repaired."
        if failing and not is_summary(request) and "part 3 " in request.entries[0].text:
            return "Never JSON."
        return answer(request)

    Path("long.txt").write_text("\f".join(f"Revenue {n}\n{'word ' * 80}" for n in range(4)))
    failing, options = True, {"script": script, "chunk_characters": 500}
    assert process("long.txt", **options)[0].failures == 1
    assert process("long.txt", **options)[1] == 3

    failing = False
    batch, calls = process("long.txt", **options, **again)

    assert (batch.failures, calls) == (0, 1)
    process("long.txt", out="clean", **options)
    assert written()[1:] == written("clean")[1:]


def test_another_schema_does_not_pay_for_the_summaries_again():
    reports(2)
    process()
    batch, calls = process(schema={"title": "Its title."}, script=lambda request: {})
    assert (calls, [row["summary_kind"] for row in batch.rows()]) == (2, ["model", "model"])


@pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Tesseract")
def test_ocr_on_a_second_run_does_only_the_scans():
    reports(2)
    Path("in/scan.pdf").write_bytes(make.pdf(make.Scan("Report 77")))
    assert process()[0].counts.no_text == 1
    batch, calls = process(ocr=True)
    assert (calls, list(batch.rows())[-1]["fields"]["title"]) == (2, "Report 77")


def test_a_paused_batch_is_written_honestly_and_resumes_to_the_same_results():
    reports(16)
    with ModelServer(answer) as server:
        options = {"model": MODEL, "base_url": server.url, "prices": {MODEL: [100, 0]}}
        paused, _ = process(budget_usd=4.5, concurrency=1, **options)
        assert (paused.status, paused.error.code) == ("paused", "budget")
        assert 0 < paused.counts.pending < 16 and paused.usage.cost_usd <= 4.5
        assert (paused.files, paused.failures) == (paused.counts.ok + paused.counts.pending, 0)
        pending = [row for row in paused.rows() if row["pending"]]
        assert {(row["status"], row["fields"]) for row in pending} == {("error", None)}
        assert "not finished" in Path("out/report.md").read_text()

        Path("elsewhere").mkdir()
        os.chdir("elsewhere")
        assert resume("../out", budget_usd=100).counts.ok == 16 and len(server.requests) == 32
        os.chdir("..")
        process(out="whole", **options)
    assert written() == written("whole")


def test_a_pause_keeps_the_rows_that_it_did_not_get_to_again():
    reports(2)
    process()
    for number in range(12):
        Path(f"in/new-{number}.txt").write_text(f"Report {number}")
    batch, _ = process(script=lambda request: BackendError("credit", "None left."), concurrency=1)
    assert (batch.status, batch.counts.pending, batch.counts.ok) == ("paused", 12, 2)


def test_a_file_that_changes_is_not_kept_under_its_old_hash():
    Path("a.txt").write_text("word")
    sha256 = hashlib.sha256(inputs.content_of("a.txt")).hexdigest()
    assert inputs.read_again("a.txt", sha256) == Path("a.txt").read_bytes()
    Path("a.txt").write_text("other")
    with pytest.raises(OSError, match="changed"):
        inputs.read_again("a.txt", sha256)


def test_results_that_cannot_be_written_pause_the_batch():
    reports(1)
    process()
    Path("out/results.csv").unlink()
    Path("out/results.csv").mkdir()
    assert process()[0].error.code == "unwritable"


@pytest.mark.parametrize(
    ("paths", "options", "said"),
    [
        ("missing", {}, "no 'missing'"),
        ("in", {"out": "in"}, "already holds report.md"),
        ([], {}, "no file"),
        ("in", {"sample": 0}, "sample"),
        ("in", {"chunk_characters": 5}, "5 characters"),
        ("in", {"schema": {"a": "b"}, "extract_only": True}, "fills no schema"),
        ("in", {"ocr": True}, "Tesseract"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(paths, options, said, monkeypatch):
    Path("in").mkdir()
    Path("in/report.md").write_text("Mine")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BadInput, match=said):
        process(paths, **options)
    assert [str(path) for path in Path().rglob("*")] == ["in", "in/report.md"]


def test_the_command_shows_what_went_wrong_and_exits_with_1():
    reports(1)
    Path("in/bad\x1b.pdf").write_bytes(b"%PDF-1.4")
    done = hubbub("docs", "in", "--extract-only", "--engine", "inline", "--out", "out")
    assert done.returncode == 1 and "2 documents: 1 ok, 1 error" in done.stdout
    assert "error in/bad\\x1b.pdf: The file is damaged" in done.stdout
    done = hubbub("docs", "in", "--dry-run", "--model", "claude-haiku-5-5")
    assert done.returncode == 0 and "Calls: 2," in done.stdout and "about $0.00" in done.stdout


def test_documents_begin_before_ray_is_up_and_go_on_there_with_the_same_rows(monkeypatch):
    on_ray, is_up, played_on_ray = episode_pools._on_ray, threading.Event(), []

    async def after_the_first_call(session, episodes):
        await asyncio.to_thread(server.wait_for_requests, 1)
        pool = await on_ray(session, episodes)
        play = pool.play
        pool.play = lambda spec: played_on_ray.append(spec) or play(spec)
        is_up.set()
        return pool

    monkeypatch.setattr(episode_pools, "_on_ray", after_the_first_call)
    reports(14)
    with ModelServer(lambda seen: is_up.wait(200) and answer(seen)) as server:
        options = {"model": MODEL, "base_url": server.url, "concurrency": 1}
        both = process_documents("in", out="both", **options)
        inline = process_documents("in", out="inline", engine="inline", **options)

    assert 0 < len(played_on_ray) < 14
    assert list(both.rows()) == list(inline.rows()) and both.counts["ok"] == 14


def test_a_killed_batch_goes_on_on_ray_and_repeats_no_recorded_call():
    def script(seen):
        return STALL if stalling and is_summary(seen) and "1005" in seen.prompt else answer(seen)

    reports(8)
    stalling = True
    with ModelServer(script) as server:
        options = ["--model", MODEL, "--base-url", server.url, "--concurrency", "2"]
        with subprocess.Popen(
            [*COMMAND, "docs", "in", "--out", "out", "--engine", "inline", *options]
        ) as driver:
            try:
                server.wait_for_requests(13)
            finally:
                driver.kill()
        with RunFolder("out") as folder:
            recorded = len(list(folder.calls("kind = 'model'")))
        stalling = False
        code, result = here_json("resume", "out", "--engine", "ray", "--hosts", "2")

    assert (code, result["counts"]["ok"], result["usage"]["calls"]) == (0, 8, 16)
    asked = Counter(seen.text for seen in server.requests)
    assert 11 <= recorded < 16 and len(asked) == 16 and asked.total() <= 16 + 2
    titles = [row["fields"]["title"] for row in read_rows(Path("out"))]
    assert titles == [f"Report {number}" for number in range(8)]
