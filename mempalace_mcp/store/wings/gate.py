"""Decides how much may be written about a project. Everything that writes without being asked to comes here first.

What it remembers of a project that is off, it keeps only as hashes.
"""

import json
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from mempalace_mcp import git, home, projects
from mempalace_mcp.config import CAPTURE_MODES, Settings
from mempalace_mcp.errors import InvalidInput, StorageError
from mempalace_mcp.projects import Project, mark
from mempalace_mcp.store import wings
from mempalace_mcp.store.database import Connection, Row, Store
from mempalace_mcp.store.scope import each
from mempalace_mcp.store.wings import recognition
from mempalace_mcp.text import times
from mempalace_mcp.text.validate import loosely_folded

ALL, OFF = "all", "off"
# The entry that stands for `capture.mode`.
_DEFAULT = ""
# How many folders down from an entry its repositories are looked for.
_DEPTH = 3
_WAIT = 2.0
# The mode of each entry, by the entry's hash.
Listed = dict[str, str]


def mode_for(db: Connection, settings: Settings, project: Project | None, folder: str = "") -> str:
    """Return the capture mode of a project, or of one folder in it."""
    return _mode(db, _listed(settings), project, folder)


def mode_around(db: Connection, settings: Settings, project: Project | None) -> str:
    """Return the strictest mode of all that a session may be about, where only the folder that it began in is known."""
    found = [mode_for(db, settings, project)]
    for key, mode in settings.capture.projects.items() if not (project and project.tree) else ():
        folder = _folder(key)
        if not project or (folder.is_relative_to(project.folder) if folder else Path(project.folder, key).is_dir()):
            found.append(mode)
    return strictest(found)


def keeps_actions(store: Store, settings: Settings, project: Project) -> bool:
    with store.read() as db:
        return settings.capture.actions and mode_for(db, settings, project) == ALL


def keeps_queries(db: Connection, settings: Settings, project: Project, folder: str) -> bool:
    """Say whether a search or a briefing in this folder may be logged. A remote caller has no folder."""
    around = mode_around(db, settings, project) if folder else ALL
    return OFF not in (around, mode_for(db, settings, project, folder))


def require_on(db: Connection, settings: Settings, project: Project, folder: str = "") -> None:
    """Refuse an agent's write in a project that an entry turns off. `capture.mode` alone leaves notes as they are."""
    deciding = _deciding(db, _listed(settings), project, folder)
    for key, mode in settings.capture.projects.items():
        if mode == OFF and _entry(key) in deciding:
            raise InvalidInput(
                f'Nothing was saved, since [capture.projects] in config.toml has "{key}" = "off". '
                "Only the user can change that, or save a note with 'mempalace add'."
            )


def require_wing_on(db: Connection, settings: Settings, name: str) -> None:
    """Do the same for a wing that an agent names from elsewhere."""
    wing = wings.find(db, name, None)
    for folder in ["", *(recognition.folders(db, wing.id) if wing else ())]:
        require_on(db, settings, Project(name, folder))


def off_times(db: Connection, project: Project | None) -> Callable[[datetime | None], bool]:
    """Return a test of whether capture was off for the project at a past moment."""
    rows = db.execute("SELECT since, listed FROM capture_settings ORDER BY since").fetchall()
    starts = [times.moment(row["since"]) for row in rows]
    was_off = [False, *(_mode(db, json.loads(row["listed"]), project, "") == OFF for row in rows)]
    # The last settings are the present ones, and a time in whole seconds may stand for the end of that second.
    was_off[-1] = False
    now = times.now()
    return lambda at: bool(at and was_off[bisect_right(starts, min(at, now) + timedelta(seconds=not at.microsecond))])


def strictest(modes: Iterable[str]) -> str:
    return max(modes, key=CAPTURE_MODES.index)


def note_settings(store: Store, settings: Settings, changed: float | None = None, seen: float | None = None) -> None:
    """Remember since when the settings hold, and what their folders contain. A hook gives the times that it saw."""
    listed, now = _listed(settings), times.stamp(times.from_file(seen) or times.now())
    with suppress(OSError):
        changed = changed or os.stat(os.path.join(store.folder, home.CONFIG)).st_mtime
    with store.read() as db:
        last = db.execute("SELECT * FROM capture_settings WHERE since <= ? ORDER BY since DESC", [now]).fetchone()
        # A folder's time changes when a project is added to it.
        looked_at = {key: mark(key, folder.stat().st_mtime_ns) for key, folder in _folders(settings)}
        known = {row[0] for row in _covering(db, looked_at.values())}
    is_same = json.loads(last["listed"]) == listed if last else OFF not in listed.values()
    found = [(one, _entry(key)) for key, new in looked_at.items() if new not in known for one in (new, *_below(key))]
    if store.writable and (found or seen or not is_same):
        since = min(now, max(times.stamp(times.from_file(changed or 1) or times.now()), last["seen"] if last else ""))
        row = [last["since"] if last and is_same else since, now, json.dumps(listed)]
        with suppress(StorageError), store.write(_WAIT) as db:  # The next call tries again.
            db.execute("INSERT OR REPLACE INTO capture_settings (since, seen, listed) VALUES (?, ?, ?)", row)
            _cover(db, found)


def note_project(store: Store, settings: Settings, project: Project) -> None:
    """Remember a project that an entry holds back, so that it stays so under another name."""
    listed = _listed(settings)
    with store.read() as db:
        entries = [one for one in _deciding(db, listed, project, "") if one != _DEFAULT and listed[one] != ALL]
        marks = _marks(project) if entries else set()
        found = {(one, entry) for one in marks for entry in entries} - set(map(tuple, _covering(db, marks)))
    if found and store.writable:
        with suppress(StorageError), store.write(_WAIT) as db:
            _cover(db, found)


