"""Turns a transcript's turns into the passages that are worth filing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from mempalace_mcp.derive.speech import (
    acceptance,
    commit_messages,
    cues,
    echoes,
    excerpts,
    extraction,
    forms,
    pastes,
    plans,
    spans,
)
from mempalace_mcp.readers.turns import Turn, digest
from mempalace_mcp.store.occurrences import APPROVAL
from mempalace_mcp.text import passages
from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.secrets import redact

IsKnown = Callable[[str, Turn], bool]


@dataclass(frozen=True)
class Passage:
    """Holds text to file. `turn` is the message that brought it; for an approved proposal, that is the approval."""

    turn: Turn
    # With the turn's key it makes the stored source key, so no two passages of a turn share it.
    place: str
    speaker: str
    room: str
    text: str
    # One of `forms`, or empty for plain speech.
    form: str = ""

    @property
    def is_extracted(self) -> bool:
        return self.room in cues.ROOMS


class _Parts(NamedTuple):
    """Holds a turn's redacted text, divided by whose words they are. Recalled memories are in no part."""

    said: extraction.Message
    pasted: list[Span]
    # Each question that the agent asked through its client, with the person's answer.
    answered: list[tuple[Span, Span]]


def with_own_key(turn: Turn) -> Turn:
    """Give each showing of a plan a key: it is put to the person, approved, and perhaps carried into a new session."""
    return replace(turn, key=f"{turn.key}.{digest(turn.at, turn.approved)[:6]}") if turn.form == forms.PLAN else turn


def passages_of(turn: Turn, previous: Turn | None, is_known: IsKnown = lambda *_: False) -> list[Passage]:
    """Return the turn's passages, and the agent's proposal if the turn accepts one."""
    if turn.form in (forms.PLAN, forms.SUMMARY):
        return list(_of_document(turn))
    if turn.form == forms.COMMIT:
        text = commit_messages.without_trailers(redact(turn.text).text)
        return [
            Passage(turn, str(at.start), turn.role, cues.COMMITS, at.of(text), turn.form) for at in passages.cut(text)
        ]
    said, pasted, answered = _parts(turn, is_known)
    bare = [part for paste in pasted for part in pastes.unwrapped(said.text, paste)]
    found = [passage for paste in bare for passage in _of_paste(turn, said.text, paste)]
    found += [passage for pair in answered for passage in _of_answer(turn, said.text, *pair)]
    found += _of_speech(turn, said)
    found.sort(key=lambda passage: int(passage.place))
    is_reply = turn.role == "human" and not (pasted or answered) and acceptance.may_accept(turn.text)
    if is_reply and previous and previous.role == "assistant" and not previous.form:
        proposal = acceptance.accepted(as_message(previous, is_known), turn.text)
        return [Passage(turn, APPROVAL, "assistant", cues.DECISIONS, proposal), *found] if proposal else found
    return found


def as_message(turn: Turn, is_known: IsKnown = lambda *_: False) -> extraction.Message:
    """Return the turn's redacted text, to be read only where it is the speaker's own words."""
    return _parts(turn, is_known).said


def _parts(turn: Turn, is_known: IsKnown) -> _Parts:
    # Redacted before it is cut: half of a key block or of a private span would not be recognised.
    text = redact(turn.text).text
    own = echoes.original_spans(text, turn.role == "assistant", lambda line: is_known(line, turn))
    message = extraction.Message(text, turn.role == "human", turn.final, turn.answers_question, own)
    if turn.role != "human":
        return _Parts(message, [], [])
    pairs = _after_redaction(turn.text, text, [span for pair in turn.answered for span in pair]) or []
    marked = _after_redaction(turn.text, text, turn.pasted)
    if turn.form == forms.RELAYED or marked is None or (turn.answered and not pairs):
        return _Parts(replace(message, within=[]), own, [])
    # A long answer is read as any other message is, and only its question is set aside.
    answered = [
        (question, answer if answer.end - answer.start <= passages.MAX_CHARACTERS else Span(question.end, question.end))
        for question, answer in zip(pairs[::2], pairs[1::2], strict=True)
    ]
    rest = spans.outside(text, own, [Span(question.start, answer.end) for question, answer in answered])
    found = pastes.find(text, marked)
    return _Parts(replace(message, within=spans.outside(text, rest, found)), spans.overlap(text, rest, found), answered)


def _after_redaction(text: str, redacted: str, marks: Sequence[Span]) -> list[Span] | None:
    """Return where the marks stand in the redacted text, or None if a secret lies across the edge of one."""
    if not marks or text == redacted:
        return list(marks)
    edges = sorted({0, len(text), *(edge for span in marks for edge in span)})
    pieces = [redact(text[start:end]).text for start, end in pairwise(edges)]
    if "".join(pieces) != redacted:
        return None
    moved = dict(zip(edges, accumulate(map(len, pieces), initial=0), strict=True))
    return [Span(moved[span.start], moved[span.end]) for span in marks]


def _of_speech(turn: Turn, message: extraction.Message) -> Iterator[Passage]:
    for piece in extraction.pieces(message):
        # What one of a team prefers, or a script demands, is no standing preference of the user's.
        room = cues.CONVERSATION if (turn.author or turn.scripted) and piece.room == cues.PREFERENCES else piece.room
        yield Passage(turn, str(piece.span.start), turn.role, room, piece.span.of(message.text))


def _of_paste(turn: Turn, text: str, paste: Span) -> list[Passage]:
    if shortened := excerpts.of(text, paste):
        return [
            Passage(turn, str(start), turn.role, cues.CONVERSATION, kept, forms.EXCERPT) for start, kept in shortened
        ]
    form = turn.form or forms.PASTED
    cut = (span for span in passages.cut(text, paste) if any(map(str.isalnum, span.of(text))))
    return [Passage(turn, str(span.start), turn.role, cues.CONVERSATION, span.of(text), form) for span in cut]


def _of_answer(turn: Turn, text: str, question: Span, answer: Span) -> Iterator[Passage]:
    """Yield an answer together with its question, whose wording is the agent's and so is never read for cues."""
    both = Span(question.start, answer.end)
    room = cues.DECISIONS if acceptance.is_decisive(question.of(text), answer.of(text)) else cues.CONVERSATION
    cut = [both] if room == cues.DECISIONS else passages.cut(text, both)
    yield from (Passage(turn, str(span.start), turn.role, room, span.of(text)) for span in cut)


def _of_document(turn: Turn) -> Iterator[Passage]:
    """Yield the passages of a plan or a summary. Approval changes only the room and the place of a plan's gist."""
    text = redact(turn.text).text
    room = cues.PLANS if turn.form == forms.PLAN else cues.SUMMARIES
    own = echoes.original_spans(text, False, lambda _: False)
    gist = plans.gist(text[: own[0].end]) if turn.form == forms.PLAN and own and not own[0].start else []
    if gist:
        place, where = (APPROVAL, cues.DECISIONS) if turn.approved else ("0", room)
        yield Passage(turn, place, turn.role, where, "\n\n".join(span.of(text) for span in gist), turn.form)
    for part in spans.outside(text, own, gist[:1]):
        for span in plans.cut(text, part):
            yield Passage(turn, str(span.start), turn.role, room, span.of(text), turn.form)
