"""Writes an export, a record at a time."""

import json
import os
import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from mempalace_mcp.context import Context
from mempalace_mcp.errors import InvalidInput, StorageError
from mempalace_mcp.memory import summaries
from mempalace_mcp.progress import Progress
from mempalace_mcp.store import occurrences, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text.display import spelled_out
from mempalace_mcp.transfer import dump, records


def export(
    context: Context, to: str | os.PathLike[str] | TextIO, wing: str | None, format: str, progress: Progress
) -> Counter[str]:
    """Write one snapshot of the palace, and return how many records of each type it has."""
    counts: Counter[str] = Counter()
    with context.store.read() as db:
        only = context.wing(db, wing)
        total = Scope(wings.room_ids(db, only), include_hidden=True).size(db)[0]
        with _opened(to, context.store.folder) as file:
            for kind, text in _as_archive(db, only) if format == "json" else _as_lines(db, only):
                file.write(text)
                counts[kind] += 1
                progress(counts["drawer"], total)
    return counts


def _as_lines(db: Connection, only: wings.Wing | None) -> Iterator[tuple[str, str]]:
    return ((record.type, records.line(record)) for record in dump.everything(db, only))


def _as_archive(db: Connection, only: wings.Wing | None) -> Iterator[tuple[str, str]]:
    """Yield the pieces of a JSON array of drawers. Deleted ones are left out: other programs would show them."""
    separator = "\n"
    yield "", "["
    for drawer in dump.each_drawer(db, only):
        if drawer.trust_status != "historical" and not drawer.is_outdated:
            element = {"id": drawer.id, "content": summaries.rendered(db, drawer).text, "meta": _meta(db, drawer)}
            yield "drawer", separator + spelled_out(json.dumps(element, ensure_ascii=False))
            separator = ",\n"
    yield "", "\n]\n"


def _meta(db: Connection, drawer: DrawerRow) -> dict[str, str]:
    meta = {
        "wing": drawer.wing_name,
        "room": drawer.room_name,
        "source_file": drawer.source_file or "",
        "added_by": drawer.added_by or "",
        "filed_at": drawer.recorded_at.replace("Z", "+00:00"),
        "kind": drawer.kind,
        "origin": drawer.origin,
    }
    if drawer.kind == "diary":
        topic = occurrences.of(db, drawer.n)[-1].topic or "general"
        meta |= {"type": "diary_entry", "agent": meta["added_by"], "topic": topic, "date": drawer.recorded_at[:10]}
    return meta if drawer.trust_status == "current" else meta | {"trust_status": drawer.trust_status}


@contextmanager
def _opened(to: str | os.PathLike[str] | TextIO, palace: str) -> Iterator[TextIO]:
    if not isinstance(to, str | os.PathLike):
        yield to
        return
    path = Path(os.path.realpath(os.path.expanduser(to)))
    if path.is_relative_to(palace):
        raise InvalidInput(
            f"{path} is inside the palace, where it could replace one of its files. Choose another place."
        )
    if path.is_dir():
        raise InvalidInput(f"{path} is a folder. Give the name of a file, such as {path / 'palace.jsonl'}.")
    # A device or a pipe is written to, not replaced.
    direct = os.path.exists(to) and not os.path.isfile(to)
    draft = Path(to) if direct else path.with_name(f".{secrets.token_hex(4)}.export")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "w", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            if not direct:
                os.fsync(file.fileno())
        if not direct:
            draft.replace(path)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Check the folder and the disk.") from error
    finally:
        if not direct and os.path.exists(draft):
            draft.unlink()
