"""Reads and writes the record's messages. Drawers of conversation are worked out from them.

`facts` holds, as JSON, the fields of a `Message` that have no column and are not at their defaults.
`text` is text, or its UTF-8 packed with zlib where that is shorter.
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import MISSING, dataclass, fields, replace

from mempalace_mcp.derive import lexicon
from mempalace_mcp.store import drawers, events, sessions
from mempalace_mcp.store.database import Connection, Row, insert
from mempalace_mcp.store.scope import each, visible
from mempalace_mcp.text.message import Message
from mempalace_mcp.text.passages import Span

# The version of a message whose passages are missing or out of date, whatever the rules.
STALE = 0
_FACTS = {one.name: one.default for one in fields(Message) if one.default is not MISSING}
_SELECT = (
    "SELECT m.*, s.key AS session_key, s.client, s.parent, (SELECT path FROM sources WHERE id = m.source) AS path"
    " FROM messages m CROSS JOIN sessions s ON s.id = m.session"
)


@dataclass(frozen=True, kw_only=True)
class Filed:
    """Holds a message, and where it is filed. Of two versions with one key, that with the later clock counts."""

    message: Message
    wing: int = 0
    session: str
    client: str | None = None
    parent: str | None = None
    added_by: str | None = None
    source_file: str | None = None
    run: str | None = None
    undone: bool = False
    # Its place in its session. None puts it last.
    position: int | None = None
    clock: int | None = None
    # The version of the rules that made its passages.
    derived: int = STALE


def select(db: Connection, condition: str, parameters: Sequence[object] = ()) -> Iterator[Filed]:
    """Yield the messages that meet a condition on `m` and its session `s`, which may end with ORDER BY and LIMIT."""
    return map(_filed, db.execute(f"{_SELECT} WHERE {condition}", parameters))


def find(db: Connection, key: str | None) -> Filed | None:
    rows = db.execute(f"{_SELECT} WHERE m.key = ?", [key]).fetchall()
    return _filed(rows[0]) if rows else None


def keys(db: Connection, condition: str, *parameters: object) -> list[str]:
    return [row[0] for row in db.execute(f"SELECT key FROM messages WHERE {condition}", parameters)]


def text_of(db: Connection, key: str) -> str:
    """Return the text that a message's passages were cut from, or nothing if the record lacks it."""
    return found.message.plain if (found := find(db, key)) else ""


def text_if_visible(db: Connection, key: str) -> str:
    """Return a message's text, or nothing if a part of it is hidden from agents."""
    hidden = (
        "SELECT 1 FROM occurrences o CROSS JOIN drawers d ON d.n = o.drawer WHERE o.source_key > ?1 || ':'"
        f" AND o.source_key < ?1 || ';' AND NOT {visible()} AND d.trust_status != '{drawers.OUTDATED}'"
    )
    return "" if db.execute(hidden, [key]).fetchone() else text_of(db, key)


def short_replies(db: Connection, session: int) -> list[Message]:
    """Return what the person said that is too slight for any passage, such as a bare yes or no."""
    bare = (
        "m.session = ? AND m.role = 'human' AND NOT m.undone AND length(m.text) BETWEEN 1 AND 200 AND NOT EXISTS"
        " (SELECT 1 FROM standing WHERE source_key > m.key || ':' AND source_key < m.key || '::') ORDER BY m.position"
    )
    found = (one.message for one in select(db, bare, [session]))
    return [
        one for one in found if not (one.form or one.taken_back) and lexicon.is_filler(one.plain) and not one.purged
    ]


def of(db: Connection, session: int) -> list[Filed]:
    """Return the session's messages that are not undone, in order."""
    return list(select(db, "m.session = ? AND NOT m.undone ORDER BY m.position, m.key", [session]))


