"""Chooses the files that hold the block, so that each client gets the project's rules once, and writes them."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from pathlib import Path

from mempalace_mcp import clients
from mempalace_mcp.errors import SourceError
from mempalace_mcp.git.trees import is_inside
from mempalace_mcp.instructions import block
from mempalace_mcp.instructions.results import Change, Written
from mempalace_mcp.projects import real_path
from mempalace_mcp.rules.instruction_files import MOST_BYTES, OWN, shown
from mempalace_mcp.store.rules import ACTIVE, Rule

_NEW = "AGENTS.md"
_MOST_FILES = 10


def write(
    views: Mapping[str, Sequence[Path]],
    known: Sequence[Rule],
    was_purged: Callable[[str], bool],
    top: Path,
    dry_run: bool,
) -> Written:
    """Update the block. `views` has each client's shared files, and `known` the wing's rules, old ones too."""
    entries = [top / name for names in OWN.values() for name in names if os.path.isfile(top / name)]
    shared = [path for view in views.values() for path in view if is_inside(shown(path, top))]
    marked = [path for path in dict.fromkeys(shared) if is_marked(path)]
    # A client's settings may give its file another name.
    paths = [*marked, *(path for path in map(real_path, map(str, entries)) if path in shared)]
    paths += [view[0] for view in views.values() if view and view[0] in shared and not set(view) & set(paths)]
    names = _by_content(list(dict.fromkeys(paths))[:_MOST_FILES], top)
    documents = [block.Document(path, shown(path, top)) for path in names]
    ours = [block.line(rule) for rule in known if rule.state == ACTIVE and not rule.everywhere]
    # A line that this palace never had is a teammate's, and stays.
    there = [line for one in documents for line in one.lines]
    dropped = {*map(block.line, known), *filter(was_purged, there)} - set(ours)
    lines = [one for one in dict.fromkeys([*there, *ours]) if one not in dropped]
    if lines and not documents:
        if taken := next((one for one in (*entries, top / _NEW) if os.path.lexists(one)), None):
            raise SourceError(
                f"Nothing was written, because {shown(taken, top)} is ignored by git, or is a link to something that "
                "is not a file of this repository. Put a plain file in its place."
            )
        documents = [block.Document(top / _NEW, _NEW)]
        views = {name: [*view, *[top / _NEW] * (name != clients.GEMINI.name)] for name, view in views.items()}
    readers = {d: [name for name, view in views.items() if set(view) & names.get(d.path, {d.path})] for d in documents}

    def merit(some: Sequence[block.Document]) -> tuple[int, ...]:
        times = Counter(name for one in some for name in readers[one])
        return len(times), -times.total(), -len(some), sum(one.has_block for one in some)

    chosen = max((some for n in range(len(documents) + 1) for some in combinations(documents, n)), key=merit)
    changes = [(one, *one.changed(lines if one in chosen else [])) for one in documents]
    for one, data, diff in changes:
        if diff and not dry_run:
            one.write(data)
    notes = []
    for name, client in clients.HOOKED.items() if lines else ():
        read = [one.name for one in chosen if name in readers[one]]
        if len(read) > 1:
            notes.append(f"{client.title} reads {' and '.join(read)}, and so gets the rules more than once.")
        elif not read:
            notes.append(f"{client.title} does not get them. It would if {OWN[name][0]} were a link to that file.")
    made = tuple(Change(one.name, diff) for one, _, diff in changes if diff)
    return Written(len(lines), tuple(one.name for one in chosen if lines), made, dry_run, tuple(notes))


def is_marked(path: Path) -> bool:
    with path.open("rb") as file:
        return block.START.encode() in file.read(MOST_BYTES)


def _by_content(paths: Sequence[Path], top: Path) -> dict[Path, set[Path]]:
    """Group the names that are hard links to one file. Raises SourceError if it has a name that is not among them."""
    found: dict[Path, set[Path]] = {}
    for path in paths:
        found.setdefault(next(one for one in paths if one.samefile(path)), set()).add(path)
    for path, names in found.items():
        if path.stat().st_nlink > len(names):
            raise SourceError(
                f"Nothing was written, because {shown(path, top)} is a hard link to a file that may be outside this "
                "repository. Put a copy in its place."
            )
    return found
