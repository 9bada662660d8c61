"""The review queue: what waits for a person's word."""

from dataclasses import dataclass
from typing import Self

from starlette.responses import Response

from mempalace_mcp import models
from mempalace_mcp.memory.browsing import Card, paged
from mempalace_mcp.palace import Palace
from mempalace_mcp.text import checks
from mempalace_mcp.web.asking import Asked
from mempalace_mcp.web.rendering import render

TABS = ("conflicts", "contested", "stale")
_PAGE = 10


@dataclass(frozen=True)
class Waiting:
    conflicts: list[models.Conflict]
    contested: list[models.Contested]
    stale: list[object]

    @classmethod
    def of(cls, palace: Palace, wing: str | None) -> Self:
        name = palace.browse.wing(wing).wing if wing else None
        contested = [one for one in palace.trust.contested() if name in (None, one.wing)]
        return cls(palace.trust.conflicts(wing), contested, [])

    @property
    def counts(self) -> dict[str, int]:
        return {tab: len(getattr(self, tab)) for tab in TABS}


def queue(palace: Palace, asked: Asked) -> Response:
    wing = asked.text("wing")
    waiting = Waiting.of(palace, wing)
    first = next((tab for tab, count in waiting.counts.items() if count), TABS[0])
    tab = checks.choice("tab", asked.text("tab") or first, TABS)
    page = paged(getattr(waiting, tab), asked.page, _PAGE)
    cases = [(one, _sides(palace, one)) for one in page.items]
    return render("review.html", counts=waiting.counts, tab=tab, wing=wing, page=page, cases=cases, asked=asked)


def _sides(palace: Palace, case: object) -> dict[str, Card]:
    """The drawers that a case names, as far as this palace holds them."""
    cards = palace.browse.cards
    if isinstance(case, models.Conflict):
        return cards([case.older], around=case.older_value) | cards([case.newer], around=case.newer_value)
    assert isinstance(case, models.Contested)
    return cards([case.drawer_id, *case.rivals])
