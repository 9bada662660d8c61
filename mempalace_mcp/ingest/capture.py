"""Files what was said and done in a transcript. The hook's jobs and `mine` both come through here."""

import sqlite3
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial

from mempalace_mcp.derive.speech import cues, forms
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.ingest import cursors, placement, record, retirement, speech
from mempalace_mcp.ingest.ahead.preparation import Preparation
from mempalace_mcp.ingest.repeats import Repeats
from mempalace_mcp.ingest.runs import ActiveRun, Tally
from mempalace_mcp.memory import filing
from mempalace_mcp.projects import Project
from mempalace_mcp.readers.reading import speech as kept_speech
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.transcripts import Reading
from mempalace_mcp.readers.turns import SUMMARY, Turn, one_line
from mempalace_mcp.readers.work import Commit
from mempalace_mcp.store import drawers, fulltext, sessions, tombstones, wings
from mempalace_mcp.store.database import Connection, Store, clear_meta, get_meta, set_meta
from mempalace_mcp.store.events import Actor
from mempalace_mcp.text import fingerprints, times, validate
from mempalace_mcp.text.words import words

_BATCH = 100
_UNFINISHED, _FORMER = "unfinished:", "former:"


@dataclass(frozen=True)
class Filer:
    store: Store
    source: Source
    wing: str | Project
    mode: str
    here: Project | None = None
    active_run: ActiveRun | None = None
    dry_run: bool = False
    tally: Tally = field(default_factory=Tally)
    judge_in: float | None = None
    agent: str | None = None
    setting: record.Setting = field(default_factory=record.Setting)
    ahead: Preparation = field(default_factory=Preparation)

    @property
    def _run(self) -> str | None:
        return self.active_run.id if self.active_run else None

    def file(self, reading: Reading) -> None:
        """File the reading's turns and work. A turn that cannot be filed is reported, and costs no other."""
        with self.store.read() as db:
            work = record.prepare(db, reading, self.source, self.setting)
        self._file_speech(reading, {commit.key: _message(commit, reading) for commit in work.commits})
        self.tally.actions += work.size
        if not self.dry_run:
            record.save(self._write, work, reading.cursor.client, self._wing_id, self._run)
            record.take_back(self._write, reading, self.source)

    def _write(self) -> AbstractContextManager[Connection]:
        return self.active_run.write() if self.active_run else self.store.write()

    def _wing_id(self, db: Connection) -> int:
        return wings.ensure(db, self.wing, self.here).id

    def _file_speech(self, reading: Reading, messages: dict[str, Turn]) -> None:
        parent, repeats, withheld = reading.cursor.state.parent, Repeats(), list[Turn]()
        previous = reading.previous
        turns = deque(filter(None, (messages.pop(step.key, None) or kept_speech(step) for step in reading.steps)))
        while turns:
            batch, long = list[filing.Prepared](), list[filing.Prepared]()
            with self.store.read() as db:
                purged, has_gaps = tombstones.quote_lengths(db), cursors.withholds_any(db)
                while turns and len(batch) < _BATCH and not long:
                    turn = speech.with_own_key(said := turns.popleft())
                    is_dialogue = turn.is_dialogue and turn.form != forms.COMMIT
                    before, previous = (previous, turn) if is_dialogue else (None, previous)
                    if saved := _saved(db, turn):
                        self.tally.known += is_dialogue
                        parent = saved[0] if is_dialogue and saved[0] not in (None, turn.session) else parent
                        continue
                    if has_gaps and _is_withheld(db, said, turn.key, parent, bool(withheld)):
                        withheld.append(said)
                        previous = None  # Or the next "yes" would file it as an approved proposal.
                        continue
                    if has_gaps and before and cursors.is_withheld(db, before, parent):
                        before = None
                    found = self._prepare(reading, turn, before, partial(_is_stored, db, repeats, purged))
                    if purged and not is_dialogue:
                        found = [one for one in found if not tombstones.is_quoted_in(db, one.draft.text, purged)]
                    (long if len(found) > _BATCH else batch).extend(found)
            self._commit(batch)
            if long:
                self._commit_in_parts(turn, long)
        self.tally.withheld += len(withheld)
        if self.dry_run:
            return
        repeats.save(self.store, self._run)
        session = reading.cursor.state.session
        if withheld or (parent and session):
            with self.store.write() as db:
                if withheld:  # Under this session too, for a fork of the fork.
                    cursors.withhold(db, [*cursors.marks(withheld), cursors.gap_in(session)])
                if parent and session:
                    sessions.set_parent(db, validate.as_name(session), validate.as_name(parent))

    def _prepare(
        self, reading: Reading, turn: Turn, previous: Turn | None, is_known: speech.IsKnown
    ) -> list[filing.Prepared]:
        try:
            found = [one for one in self.ahead.passages_of(turn, previous, is_known) if not validate.is_blank(one.text)]
            self.tally.note_private(self.source.path, (one.text for one in found))
            wanted = (passage for passage in found if passage.is_extracted or self.mode == "all")
            return [filing.prepare(self._draft(one, reading), self.ahead.content_of(one)) for one in wanted]
        except sqlite3.Error:
            raise
        except Exception as error:  # noqa: BLE001 - whatever one message holds, the others are filed
            cause = str(error) if isinstance(error, InvalidInput) else f"{type(error).__name__}. Please report it."
            when = f" of {times.second(times.stamp(turn.at))}" if turn.at else ""
            self.tally.fail(
                self.source.path, f"A message{when} in {self.source} was not filed, and the rest was: {cause}"
            )
            return []

    def _commit_in_parts(self, turn: Turn, found: list[filing.Prepared]) -> None:
        """File a long message in short transactions. Until the last, a note says that it is not yet whole."""
        if not self.dry_run:
            with self.store.write() as db:
                set_meta(db, _UNFINISHED + turn.key, 1)
        for start in range(0, len(found), _BATCH):
            self._commit(found[start : start + _BATCH])
            self.store.make_way()
        if not self.dry_run:
            with self.store.write() as db:
                clear_meta(db, _UNFINISHED + turn.key, 1)

    def _draft(self, passage: speech.Passage, reading: Reading) -> filing.Draft:
        turn = passage.turn
        speaker = "user" if passage.speaker == "human" else reading.cursor.client
        return filing.Draft(
            text=passage.text,
            wing=self.wing,
            room=passage.room,
            kind="extracted" if passage.is_extracted else "conversation",
            origin=passage.speaker,
            recorded_at=turn.at or self.source.modified,
            added_by=validate.as_name(turn.author) if turn.author else self.agent or speaker,
            source_file=one_line(str(self.source)),
            source_key=f"{turn.key}:{passage.place}",
            session=validate.as_name(turn.session or self.source.path.stem),
            client=reading.cursor.client,
            emotion=cues.emotion(passage.text) if passage.is_extracted else None,
            run=self._run,
            form=passage.form,
        )

    def _commit(self, batch: list[filing.Prepared]) -> None:
        if self.dry_run:
            for item in batch:
                self.tally.filed(item.draft.kind, placement.name_of(self.wing), item.draft.room)
        elif batch:
            with self._write() as db:
                for session in {item.draft.session for item in batch}:
                    sessions.move_if_undone(db, session, self._wing_id(db))
                outcomes = filing.file_all(db, batch, Actor(None, times.stamp(times.now())), self.here, self.judge_in)
            for item, done in zip(batch, outcomes, strict=True):
                self.tally.purged += done.drawer is None
                if done.drawer and not done.is_replay:
                    self.tally.filed(item.draft.kind, done.drawer.wing_name, item.draft.room)


