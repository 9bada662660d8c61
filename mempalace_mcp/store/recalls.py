"""Writes the log of recalls, and what remains of those that it has dropped."""

from collections.abc import Iterable

from mempalace_mcp.store.database import Connection, insert
from mempalace_mcp.store.scope import each


def add(db: Connection, **columns: object) -> None:
    insert(db, "recalls", **columns)


def change(db: Connection, recall: int, **columns: object) -> None:
    assignments = ", ".join(f"{name} = ?" for name in columns)
    db.execute(f"UPDATE recalls SET {assignments} WHERE n = ?", [*columns.values(), recall])


def note_session(db: Connection, drawer_ids: Iterable[str], session: str) -> None:
    """Record that a session was handed these drawers."""
    db.execute(
        "INSERT OR IGNORE INTO recalled (drawer, session) SELECT n, ? FROM drawers"
        " WHERE id IN (SELECT value FROM json_each(?))",
        [session, each(drawer_ids)],
    )


def erase_queries(db: Connection) -> None:
    db.execute("UPDATE recalls SET query = NULL WHERE query IS NOT NULL")


def forget_session(db: Connection, session: str) -> None:
    db.execute("UPDATE recalls SET session = NULL WHERE session = ?", [session])
    db.execute("DELETE FROM recalled WHERE session = ?", [session])


def trim(db: Connection, keep: int) -> None:
    """Keep the latest recalls. What is dropped still counts in the scorecard, and against a re-derivation."""
    last = db.execute("SELECT coalesce(max(n), 0) - ? FROM recalls", [keep]).fetchone()
    db.execute(
        "INSERT INTO recall_days (day, source, hit, weak, has_decision, measured, evidence, last_at, recalls)"
        " SELECT substr(at, 1, 10), source, ids != '[]', weak, has_decision, measured,"
        " evidence, at, 1 FROM recalls WHERE n <= ?"
        " ON CONFLICT DO UPDATE SET recalls = recalls + 1, last_at = max(last_at, excluded.last_at)",
        last,
    )
    db.execute(
        "INSERT INTO recall_spans (drawer, first_at, last_at)"
        " SELECT d.n, r.at, r.at FROM recalls r, json_each(r.ids) j"
        " CROSS JOIN drawers d ON d.id = j.value WHERE r.n <= ? ON CONFLICT DO UPDATE"
        " SET first_at = min(first_at, excluded.first_at), last_at = max(last_at, excluded.last_at)",
        last,
    )
    db.execute("DELETE FROM recalls WHERE n <= ?", last)
