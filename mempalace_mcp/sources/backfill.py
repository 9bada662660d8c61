"""Mining a transcript, or a tree of them, and previewing what would be extracted."""

import os
import secrets
from collections.abc import Callable
from functools import cache
from pathlib import Path

from mempalace_mcp.errors import SourceError
from mempalace_mcp.models import Extract, Mined
from mempalace_mcp.sources import capture, gemini, speech, transcripts
from mempalace_mcp.store import projects, wings
from mempalace_mcp.store.database import Store, insert
from mempalace_mcp.store.site import Site
from mempalace_mcp.text import checks, times

UNPLACED_WING = "conversations"
_SUFFIXES = (".jsonl", ".json", ".ndjson")


def mine(site: Site, root: Path, wing: str | None, dry_run: bool, progress: Callable[[int, int], None]) -> Mined:
    store, settings = site.store, site.settings()
    failed: dict[str, str] = {}
    skipped: dict[str, str] = {}
    paths = _transcripts_under(root, failed)
    run = None if dry_run else _begin_run(store, root)
    tally, mined, identify = capture.Tally(), 0, cache(projects.identify)
    for done, path in enumerate(paths):
        progress(done, len(paths))
        try:
            reading = transcripts.read(path)
        except SourceError as error:
            is_stray = isinstance(error, transcripts.NotATranscript) and path != root
            (skipped if is_stray else failed)[str(path)] = "not a transcript" if is_stray else str(error)
            continue
        folder = reading.cursor.state.cwd or gemini.project_folder(path)
        project = identify(folder) if folder else None
        with store.read() as db:
            known = wings.of_project(db, project) if project else None
        mode = capture.mode_for(settings, project, known.name if known else None)
        if reading.damaged_lines:
            failed[str(path)] = _damage(path, reading.damaged_lines)
        if mode == "off" or not reading.turns:
            skipped[str(path)] = "capture is off in config.toml" if reading.turns else "no conversation with a person"
            continue
        capture.Filer(store, path, wing or project or UNPLACED_WING, mode, site.project, run, dry_run, tally).file(
            reading
        )
        mined += 1
        if not dry_run:
            site.wake()
    progress(len(paths), len(paths))
    counts = tally.kinds["extracted"], tally.kinds["conversation"], tally.known
    return Mined(mined, *counts, dict(tally.wings.most_common()), skipped, failed, dry_run, run)


def preview(path: Path) -> list[Extract]:
    turns = transcripts.read(path).turns
    found: dict[str, Extract] = {}
    for previous, turn in zip([None, *turns], turns, strict=False):
        for passage in speech.passages_of(turn, previous):
            if passage.is_extracted:
                role = "user" if passage.speaker == "human" else "assistant"
                found.setdefault(passage.text, Extract(passage.room, role, passage.text))
    return list(found.values())


def _transcripts_under(root: Path, failed: dict[str, str]) -> list[Path]:
    """Oldest first, so that a fork is read after the session that it came from."""
    if not root.exists():
        raise SourceError(f"{root} does not exist. Give a transcript, or a folder such as ~/.claude/projects.")
    if not root.is_dir():
        return [root]

    def refuse(error: OSError) -> None:
        failed[str(error.filename)] = f"Cannot list {error.filename}: {error.strerror}. Check its permissions."

    found = [Path(folder, name) for folder, _, names in os.walk(root, onerror=refuse) for name in names]
    return sorted((p for p in found if p.suffix.lower() in _SUFFIXES), key=lambda p: (p.lstat().st_mtime, p))


def _begin_run(store: Store, root: Path) -> str:
    run = "r_" + secrets.token_hex(4)
    with store.write() as db:
        insert(db, "runs", id=run, source=checks.storable(str(root)), started_at=times.stamp(times.now()))
    return run


def _damage(path: Path, lines: list[int]) -> str:
    others = f" (nor are {len(lines) - 1} more)" if len(lines) > 1 else ""
    return f"{path}, line {lines[0]}, is not a JSON record{others}. The rest was read; mend it and mine again."
