"""Mines a project's files."""

from collections.abc import Sequence
from pathlib import Path

from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.ingest import modes, placement
from mempalace_mcp.ingest.documents import MinedTree, MiningJob
from mempalace_mcp.progress import Progress
from mempalace_mcp.readers import chat_exports
from mempalace_mcp.readers.files import filters
from mempalace_mcp.readers.files.walk import Walk
from mempalace_mcp.readers.source import Source
from mempalace_mcp.store.wings import gate

MODE = "projects"

_A_CONVERSATION = "a conversation, for --mode convos"
_OFF = "capture is off there in config.toml"


def mine(
    job: MiningJob, root: Path, place: placement.Placement, gitignore: bool, include: Sequence[str], progress: Progress
) -> None:
    walk = Walk(root, place.base, gitignore, [_included(root, name) for name in include])
    files = walk.files()
    shelf = MinedTree(job, place)
    places = modes.Places(job.context.store, job.context.settings())
    # To name a project that is off is to ask for its files. To name a folder above it is not.
    is_gated = gate.OFF in places.settings.capture.projects.values() and places.mode_at(str(root)) != gate.OFF
    for done, found in enumerate(files):
        progress(done, len(files))
        try:
            if is_gated and places.mode_at(str(found.path.parent)) == gate.OFF:
                raise filters.Skipped(_OFF)
            source = Source.of(found.path)
            if (
                found.path != root
                and found.path.suffix.lower() in chat_exports.SUFFIXES
                and chat_exports.holds_speech(source)
            ):
                raise filters.Skipped(_A_CONVERSATION)
            shelf.put(found.path, filters.text_of(found.path, found.named), source.modified, found.forced)
        except filters.Skipped as reason:
            walk.skipped[found.path] = str(reason)
        except OSError as error:
            walk.unreadable[found.path] = error
        except InvalidInput as error:
            walk.unreadable[found.path] = OSError(0, str(error))
    # What cannot be read is not thereby deleted.
    shelf.close(lambda path: path.is_relative_to(root) and walk.unreadable.keys().isdisjoint([path, *path.parents]))
    for path, why in sorted(walk.skipped.items()):
        job.tally.skip(path, why)
    for path, failure in walk.unreadable.items():
        job.tally.cannot_read(path, failure)
    if root in walk.skipped:
        job.tally.fail(root, f"{root} was not mined: {walk.skipped[root]}. Give a text file or a folder.")
    progress(len(files), len(files))


def _included(root: Path, name: str) -> Path:
    for path in (root / name, Path(name).expanduser()):
        path = path.parent.resolve() / path.name
        if path.is_relative_to(root) and ".." not in path.parts and path.exists():
            return path
    raise InvalidInput(f"There is no {name!r} in {root} to include. Give a file or folder by its path from there.")
