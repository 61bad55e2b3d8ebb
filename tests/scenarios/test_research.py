"""The research team: only listed sources, only reading, checked claims, and no secret kept."""

import gzip
import json
import sqlite3
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest
from support.cli import here, hubbub_json
from support.model_server import ModelServer
from support.postgres import PASSWORD, postgres

from hubbub import BadInput, replay, run, run_many
from hubbub.journal.reader import RunFolder
from hubbub.scenarios.research import Source, tools
from hubbub.scenarios.research.evidence import new_figures
from hubbub.testing import ScriptedModel

TABLE = "CREATE TABLE sales (region text, amount integer)"
ROWS = "INSERT INTO sales VALUES ('North', 70), ('South', 50), ('West', 5)"
TOTAL = "SELECT sum(amount) AS total FROM sales WHERE region LIKE '%th';"


class Site(ThreadingHTTPServer):
    """`routes` maps a path to text, data, a (status, headers, body), or a function giving one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.routes, self.seen = f"http://127.0.0.1:{self.server_port}", {}, []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.path)
        answer = self.server.routes.get(self.path.partition("?")[0], (404, {}, b""))
        answer = answer(self) if callable(answer) else answer
        if isinstance(answer, str):
            answer = 200, {"Content-Type": "text/html; charset=cp1252"}, answer.encode("cp1252")
        elif not isinstance(answer, tuple):
            answer = 200, {"Content-Type": "application/json"}, json.dumps(answer).encode()
        self.send_response(answer[0])
        for header in answer[1].items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer[2])

    def handle(self):
        with suppress(ConnectionError):  # Or a late reply would print its error in another test.
            super().handle()

    def log_message(self, *_):
        pass


@pytest.fixture
def sites():
    with Site() as listed, Site() as other:
        yield listed, other
        listed.shutdown()
        other.shutdown()


@pytest.fixture
def shop():
    with closing(sqlite3.connect("shop.db", isolation_level=None)) as connection:
        connection.executescript(f"{TABLE}; {ROWS}")
        yield connection


@pytest.fixture(scope="module")
def server():
    with postgres() as connection:
        connection.execute(f"{TABLE}; {ROWS}; CREATE SEQUENCE ids")
        yield connection


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, monkeypatch):
    """A source, and the owner's own connection to it."""
    if request.param == "sqlite":
        return {"name": "shop", "url": "sqlite:///shop.db"}, request.getfixturevalue("shop")
    connection = request.getfixturevalue("server")
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    url = f"postgresql://boss@127.0.0.1:{connection.info.port}/postgres"
    return {"name": "shop", "url": url, "password_env": "SHOP_PASSWORD"}, connection


def investigate(sources, requests=None, analyses=None, summaries=None, **params):
    """The report, the model, and the result. `requests` are each source's rounds of requests."""
    script = {
        f"research/query/{name}": [{"requests": it} for it in rounds]
        for name, rounds in (requests or {}).items()
    }
    script["research/planner"] = [{"leads": [{"source": "unlisted", "question": "Anything."}]}]
    script["research/analysis/author"] = analyses or [{"claims": [], "conflicts": []}]
    script["research/writer"] = summaries or []
    model = ScriptedModel(script)
    params = {"question": "What did we sell?", "sources": sources} | params
    result = run("research", params, model=model, engine="inline")
    assert (result.status, result.failures) == ("finished", 0)
    return result.outcome, model, result


def evidence_in(model):
    return next(it.prompt for it in model.requests if it.agent == "research/analysis/author")


def claim(text, evidence, quote):
    return {"text": text, "evidence": evidence, "quote": quote}


def everything_kept(result):
    with RunFolder(result.path) as folder:
        records = [*folder.calls(), *(folder.tick(1, n) for n in range(result.ticks))]
    files = [path.read_bytes() for path in result.path.rglob("*") if path.is_file()]
    return repr(records) + repr(files)


def test_the_sample_question_is_answered_offline_with_its_conflict():
    code, result = hubbub_json("run", "research", "--engine", "inline")

    report = result["outcome"]
    assert (code, result["usage"]["calls"]) == (0, 0)
    assert [(it["source"], it["quote"]) for it in report["claims"][:3]] == [
        ("sales", "revenue: 1240000"),
        ("annual-report", "revenue came to EUR 1,240,000"),
        ("press-release", "revenue reached EUR 1,310,000"),
    ]
    assert report["conflicts"] == [{"about": "Revenue in 2025", "claims": [1, 2, 3]}]
    assert "was North. [4]" in report["answer"] and "No model was used" in report["report"]


