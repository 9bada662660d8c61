"""Finds wings and rooms by name or by project, makes them, and counts what they hold."""

import difflib
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count

from mempalace_mcp.errors import NotFound
from mempalace_mcp.projects import Project, is_hosted
from mempalace_mcp.store.database import Connection, insert
from mempalace_mcp.store.scope import visible
from mempalace_mcp.store.wings import recognition
from mempalace_mcp.text.validate import folded, loosely_folded


@dataclass(frozen=True)
class Wing:
    id: int
    key: str
    name: str


def of_project(db: Connection, project: Project) -> Wing | None:
    if not project.folder:  # A remote caller's project is only a name.
        return _named(db, project.name)
    if wing := recognition.wing_of(db, project):
        return by_id(db, wing)
    if project.is_outside:
        return _named(db, project.wing_name)
    # A wing that was made by name, before its project was first seen.
    unclaimed = db.execute("SELECT id, key, name FROM wings WHERE id NOT IN (SELECT wing FROM wing_identities)")
    alike = [Wing(**row) for row in unclaimed if loosely_folded(row["name"]) == loosely_folded(project.name)]
    return min(alike, key=lambda one: folded(one.name) != folded(project.name), default=None)


def by_id(db: Connection, wing: int) -> Wing:
    return Wing(**db.execute("SELECT id, key, name FROM wings WHERE id = ?", [wing]).fetchone())


def every(db: Connection) -> list[Wing]:
    return [Wing(**row) for row in db.execute("SELECT id, key, name FROM wings ORDER BY id")]


def by_key(db: Connection, key: str) -> Wing | None:
    """Find a wing by its own key, or by one that it has elsewhere or had before a merge."""
    return _one(db, "key = ?", key) or _one(db, "id = (SELECT wing FROM wing_keys WHERE key = ?)", key)


def find(db: Connection, name: str, here: Project | None) -> Wing | None:
    if here and means_project(db, name, here) and (wing := of_project(db, here)):
        return wing
    return _named(db, name)


def means_project(db: Connection, name: str, project: Project) -> bool:
    """Whether a wing's name means the project's: it is the project's name, or a spelling that no other wing has."""
    if folded(name) == folded(project.wing_name):
        return True
    return loosely_folded(name) == loosely_folded(project.wing_name) and not _one(db, "folded = ?", folded(name))


def require(db: Connection, name: str, here: Project | None) -> Wing:
    if wing := find(db, name, here):
        return wing
    raise missing("wing", name, (row[0] for row in db.execute("SELECT name FROM wings")))


def key_for(name: str) -> str:
    """Return the key of a wing that is made by name."""
    return f"name:{folded(name)}"


def ensure(db: Connection, target: str | Project | Wing, here: Project | None = None) -> Wing:
    """Return the wing of a name or a project, making it if there is none."""
    if isinstance(target, Wing):
        return target
    if isinstance(target, str):
        if not here or not means_project(db, target, here):
            return _named(db, target) or _create(db, key_for(target), target)
        target = here
    if not target.folder:
        return ensure(db, target.name)
    if target.is_outside:
        return of_project(db, target) or ensure(db, target.wing_name)
    wing = of_project(db, target) or _create(db, _free_key(db, target), target.name)
    for identity in target.identities:
        # A folder changes hands; a commit or a remote stays with the wing that had it first.
        verb = "REPLACE" if identity.startswith("folder:") else "IGNORE"
        db.execute(f"INSERT OR {verb} INTO wing_identities (identity, wing) VALUES (?, ?)", [identity, wing.id])
    recognition.note(db, wing.id, target)
    claim(db, wing)
    return wing


def claim(db: Connection, wing: Wing) -> None:
    """Mark a wing that was made by name as a project's, if nothing else would tell another machine that it is one."""
    if wing.key.startswith("name:") and not identities(db, wing.id):
        db.execute("INSERT OR IGNORE INTO wing_keys (key, wing) VALUES (?, ?)", [f"project:{wing.key}", wing.id])


