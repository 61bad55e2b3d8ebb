import json

from support.invoices import SCHEMA, invoice, teachable
from support.service import ok, refused

from hubbub import improve

DOCS = {"kind": "docs", "schema": SCHEMA, "summary": False}


def upload(server, job, numbers, **options):
    files = [("files", (f"{n}.txt", invoice(n))) for n in numbers]
    return server.http.post("/jobs", data={"job": json.dumps(job)}, files=files, **options)


def totals(server, job):
    lines = server.http.get(f"/jobs/{job['id']}/tables/results.jsonl").text.splitlines()
    return {row["file"]: row["fields"]["total"] for row in map(json.loads, lines)}


def review(server, job, numbers):
    values = [{"file": f"{n}.txt", "field": "total", "value": 500 + n} for n in numbers]
    return ok(server.http.post(f"/jobs/{job['id']}/corrections", json={"corrections": values}))


def test_uploads_are_a_batch_whose_values_can_be_corrected(server):
    server.models.answer, key = teachable, {"Idempotency-Key": "invoices"}
    job = server.ended(ok(upload(server, DOCS, range(3), headers=key)))
    assert totals(server, job) == {"0.txt": 100, "1.txt": 101, "2.txt": 102}
    assert ok(upload(server, DOCS, range(3), headers=key))["id"] == job["id"]
    assert refused(upload(server, DOCS, range(4), headers=key)) == (409, "conflict")

    route = f"/jobs/{job['id']}/corrections"
    assert review(server, job, [0]) == {"corrected": 1}
    ok(server.http.post(route, files={"file": ("mine.csv", "File;Total\n1.txt;501,50\n")}))
    unknown = {"corrections": [{"file": "2.txt", "total": 1}, {"file": "9.txt", "total": 1}]}
    assert refused(server.http.post(route, json=unknown)) == (400, "unknown_document")
    assert refused(server.http.post(route, json={"corrections": "labels.csv"}))[0] == 400
    assert totals(server, job) == {"0.txt": 500, "1.txt": 501.5, "2.txt": 102}
    assert len(server.models.requests) == 3


def test_every_upload_is_read_whatever_its_name(server):
    names = ["-a *.txt", "journal.db", "manifest.json", "~.txt", "é.txt"]
    job = {"job": json.dumps({"kind": "docs", "extract_only": True})}
    sent = server.http.post("/jobs", data=job, files=[("files", (it, "[1]")) for it in names])
    rows = server.http.get(f"/jobs/{server.ended(ok(sent))['id']}/tables/results.jsonl")
    assert [json.loads(line)["file"] for line in rows.text.splitlines()] == names


def test_a_schema_is_data_and_names_no_file(server):
    for more in ({"schema": "offered/worlds.py"}, {"classes": {"a": "offered/worlds.py"}}):
        assert refused(upload(server, {"kind": "docs"} | more, [0])) == (400, "bad_request")
    elsewhere = {"type": "object", "properties": {"a": {"$dynamicRef": "http://127.0.0.1:9/a"}}}
    assert refused(upload(server, DOCS | {"schema": elsewhere}, [0])) == (403, "forbidden_schema")
    ladder = {"ladder": ["openai:small", "openai:x@127.0.0.1:9"]}
    assert refused(upload(server, DOCS | ladder, [0])) == (403, "forbidden_model")
    assert refused(server.http.post("/jobs", json=DOCS)) == (400, "bad_upload")


def test_corrections_give_a_new_version_that_is_tried_compared_promoted_and_rolled_back(server):
    def send(numbers, **more):
        job = server.ended(ok(upload(server, {"setup": "invoices"} | more, numbers)))
        review(server, job, numbers)
        return job

    server.models.answer, setup = teachable, "/setups/invoices"
    assert ok(server.http.post(f"{setup}/versions", json=DOCS))["live"] == 1
    file = improve(send(range(8))["result"]["path"]).file
    form = {"data": {"job": json.dumps(DOCS)}, "files": {"instructions": file.read_bytes()}}
    added = ok(server.http.post(f"{setup}/versions?share=1", **form))
    assert added == {"name": "invoices", "live": 1, "trial": 2, "share": 1, "version": 2}
    assert send(range(10, 16))["version"] == 2

    compared = ok(server.http.get(setup))
    old, new = compared["versions"]
    assert (old["rows"], old["accuracy"]["mean"], new["accuracy"]["mean"]) == (8, 0, 1)
    change = compared["difference"]
    assert change["accuracy"]["low"] > 0 and change["cost_usd_per_row"] > 0
    assert change["errors"]["low"] < change["errors"]["mean"] == change["flags"]["mean"] == 0

    assert ok(server.http.post(f"{setup}/promote"))["live"] == 2
    assert ok(server.http.post(f"{setup}/rollback"))["live"] == 1 == send([0])["version"]
    assert send([0], version=2)["version"] == 2
    assert refused(server.http.post(f"{setup}/rollback")) == (409, "conflict")
    assert refused(upload(server, {"setup": "other"}, [0])) == (404, "unknown_setup")
