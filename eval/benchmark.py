"""Identifier look-ups and changed decisions, with no outside data: python eval/benchmark.py

The haystack is the running Python's own library. The needles are seeded, and every needle has near misses.
"""

import argparse
import random
import statistics
import sysconfig
import uuid
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import retrieval
from common import file_in_bulk, scratch_palace, table
from retrieval import Question

from mempalace_mcp import Palace
from mempalace_mcp.text import passages

LIMIT = 5
_WORDS = "ledger invoice cache shard token queue parser bundle cursor socket tenant replica schema upload report quota"
_NOTES = (
    "The nightly job failed at {} and had to be run again.",
    "We traced the slow start to {}, after a long afternoon.",
    "Remember to check {} before the next release.",
    "Nobody owns {} any more, so ask before touching it.",
)
_ASKING = ("{}", "{}", "what do we know about {}?", "problem with {}")
_SUBJECTS = "orders payments search thumbnails invoices sessions analytics exports emails audits"
_CHOICES = "PostgreSQL SQLite MongoDB Redis DynamoDB Cassandra"
_TEAMS = "Falcon Birch Harbour Indigo Summit Willow"
_CHANGES = {
    "a changed number": (
        ("The {s} worker has a timeout of {n} seconds.", "Raised the {s} worker timeout to {n} seconds."),
        ("what is the timeout for the {s} worker?", "{s} timeout"),
    ),
    "a changed choice": (
        ("We use {c} for {s}.", "Switched {s} to {c}.", "We decided to store {s} in {c} because it is cheaper."),
        ("which database do we use for {s}?", "where are {s} stored?"),
    ),
    "a changed state, in free wording": (
        ("The {s} dashboard belongs to team {t}.", "Team {t} looks after the {s} dashboard these days."),
        ("who owns the {s} dashboard?", "{s} dashboard team"),
    ),
}


def library_passages() -> Iterator[tuple[str, str]]:
    """Each with its module's name, without repeats."""
    seen = set()
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        text = path.read_text(encoding="utf-8", errors="replace")
        for span in passages.cut(text):
            if (passage := span.of(text)) not in seen:
                seen.add(passage)
                yield path.stem, passage


def _families(chance: random.Random) -> dict[str, Callable[[], list[tuple[str, str]]]]:
    """Each makes (as written, as asked for) pairs that differ as little as real ones do."""

    def name(joint: str = "_") -> str:
        return joint.join(chance.sample(_WORDS.split(), 3))

    def digest() -> str:
        return chance.randbytes(20).hex()

    def near(stem: str, *endings: str) -> list[tuple[str, str]]:
        return [(stem + ending, stem + ending) for ending in endings]

    return {
        "hash": lambda: near(digest()[:-1], "a", "b"),
        "hash prefix": lambda: [(whole, whole[:7]) for whole in (digest(), digest())],
        "UUID": lambda: near(str(uuid.UUID(int=chance.getrandbits(128)))[:-1], "1", "2"),
        "snake_case": lambda: near(name(), "", "s"),
        "camelCase": lambda: near("get" + name(" ").title().replace(" ", ""), "", "Id"),
        "dotted name": lambda: near(name("."), ".load", ".loads"),
        "path": lambda: near(f"src/{name('/')}", ".yml", ".yaml"),
        "file in a path": lambda: [(f"lib/core/{stem}.py:42", f"{stem}.py") for stem in (name(), name())],
        "flag": lambda: near("--" + name("-"), "", "-dir"),
        "error code": lambda: near(f"E{chance.randrange(100, 999)}", "1", "7"),
        "version": lambda: near(f"{chance.randrange(4, 40)}.{chance.randrange(40)}.", "1", "11"),
        "host": lambda: near(f"{name('-')}-0", "1.internal", "2.internal"),
        "quoted phrase": lambda: [(words, f'"{words}"') for words in (f"{name(' ')} stalled", f"{name(' ')} denied")],
    }


def _needles(palace: Palace, chance: random.Random, count: int) -> list[Question]:
    questions, used = [], set()
    families = _families(chance)
    while len(questions) < count:
        for kind, make in families.items():
            template, family = chance.choice(_NOTES), make()
            if used.isdisjoint(family):
                used.update(family)
                for written, asked in family:
                    drawer = {palace.remember(template.format(written), room="notes").drawer_id}
                    text = chance.choice(_ASKING).format(asked)
                    questions.append(Question(text, kind, lambda hit, drawer=drawer: drawer & {hit.drawer_id}))
    return questions


def _changes(palace: Palace, chance: random.Random) -> list[Question]:
    """Three dated versions of each statement, filed out of order. Only the newest counts as the answer."""
    questions = []
    for kind, (templates, askings) in _CHANGES.items():
        for subject in _SUBJECTS.split():
            values = zip(
                chance.sample(range(5, 99), 3),
                *(chance.sample(names.split(), 3) for names in (_CHOICES, _TEAMS)),
                strict=True,
            )
            versions = [chance.choice(templates).format(s=subject, n=n, c=c, t=t) for n, c, t in values]
            ids = {
                month: palace.remember(versions[month], room="decisions", recorded_at=f"2025-0{month + 1}").drawer_id
                for month in chance.sample(range(3), 3)
            }
            for asking in askings:
                questions.append(
                    Question(asking.format(s=subject), kind, lambda hit, new=ids[2]: {new} & {hit.drawer_id})
                )
    return questions


def report(size: int = 4344, queries: int = 260, seed: int = 1) -> str:
    chance = random.Random(seed)
    with scratch_palace() as palace:
        file_in_bulk(palace, (("project", module, text) for module, text in islice(library_passages(), size)))
        needles, changes = _needles(palace, chance, queries), _changes(palace, chance)
        found = retrieval.run(iter([(palace, needles)]), LIMIT)
        leading = retrieval.run(iter([(palace, changes)]), LIMIT)
        drawers = palace.status().total_drawers
    rows = [
        [kind, len(changes) // len(_CHANGES)]
        + [statistics.mean(float(o.rank == 1) for o in leading[arm] if o.question.kind == kind) for arm in leading]
        for kind in _CHANGES
    ]
    newest = table(["Newest first", "Questions", *leading], rows)
    return f"{drawers:,} drawers, seed {seed}.\n\n{retrieval.report(found, LIMIT)}\n\n{newest}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drawers", type=int, default=4344)
    parser.add_argument("--queries", type=int, default=260)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print(report(options.drawers, options.queries, options.seed))
