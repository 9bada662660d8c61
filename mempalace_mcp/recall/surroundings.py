"""Gives a hit what it needs to make sense alone: more of its message, its heading, and its question or answer."""

import re
from dataclasses import dataclass

from mempalace_mcp.derive.speech import cues, forms, gists
from mempalace_mcp.memory import conflicts
from mempalace_mcp.search import exchanges
from mempalace_mcp.search.exchanges import Place, Said
from mempalace_mcp.store import drawers
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text import stitching
from mempalace_mcp.text.passages import Span

_QUESTION, _ANSWER = 100, 240
_SUBJECT_WORDS = 2
# An answer shorter than this leans on its question.
_SHORT = 300
_SHORTEST_ANSWER = 60
_FIRST_STEPS, _LAST_TURNS = 12, 3
_LOOK_BACK = 8000
_HEADING = re.compile(r"^(?:#{1,6}[ \t]+\S.{0,100}|\*\*[^*\n]{3,100}\*\*:?)[ \t]*$", re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*(?:```|~~~)", re.MULTILINE)
# The agent's question with the person's choice, which is its answer.
_PICKED = re.compile(r"[?.:)] → ")
_NEXT_STEP = re.compile(r"\b(?:Now l|L)et(?: me|'s) [^\n]{0,200}?(?:[.:](?=\s)|$)", re.MULTILINE)
_ASKS = re.compile(
    r"\?|^\W*(?:why|how|what|which|where|when|who)\b|n[’']t\b|error\b|exception\b"
    r"|\b(?:fail|bug|broke|crash|wrong|hang|slow|stuck|panic|fatal|flak|timeout|timed? out|times out|cannot|missing)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Shown:
    text: str
    # The other drawers whose text it includes.
    joined: tuple[DrawerRow, ...] = ()
    question: str | None = None
    answer: str | None = None


def of_written(drawer: DrawerRow, span: Span) -> Shown:
    """Show a passage of a note or a file. One that begins inside a table gets the table's header."""
    text = span.of(drawer.text)
    if text == drawer.text.strip() and len(drawer.text) < len(text) + 100:
        return Shown(drawer.text)
    if span.start and text.startswith("|"):
        before = drawer.text[max(0, span.start - _LOOK_BACK) : span.start]
        pieces = [stitching.Piece(0, before.rstrip()), stitching.Piece(len(before), text)]
        return Shown(stitching.stitch(pieces)[-1].opening + text)
    return Shown(text)


def of_speech(db: Connection, drawer: DrawerRow, place: Place, scope: Scope, room: int, taken: set[int]) -> Shown:
    """Show a passage of a conversation, grown to at most `room` characters by passages that are not `taken`."""
    message = exchanges.message(db, place)
    here = next((n for n, one in enumerate(message) if one.drawer == drawer.n), None)
    if here is None:
        return Shown(drawer.text)
    first, last, joined = _grown(db, message, here, scope, room, taken)
    text = exchanges.text_of(message, first, last)
    if first and drawer.form != forms.PASTED:
        text = _under_heading("\n".join(one.text for one in message[:first]), text)
    if drawer.form == forms.TAKEN_BACK:
        return Shown(text, joined)
    if message[here].origin == "human":
        is_symptom = drawer.room_name == cues.PROBLEMS or any(one.form for one in (drawer, *joined))
        is_asking = is_symptom or (_ASKS.search(text) and not _PICKED.search(text))
        return Shown(text, joined, answer=_answer(db, place) if is_asking else None)
    is_adrift = (first or len(text) < _SHORT) and not _HEADING.match(text) and not drawer.form
    return Shown(text, joined, question=_question(db, place) if is_adrift else None)


def _under_heading(before: str, text: str) -> str:
    """Put the last heading before the text, unless it has its own. A comment in a code block is no heading."""
    headings = [found.strip() for prose in _FENCE.split(before)[::2] for found in _HEADING.findall(prose)]
    if not headings or _HEADING.match(text):
        return text
    return f"{headings[-1]}\n{text}" if before.endswith(headings[-1]) else f"{headings[-1]}\n…\n{text}"


def _grown(
    db: Connection, message: list[Said], here: int, scope: Scope, room: int, taken: set[int]
) -> tuple[int, int, tuple[DrawerRow, ...]]:
    """Return the first and last passage to show, and the drawers added. What follows is added before what precedes."""
    joined: list[DrawerRow] = []
    ends, size = {1: here, -1: here}, len(message[here].text)
    # A few typed words, such as "why this?", mean nothing without what was pasted beside them.
    is_bare = not message[here].form and len(gists.subject(message[here].text[:_QUESTION])) < _SUBJECT_WORDS
    for step in ends:
        while 0 <= ends[step] + step < len(message):
            one = message[ends[step] + step]
            if size + len(one.text) > room or one.drawer in taken or not (is_bare or one.form == message[here].form):
                break
            drawer = drawers.by_number(db, [one.drawer])[one.drawer]
            # What needs a warning of its own must not pass as a part of this.
            if drawer.trust_status != "current" or conflicts.remark(db, drawer) or not scope.holds(db, drawer.n):
                break
            joined.append(drawer)
            ends[step], size = ends[step] + step, size + len(one.text)
    return ends[-1], ends[1], tuple(joined)


def _question(db: Connection, place: Place) -> str | None:
    """Return the start of the request, unless it is one such as "go ahead" that names no subject."""
    typed = [one for one in exchanges.request(db, place) if not one.form]
    asked = gists.opening(gists.request(exchanges.text_of(typed)[: _QUESTION * 4]), _QUESTION)
    return asked if len(gists.subject(asked)) >= _SUBJECT_WORDS else None


def _answer(db: Connection, place: Place) -> str | None:
    """Return the cause that the agent found, if it stated one, and the start of its final answer."""
    said = [one for one in exchanges.reply(db, place) if not one.form]
    turns = [turn for turn in exchanges.by_message(said)[-_LAST_TURNS:] if _concludes(turn)]
    final = max(reversed(turns), key=lambda turn: len(turn) > 1 or len(turn[0].text) >= _SHORTEST_ANSWER, default=[])
    causes = (one for one in reversed(said) if one.room == cues.PROBLEMS)
    cause = next(causes, None) or next((one for one in said[:_FIRST_STEPS] if cues.DIAGNOSED.search(one.text)), None)
    if cause and cause in final:
        final = final[final.index(cause) :]
        cause = None
    found = _gist([cause], _ANSWER) if cause else ""
    if final and _ANSWER - len(found) >= _SHORTEST_ANSWER:
        found = " … ".join(filter(None, [found, _gist(final, _ANSWER - len(found))]))
    return found or None


def _gist(said: list[Said], limit: int) -> str:
    """Return the opening of what was said, without the agent's words on what it will do next."""
    text = exchanges.text_of(said[:3])[: limit * 5]
    return gists.answer(_NEXT_STEP.sub("", text).strip() or text, limit)


def _concludes(turn: list[Said]) -> bool:
    return any(one.room != cues.CONVERSATION for one in turn) or not gists.is_narration(exchanges.text_of(turn))
