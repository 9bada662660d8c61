"""Cuts one message into verbatim passages, and chooses the room of those that are worth remembering."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from mempalace_mcp.derive import lexicon
from mempalace_mcp.derive.speech import classifier, cues, statements
from mempalace_mcp.derive.speech.cues import CONVERSATION, STRONG
from mempalace_mcp.derive.speech.statements import Sentence, Statement
from mempalace_mcp.text import passages
from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.words import keywords

_FEWEST_KEYWORDS = 4
_SUBSTANTIAL_KEYWORDS = 6

_QUOTED = re.compile(r'"[^"\n]{25,400}"|“[^”\n]{25,400}”')
_MARKUP = re.compile(r"^[#*\-\s\d.)✅]*+|\*\*|`")
_NAMES_CODE = re.compile(r"`[^`\n]+`|\w[_/.]\w|[a-z][A-Z]|\d")


@dataclass(frozen=True)
class Piece:
    span: Span
    room: str = CONVERSATION


@dataclass(frozen=True)
class Message:
    text: str
    by_human: bool
    final: bool = True
    answers_question: bool = False
    # The parts to read; by default all of it.
    within: list[Span] | None = None

    @cached_property
    def groups(self) -> list[list[Sentence]]:
        """Return its sentences, passage by passage."""
        text = self.text
        parts = [Span(0, len(text))] if self.within is None else self.within
        quoted = _quoted_lines(text, parts)
        return [_sentences(text, span, quoted) for part in parts for span in passages.cut(text, part)]

    def statements(self, group: list[Sentence]) -> list[Sentence]:
        return [s for s in group if (s.wording and not s.is_question if self.by_human else s.is_statement)]

    def weights(self, sentences: list[Sentence], least: float = 0.0) -> list[float]:
        """Return the weights of the cues in the sentences. Each cue counts once, so length alone earns nothing."""
        return [
            cue.weight
            for cue in (cues.FOR_HUMANS if self.by_human else cues.FOR_ASSISTANTS)
            if cue.weight >= least and any(cue.pattern.search(sentence.wording) for sentence in sentences)
        ]

    @cached_property
    def is_memorable(self) -> bool:
        """Say whether it is worth remembering as a whole. Weighing the cues is slow, and a long answer needs none."""
        substance = math.log1p(_substance(self.statements([one for group in self.groups for one in group])))
        if classifier.is_surely_memorable(self._situation(substance)):
            return True
        features = self.features()
        return (bool(features.has_strong_cue) and not self.by_human) or classifier.is_memorable(features)

    def features(self) -> classifier.Features:
        everything = [sentence for group in self.groups for sentence in group]
        said = self.statements(everything)
        weights = self.weights(said)
        return self._situation(math.log1p(_substance(said)))._replace(
            has_strong_cue=STRONG in weights,
            cue_weight=min(2.0, sum(weights)),
            reports_status=any(cues.STATUS.search(sentence.wording) for sentence in everything),
        )

    def _situation(self, substance: float) -> classifier.Features:
        """Return its features without those of its wording."""
        return classifier.Features(
            by_human=self.by_human,
            is_final_answer=self.final and not self.by_human,
            answers_question=self.answers_question and not self.by_human,
            substance=substance,
        )


def pieces(message: Message) -> list[Piece]:
    """Return the message's passages with their rooms, in order and without overlap. Filler is in none of them."""
    if message.by_human:
        found = [piece for group in message.groups for piece in _from_human(message, group)]
    else:
        found = _from_assistant(message)
    return [piece for piece in found if not lexicon.is_filler(piece.span.of(message.text))]


def join(sentences: list[Sentence]) -> Span:
    return Span(sentences[0].span.start, sentences[-1].span.end)


def _runs(group: list[Sentence], stated: Iterable[Statement]) -> Iterator[tuple[str | None, list[Sentence]]]:
    """Yield the statements with their rooms, and the sentences between them with none."""
    position = 0
    for room, first, end in stated:
        if position < first:
            yield None, group[position:first]
        yield room, group[first:end]
        position = end
    if position < len(group):
        yield None, group[position:]


