"""Holds the pages that only read. Each parses, calls the library, and names a template."""

from collections.abc import Sequence

from starlette.responses import Response

from mempalace_mcp.briefing.opening import crowding
from mempalace_mcp.derive.speech import forms
from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.memory import pins
from mempalace_mcp.memory.retention import MAX_IMPORTANCE, MIN_IMPORTANCE
from mempalace_mcp.metrics.results import FIGURES
from mempalace_mcp.palace import Palace
from mempalace_mcp.recall.paging import paged
from mempalace_mcp.store.scope import VISIBLE_STATUSES
from mempalace_mcp.text import times, validate
from mempalace_mcp.web import charts as chart
from mempalace_mcp.web import markdown
from mempalace_mcp.web.render import render
from mempalace_mcp.web.request import Asked
from mempalace_mcp.work.messages import Message

# What Pulse covers.
PERIOD, LONGEST_PERIOD, WEEKS = "7d", "90d", 8
# How many names a field offers.
SUGGESTED = 200

_RESULTS = 10
_PAIRS = 10
_LINKS_FOLLOWED = 2
_LONG_LIST = 50


def search(palace: Palace, asked: Asked) -> Response:
    query, limit, hidden = asked.text("q"), asked.whole("limit", _RESULTS), asked.flag("include_hidden")
    wing, room, since, before = (asked.text(name) for name in ("wing", "room", "since", "before"))
    found, problem = None, None
    if query:
        try:
            found = palace.recall(
                query,
                limit=limit,
                wing=wing,
                room=room,
                since=since,
                before=before,
                include_hidden=hidden,
                counted=False,
            )
        except (InvalidInput, NotFound) as error:
            problem = str(error)  # Shown by the form, which keeps what was typed.
    hits = found.results if found else ()
    full = len(hits) == limit < validate.MAX_RESULTS
    return render(
        "search.html",
        400 if problem else 200,
        query=query or "",
        filters={"wing": wing, "room": room, "since": since, "before": before, "include_hidden": int(hidden)},
        found=found,
        titles={one: palace.browse.session(one).title for one in {hit.session for hit in hits} if one},
        kinds={card.id: card.kind for card in palace.browse.cards(hit.id for hit in hits).values()},
        limit=limit,
        problem=problem,
        more=min(limit * 3, validate.MAX_RESULTS) if full else None,
        wings=list(palace.wings())[:SUGGESTED],
        rooms=list(palace.rooms()[1])[:SUGGESTED],
    )


def wings(palace: Palace, asked: Asked) -> Response:
    return render("wings.html", page=palace.browse.wings(page=asked.page, size=24))


def drawers(palace: Palace, asked: Asked) -> Response:
    wing, room, kind, hidden = asked.text("wing"), asked.text("room"), asked.text("kind"), asked.flag("hidden")
    place = palace.browse.wing(wing) if wing else None
    return render(
        "drawers.html",
        page=palace.browse.drawers(wing, room, kind=kind, hidden=hidden, page=asked.page),
        place=place,
        filters={"wing": place and place.wing, "room": room, "kind": kind, "hidden": int(hidden)},
    )


def whence(asked: Asked) -> dict[str, object]:
    """Return where the person came from, for a drawer's links and forms to carry along."""
    return {"session": asked.text("session"), "turn": asked.text("turn"), "back": asked.back}


def drawer(palace: Palace, asked: Asked, problem: str | None = None) -> Response:
    """Show a drawer. With a `problem`, it answers a form that was refused, and `asked` holds what was typed."""
    wanted = asked.required("id")
    try:
        found = palace.get(wanted, depth=_LINKS_FOLLOWED)
    except NotFound:
        raise NotFound(f"This palace holds no drawer {wanted!r}. It may have been purged, or not synced yet.") from None
    if found.kind == forms.COMMIT:  # It is read from git and is no drawer, so nothing can be done to it.
        return render("commit.html", commit=found, back=asked.back)
    linked, visible = [one.id for one in found.related], found.trust_status in VISIBLE_STATUSES
    said = palace.browse.surroundings(found.id, asked.text("session"), number=asked.whole("turn", 0))
    named = [*linked, found.superseded_by, *(step.other for step in found.history)]
    held = palace.browse.cards([*filter(None, named), *corrections(said.messages if said else ())])
    # What its Archive or Restore button would do to other drawers.
    plan = (
        palace.trust.archive(found.id, dry_run=True) if visible else palace.trust.restore([found.id], dry_run=True)[0]
    )
    return render(
        "drawer.html",
        400 if problem else 200,
        drawer=found,
        visible=visible,
        text=paged(found.text, 1 if problem else asked.page, markdown.LONGEST),
        said=said,
        affected=list(palace.browse.cards([*plan.hid, *plan.brought_back]).values()),
        challenges=palace.trust.challenges(found.id),
        last_change=palace.trust.last_change(found.id),
        held=held,
        related=[held[one] for one in linked if one in held],
        similar=[one for one in palace.browse.similar(found.id) if one.id not in linked],
        pin=next((one.state for one in palace.unasked.marked(found.wing) if one.id == found.id), None),
        crowding=crowding(palace.unasked.composed(found.wing).left_out) if asked.text("done") == pins.PINNED else None,
        importance=(MIN_IMPORTANCE, MAX_IMPORTANCE),
        whence=whence(asked),
        asked=asked,
        problem=problem,
    )


def entities(palace: Palace, asked: Asked) -> Response:
    name = asked.text("name")
    return render("entities.html", page=palace.browse.entities(name, page=asked.page, size=_LONG_LIST), name=name)


def entity(palace: Palace, asked: Asked) -> Response:
    found = palace.facts.timeline(validate.text("name", asked.text("name") or ""))
    page = paged(found.facts, asked.page, _LONG_LIST)
    timeline = chart.timeline(page.items, times.now().astimezone().date())
    return render("entity.html", 200 if found.count else 404, found=found, page=page, timeline=timeline)


def tunnels(palace: Palace, asked: Asked) -> Response:
    wing = asked.text("wing")
    sizes, found = palace.wings(), palace.graph.tunnels(wing)
    page = paged(found, asked.page, _LONG_LIST)
    place = palace.browse.wing(wing) if wing else None
    plan = chart.plan(sizes, found, place.wing if place else None)
    return render("map.html", map=plan, page=page, wings=len(sizes), wing=place and place.wing, place=place)


def pulse(palace: Palace, asked: Asked) -> Response:
    since = asked.text("since") or PERIOD
    card = palace.metrics.scorecard(since, weeks=WEEKS)
    charts = [chart.chart(card, name) for name in FIGURES]
    found = palace.metrics.re_derivations(since)
    pairs = paged(found.pairs, asked.page, _PAIRS)
    return render(
        "pulse.html", card=card, charts=charts, pairs=pairs, unscanned=found.unscanned, since=since, asked=asked
    )


def alive(palace: Palace, asked: Asked) -> Response:
    """Tell an open tab that its forms can still be sent."""
    return Response(status_code=204)


def corrections(messages: Sequence[Message]) -> list[str]:
    return [passage.superseded_by for message in messages for passage in message.passages if passage.superseded_by]
