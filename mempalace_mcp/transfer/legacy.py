"""Turns another MemPalace program's palace into our own records. The same palace always gives the same records."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

from mempalace_mcp.context import Context
from mempalace_mcp.derive.speech import cues
from mempalace_mcp.errors import InvalidInput, SourceError
from mempalace_mcp.graph import facts, periods
from mempalace_mcp.memory import diary, filing
from mempalace_mcp.progress import Progress
from mempalace_mcp.readers.palaces import drawers, graph, locate
from mempalace_mcp.readers.palaces.drawers import OldDrawer
from mempalace_mcp.store import tombstones, wings
from mempalace_mcp.store.drawers import OLD_ID
from mempalace_mcp.store.events import Event
from mempalace_mcp.store.occurrences import KINDS
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.secrets import redact
from mempalace_mcp.transfer import dump, legacy_trust, records
from mempalace_mcp.transfer.records import Problem, Record

T = TypeVar("T")
Stream = Iterator[Record | Problem]
# Their events have this replica and a clock of 0, so that whatever is done here comes after them.
_REPLICA = "import"
_UNNAMED = "general"


@dataclass
class Converter:
    context: Context
    # Where everything but diaries goes, in place of its own wing.
    into: str | None
    progress: Progress
    purged: int = 0
    textless: int = 0
    _wings: dict[str, records.Wing] = field(default_factory=dict)
    # Our ids for the old drawers, and for the rooms, that something else refers to.
    _ids: dict[object, str | None] = field(default_factory=dict)

    def palace(self, parts: locate.PalaceFiles) -> Stream:
        trusted, triples = _read_graphs(parts.graphs)
        tunnels = list(graph.tunnels(parts.tunnels))
        named = [old.row.get("superseded_by") for old in trusted.values()]
        self._ids = dict.fromkeys([*trusted, *named, *(end for tunnel in tunnels for end in tunnel.ends)])
        if parts.chroma:
            yield from _until_error(self._chroma(parts.chroma, parts.collection))
        elif parts.archive:
            yield from self.archive(parts.archive)
        for triple in triples:
            yield from self._fact(triple, f"{parts.graphs[0]}, fact {validate.shown(triple.get('id'))}")
        for old_id, old in trusted.items():
            if target := self._ids[old_id]:
                yield from _events(legacy_trust.events_for(target, old, self._ids.get), f"the trust of {old_id}")
            else:
                self.textless += 1
        for tunnel in tunnels:
            yield from self._tunnel(tunnel)

    def archive(self, path: Path) -> Stream:
        stat = path.stat()
        with path.open("rb") as file:
            for old in _until_error(drawers.in_archive(file, str(path), times.from_file(stat.st_mtime))):
                yield from [old] if isinstance(old, Problem) else self._drawer(old)
                self.progress(file.tell(), stat.st_size)

    def _chroma(self, path: Path, collection: str) -> Stream:
        with locate.copy_of(path) as db:
            total = drawers.count(db, collection)
            for done, old in enumerate(drawers.in_chroma(db, collection, str(path)), 1):
                yield from self._drawer(old)
                self.progress(done, total)

    def _wing(self, name: str) -> Iterator[records.Wing]:
        """Yield the wing's record, the first time that it is named."""
        if validate.folded(name) not in self._wings:
            with self.context.store.read() as db:
                known = wings.find(db, name, self.context.project)
                record = dump.wing(db, known) if known else records.Wing(key=wings.key_for(name), name=name)
            self._wings[validate.folded(name)] = record
            yield record

    def _drawer(self, old: OldDrawer) -> Stream:
        if not isinstance(old.text, str):
            yield Problem(f'{old.where}: it has no "content" that is text. Mend or remove it.')
            return
        if not old.text.strip():
            self.textless += 1
            return
        text = validate.storable(old.text)
        try:
            occurrence = _occurrence(old, text)
        except InvalidInput as error:
            yield Problem(f"{old.where}: {error}")
            return
        name = self._wing_name(old)
        yield from self._wing(name)
        key = self._wings[validate.folded(name)].key
        # The id follows from the text as it will be stored, which is known only once it is redacted.
        fields = {"type": "drawer", "id": "d_" + "0" * 14, "wing": key, "text": text, "occurrences": [occurrence]}
        record = records.parse(fields, old.where)
        yield from self._identified(record, old) if isinstance(record, records.Drawer) else [record]

    def _wing_name(self, old: OldDrawer) -> str:
        own = old.label("wing") or _UNNAMED
        if _kind(old) == "diary":
            return _name(diary.wing_of(old.label("agent") or own.removeprefix("wing_")))
        return self.into or _name(own)

    def _identified(self, record: records.Drawer, old: OldDrawer) -> Stream:
        """Yield the drawer under its real id, unless its text was purged."""
        [said] = record.occurrences
        record.id = filing.drawer_id(record.wing, record.text, said.room if said.kind == "note" else None)
        for wanted in (old.id, (old.label("wing") or _UNNAMED, said.room)):
            if wanted in self._ids:
                self._ids[wanted] = record.id
        with self.context.store.read() as db:
            if tombstones.holds(db, tombstones.text_mark(record.text)):
                self.purged += 1
                return
        yield record
        # Our own `--format json` says this, where the fork's says nothing.
        if status := old.label("trust_status"):
            standing = graph.OldTrust({"status": status, "updated_at": said.recorded_at})
            yield from _events(legacy_trust.events_for(record.id, standing, lambda _: None), old.where)

    def _fact(self, row: graph.Fields, where: str) -> Stream:
        try:
            triple = facts.Triple.checked(*(str(row.get(part) or "") for part in ("subject", "predicate", "object")))
            period = [periods.from_file(end, row.get(end)) for end in ("valid_from", "valid_to")]
        except InvalidInput as error:
            yield Problem(f"{where}: {error}")
            return
        # Their facts have no wing. One that is about a wing's project belongs with it.
        about = (end for end in (triple.subject, triple.object) if validate.folded(end) in self._wings)
        name = self.into or next(about, _UNNAMED)
        yield from self._wing(name)
        key, at = self._wings[validate.folded(name)].key, times.from_file(row.get("extracted_at"))
        identity, stamp = facts.identify(key, triple, period[0]), times.stamp(at) if at else legacy_trust.EPOCH
        source = row.get("source_closet") or row.get("source_drawer_id") or row.get("source_file")
        fields = {"type": "fact", "id": identity, "wing": key, "recorded_at": stamp, **vars(triple)}
        yield records.parse(fields | {"source_closet": str(source) if source else None}, where)
        changes = zip(facts.PERIOD_EVENTS, period, strict=True)
        happened = [Event(kind, identity, None, day, None, stamp, None) for kind, day in changes]
        yield from _events(dict(enumerate(happened if period[1] else happened[:1])), where)

    def _tunnel(self, tunnel: graph.Tunnel) -> Stream:
        """Turn a tunnel that was made by hand into a link between drawers. Our tunnels follow from room names."""
        one, other = (self._ids[end] for end in tunnel.ends)
        if one and other and one != other:
            at = times.stamp(made) if (made := drawers.moment(tunnel.created_at)) else legacy_trust.EPOCH
            note = validate.as_name(f"tunnel {tunnel.label}")
            seq = int(other[-8:], 16)  # Or two tunnels that left one room at one time would be one event.
            yield from _events({seq: Event("relate", one, other, None, _REPLICA, at, note)}, "a tunnel")


