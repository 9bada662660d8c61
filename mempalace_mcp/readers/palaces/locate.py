"""Finds the parts of another program's palace, from its home folder or any folder within."""

import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mempalace_mcp.errors import SourceError

CHROMA, GRAPH, ARCHIVE = "chroma.sqlite3", "knowledge_graph.sqlite3", "drawers_export.json"
_HOMES = (".config/mempalace", ".mempalace")
_COLLECTION = "mempalace_drawers"


@dataclass(frozen=True)
class PalaceFiles:
    chroma: Path | None
    collection: str
    graphs: tuple[Path, ...]
    tunnels: Path | None
    # Read only where there is no Chroma database, as in a clone of the fork's sync repository.
    archive: Path | None


def find(path: Path) -> PalaceFiles | None:
    folder = path.parent if path.name in (CHROMA, GRAPH) else path
    named = folder if os.path.isfile(folder / CHROMA) else None
    start = folder.parent if named else folder
    # Upstream keeps its drawers under one of its two homes, and its facts under the other.
    user = next((start.parents[one.count("/")] for one in _HOMES if start.as_posix().endswith(f"/{one}")), None)
    homes = [start, *((user or start) / one for one in _HOMES if user or not named)]
    settings: dict[str, Any] = {}
    for one in reversed(homes):
        settings |= document if isinstance(document := small_json(one / "config.json"), dict) else {}
    moved = [Path(os.path.expanduser(where))] if isinstance(where := settings.get("palace_path"), str) else []
    # A copy of a home folder must not lead back to the original.
    inside = [one for one in moved if one.is_relative_to(user or start)]
    chroma = _first(one / CHROMA for one in [*filter(None, [named]), *inside, *(h / "palace" for h in homes), *moved])
    places = dict.fromkeys([*([chroma.parent] if chroma else []), *homes])
    graphs = tuple(one / GRAPH for one in places if os.path.isfile(one / GRAPH))
    archive = None if chroma else _first(one / sub / ARCHIVE for one in homes for sub in ("archive", "."))
    if not (chroma or graphs or archive):
        return None
    collection = str(settings.get("collection_name") or _COLLECTION)
    return PalaceFiles(chroma, collection, graphs, _first(one / "tunnels.json" for one in places), archive)


def of_this_user() -> Path | None:
    """Return where another MemPalace program keeps a palace, if one does."""
    usual = [os.environ.get("MEMPALACE_PALACE_PATH"), *(f"~/{one}" for one in _HOMES)]
    paths = (Path(os.path.expanduser(one)) for one in usual if one)
    return next((path for path in paths if os.path.isdir(path) and find(path)), None)


def small_json(path: Path) -> object:
    """Read a small JSON file, or return None if it is missing or broken. The import can do without these files."""
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file():
            return json.loads(path.read_bytes())
    return None


@contextmanager
def copy_of(database: Path) -> Iterator[sqlite3.Connection]:
    """Open a copy of a database.

    Even a reader writes beside a WAL database, and what is in the WAL is lost to one that may not.
    """
    try:
        with tempfile.TemporaryDirectory() as folder:
            for suffix in ("", "-wal", "-journal"):
                if os.path.isfile(f"{database}{suffix}"):
                    shutil.copyfile(f"{database}{suffix}", os.path.join(folder, f"copy{suffix}"))
            with closing(sqlite3.connect(os.path.join(folder, "copy"))) as db:
                db.row_factory = sqlite3.Row
                db.text_factory = lambda data: data.decode("utf-8", "replace")
                yield db
    except OSError as error:
        raise SourceError(f"Cannot copy {database} to read it: {error.strerror}. Check it, and the disk.") from error
    except (sqlite3.Error, IndexError) as error:
        raise SourceError(
            f"{database} is damaged, or is not what MemPalace writes ({error}). "
            "Close the program that uses it and try again, or import an export of it."
        ) from error


def _first(paths: Iterable[Path]) -> Path | None:
    return next((path for path in paths if os.path.isfile(path)), None)