def test_the_command_prints_the_report_once():
    done = here("run", "research", "--engine", "inline")
    assert (done.stdout + done.stderr).count("## Claims") == 1
    assert done.stdout.count("was North. [5]") == 1 and "Outcome" not in done.stdout


def test_research_that_is_cut_off_says_so():
    result = run("research", ticks=3, engine="inline")
    assert (result.failures, list(result.outcome)) == (1, ["error"])


@pytest.mark.parametrize("params", [{"question": "Why?"}, {"sources": ["notes.txt"]}])
def test_anything_but_the_sample_needs_a_model(params):
    with pytest.raises(BadInput, match="--model") as refusal:
        run("research", params, engine="inline")

    assert refusal.value.code == "no_model"


def test_a_database_file_may_be_named_by_its_path():
    assert Source.model_validate("my shop.db") == Source.model_validate("sqlite:///my shop.db")


def test_noise_never_becomes_a_claim():
    with ModelServer() as model:
        served = run("research", engine="inline", model="openai:any", base_url=model.url)
    noisy = [run("research", engine="inline", model="random", seed=seed) for seed in range(3)]

    for result in [served, *noisy]:
        assert (result.reason, result.failures, result.outcome["claims"]) == ("done", 0, [])
    assert any(result.outcome["unverified"] for result in noisy)
    assert replay(served.path).digest == served.digest


def test_all_kinds_of_source_are_read_at_once_and_a_replay_needs_none(sites, shop):
    site, together = sites[0], threading.Barrier(3, timeout=60)

    def meet(answer):
        return lambda _: [together.wait(), answer][1]

    site.routes = {
        "/api/sales": meet({"sales": [{"café": "Zoë", "total": 120}]}),
        "/find": meet([{"title": "Sales of 120", "link": f"{sites[1].url}/more"}]),
        "/news": meet("<p>We sold 125 in the caf\xe9.</p><script>x</script>"),
        "/down": (503, {}, b""),
    }
    Path("notes.txt").write_text("Nothing.\fSales were 120.", encoding="utf-16")
    urls = {"api": "/api/*", "search": "/find?q={query}", "news": "/news", "down": "/down"}
    sources = ["sqlite:///shop.db", *({"name": k, "url": site.url + v} for k, v in urls.items())]
    sources += ["notes.txt", "gone.pdf", "sqlite:///gone.db"]
    claims = [
        claim("The total is 120.", 1, "total: 120"),
        claim("Zoë sold 120.", 2, "café: Zoë; total: 120"),
        claim("125 were sold.", 4, "sold 125 in the café"),
        claim("Sales were 120.", 6, "Sales were 120"),
    ]
    report, _, result = investigate(
        sources,
        {"shop.db": [[TOTAL]], "api": [["/sales?y=1"]], "search": [["a&b #c"]]},
        [{"claims": claims, "conflicts": [{"about": "The total", "claims": [1, 3]}]}],
        [{"sentences": [{"text": "It is 120 or 125.", "claims": [3, 1]}]}],
    )

    assert report["answer"] == "It is 120 or 125. [1][3]"
    assert [(it["source"], it["page"]) for it in report["claims"]] == [
        ("shop.db", None),
        ("api", None),
        ("news", None),
        ("notes.txt", 2),
    ]
    assert "- The total\n  - shop.db: The total is 120. [1]\n  - news: 125" in report["report"]
    assert {it["name"]: it["notes"] for it in report["sources"] if it["status"] == "failed"} == {
        "down": ["It answered with status 503."],
        "gone.pdf": ["There is no file gone.pdf."],
        "gone.db": ["There is no file gone.db."],
    }
    assert sorted(site.seen) == ["/api/sales?y=1", "/down", "/find?q=a%26b%20%23c", "/news"]
    assert not sites[1].seen and not Path("gone.db").exists()

    Path("shop.db").unlink()
    Path("notes.txt").unlink()
    assert (replay(result.path).digest, len(site.seen)) == (result.digest, 4)


