"""The JSON API, through a real socket."""

import http.client
import json
import re
import shutil
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from support.viewer_worlds import HOSTILE, HUGE, ODD_NAME, toss

from hubbub import BadInput, run_many, score
from hubbub.journal.reader import RunFolder
from hubbub.viewer import api, view
from hubbub.viewer.episode import transcript
from hubbub.viewer.episode.series import Series


def request(viewer, target, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", viewer.port, timeout=60)
    try:
        connection.request(method, urlsplit(viewer.url).path[:-1] + target, headers=headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers
    finally:
        connection.close()


def get(viewer, route, **query):
    status, body, _ = request(viewer, f"/api/{route}?{urlencode(query)}")
    assert status == 200, body
    return json.loads(body)


def everything(viewer, **query):
    rows, place = [], {}
    while place is not None:
        page = get(viewer, "transcript", **query, **place)
        rows, place = rows + page["rows"], page["next"]
    return rows


def test_an_episode_of_a_sweep_shows_its_own_scores(tosses):
    found = score(shutil.copytree(tosses, "sweep"), lambda text: len(text), name="length")
    with RunFolder("sweep") as folder:
        episode = folder.episode(found.rows[1].episode).id

    with view("sweep") as viewer:
        rows = get(viewer, "answers", inquiry="scores/length", episode=episode)["rows"]

    assert [row["seed"] for row in rows] == [1]


def test_a_tick_reads_in_the_order_in_which_it_happened(auction):
    with view(auction) as viewer:
        rows = get(viewer, "transcript", tick=1, until=1)["rows"]

    assert [(row["type"], row["agent"], row.get("value")) for row in rows] == [
        ("view", "arbiter", {"lot": 1}),
        ("message", "ada", "psst 1"),
        ("decision", "ada", {"coins": 7}),
        ("message", "bo", {"heard": "psst 0", "serial": HUGE}),
        ("decision", "bo", {"coins": 999}),
        ("message", ODD_NAME, {HOSTILE: HOSTILE, "style": "\0" + "1"}),
        ("decision", ODD_NAME, HOSTILE),
        ("rejection", "bo", "too dear"),
        ("spawn", "late", None),
    ]
    assert [row["agent"] for row in rows if row.get("rejected")] == ["bo"]


def test_the_rulings_are_every_rejection_failure_spawn_removal_and_stop(auction):
    with view(auction) as viewer:
        rows = everything(viewer, types=",".join(transcript.RULINGS))

    assert [(row["tick"], row["type"], row["agent"]) for row in rows] == [
        (1, "rejection", "bo"),
        (1, "spawn", "late"),
        (2, "failure", "bo"),
        (3, "removal", "late"),
        (4, "stop", "arbiter"),
    ]


@pytest.mark.parametrize("query", [{}, {"q": "PSST"}, {"types": "rejection,spawn,stop"}])
def test_small_pages_and_short_searches_lose_and_repeat_nothing(auction, monkeypatch, query):
    with view(auction) as viewer:
        whole = get(viewer, "transcript", limit=1000, **query)
        assert whole["rows"] and whole["next"] is None
        assert everything(viewer, limit=2, **query) == whole["rows"]
        monkeypatch.setattr(transcript, "_SCAN", 27)
        assert everything(viewer, **query) == whole["rows"]


def test_the_graph_counts_each_message_once(auction):
    with view(auction) as viewer:
        graph = get(viewer, "graph")

    names = {node["id"]: node["name"] for node in graph["nodes"]}
    assert {(names[it["from"]], names[it["to"]]): it["count"] for it in graph["edges"]} == {
        ("ada", "bo"): 5,
        ("bo", "ada"): 3,
        (ODD_NAME, "floor"): 5,
        ("arbiter", "bo"): 1,
    }


def test_a_crowd_is_drawn_as_groups(crowd):
    with view(crowd) as viewer:
        graph = get(viewer, "graph", tick=0)

    assert [node["size"] for node in graph["nodes"][:-1]] == [50] * 24
    sent = [(i, (8 * i + 1) % 1200) for i in range(1200)]
    to_the_first = sum(sender < 50 and receiver < 50 for sender, receiver in sent)
    assert {"from": "agent:0", "to": "agent:0", "count": to_the_first} in graph["edges"]
    assert sum(edge["count"] for edge in graph["edges"]) == 1200


def test_a_long_run_is_a_few_hundred_points_that_keep_its_spikes_and_rulings(long_day):
    with view(long_day) as viewer:
        series = get(viewer, "series")
        rulings = get(viewer, "transcript", types="rejection")

    count, spike = (metric["lines"][0] for metric in series["metrics"])
    assert (series["width"], len(series["points"])) == (8, 375)
    assert sum(point["decisions"] for point in series["points"]) == 3000
    assert (count["min"][1], count["mean"][1], count["max"][1]) == (8, 11.5, 15)
    assert {at: high for at, high in enumerate(spike["max"]) if high} == {777 // 8: 1000}
    assert [(row["tick"], row["value"]) for row in rulings["rows"]] == [(1234, "a needle")]


def test_charts_that_grew_with_a_live_run_are_those_of_a_fresh_look(long_day):
    with RunFolder(long_day) as folder:
        number = folder.episode().number
        following = Series(folder, number)
        for ticks in (0, 1, 512, 513, 701, 702, 3000):
            assert following.up_to(ticks) == Series(folder, number).up_to(ticks)


def test_spans_nest_and_survive_torn_and_repeated_lines(auction):
    copy = Path(shutil.copytree(auction, "copy"))
    events = (copy / "events.jsonl").read_bytes()
    (copy / "events.jsonl").write_bytes(events + b'{"type":"trace_span","i\n' + events + b'{"ty')

    with view(copy) as viewer:
        rows = get(viewer, "spans", tick=1)["rows"]

    assert [(row["depth"], row["kind"]) for row in rows if row.get("agent") != ODD_NAME] == [
        (0, "run"),
        (1, "episode"),
        (2, "tick"),
        (3, "turn"),
        (4, "user"),
        (5, "tool"),
        (4, "model"),
    ]


def test_a_sweep_without_its_summary_has_the_same_intervals(tosses):
    copy = Path(shutil.copytree(tosses, "copy"))
    with view(copy) as viewer:
        final = get(viewer, "sweep")
        (copy / "summary.json").unlink()
        so_far = get(viewer, "sweep")

    assert (final["provisional"], so_far["provisional"]) == (False, True)
    assert so_far["conditions"] == final["conditions"]
    assert final["conditions"][1]["differences"]["score"]["mean"] == pytest.approx(2)


def test_a_document_batch_without_its_results_is_read_from_the_journal(invoices):
    copy = Path(shutil.copytree(invoices, "copy"))
    with view(copy) as viewer:
        final = get(viewer, "documents", status="flagged")
        before = get(viewer, "document", file=final["rows"][0]["file"])
        (copy / "results.jsonl").unlink()
        so_far = get(viewer, "documents", status="flagged")
        after = get(viewer, "document", file=final["rows"][0]["file"])

    assert [row["fields"] for row in final["rows"]] == [{"supplier": "Supplier 1", "total": 101}]
    assert so_far["provisional"] and so_far["rows"] == final["rows"]
    assert after["evidence"] == before["evidence"] != {}


def test_episodes_of_run_many_are_listed_filtered_and_paged():
    run_many(toss, [{"note": "red"}, {"note": "blue"}], seeds=3, engine="inline", out="many")

    with view("many") as viewer:
        page = get(viewer, "episodes", q="Blue", offset=1, limit=1)
        episode = get(viewer, "episode", episode=page["rows"][0]["id"])

    assert (page["total"], episode["seed"], episode["params"]["note"]) == (3, 1, "blue")


@pytest.mark.parametrize(
    "target, status, code",
    [
        ("/api/tick?tick=99", 404, "unknown_tick"),
        ("/api/tick?tick=-1", 400, "bad_input"),
        (f"/api/graph?tick={'9' * 5000}", 400, "bad_input"),
        ("/api/tick", 400, "bad_input"),
        ("/api/series?colour=red", 400, "bad_input"),
        ("/api/transcript?limit=1001", 400, "bad_input"),
        ("/api/transcript?types=gossip", 400, "bad_input"),
        ("/api/turn?tick=0&agent=nobody%00%ff", 404, "unknown_agent"),
        ("/api/episode?episode=zzz", 404, "unknown_episode"),
        ("/api/documents", 404, "unknown_route"),
        ("/api/close", 404, "unknown_route"),
        ("/manifest.json", 404, "unknown_route"),
        ("/journal.db", 404, "unknown_route"),
        ("/../server.py", 404, "unknown_route"),
        ("/%2e%2e/server.py", 404, "unknown_route"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_an_error_with_a_fix(auction, target, status, code):
    with view(auction) as viewer:
        got, body, _ = request(viewer, target)

    error = json.loads(body)["error"]
    assert (got, error["code"]) == (status, code)
    assert error["fix"]


def test_the_server_takes_only_get_and_only_its_own_host(auction):
    with view(auction) as viewer:
        for host in ("rebound.invalid", "localhost.rebound.invalid", "127.0.0.1:80@x.invalid", ""):
            for target in ("/", "/api/folder"):
                assert request(viewer, target, Host=host)[0] == 403
        for method in ("POST", "PUT", "DELETE", "OPTIONS", "HEAD"):
            assert request(viewer, "/api/folder", method)[0] == 405
        status, _, headers = request(viewer, "/", Host="localhost:8000")

    assert status == 200
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in headers


def test_a_link_out_of_the_folder_is_not_followed(auction):
    copy = Path(shutil.copytree(auction, "copy"))
    with view(copy) as viewer:
        (copy / "events.jsonl").rename("elsewhere.jsonl")
        (copy / "events.jsonl").symlink_to(Path("elsewhere.jsonl").absolute())
        status, body, _ = request(viewer, "/api/spans?tick=1")

    assert (status, json.loads(body)["error"]["code"]) == (400, "outside_run")
    with pytest.raises(BadInput, match="outside the folder"):
        view(copy)


def test_no_code_or_pickle_of_the_folder_is_run(auction):
    copy = Path(shutil.copytree(auction, "copy"))
    (copy / "checkpoints").mkdir(exist_ok=True)
    planted = [*(copy / "source").rglob("*.py")]
    assert planted
    for file in planted:
        file.write_text("open('ran', 'w')")
    for file in [*(copy / "checkpoints").rglob("*"), copy / "checkpoints" / "0"]:
        if not file.is_dir():
            file.write_bytes(b"cbuiltins\nopen\n(Vran\nVw\ntR.")

    with view(copy) as viewer:
        assert get(viewer, "turn", tick=1, agent="ada")["decision"] == {"coins": 7}
        assert get(viewer, "episode")["outcome"]["sold"] == 5

    assert not Path("ran").exists()


def test_the_manual_lists_every_route():
    manual = (Path(__file__).parents[2] / "docs" / "viewer.md").read_text()
    assert set(re.findall(r"^\| `/api/(\w+)", manual, re.MULTILINE)) == set(api.ROUTES)


def test_nothing_is_served_without_the_token_of_this_viewer(auction):
    with view(auction) as viewer, view(auction) as other:
        for target in ("/", "/api/folder", "/main.js", f"{urlsplit(other.url).path}api/folder"):
            connection = http.client.HTTPConnection("127.0.0.1", viewer.port, timeout=60)
            connection.request("GET", target)
            response = connection.getresponse()
            assert (response.status, json.load(response)["error"]["code"]) == (403, "wrong_token")
            connection.close()


def test_a_survey_that_is_a_link_out_of_the_folder_is_not_read(village):
    copy = Path(shutil.copytree(village, "copy"))
    with view(copy) as viewer:
        assert get(viewer, "answers", inquiry="surveys/heard")["total"] == 4
        assert request(viewer, "/api/answers?inquiry=../copy/surveys/heard")[0] == 404
        assert request(viewer, "/api/image?id=0")[0] == 404
        (copy / "surveys" / "heard").rename("elsewhere")
        (copy / "surveys" / "heard").symlink_to(Path("elsewhere").absolute())
        status, body, _ = request(viewer, "/api/answers?inquiry=surveys/heard")

    assert (status, json.loads(body)["error"]["code"]) == (400, "outside_run")


def test_a_turn_in_brief_says_what_the_whole_turn_does(colony):
    answers = api.Api(colony)
    names = ["ant-0", "ant-59", "queen"]
    briefs = answers.ask("briefs", tick=1, agents=names)

    for name, kind in zip(names, briefs["of"], strict=True):
        assert briefs["kinds"][kind].items() <= answers.ask("turn", tick=1, agent=name).items()
    answers.close()


def test_scores_from_a_dry_run_say_so_wherever_they_are_shown(tosses):
    copy = Path(shutil.copytree(tosses, "copy"))
    score(copy, "1..5", name="tone", model="random")

    with view(copy) as viewer:
        first = get(viewer, "episodes")["rows"][0]["id"]
        notes = get(viewer, "episode", episode=first)["score_notes"]
        assert [note.partition(":")[0] for note in notes] == ["tone"]
        assert notes[0] in get(viewer, "sweep")["notes"]
