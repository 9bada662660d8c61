"""Keeps what was purged out of the record when a transcript brings it again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mempalace_mcp.store import actions, tombstones
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.work import todos


def lines_of(action: Action) -> list[str]:
    """Return the free text that an action holds."""
    if action.kind == actions.TODOS:
        return [item.text for item in todos.load(action.text)]
    return [action.text, *([action.detail] if action.detail and action.kind == actions.FAILURE else [])]


def without_purged(db: Connection, found: Sequence[Action]) -> Iterator[Action]:
    """Yield the actions that were not purged, without a title or a to-do that repeats what was."""
    gone = tombstones.steps_among(db, (one.key for one in found))
    retold = any(one.kind in (actions.TITLE, actions.TODOS) for one in found)
    lengths = tombstones.quote_lengths(db) if retold else []

    def is_purged(line: str) -> bool:
        return tombstones.holds(db, tombstones.line_mark(line)) or tombstones.is_quoted_in(db, line, lengths)

    for one in found:
        if one.key in gone or (one.kind == actions.TITLE and is_purged(one.text)):
            continue
        if one.kind != actions.TODOS:
            yield one
            continue
        kept = replace(one, text=todos.dump([item for item in todos.load(one.text) if not is_purged(item.text)]))
        if kept != actions.find(db, one.key):
            yield kept
