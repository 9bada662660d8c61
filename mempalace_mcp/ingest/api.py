"""Fills the palace from what the user already has."""

import os
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from mempalace_mcp.clients import CLIENTS
from mempalace_mcp.commits import reading as commit_reading
from mempalace_mcp.context import Context
from mempalace_mcp.errors import SourceError
from mempalace_mcp.ingest import claude_memory, cursors, placement, project, runs
from mempalace_mcp.ingest import conversations as conversation_mining
from mempalace_mcp.ingest import init as project_init
from mempalace_mcp.ingest.documents import MiningJob
from mempalace_mcp.ingest.runs import Mined, Run, Tally, Undone
from mempalace_mcp.progress import Progress, unwatched
from mempalace_mcp.readers import chat_exports, opencode_database
from mempalace_mcp.readers import source as sources
from mempalace_mcp.text import times, validate

_Path = str | os.PathLike[str]

_MOST_FILES = 10**9
_SAMPLED = 50


class Mining:
    """Provides `Palace.mining`. What it files is found by keyword at once, and by meaning after `wait_until_indexed`.

    `limit` is the most files to file from, not counting those with nothing new. `agent` is recorded as `added_by`.
    """

    def __init__(self, context: Context, finish_upgrade: Callable[[], None]) -> None:
        self._context, self._finish_upgrade = context, finish_upgrade

    def init(
        self, path: _Path, *, wing: str | None = None, rooms: Mapping[str, str] | None = None, dry_run: bool = False
    ) -> project_init.Survey:
        """Keep a project's wing, its people and its projects. `rooms` gives folders other rooms than those proposed."""
        return project_init.init(
            self._context, _existing(path), validate.optional_name("wing", wing), rooms or {}, dry_run
        )

    def project(
        self,
        path: _Path,
        *,
        wing: str | None = None,
        limit: int | None = None,
        gitignore: bool = True,
        include_ignored: Sequence[str] = (),
        agent: str | None = None,
        dry_run: bool = False,
        progress: Progress = unwatched,
    ) -> Mined:
        """File what is new in a folder's text files, and retire the passages that are gone from them."""
        root = _existing(path)
        place = placement.of(self._context, root, validate.optional_name("wing", wing))
        job = self._job(project.MODE, root, place, limit, agent, dry_run)
        included = [include_ignored] if isinstance(include_ignored, str) else include_ignored
        project.mine(job, root, place, gitignore, included, progress)
        if not dry_run:
            commit_reading.refresh(self._context.store, self._context.settings(), place.project)
        return job.finish(project.MODE)

    def conversations(
        self,
        path: _Path,
        *,
        wing: str | None = None,
        limit: int | None = None,
        agent: str | None = None,
        dry_run: bool = False,
        progress: Progress = unwatched,
    ) -> Mined:
        """File transcripts, chat exports and notes, each under its own project unless `wing` is given."""
        root, named = _existing(path), validate.optional_name("wing", wing)
        cursors.catch_up_on_withheld(self._context.store)
        if not dry_run:  # The upgrade works out which messages release 1.0 filed under other keys, or purged.
            self._finish_upgrade()
        place = placement.of(self._context, root, named, conversation_mining.MODE)
        job = self._job(conversation_mining.MODE, root, place, limit, agent, dry_run)
        conversation_mining.Backfill(job, root, place, named, progress).mine()
        return job.finish(conversation_mining.MODE)

    def runs(self) -> list[Run]:
        """Return each mine and import that changed something, latest first."""
        return runs.listed(self._context.store)

    def undo(self, run: str | None = None, *, dry_run: bool = False, progress: Progress = unwatched) -> Undone:
        """Hide what a run filed, and bring back what it retired. By default, the latest that still stands."""
        return runs.undo(self._context, validate.optional_name("run", run), dry_run, progress)

    def _job(
        self, mode: str, root: Path, place: placement.Placement, limit: int | None, agent: str | None, dry_run: bool
    ) -> MiningJob:
        tally = Tally(None if limit is None else validate.whole("limit", limit, 1, _MOST_FILES))
        active_run = runs.ActiveRun(self._context, mode, root, place.base)
        return MiningJob(self._context, active_run, tally, validate.optional_name("agent", agent), dry_run)


def holds_conversations(path: _Path) -> bool:
    """Say whether it is plainly a transcript or an export, or a folder of them, rather than a project."""
    root = _existing(path)
    if not root.is_dir():
        return sources.is_zip(root) or bool(claude_memory.memory_folder(root)) or _is_speech(root)
    if os.path.exists(root / ".git"):
        return False
    if claude_memory.memory_folders(root) or opencode_database.at(root) or _is_a_history(root):
        return True
    if (root / "channels.json").exists() and any(root.glob("*/????-??-??.json")):
        return True
    if any(_is_speech(one) for one in root.glob("conversations*.json") if chat_exports.CHAT_FILE.fullmatch(one.name)):
        return True
    names = (Path(folder, name) for folder, _, names in os.walk(root) for name in names if not name.startswith("."))
    first = list(islice(names, _SAMPLED))
    return sum(map(_is_speech, first)) * 2 > len(first)


def _is_a_history(folder: Path) -> bool:
    """Say whether a client keeps its transcripts there. Its other working files may outnumber them."""
    return any(one.history and folder == Path(one.folder(), one.history).resolve() for one in CLIENTS.values())


def _is_speech(path: Path) -> bool:
    if opencode_database.is_one(path):
        return True
    return path.suffix.lower() in chat_exports.SUFFIXES and chat_exports.holds_speech(sources.Source(path, times.now()))


def _existing(path: _Path) -> Path:
    try:
        return Path(path).expanduser().resolve(strict=True)
    except FileNotFoundError as error:
        raise SourceError(f"{path} does not exist. Give a project's folder, a transcript or an export.") from error
    except (OSError, RuntimeError, ValueError) as error:
        raise SourceError(f"Cannot open {path}: {getattr(error, 'strerror', error)}. Check the path.") from error
