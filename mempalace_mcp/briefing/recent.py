"""Writes the lines of a briefing that tell of sessions: the last one, those before it, or the one in hand."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice

from mempalace_mcp.clients import CLIENTS
from mempalace_mcp.derive.speech import constraints, gists
from mempalace_mcp.memory import pins
from mempalace_mcp.store import actions, sessions
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import times
from mempalace_mcp.text.frame import Line, day, inert
from mempalace_mcp.work import checkout, listing
from mempalace_mcp.work.listing import Filter
from mempalace_mcp.work.story import LONGEST_TITLE, Story

EARLIER = "Other recent work:"
_LOOKED_AT = 12
_LINES_OF_THIS_BRANCH, _LINES_OF_OTHERS = 3, 2
_MAIN_FILES = 3
_EARLIER_SPAN = timedelta(days=14)
_SHORT_ID = 8


class Recent:
    """Reads a wing's latest sessions, less the one that is being briefed and those that were dismissed."""

    def __init__(self, db: Connection, wing: int, own: str | None, states: Mapping[str, str], now: datetime) -> None:
        self._db, self._wing, self._own, self._states, self._now = db, wing, own, states, now
        self._stories: dict[int, Story] = {}

    def last(self, branch: str | None, tree: str | None) -> Story | None:
        """Return the latest real session on this branch or, with no branch, in this tree. Else, in the project."""
        here = self._latest(branch) if branch else (s for s in self._latest(None) if s.place and s.place.detail == tree)
        for found in (here, self._latest(None)):
            if story := next((one for one in found if one.has_subject), None):
                return story
        return None

    def of_last(self, story: Story) -> Iterator[Line]:
        key, client = story.session.key, CLIENTS.get(story.session.client or "")
        facts = [client.title if client else story.session.client, day(story.ended_at, self._now)]
        facts += [f"branch {story.branch}"] if story.branch else []
        label = "Last session" if self._newest() in (story, None) else "Last session here"
        label = "Still running in another window" if story.is_running(self._now) else label
        where = f"{inert(', '.join(filter(None, facts)), 130)}; {self._short_id(key)}"
        is_a_sentence = story.task and f"{story.title}." in story.talk.text(story.task)
        yield Line(f"{label} ({where}): {inert(story.heading, LONGEST_TITLE)}{'.' if is_a_sentence else ''}", key)
        parts = _unfinished(story) if story.is_unfinished else _finished(story)
        yield from (Line(f"  {text}", key) for text in parts if text)

    def earlier(self, last: Story, branch: str | None) -> Iterator[Line]:
        """Yield a line for each other piece of work that was pinned, or that recently changed something."""
        pinned = (sessions.find(self._db, item) for item, state in self._states.items() if state == pins.PINNED)
        titles = {last.title}
        for story in (Story(self._db, one) for one in pinned if one and one.wing == self._wing):
            if story.is_real and story.title not in titles:
                titles.add(story.title)
                yield self._line(story, pinned=True)
        since, shown = times.stamp(times.moment(last.ended_at) - _EARLIER_SPAN), 0
        is_on_trunk = branch is None or branch in checkout.TRUNKS

        def bears(story: Story) -> bool:
            """Say whether other work bears on this: it shares the trunk, changed the same code, or is news."""
            on_trunk = story.branch is None or story.branch in checkout.TRUNKS
            is_near = last.branch == branch and not set(story.files[:_MAIN_FILES]).isdisjoint(last.files[:_MAIN_FILES])
            is_news = story is self._newest() if is_on_trunk else on_trunk and story.ended_at > last.ended_at
            return is_news or is_near or (is_on_trunk and on_trunk)

        for place, most in [(branch, _LINES_OF_THIS_BRANCH), (None, _LINES_OF_OTHERS)][is_on_trunk:]:
            if shown >= most:
                return
            changed = [one for one in self._latest(place) if one.ended_at > since and (one.files or one.commits)]
            # Of other branches' work, the larger pieces come first.
            for story in (
                changed if place else sorted(filter(bears, changed), key=lambda one: len(one.files) < _MAIN_FILES)
            ):
                if shown < most and story.has_clear_title and story.title not in titles:
                    titles.add(story.title)
                    shown += 1
                    yield self._line(story)

    def _newest(self) -> Story | None:
        return next((one for one in self._latest(None) if one.has_subject), None)

    def _line(self, story: Story, pinned: bool = False) -> Line:
        state = "still running" if story.is_running(self._now) else day(story.ended_at, self._now)
        where, key = inert(", ".join(filter(None, [state, story.branch])), 80), story.session.key
        return Line(f"- {where}: {inert(story.heading, LONGEST_TITLE)} ({self._short_id(key)})", key, EARLIER, pinned)

    def _latest(self, branch: str | None) -> Iterator[Story]:
        rows = (one for one in listing.newest(self._db, Filter(self._wing, branch)) if one.key != self._own)
        kept = (one for one in islice(rows, _LOOKED_AT * 4) if self._states.get(one.key) != pins.DISMISSED)
        stories = (self._stories.setdefault(one.id, Story(self._db, one)) for one in kept)
        return islice((one for one in stories if one.is_real), _LOOKED_AT)

    def _short_id(self, key: str) -> str:
        """Return the shortest start of an id, from eight characters on, that no other session shares."""
        others = "SELECT 1 FROM sessions WHERE key >= ?1 AND key < ?1 || char(1114111) AND key != ?2"
        starts = (key[:length] for length in range(_SHORT_ID, len(key), 5)) if len(key) > 2 * _SHORT_ID else ()
        return inert(next((one for one in starts if not self._db.execute(others, [one, key]).fetchone()), key), 64)


