"""Captures the transcript that a hook pointed at, from where the last capture stopped."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING

from mempalace_mcp import clients, git, projects
from mempalace_mcp.commits import reading as commit_reading
from mempalace_mcp.config import Settings
from mempalace_mcp.errors import SourceError
from mempalace_mcp.ingest import cursors, modes, screening
from mempalace_mcp.ingest.capture import Filer
from mempalace_mcp.ingest.modes import Places
from mempalace_mcp.projects import Project
from mempalace_mcp.readers import drift, transcripts
from mempalace_mcp.readers.reading import Cursor, Reading, complaint, speech_and_work
from mempalace_mcp.readers.source import Source, exists
from mempalace_mcp.readers.work import TakenBack, Title
from mempalace_mcp.store import jobs, sessions, spool, wings
from mempalace_mcp.store.database import Store
from mempalace_mcp.store.wings import gate, recognition
from mempalace_mcp.text import times, validate
from mempalace_mcp.work import linking

if TYPE_CHECKING:
    from mempalace_mcp.store.spool import Pointer

_FINAL_MESSAGE_WAIT = 5.0
_LOOK_AGAIN = 0.2


def run_job(store: Store, settings: Settings, pointer: "Pointer") -> float | None:
    """Capture what a hook pointed at. Returns a delay if the turn's last message is not on disk yet."""
    cursors.catch_up_on_withheld(store)
    gate.note_settings(store, settings)
    places = Places(store, settings)
    path = Path(pointer["transcript"]) if pointer["transcript"] and pointer["event"] != clients.START else None
    patient = 0 <= time.time() - pointer["at"] < _FINAL_MESSAGE_WAIT
    if path is None or not exists(path):
        project, mode = _enter(store, places, pointer, Reading(Cursor()))
        if mode == gate.ALL and settings.capture.actions:
            linking.expect(store, project)
        # A session in which nothing was said leaves no transcript.
        if path is None or pointer["event"] == clients.END or mode == gate.OFF:
            return None
        if patient:
            return _LOOK_AGAIN
        if not _is_unsaved(store, pointer, path):
            spool.report_failure(store.folder, f"the transcript {path} does not exist, so nothing was captured.")
        return None
    try:
        reading, mode = _capture(store, places, pointer, path)
    except transcripts.NotATranscript:
        if _is_another_programs(pointer, path):
            return None
        raise
    # OpenCode's database opens whether or not the session is in the tables that we know.
    is_lost = pointer["client"] == clients.OPENCODE.name and pointer["event"] == clients.STOP
    is_lost = is_lost and not (reading.steps or reading.cursor.state.latest)
    if patient and (is_lost or reading.cut_short or not _has_ending(reading, pointer["ending"])):
        return _LOOK_AGAIN
    if mode != gate.OFF and reading.cut_short and time.time() > path.stat().st_mtime + 1:
        spool.report_failure(store.folder, f"{path} ends in mid-line. That line is captured once it is whole.")
    if mode != gate.OFF and is_lost:
        version = drift.version_in(path) or drift.installed_version(clients.OPENCODE) or "(version unknown)"
        problem = f"OpenCode {version} ended a turn, but none is found in {path}."
        spool.report_failure(store.folder, f"{problem} Its format may have changed, so update mempalace.")
    return None


def admit(store: Store, places: Places, pointer: "Pointer") -> bool:
    """Say whether a pointer may be written down. If capture is off for it, mark what must never be filed."""
    reading = peek(store, pointer)
    project, mode = place(store, places, pointer, reading)
    gate.note_project(store, places.settings, project)
    if mode == gate.OFF and pointer["event"] == clients.PROMPT:
        # If the turn is interrupted, no other event will tell of it.
        with store.write() as db:
            cursors.withhold(db, [cursors.prompt_mark(pointer["session"], pointer["ending"])])
    elif mode == gate.OFF and pointer["event"] != clients.START and pointer["transcript"]:
        _withhold(store, Path(pointer["transcript"]), reading)
    return mode != gate.OFF


def peek(store: Store, pointer: "Pointer") -> Reading:
    """Return what is new in a pointer's transcript, or nothing if it cannot be read."""
    with suppress(OSError, SourceError):
        if pointer["transcript"]:
            return read_on(store, Path(pointer["transcript"]))[1]
    return Reading(Cursor())


def link_job(store: Store, settings: Settings, folder: str) -> None:
    """Link the commits of a project in which a session has started or been captured."""
    project = Places(store, settings).identify(folder)
    if gate.keeps_actions(store, settings, project):
        linking.link(store, project)
    commit_reading.refresh(store, settings, project)


def commits_job(store: Store, settings: Settings, folder: str) -> None:
    """Read the rest of a project's history, which was too long to read at once."""
    commit_reading.refresh(store, settings, Places(store, settings).identify(folder), commit_reading.BULK)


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


def _capture(store: Store, places: Places, pointer: "Pointer", path: Path) -> tuple[Reading, str]:
    saved, reading = read_on(store, path)
    project, mode = _enter(store, places, pointer, reading)
    if mode == gate.OFF:
        _withhold(store, path, reading)
        return reading, mode
    setting = places.setting(project, mode, reading)
    if reading.steps and not reading.cursor.state.branch:
        setting = replace(setting, branch=git.branch(project.tree))
    filer = Filer(store, Source.of(path), project, mode, judge_in=places.settings.judge.delay, setting=setting)
    _file(filer, saved, from_time(reading, pointer.get("since")))
    for child, saved, delegated in _children(store, path):
        places.forget_what_is_off(delegated.cursor.state)
        _file(replace(filer, source=Source.of(child)), saved, from_time(delegated, pointer.get("since")))
    if setting.keeps_actions:
        linking.expect(store, project)
    return reading, mode


