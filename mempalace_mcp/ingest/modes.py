"""Decides which project a session belongs to, and which of its steps the gate lets through."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from mempalace_mcp import git, projects
from mempalace_mcp.config import Settings
from mempalace_mcp.ingest import cursors, paths
from mempalace_mcp.ingest.record import Setting
from mempalace_mcp.projects import Project
from mempalace_mcp.readers.reading import Reading
from mempalace_mcp.readers.turns import State, Step, Turn
from mempalace_mcp.readers.work import Command, Commit, Edit, TakenBack, Title, ToolUse, Work
from mempalace_mcp.store import messages, spool
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.wings import gate, recognition, worktrees
from mempalace_mcp.text.validate import loosely_folded


class Places:
    """Finds the projects of folders, and their capture modes. It asks git once about each."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self.settings = store, settings
        self._identified, self.mode_at = cache(self._identify), cache(self._mode_at)
        self._held_back = cache(lambda: gate.folders_held_back(settings))

    def identify(self, folder: str) -> Project:
        top = projects.top_of(projects.real_path(folder)) if os.path.isabs(folder) else None
        return self._identified(str(top or folder))

    def project_of(self, began: str, reading: Reading, also: Iterable[str] = ()) -> Project:
        """Return the project that a session began in. If that folder only holds projects, the one that it worked in."""
        project, state = self.identify(began), reading.cursor.state
        if not project.tree and os.path.isabs(project.folder) and not os.path.exists(project.folder):
            made = (step.sha for step in reading.work if isinstance(step, Commit))
            commits = [one for one in (state.commit, *made) if one and git.HASH.fullmatch(one.ljust(40, "0"))]
            with self._store.read() as db:
                how = (db, project.folder, self.identify, self._held_back())
                project = (
                    worktrees.project_of(*how, remote=state.remote, branch=state.branch, commits=commits) or project
                )
        is_listed = loosely_folded(project.name) in map(loosely_folded, self.settings.capture.projects)
        if project.tree or is_listed or projects.has_project_files(project.folder):
            return project
        worked_in = (one for one in (*also, *state.worked_in) if projects.real_path(one).is_relative_to(project.folder))
        repositories = Counter(one for one in map(self.identify, worked_in) if one.tree)
        return max(repositories, key=lambda one: repositories[one], default=project)

    def mode(self, project: Project | None, *folders: str | None) -> str:
        """Return the strictest mode of a session's project and of the folders that it was in."""
        with self._store.read() as db:
            found = [gate.mode_for(db, self.settings, project)]
        for folder in filter(None, folders):
            other = self.identify(folder)
            # A folder that only holds projects has no say over them, and nor has a worktree that is gone.
            if other == project or other.tree or not (project and project.tree) or self._is_beside(other, project):
                found.append(self.mode_at(folder))
        return gate.strictest(found)

    def forget_what_is_off(self, state: State) -> None:
        """Take out of a reader's state, which is saved, the folders and the branch of projects that are off."""
        listed = self.settings.capture.projects
        off = {one for one in (state.folder, *state.worked_in) if one and listed and self._mode_of(one) == gate.OFF}
        if off and state.folder and (state.folder in off or not self.identify(state.folder).tree):
            state.branch = None
        state.folder = None if state.folder in off else state.folder
        state.folders = [one for one in state.folders if one not in off]
        state.edited_in = [one for one in state.edited_in if one not in off]

    def setting(self, project: Project | None, mode: str, reading: Reading) -> Setting:
        """Return what may be kept of a session's work. What it did in a project that captures less is left out."""
        self.forget_what_is_off(reading.cursor.state)
        with self._store.read() as db:
            was_off = gate.off_times(db, project)
        keeps_actions = mode == gate.ALL and self.settings.capture.actions
        return Setting(project, keeps_actions, self._allows, was_off, self.identify)

    def _mode_of(self, path: str) -> str:
        """Return the mode for what is done at a path. `capture.mode` counts only in a repository."""
        whole = Path(os.path.normpath(path))
        # Most of what is named is a file, which goes by its folder.
        folder = str(whole.parent if os.path.isfile(whole) else whole)
        is_aside = self.settings.capture.mode != gate.ALL and not self.identify(folder).tree
        return self.mode_at(folder, is_aside)

    def _allows(self, step: Work) -> bool:
        if not self.settings.capture.projects:
            return True
        if isinstance(step, Edit) and not os.path.isabs(step.path):
            return gate.OFF not in self.settings.capture.projects.values()  # Only the shell knew its folder.
        named: Iterable[str | None] = ()
        if isinstance(step, Command):
            named = [step.left_in, *paths.named_in(step.text, step.output, step.folder)]
        elif isinstance(step, ToolUse):
            named = [os.path.expanduser(step.path), *paths.named_in(step.pattern, step.error, step.folder)]
        elif isinstance(step, Edit | Commit):
            named = [step.path if isinstance(step, Edit) else step.folder]
        return all(self._mode_of(one) == gate.ALL for one in named if one)

    def _identify(self, folder: str) -> Project:
        with self._store.read() as db:
            return recognition.identify(db, folder)

    def _mode_at(self, folder: str, by_entries_only: bool = False) -> str:
        settings, project = self.settings, self.identify(folder)
        if by_entries_only:
            settings = replace(settings, capture=replace(settings.capture, mode=gate.ALL))
        with self._store.read() as db:
            return gate.mode_for(db, settings, project, folder)

    def _is_beside(self, folder: Project, project: Project) -> bool:
        return os.path.exists(folder.folder) and not Path(project.folder).is_relative_to(folder.folder)


def admitted(store: Store, reading: Reading, setting: Setting, dry_run: bool) -> Reading:
    """Return the reading without what the gate keeps out, and mark that, so that no later reading files it."""
    with store.read() as db:
        prompts = off_prompts(db, reading)
        has_gap = bool(cursors.among_withheld(db, [cursors.gap_in(reading.cursor.state.session)]))
    out, is_off = list[Step](), False
    for step in reading.steps:
        if isinstance(step, Turn) and step.role == "human":
            is_off = step.key in prompts or setting.was_off(step.at)
            has_gap |= is_off
        if isinstance(step, Title):  # The client's own title retells the first requests.
            out += [step] * (has_gap and not step.chosen)
        elif not isinstance(step, TakenBack) and (
            is_off or setting.was_off(step.at) or (isinstance(step, Work) and not setting.allows(step))
        ):
            out.append(step)
    if out and not dry_run:
        with store.write() as db:
            cursors.withhold(db, cursors.marks_of(replace(reading, steps=out)))
            cursors.release(db, prompts.values())
    # The turns stay until they are filed, where their marks also keep a later "yes" from approving one.
    keys = {step.key for step in out if dry_run or not isinstance(step, Turn)}
    return replace(reading, steps=[step for step in reading.steps if step.key not in keys])


def off_prompts(db: Connection, reading: Reading) -> dict[str, str]:
    """Return the marks that the prompt hook left while capture was off, by the key of the turn that each stands for."""
    asked = [turn for turn in reading.turns if turn.role == "human"]
    marks = {turn.key: cursors.prompt_mark(turn.session, spool.ending(turn.text)) for turn in asked}
    held, found = cursors.among_withheld(db, [*marks, *marks.values()]), {}
    for key, mark in marks.items():
        if mark in held and key not in held and not messages.find(db, key):
            held.remove(mark)  # The same words may be typed again, with capture on.
            found[key] = mark
    return found
