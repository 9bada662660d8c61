"""Loads the passages worth rescoring, to hold what the legs and the model say of each."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import Scope, each

REACH = 2
_SHORT = 150
# The kinds of drawer that are cut from a conversation.
SPEECH = ("conversation", "extracted")


@dataclass(slots=True)
class Candidate:
    passage: int
    drawer: int
    start: int
    stop: int
    kind: str
    added_by: str | None
    session: int | None
    position: int | None
    recorded_at: str
    confidence: float
    text: str
    # Of a mined passage; otherwise empty.
    path: str
    origin: str
    form: str
    room: str
    # Whether it goes on from an earlier passage of the same message.
    continues: bool
    # The rest is evidence. Each is 0 where there is none.
    cosine: float | None = None
    fused: float = 0.0
    exact: float = 0.0
    # For each of the query's words, how well the passage's closest word matches it.
    matches: list[float] = field(default_factory=list)
    # The candidates said just before and after it, by distance; earlier is negative.
    around: dict[int, "Candidate"] = field(default_factory=dict)


def is_short_question(text: str) -> bool:
    return len(text) <= _SHORT and text.endswith(("?", "？"))


def load(db: Connection, passages: Iterable[int]) -> dict[int, Candidate]:
    rows = db.execute(
        "SELECT p.id, p.drawer, p.start, p.stop, d.kind, d.added_by, d.session, d.position, d.recorded_at,"
        " d.confidence, substr(t.text, p.start + 1, p.stop - p.start),"
        " CASE d.kind WHEN 'file' THEN coalesce(d.source_file, '') ELSE '' END, d.origin, d.form, r.name,"
        " EXISTS (SELECT 1 FROM occurrences o WHERE o.session = d.session AND o.position = d.position - 1"
        " AND o.recorded_at = d.recorded_at AND o.origin = d.origin) FROM json_each(?) j"
        " CROSS JOIN passages p ON p.id = j.value CROSS JOIN drawers d ON d.n = p.drawer"
        " CROSS JOIN texts t ON t.drawer = d.n CROSS JOIN rooms r ON r.id = d.room",
        [each(passages)],
    )
    found = {row[0]: Candidate(*row) for row in rows}
    spoken = {(one.session, one.position): one for one in reversed(found.values()) if one.session is not None}
    steps = [step for step in range(-REACH, REACH + 1) if step]
    for one in found.values():
        if one.session is not None and one.position is not None:
            one.around = {step: near for step in steps if (near := spoken.get((one.session, one.position + step)))}
    return found


def neighbours(db: Connection, passages: Iterable[int], scope: Scope, reach: int) -> list[int]:
    """Return the opening passages of what was said within `reach` turns of these."""
    condition, parameters = scope.where()
    rows = db.execute(
        "SELECT (SELECT min(id) FROM passages WHERE drawer = d.n) FROM json_each(?) j"
        " CROSS JOIN passages p ON p.id = j.value CROSS JOIN drawers own ON own.n = p.drawer"
        " CROSS JOIN occurrences near ON near.session = own.session"
        " AND near.position BETWEEN own.position - ? AND own.position + ? AND near.drawer != own.n"
        f" CROSS JOIN drawers d ON d.n = near.drawer WHERE {condition}",
        [each(passages), reach, reach, *parameters],
    )
    return [row[0] for row in rows]


def owners(db: Connection, passages: Iterable[int]) -> dict[int, int]:
    """Return each passage's drawer."""
    return dict(
        db.execute(
            "SELECT id, drawer FROM passages WHERE id IN (SELECT value FROM json_each(?))", [each(passages)]
        ).fetchall()
    )
