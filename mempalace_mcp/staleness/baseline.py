"""Records the code as it stood when a memory was said. In doubt it cites less: a wrong flag is the worse fault."""

import time
from dataclasses import dataclass, replace

from mempalace_mcp.git.trees import Commit, WorkingTree
from mempalace_mcp.projects import Project
from mempalace_mcp.staleness import citations, mentions, resolver
from mempalace_mcp.staleness.citations import Baseline, Citation
from mempalace_mcp.staleness.code.index import Codebase
from mempalace_mcp.staleness.drift import Drift
from mempalace_mcp.staleness.mentions import Mention
from mempalace_mcp.store.drawers import DrawerRow

# A conversation is about work in progress, which is taken to be committed within this many seconds.
SITTING = 4 * 3600


@dataclass(frozen=True)
class Moment:
    time: float
    # It was filed or verified at that very time, and not read from a transcript afterwards.
    is_exact: bool


def said_in(drawer: DrawerRow) -> list[Mention]:
    said = mentions.find(drawer.text)
    if drawer.kind == "note" and drawer.source_file:
        said.append(Mention(drawer.source_file.replace("\\", "/"), mentions.PLAIN, ""))
    return said


class BaselineMaker:
    """Makes one memory's baseline. Raises Unreadable."""

    def __init__(self, text: str, said: list[Mention], project: Project, now: Codebase[WorkingTree]) -> None:
        assert project.tree
        self._text = text
        self._said = said
        self._roots = [root.replace("\\", "/") for root in (project.tree, project.folder)]
        # A folder can be reused for another repository, so its key is kept only if there is no other.
        self._repository = tuple(citations.keys(project)[:-1] or citations.keys(project))
        self._tree = now.tree
        self._now = now

    def survey(self, moment: Moment, earlier: Baseline | None) -> Baseline:
        tree, end = self._tree, moment.time + SITTING
        before, is_recent = tree.commit_before(moment.time), time.time() < end
        commit = tree.commit_before(None if is_recent else end)
        if is_recent:
            found = resolver.resolve(self._said, self._now, self._roots)
        else:
            found = self._at(commit)
            found = [one for one in found if tree.changed_at(one.path) > end or self._holds(one)]
        if earlier and is_recent:
            found = _merged(found, self._followed(earlier))
        elif before and moment.is_exact:
            # The job may run late. What has changed since the filing is taken from the commit before it.
            if not self._is_all_untouched(found, moment.time):
                found = _merged(found, [one for one in self._at(before) if tree.changed_at(one.path) > moment.time])
        elif before and found and (is_recent or (commit and commit.id != before.id)):
            # Cite a stated value from the earlier commit, in case the same session went on to change it.
            unvalued = {one.label for one in found if not one.value and not one.is_place}
            found = _merged(
                found, [one for one in self._at(before) if one.value and one.label in unvalued] if unvalued else []
            )
        return Baseline(self._repository, commit.id if commit else None, tuple(found))

    def _at(self, commit: Commit | None) -> list[Citation]:
        return resolver.resolve(self._said, self._now.at(commit), self._roots) if commit else []

    def _is_all_untouched(self, found: list[Citation], since: float) -> bool:
        """Say whether nothing that the memory mentions can have changed since that time."""
        if any(self._tree.changed_at(one.path) > since for one in found):
            return False
        names = {one.name for one in found} | {one.label for one in found}
        sought = (one for one in self._said if one.firmness or one.may_be_path or one.is_quote)
        return all(one.text in names for one in sought) or self._tree.last_change <= since

    def _holds(self, citation: Citation) -> bool:
        """Say whether a citation holds in the working tree.

        If it does not, and its file is untouched since, the change was made but not yet committed.
        """
        fate = Drift(self._now, Baseline(self._repository, None, (citation,)), self._text).fates()[citation]
        return fate is None or fate.reason is None

    def _followed(self, earlier: Baseline) -> list[Citation]:
        """Return the earlier citations, so that each stays watched under its new path or with its new value."""
        kept = [fate.now for fate in Drift(self._now, earlier, self._text).fates().values() if fate and fate.now]
        return [replace(one, sketch=self._now.sketch(one.path)) if one.is_place else one for one in kept]


def _merged(found: list[Citation], more: list[Citation]) -> list[Citation]:
    """Join two lists of citations, keeping, of two that cite one thing, the one that says more."""
    merged = {one.path if one.is_place else one.label: one for one in found}
    for one in more:
        key = one.path if one.is_place else one.label
        if key not in merged or (bool(one.value), one.pinned) > (bool(merged[key].value), merged[key].pinned):
            merged[key] = one
    return list(merged.values())
