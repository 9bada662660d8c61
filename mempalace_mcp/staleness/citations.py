"""Keeps what a memory cites, in the note of its latest `cite` event. A note may come from another machine."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields

from mempalace_mcp.git.trees import is_inside
from mempalace_mcp.models import plain
from mempalace_mcp.projects import Project
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each
from mempalace_mcp.text.secrets import redact
from mempalace_mcp.text.validate import MAX_REMARK

EVENT = JOB = "cite"
# A symbol is defined in the code; a word is only used there; a quote is a string in it.
FILE, FOLDER, SYMBOL, WORD, QUOTE = KINDS = ("file", "folder", "symbol", "word", "quote")
MOST = 24
LONGEST_VALUE = 120
_NAME = re.compile(r"[A-Za-z_][\w-]{0,299}", re.ASCII)
_HASH = re.compile(r"[0-9a-f]{12,64}")


@dataclass(frozen=True)
class Citation:
    kind: str
    path: str
    # The symbol, the quotation, or as much of the path as the memory wrote.
    name: str
    # The type that the memory says it belongs to.
    owner: str = ""
    # The type or section that its value was found in, which tells it from namesakes in the file.
    within: str = ""
    # The constant's value, if the memory states it.
    value: str = ""
    # The memory says which file it is in.
    pinned: bool = False
    # Other definitions had the same value, so the memory may mean any of them.
    shared: bool = False
    # Hashes of a few of the file's lines, by which it is known after a move.
    sketch: str = ""
    # A hash of the symbol's whole file. While that is the same, there is nothing to look for.
    digest: str = ""

    @property
    def is_place(self) -> bool:
        return self.kind in (FILE, FOLDER)

    @property
    def label(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name

    @property
    def is_sound(self) -> bool:
        if any(type(getattr(self, spec.name)) is not spec.type for spec in fields(self)):
            return False
        if self.kind == QUOTE:
            named = self.name.isprintable() and 2 < len(self.name) <= LONGEST_VALUE and not self.owner
        else:
            named = is_inside(self.name) if self.is_place else all(map(_NAME.fullmatch, [self.name, self.owner or "_"]))
        return self.kind in KINDS and named and is_inside(self.path) and len(self.value) <= LONGEST_VALUE


@dataclass(frozen=True)
class Baseline:
    repository: tuple[str, ...]
    # The commit that the code stood at, or on top of.
    commit: str | None
    citations: tuple[Citation, ...]

    def dump(self) -> str:
        """Return as many citations as fit in a note. One that looks like a secret is left out."""
        kept = [one for one in self.citations if one.is_sound and _is_harmless(_json(one))][:MOST]
        while True:
            note = _json(Baseline(self.repository, self.commit, tuple(kept)))
            if not kept or (len(note) <= MAX_REMARK and _is_harmless(note)):
                return note
            kept.pop()


def load(note: str | None) -> Baseline | None:
    """Read a note of citations. Returns None for one that is malformed, erased or empty."""
    if not isinstance(note, str) or len(note) > MAX_REMARK:
        return None
    try:
        data = json.loads(note)
        # Release 1.1 listed quotes apart, and a later version may record more fields.
        listed = [*data["citations"], *data.get("quotes", ())]
        cited = (Citation(**{f.name: one[f.name] for f in fields(Citation) if f.name in one}) for one in listed)
        found = Baseline(tuple(data["repository"]), data["commit"], tuple(cited))
        hashes = [*found.repository, *([] if found.commit is None else [found.commit])]
        sound = all(map(_HASH.fullmatch, hashes)) and all(one.is_sound for one in found.citations)
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return found if sound and 0 < len(found.citations) <= MOST else None


def latest(db: Connection, drawer_id: str) -> tuple[str | None, str] | None:
    """Return the note, and the time that it speaks of."""
    row = db.execute(
        "SELECT note, at FROM events WHERE target = ? AND kind = ? ORDER BY clock DESC, replica DESC, seq DESC LIMIT 1",
        [drawer_id, EVENT],
    ).fetchone()
    return (row[0], row[1]) if row else None


def is_awaited(db: Connection, drawer_id: str) -> bool:
    return db.execute("SELECT 1 FROM jobs WHERE kind = ? AND key = ?", [JOB, drawer_id]).fetchone() is not None


def keys(project: Project) -> list[str]:
    """Return its identities as hashes, so that a note holds no address and no folder. The folder's comes last."""
    return [hashlib.sha256(one.encode(errors="replace")).hexdigest()[:12] for one in project.identities]


def note_checkout(db: Connection, project: Project, at: str) -> None:
    rows = [(key, project.folder, at) for key in keys(project)]
    db.executemany("INSERT OR REPLACE INTO checkouts (repository, folder, seen_at) VALUES (?, ?, ?)", rows)


def folders(db: Connection, repository: Iterable[str], wing: int) -> list[str]:
    """Return where the repository may be on this machine, the last used first."""
    seen = db.execute(
        "SELECT folder FROM checkouts WHERE repository IN (SELECT value FROM json_each(?)) ORDER BY seen_at DESC",
        [each(repository)],
    ).fetchall()
    known = "SELECT substr(identity, 8) FROM wing_identities WHERE wing = ? AND identity LIKE 'folder:%'"
    return list(dict.fromkeys(row[0] for row in [*seen, *db.execute(known, [wing])]))


def _json(value: object) -> str:
    return json.dumps(plain(value), separators=(",", ":"))


def _is_harmless(text: str) -> bool:
    return redact(text).text == text


def erase_checkouts(db: Connection, folders: Iterable[str]) -> None:
    db.execute("DELETE FROM checkouts WHERE folder IN (SELECT value FROM json_each(?))", [each(folders)])