def own_identities(db: Connection, project: Project) -> list[str]:
    """List the project's identities, without a first commit that it only shares with another project."""
    own = of_project(db, project)
    held = "id = (SELECT wing FROM wing_identities WHERE identity = ?)"
    return [one for one in project.identities if not one.startswith("git:") or _one(db, held, one) in (None, own)]


def names(db: Connection, wing: Wing) -> list[str]:
    """List the wing's name, and those of the wings that were merged into it."""
    return [wing.name, *(key.removeprefix("name:") for key in keys(db, wing)[1:] if key.startswith("name:"))]


def keys(db: Connection, wing: Wing) -> list[str]:
    """List the wing's own key, and then those that it has in other palaces."""
    others = db.execute("SELECT key FROM wing_keys WHERE wing = ? ORDER BY 1", [wing.id])
    return [wing.key, *(row[0] for row in others)]


def identities(db: Connection, wing: int) -> list[str]:
    """List the wing's identities that mean the same on another machine, which a folder does not."""
    known = "SELECT identity FROM wing_identities WHERE wing = ? AND identity NOT LIKE 'folder:%' ORDER BY 1"
    return [row[0] for row in db.execute(known, [wing])]


def counterpart(db: Connection, key: str, name: str, known_as: Sequence[str]) -> Wing | None:
    """Find the wing here that a wing of another palace is. A name is enough, unless both are repositories."""
    if found := by_key(db, key):
        return found
    for identity in sorted(known_as, key=lambda one: one.startswith("git:")):
        found = _one(db, "id = (SELECT wing FROM wing_identities WHERE identity = ?)", identity)
        if found and not recognition.are_strangers(_remotes(identities(db, found.id)), _remotes(known_as)):
            return found
    named = _one(db, "folded = ?", folded(name))
    return named if named and not (known_as and identities(db, named.id)) else None


def adopt(db: Connection, key: str, name: str, known_as: Sequence[str], other_keys: Sequence[str]) -> Wing:
    """Return the counterpart of another palace's wing, made if there is none."""
    wing = counterpart(db, key, name, known_as) or _create(db, key, name)
    unclaimed = [(one, wing.id) for one in (key, *other_keys) if not _one(db, "key = ?", one)]
    db.executemany("INSERT OR IGNORE INTO wing_keys (key, wing) VALUES (?, ?)", unclaimed)
    db.executemany(
        "INSERT OR IGNORE INTO wing_identities (identity, wing) VALUES (?, ?)", [(one, wing.id) for one in known_as]
    )
    return wing


def ensure_room(db: Connection, wing: Wing, name: str) -> int:
    row = db.execute("SELECT id FROM rooms WHERE wing = ? AND folded = ?", [wing.id, folded(name)]).fetchone()
    return int(row[0]) if row else insert(db, "rooms", wing=wing.id, name=name, folded=folded(name))


def room_ids(db: Connection, wing: Wing | None) -> list[int] | None:
    """Return a wing's rooms, or None for no filter."""
    return [row[0] for row in db.execute("SELECT id FROM rooms WHERE wing = ?", [wing.id])] if wing else None


def taxonomy(db: Connection) -> dict[str, dict[str, int]]:
    """Count the visible drawers by wing and room, largest first. A room has one spelling across wings."""
    spelling = dict(db.execute("SELECT folded, name FROM rooms ORDER BY id DESC").fetchall())
    tree: dict[str, dict[str, int]] = {}
    for wing, room, held in db.execute(
        "SELECT w.name, r.folded, sum(t.drawers) AS count FROM tallies t JOIN rooms r ON r.id = t.room"
        f" JOIN wings w ON w.id = r.wing WHERE {visible('t')} GROUP BY r.id HAVING count > 0"
        " ORDER BY count DESC, r.folded"
    ):
        tree.setdefault(wing, {})[spelling[room]] = held
    return dict(sorted(tree.items(), key=lambda item: (-sum(item[1].values()), item[0])))


