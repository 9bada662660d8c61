"""Finds what a session made of a text that is being purged: summaries of it, and uses of its rare words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.ingest import cursors, screening
from mempalace_mcp.store import actions, drawers, messages, sessions, tombstones
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.text.words import keywords

_WORD = re.compile(r"""[^\s'"`,;()\[\]{}<>=:]{6,}""")
# A word that more passages of other sessions hold is ordinary here, and tells nothing.
_ELSEWHERE = 2
_SHOWN = 100


@dataclass(frozen=True)
class Held:
    """Names a drawer, a message or an action that still holds purged words. `purge` takes its `id`."""

    id: str
    kind: str
    text: str


class Summaries(NamedTuple):
    drawers: list[str]
    # The keys of their messages, and the marks that keep the sessions' later summaries out.
    steps: list[str]


def held(identity: str, kind: str, text: str) -> Held:
    return Held(identity, kind, shorten(text, _SHOWN))


def of(db: Connection, chosen: Sequence[str], whole: Sequence[int]) -> Summaries:
    """Find the summaries that may retell these drawers or `whole` sessions. A model wrote them, so no words match."""
    since = dict.fromkeys(whole, "") | _first_said(db, chosen)
    found = Summaries([], [])
    for session, at in since.items():
        for one in sessions.with_forks(db, session):
            found.steps.append(cursors.gap_in(sessions.by_id(db, one).key))
            later = "json_extract(facts, '$.form') = ? AND session = ? AND at > ?"
            found.steps.extend(messages.keys(db, later, forms.SUMMARY, one, at))
            said = "d.n IN (SELECT drawer FROM occurrences WHERE form = ? AND session = ? AND recorded_at > ?)"
            found.drawers.extend(drawer.id for drawer in drawers.select(db, said, [forms.SUMMARY, one, at]))
    return found


def uses(db: Connection, chosen: Sequence[str]) -> tuple[list[str], list[Held]]:
    """Find where their sessions went on to use a rare word of these drawers, as a command uses a password.

    Returns the marks of the uses that go too, because the word has letters and digits, and what holds the others.
    """
    marks, left = list[str](), list[Held]()
    for drawer in filter(None, (drawers.find(db, one) for one in chosen)):
        own = _first_said(db, [drawer.id])
        rare = [word for word in _words(drawer.text) if _is_rare(db, word, list(own))] if own else []
        for session, at in own.items() if rare else ():
            for one, text, held_as in _later(db, session, at):
                if used := [word for word in rare if word in text]:
                    certain = [word for word in used if re.search(r"\d", word) and re.search(r"[^\W\d]", word)]
                    if held_as == "message":
                        marks += (tombstones.part_mark(one, word) for word in certain)
                    elif certain and held_as != "drawer":
                        marks.append(tombstones.step_mark(one))
                    if held_as == "drawer" or len(certain) < len(used):
                        left.append(held(one, held_as, text))
    return marks, left


def _first_said(db: Connection, chosen: Sequence[str]) -> dict[int, str]:
    rows = db.execute(
        "SELECT session, min(recorded_at) FROM occurrences WHERE session"
        " AND drawer IN (SELECT n FROM drawers WHERE id IN (SELECT value FROM json_each(?))) GROUP BY 1",
        [each(chosen)],
    )
    return dict(rows.fetchall())


def _words(text: str) -> list[str]:
    found = (word.rstrip(".!?") for word in _WORD.findall(text))
    return [word for word in dict.fromkeys(found) if keywords(word)]


def _is_rare(db: Connection, word: str, own: list[int]) -> bool:
    phrase = '"' + word.replace('"', " ") + '"'
    others = db.execute(
        "SELECT 1 FROM passage_index CROSS JOIN passages p ON p.id = passage_index.rowid CROSS JOIN drawers d"
        " ON d.n = p.drawer WHERE passage_index MATCH ? AND coalesce(d.session, 0) NOT IN"
        " (SELECT value FROM json_each(?)) LIMIT ?",
        [phrase, each(own), _ELSEWHERE + 1],
    )
    return len(others.fetchall()) <= _ELSEWHERE


def _later(db: Connection, session: int, at: str) -> Iterator[tuple[str, str, str]]:
    """Yield the id, text and kind of all that a session said and did from then on."""
    for action in actions.held(db, session):
        if action.at >= at:
            yield action.key, "\n".join(screening.lines_of(action)), action.kind
    said = "d.n IN (SELECT drawer FROM occurrences WHERE session = ? AND recorded_at >= ?)"
    yield from ((one.id, one.text, "drawer") for one in drawers.select(db, said, [session, at]))
    for filed in messages.select(db, "m.session = ? AND m.at >= ?", [session, at]):
        message = filed.message
        yield message.key, " ".join(span.of(message.plain) for span in screening.unfiled(db, message)), "message"
