"""Offers a new user their past conversations, and shows what the palace makes of the newest."""

import re
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from mempalace_mcp.cli import output, rules
from mempalace_mcp.cli.common import wait_for_index
from mempalace_mcp.cli.data import mine
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.ingest.backfill import order, queue, survey
from mempalace_mcp.ingest.backfill import state as queue_state
from mempalace_mcp.ingest.backfill.survey import Conversation, Place
from mempalace_mcp.models import Backfilling
from mempalace_mcp.store import jobs, wings
from mempalace_mcp.text.display import counted
from mempalace_mcp.work import linking
from mempalace_mcp.worker import link
from mempalace_mcp.worker.runner import Runner

if TYPE_CHECKING:
    from mempalace_mcp.ingest.runs import Mined
    from mempalace_mcp.palace import Palace

# What recurs shows only across many sessions, so the fewest are always filed first, and more while there is time.
_FEWEST, _MOST = 5, 60
# That is so many seconds of our own work, or on a busy machine so many by the clock.
_WORK, _PATIENCE = 15.0, 40.0
_SEARCH_WORDS, _SUGGESTED = 8, 3
_REVIEW = 'say "review my rules". It proposes rules from what you have typed, and you choose which to keep.'
_DELETION = (
    "Agents delete old transcripts (Claude Code after 30 days, unless you set cleanupPeriodDays), "
    "and what is gone cannot be filed later."
)


