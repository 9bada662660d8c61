"""Choosing what a purge erases, and recording it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.store import drawers, events, sessions, tombstones, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each
from mempalace_mcp.store.site import Site
from mempalace_mcp.sync import erasure
from mempalace_mcp.text import checks

_BATCH = 200
_LINES = re.compile(r":\d+(-\d+)?$")
# Each text that is looked for in other drawers costs a scan of them all.
_TRACED, _SHORTEST_TRACED, _QUOTES_SHOWN = 20, 12, 20


@dataclass(frozen=True)
class Selector:
    ids: Sequence[str] = ()
    source: str | None = None
    session: str | None = None
    wing: str | None = None


def choose(site: Site, db: Connection, selector: Selector) -> list[str]:
    """The ids of drawers and facts. An id that is already purged is passed over, so a purge can be run again."""
    ids = [selector.ids] if isinstance(selector.ids, str) else selector.ids
    if bool(ids) + sum(one is not None for one in (selector.source, selector.session, selector.wing)) != 1:
        raise InvalidInput("Say what to purge in one way: by ids, or with one of --source, --session and --wing.")
    if selector.wing is not None:
        wing = wings.require(db, checks.name("wing", selector.wing), site.project)
        rows = db.execute(
            "SELECT id FROM drawers WHERE wing = ?1 UNION SELECT id FROM facts WHERE wing = ?1", [wing.id]
        )
        return [row[0] for row in rows]
    if selector.session is not None:
        session = sessions.find(db, checks.name("session", selector.session))
        if session is None:
            raise NotFound(f"There is no session {selector.session!r}. 'mempalace show ID' gives a drawer's session.")
        said = "SELECT id FROM drawers WHERE n IN (SELECT drawer FROM occurrences WHERE session = ?)"
        return [row[0] for row in db.execute(said, [session.id])]
    if selector.source is not None:
        return _from_source(db, checks.text("source", selector.source, 4096), site.folder)
    wanted = (checks.name("id", one) for one in ids)
    return list(dict.fromkeys(_identify(db, one) for one in wanted if not tombstones.holds(db, one)))


def quoting(db: Connection, chosen: Sequence[str]) -> list[str]:
    """Other drawers that hold the text of a chosen one, which their owner may want purged too."""
    if len(chosen) > _TRACED:
        return []
    texts = [found.text.strip() for one in chosen if (found := drawers.find(db, one))]
    rows = db.execute(
        "SELECT d.id FROM texts t JOIN drawers d ON d.n = t.drawer WHERE d.id NOT IN (SELECT value FROM json_each(?))"
        " AND EXISTS (SELECT 1 FROM json_each(?) WHERE instr(t.text, value)) LIMIT ?",
        [each(chosen), each(text for text in texts if len(text) >= _SHORTEST_TRACED), _QUOTES_SHOWN],
    )
    return [row[0] for row in rows]


def record(site: Site, chosen: Sequence[str]) -> None:
    for start in range(0, len(chosen), _BATCH):
        with site.write() as db:
            for one in chosen[start : start + _BATCH]:
                drawer = drawers.find(db, one)
                mark = tombstones.text_mark(drawer.text) if drawer else None
                events.append(db, site.act(None), "purge", one, value=mark)
                erasure.erase(db, one, mark)
        site.store.make_way()


def _identify(db: Connection, one: str) -> str:
    return (
        one if db.execute("SELECT 1 FROM facts WHERE id = ?", [one]).fetchone() else drawers.require(db, one, "id").id
    )


def _from_source(db: Connection, source: str, working_folder: str) -> list[str]:
    """A source as a hit shows it, or the path of a file or folder that was mined, captured or imported."""
    absolute = os.path.abspath(os.path.join(working_folder, os.path.expanduser(source)))
    paths = {absolute, os.path.realpath(absolute)}

    def is_named(path: str | None) -> bool:
        return bool(path) and any(f"{path}{os.sep}".startswith(os.path.join(one, "")) for one in paths)

    by_path, by_name = {}, {}
    for identity, shown, base, run_source in db.execute(
        "SELECT d.id, o.source_file, r.base, r.source FROM occurrences o JOIN drawers d ON d.n = o.drawer"
        " LEFT JOIN runs r ON r.id = o.run"
    ):
        file = _LINES.sub("", shown or "")
        if is_named(run_source) or (file and is_named(os.path.normpath(os.path.join(base or "", file)))):
            by_path[identity] = True
        elif source in (shown, file):
            by_name[identity] = base
    # Many projects have a README.md. The one that is here is meant, if there is one.
    chosen = [*by_path, *(one for one, base in by_name.items() if not (by_path and base))]
    if not by_path and len(bases := {base for base in by_name.values() if base}) > 1:
        raise InvalidInput(f"{source!r} was mined under {', '.join(sorted(bases))}. Give its whole path.")
    if not chosen:
        raise NotFound(f"Nothing was filed from {source!r}. Give a source as 'mempalace show ID' prints it, or a path.")
    return list(dict.fromkeys(chosen))
