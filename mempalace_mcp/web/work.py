"""Shows the record of work: the timeline of sessions, one session, and one file's history."""

from starlette.responses import Response

from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.palace import Palace
from mempalace_mcp.recall.paging import Page, paged
from mempalace_mcp.text import validate
from mempalace_mcp.web import pages
from mempalace_mcp.web.render import render
from mempalace_mcp.web.request import Asked
from mempalace_mcp.work.api import MAX_PATH
from mempalace_mcp.work_models import Session

_FILTERS = ("wing", "branch", "file", "since", "before")
_MATCHES = 25
_MESSAGES = 50


def sessions(palace: Palace, asked: Asked) -> Response:
    """Show the timeline, or with a subject the sessions that match it best."""
    query, filters = asked.text("q"), {name: asked.text(name) for name in _FILTERS}
    page: Page[Session] = paged([], 1)
    note = problem = None
    try:
        if query:
            page, note = _matching(palace, query, filters, validate.whole("page", asked.page, 1, 10**6))
        else:
            page = palace.browse.timeline(page=asked.page, size=_MATCHES, **filters)
    except (InvalidInput, NotFound) as error:
        problem = str(error)  # Shown by the form, which keeps what was typed.
    known = {"wing": list(palace.wings())[: pages.SUGGESTED]}
    known["branch"] = palace.browse.branches(None if problem else filters["wing"])
    context = {"query": query, "filters": filters, "known": known, "note": note, "problem": problem}
    return render("sessions.html", 400 if problem else 200, page=page, **context)


def _matching(
    palace: Palace, query: str, filters: dict[str, str | None], number: int
) -> tuple[Page[Session], str | None]:
    offset = (number - 1) * _MATCHES
    found = palace.work.sessions(query, limit=_MATCHES, offset=offset, everywhere=True, **filters)
    if offset and not found.sessions:  # The list has become shorter.
        return _matching(palace, query, filters, 1)
    page = Page(found.sessions, offset + len(found.sessions) + found.more, number, _MATCHES)
    return page, found.note if found.sessions else None


def session(palace: Palace, asked: Asked) -> Response:
    """Show a session. `hit` names a drawer to mark, and picks the page that holds it."""
    found, kind, hit = palace.browse.session(asked.required("id")), asked.text("kind"), asked.text("hit")
    said = palace.browse.surroundings(hit, found.id, number=asked.whole("turn", 0), reach=0) if hit else None
    turn = said.message.number if said and said.session.id == found.id and not kind else None
    number = asked.whole("page", (turn - 1) // _MESSAGES + 1 if turn else 1)
    page = palace.browse.messages(found.id, kind=kind, page=number, size=_MESSAGES)
    return render(
        "session.html",
        session=found,
        record=palace.browse.record(found.id),
        page=page,
        kind=kind,
        hit=hit,
        turn=turn,
        held=palace.browse.cards(pages.corrections(page.items)),
        plain=asked.flag("plain"),
    )


def file(palace: Palace, asked: Asked) -> Response:
    """Show the sessions that edited a file, and the reasons for it if it is in the project where `ui` was started."""
    path, wing = validate.name("path", asked.text("path") or "", MAX_PATH), asked.text("wing")
    page = palace.browse.timeline(wing, file=path, page=asked.page)
    is_here = page.total and page.number == 1 and wing in (None, palace.status().current_wing)
    why = palace.work.why(path) if is_here else None
    return render("file.html", 200 if page.total else 404, path=path, wing=wing, page=page, why=why)