def _from_human(message: Message, group: list[Sentence]) -> Iterator[Piece]:
    """Make a memory of each plain statement. What is substantial but not plainly put is a milestone."""
    for room, run in _runs(group, statements.by_human(group)):
        is_substantial = not room and _substance(message.statements(run)) >= _SUBSTANTIAL_KEYWORDS
        is_worthy = is_substantial and (
            (len(run) == len(group) and message.is_memorable) or any(map(statements.human_room, run))
        )
        yield Piece(join(run), room or (cues.MILESTONES if is_worthy else CONVERSATION))


def _from_assistant(message: Message) -> list[Piece]:
    """Sort an answer's passages. It is one argument, so the message as a whole decides whether it holds memories."""
    is_offering = message.final and bool(cues.OFFER.search(message.text))
    found, relayed = [], False
    for group in message.groups:
        # Relayed text may run on, so nothing after it is trusted either.
        relayed = relayed or bool(cues.RELAYED.search(join(group).of(message.text).replace("’", "'")))
        for room, run in _runs(group, () if relayed else statements.by_assistant(group, is_offering)):
            if room:
                found.append(Piece(join(run), room))
            elif not relayed and _is_substantial(message, run) and message.is_memorable:
                found.append(Piece(join(_without_idle_talk(run)), cues.MILESTONES))
            elif not all(map(_is_idle_talk, run)):
                found.append(Piece(join(run)))
    return found


def _is_substantial(message: Message, run: list[Sentence]) -> bool:
    said = message.statements(run)
    substance = _substance(said)
    return substance >= _SUBSTANTIAL_KEYWORDS or (substance >= _FEWEST_KEYWORDS and bool(message.weights(said, STRONG)))


def _without_idle_talk(group: list[Sentence]) -> list[Sentence]:
    kept = list(group)
    while len(kept) > 1 and _is_idle_talk(kept[-1]):
        kept.pop()
    while len(kept) > 1 and _is_idle_talk(kept[0]):
        kept.pop(0)
    return kept


def _is_idle_talk(sentence: Sentence) -> bool:
    """Say whether it is a pleasantry, or a short word on the next step that names nothing."""
    raw = sentence.raw
    is_short_step = sentence.is_narration and len(raw) < 70 and not _NAMES_CODE.search(raw)
    return bool(sentence.wording) and (lexicon.is_filler(raw) or is_short_step)


def _substance(sentences: list[Sentence]) -> int:
    return len(keywords(" ".join(sentence.wording for sentence in sentences)))


def _sentences(text: str, passage: Span, quoted: bytearray) -> list[Sentence]:
    found, position = [], passage.start
    for span in passages.sentences(text, passage):
        raw = span.of(text)
        wording = "" if quoted[span.start] else _MARKUP.sub("", _QUOTED.sub("…", raw))
        breaks = text.count("\n", position, span.start)
        found.append(Sentence(span, raw, wording.replace("’", "'").replace("\xa0", " "), breaks))
        position = span.end
    return found


def _quoted_lines(text: str, parts: list[Span]) -> bytearray:
    """Mark each character that is in a code block, a block quotation or a long quoted string."""
    marks = bytearray(len(text))
    if not any(map(text.__contains__, ("```", "~~~", ">", '"', "“"))):
        return marks
    for part in parts:
        body = part.of(text)
        spans = [block for block in passages.blocks(body) if passages.is_code(block.of(body))]
        spans += [Span(*line.span()) for line in re.finditer(r"^[ \t]*>.*", body, re.MULTILINE)]
        spans += [Span(quote.start() + 1, quote.end()) for quote in _QUOTED.finditer(body)]
        for start, end in spans:
            marks[part.start + start : part.start + end] = b"\1" * (end - start)
    return marks
