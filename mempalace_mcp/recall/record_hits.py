"""Words a hit for what no passage holds: something that a session did, or a thing that was asked for by its id."""

from dataclasses import dataclass

from mempalace_mcp.derive import calls
from mempalace_mcp.derive.speech import forms, gists
from mempalace_mcp.memory import conflicts, summaries, views
from mempalace_mcp.models import Hit
from mempalace_mcp.search import exchanges
from mempalace_mcp.search.candidates import SPEECH
from mempalace_mcp.search.exchanges import Place
from mempalace_mcp.staleness.checker import StalenessChecker
from mempalace_mcp.store import actions, drawers, sessions, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.rules import Rule
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text import times
from mempalace_mcp.text.words import words
from mempalace_mcp.work.lookup import Found
from mempalace_mcp.work.story import Story

_DRAWER, _COMMAND, _ERROR, _REQUEST, _ANSWER = 1200, 300, 240, 140, 200
_PLAIN_STATUSES = ("0", calls.OK, calls.ERROR)


@dataclass(frozen=True)
class _Passage:
    place: Place
    drawer: int
    at: str
    is_request: bool
    # Whether its drawer opens on this exchange. A text that was said again opens on the last time.
    opens_here: bool


def of_drawer(db: Connection, drawer: DrawerRow, scope: Scope, code: StalenessChecker) -> Hit:
    text, more = views.clipped(summaries.rendered(db, drawer).text, _DRAWER)
    place = exchanges.place_of(db, drawer.n, scope)
    return Hit(
        drawer.id,
        text,
        drawer.wing_name,
        drawer.room_name,
        times.day(drawer.recorded_at),
        None,
        source=None if drawer.kind in SPEECH else drawer.source_file,
        origin=views.spoken_by(drawer),
        trust_status=drawer.trust_status,
        warning=views.warning(db, drawer),
        conflict=conflicts.remark(db, drawer),
        stale=code.reason(db, drawer),
        more=more,
        session=place.session_id if place else None,
        form=drawer.form or None,
    )


def of_rule(db: Connection, rule: Rule) -> Hit:
    text = "\n".join([f"Rule ({rule.state}): {rule.text}", *(f"{name}: {one}" for name, one in rule.triggers.items())])
    return Hit(rule.id, text, wings.by_id(db, rule.wing).name, "rules", times.day(rule.at), None, form="rule")


def of_session(db: Connection, session: int, scope: Scope) -> Hit | None:
    story = Story(db, sessions.by_id(db, session))
    said = [one for one in (story.conclusion, story.task, *story.talk.messages[::-1]) if one]
    numbers = (min(one.passages)[1] for one in said)
    if (number := next((n for n in numbers if scope.holds(db, n)), None)) is None:
        return None
    drawer, key = drawers.by_number(db, [number])[number], story.session.key
    text = f"Session {key}: {story.title}\n{story.outcome(_COMMAND)}".strip()
    day = times.day(story.ended_at)
    return Hit(drawer.id, text, drawer.wing_name, drawer.room_name, day, None, session=key, form="session")


def of_action(db: Connection, found: Found, scope: Scope) -> Hit | None:
    """Return a hit whose id is a drawer of the exchange in which it was done, unless that drawer is hidden."""
    action, said = found.action, _passages(db, found.session)
    asked = [n for n, one in enumerate(said) if one.is_request and one.at <= action.at]
    start = asked[-1] if asked else 0
    end = next((n for n, one in enumerate(said) if one.is_request and n > start), len(said))
    choices = [*said[start : start + 1], *reversed(said[start:end])]
    if not choices:
        return _of_silent_session(db, found, scope)
    anchor = next((one for one in choices if one.opens_here), choices[0])
    drawer = drawers.by_number(db, [anchor.drawer])[anchor.drawer]
    # A passage that a later one has corrected takes nothing from what was done then.
    is_shown = scope.include_hidden or drawer.trust_status == "superseded"
    if not Scope(scope.rooms, include_hidden=is_shown).holds(db, drawer.n):
        return None
    request = exchanges.request(db, anchor.place)
    purpose = gists.request(exchanges.text_of([one for one in request if not one.form] or request)[: _REQUEST * 4])
    if len(gists.subject(purpose)) < gists.TELLING_WORDS:
        purpose = " / ".join(
            dict.fromkeys(filter(None, [Story(db, sessions.by_id(db, found.session)).heading, purpose]))
        )
    last = exchanges.message(db, said[end - 1].place)
    answer = exchanges.text_of(last[:3]) if last and last[0].origin != "human" else ""
    return Hit(
        drawer.id,
        f"{_deed(found)}\nWhile working on: {gists.opening(purpose, _REQUEST)}",
        drawer.wing_name,
        drawer.room_name,
        times.day(action.at),
        None,
        origin="tool",
        session=anchor.place.session_id,
        form="action",
        answer=None if gists.is_narration(answer) else gists.answer(answer[: _ANSWER * 5], _ANSWER) or None,
    )


