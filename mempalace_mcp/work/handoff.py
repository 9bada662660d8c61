"""Sums a session up in a few fields, or hands it over whole within a fixed size.

Nothing here guesses from wording which sentence matters. Messages stay whole while they fit, and the longest give way.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from mempalace_mcp import git, projects
from mempalace_mcp.clients import CLIENTS
from mempalace_mcp.derive import calls, commands
from mempalace_mcp.derive.speech import forms
from mempalace_mcp.git.state import State
from mempalace_mcp.models import plain
from mempalace_mcp.store import actions, wings
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import times
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.work import continuation, handoff_text, transcript, unfinished
from mempalace_mcp.work.story import Story
from mempalace_mcp.work.transcript import ANSWER, APPROVED_PLAN, NARRATION, QUESTION, SCRIPTED, TYPED, Part
from mempalace_mcp.work_models import Aside, Commit, Failure, Handoff, Session, Sessions

# A tool's reply has at most so many characters, and the file that `continue` writes so many bytes. Every client's
# tool for reading a file returns that much at once.
MAX_CHARACTERS, MAX_BYTES = 4000, 18_000
_OUTCOME = 200
_SHORT_HASH = 10
# The id goes into a command line, so no resume command is given for one with characters special to a shell.
_PLAIN_ID = re.compile(r"\w[\w.-]*", re.ASCII)
_CODE = re.compile(r"^[ \t]*+```.*\n(?:(?![ \t]*+```).*\n)*+[ \t]*+```", re.MULTILINE)
_TICKED = re.compile(r"^[ \t]*+[-*] \[[xX]\].*\n?", re.MULTILINE)
_BEFORE_A_HEADING, _BEFORE_AN_ITEM = re.compile(r"\n(?=#{1,6} )"), re.compile(r"\n(?=\d+[.)、]|[-*] )")
_LATEST_CALLS = 60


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


def whole(db: Connection, story: Story, now: datetime, folder: str | None, for_a_file: bool) -> Handoff:
    """Return all that another agent needs in order to carry on, as large as its limit allows."""
    full = _unabridged(db, story, now, folder)

    def is_too_long(one: Handoff) -> bool:
        if for_a_file:
            return len(handoff_text.markdown(one).encode()) >= MAX_BYTES
        return len(json.dumps(plain(Sessions((one,))), ensure_ascii=False)) > MAX_CHARACTERS

    if not is_too_long(full):
        return full
    name = f" {story.session.key}" if _PLAIN_ID.fullmatch(story.session.key) else " ID"
    more = "" if for_a_file else f"`mempalace continue{name} --print` gives more, and "
    full = replace(full, rest=f"Text was cut at each …: {more}`mempalace session{name} --full` prints every message.")
    sizes = range(1, MAX_BYTES // 10)
    past = bisect_left(sizes, True, key=lambda size: is_too_long(_at_size(full, size)))
    return _at_size(full, sizes[max(past - 1, 0)])


def _unabridged(db: Connection, story: Story, now: datetime, folder: str | None) -> Handoff:
    tree = str(top) if folder and (top := projects.top_of(Path(folder))) else None
    chain = continuation.chain(db, story.session)
    stories, said = [*(Story(db, one) for one in chain[:-1]), story], transcript.parts(db, chain)
    left = unfinished.at_end(db, story)
    own = TYPED if any(one.kind == TYPED for one in said) else SCRIPTED
    last = max((n for n, one in enumerate(said) if one.kind in (TYPED, SCRIPTED, forms.RELAYED)), default=-1)
    spoken = [one for one in said if one.kind in (ANSWER, NARRATION)]
    plan = _latest(said, APPROVED_PLAN, forms.PLAN)
    listing = next((one for one in reversed(stories) if one.todos), story)
    planning = next((one for one in reversed(stories) if one.plan), story)
    files = list(dict.fromkeys(path for one in reversed(stories) for path in one.files))
    # A session that carries on a plan or a list without writing its own leaves them as they were, for all we know.
    steps = left.steps if planning is story else () if story.files else unfinished.at_end(db, planning).steps
    failed = {one.command: one for each in stories for one in reversed(list(failures(each)))}
    latest = list(failed.values())[::-1]
    return replace(
        Handoff(**vars(summary(story, now, wings.by_id(db, story.session.wing).name))),
        commits=tuple(commit(made) for one in stories for made in one.commits),
        more_commits=0,
        files=tuple(files),
        more_files=0,
        open=tuple(listing.open),
        requests=tuple(one.text for one in said if one.kind == own),
        plan=plan.text if plan else None,
        summary=compacted.text if (compacted := _latest(said, forms.SUMMARY)) else None,
        failures=tuple(sorted(latest, key=lambda one: one.resolved)),
        last_answer=spoken[-1].text if spoken else None,
        resume=resume(story),
        scripted=own == SCRIPTED and any(one.kind == own for one in said),
        asides=tuple(_asides(said, own, last)),
        plan_approved=bool(plan and plan.kind == APPROVED_PLAN),
        steps_left=steps,
        done=tuple(item.text for item in listing.todos if item.done),
        stopped=tuple(_stopped(left)),
        cut_off=left.is_cut_off,
        last_steps=tuple(_last_steps(stories, said[max(last, 0) :])) if left.is_cut_off else (),
        folder=folder,
        checked_out=git.branch(tree),
        uncommitted=tuple(sorted(State(tree).uncommitted, key=lambda path: (path not in files, path))),
        continues=tuple(one.key for one in chain[:-1]),
    )


def _latest(said: Sequence[Part], *kinds: str) -> Part | None:
    return next((one for one in reversed(said) if one.kind in kinds), None)


def _asides(said: Sequence[Part], own: str, last: int) -> Iterator[Aside]:
    """Yield what a request cannot be read without: what came with it, and the agent's words that it replies to."""
    count, reply = 0, None
    for place, one in enumerate(said):
        if one.kind in (ANSWER, NARRATION):
            reply = one.text if place < last else None
        elif one.kind in (TYPED, SCRIPTED, QUESTION, forms.PASTED, forms.RELAYED):
            yield from [Aside(count, ANSWER, reply)] if reply else ()
            yield from [Aside(count, one.kind, one.text)] if one.kind != own else ()
            count, reply = count + (one.kind == own), None


