"""Shows stored Markdown as the few plain lines of a list's item, which is itself a link and so can hold none."""

import re
from collections.abc import Iterator, Sequence

from markdown_it.token import Token
from markupsafe import Markup

from mempalace_mcp.text.display import spelled_out
from mempalace_mcp.web import highlight, markdown

# A passage that was cut from the middle of a table has its rows, but not the head that makes it one.
_ROW = re.compile(r"^\|(.+)\|[ \t]*$", re.MULTILINE)
_RULE = re.compile(r"^\|[-:| ]+\|[ \t]*\n?", re.MULTILINE)
_CODE = re.compile(r"`([^`\n]+)`")
_CELLS = ("th_open", "td_open")
_BETWEEN_CELLS = " · "

# Some text, and the tag that it is in, if any.
_Piece = tuple[str, str]


def render(text: str, query: str | None = None, *, plain: bool = False) -> Markup:
    """Return the text without its Markdown, with code and strong words set off, and the query's words marked."""
    tokens = None if plain else markdown.parse(_ROW.sub(_cells, _RULE.sub("", text)))
    pieces = list(_blocks(tokens)) if tokens else []
    html = Markup()
    for said, tag in pieces or [(spelled_out(text), "")]:
        fragments = highlight.matches(said, query) if query else [highlight.Fragment(said, False)]
        inner = Markup().join(Markup("<mark>{}</mark>").format(one) if marked else one for one, marked in fragments)
        html += Markup("<{0}>{1}</{0}>").format(tag, inner) if tag else inner
    return Markup(html.strip())


def line(text: str) -> Markup:
    """Return a title or another line of our own making, in which only backticks mean anything."""
    parts = _CODE.split(spelled_out(text))
    return Markup().join(Markup("<code>{}</code>").format(one) if n % 2 else one for n, one in enumerate(parts))


def headed(text: str) -> tuple[str, str]:
    """Split a briefing's line on a drawer into its id, date and warnings, and its words. Other lines have no head."""
    head, found, words = text.removeprefix("[").partition("] ")
    return (head, words) if found and text.startswith("[d_") else ("", text)


def _cells(row: re.Match[str]) -> str:
    return _BETWEEN_CELLS.join(cell.strip() for cell in row[1].split("|"))


def _blocks(tokens: Sequence[Token]) -> Iterator[_Piece]:
    for n, token in enumerate(tokens):
        if token.type == "list_item_open":
            yield f"{token.info}. " if token.info else "• ", ""
        elif token.type in ("fence", "code_block") and token.content.strip():
            yield from ((token.content.strip("\n"), "samp"), ("\n", ""))
        elif token.type == "inline":
            yield from _words(token.children or (), tokens[n - 1].type == "heading_open")
            yield _BETWEEN_CELLS if tokens[n - 1].type in _CELLS and tokens[n + 2].type in _CELLS else "\n", ""


def _words(tokens: Sequence[Token], is_heading: bool) -> Iterator[_Piece]:
    strength = int(is_heading)
    for token in tokens:
        if token.type.startswith("strong"):
            strength += token.nesting
        elif token.type.endswith("break"):
            yield "\n", ""
        elif token.content:
            yield token.content, "code" if token.type == "code_inline" else "b" if strength else ""
