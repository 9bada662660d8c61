"""Works out what a hit's exchange edited, and whether that was committed, merged or abandoned."""

from dataclasses import dataclass

from mempalace_mcp.commits import table
from mempalace_mcp.commits.table import COMMITTED, GONE, MERGED, Commit
from mempalace_mcp.models import Hit
from mempalace_mcp.store import actions, fulltext
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.scope import each
from mempalace_mcp.text.words import words

ABANDONED = "abandoned"
_COMMITS_TRIED, _COPIES_TRIED = 3, 10
_TYPED = "SELECT recorded_at FROM occurrences WHERE session = o.session AND origin = 'human' AND NOT undone"
_PLACE = (
    "SELECT d.wing, o.session, o.recorded_at,"
    f" coalesce(({_TYPED} AND position <= o.position ORDER BY position DESC LIMIT 1), ''),"
    f" coalesce(({_TYPED} AND position > o.position AND recorded_at > o.recorded_at ORDER BY position LIMIT 1), '~')"
    " FROM drawers d CROSS JOIN occurrences o ON o.drawer = d.n LEFT JOIN sessions s ON s.id = o.session"
    " WHERE d.id = ? AND d.kind != 'file' ORDER BY s.key IS ? DESC, o.recorded_at DESC LIMIT 1"
)
_DONE = "FROM actions WHERE session = ? AND kind = ? AND NOT withdrawn AND at >= ?"


@dataclass(frozen=True)
class Exchange:
    """Says when a hit was said, which files its exchange edited, and what became of them."""

    wing: int
    at: str
    files: frozenset[str] = frozenset()
    work: str | None = None
    # The subjects of the commits that hold its own work.
    subjects: frozenset[str] = frozenset()


def of(db: Connection, hit: Hit) -> Exchange | None:
    if (place := db.execute(_PLACE, [hit.id, hit.session]).fetchone()) is None:
        return None
    wing, session, at, start, end = place
    if not hit.session:
        return Exchange(wing, at)
    edits = db.execute(f"SELECT text, at {_DONE} AND at < ?", [session, actions.EDIT, start, end]).fetchall()
    files, last = frozenset(row[0] for row in edits), max((row[1] for row in edits), default=start)
    made = db.execute(f"SELECT text, name, at {_DONE} ORDER BY at", [session, actions.COMMIT, start]).fetchall()
    subjects = {table.as_subject(row["text"]) for row in made if row["at"] < end}
    # Git counts whole seconds.
    for row in [row for row in made if files and row["at"] >= last[:19]][:_COMMITS_TRIED]:
        if work := _fate(db, wing, row, files, start, is_within=row["at"] < end):
            return Exchange(wing, at, files, work, frozenset({*subjects, table.as_subject(row["text"])}))
    return Exchange(wing, at, files, None, frozenset(subjects))


def _fate(db: Connection, wing: int, made: Row, files: frozenset[str], start: str, is_within: bool) -> str | None:
    """Say what became of a session's commit, or nothing unless it is known to hold some of these files."""
    commit = next((one for one in table.with_hash(db, made["name"] or "") if one.wing == wing), None)
    if commit and commit.files and commit.files.isdisjoint(files):
        return None
    is_known = bool(commit and commit.files) or is_within
    if commit and commit.state == MERGED:
        return MERGED if is_known else None
    states = {one.state for one in _copies(db, wing, made["text"], start) if not one.files.isdisjoint(files)}
    if states - {GONE}:
        return MERGED if MERGED in states else COMMITTED
    # A squash under any other title would have changed its files.
    if commit and commit.state == GONE and commit.files and not _is_changed_since(db, commit):
        return ABANDONED
    return COMMITTED if is_known else None


def _copies(db: Connection, wing: int, subject: str, since: str) -> list[Commit]:
    """Return the commits that have this subject, as after a rebase, or that list it as a squash does."""
    subject = table.as_subject(subject)
    numbers = f"SELECT rowid / {fulltext.COMMIT_PARTS} FROM commit_index WHERE commit_index MATCH ?"
    among = f"n IN ({numbers}) AND +wing = ? AND landed_at >= ? LIMIT {_COPIES_TRIED}"
    found = table.select(db, among, fulltext.phrase(words(subject)), wing, since[:19])
    return [one for one in found if one.lists([subject])]


def _is_changed_since(db: Connection, commit: Commit) -> bool:
    """Say whether a later commit changed one of its files, or may have, since its own are not known."""
    changed = (
        f"SELECT 1 FROM commits WHERE wing = ? AND landed_at >= ? AND state != '{GONE}'"
        " AND (paths = '' AND message NOT LIKE 'Merge %' AND landed_at > ?2 OR EXISTS (SELECT 1 FROM json_each(?)"
        " WHERE instr(char(10) || paths || char(10), char(10) || value || char(10))))"
    )
    return db.execute(changed, [commit.wing, commit.at, each(commit.files)]).fetchone() is not None