def _stopped(left: unfinished.Left) -> Iterator[str]:
    if left.is_cut_off:
        yield f"The last request has no final answer{f': {left.stopped_by} stopped it' * bool(left.stopped_by)}."
    if left.check:
        yield f"The last run of this check failed: {_command(left.check.text, 200)}"
    if left.refused:
        verb, command = left.refused
        yield f"This {verb} {left.refusal}: {_command(command.text, 200)}"


def _last_steps(stories: Sequence[Story], turn: Sequence[Part]) -> Iterator[str]:
    """Yield what the agent said and did after the last request, in order."""
    since = turn[0].at if turn else ""
    did = [one for story in stories for one in story.did(actions.EDIT, *actions.CALLS) if one.at >= since]
    steps = [(one.at, f"Said: {one.text}") for one in turn if one.kind in (ANSWER, NARRATION)]
    # A call with a path or a pattern that went well only looked at something, which matters only at the very end.
    looks = {one for one in did[:-5] if one.kind == actions.TOOL and " " in one.text and not one.detail}
    steps += [(one.at, _deed(one)) for one in [one for one in did if one not in looks][-_LATEST_CALLS:]]
    ordered = [text for _, text in sorted(steps, key=lambda step: step[0])]
    yield from (text for text, before in zip(ordered, ["", *ordered], strict=False) if text != before)


def _deed(one: Action) -> str:
    if one.kind == actions.EDIT:
        return f"Edited {one.text}"
    outcome = (one.status or "no result") if calls.stated(one.status) == calls.ATTEMPT else one.judged.outcome
    is_plain = outcome == calls.UNKNOWN or (one.kind == actions.TOOL and outcome == calls.PASSED)
    error = (one.detail or "").partition("\n")[0] if outcome == calls.FAILED else ""
    ending = "" if is_plain else f" ({': '.join(filter(None, [outcome, shorten(error, 120)]))})"
    return f"{'Called' if one.kind == actions.TOOL else 'Ran'} {_command(one.text, 160)}{ending}"


def _command(text: str, limit: int) -> str:
    return shorten(re.sub(r"(?<![\\&|])\n+", "; ", text), limit)