def test_claims_that_their_source_does_not_bear_out_are_sent_back_and_then_flagged():
    Path("notes.txt").write_text("We sold 1,200 bikes.")
    sound = claim("Sales were 1200 ![x](http://localhost) <b>.", 1, "sold 1,200 bikes")
    unsound = [claim("Made up.", 1, "sold 200 bikes"), claim("It was 1,300.", 1, "sold 1,200")]
    analysis = {"claims": [*unsound, sound], "conflicts": []}
    drafts = [{"text": "It was 1,300.", "claims": [1]}, {"text": "Many.", "claims": [2]}]
    summaries = [{"sentences": [it]} for it in [*drafts, {"text": "1,200.", "claims": [1]}]]

    report, model, _ = investigate(["notes.txt"], None, [analysis] * 3, summaries)

    assert [it["reason"] for it in report["unverified"]] == [
        "The quote is not in notes.txt.",
        "The quote does not have 1,300.",
    ]
    assert "Claim 1: The quote is not in notes.txt." in model.prompts[2]
    assert "Made up" not in model.prompts[4] and report["answer"] == "1,200. [1]"
    assert r"!\[x\](http\://localhost) \<b\>" in report["report"]


@pytest.mark.parametrize(
    ("text", "grounds", "new"),
    [
        ("1,250.50", "1250.5", []),
        ("1.250,5", "1250.50", []),
        ("12,40,000 on 3.4.2025", "1240000, 3.4.2025", []),
        ("25 and 2.5", "125 and 25.0", ["2.5"]),
        ("15", "1,5", ["15"]),
    ],
)
def test_a_figure_is_the_same_however_it_is_written(text, grounds, new):
    assert new_figures(text, grounds) == new


def test_a_database_is_described_queried_and_limited_in_rows(database):
    requests = {"shop": [["SELECT * FROM sales ORDER BY amount", "SELECT nope"], [TOTAL]]}

    report, model, result = investigate([database[0]], requests, max_rows=2)

    assert "sales(region TEXT, amount INTEGER)" in model.prompts[1]
    assert '"SELECT nope": The database refused' in model.prompts[2]
    assert "amount: 50" in evidence_in(model) and "amount: 70" not in evidence_in(model)
    assert "total: 120" in evidence_in(model)
    assert report["sources"][0]["notes"][0].endswith("Only the first 2 rows were read.")
    assert "dummy" not in everything_kept(result)


def test_the_connection_refuses_every_write(database):
    source, owner = Source.model_validate(database[0]), database[1]
    for query in [
        "DELETE FROM sales",
        "DROP TABLE sales",
        "UPDATE sales SET amount = 0 RETURNING *",
        "WITH gone AS (DELETE FROM sales RETURNING *) SELECT * FROM gone",
        "SELECT 1; COMMIT; BEGIN READ WRITE; DELETE FROM sales; COMMIT",
        "SELECT * INTO copied FROM sales",
        "SELECT nextval('ids')",
        "SELECT set_config('transaction_read_only', 'off', true)",
        "SELECT pg_read_file('PG_VERSION')",
        "PRAGMA query_only = OFF",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
    ]:
        assert "refused" in (tools.run_query(source, query, 10, 1000, 20).error or ""), query

    assert owner.execute("SELECT sum(amount) FROM sales").fetchone() == (125,)
    assert not Path("other.db").exists()
    harmless = (
        "SELECT 'DROP TABLE; DELETE' AS updated, value FROM json_each('{\"a\": 1}') -- insert"
    )
    rows = tools.run_query(source, harmless, 10, 1000, 20).pages
    assert rows == [(None, "updated: DROP TABLE; DELETE; value: 1")]


def test_an_endless_query_is_limited_in_time_or_in_rows(database):
    source = Source.model_validate(database[0])
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"

    counted = tools.run_query(source, endless.format("count(*)"), 2, 1000, 0.5)
    listed = tools.run_query(source, endless.format("i"), 2, 1000, 20)

    assert (counted.error, listed.pages) == (
        "The query took more than 0.5 s.",
        [(None, "i: 1\ni: 2")],
    )


def test_a_whole_url_may_come_from_the_environment(server, monkeypatch):
    where = f"127.0.0.1:{server.info.port}/postgres"
    monkeypatch.setenv("GOOD", f"postgresql+psycopg2://boss:{quote(PASSWORD, safe='')}@{where}")
    monkeypatch.setenv("WRONG", f"postgresql://boss:dummy-wrong@{where}")
    monkeypatch.setenv("OTHER", f"mysql://boss:dummy-wrong@{where}")

    report, model, result = investigate(
        "env:GOOD,env:WRONG,env:OTHER,env:UNSET", {"GOOD": [[TOTAL]]}
    )

    _, wrong, other, unset = (" ".join(it["notes"]) for it in report["sources"])
    assert "total: 120" in evidence_in(model) and "authentication failed" in wrong
    assert "read_only_account" in other and unset == "The environment variable UNSET is not set."
    assert "dummy" not in everything_kept(result)


