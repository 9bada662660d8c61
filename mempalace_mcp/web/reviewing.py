"""The review queue: what waits for a person's word."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from starlette.responses import Response

from mempalace_mcp import models
from mempalace_mcp.memory.browsing import Card, paged
from mempalace_mcp.memory.staleness import StaleMemory, StaleReport
from mempalace_mcp.palace import Palace
from mempalace_mcp.text import checks
from mempalace_mcp.web.asking import Asked
from mempalace_mcp.web.rendering import render

_PAGE = 10

Case = models.Conflict | models.Contested | StaleMemory


@dataclass(frozen=True)
class Waiting:
    conflicts: list[models.Conflict]
    contested: list[models.Contested]
    stale: StaleReport

    @classmethod
    def of(cls, palace: Palace, wing: str | None) -> Self:
        name = palace.browse.wing(wing).wing if wing else None
        contested = [one for one in palace.trust.contested() if name in (None, one.wing)]
        return cls(palace.trust.conflicts(wing), contested, palace.staleness.check(wing))

    @property
    def tabs(self) -> dict[str, Sequence[Case]]:
        return {"conflicts": self.conflicts, "contested": self.contested, "stale": self.stale.memories}


def queue(palace: Palace, asked: Asked) -> Response:
    wing = asked.text("wing")
    waiting = Waiting.of(palace, wing)
    first = next((tab for tab, cases in waiting.tabs.items() if cases), "conflicts")
    tab = checks.choice("tab", asked.text("tab") or first, tuple(waiting.tabs))
    page = paged(waiting.tabs[tab], asked.page, _PAGE)
    cases = [(one, _sides(palace, one)) for one in page.items]
    return render("review.html", waiting=waiting, tab=tab, wing=wing, page=page, cases=cases, asked=asked)


def _sides(palace: Palace, case: Case) -> dict[str, Card]:
    """The drawers that a case names, as far as this palace holds them."""
    cards = palace.browse.cards
    if isinstance(case, models.Conflict):
        return cards([case.older], around=case.older_value) | cards([case.newer], around=case.newer_value)
    return cards([case.drawer_id, *case.rivals] if isinstance(case, models.Contested) else [case.id])
