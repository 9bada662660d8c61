"""Works out what one session was about and how it ended, from its speech and its actions."""

import re
from bisect import bisect_right
from collections import Counter
from datetime import datetime, timedelta
from functools import cached_property

from mempalace_mcp.derive.speech import forms, gists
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
_OPENING_REQUESTS, _READ = 6, 2000
_SUBSTANTIAL = 60
# The output of these commands names commits that were written earlier, and perhaps by someone else.
_REPLAYS = re.compile(r"\A(?!.*\bgit commit\b.* -\w*[mF]).*\bgit (?:rebase|cherry-pick|merge|commit)\b", re.DOTALL)
_SETS_A_ROLE = re.compile(r"(?i)\A\W*(?:you are|your (?:task|job) is)\b|heartbeat")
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
        if self.continued and (self.last_turn or self.did(*actions.CALLS)):
            return True
        asked = self.talk.requests or self.talk.of_form(forms.PASTED)
        is_machinery = asked and not self.talk.was_typed and _SETS_A_ROLE.search(self.talk.text(asked[0])[:200])
        return bool(asked and not is_machinery and (self.last_turn or self.did(*actions.CALLS, actions.STOP)))

    @cached_property
    def continued(self) -> str | None:
        """Return the id of the session that `continue` started it on."""
        return continuation.named_by(self._db, self.session)

    @cached_property
    def _titles(self) -> list[Action]:
        """Return the client's titles. One made from the prompt of `continue` gives way to the first session's."""
        given = self.did(actions.TITLE)
        if not self.continued or (given and given[-1].detail == actions.CHOSEN):
            return given
        first = Story(self._db, continuation.chain(self._db, self.session)[0])
        return [] if first.continued else [Action("", actions.TITLE, "", first.heading, actions.CHOSEN)]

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
    def _edits(self) -> list[Action]:
        return self.did(actions.EDIT)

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

    def is_telling(self, request: Message) -> bool:
        """Say whether a request names a subject, as "yes" and "commit and push" do not."""
        return self._tells(request) >= gists.TELLING_WORDS

    @cached_property
    def heading(self) -> str:
        """Return its title, for a place that goes on to list its files."""
        asked = gists.request(self.asked(self.task)) if self.task else ""
        said = self._given_title or self._main_commit or asked or self.outcome(MAX_TITLE)
        return gists.opening(said, MAX_TITLE).rstrip(".") or "No request is on record"

    @cached_property
    def title(self) -> str:
        if not self.files or self._given_title or self._main_commit or (self.task and self.is_telling(self.task)):
            return self.heading
        names = list(dict.fromkeys(shorten(path.rpartition("/")[2], 50) for path in self.files))
        return f"{self.heading} (edited {', '.join(names[:2])})"

    @cached_property
    def _given_title(self) -> str | None:
        """Return the client's name for the session, or its plan's."""
        if (given := self._titles) and (given[-1].detail == actions.CHOSEN or self._is_sound(given[-1].text)):
            return given[-1].text
        return gists.heading(self.talk.text(self.plan)) if self.plan else None

    def _is_sound(self, title: str) -> bool:
        """Say whether the client's title is neither copied from a paste, nor made from a request that was rewound."""

        def read(said: list[Message]) -> str:
            return " ".join(word for one in said[:_OPENING_REQUESTS] for word in self.talk.text(one)[:_READ].split())

        if self._pastes and title[:30] in read(self._pastes) + read(self.talk.requests):
            return False
        rewound = read([one for one in self.talk.of_form(forms.TAKEN_BACK) if one.by_person])
        return not rewound or len(stems(title) & stems(rewound)) <= len(stems(title) & stems(read(self.talk.requests)))

    @cached_property
    def _main_commit(self) -> str | None:
        """Return the subject of the commit that took most of its edits."""
        moments, sizes, taken = [one.at for one in self._edits], Counter[str](), 0
        ran = self.did(actions.COMMAND, actions.FAILURE) if self.commits else ()
        replayed = {one.at for one in ran if _REPLAYS.search(one.text)}
        for commit in self.did(actions.COMMIT):
            size, taken = bisect_right(moments, commit.at) - taken, bisect_right(moments, commit.at)
            is_own = commit.at not in replayed and not commit.text.startswith("Merge ")
            if is_own and len(gists.subject(commit.text)) > 1 and (size or commit.detail != actions.LATER):
                sizes[commit.text] += 1 + size
        return max(sizes, key=sizes.__getitem__, default=None)

    @cached_property
    def conclusion(self) -> Message | None:
        """Return the last final answer that says something."""
        finals = (one.turns[-1] for one in reversed(self.talk.exchanges[-_OPENING_REQUESTS:]) if one.turns)
        answers = [one for one in finals if not gists.is_narration(self.talk.text(one))]
        return max(answers, key=lambda one: len(self.talk.text(one)) >= _SUBSTANTIAL, default=None)

    def outcome(self, limit: int) -> str:
        said = gists.answer(self.talk.text(self.conclusion), limit) if self.conclusion else ""
        return "" if gists.gives_orders(said) else said

    def _tells(self, request: Message) -> int:
        said = gists.request(self.asked(request))[:MAX_TITLE]
        return 0 if _SETS_A_ROLE.match(said) else len(gists.subject(said))

    def asked(self, request: Message) -> str:
        """Return a request on one line, without any lines of a log that have passed for typed ones."""
        has_paste = any(one.key == request.key for one in self.talk.of_form(forms.PASTED))
        return gists.plain(gists.typed(self.talk.text(request), self.talk.whole_text(request) if has_paste else None))

    @cached_property
    def _pastes(self) -> list[Message]:
        return self.talk.of_form(forms.PASTED) + self.talk.of_form(forms.INJECTED)