def test_neither_a_model_nor_a_redirect_leaves_a_listed_source(sites):
    site, other = sites
    site.routes = {
        "/v1/away": (302, {"Location": f"{other.url}/v1/x"}, b""),
        "/v1/up": (302, {"Location": "/private"}, b""),
        "/v1/old": (301, {"Location": "new"}, b""),
        "/v1/new": {"total": 7},
        "/page": (307, {"Location": other.url}, b""),
    }
    host = other.url.removeprefix("http:")
    rounds = {
        "a": [[f"{other.url}/v1/x", f"{host}/v1/x", "../private"], ["%2e%2e/private", "..%252Fx"]],
        "b": [["away", "up", f"{site.url}/v1-private"], ["..\\private", "..;/private", "/v1/old"]],
    }
    sources = [{"name": name, "url": f"{site.url}/v1/*"} for name in rounds]

    report, model, _ = investigate([*sources, f"{site.url}/page"], rounds)

    notes = [note for source in report["sources"] for note in source["notes"]]
    assert ["outside the listed source" in note for note in notes] == [True] * 11
    assert sorted(site.seen) == sorted(site.routes) and not other.seen
    assert "total: 7" in evidence_in(model)


def test_large_and_slow_sources_cost_only_themselves(sites):
    site, released = sites[0], threading.Event()
    site.routes = {
        "/large": (200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 11_000_000, 1)),
        "/slow": lambda _: [released.wait(), "late"][1],
    }
    filler = "Nothing of note happened on that day.\n\n" * 500
    Path("long.txt").write_text(f"{filler}We did sell 42 kites.\n\n{filler}")

    report, model, _ = investigate([f"{site.url}/large", "long.txt"], max_characters=4000)
    slow, _, _ = investigate([f"{site.url}/slow"], timeout_s=0.05)
    released.set()

    large, long = (source["notes"][0] for source in report["sources"])
    assert "past the limit of 10,000,000 bytes" in large and "nearest to the question" in long
    assert "42 kites" in evidence_in(model) and len(evidence_in(model)) < 3000
    assert slow["sources"][0]["notes"] == ["It gave no answer in 0.05 s."]


def test_a_token_reaches_its_source_and_nothing_else(sites, monkeypatch):
    site, heard = sites[0], []
    monkeypatch.setenv("TOKEN", "dummy/token+1")

    def echo(request):
        heard.append(request.headers["Authorization"] or request.headers["X-Key"] or request.path)
        return {"you sent": heard[-1]}

    site.routes = {"/echo": echo}
    base = {"url": f"{site.url}/echo", "token_env": "TOKEN"}
    sources = [base, base | {"token_header": "X-Key"}, base | {"token_param": "key"}]

    _, model, result = investigate(sources)

    assert sorted(heard) == ["/echo?key=dummy/token%2B1", "Bearer dummy/token+1", "dummy/token+1"]
    assert evidence_in(model).count("[secret]") == 3
    kept = everything_kept(result)
    assert "[secret]" in kept and "dummy" not in kept + repr(model.requests)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:dummy@127.0.0.1:9/shop",
        "postgresql://me:du/m?my@127.0.0.1:9/shop",
        "postgresql://me@127.0.0.1:9/shop?password=dummy",
        "http://dummy@127.0.0.1:9/",
        "http://127.0.0.1:9/find?q={query}&apiKey=dummy",
        "http://127.0.0.1:9/a.pdf?X-Amz-Signature=dummy",
    ],
)
def test_a_url_that_carries_a_secret_is_refused_before_anything_is_kept(url):
    for start in (run, run_many):
        with pytest.raises(BadInput, match="password_env"):
            start("research", {"sources": [url]}, model="random", engine="inline")

    assert not list(Path().iterdir())


def test_a_file_may_be_listed_as_a_browser_gives_it():
    path = Path("my notes.txt").absolute()
    assert Source.model_validate(path.as_uri()) == Source.model_validate(path)