def read_on(store: Store, path: Path) -> tuple[str | None, Reading]:
    """Return a transcript's saved cursor, and what follows it."""
    with store.read() as db:
        saved = cursors.find(db, validate.storable(str(path)))
    return saved, transcripts.read(path, Cursor.load(saved) if saved else None, speech_and_work)


def is_unread(path: Path, saved: str | None, reading: Reading) -> bool:
    """Say whether the model has replied in a transcript, and no reading has made sense of that."""
    return not (saved and Cursor.load(saved).state.latest) and drift.hides_replies(path, reading)


def from_time(reading: Reading, since: str | None) -> Reading:
    """Return the reading from its first step at or after a time, if one is given."""
    later = dropwhile(lambda step: since and not (step.at and times.stamp(step.at) >= since), reading.steps)
    return replace(reading, steps=list(later))


def _children(store: Store, path: Path) -> Iterator[tuple[Path, str | None, Reading]]:
    for child in transcripts.subagent_files(path):
        with suppress(OSError, transcripts.NotATranscript):  # Clients keep other working files there too.
            yield child, *read_on(store, child)


def _withhold(store: Store, path: Path, reading: Reading) -> None:
    """Mark all that is new, as hashes. No cursor is saved, since that would name the folder and the branch."""
    marks = {
        mark for one in (reading, *(child[2] for child in _children(store, path))) for mark in cursors.marks_of(one)
    }
    with store.read() as db:
        new, prompts = marks - cursors.among_withheld(db, marks), modes.off_prompts(db, reading)
    if new:
        with store.write() as db:
            cursors.withhold(db, new)
            cursors.release(db, prompts.values())


def _file(filer: Filer, saved: str | None, reading: Reading) -> None:
    with filer.store.read() as db:
        standing = screening.without_undone(db, reading)
    filer.file(standing)
    if reading.problems:
        filer.tally.fail(filer.source.path, complaint(filer.source, reading))
    # A release that can read it must find the cursor before what this one could not.
    if (saved != reading.cursor.dump() and not is_unread(filer.source.path, saved, reading)) or filer.tally.failed:
        with filer.store.write() as db:
            if not filer.setting.keeps_actions:
                cursors.withhold(db, (step.key for step in reading.work if not isinstance(step, Title | TakenBack)))
            for problem in filer.tally.failed.values():
                jobs.note_problem(db, problem)
            cursors.save(db, validate.storable(str(filer.source.path)), reading.cursor.dump())


def place(store: Store, places: Places, pointer: "Pointer", reading: Reading) -> tuple[Project, str]:
    """Return the session's project and its capture mode."""
    began, earlier = _beginning(store, pointer, reading)
    project = places.project_of(began, reading, [*earlier, pointer["cwd"]])
    return project, places.mode(project, pointer["cwd"], reading.cursor.state.cwd)


def _beginning(store: Store, pointer: "Pointer", reading: Reading) -> tuple[str, list[str]]:
    """Return the folder that the session began in, and those of the wing that it has so far.

    The agent's shell wanders, so an event's folder counts only if it is outside the one that the session began in.
    """
    cwd, key = pointer["cwd"], validate.as_name(pointer["session"] or "")
    with store.read() as db:
        known = sessions.find(db, key) if pointer["session"] and pointer["event"] != clients.START else None
        earlier = recognition.folders(db, known.wing) if known else []
    starts = [*filter(None, [reading.cursor.state.cwd]), *earlier]
    holding = (one for one in starts if projects.real_path(cwd).is_relative_to(projects.real_path(one)))
    return min(holding, key=len, default=cwd), earlier


def _enter(store: Store, places: Places, pointer: "Pointer", reading: Reading) -> tuple[Project, str]:
    """Return what `place` does, and note the session unless capture is off for it."""
    project, mode = place(store, places, pointer, reading)
    gate.note_project(store, places.settings, project)
    if mode != gate.OFF and pointer["session"]:
        key, has_moved = (
            validate.as_name(pointer["session"]),
            project != places.identify(_beginning(store, pointer, reading)[0]),
        )
        at = times.stamp(min(times.from_file(pointer["at"]) or times.now(), times.now()))
        ended = validate.as_name(pointer["reason"] or "ended") if pointer["event"] == clients.END else None
        with store.write() as db:
            if not (ended and sessions.find(db, key)):
                sessions.touch(db, key, pointer["client"], wings.ensure(db, project).id, at)
            if has_moved:
                sessions.move(db, key, wings.ensure(db, project).id)
            sessions.set_ended(db, key, ended)
            if pointer["event"] in (clients.START, clients.END):
                path = pointer["transcript"] if pointer["event"] == clients.START else None
                sessions.set_transcript(db, key, path and validate.storable(path))
    return project, mode


def _has_ending(reading: Reading, ending: int | None) -> bool:
    spoken = [turn for turn in [reading.previous, *reading.turns] if turn and not turn.form]
    return ending is None or any(turn.role == "assistant" and spool.ending(turn.text) == ending for turn in spoken[-1:])
