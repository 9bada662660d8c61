"""Cuts purged words out of the messages that hold them. Each cut leaves a mark."""

from collections.abc import Iterable, Iterator, Sequence

from mempalace_mcp.derive.speech import forms, spans
from mempalace_mcp.ingest import screening
from mempalace_mcp.store import drawers, messages, occurrences, tombstones
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.messages import Filed
from mempalace_mcp.text.message import Message


def of_drawer(db: Connection, drawer: DrawerRow) -> tuple[list[str], list[DrawerRow]]:
    """Return the marks of a drawer's words in its messages, and the other drawers that were cut from those words."""
    marks, others = list[str](), set[int]()
    for one in occurrences.of(db, drawer.n):
        filed = messages.find(db, occurrences.message_key(one.source_key))
        if filed and one.is_approval and filed.message.role == "human":
            filed = messages.find(db, filed.message.follows)
        if filed:
            message = filed.message
            gone = spans.merged(message.plain, message.locate(drawer.text, occurrences.offset(one.source_key)))
            marks += (tombstones.part_mark(message.key, span.of(message.plain)) for span in gone)
            for number, text, place in _cut_from(db, filed):
                if spans.overlap(message.plain, gone, spans.merged(message.plain, message.locate(text, place))):
                    others.add(number)
    return marks, list(drawers.by_number(db, others - {drawer.n}).values())


def echoing(db: Connection, texts: Sequence[str]) -> Iterator[str]:
    """Yield the marks of these texts wherever a message holds one outside its passages, where no search shows it."""
    for message in (one.message for one in (messages.select(db, "1") if texts else ())):
        held = [text for text in texts if text in message.plain]
        parts = [span.of(message.plain) for span in screening.unfiled(db, message)] if held else []
        yield from (tombstones.part_mark(message.key, text) for text in held if any(text in one for one in parts))


def cut(db: Connection, found: Iterable[Filed]) -> bool:
    """Cut from the messages what the tombstones name. Returns whether any changed."""
    changed = list(_screened(db, found))
    for one, message in changed:
        messages.revise(db, one, message)
    return bool(changed)


def cut_echoes(store: Store) -> None:
    """Cut the echoes of purged memories from every message. They are in no drawer, so nothing else leads to them."""
    with store.read() as db:
        every = messages.select(db, "1") if tombstones.quote_lengths(db) else ()
        keys = [message.key for _, message in _screened(db, every)]
    for key in keys:
        with store.write() as db:
            cut(db, filter(None, [messages.find(db, key)]))


def _screened(db: Connection, found: Iterable[Filed]) -> Iterator[tuple[Filed, Message]]:
    return ((one, less) for one in found if (less := screening.without_purged_text(db, one.message)) != one.message)


def _cut_from(db: Connection, filed: Filed) -> Iterator[tuple[int, str, int]]:
    """Yield the number, text and place of each drawer that was cut from a message, by any version of the rules."""
    key = filed.message.key
    following = "session = (SELECT id FROM sessions WHERE key = ?) AND json_extract(facts, '$.follows') = ?"
    replies = messages.keys(db, following, filed.session, key)
    for one in [key, *replies]:
        for row in occurrences.of_message(db, one):
            is_proposal = row["source_key"].endswith(forms.APPROVAL) and row["form"] != forms.PLAN
            if is_proposal == (one != key):
                yield row["drawer"], row["text"], occurrences.offset(row["source_key"])
