"""Reads what a person typed. Nothing that was pasted, injected, relayed, rewound or scripted is theirs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from mempalace_mcp.derive import cutting
from mempalace_mcp.derive.speech import spans
from mempalace_mcp.store import drawers, messages, occurrences
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import VISIBLE_STATUSES, each, visible
from mempalace_mcp.text.message import Message
from mempalace_mcp.text.passages import Span

# It stands where a part of a message is left out.
GAP = " … "
_AMONG = "(?1 IS NULL OR {wing} IN (SELECT value FROM json_each(?1))) AND (?2 IS NULL OR s.key = ?2)"


@dataclass(frozen=True)
class Typed:
    session: str
    at: str
    key: str
    text: str


def typed(db: Connection, wings: Sequence[int] | None = None, session: str | None = None) -> list[Typed]:
    """Return what the person typed in these wings, or in the session with this key, latest first."""
    among = [None if wings is None else each(wings), session]
    found = [*_recorded(db, among), *_filed_by_older_releases(db, among)]
    return sorted((one for one in found if one.text), key=lambda one: (one.at, one.key), reverse=True)


def own_text(message: Message, hidden: Sequence[Span] = ()) -> str:
    """Return the parts of a message that the user typed, or nothing."""
    if message.role != "human" or message.form or message.author or message.scripted or message.taken_back:
        return ""
    # A question and its options are the agent's words.
    pairs = zip(message.answered[::2], message.answered[1::2], strict=False)
    asked = (Span(question.start, one.start if one in message.own_answers else one.end) for question, one in pairs)
    message = replace(message, answered=(), pasted=(*message.pasted, *asked))
    own = spans.outside(message.plain, cutting.own_words(message).within or [], hidden)
    return GAP.join(part for span in own if any(map(str.isalnum, part := span.of(message.plain).strip())))


def _recorded(db: Connection, among: Sequence[object]) -> Iterator[Typed]:
    for one in messages.select(db, f"m.role = 'human' AND NOT m.undone AND {_AMONG.format(wing='m.wing')}", among):
        said, shown = one.message, (*VISIBLE_STATUSES, drawers.OUTDATED)
        rows = occurrences.of_message(db, said.key)
        hidden = (row for row in rows if row["trust_status"] not in shown and row["origin"] == "human")
        holes = [span for row in hidden for span in said.locate(row["text"], occurrences.offset(row["source_key"]))]
        yield Typed(one.session, said.at, said.key, own_text(said, holes))


def _filed_by_older_releases(db: Connection, among: Sequence[object]) -> Iterator[Typed]:
    """Put a message together from its passages where the record lacks it."""
    rows = db.execute(
        "SELECT s.key, o.recorded_at, o.source_key, t.text FROM sessions s CROSS JOIN standing o ON o.session = s.id"
        " CROSS JOIN drawers d ON d.n = o.drawer CROSS JOIN texts t ON t.drawer = d.n"
        f" WHERE {_AMONG.format(wing='s.wing')} AND o.origin = 'human' AND o.form = '' AND {visible()}"
        " AND o.kind IN ('conversation', 'extracted') ORDER BY o.source_key",
        among,
    )
    for key, group in groupby(rows, key=lambda row: occurrences.message_key(row["source_key"])):
        if not messages.keys(db, "key = ?", key):
            parts = sorted(group, key=lambda row: occurrences.offset(row["source_key"]))
            text = own_text(Message(key, "human", "\n\n".join(row["text"] for row in parts), ""))
            yield Typed(parts[0]["key"], parts[0]["recorded_at"], key, text)
