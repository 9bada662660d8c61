"""Composes the text that the hook adds to the agent's context, and logs it.

A running worker composes a briefing for the hook, having the code loaded already. Otherwise the hook runs this itself.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mempalace_mcp import clients, git, projects
from mempalace_mcp.briefing import opening
from mempalace_mcp.briefing.opening import Occasion
from mempalace_mcp.briefing.told import Told
from mempalace_mcp.config import SettingsFile
from mempalace_mcp.errors import StorageError
from mempalace_mcp.projects import Project
from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.rules import deliveries, instruction_files, reach, standing
from mempalace_mcp.rules.review import marks
from mempalace_mcp.staleness.checker import StalenessChecker
from mempalace_mcp.store import jobs, sessions, spool, wings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.wings import Wing, gate, recognition
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.frame import Said

_CAPTURE_WAIT = 1.5
_BRIEFING_DEADLINE = 4.0
_HINT_DEADLINE = 2.0
_FILE_HINTS = 3
# The kinds of thing that `Told` keeps: ids that were said, files that were looked up, and hints at files.
_SAID, _OPENED, _HINTED = "said", "opened", "hinted"

Compose = Callable[[Connection, Project, StalenessChecker], Said]
ComposeForWing = Callable[[Connection, Wing, Project, StalenessChecker], Said]


class Speaker:
    """Says things unasked to one session."""

    def __init__(self, folder: str, cwd: str, session: str | None, clock: times.Clock = times.now) -> None:
        self._folder, self._cwd, self._now = folder, cwd, clock()
        self._named = session
        self._session = validate.as_name(session) if session else None
        self._settings, self._told = SettingsFile(folder)(), Told(folder, session)
        # Until the project is known, only settings that turn nothing off allow a log.
        self._may_log = gate.OFF not in (self._settings.capture.mode, *self._settings.capture.projects.values())

    def at_start(self, is_compacted: bool, client: str | None = None) -> Said:
        self._told.forget_old_sessions()
        briefing, given = self._briefing(is_compacted, client), self._rules(client)
        messages = (given.message, briefing.message, "" if is_compacted else self._review_reminder())
        text, message = ("\n".join(filter(None, parts)) for parts in ((given.text, briefing.text), messages))
        return Said(text, briefing.lines, message)

    def _review_reminder(self) -> str:
        """Tell the person that a review is due, but only if it can be noted that they were told."""
        if not self._settings.briefing.enabled:
            return ""
        said = self._in_wing(lambda db, wing, *_: Said(message=marks.reminder(db, wing, self._now)))
        if said.message:
            with suppress(StorageError), Store(self._folder).write(wait=0.2, flush=False) as db:
                return said.message if marks.claim_reminder(db, self._now) else ""
        return ""

    def at_subagent(self) -> Said:
        """Give every standing rule, since not all subagents are given the instruction files."""
        return self._rules(None)

    def _rules(self, client: str | None) -> Said:
        """Give the rules that the client's files lack. They are the user's, so they come with the briefing off too."""
        chosen: list[standing.Standing] = []

        def compose(db: Connection, project: Project, _: StalenessChecker) -> Said:
            chosen.append(standing.choose(db, places := reach.wings_of(db, project)))
            # If the files are slow to read, the first choice stands.
            if client and chosen[0].given:
                known = instruction_files.holds(instruction_files.read(client, project, self._cwd))
                chosen.append(standing.choose(db, places, known))
            return Said()

        if self._read(_HINT_DEADLINE, compose) is None and not chosen:
            spool.report_failure(self._folder, f"reading the rules took more than {_HINT_DEADLINE:g} seconds.")
        found = chosen[-1] if chosen else standing.Standing()
        if chosen and self._may_log:
            deliveries.log(self._folder, deliveries.STARTED, (rule.id for rule in found.given))
        message = f"mempalace gave {counted(len(found.given), 'rule')}" if found.given else ""
        return Said(found.text(self._named), (), message)

    def _briefing(self, is_compacted: bool, client: str | None) -> Said:
        if not self._settings.briefing.enabled:
            return Said()
        _await_capture(Store(self._folder, read_wait=0.2))
        occasion = Occasion(self._now, self._session, is_compacted, client=client, cwd=self._cwd)
        said = self._read(_BRIEFING_DEADLINE, lambda db, here, code: opening.for_project(db, here, occasion, code))
        if said is None:
            late = f"the briefing took more than {_BRIEFING_DEADLINE:g} seconds, so none was given."
            spool.report_failure(self._folder, late)
        for line in said.lines if said else ():
            if line.id and line.id.startswith("d_"):
                self._told.add(_SAID, line.id)
        return self._logged(recall_log.BRIEFING, said or Said())

    def at_prompt(self, typed: str) -> Said:
        if not self._settings.briefing.on_prompt:
            return Said()
        from mempalace_mcp.briefing import on_prompt
        from mempalace_mcp.search import relevance
        from mempalace_mcp.worker.client import RunningWorker

        def compose(db: Connection, wing: Wing, _: Project, code: StalenessChecker) -> Said:
            store, own = Store(self._folder, read_wait=0.2), sessions.find(db, self._session or "")
            rank = RunningWorker(self._folder).rank
            ranked = relevance.for_prompt(store, rank, typed, wing, self._now, session=own.id if own else None)
            return on_prompt.compose(db, ranked, lambda item: not self._session or self._told.add(_SAID, item), code)

        said = self._in_wing(compose)
        is_probe = recall_log.is_probe(typed, self._settings.metrics.probes)
        return said if is_probe else self._logged(recall_log.REMINDER, said)

    def at_failure(self, command: str, signature: str) -> Said:
        if not (self._settings.briefing.enabled and self._settings.briefing.on_failure):
            return Said()
        from mempalace_mcp.briefing import hints

        def compose(db: Connection, wing: Wing, project: Project, _: StalenessChecker) -> Said:
            top = project.tree or str(project.folder)
            folder = Path(os.path.relpath(projects.real_path(self._cwd), top)).as_posix()
            return hints.at_failure(db, wing, command, signature, folder, Occasion(self._now, self._session, tree=top))

        said = self._in_wing(compose)
        is_new = said.lines and self._told.add(_SAID, said.lines[0].id or "")
        return self._logged(recall_log.FAILURE, said) if is_new else Said()

    def at_files(self, named: list[str]) -> Said:
        if not self._settings.briefing.on_file or self._told.count(_HINTED) >= _FILE_HINTS:
            return Said()
        from mempalace_mcp.briefing import hints

        whole = (projects.real_path(os.path.join(self._cwd, path)) for path in named)
        paths = [path for path in whole if self._told.add(_OPENED, str(path))]

        def compose(db: Connection, wing: Wing, project: Project, code: StalenessChecker) -> Said:
            top, occasion = (
                Path(project.tree or project.folder),
                Occasion(self._now, self._session, branch=git.branch(project.tree)),
            )
            inside = (validate.storable(path.relative_to(top).as_posix()) for path in paths if path.is_relative_to(top))
            found = (said for path in inside for said in hints.at_file(db, wing, path, occasion, code))
            return next((said for said in found if self._told.add(_SAID, said.lines[0].id or "")), Said())

        if not (said := self._in_wing(compose) if paths else Said()).lines:
            return said
        self._told.add(_HINTED, said.lines[0].id or "")
        return self._logged(recall_log.FILE, said)

    def _logged(self, source: str, said: Said) -> Said:
        ids = list(dict.fromkeys(line.id for line in said.lines if line.id))
        if self._may_log:
            recall_log.spool(
                self._folder, [recall_log.LoggedRecall(times.stamp(self._now), source, self._session, ids)]
            )
        return said

    def _in_wing(self, compose: ComposeForWing) -> Said:
        def with_wing(db: Connection, project: Project, code: StalenessChecker) -> Said:
            wing = wings.of_project(db, project)
            return compose(db, wing, project, code) if wing else Said()

        return self._read(_HINT_DEADLINE, with_wing) or Said()

    def _read(self, deadline: float, compose: Compose) -> Said | None:
        """Compose in a thread, so that neither git nor a slow disk can hold the agent. None means too late."""
        outcome: list[Said | Exception] = []

        def work() -> None:
            try:
                store = Store(self._folder, read_wait=0.2)
                if not store.is_current():  # Making or migrating the database is the worker's job.
                    outcome.append(Said())
                    return
                with store.read() as db:
                    project = recognition.identify(db, self._cwd)
                    self._may_log = self._may_log or gate.keeps_queries(db, self._settings, project, self._cwd)
                    code = StalenessChecker(self._settings, project, patience=deadline / 3)
                    outcome.append(compose(db, project, code))
            except Exception as error:  # noqa: BLE001 - raised again below, in the main thread
                outcome.append(error)

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(deadline)
        if isinstance(result := outcome[0] if outcome else None, Exception):
            raise result
        return result


def _await_capture(store: Store) -> None:
    """Wait briefly for capture, since a conversation that has just ended belongs in this briefing."""
    deadline = time.monotonic() + _CAPTURE_WAIT
    while store.writable and time.monotonic() < deadline:
        waiting = any(not spool.is_of(path, clients.START) for path in spool.waiting(store.folder))
        if not waiting and not store.is_current():
            waiting = store.path.exists()  # The worker is bringing it to the current format.
        elif not waiting:
            with store.read() as db:
                job = jobs.due(db, jobs.URGENT)
            waiting = job is not None and job.payload.get("event") != clients.START
        if not waiting:
            return
        time.sleep(0.03)
