"""Decides what becomes of each turn of a reading: it is known, withheld or purged, or a new message to file."""

import sqlite3
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

from mempalace_mcp.derive.cutting import Passage
from mempalace_mcp.derive.speech import forms
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.ingest import cursors, record, retirement, screening, speech
from mempalace_mcp.ingest.messages import passages
from mempalace_mcp.ingest.messages.passages import Change
from mempalace_mcp.ingest.messages.repeats import Repeats
from mempalace_mcp.ingest.placement import Target
from mempalace_mcp.memory import filing
from mempalace_mcp.readers.reading import Reading
from mempalace_mcp.readers.turns import Turn, digest, one_line
from mempalace_mcp.store import messages, occurrences, sessions, tombstones, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.messages import Filed
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.message import Message
from mempalace_mcp.text.secrets.repeats import PrivateSpans

if TYPE_CHECKING:
    from mempalace_mcp.ingest.capture import Filer

_MAX_PATH = 4096


def copy_key(key: str, session: str) -> str:
    return digest("copy", key, session)


class Intake:
    """Goes through one reading's turns. It only reads the palace, so it needs no write lock."""

    def __init__(self, filer: "Filer", reading: Reading, turns: list[Turn], hidden: PrivateSpans) -> None:
        self._hidden = hidden
        self.reading, self.keys = reading, [speech.key_of(turn) for turn in turns]
        # A client may write a message twice.
        first = dict(zip(reversed(self.keys), reversed(turns), strict=True))
        self.turns = deque(first[key] for key in dict.fromkeys(self.keys))
        self.session = record.session_key(reading.cursor.state.session or filer.source.path.stem)
        self.parent = reading.cursor.state.parent
        self.withheld: list[Turn] = []
        self.repeats = Repeats()
        # Whether a new message belongs before, or in the place of, what the session already had.
        self.has_filled_in = False
        self._filer, self._previous, self._has_new = filer, reading.previous, False
        # The session that first filed the turn in hand, if one has.
        self._owner: str | None = None
        with filer.store.read() as db:
            self._purged = screening.purged_steps(db, reading, self.session)

    def next_batch(self, db: Connection) -> list[Change]:
        """Return the changes for as many turns as one transaction may file."""
        changes, size = list[Change](), 0
        has_gaps = cursors.withholds_any(db)
        while self.turns and size < passages.BATCH:
            turn = self.turns.popleft()
            try:
                taken = [one for one in (self._take(db, turn, has_gaps), self._copy(db, turn)) if one is not None]
            except sqlite3.Error:
                raise
            except Exception as error:  # noqa: BLE001 - whatever one message holds, the others are filed
                self._report(turn, error, "was not filed")
                continue
            changes += reversed(taken)
            size += sum(len(one.new) or 1 for one in taken)
            self._has_new |= bool(taken)
        return changes

    def _take(self, db: Connection, turn: Turn, has_gaps: bool) -> Change | None:
        filer, key, before = self._filer, speech.key_of(turn), None
        if is_dialogue := turn.is_dialogue and turn.form != forms.COMMIT:
            before, self._previous = self._previous, turn
        session = self._session_of(turn)
        known = messages.find(db, key)
        known = None if known and known.undone else known
        first = known or _filed_in_passages(db, key)
        self._owner = first.session if first else None
        if first:
            filer.tally.known += is_dialogue
            self.has_filled_in |= self._has_new or not known
            self.parent = first.session if is_dialogue and first.session != session else self.parent
            if known and known.derived != messages.STALE:
                return None
        if turn.key in self._purged or (has_gaps and self._is_withheld(db, turn, key)):
            if turn.key in self._purged:
                filer.tally.purged += 1
            elif not first:
                self.withheld.append(turn)
            self._previous = None  # Or the next "yes" would file it as an approved proposal.
            return None
        if before and has_gaps and cursors.is_withheld(db, before, self.parent):
            before = None
        message = known.message if known else self._message_of(turn)
        if before and message.role == "human" and before.role == "assistant":
            message = replace(message, follows=before.key)
        if first and filer.mode == "all":
            filed = replace(first, message=replace(message, taken_back=first.message.taken_back), clock=None)
            return self._change(db, turn, filed, wings.by_id(db, first.wing), before)
        change = self._change(db, turn, self._filed(turn, message, session), filer.wing, before)
        # Where only memories are kept, what was stored under other settings stays as it is.
        return change if filer.mode == "all" else replace(change, outdated=[]) if change.new else None

    def _message_of(self, turn: Turn) -> Message:
        message = self._filer.ahead.message_of(turn, self._filer.source.modified)
        return message.cut(self._hidden.find(message.plain))

    def _filed(self, turn: Turn, message: Message, session: str) -> Filed:
        filer, client = self._filer, self.reading.cursor.client
        speaker = validate.as_name(turn.author) if turn.author else filer.agent
        return Filed(
            message=message,
            session=session,
            client=client,
            added_by=validate.optional_name("added_by", speaker or ("user" if turn.role == "human" else client)),
            source_file=validate.optional_name("source_file", one_line(str(filer.source)), _MAX_PATH),
            run=filer.run,
        )

    def _copy(self, db: Connection, turn: Turn) -> Change | None:
        """Note that a fork holds another session's message, which is stored only once."""
        if self._owner in (None, session := self._session_of(turn)) or self._filer.mode != "all":
            return None
        if turn.form == forms.COMMIT:
            return None
        key, at = speech.key_of(turn), speech.time_of(turn, self._filer.source.modified)
        copy = Message(copy_key(key, session), turn.role, "", at, copy_of=key)
        known = messages.find(db, copy.key)
        if (known and not known.undone) or tombstones.steps_among(db, [copy.key]):
            return None
        return Change(self._filed(turn, copy, session), self._filer.wing, [])

    def _session_of(self, turn: Turn) -> str:
        return record.session_key(turn.session) if turn.session else self.session

    def _change(self, db: Connection, turn: Turn, filed: Filed, wing: Target, before: Turn | None) -> Change:
        filer, message = self._filer, filed.message
        message = replace(message, author=message.author and filed.added_by)
        try:
            message, found = self._cut(db, message, filed.session, wing, before)
            found = [one for one in found if one.is_extracted or filer.mode == "all"]
            filer.tally.note_private(filer.source.path, [message.text])
            return passages.plan(db, replace(filed, message=message), wing, found, filer.ahead.content_of)
        except sqlite3.Error:
            raise
        except Exception as error:
            if not tombstones.are_none(db):  # Without its passages, nothing shows that it holds no purged text.
                raise
            self._report(turn, error, "was kept but cannot be searched")
            return Change(replace(filed, message=message), wing, [])

    def _cut(
        self, db: Connection, message: Message, session: str, wing: Target, before: Turn | None
    ) -> tuple[Message, list[Passage]]:
        """Return the message without what was purged, and its passages."""
        filer, is_echo = self._filer, passages.echoes(db, session, self.repeats)
        previous = None
        if before and message.follows:
            stored = messages.find(db, before.key)
            previous = stored.message if stored else filer.ahead.message_of(before, filer.source.modified)
            previous = previous.cut(self._hidden.find(previous.plain))
        while True:
            found = filer.ahead.passages_of(message, previous, is_echo)
            if tombstones.are_none(db):
                return message, found
            lengths = tombstones.quote_lengths(db) if message.form in (forms.PLAN, forms.SUMMARY, forms.COMMIT) else []
            gone = [one for one in found if filing.was_purged(db, wing, one.text)]
            filer.tally.purged += len(gone)
            found = [one for one in found if one not in gone and not tombstones.is_quoted_in(db, one.text, lengths)]
            screened = screening.without(message, (span for one in gone for span in message.locate(one.text)))
            screened = screening.without_purged_text(db, screened, (one.text for one in found))
            if screened == message:
                return message, found
            message = screened

    def _is_withheld(self, db: Connection, turn: Turn, key: str) -> bool:
        """Say whether a turn must stay out. A summary would repeat whatever its session withheld."""
        gaps = map(cursors.gap_in, (turn.session, self.parent))
        if turn.form == forms.SUMMARY and (self.withheld or cursors.among_withheld(db, gaps)):
            return True
        return cursors.is_withheld(db, turn, self.parent) or bool(cursors.among_withheld(db, [key]))

    def _report(self, turn: Turn, error: Exception, outcome: str) -> None:
        cause = str(error) if isinstance(error, InvalidInput) else f"{type(error).__name__}. Please report it."
        when = f" of {times.second(times.stamp(turn.at))}" if turn.at else ""
        source = self._filer.source
        self._filer.tally.fail(source.path, f"A message{when} in {source} {outcome}, and the rest was filed: {cause}")


def _filed_in_passages(db: Connection, key: str) -> Filed | None:
    """Say where a message was filed of which only passages are stored, as they were before format 3."""
    rows = [row for row in occurrences.of_message(db, key) if not row["undone"] and row["session"]]
    if not rows or any(retirement.is_retired(db, row["drawer"]) for row in rows):
        return None
    row = min(rows, key=lambda one: one["source_key"])
    session = sessions.by_id(db, row["session"])
    is_proposal = row["source_key"].endswith(forms.APPROVAL) and row["added_by"] == session.client and not row["form"]
    return Filed(
        message=Message(key, row["origin"], "", row["recorded_at"], taken_back=row["form"] == forms.TAKEN_BACK),
        wing=row["wing"],
        session=session.key,
        client=session.client,
        added_by="user" if is_proposal else row["added_by"],
        source_file=row["source_file"],
        run=row["run"],
    )