def _at_size(full: Handoff, size: int) -> Handoff:
    """Give each part so many characters for each unit of size. The person's words get by far the most."""
    most, line = 1 + size // 8, max(40, min(300, size * 4))
    requests = _shared(full.requests, size * 80, max(60, min(300, size * 10)))
    failed = full.failures[: 1 + size // 30]
    return replace(
        full,
        title=shorten(full.title, line * 3),
        outcome="" if size < 10 else full.outcome,
        commits=tuple(replace(one, subject=shorten(one.subject, line)) for one in full.commits[-most:]),
        more_commits=len(full.commits[:-most]),
        files=tuple(_cut(path, line * 2) for path in full.files[: most * 2]),
        more_files=len(full.files[most * 2 :]),
        uncommitted=_first([_cut(path, line * 2) for path in full.uncommitted], most * 2),
        open=_first([shorten(one, line * 3) for one in full.open], most * 4),
        done=tuple(shorten(one, line) for one in full.done[len(full.done) - min(most - 1, len(full.done)) :]),
        steps_left=_first([shorten(one, line * 3) for one in full.steps_left], most * 4),
        requests=tuple(_with_gaps(requests)),
        asides=_fewer_asides(full.asides, sorted(requests), size),
        plan=full.plan and _plan_within(full.plan, full.steps_left, size * 45),
        summary=full.summary and _cut(full.summary, size * 20),
        failures=tuple(
            Failure(_command(one.command, line // 2), shorten(one.error, line), one.resolved) for one in failed
        ),
        last_answer=full.last_answer and _cut(full.last_answer, size * (8 if full.cut_off else 30)),
        last_steps=_latest_steps(full.last_steps, size * 25),
        stopped=tuple(shorten(one, line * 2) for one in full.stopped),
        continues=full.continues[-most:],
    )


def _shared(texts: Sequence[str], room: int, least: int) -> dict[int, str]:
    """Share room out, so that only the longest texts are cut. If each cannot have `least`, the middle ones go."""
    kept, used = list[int](), 0
    # The first set the task, and the last are in force now. Of the others, the short ones cost least and stay whole.
    outer = sorted(range(len(texts)), key=lambda n: min(n * 2, len(texts) - 1 - n))
    for place in outer[:4] + sorted(outer[4:], key=lambda n: len(texts[n]) > least):
        if (used := used + min(len(texts[place]), least) + 10) > room and kept[1:]:
            break
        kept.append(place)
    limit = bisect_left(range(room), True, key=lambda most: sum(min(len(texts[n]), most) for n in kept) > room)
    return {place: _cut(texts[place], max(limit, least)) for place in sorted(kept)}


def _with_gaps(kept: dict[int, str]) -> Iterator[str]:
    for (place, text), before in zip(kept.items(), [-1, *kept], strict=False):
        yield f"({place - before - 1} left out) {text}" if place - before > 1 else text


def _fewer_asides(asides: Sequence[Aside], requests: list[int], size: int) -> tuple[Aside, ...]:
    """Give the latest the most room, and as much to what came with the first request. `requests` are those kept."""
    rooms: dict[int, int] = {}
    for is_agents, share in ((True, 14), (False, 20)):
        places = [n for n, one in enumerate(asides) if (one.kind in (ANSWER, QUESTION)) == is_agents]
        rooms |= {place: size * share // rank for rank, place in enumerate(reversed(places), 1)}
        rooms |= {place: size * share for place in places[:1] if not is_agents and asides[place].after <= 1}
    # A short answer means nothing without its question.
    rooms |= {n: min(400, size * 10) for n, one in enumerate(asides) if one.kind == QUESTION and one.after in requests}
    return tuple(
        Aside(bisect_left(requests, one.after), one.kind, _cut(one.text, rooms[place]))
        for place, one in enumerate(asides)
        if rooms[place] >= 150
    )


def _plan_within(plan: str, left: Sequence[str], room: int) -> str:
    """Drop a long plan's code and the steps that are done, and then cut its longest steps."""
    if len(plan) <= room:
        return plan
    prose = _TICKED.sub("", _CODE.sub("…", plan))
    steps = _BEFORE_A_HEADING.split(prose) if "\n##" in prose else _BEFORE_AN_ITEM.split(prose)
    reached = next((n for n, step in enumerate(steps) if left and left[0] in step), 0)
    if reached > 1 and len(prose) > room * 2:
        steps[1:reached] = ["…"]
    return "\n".join(_with_gaps(_shared(steps, room, 80)))


def _latest_steps(steps: Sequence[str], room: int) -> tuple[str, ...]:
    """Keep the latest of what the agent said and of what it did, in half of the room each."""
    kept, used = list[str](), {True: 0, False: 0}
    for step in reversed(steps):
        if (left := room // 2 - used[is_speech := step.startswith("Said: ")]) >= 60:
            kept.append(_cut(step, left))
            used[is_speech] += len(kept[-1]) + 10
    return ("…",) * (len(kept) < len(steps)) + tuple(reversed(kept))


def _cut(text: str, limit: int) -> str:
    """Cut the middle out of a long text, between words where it has any."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit // 2], text[len(text) - max(limit // 2 - 3, 0) :]
    return " … ".join([re.sub(r"\s\S{0,20}$", "", head), re.sub(r"^\S{0,20}\s", "", tail)])


def _first(items: list[str], most: int) -> tuple[str, ...]:
    return tuple(items) if len(items) <= most + 1 else (*items[:most], f"(and {len(items) - most} more)")
