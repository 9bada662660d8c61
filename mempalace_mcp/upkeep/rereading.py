"""Reads again a transcript that an earlier release filed, for the words and the work that it left out.

Each step shares the fate of the last filed message before it: it joins that message's run, or is left out with it.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path

from mempalace_mcp.config import Settings
from mempalace_mcp.derive import cutting, lexicon
from mempalace_mcp.derive.speech import forms
from mempalace_mcp.erase import old_purges
from mempalace_mcp.errors import NotFound, SourceError
from mempalace_mcp.ingest import capture, cursors, modes, record, retirement, runs, speech
from mempalace_mcp.readers import chat_exports, transcripts
from mempalace_mcp.readers.reading import Reading, speech_and_work
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.turns import SUMMARY, Step, Turn, one_line
from mempalace_mcp.readers.work import Commit, TakenBack, Title
from mempalace_mcp.store import events, jobs, occurrences, sessions, tombstones, wings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.wings import gate
from mempalace_mcp.text import times
from mempalace_mcp.text.words import words
from mempalace_mcp.work import linking

_SECOND = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
_FILED = (
    "SELECT o.source_key, o.drawer, o.kind, o.origin, o.form, o.recorded_at AS at, t.text, o.source_file, r.wing,"
    " o.run, NOT o.undone AS stands FROM occurrences o"
    " CROSS JOIN texts t ON t.drawer = o.drawer CROSS JOIN rooms r ON r.id = o.room"
    " WHERE +o.kind IN ('conversation', 'extracted') AND NOT o.outdated AND {}"
)


@dataclass(frozen=True)
class Filed:
    """Holds one stored passage of a message. It `stands` unless its run was undone."""

    source_key: str
    drawer: int
    kind: str
    origin: str
    form: str
    at: str
    text: str
    source_file: str | None
    wing: int
    run: str | None
    stands: bool

    @property
    def key(self) -> str:
        return occurrences.message_key(self.source_key)

    @property
    def is_persons(self) -> bool:
        """Say whether it counts as the person's: their plain words, or a proposal that they approved."""
        return not self.form and (self.origin == "human" or self.source_key.endswith(forms.APPROVAL))


@dataclass(frozen=True)
class Fate:
    """Says what becomes of a step. One that is neither `kept` nor `purged` is left for a later mine or capture."""

    kept: bool = False
    run: str | None = None
    purged: bool = False


_LEFT, _PURGED = Fate(), Fate(purged=True)


def read_again(store: Store, settings: Settings, path: Path) -> None:
    """Bring one file's conversations up to date. Doing it twice changes nothing."""
    with suppress(OSError, SourceError):  # It is gone, or is no transcript. What was filed from it stays as it is.
        source = Source.of(path)
        for reading in chat_exports.Readings(speech_and_work).of(source):
            _bring_up_to_date(store, settings, source, reading)


def _bring_up_to_date(store: Store, settings: Settings, source: Source, reading: Reading) -> None:
    key = record.session_key(reading.cursor.state.session or source.path.stem)
    with store.read() as db:
        session = sessions.find(db, key)
        own = _filed(db, "o.session = ?", session.id) if session else []
        filed, strays = _match(db, reading, own, source)
        unfiled = [turn for turn in reading.turns if turn.key not in filed]
        has_purges = not tombstones.are_none(db)
        gaps = old_purges.gaps(db, session.id) if session and has_purges else []
        purged = old_purges.among(db, unfiled, gaps) if has_purges else set()
        # Today's readers find a few messages that had no key when capture was off. Each goes with the one after it.
        off = cursors.among_withheld(db, (turn.key for turn in reading.turns))
        unmarked = {one.key for one, after in pairwise(reading.turns) if after.key in off and one.key not in filed}
        # These stay as their passages, since only a hash says which of their other words were purged.
        thinned = old_purges.among(db, [one for one in reading.turns if one.key in filed], []) if has_purges else set()
        # A fork that was filed first holds all that its parent said.
        held = own or ([] if purged else [one for passages in filed.values() for one in passages])
        wing = next((wings.by_id(db, one.wing) for one in held if one.stands), None)
    if not held and (not purged or 2 * len(purged) < len(unfiled)):
        return  # It was never filed, and only shares a phrase with something that was purged.
    fates = _fates(reading, filed, purged) if held else [_PURGED] * len(reading.steps)
    if gaps or purged or thinned:  # A summary or a title may retell anything that the session said.
        pairs = zip(reading.steps, fates, strict=True)
        fates = [_PURGED if _retells(step) or step.key in thinned else fate for step, fate in pairs]
    fates = [_PURGED if step.key in unmarked else fate for step, fate in zip(reading.steps, fates, strict=True)]
    _correct(store, filed, strays)
    parts = [(source, reading, fates), *_subagents(source.path, reading, fates)]
    for _, whole, its_fates in parts:
        if gone := [step for step, fate in zip(whole.steps, its_fates, strict=True) if fate.purged]:
            with store.write() as db:
                cursors.withhold(db, cursors.marks_of(replace(whole, steps=gone)))
    if wing and (filer := _filer(store, settings, source, reading, wing, held)):
        for its_source, whole, its_fates in parts:
            _file(replace(filer, source=its_source), whole, its_fates)
        with store.write() as db:
            said = (step for step in reading.steps if isinstance(step, Turn | Commit))
            capture.put_in_order(db, key, [speech.key_of(one) if isinstance(one, Turn) else one.key for one in said])
            for problem in filer.tally.failed.values():
                jobs.note_problem(db, problem)
        if filer.setting.project and filer.setting.keeps_actions:
            linking.expect(store, filer.setting.project)
    if wing:
        capture.take_back(store, reading, key)


