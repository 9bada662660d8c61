"""How cost grows from a palace to one ten times its size.

The text is made of lines of Python's own library, and goes through the real write path; a tenth is notes.
Vectors are synthetic: each passage gets a noisy copy of one of 200 real ones, token vectors included.
Queries are embedded for real.
"""

import random
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np

from eval import retrieval
from eval.common import file_in_bulk, scratch_palace, table
from mempalace_mcp import Palace
from mempalace_mcp.config import Embedding
from mempalace_mcp.store import embeddings
from mempalace_mcp.text.words import keywords
from mempalace_mcp.vectors import model_files, packing
from mempalace_mcp.vectors.embedders import unit
from mempalace_mcp.vectors.onnx_embedder import OnnxEmbedder

_CALLS = 60
_WINGS = {"small": 1, "tenth": 10, "project": 89}


def library_lines() -> Iterator[str]:
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        yield from path.read_text(encoding="utf-8", errors="replace").splitlines()


class Corpus:
    def __init__(self) -> None:
        self.chance = random.Random(1)
        lines = {" ".join(line.split()) for line in library_lines()}
        self._lines = sorted(
            line for line in lines if len(line) > 55 and sum(map(str.isalpha, line)) > len(line) * 0.72
        )

    def passage(self) -> str:
        return "\n".join(self.chance.choices(self._lines, k=16))[:800]

    def query(self) -> str:
        return " ".join(keywords(self.chance.choice(self._lines))[:6])

    def drawers(self) -> Iterator[tuple[str, str, str]]:
        while True:
            [wing] = self.chance.choices(list(_WINGS), list(_WINGS.values()))
            yield wing, self.chance.choice(["decisions", "problems", "design", "tests"]), self.passage()


def fill(palace: Palace, corpus: Corpus, count: int) -> None:
    model = OnnxEmbedder(model_files.on_disk(Embedding(), palace.path) or model_files.fetch(Embedding()), Embedding())
    real = [(one.vector, packing.token_bits(one)) for one in model.embed([corpus.passage() for _ in range(200)])]
    for _ in range(10):
        file_in_bulk(palace, islice(corpus.drawers(), count * 9 // 100))
        file_in_bulk(palace, islice(corpus.drawers(), count // 100), kind="note")
    noise = np.random.default_rng(1)
    with palace.store.write() as db:
        embeddings.adopt(db, model.signature)
    waiting = True
    while waiting:
        with palace.store.write() as db:
            waiting = db.execute("SELECT passage FROM unembedded LIMIT 500").fetchall()
            for (passage,) in waiting:
                vector, bits = corpus.chance.choice(real)
                embeddings.save(db, passage, packing.pack(unit(vector + noise.normal(0, 0.03, len(vector)))), bits)
    palace.worker.wake()


def calls(corpus: Corpus) -> dict[str, Callable[[Palace], object]]:
    return {
        "Search, ms": lambda palace: palace.recall(corpus.query(), counted=False),
        "Search in a wing of 1%, ms": lambda palace: palace.recall(corpus.query(), wing="small", counted=False),
        "Search in a wing of 10%, ms": lambda palace: palace.recall(corpus.query(), wing="tenth", counted=False),
        "Search in a room of 25%, ms": lambda palace: palace.recall(corpus.query(), room="design", counted=False),
        "Search since a date, ms": lambda palace: palace.recall(corpus.query(), since="2020", counted=False),
        "`status`, ms": lambda palace: palace.status(),
        "Briefing, ms": lambda palace: palace.briefing("project"),
        "Add, ms": lambda palace: palace.remember(corpus.query() + " and " + corpus.query(), room="design"),
    }


def medians(palaces: list[Palace], call: Callable[[Palace], object]) -> list[float]:
    """Taking turns, so that a busy spell of the machine falls on both."""
    waits: list[list[float]] = [[] for _ in palaces]
    for _ in range(_CALLS):
        for palace, own in zip(palaces, waits, strict=True):
            started = time.perf_counter()
            call(palace)
            own.append((time.perf_counter() - started) * 1000)
    return [median(own) for own in waits]


def report(size: int = 10_000) -> str:
    corpus = Corpus()
    with ExitStack() as stack:
        palaces = [stack.enter_context(scratch_palace()) for _ in range(2)]
        for palace, count in ((palaces[1], size * 10), (palaces[0], size)):
            fill(palace, corpus, count)
        for palace in palaces:
            retrieval.settle(palace)
        files = [[path for path in Path(palace.path).rglob("*") if path.is_file()] for palace in palaces]
        disk = [
            sum(path.stat().st_size for path in own) / 1000 / n for own, n in zip(files, (size, size * 10), strict=True)
        ]
        results = {name: medians(palaces, call) for name, call in calls(corpus).items()}
        results["Disk per 800-character passage, KB"] = disk
        for palace in palaces:
            retrieval.settle(palace)
        file_in_bulk(palaces[0], islice(corpus.drawers(), size // 5))
        palaces[0].worker.wake()
        [busy] = medians(palaces[:1], calls(corpus)["Search, ms"])
        left = palaces[0].status().pending
    rows = [[name, f"{small:.1f}", f"{large:.1f}", f"{large / small:.2f}"] for name, (small, large) in results.items()]
    during = f"During a bulk load, a search of the smaller takes {busy:.1f} ms ({left:,} passages still waiting)."
    return table(["Median", f"{size:,} drawers", f"{size * 10:,} drawers", "Growth"], rows) + "\n\n" + during
