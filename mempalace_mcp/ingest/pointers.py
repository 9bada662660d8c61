"""Captures the transcript that a hook pointed at, from where the last capture stopped."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from mempalace_mcp import clients, git, projects
from mempalace_mcp.config import Settings
from mempalace_mcp.ingest import cursors, modes
from mempalace_mcp.ingest.capture import Filer
from mempalace_mcp.projects import Project
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import Cursor, Reading, complaint, speech_and_work
from mempalace_mcp.readers.source import Source, exists
from mempalace_mcp.readers.work import TakenBack, Title
from mempalace_mcp.store import jobs, sessions, spool, wings
from mempalace_mcp.store.database import Store
from mempalace_mcp.store.wings import recognition
from mempalace_mcp.text import times, validate
from mempalace_mcp.work import linking

if TYPE_CHECKING:
    from mempalace_mcp.store.spool import Pointer

_FINAL_MESSAGE_WAIT = 5.0
_LOOK_AGAIN = 0.2


def run_job(store: Store, settings: Settings, pointer: "Pointer") -> float | None:
    """Capture what a hook pointed at. Returns a delay if the turn's last message is not on disk yet."""
    cursors.catch_up_on_withheld(store)
    path = Path(pointer["transcript"]) if pointer["transcript"] and pointer["event"] != clients.START else None
    patient = 0 <= time.time() - pointer["at"] < _FINAL_MESSAGE_WAIT
    if path is None or not exists(path):
        project, mode = _place(store, settings, pointer, Reading(Cursor()), _identifier(store))
        if mode == modes.ALL and settings.capture.actions:
            linking.expect(store, project)
        # A session in which nothing was said leaves no transcript.
        if path is None or pointer["event"] == clients.END or mode == modes.OFF:
            return None
        if patient:
            return _LOOK_AGAIN
        if not _is_unsaved(store, pointer, path):
            spool.report_failure(store.folder, f"the transcript {path} does not exist, so nothing was captured.")
        return None
    try:
        reading = _capture(store, settings, pointer, path)
    except transcripts.NotATranscript:
        if _is_another_programs(pointer, path):
            return None
        raise
    if patient and (reading.cut_short or not _has_ending(reading, pointer["ending"])):
        return _LOOK_AGAIN
    if reading.cut_short and time.time() > path.stat().st_mtime + 1:
        spool.report_failure(store.folder, f"{path} ends in mid-line. That line is captured once it is whole.")
    return None


def link_job(store: Store, settings: Settings, folder: str) -> None:
    """Link the commits of a project in which a session has started or been captured."""
    project = _identifier(store)(folder)
    if modes.keeps_actions(store, settings, project):
        linking.link(store, project)


def _is_unsaved(store: Store, pointer: "Pointer", path: Path) -> bool:
    """Tell whether the file was never meant to exist: `claude --no-session-persistence` names one all the same."""
    is_usual = path.stem == pointer["session"] or path.parent.parent.name == clients.CLAUDE_CODE.history
    with store.read() as db:
        was_read = cursors.find(db, validate.storable(str(path))) is not None
    return pointer["client"] == clients.CLAUDE_CODE.name and is_usual and not was_read


def _is_another_programs(pointer: "Pointer", path: Path) -> bool:
    """Tell whether a file in an unknown format is the log of a program that borrows this client's hooks."""
    client = clients.CLIENTS.get(pointer["client"] or "")
    if not (client and client.lends_hooks) or path.resolve().is_relative_to(Path(client.folder()).resolve()):
        return False
    with path.open("rb") as file:
        return file.read(1) in (b"{", b"[")


def _capture(store: Store, settings: Settings, pointer: "Pointer", path: Path) -> Reading:
    identify = _identifier(store)
    saved, reading = _read_on(store, path)
    project, mode = _place(store, settings, pointer, reading, identify)
    setting = modes.setting(store, settings, project, mode, identify)
    if reading.steps and not reading.cursor.state.branch:
        setting = replace(setting, branch=git.branch(project.tree))
    filer = Filer(store, Source.of(path), project, mode, judge_in=settings.judge.delay, setting=setting)
    _file(filer, saved, reading)
    for child in transcripts.subagent_files(path):
        with suppress(OSError, transcripts.NotATranscript):  # Clients keep other working files there too.
            _file(replace(filer, source=Source.of(child)), *_read_on(store, child))
    if setting.keeps_actions:
        linking.expect(store, project)
    return reading


def _read_on(store: Store, path: Path) -> tuple[str | None, Reading]:
    """Return a transcript's saved cursor, and what follows it."""
    with store.read() as db:
        saved = cursors.find(db, validate.storable(str(path)))
    return saved, transcripts.read(path, Cursor.load(saved) if saved else None, speech_and_work)


def _file(filer: Filer, saved: str | None, reading: Reading) -> None:
    if filer.mode != modes.OFF:
        filer.file(reading)
        if reading.problems:
            filer.tally.fail(filer.source.path, complaint(filer.source, reading))
    if saved != reading.cursor.dump() or filer.tally.failed:
        with filer.store.write() as db:
            if filer.mode == modes.OFF:
                cursors.withhold(db, cursors.marks_of(reading))
            elif not filer.setting.keeps_actions:
                cursors.withhold(db, (step.key for step in reading.work if not isinstance(step, Title | TakenBack)))
            for problem in filer.tally.failed.values():
                jobs.note_problem(db, problem)
            cursors.save(db, validate.storable(str(filer.source.path)), reading.cursor.dump())


def _place(
    store: Store, settings: Settings, pointer: "Pointer", reading: Reading, identify: modes.Identify
) -> tuple[Project, str]:
    """Return the session's project and capture mode, and note the session unless that is off.

    The agent's shell wanders, so an event's folder counts only if it is outside the one that the session began in.
    """
    cwd, key = pointer["cwd"], validate.as_name(pointer["session"] or "")
    with store.read() as db:
        known = sessions.find(db, key) if pointer["session"] and pointer["event"] != clients.START else None
        earlier = recognition.folders(db, known.wing) if known else []
        starts = [*filter(None, [reading.cursor.state.cwd]), *earlier]
        holding = (one for one in starts if projects.real_path(cwd).is_relative_to(projects.real_path(one)))
        began = min(holding, key=len, default=cwd)
        project = modes.project_of(settings, began, [*earlier, *reading.cursor.state.worked_in, cwd], identify)
        visited = {project, *map(identify, filter(None, [cwd, reading.cursor.state.cwd]))}
        # A folder that only holds projects has no say over them.
        visited -= {identify(began)} - {project}
        mode = modes.strictest(modes.mode_for(db, settings, one) for one in visited)
    if mode != modes.OFF and pointer["session"]:
        at = times.stamp(min(times.from_file(pointer["at"]) or times.now(), times.now()))
        ended = validate.as_name(pointer["reason"] or "ended") if pointer["event"] == clients.END else None
        with store.write() as db:
            if not (ended and sessions.find(db, key)):
                sessions.touch(db, key, pointer["client"], wings.ensure(db, project).id, at)
            if project != identify(began):
                sessions.move(db, key, wings.ensure(db, project).id)
            sessions.set_ended(db, key, ended)
    return project, mode


def _identifier(store: Store) -> modes.Identify:
    @cache
    def identify(folder: str) -> Project:
        with store.read() as db:
            return recognition.identify(db, folder)

    return identify


def _has_ending(reading: Reading, ending: int | None) -> bool:
    spoken = [turn for turn in [reading.previous, *reading.turns] if turn and not turn.form]
    return ending is None or any(turn.role == "assistant" and spool.ending(turn.text) == ending for turn in spoken[-1:])
