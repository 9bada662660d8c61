"""Shows one drawer in full, with its history and surroundings."""

import heapq
import json
from dataclasses import replace
from datetime import datetime

from mempalace_mcp.derive.speech import forms, gists
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.graph import facts, lookup, periods
from mempalace_mcp.memory import conflicts, novelty_tags, retention, summaries, trust
from mempalace_mcp.models import Drawer, Glimpse, Happening, Turn
from mempalace_mcp.search import exchanges
from mempalace_mcp.search.candidates import SPEECH
from mempalace_mcp.staleness.checker import StalenessChecker
from mempalace_mcp.store import drawers, events, messages
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.store.wings.reach import WRITTEN_IN, Reach
from mempalace_mcp.text import times
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.novelty import classify_novelty
from mempalace_mcp.text.passages import shorten

MAX_DEPTH = 5
_HISTORY = 20
_GLIMPSE = 200
# What a message adds to a reply besides its text.
_MESSAGE_FIELDS = 100
# A final answer that is shorter than this may only sign off, so a longer one among the last turns goes with it.
_SIGN_OFF, _LAST_TURNS = 200, 3
_BOOKKEEPING = ("cite", "mark", "unmark", WRITTEN_IN)
_SEEN_FROM_OTHER_SIDE = {"supersede": "supersedes", "challenge": "contests"}


def glimpse(drawer: DrawerRow, limit: int | None = _GLIMPSE, placed: bool = True) -> Glimpse:
    """Return enough of a drawer to choose by. With no limit, the text is whole."""
    return Glimpse(
        drawer.id,
        drawer.text if limit is None else shorten(drawer.text, limit),
        times.day(drawer.recorded_at),
        drawer.wing_name if placed else None,
        drawer.room_name if placed else None,
        spoken_by(drawer),
        drawer.trust_status,
    )


def clipped(text: str, limit: int) -> tuple[str, str | None]:
    """Return the start of a text, verbatim, and where to get the rest if there is any."""
    return text[:limit], f"{len(text)} characters in all; see get_drawer" if len(text) > limit else None


def spoken_by(drawer: DrawerRow) -> str | None:
    """Return who said it. A note is the usual case, and says nothing of its origin."""
    return None if drawer.kind == "note" else drawer.origin


def warning(db: Connection, drawer: DrawerRow, now: datetime | None = None) -> str | None:
    if drawer.trust_status == "contested":
        return f"⚠ Contested: {shorten(trust.standing(db, drawer.id).why_contested, 300)}"
    if drawer.trust_status == "superseded":
        return f"⚠ Superseded by {drawer.superseded_by}."
    if ended := lookup.ended_from(db, drawer.id, periods.today(now or times.now())):
        # A drawer that every project reads may be the source of one project's fact.
        told = ((facts.Triple.of(row) if row["wing"] == drawer.wing else "a fact from it", row) for row in ended)
        listed = "; ".join(f"{fact} (ended {row['valid_to']})" for fact, row in told)
        return f"⚠ No longer true: {shorten(listed, 300)}"
    return None