def of_own(story: Story) -> Iterator[Line]:
    """Yield what a compaction is apt to lose: the goal, the person's constraints, the files and the to-dos."""
    talk, key = story.talk, story.session.key
    asked = [gists.plain(talk.text(one)) for one in (story.task, story.last_task) if one]
    goal, heading = inert(asked[0], 500) if asked else "", story.plan and gists.heading(talk.text(story.plan))
    latest = inert(asked[-1], 300) if len(set(asked)) > 1 else ""
    parts = [
        goal and f"{_who(story)} asked: {goal}",
        heading and f"Its plan: {inert(heading, LONGEST_TITLE)}",
        latest and f"The latest request: {latest}",
        _constraints(story, goal + latest, 500),
        _deeds(story, 10),
        _listed("Done", [item.text for item in story.todos if item.done][-4:], 250),
        _listed("Still to do", story.open, 500),
    ]
    yield from (Line(f"  {text}", key, "This session, before it was compacted:") for text in parts if text)


def _who(story: Story) -> str:
    return "The user" if story.talk.was_typed else "The prompt"


def _finished(story: Story) -> list[str]:
    if story.commits or story.plan:
        return [_deeds(story, 3)]
    if story.files:
        is_news = story.result and _adds_to(story.result, story.title) and not gists.gives_orders(story.result)
        return [
            f"{inert(story.result or '', LONGEST_TITLE)}. {_deeds(story, 3)}".strip() if is_news else _deeds(story, 3)
        ]
    # It changed nothing, so only its answer can be reported.
    answer = story.outcome(200)
    is_whole = (
        answer.endswith(".") and len(gists.subject(answer)) > gists.TELLING_WORDS and answer[:40] not in story.title
    )
    return [f"It answered: {inert(answer, 200)}" if is_whole else ""]


def _unfinished(story: Story) -> list[str]:
    talk = story.talk
    asked = inert(gists.plain(talk.text(story.task)), 420) if story.task and not story.plan else ""
    ending = gists.plain(talk.text(story.last_turn)) if story.last_turn else ""
    ending = "" if gists.gives_orders(ending) else ending
    return [
        f"{_who(story)} asked: {asked}"
        if len(set(gists.subject(asked)) - set(gists.subject(story.heading))) > 1 or len(asked) > 400
        else "",
        _constraints(story, asked + story.title, 300),
        _deeds(story, 3),
        f"It stopped at: {inert(left, 340)}" if (left := constraints.what_is_left(ending, 330)) else "",
        _listed("Left on its to-do list", story.open if story.has_fresh_todos else [], 330),
    ]


def _constraints(story: Story, said: str, room: int) -> str:
    requests = story.talk.requests
    found = [
        one for request in requests[:10] + requests[10:][-50:] for one in constraints.stated(story.talk.text(request))
    ]
    new = [one for one in dict.fromkeys(found) if inert(one, 300).rstrip(".")[1:] not in said]
    # Drop from the middle, since the first constraints set the task and the last are in force now.
    while len(new) > 2 and sum(len(one) + 2 for one in new) > room:
        del new[len(new) // 2]
    return _listed(f"{_who(story)}'s constraints", new, room)


def _deeds(story: Story, most: int) -> str:
    parts = []
    if story.commits:
        # What the session committed itself is certain, and is not to be mixed with what was linked to it later.
        own = [one for one in story.commits if one.detail != actions.LATER] or story.commits
        others = [one for one in own if one.text.rstrip(".") not in story.title]
        telling = [one for one in others if len(gists.subject(one.text)) > 1][-2:]
        verb = "Committed" if any(one.detail != actions.LATER for one in telling) else "Its edits were committed as"
        named, rest = " and ".join(f'"{inert(one.text, 90)}"' for one in telling), len(others) - len(telling)
        parts.append(
            f"{verb} {named}{f', and {rest} more' if rest else ''}."
            if named
            else "It was committed." * story.is_all_committed
        )
    if files := story.kept_files:
        more = f" and {len(files) - most} more" if len(files) > most else ""
        parts.append(f"Edited {', '.join(inert(path, 80) for path in files[:most])}{more}.")
    return " ".join(filter(None, parts))


def _adds_to(text: str, title: str) -> bool:
    words = set(gists.subject(text))
    return len(words - set(gists.subject(title))) * 2 > len(words)


def _listed(label: str, items: Sequence[str], room: int) -> str:
    kept: list[str] = []
    for item in items:
        if sum(map(len, kept)) + len(text := inert(item, 220).rstrip(".")) > room and kept:
            break
        kept.append(text)
    more = f" (and {len(items) - len(kept)} more)" if len(kept) < len(items) else ""
    return f"{label}: {'; '.join(kept)}{more}." if kept else ""
