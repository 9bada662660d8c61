"""Measures the repository's commits in search: on real histories, and on a made repository of many commits.

    python -m eval.since_then --data DATA --copies COPIES --work WORK [--only NAME...] [--entries]
    python -m eval.since_then --made 100000

`--entries` prints each `since_then` entry under its hit, to be judged by reading.
"""

import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from eval import history
from eval.common import folded, git, part, scratch_palace, table
from mempalace_mcp import Palace, projects
from mempalace_mcp.commits import reading
from mempalace_mcp.models import Recall


def read_commits(palace: Palace, tree: Path) -> None:
    reading.refresh(palace.store, palace.settings(), projects.identify(tree), reading.BULK)


def is_present(label: dict[str, Any], reply: Recall) -> bool:
    """Say whether the present answer leads, or is in the first hit's `since_then`."""
    shown = folded(" ".join(text for hit in reply.results[:1] for text in (hit.id, hit.text, *hit.since_then)))
    spans = [*label["evidence"], *label.get("commit_evidence", ()), label.get("commit", "")[:8]]
    return any(span and folded(span) in shown for span in spans)


def scores(asked: list[tuple[dict[str, Any], Recall]], entries: bool) -> dict[str, object]:
    for label, hit in ((label, hit) for label, reply in asked for hit in reply.results if hit.since_then and entries):
        print(
            label["query"], f"  {hit.date} {folded(hit.text)[:300]}", *(f"    > {e}" for e in hit.since_then), sep="\n"
        )
    changed = [(label, is_present(label, reply)) for label, reply in asked if label["type"] == "changed"]
    return {
        "The present answer leads, or is in the first hit's `since_then`": part([one for _, one in changed]),
        "Of those that only a commit answers": part([one for label, one in changed if label.get("commit")]),
        "Replies with a `since_then`": part([any(hit.since_then for hit in reply.results) for _, reply in asked]),
        "Replies with a commit from git": part(
            [any(hit.id.startswith("commit_") for hit in reply.results) for _, reply in asked]
        ),
    }


def measure(loaded: history.History, entries: bool = False) -> dict[str, object]:
    if not (labels := loaded.labels("recall")):
        return {}
    with loaded.scratch_copy(embedded=True) as palace:
        read_commits(palace, loaded.tree)
        return scores([(one, palace.recall(one["query"], counted=False)) for one in labels], entries)


class Made:
    """Writes commits into a new repository. Their words are as unevenly common as a language's."""

    def __init__(self, tree: Path) -> None:
        self.tree, self._chance, self._count = tree, random.Random(1), 0
        self._words = ["".join(self._chance.choices("bcdfgklmnprtvaeiou", k=7)) for _ in range(20_000)]
        self._weights = list(accumulate(1 / rank for rank in range(20, len(self._words) + 20)))
        git(tree, "init", "--quiet", "-b", "main")

    def text(self, length: int) -> str:
        return " ".join(self._chance.choices(self._words, cum_weights=self._weights, k=length))

    def add(self, count: int) -> None:
        with tempfile.TemporaryFile("w+", encoding="ascii") as stream:
            for n in range(self._count, self._count + count):
                message, path = f"{self.text(7)}\n\n{self.text(self._chance.randrange(80))}", f"f{n % 7}.py"
                stream.write(
                    f"commit refs/heads/main\ncommitter Dev <dev@example.com> {1_500_000_000 + n * 600} +0000\n"
                )
                stream.write(f"data {len(message)}\n{message}\n" + "from refs/heads/main^0\n" * (0 < n == self._count))
                stream.write(f"M 644 inline {path}\ndata 1\n{n % 2}\n")
            stream.seek(0)
            subprocess.run(
                ["git", "-C", self.tree, "-c", "pack.compression=0", "fast-import", "--quiet", "--depth=0"],
                stdin=stream,
                check=True,
            )
        self._count += count


def _cpu(work: Callable[[], object]) -> float:
    """Return the milliseconds of CPU that it takes here and in git."""

    def used() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    before = used()
    work()
    return (used() - before) * 1000


def at_scale(count: int) -> Iterator[tuple[str, object]]:
    with tempfile.TemporaryDirectory() as folder:
        (made := Made(Path(folder))).add(count)
        queries = [made.text(5) for _ in range(60)]
        for limit in (10_000, 0, count):
            with scratch_palace(worker=False, project=made.tree) as palace:
                palace.settings.update("capture", {"commits": limit})
                palace.remember("The palace has one note.")
                project, name = projects.identify(made.tree), f"`commits = {limit}`"

                def read() -> None:
                    reading.refresh(palace.store, palace.settings(), project, reading.BULK)  # noqa: B023

                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
                yield f"{name}: first read, ms of CPU", round(_cpu(read))
                yield (
                    f"{name}: growth of peak memory, MB",
                    (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) >> 10,
                )
                yield f"{name}: database, MB", palace.store.path.stat().st_size >> 20
                made.add(20)
                yield f"{name}: reading 20 more, ms of CPU", round(_cpu(read))
                taken = [_cpu(lambda one=one: palace.recall(one, counted=False)) for one in queries]
                yield f"{name}: median search, ms of CPU", statistics.median(taken)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--made"]:
        print(table(["Measure", "Result"], at_scale(int(sys.argv[2]))))
    else:
        command = history.arguments(__doc__)
        command.add_argument("--entries", action="store_true")
        for one in history.chosen(options := command.parse_args()):
            print(table(["Measure", one.name], measure(one, options.entries).items()))
