"""Replaces one drawer with another, and works out what changes places when either is restored or archived."""

from mempalace_mcp import projects
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.memory import pins, trust
from mempalace_mcp.projects import Project
from mempalace_mcp.staleness import citations
from mempalace_mcp.store import drawers, jobs
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.events import Actor, Event

_JUDGE = "judge"


def supersede(db: Connection, actor: Actor, older: DrawerRow, newer: DrawerRow) -> None:
    """Hide a drawer behind its correction, which takes over its pin, importance and emotion."""
    if older.id == newer.id:
        raise InvalidInput(f"{older.id} has this very text, so it cannot supersede itself. Leave supersedes out.")
    if current := successor(db, older):
        if current.id == newer.id:
            return
        raise InvalidInput(
            f"{older.id} was already superseded, so nothing was saved. Read {current.id}, which stands in its place, "
            "and supersede that if it is wrong too."
        )
    trust.record(db, actor, "supersede", older.id, other=newer.id)
    if pins.state_of(db, older.id) == pins.PINNED:
        pins.record(db, actor, newer.id, pins.PINNED)
    if older.importance and not newer.importance:
        trust.record(db, actor, "importance", newer.id, value=f"{older.importance:g}")
    if older.stated_emotion and not newer.stated_emotion:
        trust.record(db, actor, "emotion", newer.id, value=older.stated_emotion)


def cited_project(db: Connection, drawer: DrawerRow) -> Project | None:
    """Find the repository whose code a drawer cites. It runs git, so call it outside the write lock."""
    known = citations.latest(db, drawer.id)
    if baseline := citations.load(known[0]) if known else None:
        found = map(projects.identify, citations.folders(db, baseline.repository, drawer.wing))
        return next((one for one in found if one.tree and set(baseline.repository) & set(citations.keys(one))), None)
    awaited = (projects.identify(job.payload["folder"]) for job in jobs.of_kind(db, citations.JOB, drawer.id))
    return next((one for one in awaited if one.tree), None)


def successor(db: Connection, drawer: DrawerRow) -> DrawerRow | None:
    """Return the visible drawer that stands in a superseded one's place, however many came between."""
    return next(reversed(_chain(db, drawer.superseded_by)), None)


def standing_for(db: Connection, drawer_id: str) -> list[DrawerRow]:
    """Return the visible corrections of a drawer, oldest first. Two machines may each have made one."""
    links = (link for link in trust.standing(db, drawer_id).supersessions if is_correction(db, link))
    by_text = {one.text.strip(): one for link in links for one in _chain(db, link.other)[-1:]}
    return sorted(by_text.values(), key=lambda one: one.order)


def _chain(db: Connection, drawer_id: str | None) -> list[DrawerRow]:
    """Return the drawer and those that superseded it in turn, up to a visible one. It is empty if none is visible."""
    found: dict[str, DrawerRow] = {}
    while drawer_id and drawer_id not in found and (drawer := drawers.find(db, drawer_id)):
        found[drawer_id], drawer_id = drawer, drawer.superseded_by
        if drawer.visible:
            return list(found.values())
    return []


def is_correction(db: Connection, event: Event) -> bool:
    """Tell a correction from the other supersessions, which each have a note or uphold a winner."""
    if event.kind != "supersede" or event.note or not event.other or event.actor == _JUDGE:
        return False
    return not any(one.kind == "uphold" and one.at == event.at for one in trust.in_force(db, event.other))


def corrected_by(db: Connection, drawer: DrawerRow) -> list[DrawerRow]:
    """Return the drawers that this one was filed to correct."""
    links = (event for event in trust.in_force(db, drawer.id) if event.other == drawer.id and is_correction(db, event))
    return list(filter(None, (drawers.find(db, target) for target in dict.fromkeys(link.target for link in links))))


def displaced_by(db: Connection, hidden: DrawerRow) -> list[DrawerRow]:
    """Return the visible drawers that took a hidden one's place, and that give it up when it is restored."""
    found = [one for one in corrected_by(db, hidden) if one.visible and _last_move(db, one).value == hidden.id]
    found += (one for link in trust.standing(db, hidden.id).supersessions for one in giving_way(db, link))
    return list({one.id: one for one in found}.values())


def giving_way(db: Connection, link: Event) -> list[DrawerRow]:
    """Return the drawer, if any, that is hidden when a supersession is taken back."""
    # The judge only guessed that the newer replaces the older, and a restore says that the guess was wrong.
    chain = [] if link.actor == _JUDGE else _chain(db, link.other)
    own = {link.target, *(one.id for one in chain)}
    # A correction of several drawers stays for the sake of the others.
    others = (other for one in chain for other in corrected_by(db, one) if other.superseded_by == one.id)
    return [] if is_correction(db, link) and any(other.id not in own for other in others) else chain[-1:]


def restore(db: Connection, actor: Actor, hidden: DrawerRow, displaced: list[DrawerRow]) -> None:
    was_corrected = any(is_correction(db, link) for link in trust.standing(db, hidden.id).supersessions)
    trust.record(db, actor, "restore", hidden.id, value="it had been corrected" if was_corrected else None)
    for one in displaced:
        trust.record(db, actor, "supersede", one.id, other=hidden.id, note="that drawer was restored")


def bring_back(db: Connection, actor: Actor, older: DrawerRow, correction: DrawerRow) -> None:
    """Show a drawer again in place of its archived correction. The value lets a restore of that hide it again."""
    trust.record(db, actor, "restore", older.id, value=correction.id, note="its correction was archived")


def _last_move(db: Connection, drawer: DrawerRow) -> Event:
    """Return the last event that hid or restored a drawer that has been superseded at some time."""
    return [e for e in trust.in_force(db, drawer.id) if e.target == drawer.id and e.kind in (*trust.HIDING, "restore")][
        -1
    ]
