"""Recall by meaning, as recorded calls."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from hubbub import Agent, Arbiter, BadInput, Model, World, replay, resume, run, scenario, survey
from hubbub.memory import Memory
from hubbub.testing import ScriptedModel

TOPICS = [("debt", "owes"), ("storm", "rain"), ("meal", "bread")]


class Rememberer(Agent):
    def __init__(self, embeddings):
        self.memory = Memory(["Greta owes me", "bread is dear"], embeddings=embeddings)
        self.found = []

    async def step(self, turn):
        await self.memory.add(turn, f"rain on day {turn.tick}")
        self.found += [item.text for item in await self.memory.recall(turn, "debt", k=1)]

    def outcome(self):
        return self.found


@scenario
def life(embeddings: str) -> World:
    return World(Arbiter(), {"ada": Rememberer(embeddings)}, ticks=2)


FOUND = {"ada": ["Greta owes me"] * 2}


@pytest.fixture
def server():
    """OpenAI's embeddings route. It turns the first request away."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            asked.append((self.path, body["input"]))
            vectors = [
                [float(any(map(it.count, words))) for words in TOPICS] for it in body["input"]
            ]
            data = [
                {"object": "embedding", "index": at, "embedding": it}
                for at, it in enumerate(vectors)
            ]
            usage = dict.fromkeys(("prompt_tokens", "total_tokens"), 10 * len(data))
            reply = {"object": "list", "model": body["model"], "data": data, "usage": usage}
            self.send_response(200 if len(asked) > 1 else 429)
            self.send_header("content-type", "application/json")
            self.send_header("retry-after", "0.01")
            self.end_headers()
            self.wfile.write(json.dumps(reply if len(asked) > 1 else {"error": {}}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=[0.01], daemon=True).start()
        listening.url, listening.asked = f"http://127.0.0.1:{listening.server_port}", asked
        yield listening
        listening.shutdown()


def test_a_providers_embeddings_are_capped_priced_and_replayed_without_it(server):
    params = {"embeddings": str(Model("openai:text-embedding-3-small", base_url=server.url))}

    paused = run(life, params, engine="inline", budget_usd=0, out="run")
    done = resume("run", budget_usd=1, engine="inline")
    dry = run(life, params, engine="inline", model="random")

    assert (paused.error.code, done.outcome) == ("budget", FOUND)
    assert [texts for _, texts in server.asked[1:]] == [
        ["debt", "Greta owes me", "bread is dear", "rain on day 0"],
        ["debt", "rain on day 1"],
    ]
    assert server.asked[0][0] == "/v1/embeddings" and done.usage.cost_usd == pytest.approx(
        60 * 0.02e-6
    )
    assert replay("run").digest == done.digest and len(server.asked) == 3
    assert dry.validity.offline == 2 and dry.outcome != FOUND
    options = {"model": ScriptedModel(lambda request: request.prompt), "prices": {"model": (1, 1)}}
    assert "bread is dear" in survey("run", "meal", recall=1, **options).rows[0].answer


def write_model(folder):
    """The smallest ONNX model that embeds: a table with a row for each word."""
    from onnx import TensorProto, helper, save
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["?", *(word for topic in TOPICS for word in topic)]
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    rows = [float(word in topic) for word in words for topic in TOPICS]
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, None])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, [1, None, 3])],
        [helper.make_tensor("table", TensorProto.FLOAT, [len(words), 3], rows)],
    )
    Path(folder, "onnx").mkdir(parents=True)
    tokenizer.save(f"{folder}/tokenizer.json")
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    save(model, f"{folder}/onnx/model.onnx")


def test_a_local_model_is_free_and_a_replay_needs_neither_it_nor_its_packages(monkeypatch):
    write_model("tiny")

    result = run(life, {"embeddings": "onnx:tiny"}, engine="inline", budget_usd=0, model="offline")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)

    assert (result.outcome, result.usage.calls, result.usage.cost_usd) == (FOUND, 2, 0)
    assert replay(result.path).digest == result.digest
    with pytest.raises(BadInput, match=r'pip install ".\[embeddings\]"'):
        run(life, {"embeddings": "local"}, engine="inline")


def test_a_backend_of_ones_own_can_embed_and_a_wrong_count_of_vectors_fails_the_step():
    def vectors(request):
        return json.dumps(
            [[int(any(map(it.text.count, words))) for words in TOPICS] for it in request.entries]
        )

    def go(script):
        return run(
            life, {"embeddings": "mine"}, engine="inline", models={"mine": ScriptedModel(script)}
        )

    assert go(vectors).outcome == FOUND
    assert "a vector for each text" in go(lambda _: "[[1]]").table("failures").message[0]
