"""Keeps the FTS5 mirrors. Users' text reaches MATCH only as quoted words, so it can never be syntax."""

import math
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from mempalace_mcp.store.database import Connection, insert
from mempalace_mcp.text import fingerprints, identifiers, passages
from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.words import parts, wording, words

# Only the beginning of a long memory is indexed as one; its passages are all in the other index.
_MEMORY_PASSAGES = 4
_MEMORY_CHARACTERS = 4000
# Each mark costs a look-up. A few from all along a run rule out nearly every text that only resembles it.
_MARKS_ASKED = 4
# So a sentence that is said again and again with small changes costs no more as the palace grows.
_TEXTS_READ = 200
# A commit's rows in its index are numbered from this many times its own number.
COMMIT_PARTS = 32
_COMMIT_PART = 500


@dataclass(frozen=True)
class IndexEntry:
    span: Span
    words: str
    parts: str


class Overlap(NamedTuple):
    terms: int
    weight: float


def entries(text: str) -> list[IndexEntry]:
    return [entry(text, span) for span in passages.cut(text)]


def entry(text: str, span: Span) -> IndexEntry:
    passage = span.of(text)
    return IndexEntry(span, " ".join(words(passage)), " ".join(parts(passage) + identifiers.index_keys(passage)))


class Additions:
    """Holds rows for the indexes until `save`. FTS5 writes a segment whenever another table's statement cuts in."""

    def __init__(self) -> None:
        self._passages: dict[int, IndexEntry] = {}
        self._memories: dict[int, tuple[int, list[IndexEntry]]] = {}

    def add_passage(self, db: Connection, drawer: int, entry: IndexEntry) -> int:
        passage = insert(db, "passages", drawer=drawer, start=entry.span.start, stop=entry.span.end)
        self._passages[passage] = entry
        return passage

    def add_memory(self, drawer: int, wing: int, found: list[IndexEntry]) -> None:
        self._memories[drawer] = wing, found

    def save(self, db: Connection) -> None:
        for passage, entry in self._passages.items():
            index_passage(db, passage, entry)
        for drawer, (wing, found) in sorted(self._memories.items()):
            add_memory(db, drawer, wing, found)


def index_passage(db: Connection, passage: int, entry: IndexEntry, table: str = "passage_index") -> None:
    insert(db, table, rowid=passage, words=entry.words, parts=entry.parts)


def add_memory(db: Connection, drawer: int, wing: int, found: list[IndexEntry], table: str = "memory_index") -> None:
    said = " ".join(entry.words for entry in found[:_MEMORY_PASSAGES])
    insert(db, table, rowid=drawer, words=said, wing=f"w{wing}", marks=" ".join(fingerprints.marks(said.split())))


def add_fact(db: Connection, fact: int, text: str, table: str = "fact_index") -> None:
    insert(db, table, rowid=fact, words=" ".join(words(text) + parts(text)))


def commit_parts(message: str) -> list[Span]:
    """Cut a commit's message into parts, since a squash tells of many things. The first starts with the subject."""
    found, start = list[Span](), 0
    while start < len(message) and len(found) < COMMIT_PARTS:
        end = start + _COMMIT_PART
        joints = (message.rfind(joint, start + _COMMIT_PART // 3, end) for joint in ("\n\n", ".\n", ". ", "\n", " "))
        end = next((at + 1 for at in joints if at > 0), end) if end < len(message) else len(message)
        found.append(passages.trim(message, Span(start, end)))
        start = end
    return found


def add_commit(db: Connection, commit: int, message: str, table: str = "commit_index") -> None:
    subject = message.partition("\n")[0]
    for n, span in enumerate(commit_parts(message)):
        texts = (subject, message[max(span.start, len(subject)) : span.end])
        head, body = (" ".join(words(text) + parts(text)) for text in texts)
        insert(db, table, rowid=commit * COMMIT_PARTS + n, subject=head, words=body)


def memories(db: Connection, wing: int, expression: str, limit: int) -> list[int]:
    """Return the drawer numbers of the latest notes and extracted memories that match."""
    match = f"words: ({expression}) AND wing: w{wing}"
    rows = db.execute(
        "SELECT rowid FROM memory_index WHERE memory_index MATCH ? ORDER BY rowid DESC LIMIT ?",
        [match, limit],
    )
    return [row[0] for row in rows]


def saying(db: Connection, terms: Sequence[str], limit: int) -> list[int]:
    """Return the latest memories, of any wing, that hold the words in a row. Too short a run finds nothing."""
    if not (marks := fingerprints.marks(terms)):
        return []
    asked = marks[:: -(-len(marks) // _MARKS_ASKED)]
    match = f"marks: ({' AND '.join(phrase([mark]) for mark in asked)})"
    query = (
        "SELECT m.rowid, substr(t.text, 1, ?) FROM memory_index m CROSS JOIN texts t ON t.drawer = m.rowid"
        " WHERE memory_index MATCH ? ORDER BY m.rowid DESC LIMIT ?"
    )
    run = f" {' '.join(terms)} "
    # Texts that have the marks nearly always have the run, so few are read.
    with closing(db.execute(query, [_MEMORY_CHARACTERS, match, _TEXTS_READ])) as rows:
        return list(islice((number for number, text in rows if run in wording(text)), limit))


def overlap(db: Connection, wing: int, terms: Iterable[str], per_term: int) -> dict[int, Overlap]:
    """Return which memories share which terms. Only each term's latest matches count, so the cost is bounded."""
    shared: dict[int, Overlap] = {}
    for term in terms:
        found = memories(db, wing, phrase([term]), per_term)
        for number in found:
            count, weight = shared.get(number, Overlap(0, 0.0))
            shared[number] = Overlap(count + 1, weight + math.log(1 + per_term / len(found)))
    return shared


def phrase(terms: Iterable[str]) -> str:
    return '"' + " ".join(terms).replace('"', '""') + '"'


def any_of(terms: Iterable[str]) -> str:
    return " OR ".join(phrase([term]) for term in terms)
