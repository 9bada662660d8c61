"""Answers the hook's slower questions once a trigger has matched: which project this is, and what git shows."""

from collections.abc import Sequence

from mempalace_mcp import projects
from mempalace_mcp.config import SettingsFile
from mempalace_mcp.derive import triggers
from mempalace_mcp.git.state import State
from mempalace_mcp.projects import Project
from mempalace_mcp.rules import deliveries
from mempalace_mcp.store import rules, wings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.rules import Rule
from mempalace_mcp.store.wings import gate, recognition


def wings_of(db: Connection, project: Project) -> list[int]:
    """Return the wings whose rules hold in a project. A submodule also has those of the repository that holds it."""
    places = filter(None, [project, projects.superproject(project)])
    return [wing.id for one in places if (wing := wings.of_project(db, one))]


class Reach:
    def __init__(self, folder: str, cwd: str) -> None:
        self._store, self._cwd = Store(folder, read_wait=0.2), cwd
        self._wings: dict[str, list[int]] = {}

    def wings(self, place: str) -> list[int]:
        if place not in self._wings:
            with self._store.read() as db:
                self._wings[place] = wings_of(db, recognition.identify(db, place))
        return self._wings[place]

    def has_changed(self, glob: str, tree: str) -> bool:
        return any(triggers.matches_path(glob, path) for path in State(tree).uncommitted)

    def whole(self, some: Sequence[Rule]) -> list[Rule]:
        """Return the rules of which the hook has read only the triggers."""
        with self._store.read() as db:
            return [rule for one in some if (rule := rules.find(db, one.id))]

    def replaced(self, rule: Rule) -> Rule | None:
        with self._store.read() as db:
            return rules.find(db, rule.supersedes)

    def log(self, how: str, given: Sequence[Rule]) -> None:
        if given and self._may_log():
            deliveries.log(self._store.folder, how, (rule.id for rule in given))

    def _may_log(self) -> bool:
        settings = SettingsFile(self._store.folder)()
        if gate.OFF not in (settings.capture.mode, *settings.capture.projects.values()):
            return True
        with self._store.read() as db:
            return gate.keeps_queries(db, settings, recognition.identify(db, self._cwd), self._cwd)