def view(
    db: Connection,
    drawer: DrawerRow,
    depth: int,
    offset: int,
    page: int | None,
    now: datetime,
    code: StalenessChecker,
    reach: Reach,
) -> Drawer:
    novelty = novelty_tags.of(db, drawer)
    drawer = summaries.rendered(db, drawer)
    if offset >= len(drawer.text):
        raise InvalidInput(f"offset {offset:,} is past the end of the text, which has {len(drawer.text):,} characters.")
    end = len(drawer.text) if page is None else _page_end(drawer.text, offset, page)
    session = db.execute("SELECT key FROM sessions WHERE id = ?", [drawer.session]).fetchone()
    history = _history(db, drawer)
    shown = history if page is None else history[-_HISTORY:]
    messages = _exchange(db, drawer) if depth and not offset else []
    wanted = [(is_own, one) for is_own, one in messages if page is None or depth > 1 or not one.step]
    fitting, steps = _fitting(wanted, None if page is None else page - end), len(messages) - len(wanted)
    is_cut = fitting != [one for _, one in wanted]
    notes = [
        is_cut and f"The exchange is cut short: 'mempalace show {drawer.id} --depth 2' prints all of it.",
        steps > 0 and f"depth=2 adds the agent's {counted(steps, 'step')} on the way to its answer.",
        end < len(drawer.text) and f"The text goes on: call again with offset={end}.",
        len(shown) < len(history) and f"'mempalace show {drawer.id}' lists {len(history) - len(shown)} earlier events.",
    ]
    return Drawer(
        id=drawer.id,
        text=drawer.text[offset:end],
        wing=drawer.wing_name,
        room=drawer.room_name,
        kind=drawer.kind,
        recorded_at=times.second(drawer.recorded_at),
        origin=drawer.origin,
        trust_status=drawer.trust_status,
        confidence=drawer.confidence,
        occurrences=drawer.occurrences,
        novelty=classify_novelty(novelty),
        importance=retention.importance(drawer),
        emotion=retention.emotion(drawer),
        recalls=drawer.recalls,
        retention=round(retention.of(drawer, now), 3),
        history=tuple(shown),
        long_term=bool(drawer.long_term),
        archived=bool(drawer.archived),
        warning=warning(db, drawer, now),
        conflict=conflicts.remark(db, drawer),
        stale=code.reason(db, drawer),
        added_by=drawer.added_by,
        source_file=drawer.source_file,
        session_id=session[0] if session else None,
        superseded_by=drawer.superseded_by,
        related=related(db, drawer, depth, reach),
        neighbours=_neighbours(db, drawer, depth, reach),
        length=len(drawer.text) if offset or end < len(drawer.text) else None,
        next_offset=end if end < len(drawer.text) else None,
        note=" ".join(note for note in notes if note) or None,
        form=drawer.form or None,
        exchange=tuple(fitting),
    )


def related(
    db: Connection, start: DrawerRow, depth: int, reach: Reach, limit: int | None = _GLIMPSE
) -> tuple[Glimpse, ...]:
    """Return the visible drawers within `depth` links, nearest first."""
    seen, frontier = {start.id}, [start.id]
    found: list[Glimpse] = []
    for distance in range(1, depth + 1):
        links = [event for one in frontier for event in events.about(db, one) if event.kind == "relate"]
        ends = dict.fromkeys(end for link in links for end in (link.target, link.other) if end)
        frontier = [end for end in ends if end not in seen]
        seen.update(frontier)
        reached = filter(None, (drawers.find(db, end) for end in frontier))
        found += [replace(glimpse(one, limit), distance=distance) for one in reached if _goes_with(start, one, reach)]
    return tuple(found)


def _goes_with(asked_for: DrawerRow, other: DrawerRow, reach: Reach) -> bool:
    """Say whether to show another drawer beside the one that was asked for. An id opens only its own project."""
    is_same_project = other.wing == asked_for.wing and not reach.holds(asked_for)
    return other.visible and (reach.holds(other) or is_same_project)


def _neighbours(db: Connection, drawer: DrawerRow, depth: int, reach: Reach) -> tuple[Glimpse, ...]:
    near = drawers.spoken_near(db, drawer, depth)
    stored = drawers.by_number(db, (number for _, number in near))
    return tuple(
        replace(glimpse(stored[number], 400, placed=False), distance=distance)
        for distance, number in near
        if _goes_with(drawer, stored[number], reach)
    )


