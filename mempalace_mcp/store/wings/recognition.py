"""Tells which wing is a project's, from its folder, its remotes and its commits."""

import os

from mempalace_mcp import projects
from mempalace_mcp.projects import Project
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.scope import each
from mempalace_mcp.text.validate import loosely_folded


def identify(db: Connection, folder: str) -> Project:
    """Return a folder's project, reading only the commits that were made since it was last seen."""
    roots = "SELECT head, first_commit FROM wing_folders WHERE folder = ? ORDER BY first_commit IS NULL"
    return projects.identify(folder, lambda top: dict(db.execute(roots, [top]).fetchall()))


def wing_of(db: Connection, project: Project) -> int | None:
    """Return the wing that the project is known to have. Names play no part, unless nothing else can decide."""
    at_folder = _holder(db, f"folder:{project.folder}")
    if project.tree is None:
        return at_folder or _moved(db, project.folder) or _project_above(db, project)
    if project.is_unreadable:
        return at_folder
    earlier = [row[0] for row in db.execute("SELECT wing FROM wing_folders WHERE folder = ?", [project.folder])]
    for wing in dict.fromkeys(filter(None, [at_folder, *earlier])):
        if _is_same_repository(db, wing, project):
            return wing
    # A folder that was plain, or an empty repository, keeps its wing, unless it became a clone of a known project.
    was_blank = at_folder and not _remotes(db, at_folder) and not _commits(db, at_folder)
    blank = at_folder if was_blank else None
    return _by_remote(db, project) or _by_first_commit(db, project) or blank or _moved(db, project.folder)


def note(db: Connection, wing: int, project: Project) -> None:
    """Remember which repository the project's folder holds now, or else what the folder itself is known by."""
    marks = {(wing, one) for one in (() if project.head else projects.folder_marks(project.folder))}
    if marks and _project_above(db, project) != wing:
        db.execute("DELETE FROM folder_marks WHERE wing = ?", [wing])
        db.executemany("INSERT INTO folder_marks (wing, mark) VALUES (?, ?)", marks)
    if project.head:
        db.execute(
            "INSERT INTO wing_folders (folder, wing, first_commit, head) VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE"
            " SET head = excluded.head, first_commit = coalesce(excluded.first_commit, first_commit)",
            [project.folder, wing, project.first_commit, project.head],
        )


def move(db: Connection, source: int, target: int) -> None:
    db.execute("UPDATE OR REPLACE wing_folders SET wing = ? WHERE wing = ?", [target, source])


def folders(db: Connection, wing: int) -> list[str]:
    """List the folders on this machine in which the wing's project is or was."""
    return list(dict.fromkeys([*_identities(db, wing, "folder:"), *(row["folder"] for row in _seen(db, wing))]))


def are_strangers(ours: set[str], theirs: set[str]) -> bool:
    """Say whether two sets of remotes show different projects: each has a home on a server, and they share none."""
    return all(any(map(projects.is_hosted, side)) for side in (ours, theirs)) and ours.isdisjoint(theirs)


def _is_same_repository(db: Connection, wing: int, project: Project) -> bool:
    """Say whether the repository in a folder that the wing has had is still the one that it was."""
    remotes = _remotes(db, wing)
    if not remotes.isdisjoint(project.remotes):
        return True
    head = next((row["head"] for row in _seen(db, wing) if row["folder"] == project.folder), None)
    if head and project.has_commit(head):
        return True
    # Its last commit may since have been rewritten and pruned.
    if head and are_strangers(remotes, set(project.remotes)):
        return False
    return any(map(project.has_commit, _commits(db, wing)))


def _by_remote(db: Connection, project: Project) -> int | None:
    """Find the wing that shares a remote with it, that it is a local clone of, or that is a local clone of it."""
    for remote in (*project.remotes, projects.address(project.folder)):
        if wing := _holder(db, f"remote:{remote}"):
            return wing
    if all(map(projects.is_hosted, project.remotes)):
        return None
    known = db.execute("SELECT substr(identity, 8), wing FROM wing_identities WHERE identity LIKE 'folder:%'")
    return next((wing for folder, wing in known.fetchall() if projects.address(folder) in project.remotes), None)


def _by_first_commit(db: Connection, project: Project) -> int | None:
    """Find the wing of a repository that was moved, or came from another machine. A second copy is another project."""
    root = project.first_commit
    rows = db.execute(
        "SELECT id, name FROM wings WHERE id IN (SELECT wing FROM wing_folders WHERE first_commit = ?1"
        " UNION SELECT wing FROM wing_identities WHERE identity = 'git:' || ?1) ORDER BY id",
        [root],
    ).fetchall()
    for wing, name in sorted(rows, key=lambda row: loosely_folded(row["name"]) != loosely_folded(project.name)):
        remotes = _remotes(db, wing)
        elsewhere = [one for one in folders(db, wing) if one != project.folder]
        if are_strangers(remotes, set(project.remotes)) or any(_holds(one, root) for one in elsewhere):
            continue
        heads = [row["head"] for row in _seen(db, wing)]
        if loosely_folded(name) == loosely_folded(project.name) or not heads or any(map(project.has_commit, heads)):
            return int(wing)
    return None


def _project_above(db: Connection, project: Project) -> int | None:
    """Outside git, find the wing of a folder above that is plainly a project."""
    for above in projects.folders_above(project.folder):
        if projects.has_project_files(above) and (wing := _holder(db, f"folder:{above}") or _moved(db, str(above))):
            return wing
    return None


def _moved(db: Connection, folder: str) -> int | None:
    """Find the wing of a project without git that was moved here. If it is still where it was, this is a copy."""
    marks = projects.folder_marks(folder)
    found = "SELECT DISTINCT wing FROM folder_marks WHERE mark IN (SELECT value FROM json_each(?))"
    for (wing,) in db.execute(found, [each(marks)]).fetchall():
        if all(marks.isdisjoint(projects.folder_marks(one)) for one in folders(db, wing) if one != folder):
            return int(wing)
    return None


def _holds(folder: str, root: str | None) -> bool:
    return os.path.exists(os.path.join(folder, ".git")) and Project("", folder).has_commit(root or "")


def _holder(db: Connection, identity: str) -> int | None:
    row = db.execute("SELECT wing FROM wing_identities WHERE identity = ?", [identity]).fetchone()
    return row["wing"] if row else None


def _identities(db: Connection, wing: int, kind: str) -> list[str]:
    rows = db.execute("SELECT identity FROM wing_identities WHERE wing = ? AND identity LIKE ? || '%'", [wing, kind])
    return [row["identity"].removeprefix(kind) for row in rows]


def _remotes(db: Connection, wing: int) -> set[str]:
    return set(_identities(db, wing, "remote:"))


def _commits(db: Connection, wing: int) -> set[str]:
    """Return the wing's first commits, or for a shallow clone the last that was seen."""
    return {*_identities(db, wing, "git:"), *(row["first_commit"] or row["head"] for row in _seen(db, wing))}


def _seen(db: Connection, wing: int) -> list[Row]:
    return db.execute("SELECT folder, first_commit, head FROM wing_folders WHERE wing = ?", [wing]).fetchall()
