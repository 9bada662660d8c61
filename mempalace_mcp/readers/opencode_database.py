"""Fetch the sessions in OpenCode's database. Each has a path that goes on past the file's name: `opencode.db/ID`."""

import io
import json
import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from mempalace_mcp.errors import SourceError
from mempalace_mcp.readers import databases
from mempalace_mcp.readers.turns import Record, as_dict, from_json

MAX_SESSION = 256 << 20

_NAME = re.compile(r"opencode[\w.-]*\.db")
_ID = re.compile(r"ses_[\w-]{1,200}")
# All else is left out, since OpenCode changes it later, and a line that changed would mean reading from the start.
_OF_MESSAGE = ("role", "time", "mode")
_OF_PART = ("type", "text", "synthetic", "ignored", "tool", "callID")
_OF_RESULT = ("exit", "answers")
_TREE = (
    "WITH RECURSIVE tree (id) AS (SELECT ? UNION SELECT s.{0} FROM session s JOIN tree ON s.{1} = tree.id)"
    " SELECT id FROM session WHERE id IN tree"
)


def is_one(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name)) and path.is_file()


def at(place: Path) -> list[Path]:
    """List the databases in a folder, or the one that is named."""
    return [path for path in (place, *sorted(place.glob("opencode*.db"))) if is_one(path)]


def holds(path: Path) -> bool:
    """Say whether the path names a session in a database."""
    return bool(_ID.fullmatch(path.name)) and os.path.isfile(path.parent)


def sessions(database: Path, since: datetime | None = None) -> list[Path]:
    """List the sessions, oldest first: all, or those with a message since a time. Raises SourceError."""
    in_seconds = "iif(time_created > 1e11, time_created / 1e3, time_created)"
    lately = f"WHERE id IN (SELECT session_id FROM message WHERE {in_seconds} >= ? + 0)" if since else ""
    start = [str(since.timestamp())] if since else []
    return _listed(database, f"SELECT id FROM session {lately} ORDER BY time_created, id", *start)


def last_active(session: Path) -> object:
    """Return the time of a session's last message, as it is stored. Raises SourceError."""
    latest = "SELECT max(time_created) FROM message WHERE session_id = ?"
    return databases.read(session.parent, lambda db: db.execute(latest, [session.name]).fetchone()[0])


def subagents(session: Path) -> list[Path]:
    return [one for one in _listed(session.parent, _TREE.format("id", "parent_id"), session.name) if one != session]


def as_lines(session: Path) -> io.BytesIO:
    """Return a session as JSON Lines: a header, and then each message, as `opencode export` has them."""

    def write(db: sqlite3.Connection) -> io.BytesIO:
        lines = io.BytesIO()
        for record in _records(db, session.name):
            if lines.tell() + lines.write(json.dumps(record).encode() + b"\n") > MAX_SESSION:
                raise SourceError(f"{session} was not read: it is past the limit of {MAX_SESSION >> 20} MB.")
        lines.seek(0)
        return lines

    return databases.read(session.parent, write)


def _listed(database: Path, query: str, *values: str) -> list[Path]:
    rows = databases.read(database, lambda db: db.execute(query, values).fetchall())
    return [database / key for (key,) in rows if isinstance(key, str) and _ID.fullmatch(key)]


def _records(db: sqlite3.Connection, session: str) -> Iterator[Record]:
    about = "SELECT CAST(directory AS TEXT), CAST(title AS TEXT), CAST(parent_id AS TEXT), permission FROM session"
    if not (row := db.execute(f"{about} WHERE id = ?", [session]).fetchone()):
        return  # The person has deleted it.
    folder, title, parent, permission = row
    # A subagent's subagent works for the session at the top.
    top = db.execute(_TREE.format("parent_id", "id") + " AND parent_id IS NULL", [session]).fetchone()
    info = {"id": session, "directory": folder, "title": title, "permission": from_json(permission)}
    yield {"info": info | {"parentID": parent and (str(top[0]) if top else parent)}}
    rows = db.execute("SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id", [session])
    messages = {key: _chosen(from_json(data), _OF_MESSAGE) for key, data in rows}
    parts: dict[str, list[Record]] = defaultdict(list)
    for key, data in db.execute("SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id", [session]):
        parts[key] += _part(as_dict(from_json(data)))
    for key in _finished(messages, parts):
        # By this time the backfill tells which session a fork has copied.
        stamp = {"timestamp": str(as_dict(messages[key].get("time")).get("created"))}
        yield stamp | {"info": messages[key] | {"sessionID": session}, "parts": parts[key]}


def _finished(messages: dict[str, Record], parts: dict[str, list[Record]]) -> list[str]:
    """List the messages before one that is still being written. One that a crash cut short has others after it."""
    keys = list(messages)
    last = next((key for key in reversed(keys) if messages[key].get("role") == "assistant"), None)
    if last is not None and not as_dict(messages[last].get("time")).get("completed"):
        return keys[: keys.index(last)]
    return keys if keys and parts[keys[-1]] else keys[:-1]


def _part(part: Record) -> list[Record]:
    if part.get("type") == "tool":
        state = as_dict(part.get("state"))
        kept = _chosen(state, ("status", "input", "output", "error"))
        kept |= {"metadata": _chosen(state.get("metadata"), _OF_RESULT), "time": _chosen(state.get("time"), ("end",))}
        return [_chosen(part, _OF_PART) | {"state": kept}]
    return [_chosen(part, _OF_PART)] if part.get("type") == "text" else []


def _chosen(value: object, names: tuple[str, ...]) -> Record:
    return {name: field for name, field in as_dict(value).items() if name in names}
