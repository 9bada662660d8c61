"""Cuts a message into the passages that are worth finding, and gives each its room and form."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mempalace_mcp.derive import lexicon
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
    wrappers,
)
from mempalace_mcp.text import passages
from mempalace_mcp.text.message import Message
from mempalace_mcp.text.passages import Span

# Says whether a sentence of a message repeats a stored memory.
IsEcho = Callable[[str, Message], bool]


@dataclass(frozen=True)
class Passage:
    # Where it starts in the message, or `forms.APPROVAL`. No two passages of a message share it.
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
    """Holds a message, divided by whose words they are. Echoes, excerpts and purged text are in no part."""

    said: extraction.Message
    pasted: list[Span]
    # Each question that the agent asked through its client, with the person's answer.
    answered: list[tuple[Span, Span]]


def passages_of(message: Message, previous: Message | None = None, is_echo: IsEcho = lambda *_: False) -> list[Passage]:
    """Return the message's passages in order, after the agent's proposal if the message accepts one."""
    if message.form == forms.COMMIT:
        text = commit_messages.without_trailers(message.plain)
        parts = spans.outside(text, passages.cut(text), replace(message, text=text).purged)
        return [Passage(str(at.start), message.role, cues.COMMITS, at.of(text), message.form) for at in parts]
    is_document = message.form in (forms.PLAN, forms.SUMMARY)
    found = list(_of_document(message)) if is_document else _of_dialogue(message, previous, is_echo)
    if message.taken_back:  # It can be found, but is never a rule or a decision.
        return [replace(one, room=cues.CONVERSATION, form=forms.TAKEN_BACK) for one in found]
    return found


def own_words(message: Message, is_echo: IsEcho = lambda *_: False) -> extraction.Message:
    """Return the message, to be read only where it is the speaker's own words."""
    return _parts(message, is_echo).said


def shortened(message: Message) -> Message:
    """Return a person's message with excerpts in the place of each paste that is too long to keep."""
    if message.role != "human" or len(message.plain) <= excerpts.LONGEST_BLOB:
        return message
    text, cuts, kept, shift = message.plain, [], [], 0
    for paste in _bare(text, _parts(message, lambda *_: False).pasted):
        if parts := excerpts.of(text, paste):
            start = paste.start + shift
            for part in parts:
                kept.append(Span(start, start + len(part)))
                start += len(part) + 2
            cuts.append((paste, "\n\n".join(parts)))
            shift = kept[-1].end - paste.end
    return replace(message.cut(cuts), excerpts=tuple(kept))


def around(found: Sequence[Passage], message: Message, holes: Sequence[Span]) -> Iterator[Passage]:
    """Yield what is left of the passages outside the holes."""
    text = message.plain
    for one in found:
        # An approved proposal has no place of its own.
        whole = message.locate(one.text, int(one.place)) if one.place.isdecimal() else []
        if (rest := spans.outside(text, whole, holes)) == whole:
            yield one
        else:
            left = (replace(one, place=str(span.start), text=span.of(text)) for span in rest)
            yield from (part for part in left if not lexicon.is_filler(part.text))


def _of_dialogue(message: Message, previous: Message | None, is_echo: IsEcho) -> list[Passage]:
    said, pasted, answered = _parts(message, is_echo)
    text = message.plain
    added = spans.overlap(text, pasted, wrappers.find(text)) if pasted else []
    added = spans.outside(text, added, message.pasted)
    parts = {forms.INJECTED: added, forms.PASTED: _bare(text, spans.outside(text, pasted, added))}
    found = [one for form in parts for part in parts[form] for one in _of_paste(message, part, message.form or form)]
    for span in spans.outside(text, list(message.excerpts), message.purged):
        found.append(Passage(str(span.start), message.role, cues.CONVERSATION, span.of(text), forms.EXCERPT))
    found += [one for pair in answered for one in _of_answer(message, *pair)]
    found += _of_speech(message, said)
    found.sort(key=lambda passage: int(passage.place))
    is_reply = message.role == "human" and not (pasted or answered or message.excerpts) and acceptance.may_accept(text)
    if is_reply and previous and previous.role == "assistant" and not previous.form:
        proposal = acceptance.accepted(own_words(previous, is_echo), text)
        return [Passage(forms.APPROVAL, "assistant", cues.DECISIONS, proposal), *found] if proposal else found
    return found