def _filed(db: Connection, condition: str, value: object) -> list[Filed]:
    found = [Filed(**row) for row in db.execute(_FILED.format(condition), [value])]
    return [replace(one, stands=one.stands and not retirement.is_retired(db, one.drawer)) for one in found]


def _match(
    db: Connection, reading: Reading, own: Sequence[Filed], source: Source
) -> tuple[dict[str, list[Filed]], list[Filed]]:
    """Return each turn's stored passages, and those of this file that are no turn's today.

    A key depends on the text, so a turn that is now cleaned differently is known by its time and its speaker.
    """
    by_key = "o.source_key > ?1 || ':' AND o.source_key < ?1 || ';'"
    filed = {turn.key: found for turn in reading.turns if (found := _filed(db, by_key, turn.key))}
    at_once: dict[str, list[Turn]] = defaultdict(list)
    for turn in reading.turns:
        at_once[_time(turn)].append(turn)
    messages: dict[str, list[Filed]] = defaultdict(list)
    for one in own:
        if one.key not in filed and one.form not in (forms.PLAN, forms.SUMMARY, forms.COMMIT):
            messages[one.key].append(one)
    strays: list[Filed] = []
    for passages in messages.values():
        first, role = passages[0], "human" if any(one.origin == "human" or one.is_persons for one in passages) else None
        text = "\n".join(one.text for one in passages)
        rivals = [turn for turn in at_once.get(first.at, []) if turn.role == (role or "assistant")]
        alike = {turn.key: _share(turn.text, text) + _share(text, turn.text) for turn in rivals}
        if alike and alike[best := max(alike, key=alike.__getitem__)]:
            filed.setdefault(best, []).extend(passages)
        elif role and first.source_file == one_line(str(source)):
            # A prompt that was queued is written twice, and today's reader may date it by the other record.
            same = next((turn for turn in reading.turns if turn.role == role and turn.text == text), None)
            (filed.setdefault(same.key, []) if same else strays).extend(passages)
    # A message may also be missing because the file was cut or rewritten.
    written = _seconds_in(source) if strays else set()
    return filed, [one for one in strays if one.at[:19].encode() in written]


def _share(passage: str, text: str) -> float:
    """Return how much of a passage the text holds. Pairs of words are compared, since redaction and cuts changed."""
    said = words(passage)
    if len(said) < 2:
        return float(passage.strip() in text)
    held = set(pairwise(words(text)))
    return sum(pair in held for pair in pairwise(said)) / (len(said) - 1)


def _seconds_in(source: Source) -> set[bytes]:
    with suppress(OSError, SourceError), source.open() as file:
        return {found for line in file for found in _SECOND.findall(line)}
    return set()


def _fates(reading: Reading, filed: dict[str, list[Filed]], purged: set[str]) -> list[Fate]:
    """Return the fate of each step. What follows the last exchange that was filed has not been asked for."""
    last = max((n for n, step in enumerate(reading.steps) if step.key in filed), default=-1)
    found: list[Fate | None] = []
    fate = None
    for n, step in enumerate(reading.steps):
        if passages := filed.get(step.key):
            fate = next((Fate(True, one.run) for one in passages if one.stands), _LEFT)
        elif isinstance(step, Turn) and step.role == "human":
            # A bare yes or no left no passage, so nothing shows that it came later.
            is_later = n > last and not lexicon.is_filler(step.text)
            fate = _PURGED if step.key in purged else _LEFT if is_later else fate
        found.append(_PURGED if step.key in purged else fate)
    first = next((one for step, one in zip(reading.steps, found, strict=True) if one and step.key not in purged), _LEFT)
    return [one or first for one in found]


