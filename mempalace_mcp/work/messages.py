"""Gives a session's messages in order, each with the passages that were cut from it."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby

from mempalace_mcp import work_models
from mempalace_mcp.derive.speech import forms
from mempalace_mcp.memory import conflicts, summaries
from mempalace_mcp.store import actions, drawers, occurrences
from mempalace_mcp.store import messages as record
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.messages import Filed
from mempalace_mcp.text import stitching, times
from mempalace_mcp.text.passages import Span


@dataclass(frozen=True)
class Passage:
    """Locates a drawer in its message. With `opening` before it, it is Markdown even if cut from code or a table."""

    id: str
    start: int
    end: int
    opening: str
    # Empty for plain speech, and else one of derive/speech/forms.py.
    form: str
    kind: str
    room: str
    trust_status: str
    archived: bool
    superseded_by: str | None
    conflict: str | None


@dataclass(frozen=True)
class Message:
    """Holds one message. `number` counts from 1 in its session, and `approved` says that a person accepted it.

    A `partial` one is put together from its passages, because the record does not hold it whole.
    """

    number: int
    origin: str
    by: str | None
    at: str
    text: str
    passages: tuple[Passage, ...]
    approved: bool = False
    form: str = ""
    partial: bool = False

    def only(self, drawer_id: str) -> "Message":
        """Return the message with nothing in it but this passage."""
        passage = next(one for one in self.passages if one.id == drawer_id)
        part = self._part(Span(passage.start, passage.end), passage.form, passage.opening)
        return replace(part, passages=(replace(passage, start=len(passage.opening), end=len(part.text), opening=""),))

    def by_form(self) -> list["Message"]:
        """Split the message where its form changes, as from what a person typed to what they pasted."""
        if self.form or not any(one.form for one in self.passages):
            return [self]
        pieces, end = list[tuple[str, Span]](), 0
        for one in [*self.passages, None]:
            start = one.start if one else len(self.text)
            # Words in no passage were typed. A bare fence or quotation mark stays with what it encloses.
            if any(map(str.isalnum, self.text[end:start])):
                pieces.append(("", Span(end, end := start)))
            if one:
                pieces.append((one.form, Span(end, end := max(end, one.end))))
        runs = [(form, next(run)[1].start) for form, run in groupby(pieces, key=lambda piece: piece[0])]
        ends = [*(start for _, start in runs[1:]), len(self.text)]
        return [self._part(Span(start, end), form) for (form, start), end in zip(runs, ends, strict=True)]

    def _part(self, span: Span, form: str, opening: str = "") -> "Message":
        text = span.of(self.text)
        start = span.start + len(text) - len(text.lstrip("\n"))
        shift = len(opening) - start
        inside = (one for one in self.passages if span.start <= one.start < span.end)
        moved = tuple(replace(one, start=one.start + shift, end=one.end + shift, opening="") for one in inside)
        return replace(self, text=opening + self.text[start : span.end].rstrip(), passages=moved, form=form)


@dataclass
class Entry:
    """Holds a message of the record with its standing occurrences, or only these where the record lacks it."""

    filed: Filed | None
    rows: list[Row] = field(default_factory=list)
    # When a commit was made by hand. Its passages are dated no later than the session's last turn.
    committed_at: str | None = None

    @property
    def at(self) -> str:
        return self.filed.message.at if self.filed else self.committed_at or str(self.rows[0]["recorded_at"])


def entries(db: Connection, session: int) -> list[Entry]:
    """Return what the session itself filed, in order. That includes the notes that were saved in it."""
    recorded = {one.message.key: Entry(one) for one in record.of(db, session)}
    others: dict[str, list[Row]] = defaultdict(list)
    for row in db.execute("SELECT * FROM standing WHERE session = ? ORDER BY position, source_key", [session]):
        key = occurrences.message_key(row["source_key"])
        if key in recorded:
            recorded[key].rows.append(row)
        else:  # What a person approves is the assistant's, and so is no part of their reply.
            is_part = key and _is_speech(row)
            others[f"{key} {row['origin']}" if is_part else f"{row['source_key']} {row['drawer']}"].append(row)
    for rows in [*(one.rows for one in recorded.values()), *others.values()]:
        rows.sort(key=lambda row: (not _is_approval(row), occurrences.offset(row["source_key"])))
    # Times may be equal, or missing. Then the passages' own numbers decide.
    places = accumulate((one.rows[0]["position"] or 0 if one.rows else -1 for one in recorded.values()), max)
    ours = (((one.at, place), one) for one, place in zip(recorded.values(), places, strict=True))
    loose = [Entry(None, rows, _committed_at(db, rows[0])) for rows in others.values()]
    rest = (((one.at, one.rows[0]["position"] or 0), one) for one in loose if not one.committed_at)
    # Commits are linked afterwards and in any order, so their passages' numbers say nothing.
    commits = (((one.at, 0), one) for one in sorted(loose, key=lambda one: one.at) if one.committed_at)
    return [one for _, one in heapq.merge(ours, rest, commits, key=lambda pair: pair[0])]


def _committed_at(db: Connection, row: Row) -> str | None:
    link = actions.find(db, occurrences.message_key(row["source_key"])) if row["form"] == forms.COMMIT else None
    return link.at if link and link.detail == actions.LATER else None


def outline(db: Connection, session: int) -> list[Entry]:
    """Return the session as it is shown: with what it shares with another, and each approval at its proposal."""
    found = [_original(db, one) for one in entries(db, session)]
    by_key = {one.filed.message.key: one for one in found if one and one.filed}
    for one in by_key.values():
        if one.filed and (proposal := by_key.get(one.filed.message.follows or "")):
            proposal.rows += filter(_is_approval, one.rows)
            one.rows = [row for row in one.rows if not _is_approval(row)]
    return [one for one in found if one]


def assemble(db: Connection, number: int, entry: Entry) -> Message:
    stored = drawers.by_number(db, (row["drawer"] for row in entry.rows))
    parts = [(row, summaries.rendered(db, stored[row["drawer"]])) for row in entry.rows]
    approved = any(map(_is_approval, entry.rows))
    if not entry.filed:
        first, (text, spans) = entry.rows[0], _stitched(parts)
        form = first["form"] if len({row["form"] for row in entry.rows}) == 1 else ""
        origin, by = first["origin"], first["added_by"]
        partial = _is_speech(first) and form != forms.COMMIT
        head = Message(number, origin, by, entry.at, text, (), approved, form, partial)
    else:
        said = entry.filed.message
        # The first line keeps its indent, which `plain` lacks.
        text = said.text.replace("\r\n", "\n").rstrip().lstrip("\n")
        lead = len(text) - len(said.plain)
        found = (said.locate(part.text, occurrences.offset(row["source_key"]))[:1] for row, part in parts)
        spans = [Span(one[0].start + lead, one[0].end + lead) if one else Span(0, 0) for one in found]
        form = forms.TAKEN_BACK if said.taken_back else said.form
        head = Message(number, said.role, entry.filed.added_by, said.at, text, (), approved, form)
    placed = sorted(zip(spans, parts, strict=True), key=lambda pair: pair[0])
    joints = stitching.stitch([stitching.Piece(span.start, span.of(text)) for span, _ in placed], text)
    passages = (_passage(db, span, one.opening, *part) for (span, part), one in zip(placed, joints, strict=True))
    return replace(head, at=times.second(head.at), passages=tuple(passages))


def spoken(db: Connection, session: int) -> Iterator[work_models.Spoken]:
    """Yield all that the person and their agent said, exactly as it was written."""
    for entry in outline(db, session):
        if entry.filed:
            said = entry.filed.message
            role, text, form = said.role, said.text, forms.TAKEN_BACK if said.taken_back else said.form
            author = said.author
        elif _is_speech(first := entry.rows[0]) and (not _is_approval(first) or first["form"] == forms.PLAN):
            whole = assemble(db, 0, entry)
            role, text, form, author = whole.origin, whole.text, whole.form, None
        else:
            continue
        if form != forms.COMMIT:
            name = "user" if role == "human" else role
            yield work_models.Spoken(name, text, times.second(entry.at), form, author, not entry.filed)


def _original(db: Connection, entry: Entry) -> Entry | None:
    """Return the message that a fork's copy stands for, unless that has been purged or undone."""
    if not entry.filed or not (key := entry.filed.message.copy_of):
        return entry
    if not (first := record.find(db, key)) or first.undone:
        return None
    rows = [row for row in occurrences.of_message(db, key) if not row["undone"]]
    return Entry(replace(first, message=replace(first.message, taken_back=entry.filed.message.taken_back)), rows)


