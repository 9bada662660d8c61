"""Writes the lines of a briefing that tell of sessions: unfinished ones, the last one, or the one in hand."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice

from mempalace_mcp.clients import CLIENTS
from mempalace_mcp.derive.speech import constraints, gists
from mempalace_mcp.git import TRUNKS
from mempalace_mcp.git.state import State
from mempalace_mcp.memory import pins
from mempalace_mcp.store import actions, drawers, sessions
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import times
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.frame import Line, day, inert
from mempalace_mcp.work import listing, unfinished
from mempalace_mcp.work.listing import Filter
from mempalace_mcp.work.story import MAX_TITLE, Story
from mempalace_mcp.work.unfinished import Left

_LOOKED_AT, _MOST_UNFINISHED = 8, 2
_SHORT_ID = 8


class Recent:
    """Reads a wing's latest sessions, less the one that is being briefed and those that were dismissed."""

    def __init__(self, db: Connection, wing: int, own: str | None, states: Mapping[str, str], now: datetime) -> None:
        self._db, self._wing, self._own, self._states, self._now = db, wing, own, states, now

    def work(self, branch: str | None, tree: str | None) -> Iterator[Line]:
        """Yield the lines on each piece of unfinished work here. If there is none, yield one on the last session."""
        repository, latest = State(tree), list(self._latest(None))
        here = list(self._latest(branch)) if branch else []
        stories = sorted({one.session.id: one for one in [*latest, *here]}.values(), key=lambda one: one.ended_at)
        shown, last = 0, None
        for story in reversed(stories):
            is_here = branch in (None, story.branch) or story.branch is None
            is_newest, left = story is stories[-1], Left()
            if is_here or is_newest or not repository.uncommitted.isdisjoint(story.files):
                left = unfinished.still(self._db, story, repository, self._now)
            # Another branch's work bears on this one if its edits came along, or if it has just been cut off.
            elsewhere = story.tree if left.uncommitted and repository.of(story.tree) is not repository else None
            if left and (is_here or (left.uncommitted and not elsewhere) or left.stopped_by):
                yield from self._unfinished(story, left, branch, elsewhere)
                if (shown := shown + 1) == _MOST_UNFINISHED:
                    return
            elif is_here and not last and (story.files or story.commits or story.plan):
                last = story
        # Finished work bears on a branch of its own. On the trunk it is for `git log` to tell, where that can.
        is_own_branch = last and last.branch == branch and branch not in (None, *TRUNKS)
        if last and not shown and (is_own_branch or not (last.commits or repository.tracks(last.files))):
            yield self._line("Last session here", last)

    def pinned(self, told: Sequence[Line]) -> Iterator[Line]:
        found = (sessions.find(self._db, item) for item, state in self._states.items() if state == pins.PINNED)
        rest = (one for one in found if one and one.wing == self._wing and all(line.id != one.key for line in told))
        return (self._line("A pinned session", story) for story in listing.stories(self._db, rest))

    def _line(self, label: str, story: Story) -> Line:
        key = story.session.key
        text = f"{label} ({self._about(story)}): {inert(story.title, MAX_TITLE * 2)}"
        return Line(text, key, pinned=self._states.get(key) == pins.PINNED)

    def _unfinished(self, story: Story, left: Left, branch: str | None, elsewhere: str | None) -> Iterator[Line]:
        is_running = story.is_running(self._now) and not left.stopped_by
        label = "Open in another window" if is_running else "Unfinished"
        where = f" on branch {inert(story.branch, 60)}" if story.branch and story.branch != branch else ""
        how = ", cut off" if left.is_cut_off and not is_running else ""
        how = f", stopped by {left.stopped_by}" if left.stopped_by else how
        key, is_pinned = story.session.key, self._states.get(story.session.key) == pins.PINNED
        asked = _requests(story, left)
        # It is the last request that was cut off. The earlier ones may have been answered.
        first, *others = [asked[-1], *asked[:-1]] if how else asked
        head = f"{label}{where} ({self._about(story)}){how}: {first}"
        files = _listed(
            "Still uncommitted" + (f" in {inert(elsewhere, 120)}" if elsewhere else ""), left.uncommitted, 130, ", "
        )
        if left == Left(uncommitted=left.uncommitted):
            # It answered all that it was asked, so only the reason for its edits is news.
            yield Line(f"{head} {files}", key, pinned=is_pinned)
            return
        more = f" {'Earlier' if how else 'Then'}: {' '.join(others)}" if others else ""
        yield Line(head + more, key, pinned=is_pinned)
        is_agreed = story.files or (story.plan and story.plan.is_approved)
        parts = [
            files,
            _listed("To do", left.todos, 260),
            _listed("Left of its plan" if is_agreed else "Its plan, not known to be approved", left.steps, 260),
            left.check and _failure(f"Its last check, `{unmarked(left.check.text, 70)}`, failed", left.check),
            left.refused and _failure(f"Its `git {left.refused[0]}` {left.refusal}", left.refused[1]),
        ]
        yield from (Line(f"  {text}", key, pinned=is_pinned) for text in parts if text)

    def _latest(self, branch: str | None) -> Iterator[Story]:
        rows = (one for one in listing.newest(self._db, Filter(self._wing, branch)) if one.key != self._own)
        kept = (one for one in islice(rows, _LOOKED_AT * 4) if self._states.get(one.key) != pins.DISMISSED)
        return islice(filter(self._may_be_told, (Story(self._db, one) for one in kept)), _LOOKED_AT)

    def _may_be_told(self, story: Story) -> bool:
        """Say whether it did or asked for any work, and whether the requests that would be quoted may be."""
        asked = [story.talk.drawer_id(one) for one in (story.task, *story.talk.requests[-1:]) if one]
        if pins.DISMISSED in map(self._states.get, asked):
            return False
        if story.is_real or not (story.task and story.talk.was_typed and story.is_telling(story.task)):
            return story.is_real
        if story.session.client not in CLIENTS:
            return False  # In a chat among people, nobody owes an answer.
        # Nothing came of it. A preference or a decision needs no answer, and has a line of its own.
        return drawers.require(self._db, asked[0]).room_name not in ("preferences", "decisions")

    def _about(self, story: Story) -> str:
        """Return its client, its time, and the shortest start of its id that no other session shares."""
        key, client = story.session.key, CLIENTS.get(story.session.client or "")
        others = "SELECT 1 FROM sessions WHERE key >= ?1 AND key < ?1 || char(1114111) AND key != ?2"
        starts = (key[:length] for length in range(_SHORT_ID, len(key), 5)) if len(key) > 2 * _SHORT_ID else ()
        short = next((one for one in starts if not self._db.execute(others, [one, key]).fetchone()), key)
        minutes = max(1, (self._now - times.moment(story.ended_at)) // timedelta(minutes=1))
        ago = counted(minutes, "minute") if minutes < 60 else counted(minutes // 60, "hour")
        facts = [client.title if client else story.session.client]
        facts += [f"{ago} ago" if minutes < 24 * 60 else day(story.ended_at, self._now)]
        return f"{inert(', '.join(filter(None, facts)), 60)}; {inert(short, 64)}"


def of_own(story: Story) -> Iterator[Line]:
    """Yield what a compaction is apt to lose: the goal, the person's constraints, the files and the to-dos."""
    talk, who = story.talk, "The user" if story.talk.was_typed else "The prompt"
    asked = [story.asked(one) for one in (story.task, *talk.requests[-1:]) if one]
    goal, latest = inert(asked[0], 500) if asked else "", inert(asked[-1], 300) if len(set(asked)) > 1 else ""
    heading = story.plan and gists.heading(talk.text(story.plan))
    parts = [
        goal and f"{who} asked: {goal}",
        heading and f"Its plan: {inert(heading, MAX_TITLE)}",
        latest and f"The latest request: {latest}",
        _listed(f"{who}'s constraints", _constraints(story, goal + latest, 500), 500),
        _listed("Edited", story.files, 300, ", "),
        _listed("Done", [item.text for item in story.todos if item.done][-4:], 250),
        _listed("Still to do", story.open, 500),
    ]
    yield from (
        Line(f"  {text}", story.session.key, "This session, before it was compacted:") for text in parts if text
    )


def _requests(story: Story, left: Left) -> list[str]:
    """Quote the request that set the unfinished work going, and then the last ones that followed it."""
    talk, every = story.talk, story.talk.requests
    # What was asked for before the last commit has been done.
    done = max((one.at for one in story.did(actions.COMMIT)), default="")
    edited = [one.at for one in story.did(actions.EDIT) if one.text in left.uncommitted and one.at > done]
    begun = min([*edited[:1], *(one.at for one in every if one.at > done)], default="~")
    start = max((place for place, one in enumerate(every) if one.at <= begun), default=0)
    telling = [one for one in every[start:] if story.is_telling(one)]
    texts = list(dict.fromkeys(story.asked(one) for one in [*telling[:1], *telling[1:][-2:]]))
    quoted = [f'"{inert(gists.opening(text, 150 if n else 240), 240)}"' for n, text in enumerate(texts)]
    plan = story.plan if story.plan and (left.steps or story.plan.at > done) else None
    if plan and (heading := gists.heading(talk.text(plan))):
        return [
            f'the plan "{inert(heading, MAX_TITLE)}"',
            *(quoted[-1:] if telling and telling[-1].at > plan.at else ()),
        ]
    return quoted or [re.sub(r"(?<![?!。？！])$", ".", inert(story.heading, MAX_TITLE * 2))]


def _constraints(story: Story, said: str, room: int) -> list[str]:
    requests = story.talk.requests[:10] + story.talk.requests[10:][-50:]
    found = [one for request in requests for one in constraints.stated(story.talk.text(request))]
    new = [one for one in dict.fromkeys(found) if inert(one, 300).rstrip(".")[1:] not in said]
    # Drop from the middle, since the first constraints set the task and the last are in force now.
    while len(new) > 2 and sum(len(one) + 2 for one in new) > room:
        del new[len(new) // 2]
    return new


def _failure(what: str, call: Action) -> str:
    error = (call.detail or "").partition("\n")[0]
    return f"{what}: {quoted_error(error)}" if error else f"{what}."


def quoted_error(error: str) -> str:
    """Quote an error with no marks of ours. What follows its first sentence is often advice, such as to use force."""
    first = re.split(r";|(?<=\w[a-z])[.!] ", re.sub(r"^E\s+", "", error))[0]
    return json.dumps(unmarked(first, 110), ensure_ascii=False)


def unmarked(text: str, limit: int) -> str:
    return re.sub("[`“”＂｀]", "'", inert(text, limit))


def _listed(label: str, items: Sequence[str], room: int, joint: str = "; ") -> str:
    kept: list[str] = []
    for item in items:
        if sum(map(len, kept)) + len(text := inert(item, 220).rstrip(".")) > room and kept:
            break
        kept.append(text)
    more = f" (and {len(items) - len(kept)} more)" if len(kept) < len(items) else ""
    return f"{label}: {joint.join(kept)}{more}." if kept else ""
