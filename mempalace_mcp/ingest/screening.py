"""Keeps what was purged out of the record when a transcript or another palace brings it again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from mempalace_mcp.derive import lexicon
from mempalace_mcp.derive.speech import spans
from mempalace_mcp.ingest import cursors, speech
from mempalace_mcp.readers.reading import Reading
from mempalace_mcp.readers.turns import SUMMARY, Step, Turn
from mempalace_mcp.readers.work import Title
from mempalace_mcp.store import actions, messages, occurrences, tombstones
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import times
from mempalace_mcp.text.message import PURGED, Message
from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.passages import sentences as sentences_of
from mempalace_mcp.work import todos


def purged_steps(db: Connection, reading: Reading, session: str) -> set[str]:
    """Return the keys of the steps that were purged, and of all that was done for a request that was."""
    if tombstones.are_none(db):
        return set()
    keys = [speech.key_of(step) if isinstance(step, Turn) else step.key for step in reading.steps]
    gone, until = tombstones.steps_among(db, keys), tombstones.session_purged_at(db, session)
    found, is_purged = set(), False
    has_purged_request = any(turn.key in gone for turn in reading.turns)
    # A summary retells its whole session, in words that no hash would know.
    is_retold = until or tombstones.steps_among(db, map(cursors.gap_in, (session, reading.cursor.state.parent)))
    for key, step in zip(keys, reading.steps, strict=True):
        if is_retold and isinstance(step, Turn) and step.form == SUMMARY:
            found.add(step.key)
        if isinstance(step, Turn) and step.role == "human":
            # Format 2 named only the requests that left a passage, so a bare "yes" goes with the one before it.
            is_earlier = bool(step.at and times.stamp(step.at) <= until)
            is_purged = key in gone or (is_purged and is_earlier and lexicon.is_filler(step.text))
        if key in gone or is_purged or (has_purged_request and isinstance(step, Title)):
            found.add(step.key)
    return found


def without_undone(db: Connection, reading: Reading) -> Reading:
    """Return the reading without what an undone run had filed, or what retells that. Only a new run brings it back."""
    if not db.execute("SELECT 1 FROM runs WHERE undone UNION ALL SELECT 1 FROM occurrences WHERE undone").fetchone():
        return reading

    def is_undone(step: Step) -> bool:
        if not isinstance(step, Turn):
            return bool((found := actions.find(db, step.key)) and found.withdrawn == actions.UNDONE)
        if message := messages.find(db, key := speech.key_of(step)):
            return message.undone
        return any(row["undone"] and not row["outdated"] for row in occurrences.of_message(db, key))

    end = max((place for place, step in enumerate(reading.steps, 1) if is_undone(step)), default=0)
    own = "SELECT 1 FROM sessions s CROSS JOIN messages m ON m.session = s.id WHERE s.key = ? AND m.undone"
    if not (end or db.execute(own, [reading.cursor.state.session]).fetchone()):
        return reading
    # What stands among the undone steps is filed already.
    later = (one for one in reading.steps[end:] if not (isinstance(one, Turn) and one.form == SUMMARY))
    steps = [one for one in later if not isinstance(one, Title) or one.chosen]
    is_cut_off = end or (reading.previous and is_undone(reading.previous))
    return replace(reading, steps=steps, previous=None if is_cut_off else reading.previous)


def without_purged_text(db: Connection, message: Message, passages: Iterable[str] | None = None) -> Message:
    """Return the message with marks for its purged parts, and for its echoes of purged memories.

    An echo is what none of its `passages` holds, by default the stored ones.
    """
    text = message.plain
    gone = tombstones.parts_in(db, message.key, text)
    if lengths := tombstones.quote_lengths(db):
        sentences = (one for part in unfiled(db, message, passages) for one in sentences_of(text, part))
        gone += (one for one in sentences if tombstones.is_quoted_in(db, one.of(text), lengths))
    return without(message, gone)


def without(message: Message, gone: Iterable[Span]) -> Message:
    return message.cut([(span, PURGED) for span in spans.merged(message.plain, gone)])


def unfiled(db: Connection, message: Message, passages: Iterable[str] | None = None) -> list[Span]:
    """Return the parts of a message that none of its passages holds."""
    if passages is None:
        passages = (row["text"] for row in occurrences.of_message(db, message.key) if not row["outdated"])
    held = [span for one in passages for span in message.locate(one)]
    return spans.outside(message.plain, [Span(0, len(message.plain))], [*held, *message.purged])


def lines_of(action: Action) -> list[str]:
    """Return the free text that an action holds."""
    if action.kind == actions.TODOS:
        return [item.text for item in todos.load(action.text)]
    more = [action.detail, action.folder, action.summary] if action.kind in actions.CALLS else []
    return [action.text, *filter(None, more)]


def without_purged(db: Connection, found: Sequence[Action]) -> Iterator[Action]:
    """Yield the actions that were not purged, without a title or a to-do that repeats what was."""
    gone = tombstones.steps_among(db, (one.key for one in found))
    retold = any(one.kind in (actions.TITLE, actions.TODOS) for one in found)
    lengths = tombstones.quote_lengths(db) if retold else []

    def is_purged(line: str) -> bool:
        return tombstones.holds(db, tombstones.line_mark(line)) or tombstones.is_quoted_in(db, line, lengths)

    for one in found:
        if one.key in gone or (one.kind == actions.TITLE and is_purged(one.text)):
            continue
        if one.kind != actions.TODOS:
            yield one
            continue
        kept = replace(one, text=todos.dump([item for item in todos.load(one.text) if not is_purged(item.text)]))
        if kept != actions.find(db, one.key):
            yield kept