def _stitched(parts: Sequence[tuple[Row, DrawerRow]]) -> tuple[str, list[Span]]:
    pieces = [stitching.Piece(occurrences.offset(row["source_key"]), part.text) for row, part in parts]
    if parts[0][0]["form"] == forms.PLAN and pieces[1:] and len(pieces[0].text) > pieces[1].offset:
        # A plan's gist may end with a later section, which has its own passage too.
        pieces[0] = stitching.Piece(0, pieces[0].text[: pieces[1].offset + 2].rpartition("\n\n")[0] or pieces[0].text)
    texts = [joint + piece.text for piece, (joint, _) in zip(pieces, stitching.stitch(pieces), strict=True)]
    ends = accumulate(map(len, texts))
    return "".join(texts), [Span(end - len(piece.text), end) for piece, end in zip(pieces, ends, strict=True)]


def _passage(db: Connection, span: Span, opening: str, row: Row, part: DrawerRow) -> Passage:
    return Passage(
        id=part.id,
        start=span.start,
        end=span.end,
        opening=opening,
        form=row["form"],
        kind=part.kind,
        room=part.room_name,
        trust_status=part.trust_status,
        archived=bool(part.archived),
        superseded_by=part.superseded_by,
        conflict=conflicts.remark(db, part),
    )


def _is_speech(row: Row) -> bool:
    return row["kind"] in ("conversation", "extracted") and row["origin"] in ("human", "assistant")


def _is_approval(row: Row) -> bool:
    return bool(row["source_key"].endswith(f":{forms.APPROVAL}"))