def save(db: Connection, one: Filed) -> None:
    """Save a message that is free of secrets. It replaces the one that has its key, and by default takes its place."""
    message = one.message
    session = sessions.touch(db, one.session, one.client, one.wing, message.at)
    if one.parent:
        sessions.set_parent(db, one.session, one.parent)
    before = db.execute("SELECT n, session, position FROM messages WHERE key = ?", [message.key]).fetchone()
    position = before["position"] if one.position is None and before and before["session"] == session else one.position
    if position is None:
        last = "SELECT coalesce(max(position) + 1, 0) FROM messages WHERE session = ?"
        position = db.execute(last, [session]).fetchone()[0]
    if before:
        db.execute("DELETE FROM messages WHERE n = ?", [before["n"]])
    if one.clock is not None:
        events.witness(db, one.clock)
    facts = {name: value for name, default in _FACTS.items() if (value := getattr(message, name)) != default}
    insert(
        db,
        "messages",
        n=before and before["n"],
        key=message.key,
        session=session,
        position=position,
        wing=one.wing,
        role=message.role,
        at=message.at,
        added_by=one.added_by,
        source=_source(db, one.source_file) if one.source_file else None,
        run=one.run,
        undone=one.undone,
        clock=events.tick(db) if one.clock is None else one.clock,
        derived=one.derived,
        facts=json.dumps(facts, separators=(",", ":")) if facts else None,
        text=_packed(message.text),
    )


def revise(db: Connection, one: Filed, message: Message) -> None:
    """Change a message. Its fresh clock has sync send it again."""
    save(db, replace(one, message=message, clock=None))


def set_derived(db: Connection, chosen: Iterable[str], version: int) -> None:
    db.execute("UPDATE messages SET derived = ? WHERE key IN (SELECT value FROM json_each(?))", [version, each(chosen)])


def put_in_order(db: Connection, session: int, ordered: Sequence[str]) -> None:
    """Have those of these messages that the session holds share out their places in this order."""
    places = dict(db.execute("SELECT key, position FROM messages WHERE session = ?", [session]).fetchall())
    held = [key for key in dict.fromkeys(ordered) if key in places]
    for key, position in zip(held, sorted(places[key] for key in held), strict=True):
        if places[key] != position:
            db.execute("UPDATE messages SET position = ?, clock = ? WHERE key = ?", [position, events.tick(db), key])


def date_back(db: Connection, session: int, limit: str, at: str) -> None:
    late = "UPDATE messages SET at = ?, clock = ? WHERE session = ? AND at > ?"
    db.execute(late, [at, events.tick(db), session, limit])


def undo(db: Connection, run: str) -> None:
    if db.execute("SELECT 1 FROM messages WHERE run = ? AND NOT undone", [run]).fetchone():
        db.execute("UPDATE messages SET undone = 1, clock = ? WHERE run = ? AND NOT undone", [events.tick(db), run])


def set_run(db: Connection, key: str, clock: int, run: str) -> None:
    """Note which run filed this version of a message."""
    db.execute("UPDATE messages SET run = ? WHERE key = ? AND clock = ?", [run, key, clock])


def move(db: Connection, wing: int, new_wing: int) -> None:
    db.execute("UPDATE messages SET wing = ? WHERE wing = ?", [new_wing, wing])


def erase(db: Connection, chosen: Iterable[str]) -> set[int]:
    """Delete messages, and return the wings that they were in."""
    gone = "DELETE FROM messages WHERE key IN (SELECT value FROM json_each(?)) RETURNING wing"
    return {row[0] for row in db.execute(gone, [each(chosen)]).fetchall()}


def erase_unused_sources(db: Connection) -> None:
    db.execute("DELETE FROM sources WHERE id NOT IN (SELECT source FROM messages WHERE source IS NOT NULL)")


def _source(db: Connection, path: str) -> int:
    known = db.execute("SELECT id FROM sources WHERE path = ?", [path]).fetchone()
    return known[0] if known else insert(db, "sources", path=path)


def _packed(text: str) -> str | bytes:
    """Its passages hold most of the text again, so packing keeps the record from doubling the palace."""
    packed = zlib.compress(whole := text.encode())
    return packed if len(packed) < len(whole) else text


def _filed(row: Row) -> Filed:
    text = row["text"] if isinstance(row["text"], str) else zlib.decompress(row["text"]).decode()
    facts = json.loads(row["facts"] or "{}")
    facts |= {name: tuple(Span(*span) for span in value) for name, value in facts.items() if isinstance(value, list)}
    return Filed(
        message=Message(row["key"], row["role"], text, row["at"], **facts),
        session=row["session_key"],
        source_file=row["path"],
        undone=bool(row["undone"]),
        **{name: row[name] for name in ("wing", "client", "parent", "added_by", "run", "position", "clock", "derived")},
    )
