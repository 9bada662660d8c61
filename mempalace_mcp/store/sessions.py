"""Reads and writes the rows of sessions, which are conversations with an agent."""

from dataclasses import dataclass

from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import validate


@dataclass(frozen=True)
class SessionRow:
    id: int
    key: str
    client: str | None
    wing: int
    parent: str | None
    active_at: str
    ended: str | None


# The key of a connection that stands in for the session of a client which reveals none starts with this.
CONNECTION = "mcp-"
COLUMNS = ", ".join(SessionRow.__annotations__)


def find(db: Connection, key: str) -> SessionRow | None:
    row = db.execute(f"SELECT {COLUMNS} FROM sessions WHERE key = ?", [key]).fetchone()
    return SessionRow(**row) if row else None


def latest(db: Connection, wing: int, limit: int) -> list[SessionRow]:
    rows = db.execute(f"SELECT {COLUMNS} FROM sessions WHERE wing = ? ORDER BY active_at DESC LIMIT ?", [wing, limit])
    return [SessionRow(**row) for row in rows]


def touch(db: Connection, key: str, client: str | None, wing: int, at: str) -> int:
    db.execute(
        "INSERT INTO sessions (key, client, wing, active_at) VALUES (?, ?, ?, ?) ON CONFLICT (key) DO UPDATE"
        " SET client = coalesce(client, excluded.client), active_at = max(active_at, excluded.active_at)",
        [key, client, wing, at],
    )
    return int(db.execute("SELECT id FROM sessions WHERE key = ?", [key]).fetchone()[0])


def next_position(db: Connection, session: int) -> int:
    last = db.execute("SELECT max(position) FROM occurrences WHERE session = ?", [session]).fetchone()[0]
    return 0 if last is None else int(last) + 1


def set_parent(db: Connection, key: str, parent: str) -> None:
    db.execute(
        "UPDATE sessions SET parent = ?2 WHERE key = ?1 AND key != ?2"
        " AND NOT EXISTS (SELECT 1 FROM sessions WHERE key = ?2 AND parent = ?1)",
        [key, parent],
    )


def set_active(db: Connection, session: int, at: str) -> None:
    db.execute("UPDATE sessions SET active_at = ? WHERE id = ?", [at, session])


def set_read_here(db: Connection, session: int) -> None:
    db.execute("UPDATE sessions SET read_here = 1 WHERE id = ?", [session])


def set_transcript(db: Connection, key: str, path: str | None) -> None:
    db.execute("UPDATE sessions SET transcript = ? WHERE key = ?", [path, key])


def transcripts(db: Connection, wing: int, limit: int) -> list[str]:
    """List the transcripts of the latest sessions that have started here and have not ended."""
    running = "SELECT transcript FROM sessions WHERE wing = ? AND transcript != '' ORDER BY active_at DESC LIMIT ?"
    return [row[0] for row in db.execute(running, [wing, limit])]


def set_ended(db: Connection, key: str, reason: str | None) -> None:
    db.execute("UPDATE sessions SET ended = ? WHERE key = ?", [reason, key])


def move_if_undone(db: Connection, key: str | None, wing: int) -> None:
    """Let a session that was mined into the wrong wing, and undone, follow its speech to the right one."""
    db.execute(
        "UPDATE sessions SET wing = ?2 WHERE key = ?1 AND wing != ?2"
        " AND (EXISTS (SELECT 1 FROM occurrences WHERE session = sessions.id)"
        " OR (SELECT min(withdrawn) FROM actions WHERE session = sessions.id))"
        " AND NOT EXISTS (SELECT 1 FROM standing WHERE session = sessions.id)",
        [key, wing],
    )


def with_forks(db: Connection, session: int) -> list[int]:
    """List the session, its forks, and theirs."""
    family = (
        "WITH RECURSIVE family (id, key) AS (SELECT id, key FROM sessions WHERE id = ?1"
        " UNION SELECT s.id, s.key FROM family f JOIN sessions s ON s.parent = f.key) SELECT id FROM family"
    )
    return [row[0] for row in db.execute(family, [session])]


def erase_if_empty(db: Connection, session: int) -> None:
    held = (f"NOT EXISTS (SELECT 1 FROM {one} WHERE session = ?1)" for one in ("occurrences", "actions", "messages"))
    db.execute(f"DELETE FROM sessions WHERE id = ?1 AND {' AND '.join(held)}", [session])


def erase_in(db: Connection, wing: int) -> list[str]:
    """Erase the wing's sessions, and return their keys."""
    return [row[0] for row in db.execute("DELETE FROM sessions WHERE wing = ? RETURNING key", [wing]).fetchall()]


def move(db: Connection, key: str, wing: int) -> None:
    db.execute("UPDATE sessions SET wing = ? WHERE key = ?", [wing, key])


def move_all(db: Connection, source: int, target: int) -> None:
    db.execute("UPDATE sessions SET wing = ? WHERE wing = ?", [target, source])


def by_id(db: Connection, session: int) -> SessionRow:
    return SessionRow(**db.execute(f"SELECT {COLUMNS} FROM sessions WHERE id = ?", [session]).fetchone())


def require(db: Connection, session_id: object, field: str = "session_id") -> SessionRow:
    """Return the session that has this id, or the only one whose id starts so. Raises NotFound or InvalidInput."""
    wanted = validate.name(field, session_id)
    starting = f"SELECT {COLUMNS} FROM sessions WHERE key >= ?1 AND key < ?1 || char(1114111) ORDER BY key LIMIT 4"
    found = [SessionRow(**row) for row in db.execute(starting, [wanted])]
    if not found:
        raise NotFound(f"There is no session {wanted!r}. 'mempalace sessions' lists them.")
    if len(found) > 1 and found[0].key != wanted:
        some = ", ".join(one.key for one in found)
        raise InvalidInput(f"Several sessions' ids start with {wanted!r}, such as {some}. Give more of it.")
    return found[0]
