"""Shows the first page: what a project's agents are told, how its rules do, what waits, and what is unfinished."""

from itertools import groupby

from starlette.responses import RedirectResponse, Response

from mempalace_mcp.briefing.opening import crowding
from mempalace_mcp.memory import pins
from mempalace_mcp.palace import Palace
from mempalace_mcp.store.wings.reach import ALL
from mempalace_mcp.text import validate
from mempalace_mcp.web import actions, pages, review
from mempalace_mcp.web.render import address, render
from mempalace_mcp.web.request import Asked

_PROJECTS = 8


def show(palace: Palace, asked: Asked) -> Response:
    """Show the wing that is named, or else this project, or else the one last worked in."""
    status, sessions, named = palace.status(), palace.browse.sessions(size=_PROJECTS), asked.text("wing")
    # A project may have rules before it has any drawer.
    ruled = [] if status.current_wing in status.wings else [one.wing for one in palace.rules.listed(ALL)]
    likely = [status.current_wing, *(one.wing for one in sessions.items), *status.wings, *ruled]
    projects = [one for one in dict.fromkeys(likely) if one in status.wings or one in ruled][:_PROJECTS]
    wing = palace.browse.wing(named).wing if named else next(iter(projects), None)
    context = {"status": status, "wing": wing, "projects": list(dict.fromkeys([*projects, wing])), "asked": asked}
    if not wing:
        return render("overview.html", **context)
    waiting = {tab: len(cases) for tab, cases in review.disputes(palace, wing).items()}
    return render(
        "overview.html",
        waiting=waiting,
        elsewhere=sum(map(len, review.disputes(palace, None).values())) - sum(waiting.values()),
        rules=palace.rules.listed(wing),
        crowded=palace.rules.problem(wing),
        unfinished=palace.work.unfinished(wing),
        **_briefing(palace, wing, asked.flag("plain")),
        **context,
    )


def mark(palace: Palace, asked: Asked) -> Response:
    """Pin or dismiss an item, or make it neither. The page is told what it was, so that it can offer to undo it."""
    item, wing = asked.required("item"), asked.required("wing")
    state = validate.choice("state", asked.required("state"), (pins.PINNED, pins.DISMISSED, pins.NEITHER))
    before = {one.id: one.state for one in palace.unasked.marked(wing)}
    change = palace.unasked.pin if state == pins.PINNED else palace.unasked.dismiss
    done = change(item, undo=state == pins.NEITHER, wing=wing, by=actions.BY)
    told = {"done": state, "item": done.id, "was": before.get(done.id, pins.NEITHER)}
    if asked.flag("stay"):
        return RedirectResponse(address(f"/drawers/{done.id}", **told, **pages.whence(asked)), 303)
    return RedirectResponse(address("/", wing=wing, **told) + "#briefing", 303)


def _briefing(palace: Palace, wing: str, plain: bool) -> dict[str, object]:
    said = palace.unasked.composed(wing)
    lines, left_out = said.lines, said.left_out
    marked, known = palace.unasked.marked(wing), {line.id for line in [*lines, *left_out]}
    return {
        # The lines on one session share its id, and are pinned or dismissed together.
        "items": [list(same) for _, same in groupby(lines, key=lambda line: line.id)],
        "left_out": [list(same) for _, same in groupby(left_out, key=lambda line: line.id)],
        "crowding": crowding(left_out),
        "exact": palace.briefing(wing) if plain else None,
        "states": {one.id: one.state for one in marked},
        "unsaid": [one for one in marked if one.id not in known],
        "pitfalls": palace.work.pitfalls(wing),
    }
