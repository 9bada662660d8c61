"""Reads sessions as one run of speech, in which each part says whose words it is. Hidden passages are left out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mempalace_mcp.derive.speech import forms, spans
from mempalace_mcp.store import drawers
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import VISIBLE_STATUSES
from mempalace_mcp.store.sessions import SessionRow
from mempalace_mcp.text import opener
from mempalace_mcp.text.passages import Span
from mempalace_mcp.work import messages

# The kinds of part, besides a paste, relayed text, a plan and a summary, which go by their forms.
TYPED, SCRIPTED, QUESTION, ANSWER, NARRATION, APPROVED_PLAN = (
    "typed", "scripted", "question", "answer", "narration", "approved plan",
)  # fmt: skip
_NOT_SPEECH = (forms.TAKEN_BACK, forms.COMMIT, forms.INJECTED)


class Part(NamedTuple):
    kind: str
    text: str
    at: str


def parts(db: Connection, chain: Sequence[SessionRow]) -> list[Part]:
    entries = (entry for session in chain for entry in messages.outline(db, session.id))
    return [one for entry in entries for one in _of_message(db, entry) if one.text]


def _of_message(db: Connection, entry: messages.Entry) -> Iterator[Part]:
    whole, said = messages.assemble(db, 0, entry), entry.filed.message if entry.filed else None
    if whole.form in _NOT_SPEECH or not (said or whole.partial) or opener.session_in(whole.text):
        return
    if whole.form == forms.PLAN:
        is_approved = whole.approved or (said and said.approved)
        yield Part(APPROVED_PLAN if is_approved else forms.PLAN, _visible(whole), entry.at)
    elif whole.origin != "human":
        yield Part(whole.form or (NARRATION if said and not said.final else ANSWER), _visible(whole), entry.at)
    elif said and said.answered and _visible(whole) == said.plain:
        for place, span in enumerate(said.answered):
            yield Part(TYPED if place % 2 else QUESTION, span.of(said.plain), entry.at)
    else:
        own = TYPED if not said else forms.RELAYED if said.author else SCRIPTED if said.scripted else TYPED
        pieces = [(one.form, _visible(one)) for one in whole.by_form() if one.form not in _NOT_SPEECH]
        yield Part(own, "\n…\n".join(text for form, text in pieces if text and not form), entry.at)
        others = "\n".join(text for form, text in pieces if form)
        yield Part(whole.form if whole.form == forms.RELAYED else forms.PASTED, others, entry.at)


def _visible(message: messages.Message) -> str:
    shown = (*VISIBLE_STATUSES, drawers.OUTDATED)
    hidden = [Span(one.start, one.end) for one in message.passages if one.trust_status not in shown]
    kept = spans.outside(message.text, [Span(0, len(message.text))], hidden)
    return " … ".join(one.of(message.text) for one in kept).strip()