def drop_empty_rooms(db: Connection) -> set[int]:
    """Delete the rooms that hold nothing, and return the wings that this leaves with no room, fact or rule."""
    unused = "id NOT IN (SELECT room FROM occurrences UNION SELECT room FROM drawers UNION SELECT room FROM summaries)"
    emptied = {row[0] for row in db.execute(f"SELECT wing FROM rooms WHERE {unused}")}
    db.execute(f"DELETE FROM rooms WHERE {unused}")
    held = "SELECT wing FROM rooms UNION SELECT wing FROM facts UNION SELECT wing FROM rules"
    return emptied - {row[0] for row in db.execute(held)}


def erase(db: Connection, wing: int) -> None:
    """Delete a wing. Raises sqlite3.IntegrityError if something still uses it."""
    db.execute("DELETE FROM wing_identities WHERE wing = ?", [wing])
    db.execute("DELETE FROM wings WHERE id = ?", [wing])


def absorb(db: Connection, source: Wing, target: Wing) -> None:
    """Delete a wing whose contents have been moved. Its keys, identities and name now lead to the target."""
    db.execute("UPDATE wing_keys SET wing = ? WHERE wing = ?", [target.id, source.id])
    db.execute("UPDATE wing_identities SET wing = ? WHERE wing = ?", [target.id, source.id])
    recognition.move(db, source.id, target.id)
    db.execute("DELETE FROM rooms WHERE wing = ?", [source.id])
    db.execute("DELETE FROM wings WHERE id = ?", [source.id])
    former = [(key, target.id) for key in (source.key, key_for(source.name)) if not _one(db, "key = ?", key)]
    db.executemany("INSERT OR REPLACE INTO wing_keys (key, wing) VALUES (?, ?)", former)


def nearest(name: str, known: Iterable[str]) -> list[str]:
    spelling = {folded(other): other for other in known}
    close = difflib.get_close_matches(folded(name), spelling, n=5, cutoff=0.6)
    close += [other for other in spelling if folded(name) in other or (len(other) > 2 and other in folded(name))]
    return [spelling[other] for other in dict.fromkeys(close)][:5]


def missing(what: str, name: str, known: Iterable[str], where: str = "") -> NotFound:
    existing = list(dict.fromkeys(known))
    close = nearest(name, existing)
    if not existing:
        advice = "There are none yet."
    else:
        advice = f"{'Nearest' if close else 'Some that exist'}: {', '.join(close or existing[:10])}."
    return NotFound(f"There is no {what} {name!r}{where}. {advice}")


def _one(db: Connection, condition: str, value: object) -> Wing | None:
    row = db.execute(f"SELECT id, key, name FROM wings WHERE {condition}", [value]).fetchone()
    return Wing(**row) if row else None


def _named(db: Connection, name: str) -> Wing | None:
    return _one(db, "folded = ?", folded(name)) or by_key(db, key_for(name))


def _remotes(known_as: Iterable[str]) -> set[str]:
    return {one.removeprefix("remote:") for one in known_as if one.startswith("remote:")}


def _free_key(db: Connection, project: Project) -> str:
    """Choose a new wing's key. A hosted remote is best: it is the same on every machine, and in no other project."""
    hosted = [f"remote:{one}" for one in project.remotes[:1] if is_hosted(one)]
    numbered = (f"folder:{project.folder}#{n}" for n in count(2))
    return next(key for key in chain(hosted, project.identities, numbered) if not by_key(db, key))


def _create(db: Connection, key: str, name: str) -> Wing:
    if _one(db, "folded = ?", folded(name)):
        name = f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:6]}"
    return Wing(insert(db, "wings", key=key, name=name, folded=folded(name)), key, name)
