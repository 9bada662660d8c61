"""Chooses sessions by wing, branch, file and period, newest first."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mempalace_mcp.store import actions, fulltext, sessions
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import IN_PERIOD, Scope, each, edges
from mempalace_mcp.store.sessions import SessionRow
from mempalace_mcp.store.wings import reach
from mempalace_mcp.text.words import keywords
from mempalace_mcp.work.story import Story

_DID = (
    "s.id IN (SELECT a.session FROM actions a WHERE a.text IN (SELECT value FROM json_each(?)) AND a.kind = '{}'"
    f" AND NOT a.withdrawn AND {actions.BY_TEXT})"
)
_MOST_TERMS = 32


@dataclass(frozen=True)
class Filter:
    """Says which sessions are wanted. `files` are paths as they are stored; see `paths_named`."""

    wing: int | None = None
    branch: str | None = None
    files: tuple[str, ...] | None = None
    since: str | None = None
    before: str | None = None
    # The wings that are out of reach.
    barred: frozenset[int] = frozenset()

    def where(self) -> tuple[str, list[object]]:
        """Return a condition on `sessions s`, and its parameters."""
        conditions, parameters = ["s.active_at >= ?"], edges(self.since, None)[:1]
        if self.wing is not None:
            conditions.append("s.wing = ?")
            parameters.append(self.wing)
        if self.barred:
            # A session that began with a note is listed in that note's wing, wherever its conversation was filed.
            barred = "IN (SELECT value FROM json_each(?))"
            spoke = f"SELECT 1 FROM messages m WHERE m.session = s.id AND m.wing {barred}"
            conditions.append(f"s.wing NOT {barred} AND (s.wing IN ({reach.PROJECTS}) OR NOT EXISTS ({spoke}))")
            parameters += [each(self.barred)] * 2
        if self.branch is not None:
            conditions.append(_DID.format(actions.BRANCH))
            parameters.append(each([self.branch]))
        if self.files is not None:
            conditions.append(_DID.format(actions.EDIT))
            parameters.append(each(self.files))
        if self.since or self.before:
            said = f"SELECT 1 FROM standing o WHERE o.session = s.id AND {IN_PERIOD.format('+o.recorded_at')}"
            conditions.append(f"EXISTS ({said} AND o.form != 'commit')")
            parameters += edges(self.since, self.before)
        return " AND ".join(conditions), parameters


def newest(db: Connection, wanted: Filter) -> Iterator[SessionRow]:
    condition, parameters = wanted.where()
    rows = db.execute(
        f"SELECT {sessions.COLUMNS} FROM sessions s WHERE {condition} ORDER BY active_at DESC, id DESC", parameters
    )
    return (SessionRow(**row) for row in rows)


def among(db: Connection, wanted: Filter, ranked: Iterable[int]) -> Iterator[SessionRow]:
    """Yield those of the sessions that are wanted, in their order."""
    condition, parameters = wanted.where()
    for session in ranked:
        one = f"SELECT {sessions.COLUMNS} FROM sessions s WHERE s.id = ? AND {condition}"
        yield from (SessionRow(**row) for row in db.execute(one, [session, *parameters]))


def stories(db: Connection, found: Iterable[SessionRow]) -> Iterator[Story]:
    """Yield the stories of the sessions in which a person took part."""
    return (story for one in found if (story := Story(db, one)).is_real)


def real(db: Connection, found: Iterable[SessionRow]) -> list[SessionRow]:
    """Return the sessions that `stories` would yield. One that edited or committed need not be read for that."""
    worked = "SELECT 1 FROM actions WHERE session = ? AND kind IN (?, ?) AND NOT withdrawn"
    return [
        one
        for one in found
        if db.execute(worked, [one.id, actions.EDIT, actions.COMMIT]).fetchone() or Story(db, one).is_real
    ]


def mentioning(db: Connection, query: str, scope: Scope) -> list[int]:
    """Return every session in which one passage has all of the query's keywords, the latest first."""
    if not (terms := keywords(query)[:_MOST_TERMS]):
        return []
    condition, parameters = scope.where()
    rows = db.execute(
        "SELECT said.session FROM passage_index i CROSS JOIN passages p ON p.id = i.rowid"
        " CROSS JOIN drawers d ON d.n = p.drawer CROSS JOIN standing said ON said.drawer = d.n"
        f" WHERE passage_index MATCH ? AND {condition} AND said.session"
        " GROUP BY said.session ORDER BY max(said.recorded_at) DESC",
        [" AND ".join(fulltext.phrase([term]) for term in terms), *parameters],
    )
    return [row[0] for row in rows]


def paths_named(db: Connection, named: str, tree: str | None, barred: Iterable[int] = ()) -> tuple[str, ...]:
    """Return the edited paths that a caller means by a path, a folder, or the end of a path. No file is read."""
    path = posixpath.normpath(named.replace("\\", "/"))
    path = path.removeprefix(tree.replace("\\", "/") + "/") if tree else path
    # Another project's file of this very name must not hide one here whose path only ends so.
    edited = (
        f"SELECT DISTINCT a.text FROM actions a WHERE {actions.BY_TEXT} AND a.kind = '{actions.EDIT}'"
        " AND (SELECT wing FROM sessions WHERE id = a.session) NOT IN (SELECT value FROM json_each(?2))"
    )
    for condition in ("a.text = ?1", "a.text > ?1 || '/' AND a.text < ?1 || '0'"):
        if found := db.execute(f"{edited} AND {condition}", [path, each(barred)]).fetchall():
            return tuple(row[0] for row in found)
    # Each step jumps to the next distinct text, so the cost follows the files and not their edits.
    following = f"SELECT min(a.text) FROM actions a WHERE {actions.BY_TEXT} AND a.text > every.text"
    ending = db.execute(
        f"WITH RECURSIVE every (text) AS (SELECT '' UNION ALL SELECT ({following}) FROM every WHERE text IS NOT NULL)"
        " SELECT text FROM every WHERE substr(text, -length(?1) - 1) = '/' || ?1",
        [path],
    )
    return tuple(row[0] for row in ending)