def _parts(message: Message, is_echo: IsEcho) -> _Parts:
    text, is_persons = message.plain, message.role == "human"
    own = echoes.original_spans(text, not is_persons, lambda sentence: is_echo(sentence, message))
    if holes := [*message.purged, *message.excerpts]:
        own = spans.outside(text, own, holes)
    said = extraction.Message(text, is_persons, message.final, message.answers_question, own)
    if not is_persons:
        return _Parts(said, [], [])
    if message.form == forms.RELAYED:
        return _Parts(replace(said, within=[]), own, [])
    # A long answer is read as any other message is, and only its question is set aside.
    answered = [
        (question, answer if answer.end - answer.start <= passages.MAX_CHARACTERS else Span(question.end, question.end))
        for question, answer in zip(message.answered[::2], message.answered[1::2], strict=False)
    ]
    rest = spans.outside(text, own, [Span(question.start, answer.end) for question, answer in answered])
    found = pastes.find(text, [*message.pasted, *message.excerpts, *wrappers.find(text)])
    return _Parts(replace(said, within=spans.outside(text, rest, found)), spans.overlap(text, rest, found), answered)


def _bare(text: str, pasted: list[Span]) -> list[Span]:
    return [part for paste in pasted for part in pastes.unwrapped(text, paste)]


def _of_speech(message: Message, said: extraction.Message) -> Iterator[Passage]:
    for piece in extraction.pieces(said):
        # What one of a team prefers, or a script demands, is no standing preference of the user's.
        is_others = (message.author or message.scripted or message.alone) and piece.room == cues.PREFERENCES
        room = cues.CONVERSATION if is_others else piece.room
        yield Passage(str(piece.span.start), message.role, room, piece.span.of(said.text))


def _of_paste(message: Message, paste: Span, form: str) -> Iterator[Passage]:
    for span in passages.cut(message.plain, paste):
        if any(map(str.isalnum, text := span.of(message.plain))):
            yield Passage(str(span.start), message.role, cues.CONVERSATION, text, form)


def _of_answer(message: Message, question: Span, answer: Span) -> Iterator[Passage]:
    """Yield an answer together with its question, whose wording is the agent's and so is never read for cues."""
    text = message.plain
    room = cues.DECISIONS if acceptance.is_decisive(question.of(text), answer.of(text)) else cues.CONVERSATION
    for both in spans.outside(text, [Span(question.start, answer.end)], message.purged):
        cut = [both] if room == cues.DECISIONS else passages.cut(text, both)
        yield from (Passage(str(span.start), message.role, room, span.of(text)) for span in cut)


def _of_document(message: Message) -> Iterator[Passage]:
    """Yield the passages of a plan or a summary. Approval changes only the room and the place of a plan's gist."""
    text, is_plan = message.plain, message.form == forms.PLAN
    room = cues.PLANS if is_plan else cues.SUMMARIES
    own = spans.outside(text, echoes.original_spans(text, False, lambda _: False), message.purged)
    gist = plans.gist(text[: own[0].end]) if is_plan and own and not own[0].start else []
    if gist:
        place, where = (forms.APPROVAL, cues.DECISIONS) if message.approved else ("0", room)
        yield Passage(place, message.role, where, "\n\n".join(span.of(text) for span in gist), message.form)
    for part in spans.outside(text, own, gist[:1]):
        for span in plans.cut(text, part):
            yield Passage(str(span.start), message.role, room, span.of(text), message.form)
