"""Templates, and the helpers that they use. Every value is escaped, and its control characters are spelled out."""

import secrets
from functools import cache, partial
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from mempalace_mcp import __version__
from mempalace_mcp.metrics.results import percentage
from mempalace_mcp.text import times
from mempalace_mcp.text.display import counted, spelled_out
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.web import highlight, markdown, preview

_TITLES = {
    400: "That did not work",
    401: "This page needs its token",
    403: "Refused",
    404: "Not found",
    405: "That cannot be done here",
    413: "That is too long",
    503: "The palace cannot be used just now",
}


def render(template: str, status: int = 200, /, **context: object) -> Response:
    return HTMLResponse(_templates().get_template(template).render(context), status)


def failure(request: Request, status: int, message: str, *, inside: bool = True, typed: str | None = None) -> Response:
    """Explain a failure. Only a caller who is `inside` has a use for the menu. `typed` is text to hand back."""
    if request.scope["path"].startswith("/api/"):
        return JSONResponse({"error": message}, status)
    title = _TITLES.get(status, "Something went wrong")
    return render("error.html", status, title=title, message=message, code=status, outside=not inside, typed=typed)


def address(path: str, /, **query: object) -> str:
    """Names go in the query, since one may be ".." or hold a slash. Empty values are left out."""
    given = urlencode({name: value for name, value in query.items() if value})
    return quote(path, errors="replace") + (f"?{given}" if given else "")


def _as_text(value: object) -> object:
    return spelled_out(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"address": address, "version": __version__, "once": partial(secrets.token_hex, 8)}
    templates.filters |= {
        "local_day": times.local_day,
        "local_minute": times.local_minute,
        "counted": counted,
        "number": "{:,}".format,
        "percent": "{:.0%}".format,
        "percentage": percentage,
        "shorten": shorten,
        # For a form's value, which must come back as it went out.
        "verbatim": escape,
        "values": highlight.values,
        "ids": highlight.ids,
        "markdown": markdown.render,
        "line": preview.line,
        "headed": preview.headed,
        "preview": preview.render,
    }
    return templates
