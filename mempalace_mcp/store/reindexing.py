"""Rebuilds the keyword indexes from the text. Searches use the old index until the new one is whole."""

import re
from collections.abc import Sequence
from dataclasses import replace

from mempalace_mcp.progress import Progress
from mempalace_mcp.store import actions, fulltext
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.scope import each
from mempalace_mcp.text.identifiers import index_key
from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.words import unaccent

_BATCH = 500


def with_path(entry: fulltext.IndexEntry, kind: str, source_file: str | None) -> fulltext.IndexEntry:
    """Add a mined passage's path to its entry, so that it is found by the path or any end of it."""
    if kind != "file" or not source_file:
        return entry
    steps = unaccent(re.sub(r":\d+-\d+$", "", source_file)).split("/")
    keys = (index_key("/".join(steps[n:])) for n in range(len(steps)))
    return replace(entry, parts=" ".join([entry.parts, *keys]))


def _passages(db: Connection, table: str, chosen: str) -> None:
    rows = db.execute(
        "SELECT p.*, d.kind, d.source_file FROM passages p CROSS JOIN drawers d ON d.n = p.drawer"
        " WHERE p.id IN (SELECT value FROM json_each(?)) ORDER BY p.id",
        [chosen],
    )
    drawer, text = None, ""
    for row in rows:
        if drawer != row["drawer"]:
            drawer = row["drawer"]
            text = db.execute("SELECT text FROM texts WHERE drawer = ?", [drawer]).fetchone()[0]
        entry = with_path(fulltext.entry(text, Span(row["start"], row["stop"])), row["kind"], row["source_file"])
        fulltext.index_passage(db, row["id"], entry, table)


def _memories(db: Connection, table: str, chosen: str) -> None:
    for number, wing, text in db.execute(
        "SELECT n, wing, text FROM drawers JOIN texts ON drawer = n WHERE n IN (SELECT value FROM json_each(?))",
        [chosen],
    ):
        fulltext.add_memory(db, number, wing, fulltext.entries(text), table)


def _facts(db: Connection, table: str, chosen: str) -> None:
    for number, *triple in db.execute(
        "SELECT n, subject, predicate, object FROM facts WHERE n IN (SELECT value FROM json_each(?))", [chosen]
    ):
        fulltext.add_fact(db, number, " ".join(triple), table)


def _commits(db: Connection, table: str, chosen: str) -> None:
    rows = db.execute(
        f"SELECT n, message FROM commits WHERE n IN (SELECT value / {fulltext.COMMIT_PARTS} FROM json_each(?))",
        [chosen],
    )
    for number, message in rows:
        fulltext.add_commit(db, number, message, table)


# Each index, the rows that it should hold, and how to add some of them.
_INDEXES = {
    "action_index": (f"SELECT n FROM actions WHERE kind IN {actions.INDEXED}", actions.index),
    "commit_index": (f"SELECT n * {fulltext.COMMIT_PARTS} FROM commits WHERE message != ''", _commits),
    "fact_index": ("SELECT n FROM facts", _facts),
    "memory_index": ("SELECT n FROM drawers WHERE memory_clock IS NOT NULL", _memories),
    "passage_index": ("SELECT id FROM passages", _passages),
}
NAMES = tuple(_INDEXES)


def rebuild(store: Store, progress: Progress, names: Sequence[str] = NAMES) -> None:
    """Rebuild the indexes in short transactions, so that agents go on saving. Hold the upkeep lock."""
    for name in names:
        rows, add = _INDEXES[name]
        draft = f"new_{name}"
        with store.write() as db:
            made_by = db.execute("SELECT sql FROM sqlite_master WHERE name = ?", [name]).fetchone()[0]
            db.execute(f"DROP TABLE IF EXISTS {draft}")
            db.execute(re.sub(f'"?{name}"?', draft, made_by, count=1))
            wanted = [row[0] for row in db.execute(f"{rows} ORDER BY 1")]
        for start in range(0, len(wanted), _BATCH):
            progress(start, len(wanted))
            with store.write() as db:
                add(db, draft, each(wanted[start : start + _BATCH]))
            store.make_way()
        with store.write() as db:
            add(db, draft, each(row[0] for row in db.execute(f"{rows} EXCEPT SELECT id FROM {draft}_docsize")))
            db.execute(f"DROP TABLE {name}")
            db.execute(f"ALTER TABLE {draft} RENAME TO {name}")
