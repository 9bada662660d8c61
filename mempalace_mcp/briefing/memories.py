"""Chooses the memories that are said unasked: what was pinned, saved on purpose, or plainly stated by the person."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from mempalace_mcp.derive import lexicon
from mempalace_mcp.derive.speech import forms
from mempalace_mcp.memory import conflicts, pins, retention, revisions
from mempalace_mcp.staleness.checker import StalenessChecker
from mempalace_mcp.store import drawers
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.scope import MEMORY_KINDS, each, visible
from mempalace_mcp.store.wings import Wing
from mempalace_mcp.text import passages, times
from mempalace_mcp.text.frame import Line, inert
from mempalace_mcp.text.validate import folded
from mempalace_mcp.text.words import keywords

PINNED, RULES, DECISIONS, NOTES = "Pinned:", "Preferences:", "Decisions:", "Notes:"
_SECTIONS = {"preferences": RULES, "decisions": DECISIONS}
_LINE = 240
_CANDIDATES = 30
_SAME = 0.8
# The importance of an extracted memory. One that the person has rated lower is not said.
_EXTRACTED = 50
_UNBRACKETED = str.maketrans("[]", "()")
# "Let's remove the flag" is a one-off task. A lasting decision is called one.
_DECIDED = re.compile(r"(?i)\b(?:decided|decision|agreed|chose|settled on|standardi[sz]\w+|we (?:switched|migrated))\b")
_FIXED = re.compile(rf"(?i)\b(?:{lexicon.FIXED})\b")


class Memories:
    """Holds the candidates of some wings. `states` says what is pinned or dismissed."""

    def __init__(
        self, db: Connection, wings: Sequence[Wing], states: Mapping[str, str], now: datetime, code: StalenessChecker
    ) -> None:
        self._db, self._states, self._code = db, states, code
        pinned = each(item for item, state in states.items() if state == pins.PINNED)
        pool = []
        for wing in wings:
            pool += drawers.select(
                db, f"d.id IN (SELECT value FROM json_each(?)) AND +d.wing = ? AND {visible()}", [pinned, wing.id]
            )
            pool += [*_latest(db, "d.wing = ?", wing.id, "note"), *_reinforced(db, wing)]
            pool += (drawer for room in _SECTIONS for drawer in _in_room(db, wing, room))
        self._recent = sorted({one.n: one for one in pool}.values(), key=lambda one: one.order, reverse=True)
        self._ranked = sorted(self._recent, key=lambda one: (one.is_hearsay, retention.decay(one, now)))
        self._said: list[set[str]] = []

    def lines(self, section: str, is_known: Callable[[str], object]) -> Iterator[Line]:
        """Yield a section's lines, the best first. No two say the same, and none what the agent knows already."""
        for drawer in self._chosen(section):
            if (self._is_new(drawer.text) or section == PINNED) and not is_known(drawer.text):
                yield Line(line(self._db, drawer, self._code, self._recent), drawer.id, section, section == PINNED)

    def _chosen(self, section: str) -> Iterator[DrawerRow]:
        return (one for one in self._ranked if self._section(one) == section and self._is_worth_saying(one))

    def every_rule(self, wings: Sequence[Wing]) -> list[str]:
        """Return the text of all the rules, however old, and however like one another."""
        in_room = "d.room IN (SELECT id FROM rooms WHERE wing = ? AND folded = 'preferences')"
        condition = f"{in_room} AND d.kind IN {MEMORY_KINDS} AND {visible()} ORDER BY d.recorded_at DESC"
        stored = (one for wing in wings for one in drawers.select(self._db, condition, [wing.id]))
        rules = [*self._chosen(PINNED), *self._chosen(RULES), *filter(self._is_worth_saying, stored)]
        return list(dict.fromkeys(one.text.strip() for one in rules))

    def _is_new(self, text: str) -> bool:
        """Say whether nothing much like this has been said yet, and note that it now has."""
        words = set(keywords(text[:_LINE]))
        # Two notes that differ in a number may both be needed.
        if any(
            len(words & other) >= _SAME * len(words | other) and not any(map(str.isdigit, words ^ other))
            for other in self._said
        ):
            return False
        self._said.append(words)
        return True

    def _section(self, drawer: DrawerRow) -> str:
        return PINNED if self._states.get(drawer.id) == pins.PINNED else _SECTIONS.get(folded(drawer.room_name), NOTES)

    def _is_worth_saying(self, drawer: DrawerRow) -> bool:
        if state := {pins.PINNED: 1, pins.DISMISSED: -1}.get(self._states.get(drawer.id, "")):
            return state > 0
        if drawer.kind == "note":
            is_sound = folded(drawer.room_name) != "problems" or not _was_fixed(self._db, drawer)
        else:
            is_sound = _is_plainly_stated(drawer) and self._still_holds(drawer)
        return is_sound and conflicts.replacement(self._db, drawer) is None

    def _still_holds(self, drawer: DrawerRow) -> bool:
        if drawer.trust_status != "current" or self._code.reason(self._db, drawer):
            return False
        return revisions.reviser(drawer, self._recent[: _CANDIDATES * 2]) is None