class FirstMinute:
    """Takes `install` from the survey of past conversations to the first briefing. `quiet` is for JSON output."""

    def __init__(self, context: typer.Context, palace: "Palace", roots: Sequence[Path], quiet: bool) -> None:
        self._command, self._palace, self._context = context, palace, palace._context
        self._roots, self._quiet = roots, quiet
        self._found = survey.take(self._context, roots)
        self._shown: wings.Wing | None = None

    @property
    def has_any(self) -> bool:
        return bool(self._roots)

    def keep_to(self, roots: Sequence[Path]) -> None:
        """Forget the conversations of the clients that could not be wired."""
        self._roots, kept = roots, {root.resolve() for root in roots}
        rest = {root: paths for root, paths in self._found.rest.items() if root in kept}
        self._found = survey.Survey([one for one in self._found.conversations if one.root in kept], rest)

    def places(self) -> list[Place]:
        return survey.places(self._context, self._found)

    def leave_out(self, names: Sequence[str], dry_run: bool) -> None:
        keys = survey.settings_for(self.places(), names)
        if not dry_run:
            survey.leave_out(self._context, keys)
        if keys:
            self._say(
                f"{'Would turn' if dry_run else 'Turned'} capture off for {', '.join(keys)}, until you remove the line "
                f"from [capture.projects] in {self._palace.settings.path}. What is already filed from there stays, "
                f"and '{mine.command(self._command, 'purge', '--wing', 'NAME')}' erases it."
            )

    def describe(self) -> None:
        if not (places := self.places()):
            return
        total, width = sum(one.conversations for one in places), max(len(one.name) for one in places)
        self._say("", f"Found {counted(total, 'past conversation')} in {counted(len(places), 'project')}:")
        for number, one in enumerate(places, 1):
            where = f"{one.folder or 'in no known folder'}{'  (left out: capture is off)' * one.left_out}"
            self._say(f"{number:>4}. {one.name:<{width}}  {one.conversations:>5,}  {where}")
        self._say(_DELETION)

    def ask(self) -> bool:
        """Ask whether to file them, and which projects to leave out. Without a terminal the answer is no."""
        if self._quiet or not (sys.stdin.isatty() and sys.stdout.isatty()):
            return False
        if not (survey.wanted(self._context, self._found) and typer.confirm("File them?", True)):
            return False
        while len(places := self.places()) > 1:
            question = "Projects to leave out, now and from now on (numbers or names; Enter for none)"
            words = survey.names_in(typer.prompt(question, default="", show_default=False), places)
            try:
                self.leave_out(words, False)
                break
            except InvalidInput as error:
                output.warn(f"{error} Give numbers or names, such as: 2, 3")
        return True

    def decline(self, clients: Sequence[str]) -> None:
        command = mine.command(self._command, "install", *clients, "--background")
        self._say(f"To file past conversations: {command} (add --leave-out PROJECT to leave one out)")

    def file_all(self) -> "dict[str, Mined]":
        """File everything, and return once it is searchable."""
        self._palace.worker.finish_upgrade()
        with output.progress("Reading conversations") as report:
            mined = queue.file_now(self._context, self._roots, report)
        note = wait_for_index(self._palace)
        for root, one in mined.items():
            self._say(*mine.summary(self._command, replace(one, run=None), Path(root)), *one.failed.values())
        self._say(*filter(None, [note]))
        self._show(self._ordered())
        if run := next((one.run for one in mined.values()), None):
            self._say(f"To undo: {mine.command(self._command, 'undo', run)}")
        return {root: replace(one, note=note) for root, one in mined.items()}

    def file_newest(self) -> Backfilling | None:
        """File the first few, leave the rest to the worker, and return how far that has got."""
        ordered = self._ordered()
        runner = Runner(self._palace.store, self._palace.settings)
        with runner.claimed(jobs.BACKFILLING) as is_ours:
            run = queue.fill(self._context, self._found, ordered)
            try:
                if is_ours:
                    self._file_some(runner, ordered)
                self._show(ordered)
            finally:
                # Even with the worker turned off, one does what is queued and then leaves.
                if not link.nudge(self._palace.path):
                    link.start(self._palace.path)
        with self._palace.store.read() as db:
            state = queue_state.progress(db)
        if state and state.filed < state.total:
            self._say(
                f"Filed the newest {state.filed:,} of {state.total:,} conversations. The rest are being filed in the "
                f"background, and '{mine.command(self._command, 'status')}' shows how far that has got."
            )
        else:
            self._say(f"Filed {len(ordered):,} of {counted(len(ordered), 'conversation')}.")
        self._say(f"To undo: {mine.command(self._command, 'undo', run)}")
        return state

    def _ordered(self) -> list[Conversation]:
        """Put this project's conversations first, or if it has none, those of the project that was used last."""
        wanted, here = survey.wanted(self._context, self._found), self._context.project
        if here.is_outside or not any(order.is_in(one, here) for one in wanted):
            latest = sorted(wanted, key=lambda one: (one.is_only_prompts, -one.modified))
            here = next((one.project for one in latest if one.project and not one.project.is_outside), here)
        return order.newest_first(wanted, here)

    def _file_some(self, runner: Runner, ordered: Sequence[Conversation]) -> None:
        # Only the first project is shown, so nobody waits for the others.
        own = sum(not (first := ordered[0].project) or order.is_in(one, first) for one in ordered)
        enough, deadline, goal = time.process_time() + _WORK, time.monotonic() + _PATIENCE, min(own, _MOST)
        with output.progress("Reading the newest conversations") as report:
            for done in range(goal):
                report(done, goal)
                is_late = time.process_time() > enough or time.monotonic() > deadline
                if (is_late and done >= _FEWEST) or not runner.step(jobs.BACKFILLING):
                    break
        linking.link(self._palace.store, self._context.project, hurried=True)

    def _show(self, ordered: Sequence[Conversation]) -> None:
        """Show this project's briefing and a search to try, or else those of the project that was used last."""
        project = next((one.project for one in ordered if one.project), None)
        with self._palace.store.read() as db:
            wing = (project and wings.of_project(db, project)) or self._context.own_wing(db)
        if wing and not self._quiet:
            self._say("", *self._first_look(wing.name))
            self._shown = wing

    def suggest(self) -> None:
        """End with what a review would find in the conversations that are filed so far, and how to start one."""
        with self._palace.store.read() as db:
            own = self._context.own_wing(db)
        if self._quiet or not (wing := self._shown or own):
            self._say("", f"Next, restart your agent. Once it has some history, {_REVIEW}")
            return
        whole = mine.command(self._command, "rules", "suggest", *([] if wing == own else ["--wing", wing.name]))
        if found := rules.suggested(self._palace.rules.suggest(wing=wing.name), _SUGGESTED, 1):
            self._say("", f"This is what stands out in {wing.name} so far. For all of it: {whole}", "", *found[:-1])
        elif self._shown:
            self._say("", f"Nothing recurs in what is filed of {wing.name} so far. To look again later: {whole}")
        self._say("", f"Next, restart your agent in {wing.name}, and {_REVIEW}")

    def _first_look(self, wing: str) -> Iterator[str]:
        if briefing := self._palace.briefing(wing):
            yield from (f"An agent that starts in {wing} is now told:", "", output.indented(briefing), "")
        titles = (session.title for session in self._palace.work.sessions(wing=wing).sessions)
        for text in chain(titles, self._memories(wing)):
            # Letters and digits only, so that the line can be pasted into any shell.
            if len(words := re.findall(r"\w+(?:[./-]\w+)*", text)) > 2:
                yield f'Try: {mine.command(self._command, "search")} "{" ".join(words[:_SEARCH_WORDS])}"'
                return

    def _memories(self, wing: str) -> Iterator[str]:
        told = (line.id for line in self._palace.unasked.lines(wing) if line.id)
        yield from (self._palace.get(one, depth=0).text for one in told if one.startswith("d_"))

    def _say(self, *lines: str) -> None:
        if not self._quiet:
            output.say(*lines)
