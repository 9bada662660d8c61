"""Finds the decisions that each session made, and what is known of those sessions."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from mempalace_mcp.derive.speech import cues
from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.staleness import mentions
from mempalace_mcp.store import drawers
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.scope import MEMORY_KINDS
from mempalace_mcp.text.words import STOPWORDS, words

MIN_TOKENS = 6
# A deleted decision does not count. A superseded or archived one does, since it was really made.
STANDS = "(d.trust_status != 'historical' OR d.archived)"
IS_MEMORY = f"o.kind IN {MEMORY_KINDS} AND {STANDS}"
IS_DECISION = f"o.room IN (SELECT id FROM rooms WHERE folded = '{cues.DECISIONS}')"
_REPEATS = "SELECT drawer, session, at FROM repeats WHERE run IS NULL OR run NOT IN (SELECT id FROM runs WHERE undone)"
_NAMED_CHARACTERS = 4000


@dataclass(frozen=True, slots=True)
class Decision:
    """Holds the first time that one session said it. A repeat is an assistant's, which capture did not file."""

    drawer: DrawerRow
    session: str
    at: str
    tokens: frozenset[str]
    is_repeat: bool = False


@dataclass(frozen=True)
class SessionSpan:
    start: str
    parent: str | None
    opening: str


def tokens(text: str) -> frozenset[str]:
    return frozenset(words(text)) - STOPWORDS


def sessions(db: Connection) -> dict[str, SessionSpan]:
    rows = db.execute(
        "SELECT s.key, s.parent, first.recorded_at, substr(t.text, 1, 500) FROM sessions s"
        " CROSS JOIN occurrences first ON (first.source_key, first.drawer) ="
        " (SELECT source_key, drawer FROM standing WHERE session = s.id ORDER BY recorded_at, position LIMIT 1)"
        " CROSS JOIN texts t ON t.drawer = first.drawer"
    )
    return {key: SessionSpan(start, parent, opening) for key, parent, start, opening in rows}


def eligible(db: Connection, known: dict[str, SessionSpan], probes: Iterable[str]) -> list[Decision]:
    """Return the decisions, oldest first, without short ones and those of sessions that open with a probe."""
    filed = db.execute(
        "SELECT o.drawer, s.key, min(o.recorded_at) FROM standing o CROSS JOIN drawers d ON d.n = o.drawer"
        f" CROSS JOIN sessions s ON s.id = o.session WHERE {IS_DECISION} AND {IS_MEMORY} GROUP BY 1, 2"
    )
    said = {(drawer, session): (at, False) for drawer, session, at in filed}
    stored = drawers.by_number(db, {drawer for drawer, _ in said})
    for drawer, session, at in db.execute(_REPEATS):
        if drawer in stored and session in known:
            said.setdefault((drawer, session), (at, True))
    words_of = {number: tokens(drawer.text) for number, drawer in stored.items()}
    probing = {key for key, session in known.items() if recall_log.is_probe(session.opening, probes)}
    found = [
        Decision(stored[drawer], session, at, words_of[drawer], is_repeat)
        for (drawer, session), (at, is_repeat) in said.items()
        if len(words_of[drawer]) >= MIN_TOKENS and session not in probing
    ]
    return sorted(found, key=lambda decision: (decision.at, decision.session, decision.drawer.id))


class Entities:
    """Holds what a session is about: its wings, and the graph's entities and the identifiers that its memories name."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        # The graph's names, under their first word.
        self._known: dict[str, set[tuple[str, ...]]] = {}
        for (name,) in db.execute("SELECT subject_folded FROM facts UNION SELECT object_folded FROM facts"):
            if any(not word.isdigit() for word in tokens(name)):
                self._known.setdefault(words(name)[0], set()).add(tuple(words(name)))
        self.of = cache(self._of)

    def sessions_of_each(self, since: str) -> Counter[str]:
        active = "SELECT key FROM sessions WHERE id IN (SELECT session FROM standing WHERE recorded_at > ?)"
        return Counter(entity for (key,) in self._db.execute(active, [since]) for entity in self.of(key))

    def _of(self, session: str) -> frozenset[str]:
        rows = self._db.execute(
            "SELECT w.name, '' FROM sessions s JOIN wings w ON w.id = s.wing WHERE s.key = ?1"
            " UNION ALL SELECT w.name, substr(t.text, 1, ?2) FROM drawers d"
            " CROSS JOIN texts t ON t.drawer = d.n CROSS JOIN wings w ON w.id = d.wing"
            f" WHERE d.kind IN {MEMORY_KINDS} AND {STANDS} AND d.n IN (SELECT drawer FROM repeats WHERE session = ?1"
            " UNION SELECT drawer FROM standing WHERE session = (SELECT id FROM sessions WHERE key = ?1))",
            [session, _NAMED_CHARACTERS],
        )
        found = set()
        for wing, text in rows:
            found.add(f"wing {wing}")
            found.update(f"identifier {name}" for name in cited(text))
            said = words(text) if self._known else []
            for place, word in enumerate(said):
                named = (name for name in self._known.get(word, ()) if tuple(said[place : place + len(name)]) == name)
                found.update(f"entity {' '.join(name)}" for name in named)
        return frozenset(found)


def cited(text: str) -> list[str]:
    """Return the paths and symbols that it names."""
    return [one.text for one in mentions.find(text) if one.firmness > mentions.PLAIN] if mentions.may_cite(text) else []
