"""Shows the review queue, which is what waits for a person's word."""

from collections.abc import Sequence
from dataclasses import dataclass

from starlette.responses import PlainTextResponse, Response

from mempalace_mcp import models
from mempalace_mcp.palace import Palace
from mempalace_mcp.recall.cards import Card
from mempalace_mcp.recall.paging import paged
from mempalace_mcp.staleness.api import StaleReport
from mempalace_mcp.staleness.groups import StaleGroup
from mempalace_mcp.text import validate
from mempalace_mcp.web.render import render
from mempalace_mcp.web.request import Asked

_TABS = ("conflicts", "contested", "stale", "settled")
_PAGE = 10
_OF_A_GROUP = 25
_TOLD_OF = 5


@dataclass(frozen=True)
class Dispute:
    """Holds the conflicts that are about one thing, the latest first."""

    conflicts: Sequence[models.Conflict]

    @property
    def values(self) -> dict[str, str]:
        """Return each drawer's value, the oldest drawer first."""
        pairs = self.conflicts[::-1]
        return {one.older: one.older_value for one in pairs} | {one.newer: one.newer_value for one in pairs}

    def rival_of(self, drawer_id: str) -> str:
        pair = next(one for one in self.conflicts if drawer_id in (one.older, one.newer))
        return pair.newer if pair.older == drawer_id else pair.older


Case = Dispute | models.Contested | StaleGroup


def disputes(palace: Palace, wing: str | None) -> dict[str, Sequence[Case]]:
    """Return the cases by tab. The stale are left out: finding them reads the code, and only their tab should wait."""
    name = palace.browse.wing(wing).wing if wing else None
    contested: dict[str, models.Contested] = {}
    for case in palace.trust.contested():
        if name in (None, case.wing) and not _mirrors(palace, case, contested):
            contested[case.drawer_id] = case
    cases: dict[str, list[models.Conflict]] = {}
    for conflict in palace.trust.conflicts(wing):
        cases.setdefault(conflict.case or conflict.id, []).append(conflict)
    return {"conflicts": list(map(Dispute, cases.values())), "contested": list(contested.values())}


def _mirrors(palace: Palace, case: models.Contested, listed: dict[str, models.Contested]) -> bool:
    """Tell whether a case is only the other half of a listed one, as when the judge contests both of a pair."""
    half = listed.get(case.rivals[0]) if len(case.rivals) == 1 else None
    if half is None or case.drawer_id not in half.rivals:
        return False
    return all(challenge.other == half.drawer_id for challenge in palace.trust.challenges(case.drawer_id))


def stale_count(palace: Palace, asked: Asked) -> Response:
    """Give the number that the other pages' script asks for once they are shown, if anything was checked."""
    report = palace.staleness.check(asked.text("wing"))
    return PlainTextResponse(f"{report.count:,}{'+' * bool(report.waiting)}" if report.checked else "n/a")


def queue(palace: Palace, asked: Asked) -> Response:
    """Show one tab: the one that is named, or else the first that has anything."""
    wing, named, report = asked.text("wing"), asked.text("tab"), None
    waiting = disputes(palace, wing)
    if named == "stale" or not (named or any(waiting.values())):
        report = palace.staleness.check(wing)
        waiting["stale"] = _by_cause(report)
    tab = validate.choice("tab", named or next((tab for tab in waiting if waiting[tab]), _TABS[0]), _TABS)
    conflicts = palace.trust.conflicts(wing, include_settled=True)
    waiting["settled"] = [Dispute([one]) for one in conflicts if one.settled]
    page = paged(waiting[tab], asked.page, _PAGE)
    cases = [(one, _sides(palace, one), _details(palace, one, conflicts)) for one in page.items]
    context: dict[str, object] = {"waiting": waiting, "tab": tab, "wing": wing, "report": report, "asked": asked}
    context["reasons"] = {one.id: one.stale for one in report.memories} if report else {}
    closed = palace.browse.cards(about := (asked.text("about") or "").split()[:_TOLD_OF])
    context["closed"] = [(closed[one], palace.trust.last_change(one)) for one in about if one in closed]
    return render("review.html", page=page, cases=cases, **context)


def _by_cause(report: StaleReport) -> list[StaleGroup]:
    """Return the groups, largest first, less any whose memories are all in the groups above it."""
    listed: set[str] = set()
    groups = []
    for group in report.groups:
        if not listed.issuperset(group.drawer_ids):
            groups.append(group)
            listed.update(group.drawer_ids)
    return groups


def _sides(palace: Palace, case: Case) -> dict[str, Card]:
    """Return the drawers that a case names, as far as this palace holds them."""
    cards = palace.browse.cards
    if isinstance(case, Dispute):
        return {one: card for one, value in case.values.items() for card in cards([one], around=value).values()}
    return cards(
        [case.drawer_id, *case.rivals] if isinstance(case, models.Contested) else case.drawer_ids[:_OF_A_GROUP]
    )


def _details(
    palace: Palace, case: Case, conflicts: Sequence[models.Conflict]
) -> Sequence[models.Conflict | models.Happening]:
    """Return the other differences between a dispute's drawers, or a contested drawer's challenges."""
    if isinstance(case, Dispute):
        sides, own = case.values.keys(), {one.term for one in case.conflicts}
        return [one for one in conflicts if sides >= {one.older, one.newer} and one.term not in own]
    return palace.trust.challenges(case.drawer_id) if isinstance(case, models.Contested) else []
