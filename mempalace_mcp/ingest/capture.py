"""Files what was said and done in a transcript. The hook's jobs and `mine` both come through here."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from mempalace_mcp.derive import versions
from mempalace_mcp.derive.speech import forms
from mempalace_mcp.ingest import cursors, modes, placement, prompt_history, record, runs
from mempalace_mcp.ingest.ahead.preparation import Preparation
from mempalace_mcp.ingest.messages import passages, private
from mempalace_mcp.ingest.messages.intake import Intake, copy_key
from mempalace_mcp.ingest.messages.passages import Change
from mempalace_mcp.ingest.runs import ActiveRun, Tally
from mempalace_mcp.projects import Project
from mempalace_mcp.readers.reading import Reading, speech
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.turns import Turn
from mempalace_mcp.readers.work import Commit
from mempalace_mcp.store import actions, derivation, jobs, messages, occurrences, sessions, wings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.text import validate
from mempalace_mcp.text.secrets.repeats import PrivateSpans


@dataclass(frozen=True)
class Filer:
    store: Store
    source: Source
    wing: placement.Target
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
    def run(self) -> str | None:
        return self.active_run.id if self.active_run else None

    def file(self, reading: Reading) -> None:
        """File the reading's turns and work. A turn that cannot be filed is reported, and costs no other."""
        reading = modes.admitted(self.store, reading, self.setting, self.dry_run)
        if not self.dry_run:
            prompt_history.give_way(self.store, reading, self.mode == "all")
        with self.store.read() as db:
            hidden = private.repeats(db, reading, self.source.path)
            work = self._work(db, reading, hidden)
        commits = {commit.key: _message(commit, reading) for commit in work.commits}
        turns = (commits.pop(step.key, None) or speech(step) for step in reading.steps)
        intake = Intake(self, reading, [turn for turn in turns if turn and turn.text], hidden)
        while intake.turns:
            with self.store.read() as db:
                changes = intake.next_batch(db)
            self._commit(changes)
        self.tally.withheld += len(intake.withheld)
        self.tally.actions += work.size
        if not self.dry_run:
            self._finish(intake)
            record.save(self._write, work, reading.cursor.client, self._wing_id, self.run)
            take_back(self.store, reading, intake.session)
            if hidden and reading.steps:
                with self.store.write() as db:
                    jobs.enqueue(db, private.JOB, validate.storable(str(self.source)), {}, jobs.URGENT)

    def _work(self, db: Connection, reading: Reading, hidden: PrivateSpans) -> record.Record:
        """Return the new actions, without the repeats of private spans."""
        if not hidden:
            return record.prepare(db, reading, self.source, self.setting)
        reading.cursor.state.private = True
        # A branch's key is a hash of its name, so that is cut first. Paths come last, since they decide what is kept.
        reading.cursor.state.branch = reading.cursor.state.branch and hidden.cut(reading.cursor.state.branch)
        for one in (step for step in reading.steps if isinstance(step, Commit)):
            one.branch = one.branch and hidden.cut(one.branch)
        setting = replace(self.setting, branch=self.setting.branch and hidden.cut(self.setting.branch))
        work = record.prepare(db, reading, self.source, setting)
        cut = {key: list(private.without(hidden, some)) for key, some in work.actions.items()}
        return replace(work, actions=cut, completed=list(private.without(hidden, work.completed)))

    def _write(self) -> AbstractContextManager[Connection]:
        return self.active_run.write() if self.active_run else self.store.write()

    def _wing_id(self, db: Connection) -> int:
        return wings.ensure(db, self.wing, self.here).id

    def _commit(self, changes: list[Change]) -> None:
        """Save messages with their passages. Only the last may be too long for one transaction."""
        self.tally.messages += len(changes) if self.mode == "all" else 0
        if self.dry_run or not changes:
            for item in (item for change in changes for item in change.new):
                self.tally.filed(item.draft.kind, placement.name_of(self.wing), item.draft.room)
            return
        first, *rest = passages.in_parts(changes[-1])
        with self._write() as db:
            for session in {change.filed.session for change in changes}:
                sessions.move_if_undone(db, session, self._wing_id(db))
            homes = {one: wings.ensure(db, one, self.here).id for one in dict.fromkeys(one.wing for one in changes)}
            for change in changes if self.mode == "all" else ():
                # If the rest of it is never filed, the derive job finds it stale.
                version = messages.STALE if rest and change is changes[-1] else versions.PASSAGES
                messages.save(db, replace(change.filed, wing=homes[change.wing], derived=version))
            self._apply(db, [*changes[:-1], first])
        for part in rest:
            self.store.make_way()
            with self._write() as db:
                self._apply(db, [part])
                if part is rest[-1]:
                    messages.set_derived(db, [part.filed.message.key], versions.PASSAGES)

    def _apply(self, db: Connection, changes: list[Change]) -> None:
        outcomes = passages.apply(db, changes, self.here, self.judge_in)
        for item, done in zip((item for change in changes for item in change.new), outcomes, strict=True):
            self.tally.purged += done.drawer is None
            if done.drawer and not done.is_replay:
                self.tally.filed(item.draft.kind, done.drawer.wing_name, item.draft.room)

    def _finish(self, intake: Intake) -> None:
        intake.repeats.save(self.store, self.run)
        if intake.reading.cursor.state.prompts > 1:
            _count_first_prompt(self.store, intake.session)
        if not (intake.withheld or intake.parent or intake.has_filled_in):
            return
        with self.store.write() as db:
            if intake.withheld:  # Under this session too, for a fork of the fork.
                gap = cursors.gap_in(intake.reading.cursor.state.session)
                cursors.withhold(db, [*cursors.marks(intake.withheld), gap])
            if intake.parent:
                sessions.set_parent(db, intake.session, record.session_key(intake.parent))
            if intake.has_filled_in:
                put_in_order(db, intake.session, intake.keys)


