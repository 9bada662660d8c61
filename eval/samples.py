"""Draws a seeded sample from the untuned sessions of each history, as JSON Lines, for a reviewing model to label.

python -m eval.samples KIND --data DATA --copies COPIES --work WORK [--only NAME...] [--seed 1] [--size 50]
"""

import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from eval import history, unasked
from eval.history import History
from mempalace_mcp.store import drawers
from mempalace_mcp.work import listing

Pool = list[dict[str, Any]]


def said(kind: str, loaded: History) -> Pool:
    # The first tenth of the sessions have hardly any past to be told of.
    judged = {one.name for one in loaded.untuned[len(loaded.untuned) // 10 :]}
    return [one._asdict() for one in unasked.occasions(loaded, (kind,)) if one.text and one.session in judged]


def titles(loaded: History) -> Pool:
    names = {one.id: one.name for one in loaded.untuned}
    with loaded.palace() as palace, palace.store.read() as db:
        stories = listing.stories(db, listing.newest(db, listing.Filter()))
        return [{"session": names[one.session.key], "title": one.title} for one in stories if one.session.key in names]


def memories(room: str, loaded: History) -> Pool:
    paths = {one.path.name for one in loaded.untuned}
    with loaded.palace() as palace, palace.store.read() as db:
        found = drawers.select(db, "d.kind = 'extracted'")
    return [
        {"by": "agent" if one.is_hearsay else "person", "text": one.text}
        for one in found
        if one.room_name == room and Path(str(one.source_file)).name in paths
    ]


def stale(loaded: History) -> Pool:
    """Anchor each memory at the code of its day, and return those that are flagged at the history's last commit."""
    paths = {one.path.name for one in loaded.untuned}
    with loaded.scratch_copy() as palace:
        palace.staleness.catch_up()
        flagged = [(flag, palace.get(flag.id)) for flag in palace.staleness.check().memories]
    return [
        {"date": flag.date, "stale": flag.stale, "text": one.text}
        for flag, one in flagged
        if Path(str(one.source_file)).name in paths
    ]


POOLS: dict[str, Callable[[History], Pool]] = {
    **{kind: partial(said, kind) for kind in unasked.KINDS if kind != "briefing"},
    **{room: partial(memories, room) for room in ("decisions", "problems", "preferences")},
    "titles": titles,
    "stale": stale,
}


def draw(kind: str, loaded: History, seed: int, size: int) -> list[str]:
    pool = POOLS[kind](loaded)
    lines = sorted(json.dumps({"history": loaded.name, "of": len(pool), **row}, default=str) for row in pool)
    return random.Random(seed).sample(lines, min(size, len(lines)))


if __name__ == "__main__":
    command = history.arguments(__doc__)
    command.add_argument("kind", choices=POOLS)
    command.add_argument("--seed", type=int, default=1)
    command.add_argument("--size", type=int, default=50)
    given = command.parse_args()
    for chosen in history.chosen(given):
        for line in draw(given.kind, chosen, given.seed, given.size):
            print(line)