def _read_graphs(paths: Sequence[Path]) -> tuple[dict[str, graph.OldTrust], list[graph.Fields]]:
    trusted: dict[str, graph.OldTrust] = {}
    triples: list[graph.Fields] = []
    for path in paths:
        try:
            with locate.copy_of(path) as db:
                trusted |= graph.trust(db)
                triples += graph.triples(db)
        except SourceError as error:
            # Without it, what was superseded or deleted would come in as current.
            raise SourceError(f"{error} To import the drawers without their trust, move that file away.") from error
    return trusted, triples


def _name(value: str) -> str:
    """Return a name or key without its secrets, since a record takes those as they are."""
    return redact(validate.as_name(value)).text


def _kind(old: OldDrawer) -> str:
    return stated if (stated := old.label("kind")) in KINDS and stated != "summary" else old.kind


def _occurrence(old: OldDrawer, text: str) -> dict[str, object]:
    """Return an occurrence's fields, not yet validated. Raises InvalidInput for a date that cannot be read."""
    kind = _kind(old)
    is_hearsay = old.label("origin") == "assistant" or (kind == "extracted" and text.startswith("ASSISTANT:"))
    labels = {"added_by": old.label("agent", "added_by"), "session": old.session, "topic": old.label("topic")}
    return {name: validate.as_name(label) for name, label in labels.items() if label} | {
        "source_key": OLD_ID + _name(old.id or hashlib.sha256(text.encode()).hexdigest()[:16]),
        "kind": kind,
        "room": diary.ROOM if kind == "diary" else _name(old.label("room") or _UNNAMED),
        "origin": "assistant" if is_hearsay else "import",
        "recorded_at": times.stamp(at) if (at := old.at) else legacy_trust.EPOCH,
        "clock": 0,
        "source_file": old.source_file and " ".join(validate.storable(old.source_file).split()),
        "emotion": cues.emotion(text) if kind == "extracted" else None,
    }


def _events(numbered: dict[int, Event], where: str) -> Stream:
    for seq, event in sorted(numbered.items()):
        yield records.parse({"type": "event", "replica": _REPLICA, "seq": seq, "clock": 0, **asdict(event)}, where)


def _until_error(stream: Iterator[T]) -> Iterator[T | Problem]:
    """Yield what comes before any damage, and then the damage as a problem."""
    try:
        yield from stream
    except SourceError as error:
        yield Problem(str(error))
