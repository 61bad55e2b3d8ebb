import json
from pathlib import Path

from support.cli import here_json
from support.document_model import cite
from support.invoices import SCHEMA, amount, write_invoices
from support.model_server import ModelServer

from hubbub.documents.batch.outputs import read_rows


def test_only_documents_whose_quotes_fail_go_up_and_the_last_model_s_are_flagged():
    def answer(seen):
        wrong = ("Invoice 1", "Invoice 2") if seen.model == "small" else ("Invoice 2",)
        if any(it in seen.prompt for it in wrong):
            return {"total": cite(7.0, "Gross 7")}
        return amount(seen, "Gross")

    write_invoices(6)
    Path("schema.json").write_text(json.dumps(SCHEMA))
    with ModelServer(answer) as server:
        flags = ["--ladder", "openai:small,openai:large", "--base-url", server.url]
        flags += ["--price", "small=1,1", "--price", "large=20,20", "--engine", "inline"]
        words = ["docs", "in", "--schema", "schema.json", "--out", "out", *flags]
        _, batch = here_json(*words)
        # The third of the large model's calls is the revision.
        assert [seen.model for seen in server.requests].count("large") == 3
        assert {seen.key for seen in server.requests} == {"sk-dummy-openai-key"}
        assert here_json(*words)[1]["ran"] == here_json("resume", "out")[1]["ran"] == 0
    ladder = batch["usage"]["ladder"]
    assert (ladder["asks"], ladder["went_up"]) == (6, 2) and ladder["saved_usd"] > 0
    rows = list(read_rows(Path("out")))
    assert [row["fields"]["total"] for row in rows] == [500, 501, 7, 503, 504, 505]
    assert [row["file"] for row in rows if row["flagged"]] == ["in/2.txt"]
