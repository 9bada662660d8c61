"""Works out conflicts: a claim against the newest on its key that differs, and two corrections of one drawer.

Nothing but the claims and the operator's settlements is stored. So a write costs the same in any room,
and deleting, restoring or repeating a drawer leaves no stale conflict behind.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

from mempalace_mcp.derive.claims import quantities
from mempalace_mcp.memory import corrections, trust
from mempalace_mcp.store import drawers
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.events import Stored
from mempalace_mcp.store.scope import visible
from mempalace_mcp.text import times
from mempalace_mcp.text.passages import shorten

if TYPE_CHECKING:
    from mempalace_mcp.derive.claims.numeric import Claims
    from mempalace_mcp.models import Conflict

# Bounds what a reply costs when one thing has been restated very often. Hiding is not bounded by it.
_LOOK_BACK = 20
_SHOWN = 3
_QUOTED = 80


@dataclass(frozen=True)
class ClaimRow:
    drawer: int
    key: str
    wing: int
    recorded_at: str
    clock: int
    term: str
    value: str
    shown: str
    says_more: int
    id: str
    room: int
    kind: str
    origin: str


@dataclass(frozen=True)
class Clash:
    older: ClaimRow
    newer: ClaimRow
    settled: bool
    # Both sides correct one drawer, and neither knew of the other.
    is_fork: bool = False

    @property
    def id(self) -> str:
        return _conflict_id(self.older, self.newer)

    @property
    def outdates(self) -> bool:
        """Say whether the newer side overrules the older. What an assistant said never overrules a person or a note."""
        may_overrule = self.older.origin == "assistant" or self.newer.origin != "assistant"
        return may_overrule and not self.settled and not self.is_fork

    @property
    def sides(self) -> tuple[ClaimRow, ClaimRow]:
        return self.older, self.newer

    def public(self, wing: str | None = None, case: str | None = None) -> "Conflict":
        from mempalace_mcp.models import Conflict  # The hook would spend a fifth of its time loading the models.

        older, newer = self.older, self.newer
        return Conflict(self.id, older.id, newer.id, newer.term, older.shown, newer.shown, self.settled, wing, case)


def record_claims(db: Connection, drawer: int, stated: "Claims") -> None:
    db.executemany(
        "INSERT INTO claims (drawer, key, wing, recorded_at, clock, term, value, shown, says_more)"
        " SELECT n, ?, wing, recorded_at, clock, ?, ?, ?, ? FROM drawers WHERE n = ?",
        [(claim.key, claim.term, claim.value, claim.shown, stated.says_more, drawer) for claim in stated.claims],
    )


def restate_claims(db: Connection, drawer: int, stated: "Claims") -> None:
    db.execute("DELETE FROM claims WHERE drawer = ?", [drawer])
    record_claims(db, drawer, stated)


def move(db: Connection, wing: int, new_wing: int) -> None:
    db.execute("UPDATE claims SET wing = ? WHERE wing = ?", [new_wing, wing])


def against(db: Connection, drawer: DrawerRow) -> list[Clash]:
    """Return the conflicts in which it is the older side."""
    return _by_value(db, drawer) + [clash for clash in forks(db, drawer) if clash.older.id == drawer.id]


def forks(db: Connection, drawer: DrawerRow) -> list[Clash]:
    """Return its conflicts with other corrections of what it corrects, however many corrections came between."""
    earlier = db.execute(
        "WITH RECURSIVE earlier (id) AS (SELECT ? UNION SELECT target FROM earlier JOIN events ON other = earlier.id"
        " AND kind = 'supersede') SELECT id FROM earlier"
        " WHERE (SELECT count(*) FROM events WHERE target = earlier.id AND kind = 'supersede') > 1",
        [drawer.id],
    )
    return [clash for clash in _forks_of(db, earlier.fetchall()) if drawer.id in (clash.older.id, clash.newer.id)]


def outdating(db: Connection, drawer: DrawerRow) -> list[Clash]:
    """Return the open conflicts in which a newer drawer overrules this one."""
    return [clash for clash in _by_value(db, drawer) if clash.outdates]


def replacement(db: Connection, drawer: DrawerRow) -> DrawerRow | None:
    """Return the drawer to show in its place, if all that it says is outdated."""
    sides = _claims_of(db, drawer)
    if not sides or sides[0].says_more or len(clashes := outdating(db, drawer)) < len(sides):
        return None
    successors = {clash.newer.drawer for clash in clashes}
    if len(successors) > 1:
        return None  # No one drawer stands for all of it.
    [newer] = drawers.by_number(db, successors).values()
    return replacement(db, newer) or newer


def raised_by(db: Connection, drawer: DrawerRow) -> list[Clash]:
    """Return the conflicts in which it is the newer side, latest first."""
    found = [clash for clash in forks(db, drawer) if clash.newer.id == drawer.id]
    for side in _claims_of(db, drawer):
        for older in _rivals(db, side, "<", _LOOK_BACK):
            if not quantities.same(older.value, side.value):
                found += [clash for clash in _against(db, older) if clash.newer.drawer == drawer.n]
    return found


def remark(db: Connection, drawer: DrawerRow) -> str | None:
    """Return what a reader of the drawer should know of its open conflicts."""
    remarks = []
    for clash in (clash for clash in forks(db, drawer) if not clash.settled):
        other = clash.newer if clash.older.id == drawer.id else clash.older
        remarks.append(f"conflicts with another {other.term}: {other.shown} ({other.id})")
    for clash in (clash for clash in _by_value(db, drawer) if not clash.settled):
        older, newer = clash.older, clash.newer
        how = "is outdated: now" if clash.outdates else "is disputed: an assistant later said"
        remarks.append(
            f"{older.term} {older.shown} {how} {newer.shown} ({newer.id}, {times.local_day(newer.recorded_at)})"
        )
    for clash in (clash for clash in raised_by(db, drawer) if not (clash.settled or clash.is_fork)):
        older, how = clash.older, "replaces" if clash.outdates else "disagrees with"
        remarks.append(f"{how} {older.term} {older.shown} ({older.id}, {times.local_day(older.recorded_at)})")
    more = f"; and {len(remarks) - _SHOWN} more" if len(remarks) > _SHOWN else ""
    return "; ".join(remarks[:_SHOWN]) + more if remarks else None


def everything(db: Connection, wings: str = "(SELECT id FROM wings)") -> list[Clash]:
    """Return the open and the settled conflicts, latest first. `wings` is `Reach.sql`."""
    repeated = f"SELECT wing, key FROM claims WHERE wing IN {wings} GROUP BY 1, 2 HAVING min(value) != max(value)"
    sides = _select(db, f"(c.wing, c.key) IN ({repeated})", [])
    found = [clash for side in sides for clash in _against(db, side)]
    corrected = db.execute(
        "SELECT target FROM events CROSS JOIN drawers d ON d.id = target"
        f" WHERE other IS NOT NULL AND events.kind = 'supersede' AND d.wing IN {wings} GROUP BY 1 HAVING count(*) > 1"
    )
    found += _forks_of(db, corrected.fetchall())
    return sorted(found, key=lambda c: (c.newer.recorded_at, c.newer.clock, c.older.clock), reverse=True)


def cases(clashes: Iterable[Clash]) -> list[list[Clash]]:
    """Group the conflicts that are about one thing and are linked by their drawers."""
    touching: dict[tuple[str, str], list[Clash]] = defaultdict(list)
    for clash in clashes:
        for side in clash.sides:
            touching[side.key or side.term, side.id].append(clash)
    found = []
    while touching:
        case, reached = dict[Clash, None](), [next(iter(touching))]
        for end in reached:
            for clash in touching.pop(end, ()):
                case[clash] = None
                reached += [(end[0], side.id) for side in clash.sides]
        found.append(list(case))
    return found


def open_cases(db: Connection, drawer: DrawerRow) -> list[list[Clash]]:
    """Return the cases in which a drawer is a side, less the conflicts that are settled."""
    sides = _select(db, "(c.wing, c.key) IN (SELECT wing, key FROM claims WHERE drawer = ?)", [drawer.n])
    found = [clash for side in sides for clash in _against(db, side)] + forks(db, drawer)
    return [case for case in cases(one for one in found if not one.settled) if side_in(case, drawer.id)]


def side_in(case: list[Clash], drawer_id: str) -> ClaimRow | None:
    return next((side for clash in case for side in clash.sides if side.id == drawer_id), None)


def opponents(db: Connection, case: list[Clash], drawer_id: str) -> list[str]:
    """List the drawers of a case that must give way for this one to answer with no conflict left."""
    if not (own := side_in(case, drawer_id)):
        return []
    others = {side.id: side for clash in case for side in clash.sides if side.id != drawer_id}.values()
    differing = (side for side in others if not (side.key and quantities.same(side.value, own.value)))
    return [side.id for side in differing if not (side.key and _is_settled(db, side, own))]


def share_a_key(db: Connection, one: DrawerRow, other: DrawerRow) -> bool:
    return bool({side.key for side in _claims_of(db, one)} & {side.key for side in _claims_of(db, other)})


def settlements(db: Connection, one: str, other: str) -> list[Stored]:
    """Return the settlements between two drawers that were not reopened."""
    return [e for e in trust.in_force(db, one) if e.kind == "settle" and other in (e.target, e.other)]


def _by_value(db: Connection, drawer: DrawerRow) -> list[Clash]:
    return [clash for side in _claims_of(db, drawer) for clash in _against(db, side)]


def _forks_of(db: Connection, corrected: list[Row]) -> list[Clash]:
    """Return a conflict for each two corrections of one of these drawers, unless their values already make one."""
    found = {}
    for target in sorted(row[0] for row in corrected):
        for older, newer in combinations(corrections.standing_for(db, target), 2):
            if all(clash.newer.id != newer.id for clash in _by_value(db, older)):
                is_settled = bool(settlements(db, older.id, newer.id))
                found[older.id, newer.id] = Clash(_as_side(older, target), _as_side(newer, target), is_settled, True)
    return list(found.values())


def _as_side(d: DrawerRow, corrected: str) -> ClaimRow:
    term, shown = f"correction of {corrected}", shorten(d.text, _QUOTED)
    return ClaimRow(d.n, "", d.wing, d.recorded_at, d.clock, term, "", shown, 1, d.id, d.room, d.kind, d.origin)


def _against(db: Connection, side: ClaimRow) -> list[Clash]:
    newest = _rivals(db, side, ">", 1)
    if newest and newest[0].origin == "assistant" and side.origin != "assistant":
        # An assistant cannot overrule this claim, so look for a person's later claim that does.
        trusted = _rivals(db, side, ">", 1, "d.origin != 'assistant'")
        newest = [rival for rival in trusted if not quantities.same(rival.value, side.value)] or newest
    differing = (rival for rival in newest if not quantities.same(rival.value, side.value))
    return [Clash(side, rival, _is_settled(db, side, rival)) for rival in differing]


def _rivals(db: Connection, side: ClaimRow, direction: str, limit: int, also: str = "1") -> list[ClaimRow]:
    """Return the later (>) or earlier (<) claims on its key, latest first, from other messages."""
    return _select(
        db,
        f"c.wing = ?1 AND c.key = ?2 AND (c.recorded_at, c.clock) {direction} (?3, ?4) AND {also}"
        " AND (d.room = ?5 OR 'extracted' IN (d.kind, ?6)) AND NOT (c.recorded_at = ?3 AND 'note' NOT IN (d.kind, ?6))"
        f" ORDER BY c.recorded_at DESC, c.clock DESC LIMIT {limit}",
        [side.wing, side.key, side.recorded_at, side.clock, side.room, side.kind],
    )


def _claims_of(db: Connection, drawer: DrawerRow) -> list[ClaimRow]:
    return _select(db, "c.drawer = ?", [drawer.n]) if drawer.is_memory else []


def _select(db: Connection, condition: str, parameters: list[object]) -> list[ClaimRow]:
    rows = db.execute(
        "SELECT c.*, d.id, d.room, d.kind, d.origin FROM claims c CROSS JOIN drawers d ON d.n = c.drawer"
        f" WHERE {visible()} AND d.kind != 'conversation' AND {condition}",
        parameters,
    )
    return [ClaimRow(**row) for row in rows]


def _is_settled(db: Connection, one: ClaimRow, other: ClaimRow) -> bool:
    """Tell whether an operator settled it. An id that fits none of the pair's claims was made from older stems."""
    rows = db.execute(
        "SELECT value FROM events WHERE target IN (?1, ?2) AND other IN (?1, ?2) AND kind = 'settle'",
        [one.id, other.id],
    )
    if not rows.fetchall() or not (settled := {event.value for event in settlements(db, one.id, other.id)}):
        return False
    possible = {_conflict_id(side, other) for side in _select(db, "c.drawer = ?", [one.drawer])}
    return _conflict_id(one, other) in settled or not settled <= possible


def _conflict_id(one: ClaimRow, other: ClaimRow) -> str:
    return "c_" + hashlib.sha256("\0".join([*sorted([one.id, other.id]), one.key]).encode()).hexdigest()[:10]
