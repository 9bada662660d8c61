"""Sums a session up in a few fields, or hands it over whole within a fixed size."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from mempalace_mcp.clients import CLIENTS
from mempalace_mcp.derive import calls, commands
from mempalace_mcp.derive.speech import forms, gists
from mempalace_mcp.models import plain
from mempalace_mcp.store import actions
from mempalace_mcp.store.actions import Action
from mempalace_mcp.text import times
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.work.story import Story
from mempalace_mcp.work_models import Commit, Failure, Session, Sessions

MAX_CHARACTERS = 4000
_OUTCOME = 200
_SHORT_HASH = 10
# The id goes into a command line, so no resume command is given for one with characters special to a shell.
_PLAIN_ID = re.compile(r"\w[\w.-]*", re.ASCII)


def summary(story: Story, now: datetime, wing: str | None = None, most: int = 5) -> Session:
    """Return the session as a list shows it, with at most `most` of its commits, files and to-dos."""
    return Session(
        session_id=story.session.key,
        client=story.session.client,
        branch=story.branch,
        date=times.day(story.ended_at),
        title=story.title,
        outcome=story.outcome(_OUTCOME),
        commits=tuple(map(commit, story.commits[-most:])),
        files=tuple(story.files[:most]),
        open=_first(story.open, most),
        wing=wing,
        running=story.is_running(now),
        more_files=max(0, len(story.files) - most),
        more_commits=max(0, len(story.commits) - most),
    )


def commit(made: Action) -> Commit:
    return Commit((made.name or "")[:_SHORT_HASH], made.text, made.detail or "made")


def whole(story: Story, now: datetime, wing: str) -> Session:
    """Return all that another agent needs in order to carry on. Every part shrinks until the reply fits."""
    size = 2.5
    while True:
        found = _at_size(story, now, wing, size)
        if len(json.dumps(plain(Sessions((found,))), ensure_ascii=False)) <= MAX_CHARACTERS or size < 0.02:
            return found
        size *= 0.88


def resume(story: Story) -> str | None:
    client, key = CLIENTS.get(story.session.client or ""), story.session.key
    return f"{client.program} {client.resume} {key}" if client and client.resume and _PLAIN_ID.fullmatch(key) else None


def failures(story: Story) -> Iterator[Failure]:
    """Yield each distinct error, latest first."""
    passed: set[str] = set()
    seen: set[str] = set()
    for one in reversed(story.did(actions.COMMAND, actions.FAILURE)):
        steps = commands.steps(one.text)
        aims = {commands.purpose(step) or step for step in steps}
        if one.kind == actions.COMMAND:
            passed |= aims if one.judged.outcome == calls.PASSED else set()
        elif (error := (one.detail or "").partition("\n")[0]) and error not in seen:
            seen.add(error)
            if not all(map(commands.only_looks, steps)):
                yield Failure(one.text, error, aims <= passed)


def _at_size(story: Story, now: datetime, wing: str, size: float) -> Session:
    def room(share: int, least: int = 40) -> int:
        return max(least, int(share * size))

    talk, brief = story.talk, summary(story, now, wing, room(8, 1))
    failed = sorted(failures(story), key=lambda one: one.resolved)[: room(3, 1)]
    compacted = talk.of_form(forms.SUMMARY)[-1:]
    return replace(
        brief,
        outcome=story.outcome(min(_OUTCOME, room(_OUTCOME))),
        commits=tuple(replace(one, subject=shorten(one.subject, room(150))) for one in brief.commits),
        files=tuple(path if len(path) <= room(300) else "…" + path[-room(300) :] for path in brief.files),
        open=tuple(shorten(one, room(200)) for one in _first(story.open, room(16, 2))),
        requests=tuple(_requests(story, room(7, 2), room(260))),
        plan=_outline(talk.text(story.plan), room(700)) if story.plan else None,
        summary=next((gists.opening(gists.plain(talk.text(one)), room(350)) for one in compacted), None),
        failures=tuple(Failure(shorten(f.command, room(90)), shorten(f.error, room(130)), f.resolved) for f in failed),
        last_answer=gists.both_ends(talk.whole_text(story.last_turn), room(1100)) if story.last_turn else None,
        resume=resume(story),
    )


def _requests(story: Story, most: int, limit: int) -> Iterator[str]:
    """Yield the request that set the task and the last ones, and of those between, the ones that say most."""
    talk, every = story.talk, story.talk.typed
    ends = [one for one in (story.task, *every[:-3:-1]) if one]
    telling = sorted(every[-200:], key=lambda one: -len(gists.subject(talk.text(one))))
    chosen, skipped = list(dict.fromkeys(one.key for one in (*ends, *telling)))[:most], 0
    for one in every:
        if one.key not in chosen:
            skipped += 1
            continue
        text = gists.both_ends(" ".join(talk.text(one).split()), limit * (2 if one in ends else 1))
        yield f"({skipped} left out) {text}" if skipped else text
        skipped = 0


def _outline(plan: str, limit: int) -> str:
    """Return a plan whole if it fits, and otherwise its opening and its later headings."""
    if len(plan) <= limit:
        return plan
    opening = gists.opening(gists.plain(plan), limit // 2)
    later = (one.strip("* ") for one in re.findall(r"^#{2,4} +(.+)", plan, re.MULTILINE))
    headings = "; ".join(one for one in later if one not in opening)
    return shorten(f"{opening} Then: {headings}", limit) if headings else gists.opening(gists.plain(plan), limit)


def _first(items: list[str], most: int) -> tuple[str, ...]:
    return tuple(items) if len(items) <= most + 1 else (*items[:most], f"(and {len(items) - most} more)")
