"""Lists past conversations by project, from the first lines of each transcript."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from mempalace_mcp import projects
from mempalace_mcp.context import Context
from mempalace_mcp.errors import InvalidInput, SourceError
from mempalace_mcp.ingest import claude_memory, conversations, modes, placement, prompt_history
from mempalace_mcp.ingest.documents import MiningJob
from mempalace_mcp.ingest.runs import ActiveRun, Tally
from mempalace_mcp.progress import Progress, unwatched
from mempalace_mcp.projects import Project
from mempalace_mcp.readers import chat_exports, opencode_database, transcripts
from mempalace_mcp.readers.agents.registry import READERS
from mempalace_mcp.readers.prompt_history import gave
from mempalace_mcp.readers.reading import Reading
from mempalace_mcp.readers.source import Source
from mempalace_mcp.store.wings import gate
from mempalace_mcp.text import validate

# The run that files them has these as its mode and its source.
MODE, SOURCE = "install", Path("past conversations")


@dataclass(eq=False)
class Conversation:
    """Holds one session's files, its subagents' among them. `began` is its first turn's time, as it is written."""

    root: Path
    session: str
    paths: list[Path] = field(default_factory=list)
    project: Project | None = None
    parent: str | None = None
    began: str | None = None
    modified: float = 0.0
    has_speech: bool = False
    # Its transcript is gone, and the client's history has what the person typed.
    is_only_prompts: bool = False


@dataclass(frozen=True)
class Place:
    """Counts a project's conversations. `left_out` says that capture is off for it."""

    name: str
    folder: str | None
    conversations: int
    left_out: bool


@dataclass(frozen=True)
class Survey:
    conversations: list[Conversation]
    # For each client's folder, what else it holds: notes, and files in which nobody was seen to speak.
    rest: dict[Path, list[Path]]


def miner(context: Context, root: Path, run: ActiveRun, progress: Progress = unwatched) -> conversations.Backfill:
    """Return what files the transcripts in one client's folder, as part of the run."""
    place = placement.of(context, root, None, conversations.MODE)
    return conversations.Backfill(MiningJob(context, run, Tally(), None, False), root, place, None, progress)


def take(context: Context, roots: Iterable[Path]) -> Survey:
    """Look through the clients' folders. It writes nothing."""
    found: dict[tuple[Path, str], Conversation] = {}
    rest: dict[Path, list[Path]] = {}
    known, run = modes.Places(context.store, context.settings()), ActiveRun(context, MODE, SOURCE)
    for root in (one.resolve() for one in roots):
        paths = miner(context, root, run).paths()
        for path in (one for one in paths if one.suffix.lower() not in claude_memory.SUFFIXES):
            missing = prompt_history.Missing(context.store, path)
            for reading, began in _openings(path):
                if gave(reading) and not missing.of(reading).steps:
                    continue
                state, reader = reading.cursor.state, READERS.get(str(reading.cursor.client))
                session = state.started_by or state.session or str(path)
                one = found.setdefault((root, session), Conversation(root, session))
                one.paths.append(path)
                with suppress(OSError, SourceError):
                    one.modified = max(one.modified, Source.of(path).modified.timestamp())
                if reading.turns and not one.has_speech:
                    folder = state.cwd or (reader.project_folder(path) if reader else None)
                    one.project = known.project_of(folder, reading) if folder else None
                    one.parent, one.began, one.has_speech = state.parent, began, True
                    one.is_only_prompts = gave(reading)
        taken = {path for one in found.values() if one.has_speech for path in one.paths}
        rest[root] = [path for path in paths if path not in taken]
    return Survey([one for one in found.values() if one.has_speech], rest)


def wanted(context: Context, survey: Survey) -> list[Conversation]:
    """Return the conversations that the capture settings allow."""
    with context.store.read() as db:

        @cache
        def mode(project: Project | None, is_only_prompts: bool) -> str:
            mode_for = gate.mode_around if is_only_prompts else gate.mode_for
            return mode_for(db, context.settings(), project)

        return [one for one in survey.conversations if mode(one.project, one.is_only_prompts) != gate.OFF]


def places(context: Context, survey: Survey) -> list[Place]:
    """Count the conversations of each project, the current one first and then the busiest."""
    allowed = set(map(_named, wanted(context, survey)))
    counts = Counter(map(_named, survey.conversations)).most_common()
    counts.sort(key=lambda entry: entry[0][1] != context.project.folder)
    return [Place(*named, count, named not in allowed) for named, count in counts]


def names_in(answer: str, known: Sequence[Place]) -> list[str]:
    """Split a person's list of projects, each given by its name, its folder or its number, counted from 1."""
    numbered = {str(number): one.folder or one.name for number, one in enumerate(known, 1)}
    whole = {validate.loosely_folded(name) for one in known for name in (one.name, one.folder or one.name)}
    parts = (part.strip() for part in answer.split(","))
    words = (word for part in parts for word in ([part] if validate.loosely_folded(part) in whole else part.split()))
    return [numbered.get(word, word) for word in words]


def settings_for(known: Sequence[Place], names: Iterable[str]) -> list[str]:
    """Return the keys of `capture.projects` that stand for these projects, each given by its name or its folder."""
    keys = []
    for name in names:
        folder = str(projects.real_path(os.path.expanduser(name)))
        chosen = [one for one in known if validate.loosely_folded(one.name) == validate.loosely_folded(name)]
        if chosen and not any(one.folder for one in chosen):
            raise InvalidInput(
                f"The conversations under {validate.shown(name)} name no folder, so they cannot be left out as a "
                "project. To file only the others, run 'mempalace mine' on their transcripts."
            )
        if chosen := [one for one in chosen or known if one.folder and (chosen or one.folder == folder)]:
            keys += [_key(one.name, str(one.folder)) for one in chosen]
        elif name and os.path.isdir(folder):
            keys.append(projects.identify(folder).folder if os.path.exists(f"{folder}/.git") else folder)
        else:
            raise InvalidInput(
                f"There is no project or folder {validate.shown(name)} to leave out. "
                "'mempalace install --dry-run' lists the projects."
            )
    return keys


def leave_out(context: Context, keys: Sequence[str]) -> None:
    """Turn capture off for these projects, so that neither a hook nor a later mine files them."""
    if keys:
        listed = context.settings().capture.projects | dict.fromkeys(keys, gate.OFF)
        context.settings.update("capture", {"projects": listed})
        gate.note_settings(context.store, context.settings())


def _key(name: str, folder: str) -> str:
    """Name a project by its folder, unless that would cover all projects or is of another system."""
    covers_all = projects.real_path(os.path.expanduser("~")).is_relative_to(folder)
    return name if covers_all or not os.path.isabs(folder) else folder


def _named(one: Conversation) -> tuple[str, str | None]:
    return (one.project.name, one.project.folder) if one.project else (conversations.UNPLACED_WING, None)


def _openings(path: Path) -> Iterator[tuple[Reading, str | None]]:
    """Yield each conversation in a file, read only up to its first turn if that can be done, and that turn's time."""
    with suppress(OSError, SourceError):  # Filing meets the same, and reports it.
        source = Source.of(path)
        if (
            opening := transcripts.opening(source)
            if ".jsonl" in path.suffixes or opencode_database.holds(path)
            else None
        ):
            yield opening
        else:
            yield from ((reading, None) for reading in chat_exports.Readings().of(source))
