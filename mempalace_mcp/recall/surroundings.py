"""Gives a hit what it needs to make sense alone: more of its message, its heading, and its question or answer."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from mempalace_mcp.derive.speech import cues, forms, gists
from mempalace_mcp.memory import conflicts
from mempalace_mcp.search import exchanges
from mempalace_mcp.search.exchanges import Place, Said
from mempalace_mcp.store import drawers, occurrences
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text import stitching
from mempalace_mcp.text.passages import Span

_QUESTION, _ANSWER = 100, 240
# A lone passage grows, within its message, to this many characters.
_ROOM = 600
_BEGINNING = 240
_GAP = "\n…\n"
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
    # It has words of both the person and the agent.
    is_dialogue: bool = False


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


def of_speech(db: Connection, chosen: Sequence[DrawerRow], scope: Scope, taken: set[int], is_first: bool) -> Shown:
    """Show passages of one exchange: the person's first, then the agent's, from its conclusion backwards.

    `chosen` has the best first. No passage that is `taken` is added to them, and only the first hit gains whole ones.
    """
    parts: dict[str, _Part] = {}
    for drawer in chosen:
        place = exchanges.place_of(db, drawer.n, scope)
        key = occurrences.message_key(place.source_key) if place else ""
        if place and key not in parts:
            parts[key] = _Part(place, exchanges.message(db, place))
        if place:
            parts[key].shown |= {n: drawer for n, one in enumerate(parts[key].message) if one.drawer == drawer.n}
    if not (shown := [part for part in parts.values() if part.shown]):
        return Shown(chosen[0].text)
    asked, said = ([part for part in shown if part.is_typed == wanted] for wanted in (True, False))
    said.sort(key=lambda part: -part.place.position)

    def may_add(one: Said) -> DrawerRow | None:
        drawer = drawers.by_number(db, [one.drawer])[one.drawer]
        # What needs a warning of its own must not pass as a part of this.
        is_plain = drawer.trust_status == "current" and not conflicts.remark(db, drawer)
        return drawer if is_plain and one.drawer not in taken and scope.holds(db, drawer.n) else None

    if said and (end := exchanges.conclusion(db, said[0].place)):
        final = _Part(end, exchanges.message(db, end))
        if final.message and (opening := may_add(final.message[0])):
            said.insert(0, replace(final, shown={0: opening}, begun=set() if is_first else {0}))
    for part in asked + said:
        part.complete(may_add, is_first, _ROOM if len(asked + said) == 1 else 0)
    joined = tuple(drawer for part in asked + said for drawer in part.shown.values() if drawer.n != chosen[0].n)
    request, reply = (_GAP.join(part.text for part in side) for side in (asked, said))
    if chosen[0].form == forms.TAKEN_BACK:
        return Shown(request or reply, joined)
    if asked and said:
        return Shown(f"User: {request}\n\nAgent: {reply}", joined, is_dialogue=True)
    if asked:
        is_symptom = chosen[0].room_name == cues.PROBLEMS or any(one.form for one in (chosen[0], *joined))
        is_asking = is_symptom or (_ASKS.search(request) and not _PICKED.search(request))
        return Shown(request, joined, answer=_answer(db, asked[0].place) if is_asking else None)
    is_adrift = (min(said[0].shown) or len(reply) < _SHORT) and not _HEADING.match(reply) and not chosen[0].form
    return Shown(reply, joined, question=_question(db, said[0].place) if is_adrift else None)


@dataclass
class _Part:
    """Holds one message, and those of its passages that a hit shows, by their index."""

    place: Place
    message: list[Said]
    shown: dict[int, DrawerRow] = field(default_factory=dict)
    # Those of which only the beginning is shown.
    begun: set[int] = field(default_factory=set)

    @property
    def is_typed(self) -> bool:
        return self.message[0].origin == "human"

    @property
    def text(self) -> str:
        starts = [n for n in sorted(self.shown) if n - 1 not in self.shown]
        ends = [n for n in sorted(self.shown) if n + 1 not in self.shown]
        runs = [self._run(first, last) for first, last in zip(starts, ends, strict=True)]
        text = _GAP.join(map(_without_last_headings, runs))
        if starts[0] and self.message[starts[0]].form != forms.PASTED:
            return _under_heading("\n".join(one.text for one in self.message[: starts[0]]), text)
        return text

    def complete(self, may_add: Callable[[Said], DrawerRow | None], is_first: bool, room: int) -> None:
        """Add what a heading or a colon announces. Then fill the room, with what follows before what precedes."""
        for n in [n + 1 for n in self.shown.keys() - self.begun if _announces(self.message[n].text)]:
            if n < len(self.message) and n not in self.shown and (drawer := may_add(self.message[n])):
                self.shown[n] = drawer
                self.begun |= set() if is_first else {n}
        own = self.message[min(self.shown)]
        # A few typed words, such as "why this?", mean nothing without what was pasted beside them.
        is_bare = not own.form and len(gists.subject(own.text[:_QUESTION])) < _SUBJECT_WORDS
        for edge, step in ((max, 1), (min, -1)):
            while 0 <= (n := edge(self.shown) + step) < len(self.message):
                one = self.message[n]
                fits = self._size() + len(one.text) <= room and (is_bare or one.form == own.form)
                if not (fits and (drawer := may_add(one))):
                    break
                self.shown[n] = drawer

    def _run(self, first: int, last: int) -> str:
        text, end = exchanges.text_of(self.message, first, last), self.message[last].text
        if last not in self.begun or len(end) <= _BEGINNING:
            return text
        return f"{text.removesuffix(end)}{_without_last_headings(end[:_BEGINNING].rsplit(None, 1)[0])} …"

    def _size(self) -> int:
        return sum(len(self.message[n].text) for n in self.shown)


def _announces(text: str) -> bool:
    return text.rstrip("* ").endswith(":") or _ends_at_heading(text)


def _ends_at_heading(text: str) -> bool:
    """A comment in a code block is no heading."""
    return bool(_HEADING.fullmatch(text.rpartition("\n")[2])) and not len(_FENCE.findall(text)) % 2


def _without_last_headings(text: str) -> str:
    while "\n" in text and _ends_at_heading(text):
        text = text.rpartition("\n")[0].rstrip()
    return text


def _under_heading(before: str, text: str) -> str:
    """Put the last heading before the text, unless it has its own. A comment in a code block is no heading."""
    headings = [found.strip() for prose in _FENCE.split(before)[::2] for found in _HEADING.findall(prose)]
    if not headings or _HEADING.match(text):
        return text
    return f"{headings[-1]}\n{text}" if before.endswith(headings[-1]) else f"{headings[-1]}\n…\n{text}"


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
