"""Keeps out the commits that were purged, that repeat what was, or that may repeat a private span."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from mempalace_mcp.commits import table
from mempalace_mcp.commits.table import Commit
from mempalace_mcp.store import actions, tombstones
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import passages, times
from mempalace_mcp.text.identifiers import SHORTEST_HASH
from mempalace_mcp.text.secrets import repeats

# A session's work may be committed this long after it.
_AFTERWARDS = timedelta(days=7)


def purged(db: Connection, found: Iterable[Commit]) -> Iterator[Commit]:
    if tombstones.are_none(db):
        return
    lengths = tombstones.quote_lengths(db)
    for one in found:
        marks = [tombstones.step_mark(one.id), _hash_mark(one.sha), _rebase_mark(one)]
        marks += map(_subject_mark, filter(None, one.message.split("\n")))
        marks += (tombstones.text_mark(span.of(one.message)) for span in passages.cut(one.message))
        if tombstones.holds_any(db, marks) or (lengths and tombstones.is_quoted_in(db, one.message, lengths)):
            yield one


def private_periods(db: Connection, wing: int) -> list[tuple[str, str]]:
    """Return when the person's commits may repeat a private span. Nothing that is stored can tell which do."""
    rows = db.execute(
        "SELECT (SELECT min(at) FROM messages WHERE session = s.id), s.active_at FROM sessions s"
        " WHERE s.id IN (SELECT session FROM messages WHERE wing = ? AND instr(text, ?))",
        [wing, repeats.MARK],
    )
    # Git counts whole seconds.
    return [(first[:19], times.stamp(times.moment(last) + _AFTERWARDS)) for first, last in rows]


def mark_actions(db: Connection, keys: Iterable[str]) -> None:
    """Mark the commits that these actions record, before the actions are purged."""
    for one in (actions.find(db, key) for key in keys):
        if one and one.kind == actions.COMMIT:
            tombstones.add(db, [_subject_mark(one.text), _hash_mark(one.name) if one.name else ""])


def mark_wing(db: Connection, wing: int) -> None:
    """Mark all that was read of a wing that is being purged, so that only later commits come back with its project."""
    tombstones.add(db, map(_rebase_mark, table.select(db, "wing = ? AND message != ''", wing)))


def apply(db: Connection) -> None:
    """Take the text from every commit that a purge has reached."""
    found = list(purged(db, table.select(db, "message != ''")))
    tombstones.add(db, map(_rebase_mark, found))
    table.withhold(db, (one.n for one in found))


def _hash_mark(sha: str) -> str:
    return f"c:{sha[:SHORTEST_HASH]}"


def _rebase_mark(one: Commit) -> str:
    """Return a mark of what a rebase leaves as it was."""
    return "c:" + tombstones.text_mark(f"{one.at} {one.subject}")[:16]


def _subject_mark(line: str) -> str:
    return "c:" + tombstones.text_mark(table.as_subject(line))[:16]
