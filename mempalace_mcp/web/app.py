"""Holds the routes, and what a failure looks like."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from mempalace_mcp.errors import InvalidInput, NotFound, PalaceError
from mempalace_mcp.palace import Palace
from mempalace_mcp.web import actions, api, overview, pages, review, rules, work
from mempalace_mcp.web import request as requests
from mempalace_mcp.web.access import Guard, Keys
from mempalace_mcp.web.render import failure

View = Callable[[Palace, requests.Asked], Response]

READS: dict[str, View] = {
    "/": overview.show,
    "/search": pages.search,
    "/rules": rules.listing,
    "/rules/{id}": rules.one,
    "/wings": pages.wings,
    "/drawers": pages.drawers,
    "/drawers/{id}": pages.drawer,
    "/sessions": work.sessions,
    "/session": work.session,
    "/file": work.file,
    "/review": review.queue,
    "/review/stale-count": review.stale_count,
    "/entities": pages.entities,
    "/entity": pages.entity,
    "/map": pages.tunnels,
    "/pulse": pages.pulse,
    "/alive": pages.alive,
    "/api/working": api.working,
    "/api/conflicts": api.conflicts,
    "/api/recall/stats": api.recall_stats,
}
WRITES: dict[str, View] = {
    "/drawers/{id}/{action}": actions.change,
    "/conflicts/{id}/settle": actions.settle,
    "/conflicts/{id}/reopen": actions.reopen,
    "/stale/{id}/{action}": actions.change_group,
    "/rules": rules.save,
    "/rules/{id}": rules.save,
    "/rules/{id}/{action}": rules.change,
    "/briefing": overview.mark,
    "/pulse/scan": actions.scan,
    "/pulse/pairs/{id}": actions.mark,
}
_EXPLAINED = {
    404: "There is no such page. Check the address, or start from the overview.",
    405: "Pages are only read, and changes are made with their buttons. Nothing was changed.",
}


def application(palace: Palace, keys: Keys) -> ASGIApp:
    listed, sent = palace.as_listed(), actions.SentForms()
    routes = [
        # The JSON reads take a wing's name as the commands do.
        *(_route(palace if path.startswith("/api/") else listed, "GET", path, view) for path, view in READS.items()),
        *(_route(listed, "POST", path, partial(sent.answer, view)) for path, view in WRITES.items()),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    handlers = dict.fromkeys((PalaceError, HTTPException, Exception), _failed)
    return Guard(Starlette(routes=routes, exception_handlers=handlers), keys)


def _route(palace: Palace, method: str, path: str, view: View) -> Route:
    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(view, palace, await requests.read(request))

    return Route(path, endpoint, methods=[method])


def _failed(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        reply = failure(request, error.status_code, _EXPLAINED.get(error.status_code, error.detail))
        reply.headers.update(error.headers or {})
        return reply
    if isinstance(error, PalaceError):
        status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, InvalidInput) else 503
        return failure(request, status, str(error))
    return failure(request, 500, "This is a bug in mempalace. The terminal that runs 'mempalace ui' has the details.")
