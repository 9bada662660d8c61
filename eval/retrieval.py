"""Asks a palace questions, by each leg alone and by the full search, and scores the answers."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from eval.common import share, table
from mempalace_mcp import Palace
from mempalace_mcp.search import candidates, fusion, legs
from mempalace_mcp.search.query import parse
from mempalace_mcp.server.replies import render
from mempalace_mcp.store import drawers
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text import times

ARMS = ("vector only", "keyword only", "plain RRF", "full search")
_DEPTH = 100


class Shown(NamedTuple):
    drawer_id: str
    text: str


@dataclass(frozen=True)
class Question:
    """Holds a question. `finds` gives the evidence in a hit, of `needed` pieces; with none, it has no answer."""

    text: str
    kind: str
    finds: Callable[[Shown], set[str]]
    needed: int = 1


@dataclass
class Outcome:
    question: Question
    evidence: list[set[str]]
    weak: bool = False
    reply_bytes: int = 0
    rank: int | None = field(init=False)

    def __post_init__(self) -> None:
        self.rank = next((rank for rank, found in enumerate(self.evidence, start=1) if found), None)

    @property
    def recall(self) -> float:
        return len(set().union(*self.evidence)) / self.question.needed


Suite = Iterator[tuple[Palace, list[Question]]]


def run(suite: Suite, limit: int, arms: Iterable[str] = ARMS) -> dict[str, list[Outcome]]:
    outcomes = defaultdict(list)
    for palace, questions in suite:
        settle(palace)
        for arm in arms:
            outcomes[arm] += [ask(palace, question, arm, limit) for question in questions]
    return outcomes


def settle(palace: Palace) -> None:
    """Wait until every passage is embedded and in Chroma, so that it is Chroma that is measured."""
    palace.wait_until_indexed()
    with palace.store.read() as db:
        vectors = db.execute("SELECT count(*) FROM vectors").fetchone()[0]
    deadline = time.monotonic() + 30 + vectors / 100
    while palace.settings().worker.enabled and (palace.worker.health() or {}).get("indexed", 0) < vectors:
        if time.monotonic() > deadline:
            raise SystemExit(f"The index did not catch up: {palace.status().problems}")
        palace.worker.wake()
        time.sleep(0.2)


def ask(palace: Palace, question: Question, arm: str, limit: int) -> Outcome:
    if arm == "full search":
        found = palace.recall(question.text, limit=limit, counted=False)
        evidence = [question.finds(Shown(hit.id, hit.text)) for hit in found.results]
        return Outcome(question, evidence, found.weak or not found.results, len(render(found, "").encode()))
    shown = _by_legs(palace, question.text, arm, limit)
    return Outcome(question, [question.finds(hit) for hit in shown])


def _by_legs(palace: Palace, text: str, arm: str, limit: int) -> list[Shown]:
    rankings: list[Iterable[int]] = []
    if arm != "keyword only":
        rankings.append(palace.worker.nearest(text, Scope(), _DEPTH).passages)
    with palace.store.read() as db:
        if arm != "vector only":
            rankings.append(legs.keyword(db, parse(text, times.now()), Scope(), _DEPTH))
        order = list(fusion.fuse(((ranking, 1.0) for ranking in rankings), k=60))[: limit * 4]
        passages = candidates.load(db, order)
        best = {}
        for one in (passages[passage] for passage in order):
            best.setdefault(one.drawer, one)
        stored = drawers.by_number(db, list(best)[:limit])
    return [Shown(stored[number].id, best[number].text) for number in list(best)[:limit]]


def wilson(successes: int, trials: int, z: float = 1.96) -> float:
    """Return the lower bound of the 95% interval."""
    p = successes / trials
    spread = z * math.sqrt(p * (1 - p) / trials + z * z / (4 * trials * trials))
    return (p + z * z / (2 * trials) - spread) / (1 + z * z / trials)


def report(outcomes: dict[str, list[Outcome]], limit: int) -> str:
    """Tabulate each arm over all answerable questions, then the full search by kind of question."""
    answerable = {arm: [one for one in found if one.question.needed] for arm, found in outcomes.items()}
    rows = [_row(arm, found) for arm, found in answerable.items()]
    full = answerable["full search"]
    kinds = sorted({one.question.kind for one in full})
    rows += [_row(f"full: {kind}", [one for one in full if one.question.kind == kind]) for kind in kinds]
    header = ["Search", "Questions", f"Recall@{limit}", "MRR", "hit@1", f"hit@{limit}", "Its lower bound"]
    return table(header, rows)


def _row(name: str, found: list[Outcome]) -> list[object]:
    hits = sum(one.rank is not None for one in found)
    return [
        name,
        len(found),
        statistics.mean(one.recall for one in found),
        statistics.mean(1 / one.rank if one.rank else 0.0 for one in found),
        share(sum(one.rank == 1 for one in found), len(found)),
        share(hits, len(found)),
        wilson(hits, len(found)),
    ]
