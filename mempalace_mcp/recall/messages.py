"""Puts the messages of a session together again from the passages in which they are stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.memory import conflicts, summaries
from mempalace_mcp.store import drawers
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.occurrences import APPROVAL
from mempalace_mcp.text import stitching, times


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
    """Holds what was kept of one message. `number` counts from 1 in its session.

    A hidden passage leaves a word in square brackets. An `approved` message repeats a proposal that a person accepted.
    """

    number: int
    origin: str
    by: str | None
    at: str
    text: str
    passages: tuple[Passage, ...]
    approved: bool = False

    def only(self, *passages: Passage) -> "Message":
        """Return the message with nothing in it but these neighbouring passages."""
        first = passages[0]
        shift = len(first.opening) - first.start
        moved = tuple(replace(one, start=one.start + shift, end=one.end + shift) for one in passages)
        text = first.opening + self.text[first.start : passages[-1].end]
        return replace(self, text=text, passages=(replace(moved[0], opening=""), *moved[1:]))

    def by_form(self) -> list["Message"]:
        """Split the message where its form changes, as from what a person typed to what they pasted."""
        runs = [tuple(run) for _, run in groupby(self.passages, key=lambda one: one.form)]
        return [self.only(*run) for run in runs] if len(runs) > 1 else [self]


def outline(db: Connection, session: int) -> list[list[Row]]:
    """Return a session's occurrences, message by message. It reads no text."""
    turns: dict[str, list[Row]] = {}
    for row in db.execute(
        "SELECT * FROM standing WHERE session = ? ORDER BY position, source_key",
        [session],
    ):
        turn, _, place = row["source_key"].rpartition(":")
        is_speech = row["kind"] in ("conversation", "extracted") and row["origin"] in ("human", "assistant")
        is_part = is_speech and turn and (_offset(row) is not None or place == APPROVAL)
        # What a person approves is the assistant's, and so is no part of their reply.
        turns.setdefault(f"{turn} {row['origin']}" if is_part else f"{row['source_key']} {row['drawer']}", []).append(
            row
        )
    return [sorted(rows, key=lambda row: _offset(row) or 0) for rows in turns.values()]


def assemble(db: Connection, number: int, rows: Sequence[Row]) -> Message:
    stored = drawers.by_number(db, (row["drawer"] for row in rows))
    parts = [summaries.rendered(db, stored[row["drawer"]]) for row in rows]
    pieces = [stitching.Piece(_offset(row) or 0, part.text) for row, part in zip(rows, parts, strict=True)]
    if rows[0]["form"] == forms.PLAN and pieces[1:] and len(pieces[0].text) > pieces[1].offset:
        # A plan's gist may end with a later section, which has its own passage too.
        pieces[0] = stitching.Piece(0, pieces[0].text[: pieces[1].offset + 2].rpartition("\n\n")[0] or pieces[0].text)
    texts: list[str] = []
    passages: list[Passage] = []
    for row, part, piece, (joint, opening) in zip(rows, parts, pieces, stitching.stitch(pieces), strict=True):
        shown, start = (
            piece.text if part.visible else _mark_of(part),
            len(joint) + (passages[-1].end if passages else 0),
        )
        texts += [joint, shown]
        passages.append(
            Passage(
                id=part.id,
                start=start,
                end=start + len(shown),
                opening=opening,
                form=row["form"],
                kind=part.kind,
                room=part.room_name,
                trust_status=part.trust_status,
                archived=bool(part.archived),
                superseded_by=part.superseded_by,
                conflict=conflicts.remark(db, part),
            )
        )
    first, approved = rows[0], any(row["source_key"].endswith(f":{APPROVAL}") for row in rows)
    at = times.second(first["recorded_at"])
    return Message(number, first["origin"], first["added_by"], at, "".join(texts), tuple(passages), approved)


def _offset(row: Row) -> int | None:
    place = row["source_key"].rpartition(":")[2]
    return int(place) if place.isdecimal() and len(place) < 12 else None


def _mark_of(hidden: DrawerRow) -> str:
    """Return what stands for a hidden passage. A code block that it opened or closed still is."""
    word = "archived" if hidden.archived else "superseded" if hidden.trust_status == "superseded" else "hidden"
    fences = stitching.fences_of(hidden.text)
    return f"[{word}]\n{fences[-1]}" if len(fences) % 2 else f"[{word}]"
