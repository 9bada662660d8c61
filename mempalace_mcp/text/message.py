"""Holds one message as the record keeps it, and makes the only changes that are made to one: marked cuts."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.secrets import MARKER, redaction

PURGED = "[purged]"


@dataclass(frozen=True)
class Message:
    """Holds what was written, and what the client says of it. Every span counts in `plain`, not in `text`."""

    # It names the message in any copy of its transcript, and on any machine.
    key: str
    role: str
    text: str
    at: str
    # Empty for ordinary speech, and otherwise a plan, a summary, a commit's message or relayed text.
    form: str = ""
    # False for what the agent says on its way to a tool call.
    final: bool = True
    answers_question: bool = False
    author: str | None = None
    approved: bool = False
    scripted: bool = False
    # It is its session's only prompt, and the client does not say whether a script sent it.
    alone: bool = False
    taken_back: bool = False
    # The key of the agent's message that a person's replies to.
    follows: str | None = None
    # A fork begins with its parent's messages. Each has no text of its own, and names the original here.
    copy_of: str | None = None
    pasted: tuple[Span, ...] = ()
    # Each question that the agent asked through its client, and then the person's answer to it.
    answered: tuple[Span, ...] = ()
    # Those of the answers that they typed, and did not choose from the options.
    own_answers: tuple[Span, ...] = ()
    # What is left of the pastes that were shortened.
    excerpts: tuple[Span, ...] = ()

    @cached_property
    def plain(self) -> str:
        """Return the text with Unix line ends, and no white space round it."""
        return self.text.replace("\r\n", "\n").strip()

    def cut(self, cuts: Sequence[tuple[Span, str]]) -> "Message":
        """Return the message with a mark in the place of each span. The spans are in order and do not overlap."""
        if not cuts:
            return self
        unix = self.text.replace("\r\n", "\n")
        lead = len(unix) - len(unix.lstrip())
        returns = [found.start() - n for n, found in enumerate(re.finditer("\r\n", self.text))]
        pieces, kept = [], 0
        for span, mark in cuts:
            start, end = (edge + lead + bisect_left(returns, edge + lead) for edge in span)
            pieces += [self.text[kept:start], mark]
            kept = end
        starts, ends = [span.start for span, _ in cuts], [span.end for span, _ in cuts]
        shifts = list(accumulate((len(mark) - (span.end - span.start) for span, mark in cuts), initial=0))

        def moved(marked: Span) -> Span:
            """An edge that lies inside a cut moves outwards, so that the span holds the whole mark."""
            first, last = bisect_right(ends, marked.start), bisect_left(starts, marked.end)
            start = min([marked.start, *starts[first : first + 1]])
            end = max(marked.end, ends[last - 1]) if last else marked.end
            return Span(start + shifts[first], end + shifts[last])

        return replace(
            self,
            text="".join(pieces) + self.text[kept:],
            pasted=tuple(map(moved, self.pasted)),
            answered=tuple(map(moved, self.answered)),
            own_answers=tuple(map(moved, self.own_answers)),
            excerpts=tuple(map(moved, self.excerpts)),
        )

    def redacted(self) -> "Message":
        message = self
        for _ in range(redaction.PASSES):
            if not (found := redaction.secrets(message.plain)):
                break
            message = message.cut([(Span(one.start, one.end), redaction.marker(one)) for one in found])
        return message

    @property
    def purged(self) -> list[Span]:
        return [Span(*found.span()) for found in re.finditer(re.escape(PURGED), self.plain)]

    def locate(self, passage: str, place: int = 0) -> list[Span]:
        """Return where a passage that was made of the message stands in it. `place` is where it once began."""
        for start in (place, 0):
            if (found := self.plain.find(passage, start)) >= 0:
                return [Span(found, found + len(passage))]
        # A gist joins paragraphs from several places, and a passage may have been redacted further.
        return [span for paragraph in passage.split("\n\n") for span in self._locate_redacted(paragraph)]

    def _locate_redacted(self, paragraph: str) -> Iterator[Span]:
        start, end = -1, 0
        for piece in filter(str.strip, MARKER.split(paragraph)):
            if (found := self.plain.find(piece, end)) < 0:
                return
            start, end = found if start < 0 else start, found + len(piece)
        if start >= 0:
            yield Span(start, end)
