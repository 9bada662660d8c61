"""Lets the lines of `history.jsonl` stand in for a lost transcript, and only until that transcript turns up."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from mempalace_mcp.clients import CLIENTS
from mempalace_mcp.errors import SourceError
from mempalace_mcp.ingest import cursors, record
from mempalace_mcp.memory import trust
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.prompt_history import PREFIX, UNNAMED, Key, gave
from mempalace_mcp.readers.reading import Reading
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.turns import Turn
from mempalace_mcp.store import messages, occurrences, sessions, tombstones
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.text import times

# How many seconds apart a line and its turn in the transcript are dated, as a rule and at the very most.
_LAG, _LONGEST_LAG = 2, 24 * 3600
_SESSION_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=\.jsonl)")


class Missing:
    """Chooses the lines of one history file that no transcript accounts for."""

    def __init__(self, store: Store, history: Path) -> None:
        self._store, self._history = store, history

    def of(self, reading: Reading) -> Reading:
        session = reading.cursor.state.session or ""
        with self._store.read() as db:
            is_settled = _is_held(db, session) or _must_stay_out(db, reading)
        if is_settled or session in self._with_transcripts:
            return replace(reading, steps=[])
        return replace(reading, steps=[turn for turn in reading.turns if not self._is_filed(Key.parse(turn.key))])

    def _is_filed(self, key: Key) -> bool:
        """Say whether a transcript gave the line under another id: a fork's, or one that the line does not name."""
        return any((second, key.ending) in self._filed for second in _around(key.second))

    @cached_property
    def _filed(self) -> set[tuple[int, str]]:
        with self._store.read() as db:
            typed = messages.select(db, "m.role = 'human' AND NOT m.undone AND m.key NOT GLOB ?", [f"{PREFIX}*"])
            keys = [Key.of(times.moment(one.message.at), None, one.message.plain, one.message.pasted) for one in typed]
            # Of some messages only passages are stored.
            passages = db.execute(
                "SELECT o.recorded_at, t.text FROM standing o CROSS JOIN texts t ON t.drawer = o.drawer"
                " WHERE o.origin = 'human' AND o.session AND o.source_key NOT GLOB ?",
                [f"{PREFIX}*"],
            )
            keys += (Key.of(times.moment(at), None, text) for at, text in passages)
        return {(key.second, key.ending) for key in keys}

    @cached_property
    def _with_transcripts(self) -> set[str | None]:
        """Return the sessions whose transcripts the hook has read, or that are on disk."""
        with self._store.read() as db:
            found = {row[0] for row in db.execute("SELECT json_extract(state, '$.state.session') FROM cursors")}
        for path in self._transcripts():
            if named := _SESSION_ID.search(path.name):
                found.add(named[0])
                continue
            with suppress(OSError, SourceError):
                if (opening := transcripts.opening(Source.of(path))) and opening[0].turns:
                    found.add(opening[0].cursor.state.session)
        return found

    def _transcripts(self) -> Iterator[Path]:
        for client in (one for one in CLIENTS.values() if one.keeps_prompts):
            for home in {self._history.parent, Path(client.folder())}:
                for name in (client.history, *client.archives):
                    yield from (path for path in (home / name).rglob("*.jsonl*") if path.parent.name != "subagents")


def _is_held(db: Connection, session_key: str) -> bool:
    """Say whether the palace has the session from a transcript, or has had it and kept none of it."""
    if not (session := sessions.find(db, record.session_key(session_key))):
        return False
    total, held = db.execute(
        "SELECT count(*), max(NOT undone AND key NOT GLOB ?2) FROM (SELECT key, undone FROM messages WHERE session = ?1"
        " UNION ALL SELECT source_key, undone FROM occurrences WHERE session = ?1"
        " AND kind IN ('conversation', 'extracted'))",
        [session.id, f"{PREFIX}*"],
    ).fetchone()
    return bool(held) or not total


