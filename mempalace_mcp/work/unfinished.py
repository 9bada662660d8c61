"""Says what a session left unfinished. It goes by facts and reads no wording, so it works in any language."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise

from mempalace_mcp import git
from mempalace_mcp.derive import calls, ecosystems
from mempalace_mcp.derive.speech import forms
from mempalace_mcp.git.state import State
from mempalace_mcp.store import actions, messages
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import times
from mempalace_mcp.work import listing
from mempalace_mcp.work.story import Story

# Work that left nothing in the tree is abandoned once two sessions have done other work, or one after this long.
# Edits that are still in the tree are told to twice as many sessions.
_LAPSES, _PASSED_OVER = timedelta(days=14), 2
# Agents often move on and leave a list unticked. It is believed for this many more requests and commits.
_STEPS_PAST_A_LIST = 2
_STEP = re.compile(r"^(?:#{2,4} +(?:\S{1,12} ?)?\d+|\d+[.)、]|[-*] \[[ xX]\])", re.MULTILINE)
_FILE = re.compile(r"(?<![\w.-])[\w-]{2,80}(?:\.[\w-]{1,20}){0,3}\.[a-z]{1,5}(?![\w(])", re.ASCII)
_LONGEST_PLAN, _MOST_LATER = 50_000, 100


@dataclass(frozen=True)
class Left:
    """Holds what is unfinished. It is false if nothing is."""

    # The last request has no final answer.
    is_cut_off: bool = False
    # What ended the last turn: "a usage limit" or "an API error".
    stopped_by: str = ""
    todos: tuple[str, ...] = ()
    # The first line of each step of the plan that no edit has reached.
    steps: tuple[str, ...] = ()
    # A check whose last run failed.
    check: Action | None = None
    # "commit" or "push", and the command that did not get it done.
    refused: tuple[str, Action] | None = None
    uncommitted: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return any(vars(self).values())

    @property
    def refusal(self) -> str:
        """Say what became of the commit or push. An agent must not simply try again what the user turned down."""
        is_theirs = self.refused and self.refused[1].status == calls.REFUSED
        return "was turned down by the user" if is_theirs else "did not go through"


def at_end(db: Connection, story: Story) -> Left:
    """Return what was unfinished when the session last spoke, by its own record. Only git knows what is uncommitted."""
    is_cut_off, stopped_by = _ending(db, story)
    return Left(is_cut_off, stopped_by, _todos(story), tuple(_steps(story)), _failed_check(story), _refused(story))


def still(db: Connection, story: Story, repository: State, now: datetime) -> Left:
    """Return what is unfinished now, which leaves out what has since been done, taken over or abandoned."""
    left, ended, here = at_end(db, story), times.moment(story.ended_at), repository.of(story.tree)
    if not left and (not story.files or here.uncommitted.isdisjoint(story.files)):
        return left
    later = _later_sessions(db, story)
    taken_over = {path for one in later for path in one.files}
    edited = {one.text: times.moment(one.at) for one in story.did(actions.EDIT) if one.text not in taken_over}
    dirty = [path for path in story.files if path in edited and path in here.uncommitted]
    # A change that is there after a later commit of the file is somebody else's.
    uncommitted = tuple(path for path in dirty if not here.has_commit(None, edited[path], [path]))
    same_branch = [one for one in later if _follows(one, story)]
    if left.refused:
        is_due = here.has_unpushed(story.branch) if left.refused[0] == "push" else bool(here.uncommitted)
        is_made = left.refused[0] == "commit" and here.has_commit(story.branch, times.moment(left.refused[1].at))
        left = replace(left, refused=left.refused if is_due and not is_made else None)
    ran = (one for other in same_branch for one in other.did(actions.COMMAND))
    if left.check and any(_jobs(one) & _jobs(left.check) for one in ran):
        left = replace(left, check=None)
    working = [one for one in same_branch if one.files or one.commits]
    if story.files:
        is_taken_up = any(not set(story.files).isdisjoint(one.files) for one in working)
        # With all of its edits committed, nothing shows whether later work was the rest of it or not.
        is_taken_up |= not uncommitted and (bool(working and story.commits) or _is_settled(story, here))
    else:
        is_taken_up = bool(working if left.steps or left.todos else same_branch)
    is_taken_up |= any(one.continued == story.session.key and one.is_real for one in later)
    is_abandoned = len(working) >= _PASSED_OVER or (later and now - ended > _LAPSES) or here.lacks(story.branch)
    if is_taken_up or (is_abandoned and not uncommitted):
        left = Left(refused=left.refused if now - ended <= _LAPSES and not working else None)
    return replace(left, uncommitted=uncommitted) if len(working) <= _PASSED_OVER * 2 else Left()


def _follows(later: Story, story: Story) -> bool:
    """Say whether a later session worked on the same branch. What is begun after work on the trunk sets out from it."""
    if story.branch is None or later.branch in (None, story.branch):
        return True
    return story.branch in git.TRUNKS and all(one.at > story.ended_at for one in later.talk.messages[:1])


def _is_settled(story: Story, here: State) -> bool:
    """Say whether a session's files, none of which is uncommitted, were committed or merged after it, or put back."""
    # A commit that it made on the way settles nothing, even if it was cut off before it could speak again.
    own = [times.moment(one.at) + timedelta(seconds=1) for one in story.commits if one.detail != actions.LATER]
    # What was begun on the trunk is often committed on a new branch, which is then checked out.
    places = [story.branch, None] if story.branch in git.TRUNKS else [story.branch]
    if any(here.has_commit(one, max([times.moment(story.ended_at), *own]), story.files) for one in places):
        return True
    if story.commits and here.has_merged(story.branch):
        return True
    # Edits that were made in another clone, or on another branch, cannot be seen from here.
    is_in_sight = story.tree == here.tree and story.branch == git.branch(here.tree) and here.tracks(story.files)
    begun = times.moment(story.did(actions.EDIT)[0].at)
    return is_in_sight and not story.commits and not here.has_commit(story.branch, begun, story.files)


