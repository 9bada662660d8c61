"""Brings a message's drawers in line with what today's rules make of it. Capture and the derive job both do so."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from mempalace_mcp.derive import cutting
from mempalace_mcp.derive.cutting import Passage
from mempalace_mcp.derive.speech import cues
from mempalace_mcp.ingest import retirement
from mempalace_mcp.ingest.messages.repeats import Repeats
from mempalace_mcp.ingest.placement import Target
from mempalace_mcp.memory import filing, outdated, trust
from mempalace_mcp.projects import Project
from mempalace_mcp.store import drawers, fulltext, occurrences, sessions, tombstones
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.messages import Filed
from mempalace_mcp.text import fingerprints, times, validate
from mempalace_mcp.text.message import Message
from mempalace_mcp.text.words import words
from mempalace_mcp.work import messages as conversation

# How many passages one transaction files.
BATCH = 100


@dataclass(frozen=True)
class Change:
    """Holds the passages to file for one message, and its stored ones that are outdated or must come back."""

    filed: Filed
    wing: Target
    new: list[filing.Prepared]
    outdated: list[Row] = field(default_factory=list)
    revived: list[Row] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.new or self.outdated or self.revived)


def plan(
    db: Connection,
    filed: Filed,
    wing: Target,
    found: Sequence[Passage],
    content_of: Callable[[Passage], filing.Content | None] = lambda _: None,
) -> Change:
    """Compare the passages that were `found` with those that are stored. It needs no write lock."""
    message = filed.message
    stored = [row for row in occurrences.of_message(db, message.key) if row["outdated"] or not row["undone"]]
    standing = [row for row in stored if not row["undone"]]
    wanted = {_described(message, one): one for one in found if not validate.is_blank(one.text)}
    # What somebody decided on stays as it is, and the rest of the message is cut round it.
    others = [row for row in standing if _stored_as(row) not in wanted]
    kept = [row for row in others if outdated.is_decided(db, row["id"])]
    numbers = {row["drawer"] for row in standing}
    revived = [row for row in stored if row["drawer"] not in numbers and outdated.is_decided(db, row["id"])]
    if fixed := [*kept, *revived]:
        holes = [span for row in fixed for span in message.locate(row["text"], occurrences.offset(row["source_key"]))]
        texts, keys = {row["text"] for row in fixed}, {row["source_key"] for row in fixed}
        rest = cutting.around([one for one in wanted.values() if one.text not in texts], message, holes)
        # After a purge the places have moved, so another passage may now begin where a kept one once did.
        rest = (replace(one, place=f"0{one.place}") if _key(message, one) in keys else one for one in rest)
        wanted = {_described(message, one): one for one in rest}
    held = set(map(_stored_as, standing))
    return Change(
        filed,
        wing,
        [filing.prepare(_draft(filed, wing, one), content_of(one)) for key, one in wanted.items() if key not in held],
        [row for row in standing if _stored_as(row) not in wanted and row not in kept],
        revived,
    )


def apply(
    db: Connection, changes: Sequence[Change], here: Project | None, judge_in: float | None = None
) -> list[filing.Outcome]:
    """Carry out the changes, and return what became of each new passage."""
    for change in changes:
        for row in change.outdated:
            occurrences.outdate(db, row["source_key"], row["drawer"])
        for row in change.revived:
            occurrences.revise(db, row["source_key"], row["drawer"], undone=False, outdated=False, position=0)
    new = [item for change in changes for item in change.new]
    outcomes = filing.file_all(db, new, Actor(None, times.stamp(times.now())), here, judge_in)
    for change in changes:
        for row in (*change.outdated, *change.revived):
            trust.refresh(db, row["id"])
    return outcomes


def in_parts(change: Change) -> Iterator[Change]:
    """Split the change of a long message, so that no transaction keeps other writers waiting."""
    yield replace(change, new=change.new[:BATCH])
    for start in range(BATCH, len(change.new), BATCH):
        yield Change(change.filed, change.wing, change.new[start : start + BATCH])


def renumber(db: Connection, session_key: str) -> None:
    """Number a session's passages in the order in which they were said, since search reads a passage's neighbours."""
    if session := sessions.find(db, session_key):
        rows = (row for entry in conversation.entries(db, session.id) for row in entry.rows)
        for position, row in enumerate(rows):
            if row["position"] != position:
                occurrences.revise(db, row["source_key"], row["drawer"], position=position)


def echoes(db: Connection, session: str, repeats: Repeats) -> cutting.IsEcho:
    """Return the test of whether a sentence repeats, word for word, a memory that the agent may have been handed."""
    purged = tombstones.quote_lengths(db)

    def is_echo(sentence: str, message: Message) -> bool:
        if purged and tombstones.is_quoted_in(db, sentence, purged):
            return True
        for said in dict.fromkeys([sentence, sentence.partition(": ")[2]]):
            if len(terms := words(said)) >= fingerprints.SHORTEST_RUN:
                alike = drawers.by_number(db, fulltext.saying(db, terms[:60], 5)).values()
                found = [d for d in alike if d.is_memory and not d.is_outdated and not retirement.is_retired(db, d.n)]
                # `install` files the newest first, and nobody can have been handed what was only said later.
                found = [d for d in found if d.kind == "note" or d.recorded_at <= message.at]
                own = sessions.find(db, session) if found else None
                if any(d.kind == "note" or own is None or d.session != own.id for d in found):
                    if message.role == "assistant":
                        repeats.notice(found, message.plain, session, message.at)
                    return True
        return False

    return is_echo


def _key(message: Message, passage: Passage) -> str:
    return f"{message.key}:{passage.place}"


def _described(message: Message, passage: Passage) -> tuple[str | None, ...]:
    return _key(message, passage), passage.text, passage.room, passage.form, passage.speaker, _emotion(passage)


def _stored_as(row: Row) -> tuple[str | None, ...]:
    return row["source_key"], row["text"], row["room_name"], row["form"], row["origin"], row["emotion"]


def _emotion(passage: Passage) -> str | None:
    return cues.emotion(passage.text) if passage.is_extracted else None


def _draft(filed: Filed, wing: Target, passage: Passage) -> filing.Draft:
    # An approved proposal is the agent's, although the person's message brings it.
    is_proposal = passage.speaker != filed.message.role and filed.added_by == "user"
    return filing.Draft(
        text=passage.text,
        wing=wing,
        room=passage.room,
        kind="extracted" if passage.is_extracted else "conversation",
        origin=passage.speaker,
        recorded_at=times.moment(filed.message.at),
        added_by=filed.client if is_proposal else filed.added_by,
        source_file=filed.source_file,
        source_key=_key(filed.message, passage),
        session=filed.session,
        client=filed.client,
        emotion=_emotion(passage),
        run=filed.run,
        form=passage.form,
    )
