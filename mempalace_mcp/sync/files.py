"""Writes the files of the sync repository: a folder for each wing, of small exports that are only ever added to.

Messages and actions have folders of their own, which a machine that syncs no conversation does not read.
"""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mempalace_mcp.store import tombstones
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import validate
from mempalace_mcp.transfer import records
from mempalace_mcp.transfer.records import Record

MARKER = "mempalace.jsonl"
PURGED = "purged"
WINGS, WORK = "wings", "work"
OURS = re.compile(rf"{re.escape(MARKER)}|({PURGED}|({WINGS}|{WORK})/[^/]+)/\d{{6}}\.jsonl")
_FULL = 128 << 10


def marks(record: object) -> list[int]:
    """Return a mark for each thing in the record that is sent once, such as an occurrence or an event.

    An extracted memory has one more, which says that the repository holds it as a memory.
    """
    match record:
        case records.Drawer():
            as_memory = [mark(record.id)] if any(one.kind == "extracted" for one in record.occurrences) else []
            return [*(mark(record.id, one.source_key, one.clock) for one in record.occurrences), *as_memory]
        case records.Fact() | records.Rule():
            return [mark(record.id)]
        case records.Event():
            return [mark(record.replica, record.seq, record.at, record.kind, record.target)]
        case records.Action():
            return [mark(record.key, record.clock)]
        case records.Message():
            # A commit's message has the key of its action.
            return [mark(record.key, record.clock, record.type)]
    return []


def mark(*parts: object) -> int:
    digest = hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


@dataclass
class Writer:
    root: Path
    # The records added to each file, by their marks.
    added: dict[str, list[int]] = field(default_factory=dict)
    _last: dict[str, int] = field(default_factory=dict)

    def mark_as_ours(self) -> None:
        """Mark the repository as ours, and of this format. An older release stops at that, and changes nothing."""
        if not self._is_marked():
            (self.root / MARKER).unlink(missing_ok=True)
            self._append(MARKER, records.line(records.HEADER))

    def has_purges_of_an_older_release(self) -> bool:
        return (self.root / PURGED).exists() and not self._is_marked()

    def _is_marked(self) -> bool:
        marker = self.root / MARKER
        return marker.exists() and marker.read_bytes() == records.line(records.HEADER).encode()

    def add(self, wing: records.Wing | None, record: Record) -> None:
        """Append a record to its wing's last file. Without a wing, it goes with the purges."""
        folder = (
            f"{WORK if isinstance(record, records.Action | records.Message) else WINGS}/{_slug(wing)}"
            if wing
            else PURGED
        )
        if folder not in self._last:
            numbers = (int(path.stem) for path in (self.root / folder).glob("[0-9]" * 6 + ".jsonl"))
            self._last[folder] = max(numbers, default=1)
        while (path := self.root / (name := f"{folder}/{self._last[folder]:06}.jsonl")).exists():
            if path.stat().st_size < _FULL:
                break
            self._last[folder] += 1
        if name not in self.added:
            self._introduce(name, wing)
        self._append(name, records.line(record))
        self.added[name] += marks(record)

    def _introduce(self, name: str, wing: records.Wing | None) -> None:
        """Write the header and the wing, so that the file can be read alone. A wing that changed is written again."""
        path = self.root / name
        held = path.read_bytes() if path.exists() else b""
        lines = [records.line(one) for one in (records.HEADER, wing) if one]
        start = "\n" if held and not held.endswith(b"\n") else ""
        self._append(name, start + "".join(line for line in lines if line.encode() not in held))

    def _append(self, name: str, text: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.root / name).open("a", encoding="utf-8", newline="") as file:
            file.write(text)
        self.added.setdefault(name, [])


def strike(db: Connection, path: Path) -> list[int] | None:
    """Take what was purged out of a file. Returns the marks of what it took, or None if it is unchanged."""
    struck, kept = [], []
    lines = path.read_bytes().splitlines(keepends=True)
    for line in lines:
        # An event is written again afterwards, without its note.
        fields = b"id|target|other" if b'"note"' in line else b"id|target"
        named = re.findall(rb'"(?:%s)": ?"((?:d|t|rule)_[0-9a-f]{14})"' % fields, line)
        if any(tombstones.holds(db, one.decode()) for one in named) or _is_spent(db, line):
            with suppress(ValueError, RecursionError):  # A line that is not JSON has no marks.
                struck += marks(records.parse(json.loads(line), path.name))
        else:
            kept.append(line)
    if len(kept) == len(lines):
        return None
    if all(re.match(rb'\{"type": "(header|wing)"', line) for line in kept):
        path.unlink()
    else:
        path.write_bytes(b"".join(kept))
    return struck


def _is_spent(db: Connection, line: bytes) -> bool:
    """Say whether a line is a purged event, action or message, or an earlier version, which may hold purged text."""
    if not (kind := re.search(rb'"type": ?"(action|message)"|"kind": ?"(?:join|unasked)"', line)):
        return False
    try:
        fields = json.loads(line)
        if not kind[1]:
            return tombstones.holds(db, tombstones.event_mark(fields["replica"], fields["seq"], fields["at"]))
        key, clock = validate.storable(str(fields["key"])), int(fields["clock"])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return False
    ours = db.execute(f"SELECT clock FROM {kind[1].decode()}s WHERE key = ?", [key]).fetchone()
    return ours[0] > clock if ours else bool(tombstones.steps_among(db, [key]))


def _slug(wing: records.Wing) -> str:
    """Return a folder name that is safe on any file system, and the same for no two wings."""
    readable = re.sub(r"[^a-z0-9]+", "-", wing.name.lower()).strip("-")[:40] or "wing"
    return f"{readable}-{hashlib.sha256(wing.key.encode()).hexdigest()[:6]}"