def _exchange(db: Connection, drawer: DrawerRow) -> list[tuple[bool, Turn]]:
    """Return the messages of its exchange, each with whether it holds the drawer. Nothing if it is all there is."""
    place = exchanges.place_of(db, drawer.n, Scope()) if drawer.kind in SPEECH else None
    if not place or not (said := exchanges.whole(db, place)):
        return []
    texts = [_text_of(db, one) for one in said]
    answers, found = _answers(said, texts), []
    for n, (one, text) in enumerate(zip(said, texts, strict=True)):
        is_own = any(part.drawer == drawer.n for part in one)
        says_more = is_own and text.strip() != drawer.text.strip() and not gists.is_narration(text)
        is_step = one[0].origin != "human" and n not in answers and not says_more
        turn = Turn(one[0].id, text, times.day(one[0].at), origin=one[0].origin, step=is_step)
        found.append((one[0].at, is_own, turn))
    # A bare yes or no is in no drawer, yet it says whether the person agreed.
    until = exchanges.next_request_at(db, place)
    replies = (one for one in messages.short_replies(db, place.session) if said[0][0].at < one.at < until)
    bare = [(one.at, False, Turn(drawer.id, one.plain, times.day(one.at), origin=one.role)) for one in replies]
    found = list(heapq.merge(found, bare, key=lambda one: one[0]))
    if len(found) == 1 and found[0][-1].text == drawer.text:
        return []
    return [(is_own, one) for _, is_own, one in found]


def _answers(said: list[list[exchanges.Said]], texts: list[str]) -> list[int]:
    """Return the places of the final answer. An exchange that was broken off has only the agent's last words."""
    turns = [n for n, one in enumerate(said) if one[0].origin != "human" and one[0].form != forms.COMMIT]
    telling = [n for n in turns[-_LAST_TURNS:] if not gists.is_narration(texts[n])]
    full = [n for n in telling if len(texts[n]) >= _SIGN_OFF]
    return [*full[-1:], *(telling or turns)[-1:]]


def _text_of(db: Connection, said: list[exchanges.Said]) -> str:
    return messages.text_if_visible(db, said[0].message) or exchanges.text_of(said)


def _fitting(messages: list[tuple[bool, Turn]], room: int | None) -> list[Turn]:
    """Keep what fits in the room: first the request, the drawer's own message and the final answer, then the latest."""
    if room is None:
        return [one for _, one in messages]
    vital = [n for n, (is_own, one) in enumerate(messages) if is_own or not one.step]
    kept = {}
    for left, n in zip(range(len(vital), 0, -1), sorted(vital, key=lambda n: len(messages[n][1].text)), strict=True):
        text = messages[n][1].text
        end = _page_end(text, 0, room // left - _MESSAGE_FIELDS)
        kept[n] = replace(messages[n][1], text=text if end == len(text) else text[:end] + "…")
        room -= len(json.dumps(kept[n].text, ensure_ascii=False)) + _MESSAGE_FIELDS
    for n, (_, one) in reversed(list(enumerate(messages))):
        if n not in kept and (size := len(json.dumps(one.text, ensure_ascii=False)) + _MESSAGE_FIELDS) <= room:
            kept[n], room = one, room - size
    return [kept[n] for n in sorted(kept)]


def _history(db: Connection, drawer: DrawerRow) -> list[Happening]:
    filings = db.execute(
        "SELECT recorded_at, added_by FROM occurrences WHERE drawer = ?1"
        " AND undone = (SELECT min(undone) FROM occurrences WHERE drawer = ?1) ORDER BY clock",
        [drawer.n],
    )
    lines = [(at, Happening(times.second(at), "filed", by)) for at, by in filings]
    for event in events.about(db, drawer.id):
        if event.kind in _BOOKKEEPING:
            continue
        own = event.target == drawer.id
        name = event.kind if own else _SEEN_FROM_OTHER_SIDE.get(event.kind, event.kind)
        other = event.other if own else event.target
        lines.append((event.at, Happening(times.second(event.at), name, event.actor, other, event.note or event.value)))
    return [line for _, line in sorted(lines, key=lambda pair: pair[0])]


def _page_end(text: str, offset: int, page: int) -> int:
    """Return where a page ends. The limit is on the JSON, in which an escaped character takes up to six."""
    spent = 0
    for position in range(offset, len(text)):
        character = text[position]
        spent += 2 if character in '"\\\n\r\t' else 6 if character < " " else 1
        if spent > page:
            return position
    return len(text)
