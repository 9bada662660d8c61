"""Works out what one session was about and how it ended, from its speech and its actions."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from datetime import datetime, timedelta
from functools import cached_property

from mempalace_mcp.derive import commands
from mempalace_mcp.derive.speech import constraints, forms, gists
from mempalace_mcp.store import actions
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.sessions import SessionRow
from mempalace_mcp.text import times
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.text.words import stems
from mempalace_mcp.work import continuation, todos
from mempalace_mcp.work.talk import Message, Talk

MAX_TITLE = 120
# A title that has to join a request and its outcome may be longer.
LONGEST_TITLE = 220
_OPENING_REQUESTS, _READ = 6, 2000
_SUBSTANTIAL, _LONGEST_RESULT = 60, 160
_MOST = 0.6
# A short talk has at most three requests. A commit subject with four telling words can be a title by itself.
_SHORT_TALK, _OWN_WORDS = 3, 4
_NAME_WORDS = 2
# The output of these commands names commits that were written earlier, and perhaps by someone else.
_REPLAYS = re.compile(r"\A(?!.*\bgit commit\b.* -\w*[mF]).*\bgit (?:rebase|cherry-pick|merge|commit)\b", re.DOTALL)
_IS_MINOR = re.compile(
    r"(?i)(?:docs?|tests?|style|chore|ci)\b|.*\b(?:docs|readme|comments?|typo|lint\w*|\w*fmt|tests?)\b"
)
# A feature commit counts three times as much as a docs or test commit.
_MAJOR = 3
_SETS_A_ROLE = re.compile(r"(?i)\A\W*(?:you are|your (?:task|job) is)\b|heartbeat")
_STEPS_PAST_A_LIST = 2
# A window that was closed by force reports no end.
_STILL_RUNNING = timedelta(minutes=30)


class Story:
    """Reads one session. Nothing here is stored, so whatever is hidden, undone or purged is gone from it at once."""

    def __init__(self, db: Connection, session: SessionRow) -> None:
        self._db, self.session, self.talk = db, session, Talk(db, session.id)

    def did(self, *kinds: str) -> list[Action]:
        return actions.of(self._db, self.session.id, *kinds)

    @cached_property
    def is_real(self) -> bool:
        """Say whether it did any work. One in which a script only had the agent write some text does not count."""
        if self.files or self.commits or self.plan or self.todos:
            return True
        if self._continued and (self.last_turn or self.did(*actions.CALLS)):
            return True
        asked = self.talk.requests or self.talk.of_form(forms.PASTED)
        is_machinery = asked and not self.talk.was_typed and _SETS_A_ROLE.search(self.talk.text(asked[0])[:200])
        return bool(asked and not is_machinery and (self.last_turn or self.did(actions.COMMAND, actions.FAILURE)))

    @cached_property
    def _continued(self) -> str | None:
        """Return the id of the session that `continue` started it on."""
        return continuation.named_by(self._db, self.session)

    @cached_property
    def _titles(self) -> list[Action]:
        """Return the client's titles. One made from the prompt of `continue` gives way to the first session's."""
        given = self.did(actions.TITLE)
        if not self._continued or (given and given[-1].detail == actions.CHOSEN):
            return given
        first = Story(self._db, continuation.chain(self._db, self.session)[0])
        return [] if first._continued else [Action("", actions.TITLE, "", first.heading, actions.CHOSEN)]

    @cached_property
    def ended_at(self) -> str:
        said = [one.at for one in self.talk.messages if one.form != forms.COMMIT]
        return max([*said[-1:], *(one.at for one in self._edits[-1:])], default=self.session.active_at)

    def is_running(self, now: datetime) -> bool:
        """Say whether it seems to be open in a window. Only a session that our hook saw start can be known to be."""
        seen = "SELECT 1 FROM cursors WHERE json_extract(state, '$.state.session') = ?"
        is_recent = not self.session.ended and self.session.active_at > times.stamp(now - _STILL_RUNNING)
        return is_recent and self._db.execute(seen, [self.session.key]).fetchone() is not None

    @cached_property
    def place(self) -> Action | None:
        return next(reversed(self.did(actions.BRANCH)), None)

    @property
    def branch(self) -> str | None:
        return (self.place and self.place.text) or None

    @property
    def tree(self) -> str | None:
        return self.place.detail if self.place else None

    @cached_property
    def commits(self) -> list[Action]:
        """Return its commits, oldest first. An amended or rebased one counts once, under its latest hash."""
        return list({one.text: one for one in self.did(actions.COMMIT)}.values())

    @cached_property
    def files(self) -> list[str]:
        """Return the files that it edited, the most edited first."""
        return [path for path, _ in Counter(one.text for one in self._edits).most_common()]

    @cached_property
    def kept_files(self) -> list[str]:
        """Return the files that it edited, less those that it then removed."""
        edited_at = {one.text: one.at for one in self._edits}
        ran = (one for one in self.did(actions.COMMAND) if "rm " in one.text)
        gone = [(f"{path}/", one.at) for one in ran for path in commands.removed(one.text)]
        return [
            path
            for path in self.files
            if not any(f"{path}/".startswith(start) and at >= edited_at[path] for start, at in gone)
        ]

    @cached_property
    def _edits(self) -> list[Action]:
        return self.did(actions.EDIT)

    @property
    def is_all_committed(self) -> bool:
        return bool(self.commits) and all(one.at <= self.did(actions.COMMIT)[-1].at for one in self._edits[-1:])

    @cached_property
    def todos(self) -> list[todos.Item]:
        return todos.of(self._db, self.session.id)

    @property
    def open(self) -> list[str]:
        return [item.text for item in self.todos if not item.done]

    @cached_property
    def plan(self) -> Message | None:
        """Return the last plan that was approved, or else the last one written."""
        return max(reversed(self.talk.of_form(forms.PLAN)), key=lambda plan: plan.is_approved, default=None)

    @cached_property
    def last_turn(self) -> Message | None:
        return next((one.turns[-1] for one in reversed(self.talk.exchanges) if one.turns), None)

    @cached_property
    def task(self) -> Message | None:
        """Return the first request that names a subject, or else the most telling of the first few."""
        opening = self.talk.requests[:_OPENING_REQUESTS]
        return max(opening, key=lambda one: min(self._tells(one), gists.TELLING_WORDS), default=None)

    @cached_property
    def last_task(self) -> Message | None:
        """Return the latest request that names a subject."""
        latest = reversed(self.talk.requests[-_OPENING_REQUESTS:])
        return next((one for one in latest if self._tells(one) >= gists.TELLING_WORDS), None)

    @property
    def has_subject(self) -> bool:
        """Say whether it was more than a greeting or a routine errand."""
        return bool(self.files or self.commits or self.plan or self.open or (self.task and self._tells(self.task) > 1))

    @property
    def has_clear_title(self) -> bool:
        """Say whether its title tells what was done. A feature's bare name does not."""
        title = self._clear_title or ""
        return len(gists.subject(title)) > 1 and len(title.split()) > _NAME_WORDS

    @cached_property
    def has_fresh_todos(self) -> bool:
        """Say whether its list has open items that can be believed. Agents often move on, and leave a list unticked."""
        listed = [one.at for one in self.did(actions.TODOS)] if self.open else []
        steps = [one.at for one in self.talk.requests] + [one.at for one in self.commits]
        return bool(listed) and sum(at > listed[-1] for at in steps) <= _STEPS_PAST_A_LIST

    @property
    def is_unfinished(self) -> bool:
        return self.has_fresh_todos or bool(self.last_turn and constraints.leaves_work(self.talk.text(self.last_turn)))

    @cached_property
    def heading(self) -> str:
        """Return its title, for a place that goes on to list its files."""
        return shorten(self._clear_title or self._rough_title(), LONGEST_TITLE).rstrip(".")

    @cached_property
    def title(self) -> str:
        if self._clear_title or " → " in self.heading or not self.files:
            return self.heading
        names = list(dict.fromkeys(shorten(path.rpartition("/")[2], 50) for path in self.files))
        return f"{self.heading} (edited {', '.join(names[:2])})"

    @cached_property
    def _clear_title(self) -> str | None:
        """Return a title that says what was done, or None if the session offers none."""
        if (given := self._titles) and not self._was_rewound(given[-1]):
            return given[-1].text
        if self.plan and (heading := gists.heading(self.talk.text(self.plan))):
            return heading
        request = gists.ask(self.talk.text(self.task), MAX_TITLE) if self.task else None
        is_order, is_long = bool(request and gists.is_an_order(request)), len(self.talk.requests) > _SHORT_TALK
        done = self._main_commits or self.result or ""
        words = len(gists.subject(done))
        # An agent words its commits with care, and a person in haste often does not.
        is_careful = not is_long and words > 1 and any(one.text == done and not one.detail for one in self.commits)
        if (is_careful or words >= _OWN_WORDS) and not (is_long and is_order and _differ(request or "", done)):
            return done
        if request and done and _differ(request, done):
            # A long talk drifts from its request, and a terse commit says little, so the title gives both.
            return f"{request.rstrip('.')} → {done}"
        return done if words >= gists.TELLING_WORDS or (request and words > 1) else request if is_order else None

    def _was_rewound(self, title: Action) -> bool:
        """Say whether the client made a title from a request that was then taken back."""
        if title.detail == actions.CHOSEN or not (rewound := self.talk.of_form(forms.TAKEN_BACK)):
            return False
        words = stems(" ".join(gists.subject(title.text)))
        gone, kept = (
            words & stems(" ".join(self.talk.text(one)[:_READ] for one in said[:_OPENING_REQUESTS]))
            for said in ([one for one in rewound if one.by_person], self.talk.requests)
        )
        return len(gone) > len(kept)

    @cached_property
    def _main_commits(self) -> str | None:
        """Return the subject of the commit that took most of its edits, and of the next if that is nearly as large."""
        moments, sizes, taken = [one.at for one in self._edits], Counter[str](), 0
        replayed = (
            {one.at for one in self.did(actions.COMMAND, actions.FAILURE) if _REPLAYS.search(one.text)}
            if self.commits
            else ()
        )
        for commit in self.did(actions.COMMIT):
            size, taken = bisect_right(moments, commit.at) - taken, bisect_right(moments, commit.at)
            is_own = commit.at not in replayed and not commit.text.startswith("Merge ")
            if is_own and gists.subject(commit.text) and (size or commit.detail != actions.LATER):
                sizes[commit.text] += (1 + size) * (1 if _IS_MINOR.match(commit.text) else _MAJOR)
        ranked = sizes.most_common(2)
        both = "; ".join(text for text, size in ranked if size * 2 >= ranked[0][1])
        return both if len(both) <= MAX_TITLE else ranked[0][0]

    @cached_property
    def result(self) -> str | None:
        """Return the agent's own words for what it changed, if one exchange holds most of its edits."""
        exchanges = [one for one in self.talk.exchanges if one.turns]
        ends = [one.turns[-1].at for one in exchanges]
        for place, edits in Counter(bisect_left(ends, edit.at) for edit in self._edits).most_common(1):
            if place < len(ends) and edits > len(self._edits) * _MOST:
                return gists.result(self.talk.text(exchanges[place].turns[-1]), _LONGEST_RESULT)
        return None

    def _rough_title(self) -> str:
        """Return the start of the request, with a commit or a sentence of the answer to say what came of it."""
        whole = self.talk.text(self.task) if self.task else ""
        asked = gists.request(whole)
        if (clear := gists.ask(whole, MAX_TITLE)) and len(asked) > LONGEST_TITLE:
            asked = clear
        tells = len(gists.subject(asked[:MAX_TITLE])) >= gists.TELLING_WORDS
        ending = self.talk.text(self.conclusion) if self.conclusion and not tells else ""
        done = self._main_commits or self.result or gists.statement(ending, _LONGEST_RESULT) or ""
        room = max(MAX_TITLE // 2, LONGEST_TITLE - len(done) - 3) if tells else MAX_TITLE // 2
        return " → ".join(filter(None, [gists.opening(asked, room).rstrip("."), done])) or "No request is on record"

    @cached_property
    def conclusion(self) -> Message | None:
        """Return the last final answer that says something."""
        finals = (one.turns[-1] for one in reversed(self.talk.exchanges[-_OPENING_REQUESTS:]) if one.turns)
        answers = [one for one in finals if not gists.is_narration(self.talk.text(one))]
        return max(answers, key=lambda one: len(self.talk.text(one)) >= _SUBSTANTIAL, default=None)

    def outcome(self, limit: int) -> str:
        whole = self.talk.text(self.conclusion) if self.conclusion else ""
        said = gists.result(whole, limit) or gists.answer(whole, limit)
        return "" if gists.gives_orders(said) else said

    def _tells(self, request: Message) -> int:
        said = gists.request(self.talk.text(request))[:MAX_TITLE]
        return 0 if _SETS_A_ROLE.match(said) else len(gists.subject(said))


def _differ(request: str, done: str) -> bool:
    asked = stems(" ".join(gists.subject(request)))
    return len(asked & stems(done)) * 2 < len(asked)
