import json
import re

import httpx2
import pytest
from support.service import MODEL, TOKEN, ok, refused

TALK = {"kind": "run", "scenario": "worlds.py:talk"}
READS = {"kind": "run", "scenario": "others.py:reads"}


def test_every_route_but_health_wants_the_token(server):
    paths = ok(server.http.get("/openapi.json"))["paths"]
    routes = [(method, re.sub("{.*?}", "x", it)) for it in paths for method in paths[it]]
    routes += [("get", "/openapi.json"), ("get", "/view/x/"), ("get", "/nowhere")]
    routes.remove(("get", "/health"))
    assert ("get", "/metrics") in routes
    with httpx2.Client(base_url=server.url, verify=False) as stranger:
        assert ok(stranger.get("/health")) == {"status": "ok"}
        for said in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"):
            for method, path in routes:
                answer = stranger.request(method, path, headers={"Authorization": said.encode()})
                assert refused(answer) == (401, "unauthorized")
    assert server.url.startswith("http://127.0.0.1:")


def test_only_bundled_and_offered_scenarios_run(server):
    outside = server.folder / "outside.py"
    outside.write_text("open('was-run', 'w')")
    (server.folder / "offered" / "link.py").symlink_to(outside)
    names = ["../outside.py", str(outside), "outside.py", "link.py", "os:getcwd", "worlds:talk"]
    names += ["worlds.py:os.getcwd", "others.py:shred", "hubbub.scenarios.town:town", "a\0.py"]
    for name in names:
        answer = server.http.post("/jobs", json=TALK | {"scenario": name})
        assert refused(answer) == (400, "unknown_scenario"), name
    assert not (server.folder / "was-run").exists()


def test_an_upload_is_no_scenario_though_the_root_is_among_them(server):
    docs = {"job": json.dumps({"kind": "docs", "extract_only": True})}
    code = {"files": ("mine.py", b"open('upload-was-run', 'w')")}
    job = server.ended(ok(server.http.post("/jobs", data=docs, files=code)))
    assert (server.folder / "offered" / (name := f"root/uploads/{job['id']}/mine.py")).is_file()
    answer = server.http.post("/jobs", json=TALK | {"scenario": name})
    assert refused(answer) == (400, "unknown_scenario")
    assert not (server.folder / "upload-was-run").exists()


@pytest.mark.parametrize(
    "job",
    [
        {"kind": "run", "scenario": "feed", "params": {"people": "people.csv"}},
        {"kind": "run", "scenario": "village", "params": {"embeddings": "onnx:/tmp/model"}},
        {"kind": "run", "scenario": "village", "params": {"embeddings": "ollama:other"}},
        {"kind": "run", "scenario": "research", "params": {"sources": ["notes.md"]}},
        {"kind": "run", "scenario": "research", "params": {"sources": [{"url_env": "DB"}]}},
        {"kind": "sweep", "scenario": "research", "vary": {"sources": [["notes.md"]]}},
        READS | {"params": {"file": "anything"}},
        READS | {"params": {"code": "this"}},
        READS | {"params": {"name": "/tmp/secret.txt"}},
        READS | {"params": {"name": "a/../../b"}},
        READS | {"params": {"name": "root/service.db"}},
        READS | {"params": {"name": "root/jobs/not-there-yet.csv"}},
        READS | {"params": {"name": "~www-data/a"}},
        READS | {"params": {"name": "worlds.py"}},
        READS | {"params": {"name": "http://127.0.0.1:9/"}},
        READS | {"params": {"name": "openai:x@127.0.0.1:9"}},
        READS | {"params": {"name": '{"spec": "openai:x", "api_key_env": "HOME"}'}},
        READS | {"params": {"names": "a, ~/b"}},
        READS | {"kind": "sweep", "vary": {"names": [["a"], '["\\u002ftmp"]']}},
    ],
)
def test_no_parameter_names_a_path_an_address_or_code(server, job):
    assert refused(server.http.post("/jobs", json=job)) == (403, "forbidden_parameter")


def test_ordinary_text_and_the_servers_own_model_pass(server):
    topic = "Tea and/or coffee... ~5 cups, $3/day: see https://tea.example."
    assert server.ended(server.submit(params={"topic": topic}))["status"] == "finished"
    assert server.models.requests[0].prompt.startswith(topic)
    server.ended(server.submit("others.py:reads", params={"name": MODEL}))


def test_settings_are_the_servers(server):
    address = "http://127.0.0.1:9"
    asked = [{"base_url": address}, {"out": "x"}, {"reuse": "x"}, {"env_file": "x"}]
    asked += [{"prices": {}}, {"allow_destructive": True}, {"model": {"base_url": address}}]
    asked += [{"seed": "1"}, {"kind": "shell"}]
    for more in asked:
        assert refused(server.http.post("/jobs", json=TALK | more)) == (400, "bad_request"), more
    for model in (f"openai:small@{address}", "openai:small;api_key_env=HOME", "ollama:x", "human"):
        for more in ({"model": model}, {"kind": "sweep", "vary": {"model": ["random", model]}}):
            assert refused(server.http.post("/jobs", json=TALK | more)) == (403, "forbidden_model")
    assert server.ended(server.submit(model="openai:small"))["status"] == "finished"
    varied = TALK | {"kind": "sweep", "vary": {"base_url": [address]}}
    assert refused(server.http.post("/jobs", json=varied)) == (400, "unknown_parameter")


def test_a_job_that_cannot_run_is_refused_and_not_queued(server):
    before = ok(server.http.get("/jobs?limit=1"))
    misspelt = server.http.post("/jobs", json=TALK | {"params": {"topik": "tea"}})
    assert misspelt.json()["error"]["fix"] == "Did you mean 'topic'?"
    deep = b'{"params":' + b"[" * 100 + b"]" * 100 + b"}"
    for body in (b"", b"[]", b"{", b"\xff", b'{"seed": NaN}', b'{"a": "\\ud800"}', deep):
        assert refused(server.http.post("/jobs", content=body)) == (400, "bad_request"), body
    assert ok(server.http.get("/jobs?limit=1")) == before


def test_nothing_outside_a_job_can_be_read(server):
    job = server.ended(server.submit(ticks=0))
    for name in ("..%2F..%2Fservice.db", "manifest.json", "journal.db", "%2e%2e", "events.jsonl"):
        assert refused(server.http.get(f"/jobs/{job['id']}/tables/{name}"))[0] == 404
    for path in ("/jobs/%2e%2e/tables", "/jobs/%00", "/jobs/none/events"):
        assert refused(server.http.get(path)) == (404, "unknown_job")


def test_what_is_too_large_is_refused_and_not_kept(server):
    docs = {"job": json.dumps({"kind": "docs"})}
    before = set((server.root / "uploads").iterdir())
    large = server.http.post("/jobs", data=docs, files={"files": ("a.txt", b"x" * 2_000_001)})
    assert refused(large) == (413, "too_large")
    assert "2,000,000 bytes" in large.json()["error"]["message"]
    wordy = TALK | {"params": {"topic": "x" * (1 << 20)}}
    assert refused(server.http.post("/jobs", json=wordy)) == (413, "too_large")
    unsized = server.http.post("/jobs", content=(b" " * 100_000 for _ in range(11)))
    assert refused(unsized) == (413, "too_large")
    for name in ("../a.txt", "/tmp/a.txt", ".env", "a" * 300):
        named = server.http.post("/jobs", data=docs, files={"files": (name, b"x")})
        assert refused(named) == (400, "bad_upload")
    assert set((server.root / "uploads").iterdir()) == before