def unmatched(db: Connection, settings: Settings) -> list[str]:
    """List the entries that name no folder on disk, and no project that was ever seen."""
    known = {_entry(name) for wing in wings.every(db) for name in wings.names(db, wing)}
    known |= {row[0] for row in db.execute("SELECT DISTINCT entry FROM covered")}
    keys = settings.capture.projects
    return [key for key in keys if not (folder.is_dir() if (folder := _folder(key)) else _entry(key) in known)]


def folders_held_back(settings: Settings) -> list[Path]:
    """List the folders that entries name, unless all is captured there, with the projects in them."""
    return [one for _, folder in _folders(settings) for one in _projects_in(folder, _DEPTH)]


def _mode(db: Connection, listed: Listed, project: Project | None, folder: str) -> str:
    return strictest(listed[entry] for entry in _deciding(db, listed, project, folder))


def _deciding(db: Connection, listed: Listed, project: Project | None, folder: str) -> list[str]:
    """Return the entries that apply, of which the strictest counts.

    An entry names a project by its name, its wing, its folder or any folder above, and the nearest wins. But
    neither a subfolder nor a move is a way round "off".
    """
    if project is None or len(listed) == 1:
        return [_DEFAULT]

    def among(found: Iterable[str]) -> list[str]:
        return [entry for entry in found if entry in listed]

    def covering(marks: Iterable[str]) -> list[str]:
        return among(row["entry"] for row in _covering(db, marks) if row["entry"] not in by_path)

    tops = [Path(one) for one in (project.folder, project.tree) if one]
    by_path = {_at(one): len(str(one)) for top in tops for one in (top, *top.parents) if _at(one) in listed}
    place = projects.real_path(folder) if folder else Path()
    inner = [one for one in (place, *place.parents) if any(top in one.parents for top in tops)]
    found = among(map(_at, inner)) + covering(one for path in inner for one in projects.folder_marks(path))
    wing = wings.of_project(db, project)
    if own := among(map(_entry, (project.name, *(wings.names(db, wing) if wing else ())))):
        return found + own
    depth, nearest = max(((length, entry) for entry, length in by_path.items()), default=(0, _DEFAULT))
    if not tops or any(_at(top) == nearest for top in tops):
        return [*found, nearest]
    above = [one for one in projects.folders_above(project.folder) if len(str(one)) >= depth]
    for one in above:
        known = wings.of_project(db, Project(one.name, str(one)))
        if named := among(map(_entry, (one.name, *(wings.names(db, known) if known else ())))):
            found += named
            break
    former = [_at(one) for one in recognition.folders(db, wing.id)] if wing else []
    marks = [*_marks(project), *map(_at, above), *(one for path in above for one in projects.folder_marks(path))]
    return [*found, nearest, *among(former), *covering(marks)]


def _listed(settings: Settings) -> Listed:
    listed = {_DEFAULT: settings.capture.mode}
    for key, mode in settings.capture.projects.items():
        listed[_entry(key)] = strictest([mode, listed.get(_entry(key), ALL)])
    return listed


def _entry(key: str) -> str:
    return _at(folder) if (folder := _folder(key)) else mark("name", loosely_folded(key))


def _at(folder: Path | str) -> str:
    return mark("folder", folder)


def _folder(key: str) -> Path | None:
    return projects.real_path(path) if os.path.isabs(path := os.path.expanduser(key)) else None


def _folders(settings: Settings) -> list[tuple[str, Path]]:
    listed = settings.capture.projects
    return [(key, folder) for key in listed if listed[key] != ALL and (folder := _folder(key)) and folder.is_dir()]


def _marks(project: Project) -> set[str]:
    """Return what a project is known by after a move, and in its clones. Copies of a starter share a first commit."""
    remotes = (*project.remotes, projects.address(project.folder)) if project.tree else ()
    worktree = [_at(project.tree)] if project.tree and project.tree != project.folder else []
    gone = [] if os.path.exists(project.folder) else [_at(project.folder)]
    return {*projects.folder_marks(project.folder), *(mark("remote", one) for one in remotes), *worktree, *gone}


def _below(key: str) -> Iterator[str]:
    for folder in _projects_in(Path(_folder(key) or ""), _DEPTH):
        yield from _marks(projects.identify(folder)) if (folder / ".git").exists() else projects.folder_marks(folder)
        yield from map(_at, git.worktrees(str(folder)))


def _projects_in(folder: Path, depth: int) -> Iterator[Path]:
    """Yield a folder, those directly in it, and the repositories further down."""
    is_repository = os.path.exists(folder / ".git")
    if is_repository or depth >= _DEPTH - 1:
        yield folder
    with suppress(OSError):
        for one in sorted(folder.iterdir()) if depth and not is_repository else ():
            if not one.name.startswith(".") and not one.is_symlink() and one.is_dir():
                yield from _projects_in(one, depth - 1)


def _covering(db: Connection, marks: Iterable[str]) -> list[Row]:
    among = "SELECT mark, entry FROM covered WHERE mark IN (SELECT value FROM json_each(?))"
    return db.execute(among, [each(marks)]).fetchall()


def _cover(db: Connection, found: Iterable[tuple[str, str]]) -> None:
    db.executemany("INSERT OR IGNORE INTO covered (mark, entry) VALUES (?, ?)", found)