def _later_sessions(db: Connection, story: Story) -> list[Story]:
    found = listing.newest(db, listing.Filter(story.session.wing, since=story.ended_at))
    return [Story(db, one) for one in found if one.id != story.session.id][-_MOST_LATER:]


def _ending(db: Connection, story: Story) -> tuple[bool, str]:
    """Say whether the last turn was cut off, and by what, if the client said."""
    latest = "m.session = ? AND NOT m.undone ORDER BY m.position DESC LIMIT 20"
    said = (one.message for one in messages.select(db, latest, [story.session.id]))
    kept = (one for one in said if not one.taken_back and one.form not in (forms.SUMMARY, forms.COMMIT))
    last = next(kept, None)
    if last and last.role == "human" and not last.purged and not _set_work_going(story, last.at):
        last = next(kept, last)
    if last is None or last.purged:
        return False, ""
    stops = [one.text for one in story.did(actions.STOP) if one.at >= last.at]
    if stops or last.role == "human" or (last.form == forms.PLAN and last.approved):
        return True, stops[-1] if stops else ""
    # A turn that got as far as committing its edits lacks only its closing words.
    done = story.did(actions.EDIT, actions.COMMIT)[-1:]
    asked = max((one.at for one in story.talk.requests), default="")
    return not (last.final or (done and done[0].kind == actions.COMMIT and done[0].at > asked)), ""


def _set_work_going(story: Story, at: str) -> bool:
    """Say whether a message named anything or led to anything, as a parting "thanks" does not."""
    did = story.did(actions.EDIT, *actions.CALLS)
    return any(one.at >= at for one in story.talk.messages[-1:]) or any(one.at >= at for one in did[-1:])


def _todos(story: Story) -> tuple[str, ...]:
    listed = story.did(actions.TODOS) if story.open else []
    return tuple(story.open) if listed and not _has_moved_on(story, listed[-1].at) else ()


def _has_moved_on(story: Story, since: str) -> bool:
    steps = [one.at for one in story.talk.requests] + [one.at for one in story.commits]
    return sum(at > since for at in steps) > _STEPS_PAST_A_LIST


def _steps(story: Story) -> Iterator[str]:
    """Yield the steps that come after the last one whose files were edited. A to-do list knows better."""
    if not (plan := story.plan) or any(one.at >= plan.at for one in story.did(actions.TODOS)):
        return
    if _has_moved_on(story, plan.at):
        return
    text = story.talk.whole_text(plan)[:_LONGEST_PLAN]
    marks = list(_STEP.finditer(text))
    starts = [one.start() for one in marks if one[0][0] == "#"] or [one.start() for one in marks] or [0]
    steps = [text[start:end].partition("\n## ")[0] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    edited = {one.text.rpartition("/")[2] for one in story.did(actions.EDIT) if one.at >= plan.at}
    named = [set(_FILE.findall(step)) for step in steps]
    reached = max((place for place, files in enumerate(named, 1) if files & edited), default=0)
    # Once work has begun, only a file that it has not touched shows that some is left.
    if not edited or (reached and any(named[reached:])):
        firsts = (step.partition("\n")[0] for step in steps[reached:])
        yield from (first.lstrip("#-* ").removeprefix("[ ] ") for first in firsts if "[x]" not in first[:6].lower())


def _jobs(command: Action) -> set[str | None]:
    return {run.job for run in ecosystems.runs(command.text) if run.is_check}


def _failed_check(story: Story) -> Action | None:
    """Return a check that failed after the last commit, and whose job was not run again."""
    since, tried = max((one.at for one in story.did(actions.COMMIT)), default=""), set[str | None]()
    failed = story.files and any(one.at > since for one in story.did(actions.FAILURE))
    for one in reversed(story.did(actions.COMMAND, actions.FAILURE)) if failed else ():
        if one.at <= since:
            break
        if one.kind == actions.FAILURE and (jobs := _jobs(one)) and not jobs & tried and not _git_steps(one):
            return one
        tried |= _jobs(one)
    return None


def _refused(story: Story) -> tuple[str, Action] | None:
    made = max((one.at for one in story.did(actions.COMMIT)), default="")
    tries = (one for one in reversed(story.did(*calls.KINDS)) if "git" in one.text and _git_steps(one))
    if not (last := next(tries, None)) or not (last.kind == actions.FAILURE or last.status == calls.REFUSED):
        return None
    wanted = _git_steps(last)
    if "commit" in wanted and made < last.at:
        return "commit", last
    return ("push", last) if "push" in wanted else None


def _git_steps(command: Action) -> set[str]:
    """Return which of `git commit` and `git push` a line runs."""
    given = (["", *run.arguments] for run in ecosystems.runs(command.text) if run.program == "git")
    verbs = ([word for last, word in pairwise(one) if word[:1] != "-" and last not in ("-C", "-c")] for one in given)
    return {one[0] for one in verbs if one} & {"commit", "push"}