def _message(commit: Commit, reading: Reading) -> Turn:
    state = reading.cursor.state
    text, session = commit.message or commit.subject, commit.session or state.session
    return Turn(commit.key, "assistant", text, commit.at, session, state.cwd, form=forms.COMMIT)


def _is_withheld(db: Connection, turn: Turn, key: str, parent: str | None, after_a_gap: bool) -> bool:
    """Say whether a turn must stay out. A summary would repeat whatever its session withheld."""
    if turn.form == SUMMARY and (
        after_a_gap or cursors.among_withheld(db, map(cursors.gap_in, (turn.session, parent)))
    ):
        return True
    return cursors.is_withheld(db, turn, parent) or (key != turn.key and bool(cursors.among_withheld(db, [key])))


def note_former_key(db: Connection, key: str, former: str) -> None:
    """Note the key under which release 1.0, which cleaned its text differently, saved a message."""
    set_meta(db, _FORMER + key, former)


def _saved(db: Connection, turn: Turn) -> tuple[str | None] | None:
    """Return the session in which this message was first saved, if all of it was and that is not undone."""
    said = (
        "SELECT s.key, o.drawer FROM standing o LEFT JOIN sessions s ON s.id = o.session"
        " WHERE o.source_key >= ?1 || ':' AND o.source_key < ?1 || ';'"
    )
    rows = db.execute(said, [turn.key]).fetchall()
    if not rows and (former := get_meta(db, _FORMER + turn.key)):
        rows = db.execute(said, [former]).fetchall()
    if not rows or get_meta(db, _UNFINISHED + turn.key) or any(retirement.is_retired(db, row[1]) for row in rows):
        return None
    return (rows[0][0],)


def _is_stored(db: Connection, repeats: Repeats, purged: Sequence[int], sentence: str, turn: Turn) -> bool:
    """Say whether the sentence repeats, word for word, a memory that the agent may have been handed."""
    if purged and tombstones.is_quoted_in(db, sentence, purged):
        return True
    for said in dict.fromkeys([sentence, sentence.partition(": ")[2]]):
        if len(terms := words(said)) >= fingerprints.SHORTEST_RUN:
            alike = drawers.by_number(db, fulltext.saying(db, terms[:60], 5))
            found = [d for d in alike.values() if not retirement.is_retired(db, d.n)]
            # `install` files the newest first, and nobody can have been handed what was only said later.
            found = [d for d in found if d.kind == "note" or not turn.at or d.recorded_at <= times.stamp(turn.at)]
            own = sessions.find(db, turn.session or "") if found else None
            if any(d.kind == "note" or own is None or d.session != own.id for d in found):
                if turn.role == "assistant":
                    repeats.notice(found, turn.text, turn.session, turn.at)
                return True
    return False
