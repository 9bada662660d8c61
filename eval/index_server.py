"""Search with the index on a Chroma server, embedded, and during an outage: python eval/index_server.py

One palace is filled as eval/scale.py fills it, and copied twice. The server is `chroma run`, on loopback.
"""

import argparse
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import mean

import retrieval
from common import scratch_palace, table
from scale import Corpus, calls, fill, medians

from mempalace_mcp import Palace, home
from mempalace_mcp.store.scope import Scope

sys.path.append(str(Path(__file__).resolve().parent.parent))
from tests.serving import Chroma

_QUERIES, _TOP = 40, 10


def report(size: int = 20_000) -> str:
    corpus = Corpus()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mempalace-eval-")))
        with scratch_palace(worker=False) as source:
            fill(source, corpus, size)
            source.close()
            shutil.copy(source.store.path, scratch / home.DATABASE)
        chroma, stopped = Chroma(scratch / "running"), Chroma(scratch / "stopped")
        stack.callback(chroma.stop)
        stopped.stop()

        palaces: dict[str, Palace] = {}
        fills = []
        for name, url in {"Server": chroma.url, "Embedded": "", "Server down": stopped.url}.items():
            palaces[name] = palace = stack.enter_context(scratch_palace())
            palace.store.close()
            shutil.copy(scratch / home.DATABASE, palace.path)
            palace.settings.update("index", {"url": url})
            palace.settings.update("worker", {"idle_seconds": 3600})
            started = time.perf_counter()
            if url != stopped.url:
                retrieval.settle(palace)
            fills.append("" if url == stopped.url else f"{time.perf_counter() - started:.0f}")

        chosen = {name: call for name, call in calls(corpus).items() if name.startswith(("Search", "Add"))}
        queries = [corpus.query() for _ in range(_QUERIES)]
        nearest = [[set(p.worker.nearest(q, Scope(), 100).passages[:_TOP]) for q in queries] for p in palaces.values()]
        shares = [mean(len(a & b) / _TOP for a, b in zip(own, nearest[-1], strict=True)) for own in nearest]
        rows = [[name, *(f"{ms:.1f}" for ms in medians(list(palaces.values()), call))] for name, call in chosen.items()]
        if [bool(palace.status().problems) for palace in palaces.values()] != [False, False, True]:
            raise SystemExit(f"Not what was meant was measured: {[p.status().problems for p in palaces.values()]}")
        local = (scratch / home.DATABASE).stat().st_size / 1e6
    rows += [[f"Share of the exact nearest {_TOP} found", *shares], ["Filling the index, s", *fills]]
    return table([f"Median, at {size:,} drawers", *palaces], rows) + f"\n\n`palace.db` is {local:,.0f} MB in each case."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drawers", type=int, default=20_000)
    print(report(parser.parse_args().drawers))
