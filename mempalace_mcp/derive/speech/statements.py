"""Finds the runs of sentences that state a decision, a preference or a problem, and that make sense alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mempalace_mcp.derive import lexicon
from mempalace_mcp.derive.speech import cues, rules, standalone
from mempalace_mcp.derive.speech.cues import DECISIONS, PREFERENCES, PROBLEMS, STRONG
from mempalace_mcp.text.passages import Span

_LIST_ITEM = re.compile(r"[-*+•] |\d{1,2}[.)] ")
_TELLING = [cue for cue in cues.FOR_HUMANS if cue.weight >= STRONG and cue.room != PREFERENCES]
# A sentence with fewer than two keywords is an opener, such as "Found it!". An agent's statement needs three.
_OPENER = 2
_AGENTS_SUBJECT = 3
# A defect that is not called a bug or a root cause needs six keywords, or nine if it names no code.
_WITH_CODE, _WITHOUT_CODE = 6, 9


@dataclass(frozen=True)
class Sentence:
    span: Span
    raw: str
    # Without markup; empty for code and quotations, whose wording says nothing of the speaker.
    wording: str
    # The line breaks before it: none within a line, and two or more before a paragraph.
    breaks: int

    @property
    def is_question(self) -> bool:
        return self.wording.rstrip(')"! ').endswith(("?", "？"))

    @cached_property
    def is_statement(self) -> bool:
        """Say whether an agent asserts something by it."""
        is_aside = self.is_question or self.is_narration or cues.HYPOTHETICAL.search(self.wording)
        return bool(self.wording) and not is_aside

    @cached_property
    def is_narration(self) -> bool:
        return bool(cues.NARRATION.match(self.wording)) and not cues.DECIDED.search(self.wording)

    @property
    def is_listed(self) -> bool:
        return bool(_LIST_ITEM.match(self.raw))

    @property
    def is_prose(self) -> bool:
        """Say whether it asserts something in running text, and needs no list or table to finish it."""
        is_laid_out = self.raw.startswith(("|", "#", "---"))
        return bool(self.wording) and not (self.is_question or is_laid_out or standalone.points_away(self.wording))

    @property
    def leans(self) -> bool:
        return standalone.leans(self.raw.replace("*", "").replace("’", "'").lstrip("-+•0123456789.) "))


class Statement(NamedTuple):
    """Holds a room, and the range of the sentences that go there."""

    room: str
    first: int
    end: int


def human_room(sentence: Sentence) -> str | None:
    """Return the room that a person's wording points to, whether or not the sentence makes sense alone."""
    if rules.is_standing_request(sentence.wording):
        return PREFERENCES
    if sentence.is_question or cues.ASKS.match(sentence.wording) or cues.HYPOTHETICAL.search(sentence.wording):
        return None
    if rules.is_standing(sentence.wording):
        return PREFERENCES
    return next((cue.room for cue in _TELLING if cue.pattern.search(sentence.wording)), None)


def by_human(group: list[Sentence]) -> Iterator[Statement]:
    """Yield each plain statement with the sentences that lead up to it and those that give its reasons."""
    rooms = [human_room(sentence) for sentence in group]

    def belongs(n: int, room: str) -> bool:
        one = group[n]
        is_aside = cues.REQUEST.match(one.wording) or lexicon.is_filler(one.raw)
        return one.is_prose and (rooms[n] == room or not (rooms[n] or is_aside))

    taken = 0
    for n, room in enumerate(rooms):
        if not room or n < taken or standalone.points_away(group[n].wording):
            continue
        first, end = n, n + 1
        while first > taken and not group[first].breaks and not rooms[first - 1] and belongs(first - 1, room):
            first -= 1
        while first < n and group[first].leans:
            first += 1
        while end < len(group) and group[end].breaks < 2 and not group[end].is_listed and belongs(end, room):
            end += 1
        if room not in (DECISIONS, PREFERENCES, PROBLEMS) or _is_lasting(room, group[n], group[first:end]):
            yield Statement(room, first, end)
            taken = end


def _is_lasting(room: str, cued: Sentence, run: list[Sentence]) -> bool:
    wording = " ".join(sentence.wording for sentence in run)
    if run[0].leans or (room != PREFERENCES and standalone.is_passing(cued.wording)):
        return False
    named = len(standalone.subject(wording))
    if room == PROBLEMS:
        return named >= 3 and not (cues.ASKS_FOR_WORK.match(cued.wording) or cues.HEDGED.search(cued.wording))
    if room == PREFERENCES or cues.DECIDED.search(cued.wording):
        return named >= 1
    return named >= 1 and not standalone.is_errand(cued.wording) and not cues.HEDGED.search(cued.wording)


def by_assistant(group: list[Sentence], is_offering: bool) -> Iterator[Statement]:
    """Yield each diagnosis and each choice made. In a message that offers options, nothing has been chosen yet."""
    taken = 0
    for n, sentence in enumerate(group):
        if n < taken or sentence.is_question or sentence.is_narration:
            continue
        if cues.DIAGNOSED.search(sentence.wording) or cues.FAULT_LABEL.match(sentence.wording):
            room = PROBLEMS
        elif cues.DECIDED.search(sentence.wording) and not is_offering:
            room = DECISIONS
        else:
            continue
        # After "Found it!" or a heading, the statement itself is the next sentence.
        is_opener = len(standalone.subject(cues.OPENER_WORDS.sub("", sentence.wording))) < _OPENER
        body = n + 1 if is_opener and not cues.STATES_CAUSE.search(sentence.wording) else n
        first = body if sentence.leans else n
        if body == n > taken and sentence.leans and not sentence.breaks:
            first = body = n - 1
        end = run_from(group, body)
        if end > max(n, body) and not sentence.is_listed and _is_definite(room, group[first:end], group[body:end]):
            yield Statement(room, first, end)
            taken = end


def run_from(group: list[Sentence], first: int) -> int:
    """Return where the agent's running prose ends, within the paragraph."""
    end = first
    while end < len(group) and (end == first or group[end].breaks < 2):
        one = group[end]
        if not one.is_prose or one.is_listed or one.is_narration or cues.THINKING_ALOUD.match(one.wording):
            break
        end += 1
    return end


def _is_definite(room: str, run: list[Sentence], body: list[Sentence]) -> bool:
    raw, wording = " ".join(one.raw for one in body), " ".join(one.wording for one in body)
    named = len(standalone.subject(wording))
    if body[0].leans or named < _AGENTS_SUBJECT or standalone.is_passing(wording):
        return False
    if cues.HEDGED.search(body[0].wording) or cues.HYPOTHETICAL.search(body[0].wording):
        return False
    if room == DECISIONS:
        return not standalone.is_errand(body[0].wording) and bool(cues.OWN_CHOICE.search(wording))
    if cues.WORK_IN_HAND.search(" ".join(one.wording for one in run)):
        return False
    if cues.STATES_CAUSE.search(body[0].wording):
        return len(standalone.subject(body[0].wording)) >= _AGENTS_SUBJECT
    opening = " ".join(one.wording for one in body[:2])
    return bool(cues.DEFECT.search(opening)) and named >= (_WITH_CODE if standalone.names_code(raw) else _WITHOUT_CODE)
