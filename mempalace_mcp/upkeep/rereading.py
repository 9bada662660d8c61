"""Reads a transcript that release 1.0 filed again, for what that release left out or got wrong.

Each step shares the fate of the last filed message before it: it joins that message's run, or is left out with it.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path

from mempalace_mcp import projects
from mempalace_mcp.config import Settings
from mempalace_mcp.derive.speech import forms
from mempalace_mcp.erase import old_purges
from mempalace_mcp.errors import NotFound, SourceError
from mempalace_mcp.ingest import capture, cursors, modes, record, retirement, runs
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import Reading, speech_and_work
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.turns import SUMMARY, Step, Turn, one_line
from mempalace_mcp.readers.work import TakenBack, Title
from mempalace_mcp.store import jobs, occurrences, sessions, tombstones, wings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.text import times, validate
from mempalace_mcp.upkeep import attribution
from mempalace_mcp.upkeep.attribution import Filed
from mempalace_mcp.work import linking

_SECOND = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
_FILED = (
    "SELECT o.source_key, o.drawer, o.kind, r.name AS room, o.origin, o.form, o.recorded_at AS at, t.text,"
    " o.source_file, o.run, NOT o.undone AS stands FROM occurrences o"
    " CROSS JOIN texts t ON t.drawer = o.drawer CROSS JOIN rooms r ON r.id = o.room"
    " WHERE +o.kind IN ('conversation', 'extracted') AND {}"
)


@dataclass(frozen=True)
class Fate:
    """Says what becomes of a step. One that is neither `kept` nor `purged` is left for a later mine or capture."""

    kept: bool = False
    run: str | None = None
    purged: bool = False


_LEFT, _PURGED = Fate(), Fate(purged=True)


def read_again(store: Store, settings: Settings, path: Path) -> None:
    """Bring one transcript up to date. Doing it twice changes nothing."""
    try:
        source, reading = Source.of(path), transcripts.read(path, keep=speech_and_work)
    except (OSError, SourceError):
        return  # It is gone, or is no transcript. What was filed from it stays as it is.
    with store.read() as db:
        session = sessions.find(db, validate.as_name(reading.cursor.state.session or path.stem))
        own = _filed(db, "o.session = ?", session.id) if session else []
        filed, strays = _match(db, reading, own, source)
        unfiled = [turn for turn in reading.turns if turn.key not in filed]
        has_purges = not tombstones.are_none(db)
        gaps = old_purges.gaps(db, session.id) if session and has_purges else []
        purged = old_purges.among(db, unfiled, gaps) if has_purges else set()
        wing = wings.by_id(db, session.wing).name if session and any(one.stands for one in own) else None
    if not own and (not purged or 2 * len(purged) < len(unfiled)):
        return  # It was never filed, and only shares a phrase with something that was purged.
    fates = _fates(reading, filed, purged) if own else [_PURGED] * len(reading.steps)
    if gaps or purged:  # These may retell anything that the session said.
        fates = [_PURGED if _retells(step) else fate for step, fate in zip(reading.steps, fates, strict=True)]
    _correct(store, reading, filed, strays)
    parts = [(source, reading, fates), *_subagents(path, reading, fates)]
    for _, whole, its_fates in parts:
        if gone := [step for step, fate in zip(whole.steps, its_fates, strict=True) if fate.purged]:
            with store.write() as db:
                cursors.withhold(db, cursors.marks_of(replace(whole, steps=gone)))
    if wing and (filer := _filer(store, settings, source, reading, wing)):
        for its_source, whole, its_fates in parts:
            _file(replace(filer, source=its_source), whole, its_fates)
        with store.write() as db:
            for problem in filer.tally.failed.values():
                jobs.note_problem(db, problem)
        if filer.setting.project and filer.setting.keeps_actions:
            linking.expect(store, filer.setting.project)
    if wing:
        record.take_back(store.write, reading, source)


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
        alike = {
            turn.key: attribution.share(turn.text, [text]) + attribution.share(text, [turn.text]) for turn in rivals
        }
        if alike and alike[best := max(alike, key=alike.__getitem__)]:
            filed.setdefault(best, []).extend(passages)
        elif role and first.source_file == one_line(str(source)):
            # A prompt that was queued is written twice, and today's reader may date it by the other record.
            same = next((turn for turn in reading.turns if turn.role == role and turn.text == text), None)
            (filed.setdefault(same.key, []) if same else strays).extend(passages)
    # A message may also be missing because the file was cut or rewritten.
    written = _seconds_in(source) if strays else set()
    return filed, [one for one in strays if one.at[:19].encode() in written]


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
            fate = _PURGED if step.key in purged else _LEFT if n > last else fate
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


def _correct(store: Store, reading: Reading, filed: dict[str, list[Filed]], strays: Sequence[Filed]) -> None:
    """Demote what was misattributed or rewound, and note the former keys, so that no mine files those turns again."""
    rewound = {key for step in reading.work if isinstance(step, TakenBack) for key in step.keys}
    wrong = list(attribution.misattributed(None, strays))
    for turn in reading.turns:
        renamed = [one for one in filed.get(turn.key, []) if one.key != turn.key]
        if renamed:
            with store.write() as db:
                capture.note_former_key(db, turn.key, renamed[0].key)
        if turn.key in rewound:
            wrong += ((one, forms.TAKEN_BACK) for one in renamed if one.form != forms.TAKEN_BACK)
        elif turn.role == "human":
            wrong += attribution.misattributed(turn, filed.get(turn.key, []))
    for some in runs.batches(wrong):
        with store.write() as db:
            for one, form in some:
                if db.execute("SELECT 1 FROM drawers WHERE n = ?", [one.drawer]).fetchone():
                    occurrences.demote(db, one.source_key, one.drawer, form)


def _filer(store: Store, settings: Settings, source: Source, reading: Reading, wing: str) -> capture.Filer | None:
    """Return a filer for today's capture settings, or None if they keep nothing of this project."""
    state, identify = reading.cursor.state, cache(projects.identify)
    project = modes.project_of(settings, state.cwd, state.folders, identify) if state.cwd else None
    with store.read() as db:
        mode = modes.mode_for(db, settings, project)
    setting = modes.setting(store, settings, project, mode, identify)
    return None if mode == modes.OFF else capture.Filer(store, source, wing, mode, setting=setting)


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
