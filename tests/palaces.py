"""Palaces with something of everything in them, ours and other programs'."""

import io
import json
import sqlite3
from contextlib import closing

from mempalace_mcp.models import plain
from tests import support


def exported(palace, **options):
    text = io.StringIO()
    palace.transfer.export(text, **options)
    return text.getvalue()


def state(palace):
    """What a user can see of each drawer and fact, by way of the library and not of the export."""
    drawers = {}
    for stored in support.stored(palace):
        drawers[stored.id] = plain(palace.get(stored.id))
        drawers[stored.id].pop("retention", None)
    facts = sorted(
        (f.subject, f.predicate, f.object, f.valid_from or "", f.valid_to or "")
        for f in palace.facts.timeline(wing="*").facts
    )
    return drawers, facts, sorted(c.id for c in palace.trust.conflicts("*")), palace.taxonomy("*")


def furnish(palace):
    def note(text, day, **options):
        return palace.remember(text, **{"wing": "shop", "recorded_at": f"2026-03-{day:02}"} | options).drawer_id

    old = note("Orders are kept in PostgreSQL.", 1, room="decisions", session_id="monday", added_by="claude")
    note("Orders are kept in SQLite.", 2, room="decisions", supersedes=old)
    note("The API listens on port 8080.", 3)
    note("The API listens on port 9090.", 4, importance=300)
    note("The API listens on port 9090.", 5, source_file="docs/api.md")
    palace.trust.verify(note("Größen immer in MiB. 我们决定\u2028用缓存。🐟", 6, emotion="critical"), by="codex")
    palace.trust.challenge(note("Deploys happen on Tuesdays.", 7, related_to=[old]), "the calendar says Thursday")
    palace.delete(note("The staging password is on the wiki.", 8))
    note("Seedlings are watered at dawn.", 9, wing="garden")
    palace.facts.add("shop", "uses", "PostgreSQL", valid_from="2026-01", source_closet="the first meeting")
    palace.facts.invalidate("shop", "uses", "PostgreSQL", ended="2026-03-02")
    palace.facts.add("shop", "uses", "SQLite", valid_from="2026-03-02")
    palace.diary.write("claude", "Moved the port.", "work")
    palace.consolidate("shop", "general")


def old_palace(folder, drawers, graph=""):
    """The tables of Chroma's that hold text. `drawers` maps ids to (text, metadata)."""
    (folder / "palace").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "palace" / "chroma.sqlite3")) as db, db:
        db.executescript("""
            CREATE TABLE collections (id, name); INSERT INTO collections VALUES ('c', 'mempalace_drawers');
            CREATE TABLE segments (id, collection); INSERT INTO segments VALUES ('s', 'c');
            CREATE TABLE embeddings (id INTEGER PRIMARY KEY, segment_id, embedding_id, created_at);
            CREATE TABLE embedding_metadata (id, key, string_value, int_value, float_value, PRIMARY KEY (id, key));
        """)
        for n, (identity, (text, meta)) in enumerate(drawers.items()):
            db.execute("INSERT INTO embeddings VALUES (?, 's', ?, '2026-01-01 00:00:00')", [n, identity])
            for key, value in (meta | {"chroma:document": text}).items():
                typed = [value if type(value) is kind else None for kind in (str, int, float)]
                db.execute("INSERT INTO embedding_metadata VALUES (?, ?, ?, ?, ?)", [n, key, *typed])
    if graph:
        with closing(sqlite3.connect(folder / "knowledge_graph.sqlite3")) as db:
            db.executescript(graph)
    return folder


def archive(*texts):
    meta = {"wing": "shop", "room": "notes", "filed_at": "2026-03-01T09:30:00+00:00"}
    drawers = [{"id": f"drawer_{n}", "content": text, "meta": meta} for n, text in enumerate(texts)]
    return json.dumps(drawers, indent=2, ensure_ascii=False)
