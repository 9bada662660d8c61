import hashlib
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mempalace_mcp.config import Embedding
from mempalace_mcp.vectors import calibration, profiles
from mempalace_mcp.vectors.onnx_embedder import OnnxEmbedder
from mempalace_mcp.vectors.protocol import SAME_SCALE
from tests import support
from tests.support import cli, cli_json, configure, eventually, texts

CAT, BILLS = "The cat sleeps on the sofa.", "Invoices are due monthly."


def vector_sizes(palace):
    with palace.store.read() as db:
        return [row[0] // 2 for row in db.execute("SELECT length(vector) FROM vectors")]


def toy_model(seen):
    """Three dimensions: cats, money and the rest."""

    def answer(path, body, headers):
        seen.append((path, body["model"], headers["Authorization"]))
        if any("poison" in text for text in body["input"]):
            return 400, {"error": {"message": "cannot embed that"}}
        vectors = [["cat" in text or "feline" in text, "Invoice" in text, 0.1] for text in body["input"]]
        return 200, {"data": [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)][::-1]}

    return answer


def test_with_no_model_and_no_network_it_works_by_keyword_and_says_so(server, home, model):
    with support.endpoint(lambda *_: (404, {})) as gone:
        pass
    cache = home / "empty-cache"
    offline = {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "0", "HF_ENDPOINT": gone, "PYTHONPATH": str(home)}
    # The hub's client would pause for half a minute in all between its tries.
    hurry = "import time; time.sleep = lambda seconds, sleep=time.sleep: sleep(min(seconds, 0.05))"
    (home / "sitecustomize.py").write_text(hurry, encoding="utf-8")
    one = server(env=offline)
    drawer = one.add(CAT)["drawer_id"]
    reply = one.call("search", query="sofa", min_similarity=0.5)
    assert [(hit["id"], hit["similarity"]) for hit in reply["results"]] == [(drawer, None)]
    assert "Degraded" in reply["note"]
    assert one.call("check_duplicate", content=CAT)["is_duplicate"]
    assert "--fetch-models" in cli("doctor", env=offline).stdout

    repository = model.tokenizer.parents[2]
    shutil.copytree(repository, cache / repository.name)
    eventually(lambda: one.ids("feline napping") == [drawer])


@pytest.mark.parametrize("worker", ["true", "false"])
def test_changing_the_model_never_mixes_vectors(served, folder, monkeypatch, worker):
    monkeypatch.setenv("TOY_KEY", "letmein")
    base, seen = f"[worker]\nenabled = {worker}\n", []
    configure(folder, base)
    for text in (CAT, BILLS, *(f"Filler number {n}." for n in range(80))):
        served.remember(text)
    served.wait_until_indexed()
    assert vector_sizes(served) == [384] * 82

    with support.endpoint(toy_model(seen)) as url:
        configure(folder, base + f'[embedding]\nmodel = "toy"\nendpoint = "{url}"\napi_key_env = "TOY_KEY"')
        assert texts(served.recall("sofa"))[0] == CAT
        eventually(
            lambda: (sizes := vector_sizes(served), len(set(sizes)) <= 1 or pytest.fail("mixed")) and sizes == [3] * 82
        )
        assert texts(served.recall("feline"))[0] == CAT
    assert set(seen) == {("/v1/embeddings", "toy", "Bearer letmein")}
    assert "Cannot reach" in served.recall("a new question about the sofa").note

    configure(folder, base)
    eventually(lambda: vector_sizes(served) == [384] * 82)
    assert texts(served.recall("feline napping"))[0] == CAT


def test_a_passage_that_the_model_refuses_does_not_hold_up_the_rest(palace, folder):
    with support.endpoint(toy_model([])) as url:
        configure(folder, f'[worker]\nenabled = false\n[embedding]\nmodel = "toy"\nendpoint = "{url}/v1"')
        for text in (CAT, "A poison pill.", BILLS):
            palace.remember(text)
        palace.wait_until_indexed()
        assert vector_sizes(palace) == [3, 3]
        assert "cannot embed that" in palace.status().problems[0]
        assert "A poison pill." in texts(palace.recall("pill"))


def test_a_model_in_a_local_folder_and_a_mistyped_one(palace, folder, home, model):
    palace.remember(CAT)
    palace.wait_until_indexed()
    configure(folder, '[worker]\nenabled = false\n[embedding]\nmodel = "~/my model"')
    assert "must hold tokenizer.json" in palace.recall("sofa").note
    assert vector_sizes(palace) == [384]

    (home / "my model").mkdir()
    shutil.copy(model.tokenizer, home / "my model")
    shutil.copy(model.network, home / "my model" / "model.onnx")
    found = cli_json("search", "feline napping", env={"HF_HUB_CACHE": str(home / "empty")})
    assert [hit["text"] for hit in found["results"]] == [CAT]


@contextmanager
def hub_with(model, name, lacking=()):
    """Serve the default model's files under any file name, and yield the variables that point at the server."""

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            data = (model.tokenizer if self.path.endswith(".json") else model.network).read_bytes()
            is_there = self.path.startswith(f"/{name}/resolve/") and not self.path.endswith(tuple(lacking))
            self.send_response(200 if is_there else 404)
            self.send_header("X-Repo-Commit", profiles.REVISIONS.get(name, "a" * 40))
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        finally:
            hub.shutdown()


def test_doctor_fetches_the_model_from_the_hub(palace, folder, home, model):
    configure(folder, '[worker]\nenabled = false\n[embedding]\nmodel = "someone/other-model"')
    cache = {"HF_HUB_CACHE": str(home / "cache")}
    with hub_with(model, "someone/other-model") as online:
        assert "is on disk and loads" in cli("doctor", "--fetch-models", env=cache | online).stdout
    palace.remember(CAT)
    assert CAT in cli("search", "feline napping", env=cache).stdout


def test_the_larger_network_serves_only_until_the_quantized_one_can_be_fetched(home, model):
    def fetched(variables):
        command = [sys.executable, "-m", "mempalace_mcp.vectors.model_files"]
        subprocess.run(command, env=os.environ | {"HF_HUB_CACHE": str(home / "cache")} | variables, check=True)
        return {path.name for path in home.glob("cache/*/snapshots/*/onnx/*")}

    with hub_with(model, Embedding.model, lacking=["model_quantized.onnx"]) as online:
        assert fetched(online) == fetched({"HF_HUB_OFFLINE": "1"}) == {"model.onnx"}
    with hub_with(model, Embedding.model) as online:
        assert fetched(online) == {"model.onnx", "model_quantized.onnx"}


def test_calibration_finds_the_default_model_on_its_own_scale(model):
    # The reference is the quantized network. A machine that could not fetch it has the full-precision one.
    expected = {"model_quantized.onnx": SAME_SCALE, "model.onnx": (-0.008, 1.037, -0.009, 1.052)}
    scales = calibration.scales(OnnxEmbedder(model, Embedding()).embed, profiles.MINILM)
    assert scales == pytest.approx(expected[model.network.name], abs=0.02)
