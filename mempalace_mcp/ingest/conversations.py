"""Mine conversations and notes, and preview what would be extracted."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from mempalace_mcp.clients import CLIENTS
from mempalace_mcp.commits import reading as commit_reading
from mempalace_mcp.derive import cutting
from mempalace_mcp.errors import InvalidInput, SourceError
from mempalace_mcp.ingest import capture, claude_memory, modes, placement, prompt_history, speech
from mempalace_mcp.ingest.ahead.preparation import Preparation
from mempalace_mcp.ingest.ahead.processes import ReadAhead
from mempalace_mcp.ingest.documents import MinedTree, MiningJob
from mempalace_mcp.ingest.runs import Tally
from mempalace_mcp.models import Extract
from mempalace_mcp.progress import Progress
from mempalace_mcp.projects import Project
from mempalace_mcp.readers import chat_exports, opencode_database
from mempalace_mcp.readers import source as sources
from mempalace_mcp.readers.agents.registry import READERS
from mempalace_mcp.readers.chats import plain_text
from mempalace_mcp.readers.files import filters
from mempalace_mcp.readers.files import walk as file_walk
from mempalace_mcp.readers.prompt_history import gave
from mempalace_mcp.readers.reading import complaint, speech_and_work
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.transcripts import Cursor, NotATranscript, Reading
from mempalace_mcp.store.wings import gate
from mempalace_mcp.text import times
from mempalace_mcp.work import linking

MODE = "convos"
UNPLACED_WING = "conversations"

# Clients keep the output of tools, and other working files, beside their transcripts.
_HISTORIES = "|".join(
    re.escape(f"{client.folder_name}/{name}")
    for client in CLIENTS.values()
    for name in (client.history, *client.archives)
    if name
)
_CLIENTS_OWN = re.compile(rf"/(?:tool-results|tool-outputs|{_HISTORIES})/")
_STRAY = "not a transcript"
_NOBODY = "no conversation with a person"
_CUT_SHORT = "its last line is cut off, and the rest was read"
_ACCOUNTED_FOR = "its sessions have transcripts, or were captured, withheld or purged"
_MAY_BE_OFF = "capture is off in config.toml for a project that its lines may be about"
_CAPTURE_OFF = "capture is off in config.toml"


class Backfill:
    def __init__(
        self, job: MiningJob, root: Path, place: placement.Placement, wing: str | None, progress: Progress
    ) -> None:
        self._job, self._tally, self._root, self._place, self._wing = job, job.tally, root, place, wing
        self._readings = chat_exports.Readings(speech_and_work)
        self._places = modes.Places(job.context.store, job.context.settings())
        if not job.dry_run:
            gate.note_settings(job.context.store, job.context.settings())
        self._shelves: dict[Path | None, MinedTree | None] = {}
        self._worked_in: dict[Project, None] = {}
        self._progress, self._read, self._expected = progress, 0, 0

    @property
    def tally(self) -> Tally:
        return self._tally

    def mine(self) -> None:
        self.mine_paths(self.paths())
        self.close()

    def mine_paths(self, paths: list[Path]) -> None:
        with closing(ReadAhead(paths)) as ahead:
            for done, path in enumerate(paths):
                self._expected, changes = len(paths) - done, self._tally.changes
                self._report()
                try:
                    self._path(path, ahead)
                except OSError as error:
                    self._tally.cannot_read(path, error)
                except (SourceError, InvalidInput) as error:
                    self._tally.fail(path, str(error))
                # What was mined before is only read, so preparing it would be a waste.
                if self._tally.changes > changes and not self._tally.is_full:
                    ahead.go_on_from(done + 1)

    def close(self) -> None:
        """File the notes that still wait, retire those that are gone, and link the projects' commits."""
        self._retire_notes()
        for project in self._worked_in:
            linking.link(self._job.context.store, project)
            commit_reading.refresh(self._job.context.store, self._job.context.settings(), project)

    def _report(self) -> None:
        """Report progress. The total grows, since an export's length is not known until its end."""
        self._progress(self._read, self._read + self._expected)

    def paths(self) -> list[Path]:
        """Return the files to mine, oldest first, so that a fork is read after the session that it came from."""
        # Beside its database, OpenCode keeps its keys and its copies of repositories.
        if databases := opencode_database.at(self._root):
            return [session for database in databases for session in self._sessions(database)]
        if not self._root.is_dir():
            return [self._root]
        walk = file_walk.Walk(self._root, self._place.base, gitignore=False)
        found = []
        for one in walk.files():
            suffix = one.path.suffix.lower()
            if suffix in claude_memory.SUFFIXES and not claude_memory.memory_folder(one.path):
                if _CLIENTS_OWN.search(one.path.as_posix()):
                    continue
                if one.forced and not walk.is_forced:
                    walk.skipped[one.path] = file_walk.IGNORED
                    continue
            if suffix in (*chat_exports.SUFFIXES, *claude_memory.SUFFIXES, ".zip"):
                found.append(one.path)
        for name in (name for one in CLIENTS.values() if one.history == self._root.name for name in one.archives):
            if (archive := self._root.with_name(name)).is_dir():
                self._tally.skip(archive, "archived sessions, which have to be mined by their own path")
        for path, why in walk.skipped.items():
            self._tally.skip(path, why)
        for path, error in walk.unreadable.items():
            self._tally.cannot_read(path, error)
        return sorted(found, key=lambda path: (_age(path), path))

    def _path(self, path: Path, ahead: ReadAhead) -> None:
        source = Source.of(path)
        try:
            if sources.is_zip(path):
                self._zip(source)
            elif _is_prose(source):
                self._text(source)
            elif taken := ahead.take(path):
                self._file(source, *taken)
            else:
                self._file(source, self._readings.of(source))
        except filters.Skipped as reason:
            if path == self._root:
                raise SourceError(f"{path} was not mined: {reason}. Give a conversation or a note.") from reason
            self._tally.skip(path, str(reason))

    def _sessions(self, database: Path) -> list[Path]:
        try:
            return opencode_database.sessions(database)
        except SourceError as error:
            self._tally.fail(database, str(error))
            return []

    def _zip(self, source: Source) -> None:
        with sources.members(source, chat_exports.SUFFIXES) as members:
            strays = 0
            for member in members:
                try:
                    self._file(member, self._readings.of(member))
                except SourceError as error:
                    self._tally.fail(member.path, str(error))
                strays += self._tally.skipped.get(str(member)) == _STRAY
        if strays == len(members):
            raise filters.Skipped("a zip with no export in it")

    def _text(self, source: Source) -> None:
        if filters.is_secret(source.path.name, False):
            raise filters.Skipped(filters.SECRET)
        text = filters.text_of(source.path, even_generated=True)
        memory = claude_memory.memory_folder(source.path)
        if not memory and (reading := _dialogue(text)):
            self._file(source, [reading])
        elif shelf := self._shelf(memory):
            shelf.put(source.path, text, source.modified)
        else:
            self._tally.skip(source.path, _CAPTURE_OFF)

    def _file(self, source: Source, readings: Iterable[Reading], ahead: Preparation | None = None) -> None:
        tally, job = self._tally, self._job
        if tally.is_full:
            tally.remaining += 1
            return
        before, reasons = tally.changes, set[str | None]()
        missing = prompt_history.Missing(job.context.store, source.path)
        try:
            for reading in readings:
                if gave(reading) and not (reading := missing.of(reading)).steps:
                    reasons.add(_ACCOUNTED_FOR)
                    continue
                reasons.add(self._conversation(source, reading, ahead or Preparation()))
                self._read += 1
                self._report()
        except NotATranscript:
            if source.path == self._root:
                raise
            reasons = {_STRAY}
        finally:
            tally.files += tally.changes > before
            if not job.dry_run and tally.changes > before:
                job.context.wake()
        if None in reasons:
            tally.unchanged += tally.changes == before
        elif str(source) not in tally.failed:
            tally.skip(source.path, min(filter(None, reasons), default=_NOBODY))

    def _conversation(self, source: Source, reading: Reading, ahead: Preparation) -> str | None:
        """File one conversation, or return the reason that it is left out."""
        reader = READERS.get(str(reading.cursor.client))
        folder = reading.cursor.state.cwd or (reader.project_folder(source.path) if reader else None)
        if (settings := self._job.context.settings()) != self._places.settings:
            self._places = modes.Places(self._job.context.store, settings)
        project = self._places.project_of(folder, reading) if folder else None
        with self._job.context.store.read() as db:
            mode = gate.mode_around(db, settings, project) if gave(reading) else self._places.mode(project, folder)
        if mode == gate.OFF:
            return _MAY_BE_OFF if gave(reading) else _CAPTURE_OFF
        if reading.problems:
            self._tally.fail(source.path, complaint(source, reading))
        if reading.cut_short:
            self._tally.skip(source.path, _CUT_SHORT)
        if reading.is_ambiguous or not reading.steps:
            return _NOBODY
        job, wing = self._job, self._wing or project or UNPLACED_WING
        store, here = job.context.store, job.context.project
        setting = self._places.setting(project, mode, reading)
        if project and setting.keeps_actions and not (job.dry_run or gave(reading)):
            self._worked_in[project] = None
        how = (mode, here, job.active_run, job.dry_run, job.tally)
        capture.Filer(store, source, wing, *how, agent=job.agent, setting=setting, ahead=ahead).file(reading)
        return None

    def _shelf(self, memory: Path | None) -> MinedTree | None:
        if memory not in self._shelves:
            place = claude_memory.memory_layout(memory, self._wing) if memory else self._place
            is_off = memory and self._places.mode(place.project) == gate.OFF
            self._shelves[memory] = None if is_off else MinedTree(self._job, place, apart=bool(memory))
        return self._shelves[memory]

    def _retire_notes(self) -> None:
        def is_deleted(path: Path) -> bool:
            if path.suffix.lower() not in claude_memory.SUFFIXES or not path.is_relative_to(self._root):
                return False
            try:
                os.lstat(path)
            except OSError as error:
                return isinstance(error, FileNotFoundError | NotADirectoryError)
            return self._tally.skipped.get(str(path)) == filters.EMPTY

        # A folder whose last note was deleted has to be looked at too.
        for memory in [None, *claude_memory.memory_folders(self._root)]:
            self._shelf(memory)
        for shelf in filter(None, self._shelves.values()):
            shelf.close(is_deleted)


