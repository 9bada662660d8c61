"""Fetch the sessions in OpenCode's database. Each has a path that goes on past the file's name: `opencode.db/ID`.

Versions 1 and 2 share the file, and have their own tables. Version 2 copies the sessions of version 1 once, with the
same ids, and either may then carry one on. So a session is the messages of both, each once.
"""

import io
import json
import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from mempalace_mcp.errors import SourceError
from mempalace_mcp.readers import databases, opencode_v2
from mempalace_mcp.readers.turns import Record, as_dict, from_json
from mempalace_mcp.text import times

MAX_SESSION = 256 << 20

_NAME = re.compile(r"opencode[\w.-]*\.db")
_ID = re.compile(r"ses_[\w-]{1,200}")
# All else is left out, since OpenCode changes it later, and a line that changed would mean reading from the start.
_OF_MESSAGE = ("role", "time", "mode")
_OF_PART = ("type", "text", "synthetic", "ignored", "tool", "callID")
_OF_RESULT = ("exit", "answers", "timeout")
# Each version's tables of sessions and of messages.
_V1, _V2 = ("session", "message"), ("session_v2", "session_message")
_TREE = (
    "WITH RECURSIVE every AS ({0}),"
    " tree (id) AS (SELECT ? UNION SELECT s.{1} FROM every s JOIN tree ON s.{2} = tree.id)"
    " SELECT DISTINCT id FROM every WHERE id IN tree"
)


class Activity(NamedTuple):
    """Holds the time of a session's last message, and a mark that changes whenever the session does."""

    at: datetime
    mark: str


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
    found = _listed(database, lambda every: f"SELECT id FROM ({every}) GROUP BY id ORDER BY min(time_created), id")
    lately = {path for path, one in activity(database).items() if one.at >= since} if since else set(found)
    return [path for path in found if path in lately]


def activity(database: Path) -> dict[Path, Activity]:
    """Say when each session that has messages last gained one. Raises SourceError."""

    def query(db: sqlite3.Connection) -> dict[Path, Activity]:
        found: dict[Path, Activity] = {}
        for _, table in _tables(db):
            last = f"SELECT session_id, count(*) AS n, max(time_created) AS at, rowid AS row FROM {table} GROUP BY 1"
            # A reply grows in place, so its size is part of the mark.
            size = f"SELECT length(data) FROM {table} WHERE rowid = row"
            for key, count, at, length in db.execute(f"SELECT session_id, n, at, ({size}) FROM ({last})"):
                if isinstance(key, str) and _ID.fullmatch(key) and (moment := times.from_file(at)):
                    other = found.get(path := database / key, Activity(moment, ""))
                    found[path] = Activity(max(moment, other.at), f"{other.mark}{count} {at} {length};")
        return found

    return databases.read(database, query)


def last_active(session: Path) -> object:
    """Return the time of a session's last message, as it is stored. Raises SourceError."""

    def query(db: sqlite3.Connection) -> object:
        each = (f"SELECT max(time_created) AS at FROM {table} WHERE session_id = :id" for _, table in _tables(db))
        return db.execute(f"SELECT max(at) FROM ({' UNION ALL '.join(each)})", {"id": session.name}).fetchone()[0]

    return databases.read(session.parent, query)


def written_by(session: Path) -> str:
    """Return the version of OpenCode that began the session. Raises SourceError."""

    def query(db: sqlite3.Connection) -> str:
        rows = (db.execute(f"SELECT version FROM {table} WHERE id = ?", [session.name]) for table, _ in _tables(db))
        return next((str(version) for found in rows for (version,) in found), "")

    return databases.read(session.parent, query)


def subagents(session: Path) -> list[Path]:
    found = _listed(session.parent, lambda every: _TREE.format(every, "id", "parent_id"), session.name)
    return [one for one in found if one != session]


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


def _tables(db: sqlite3.Connection) -> list[tuple[str, str]]:
    """Return the tables of each version that has used the database. With none, a query fails and names one."""
    names = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    return [pair for pair in (_V1, _V2) if names.issuperset(pair)] or [_V1]


def _every_session(db: sqlite3.Connection) -> str:
    return " UNION ALL ".join(f"SELECT id, parent_id, time_created FROM {table}" for table, _ in _tables(db))


def _listed(database: Path, query: Callable[[str], str], *values: str) -> list[Path]:
    rows = databases.read(database, lambda db: db.execute(query(_every_session(db)), values).fetchall())
    return [database / key for (key,) in rows if isinstance(key, str) and _ID.fullmatch(key)]


def _records(db: sqlite3.Connection, session: str) -> Iterator[Record]:
    about = "SELECT CAST(directory AS TEXT), CAST(title AS TEXT), CAST(parent_id AS TEXT), permission"
    rows = {pair: db.execute(f"{about} FROM {pair[0]} WHERE id = ?", [session]).fetchone() for pair in _tables(db)}
    if not (row := rows.get(_V1) or rows.get(_V2)):
        return  # The person has deleted it.
    folder, title, parent, permission = row
    # A subagent's subagent works for the session at the top.
    upwards = _TREE.format(_every_session(db), "parent_id", "id") + " AND parent_id IS NULL"
    top = db.execute(upwards, [session]).fetchone() if parent else None
    info = {"id": session, "directory": folder, "title": title, "permission": from_json(permission)}
    yield {"info": info | {"parentID": parent and (str(top[0]) if top else parent)}}
    messages, parts = _of_version_1(db, session) if rows.get(_V1) else ({}, defaultdict(list))
    if rows.get(_V2):
        is_shared = bool(messages)
        for key, message, content in opencode_v2.messages(db, session):
            if key not in messages:
                messages[key], parts[key] = message, [kept for part in content for kept in _part(part)]
        if is_shared:
            messages = dict(sorted(messages.items(), key=lambda item: str(_created(item[1])).zfill(20)))
    for key in _finished(messages, parts):
        # By this time the backfill tells which session a fork has copied.
        stamp = {"timestamp": str(_created(messages[key]))}
        yield stamp | {"info": messages[key] | {"sessionID": session}, "parts": parts[key]}


def _created(message: Record) -> object:
    return as_dict(message.get("time")).get("created")


def _of_version_1(db: sqlite3.Connection, session: str) -> tuple[dict[str, Record], dict[str, list[Record]]]:
    rows = db.execute("SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id", [session])
    messages = {key: _chosen(from_json(data), _OF_MESSAGE) for key, data in rows}
    parts: dict[str, list[Record]] = defaultdict(list)
    for key, data in db.execute("SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id", [session]):
        parts[key] += _part(as_dict(from_json(data)))
    return messages, parts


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
