"""Groups stale memories by their cause: the same file, name or value that is gone or changed."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mempalace_mcp.store.drawers import DrawerRow

if TYPE_CHECKING:
    from mempalace_mcp.staleness.inspector import Cause


@dataclass(frozen=True)
class StaleGroup:
    """Lists a wing's memories that are stale for one cause. A memory with several causes is in several groups."""

    id: str
    cause: str
    wing: str
    drawer_ids: tuple[str, ...]


def group_id(drawer: DrawerRow, cause: "Cause") -> str:
    """Return an id that stays the same while memories join and leave the group."""
    return "g_" + hashlib.sha256(f"{drawer.wing}\0{cause.key}".encode()).hexdigest()[:10]


def of(stale: Iterable[tuple[DrawerRow, "Cause"]]) -> tuple[StaleGroup, ...]:
    """Return the groups, largest first. Each keeps its memories in the order given."""
    members: dict[str, dict[str, DrawerRow]] = defaultdict(dict)
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    titles: dict[str, str] = {}
    for drawer, cause in stale:
        group = group_id(drawer, cause)
        members[group][drawer.id] = drawer
        reasons[group][cause.reason] += 1
        if cause.key.startswith("deleted ") and len(reasons[group]) > 1:
            titles[group] = f"{cause.cited.path} is gone"
    titles = {group: counts.most_common(1)[0][0] for group, counts in reasons.items()} | titles
    groups = (
        StaleGroup(group, titles[group], next(iter(found.values())).wing_name, tuple(found))
        for group, found in members.items()
    )
    return tuple(sorted(groups, key=lambda group: -len(group.drawer_ids)))