def _of_silent_session(db: Connection, found: Found, scope: Scope) -> Hit | None:
    """Return a hit under the session's own id, if it never had a drawer and no room was asked for."""
    session = sessions.by_id(db, found.session)
    rooms = {row[0] for row in db.execute("SELECT id FROM rooms WHERE wing = ?", [session.wing])}
    spoke = db.execute("SELECT 1 FROM occurrences WHERE session = ?", [session.id]).fetchone()
    if spoke or (scope.rooms is not None and not rooms <= set(scope.rooms)):
        return None
    text = f"{_deed(found)}\nThis session has no conversation on record, so its id is a session's and no drawer's."
    wing, day = wings.by_id(db, session.wing).name, times.day(found.action.at)
    return Hit(session.key, text, wing, "conversation", day, None, origin="tool", session=session.key, form="action")


def _passages(db: Connection, session: int) -> list[_Passage]:
    """Return the first passage of each of a session's messages, hidden or not."""
    rows = db.execute(
        "SELECT s.key, min(o.position), o.source_key, d.n, o.recorded_at, o.origin = 'human',"
        " d.session = s.id AND d.recorded_at = o.recorded_at FROM sessions s CROSS JOIN standing o ON o.session = s.id"
        f" CROSS JOIN drawers d ON d.n = o.drawer WHERE s.id = ? AND o.kind IN {SPEECH} AND o.form NOT IN (?, ?, ?)"
        " GROUP BY o.recorded_at, o.origin = 'human' ORDER BY 2",
        [session, forms.COMMIT, forms.SUMMARY, forms.TAKEN_BACK],
    )
    return [_Passage(Place(session, *row[:3]), row[3], row[4], bool(row[5]), bool(row[6])) for row in rows]


def _deed(found: Found) -> str:
    action = found.action
    if action.kind == actions.COMMIT:
        return f"Commit{' ' + action.name[:12] if action.name else ''}: {action.text}"
    if action.kind not in actions.CALLS:
        return f"{'Edited' if action.kind == actions.EDIT else 'On the branch'} {action.text}"
    status = None if action.status in _PLAIN_STATUSES else action.status
    outcome = "outcome unknown" if action.judged.outcome in (None, calls.UNKNOWN) else action.judged.outcome
    how = ", ".join(filter(None, [outcome, f"exit {status}" if status and status.isdigit() else status]))
    verb = "Called" if action.kind == actions.TOOL else "Ran"
    error = f"\nError: {_around(action.error, found.wanted, _ERROR)}" if action.error else ""
    return f"{verb} ({how}): {_around(action.text, found.wanted, _COMMAND)}{error}"


def _around(text: str, wanted: str, limit: int) -> str:
    """Return a text, or as much of it as the limit allows round what was asked for."""
    lowered, wanted = text.lower(), wanted.strip().lower()
    place = lowered.find(wanted)
    limit = max(limit, min(len(wanted), _DRAWER) + limit // 2)
    place = lowered.find(max(words(wanted), key=len, default="")) if place < 0 else place
    start = 0 if place + len(wanted) <= limit else max(0, min(place - limit // 4, len(text) - limit))
    return "…" * bool(start) + text[start : start + limit] + "…" * (start + limit < len(text))