def _subagents(path: Path, parent: Reading, fates: Sequence[Fate]) -> Iterator[tuple[Source, Reading, list[Fate]]]:
    """Yield what each subagent did, with the fate of what its parent was doing at the time."""
    timed = [
        (at, fate) for step, fate in zip(parent.steps, fates, strict=True) if (at := _time(step)) and not _retells(step)
    ]
    timeline = sorted(timed, key=lambda one: one[0])
    for child in transcripts.subagent_files(path) if timeline else ():
        with suppress(OSError, SourceError):  # Clients keep other working files there too.
            reading = transcripts.read(child, keep=speech_and_work)
            reading.cursor.state.cwd = reading.cursor.state.cwd or parent.cursor.state.cwd
            places = (bisect_right(timeline, _time(step), key=lambda one: one[0]) for step in reading.steps)
            yield Source.of(child), reading, [timeline[max(0, place - 1)][1] for place in places]


def _correct(store: Store, filed: dict[str, list[Filed]], strays: Sequence[Filed]) -> None:
    """Give passages the keys that their messages have today, and demote what nobody said."""
    renamed = [(key, one) for key, passages in filed.items() for one in passages if one.key != key and one.stands]
    for some in runs.batches(renamed):
        with store.write() as db:
            for key, one in some:
                for said in (said for said in occurrences.of(db, one.drawer) if said.source_key == one.source_key):
                    new_key = key + one.source_key.removeprefix(one.key)
                    moved = replace(said, source_key=new_key, clock=events.tick(db), novelty=None)
                    occurrences.add(db, one.drawer, wings.by_id(db, one.wing), [moved], one.run)
                    occurrences.outdate(db, one.source_key, one.drawer)
    for wrong in runs.batches([one for one in strays if one.is_persons and one.stands]):
        with store.write() as db:
            for one in wrong:
                if db.execute("SELECT 1 FROM drawers WHERE n = ?", [one.drawer]).fetchone():
                    occurrences.demote(db, one.source_key, one.drawer, forms.RELAYED)


def _filer(
    store: Store, settings: Settings, source: Source, reading: Reading, wing: wings.Wing, held: Sequence[Filed]
) -> capture.Filer | None:
    """Return a filer for today's capture settings, or None if they keep nothing of this project."""
    state, places = reading.cursor.state, modes.Places(store, settings)
    project = places.project_of(state.cwd, reading) if state.cwd else None
    mode = places.mode(project, state.cwd)
    if all(one.kind == "extracted" for one in held) and _has_conversation(reading, held):
        mode = gate.strictest([mode, "extracted"])  # Its conversation was left out on purpose.
    setting = places.setting(project, mode, reading)
    return None if mode == gate.OFF else capture.Filer(store, source, wing, mode, project, setting=setting)


def _has_conversation(reading: Reading, held: Sequence[Filed]) -> bool:
    """Say whether a message that would be a passage of conversation was passed over."""
    keys, until = {one.key for one in held}, max(one.at for one in held)
    passed = (speech.message_of(one) for one in reading.turns if one.key not in keys and _time(one) < until)
    return any(not passage.is_extracted for one in passed for passage in cutting.passages_of(one))


def _file(filer: capture.Filer, reading: Reading, fates: Sequence[Fate]) -> None:
    rewinds = [step for step in reading.steps if isinstance(step, TakenBack)]
    for fate, pairs in groupby(zip(reading.steps, fates, strict=True), lambda pair: pair[1]):
        if fate.kept:
            steps = [step for step, _ in pairs if not isinstance(step, TakenBack)]
            with suppress(NotFound):  # The run has just been undone.
                run = runs.FinishedRun(filer.store, fate.run) if fate.run else None
                replace(filer, active_run=run).file(replace(reading, steps=[*steps, *rewinds]))
            filer.store.make_way()


def _retells(step: Step) -> bool:
    return isinstance(step, Title) or (isinstance(step, Turn) and step.form == SUMMARY)


def _time(step: Step) -> str:
    return times.stamp(step.at) if step.at else ""