def _must_stay_out(db: Connection, reading: Reading) -> bool:
    """Say whether the session was purged, or ran while capture was off, or nothing can show that it did not."""
    session, has_purges = reading.cursor.state.session or "", not tombstones.are_none(db)
    if session.startswith(UNNAMED):
        return has_purges or cursors.withholds_any(db)
    if cursors.among_withheld(db, [cursors.gap_in(session)]):
        return True
    # Release 1.0 did not note the sessions of a purged wing, and a line with no folder would go to another wing.
    unplaced = [] if reading.cursor.state.cwd else reading.turns
    return has_purges and (
        bool(tombstones.session_purged_at(db, record.session_key(session)))
        or any(tombstones.went_with_a_wing(db, turn.text) for turn in unplaced)
    )


def give_way(store: Store, reading: Reading, keeps_all: bool) -> None:
    """Withdraw the lines that stood in for a transcript which is about to be filed, and carry their purges over."""
    if gave(reading) or not any(turn.at for turn in reading.turns):
        return
    twins = _Twins(reading)
    bounds = [str(Key(max(0, second), "", "")) for second in (twins.first - _LONGEST_LAG, twins.last + _LONGEST_LAG)]
    with store.read() as db:
        whole = set(messages.keys(db, "key BETWEEN ? AND ? AND NOT undone", *bounds))
        said = db.execute("SELECT source_key FROM standing WHERE source_key BETWEEN ? AND ?", bounds)
        standing = whole | {occurrences.message_key(row[0]) for row in said}
        marks = set(_carried(db, twins, tombstones.messages_between(db, *bounds)))
    # Where capture now keeps only memories, the transcript would not replace a whole line.
    replaced = [key for key in standing if twins.covers(Key.parse(key)) and (keeps_all or key not in whole)]
    if not (marks or replaced):
        return
    with store.write() as db:
        for mark in marks:
            tombstones.record(db, mark, None, None)
        for key in replaced:
            if line := messages.find(db, key):
                messages.save(db, replace(line, undone=True, clock=None))
            for row in occurrences.of_message(db, key):
                occurrences.outdate(db, row["source_key"], row["drawer"])
                trust.refresh(db, row["id"])


class _Twins:
    """Finds the turns of a transcript that a line of the history also holds."""

    def __init__(self, reading: Reading) -> None:
        self.session = reading.cursor.state.session
        keyed = [(Key.of(one.at, self.session, one.text, one.pasted), one) for one in reading.turns if one.at]
        self.first, self.last = min(key.second for key, _ in keyed), max(key.second for key, _ in keyed)
        self.own, self.typed = keyed[0][0].session, [turn for _, turn in keyed if turn.role == "human"]
        self._turns: dict[object, list[Turn]] = defaultdict(list)
        for key, turn in (pair for pair in keyed if pair[1].role == "human"):
            for by in (key.second, key.ending, (key.second, key.ending)):
                self._turns[by].append(turn)

    def of(self, key: Key) -> list[Turn]:
        """In its own session a line's time or its words will do. In any other it takes both."""
        near = _around(key.second)
        wanted = [key.ending, *near] if key.session == self.own else [(second, key.ending) for second in near]
        return [turn for by in wanted for turn in self._turns.get(by, ())]

    def covers(self, key: Key) -> bool:
        """Clients also keep drafts in the history, and the transcript shows that those were never sent."""
        return (key.session == self.own and self.first <= key.second <= self.last) or bool(self.of(key))


def _carried(db: Connection, twins: _Twins, purged: set[str]) -> Iterator[str]:
    """Yield the tombstones that keep out of the transcript what was purged of its lines."""
    wholly = tombstones.steps_among(db, purged)
    turns = [turn for key in wholly for turn in twins.of(Key.parse(key))]
    if twins.session and any(Key.parse(key).session == twins.own for key in wholly):
        until = tombstones.session_purged_at(db, record.session_key(twins.session))
        turns += (turn for turn in twins.typed if turn.at and times.stamp(turn.at) <= until)
    yield from (tombstones.step_mark(turn.key) for turn in turns)
    for key in purged - wholly:
        for turn in twins.of(Key.parse(key)):
            parts = tombstones.parts_in(db, key, turn.text)
            yield from (tombstones.part_mark(turn.key, part.of(turn.text)) for part in parts)


def _around(second: int) -> range:
    return range(second - _LAG, second + _LAG + 1)