def preview(path: Path, warn: Callable[[str], None] = lambda _: None) -> list[Extract]:
    found: dict[str, Extract] = {}
    for reading in _readings(Source(path, times.now())):
        if reading.is_ambiguous:
            raise SourceError(complaint(Source.of(path), reading))
        if reading.problems:
            warn(complaint(Source.of(path), reading))
        if reading.cut_short:
            warn(f"{path}: {_CUT_SHORT}.")
        said = [speech.message_of(turn) for turn in reading.turns]
        for previous, message in zip([None, *said], said, strict=False):
            for passage in cutting.passages_of(message, previous):
                if passage.is_extracted:
                    role = "user" if passage.speaker == "human" else "assistant"
                    found.setdefault(passage.text, Extract(passage.room, role, passage.text))
    return list(found.values())


def _readings(source: Source) -> Iterator[Reading]:
    readings = chat_exports.Readings()
    if sources.is_zip(source.path):
        with sources.members(source, chat_exports.SUFFIXES) as members:
            for member in filter(chat_exports.holds_speech, members):
                yield from readings.of(member)
    elif opencode_database.is_one(source.path):
        for session in opencode_database.sessions(source.path):
            yield from readings.of(Source.of(session))
    elif _is_prose(source):
        try:
            yield from filter(None, [_dialogue(filters.text_of(source.path, even_generated=True))])
        except filters.Skipped as reason:
            raise SourceError(f"{source} was not read: {reason}. Give a conversation.") from reason
    else:
        yield from readings.of(source)


def _age(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0


def _is_prose(source: Source) -> bool:
    """Say whether the file is plain text. The content decides, unless the name says JSON."""
    if source.path.suffix.lower() in chat_exports.SUFFIXES or opencode_database.holds(source.path):
        return False
    return not chat_exports.holds_speech(source)


def _dialogue(text: str) -> Reading | None:
    turns = plain_text.turns(text)
    return Reading(Cursor(plain_text.Dialogue.client), list(turns)) if turns else None
