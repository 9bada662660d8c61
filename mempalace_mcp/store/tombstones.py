"""Remembers what was purged by its id and by hashes of its text, so that it is not filed again."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Sequence
from itertools import accumulate

from mempalace_mcp.store.database import Connection, set_meta
from mempalace_mcp.store.scope import each
from mempalace_mcp.text import passages
from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.words import words

# In a purge event's `other`: the text went with its wing, and stays free to be filed in other projects.
WITH_ITS_WING = "wing"
SCRUB_DUE = "scrub_due"
# A sentence is known by runs of its words that do not overlap. Overlapping ones could be unpicked a word at a time.
_RUN, _SHORTEST_RUN, _MOST_RUNS = 8, 4, 150
_SUMS = 251
# What starts each kind of mark in a purge event's `other`.
_QUOTE, _STEP, _LINE, _SESSION, _PART = "q", "a:", "w:", "s:", "m:"


def text_mark(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:32]


def step_mark(key: str) -> str:
    """Return the mark of an action or of a whole message."""
    return _STEP + key


def line_mark(text: str) -> str:
    """Return the mark of a title or a to-do that repeated a purged text."""
    return _LINE + text_mark(text)[:16]


def rule_mark(line: str) -> str:
    """Return the mark of a rule's line in an instruction file. It stays on this machine."""
    return "r:" + text_mark(line)[:16]


def session_mark(key: str) -> str:
    return _SESSION + text_mark(key)[:16]


def wing_mark(key_or_name: str) -> str:
    """Return the mark of a wing that was purged whole. It stays on this machine, for the backups of a lost palace."""
    return "g:" + text_mark(key_or_name)[:16]


def event_mark(replica: object, seq: object, at: object) -> str:
    return f"v:{replica} {seq} {at}"


def add(db: Connection, marks: Iterable[str]) -> None:
    db.executemany("INSERT OR IGNORE INTO tombstones (mark) VALUES (?)", [[one] for one in marks if one])


def part_mark(key: str, text: str) -> str:
    """Return the mark of a part of a message. It names no offset, since other cuts would move that."""
    return f"{_PART}{key}:{len(text)}:{sum(map(ord, text)) % _SUMS}:{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def parts_in(db: Connection, key: str, text: str) -> list[Span]:
    """Return where the purged parts of a message stand in a version of its text."""
    rows = db.execute("SELECT mark FROM tombstones WHERE mark > ?1 || ':' AND mark < ?1 || ';'", [_PART + key])
    marks = {row[0] for row in rows}
    sizes = {(int(found[1]), int(found[2])) for mark in marks if (found := re.search(r":(\d{1,9}):(\d{1,9}):", mark))}
    # Running sums rule out nearly every place without hashing it.
    sums = list(accumulate(map(ord, text), initial=0)) if sizes else []
    windows = (
        Span(start, start + length)
        for length, total in sizes
        for start in range(len(text) - length + 1)
        if (sums[start + length] - sums[start]) % _SUMS == total
    )
    return [span for span in windows if part_mark(key, span.of(text)) in marks]


def messages_in(other: str | None) -> set[str]:
    """Return the keys of the messages of which a purge event names a part."""
    return {one.split(":")[1] for one in (other or "").split() if one.startswith(_PART)}


def messages_between(db: Connection, low: str, high: str) -> set[str]:
    """Return the keys in that range of the messages that were purged, wholly or in part."""
    held = "SELECT mark FROM tombstones WHERE mark BETWEEN ?1 || ?2 AND ?1 || ?3"
    return {row[0].split(":")[1] for kind in (_STEP, _PART) for row in db.execute(held, [kind, low, high])}


def session_purged_at(db: Connection, key: str) -> str:
    """Return when the session was last purged, or nothing if it never was."""
    at = "SELECT max(at) FROM events WHERE kind = 'purge' AND instr(other, ?)"
    return db.execute(at, [session_mark(key)]).fetchone()[0] or ""


def steps_in(other: str | None) -> list[str]:
    """Return the keys of the steps that a purge event names."""
    return [one.removeprefix(_STEP) for one in (other or "").split() if one.startswith(_STEP)]


def sessions_in(other: str | None) -> set[str]:
    return {one for one in (other or "").split() if one.startswith(_SESSION)}


def steps_among(db: Connection, keys: Iterable[str]) -> set[str]:
    """Return those of the keys that were purged."""
    held = "SELECT j.value FROM json_each(?) j CROSS JOIN tombstones t ON t.mark = ? || j.value"
    return {row[0] for row in db.execute(held, [each(keys), _STEP])}


def quote_marks(text: str) -> str | None:
    """Return the hashes by which a quotation of the text is known, as a purge event's `other` holds them."""
    marks: list[str] = []
    for block in passages.blocks(text):
        for sentence in (words(span.of(text)) for span in passages.sentences(text, block)):
            starts = range(0, max(len(sentence) - _RUN, 0) + 1, _RUN)
            runs = (sentence[start : None if start == starts[-1] else start + _RUN] for start in starts)
            marks += (_quote_mark(run) for run in runs if len(run) >= _SHORTEST_RUN)
    return " ".join(list(dict.fromkeys(marks))[:_MOST_RUNS]) or None


def record(db: Connection, record_id: str, mark: str | None, other: str | None) -> None:
    """Keep the tombstones that a purge event calls for."""
    if other == WITH_ITS_WING:
        marks = [f"{WITH_ITS_WING}:{mark}"]
    else:
        marks = [mark or "", *(one for one in (other or "").split() if one.startswith((_QUOTE, _STEP, _LINE, _PART)))]
    add(db, [record_id, *marks])


def holds(db: Connection, mark: str | None) -> bool:
    """Say whether a drawer's id, a fact's id or a text's mark was purged."""
    return db.execute("SELECT 1 FROM tombstones WHERE mark = ?", [mark]).fetchone() is not None


def holds_any(db: Connection, marks: Iterable[str]) -> bool:
    held = "SELECT 1 FROM json_each(?) j CROSS JOIN tombstones t ON t.mark = j.value"
    return db.execute(held, [each(marks)]).fetchone() is not None


def went_with_a_wing(db: Connection, text: str) -> bool:
    return holds(db, f"{WITH_ITS_WING}:{text_mark(text)}")


def quote_lengths(db: Connection) -> list[int]:
    """List the lengths of the purged runs of words, which are the only ones worth looking for."""
    any_of = "SELECT 1 FROM tombstones WHERE mark > ?1 || ':' AND mark < ?1 || ';'"
    return [n for n in range(_SHORTEST_RUN, 2 * _RUN) if db.execute(any_of, [f"q{n}"]).fetchone()]


def is_quoted_in(db: Connection, sentence: str, lengths: Sequence[int]) -> bool:
    said = words(sentence)
    return holds_any(db, (_quote_mark(said[at : at + n]) for n in lengths for at in range(len(said) - n + 1)))


def expect_scrub(db: Connection) -> None:
    """Note that erased text must still be cleared out of the files."""
    set_meta(db, SCRUB_DUE, secrets.token_hex(8))


def are_none(db: Connection) -> bool:
    return db.execute("SELECT 1 FROM tombstones").fetchone() is None


def count(db: Connection) -> int:
    return int(db.execute("SELECT count(*) FROM tombstones").fetchone()[0])


def _quote_mark(run: Sequence[str]) -> str:
    return f"q{len(run)}:{hashlib.sha256(' '.join(run).encode()).hexdigest()[:16]}"