def _count_first_prompt(store: Store, session_key: str) -> None:
    """Let a prompt that was filed as its session's only one give rules, now that a second shows a person at work."""
    alone = "s.key = ? AND json_extract(m.facts, '$.alone')"
    with store.read() as db:
        if not list(messages.select(db, alone, [session_key])):
            return
    with store.write() as db:
        for one in list(messages.select(db, alone, [session_key])):
            messages.revise(db, one, replace(one.message, alone=False))
            derivation.expect_for(db, [one.message.key])


def put_in_order(db: Connection, session_key: str, keys: list[str]) -> None:
    """Give a session's messages, and their passages, the order that these keys have in its transcript."""
    if session := sessions.find(db, session_key):
        messages.put_in_order(db, session.id, [one for key in keys for one in (key, copy_key(key, session_key))])
        passages.renumber(db, session_key)


def take_back(store: Store, reading: Reading, session_key: str) -> None:
    """Mark the messages and the actions of rewound branches, whichever reading filed them."""
    for some in runs.batches(record.rewound_in(reading)):
        with store.write() as db:
            # Only the session's own: a fork that rewinds takes nothing back in the session that it came from.
            if session := sessions.find(db, session_key):
                actions.take_back(db, session.id, some)
                for key in some:
                    _take_back(db, session, key)


def _take_back(db: Connection, session: sessions.SessionRow, key: str) -> None:
    # Each showing of a plan has the plan's key, a dot and more.
    own = "+m.session = ?1 AND (m.key >= ?2 AND m.key < ?2 || '/' OR m.key = ?3)"
    for one in list(messages.select(db, own, [session.id, key, copy_key(key, session.key)])):
        if not one.message.taken_back and one.message.form != forms.COMMIT:
            messages.revise(db, one, replace(one.message, taken_back=True))
    said = (
        "SELECT source_key, drawer FROM occurrences WHERE source_key > ?1 AND source_key < ?1 || ';'"
        " AND +session = ?2 AND form NOT IN (?3, ?4)"
    )
    for source_key, drawer in db.execute(said, [key, session.id, forms.TAKEN_BACK, forms.COMMIT]).fetchall():
        occurrences.demote(db, source_key, drawer, forms.TAKEN_BACK)


def _message(commit: Commit, reading: Reading) -> Turn:
    state = reading.cursor.state
    text, session = commit.message or commit.subject, commit.session or state.session
    return Turn(commit.key, "assistant", text, commit.at, session, state.cwd, form=forms.COMMIT)
