"""Takes back the last change to a drawer, by adding to its history."""

from collections.abc import Iterable

from mempalace_mcp.memory import corrections, trust
from mempalace_mcp.staleness import citations
from mempalace_mcp.store import events
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.events import Actor, Event, Stored

# The kinds of event that can be undone. A change of several events is named after the earliest kind listed here.
KINDS = (
    trust.UNDO,
    "archive",
    "delete",
    "restore",
    "supersede",
    "uphold",
    "settle",
    "challenge",
    "verify",
    "importance",
    "emotion",
)


def last_change(db: Connection, drawer_id: str) -> list[Stored]:
    """Return the events of the last change that named a drawer, with what it did to others. The chief one is first."""
    own = [event for event in trust.in_force(db, drawer_id) if event.kind in KINDS]
    if not own:
        return []
    made = (own[-1].at, own[-1].actor)
    found: dict[Stored, None] = {}
    reached = [drawer_id]
    for one in reached:
        found |= {e: None for e in trust.in_force(db, one) if e.kind in KINDS and (e.at, e.actor) == made}
        reached += [end for end in dict.fromkeys([*ends(found), *_swapped(db, one, found)]) if end not in reached]
    return sorted(found, key=lambda event: KINDS.index(event.kind))


def made_with(db: Connection, event: Event) -> list[str]:
    """List the drawers to which the same thing was done in the same act, as when a whole group is archived."""
    same = "SELECT DISTINCT target FROM events WHERE kind = ? AND at = ? AND actor IS ?"
    return [row[0] for row in db.execute(same, [event.kind, event.at, event.actor])]


def ends(change: Iterable[Event]) -> list[str]:
    return list(dict.fromkeys(end for event in change for end in (event.target, event.other) if end))


def take_back(db: Connection, actor: Actor, change: list[Stored]) -> None:
    for event in change:
        if event in trust.standing(db, event.target).supersessions and corrections.is_correction(db, event):
            # Only to cancel it would leave the correction standing, and newer than what it corrected.
            displaced = corrections.giving_way(db, event)
            trust.cancel(db, actor, event)
            for one in displaced:
                trust.record(db, actor, "supersede", one.id, other=event.target, note="the correction was taken back")
            return
    for event in change:
        trust.cancel(db, actor, event)
        if event.kind == "verify":
            _cite_as_before(db, event)


def _swapped(db: Connection, drawer_id: str, change: Iterable[Event]) -> list[str]:
    """List the drawers that may have changed places with an archived or restored one, though no event names both."""
    if not any(event.target == drawer_id and event.kind in ("archive", "restore") for event in change):
        return []
    return ends(event for event in events.about(db, drawer_id) if event.kind == "supersede")


def _cite_as_before(db: Connection, verified: Event) -> None:
    """Hold the memory against the code as it was before the verification accepted it."""
    cited = [event for event in events.about(db, verified.target) if event.kind == citations.EVENT]
    if len(cited) > 1 and cited[-1].at == verified.at:
        events.append(db, Actor(None, cited[-2].at), citations.EVENT, verified.target, note=cited[-2].note)