def line(
    db: Connection, drawer: DrawerRow, code: StalenessChecker, recent: Iterable[DrawerRow] = (), limit: int = _LINE
) -> str:
    speaker = {"human": "user", "assistant": "assistant", "tool": "agent's note"}.get(drawer.origin, drawer.origin)
    flag = " ⚠ contested" if drawer.trust_status == "contested" else ""
    if fork := next((clash for clash in conflicts.forks(db, drawer) if not clash.settled), None):
        flag += f" ⚠ conflicts with {fork.newer.id if fork.older.id == drawer.id else fork.older.id}"
    elif clash := next((clash for clash in conflicts.against(db, drawer) if not clash.settled), None):
        how = "is now" if clash.outdates else "may now be"
        flag += f" ⚠ {inert(clash.older.shown, 20)} {how} {inert(clash.newer.shown, 20)}"
    elif (newer := revisions.reviser(drawer, recent)) and not conflicts.share_a_key(db, drawer, newer):
        flag += f" ⚠ may be outdated by {newer.id}"
    if reason := code.reason(db, drawer):
        flag += f" ⚠ stale: {inert(reason, 190).translate(_UNBRACKETED)}"
    # For an agent's question with the user's answer, shorten the question and keep the answer.
    question, is_answered, answer = drawer.text.partition(forms.BEFORE_ANSWER)
    ending = f" → {inert(answer, limit // 2)}" if is_answered else ""
    text = inert(question, limit - len(ending)) + ending
    return f"- [{drawer.id} {times.local_day(drawer.recorded_at)} {speaker}{flag}] {text}"


def _is_plainly_stated(drawer: DrawerRow) -> bool:
    """Say whether the person stated a standing instruction or called something a decision, in a sentence or two."""
    if drawer.kind != "extracted" or drawer.form or drawer.is_hearsay or len(drawer.text) > _LINE or "?" in drawer.text:
        return False
    room = folded(drawer.room_name)
    is_plain = room == "preferences" or (room == "decisions" and bool(_DECIDED.search(drawer.text)))
    return is_plain and len(passages.sentences(drawer.text)) <= 2 and (drawer.importance or _EXTRACTED) >= _EXTRACTED


def _in_room(db: Connection, wing: Wing, name: str) -> list[DrawerRow]:
    if not (room := db.execute("SELECT id FROM rooms WHERE wing = ? AND folded = ?", [wing.id, name]).fetchone()):
        return []
    spoken = _latest(db, "d.room = ? AND d.form = '' AND d.origin = 'human'", room[0], "extracted", _CANDIDATES * 4)
    return _latest(db, "d.room = ?", room[0], "note", _CANDIDATES * (4 if name == "preferences" else 1)) + spoken


def _reinforced(db: Connection, wing: Wing) -> list[DrawerRow]:
    condition = (
        "d.wing = ? AND d.memory_clock IS NOT NULL AND (d.long_term OR d.importance IS NOT NULL OR d.recalls > 0)"
        f" AND {visible()} ORDER BY d.long_term DESC, d.importance DESC, d.recalls DESC LIMIT {_CANDIDATES * 4}"
    )
    found = drawers.select(db, condition, [wing.id])
    return [one for one in found if one.long_term or one.recalls or not _was_lowered(one)]


def _was_lowered(drawer: DrawerRow) -> bool:
    return retention.importance(drawer) < retention.importance(replace(drawer, importance=None))


def _latest(db: Connection, place: str, value: int, kind: str, limit: int = _CANDIDATES) -> list[DrawerRow]:
    """Return the latest drawers of a kind. Those of low importance take no other's place among them."""
    latest = f"{place} AND d.kind = ? AND {visible()} AND {{}} ORDER BY d.recorded_at DESC LIMIT {limit}"
    kinds = ("1", "coalesce(d.importance, 100) >= 100")
    return [one for which in kinds for one in drawers.select(db, latest.format(which), [value, kind])]


def _was_fixed(db: Connection, problem: DrawerRow) -> bool:
    """Say whether a later memory speaks of a fix for a problem whose own note gives none."""
    if _FIXED.search(problem.text[:2000]):
        return False
    from mempalace_mcp.store import fulltext  # Its patterns take long to compile.

    subject = keywords(problem.text[:500])[:10]
    shared = fulltext.overlap(db, problem.wing, subject, _CANDIDATES)
    close = drawers.by_number(db, (n for n in shared if shared[n].terms >= max(2, len(subject) * 0.4))).values()
    return any(one.visible and one.order > problem.order and _FIXED.search(one.text[:2000]) for one in close)
