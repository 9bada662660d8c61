"""Measures how well commits lead to their sessions.

A history of several people is laid out as one checkout. Each commit is linked and asked for under its author's
identity, so every other person's sessions compete for it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from eval.common import git, part
from eval.history import History, become
from mempalace_mcp import Palace, projects
from mempalace_mcp.store import actions
from mempalace_mcp.work import linking


class Keyed(NamedTuple):
    sha: str
    subject: str
    author: str
    sessions: set[str]


def keyed_commits(loaded: History) -> list[Keyed]:
    """Return the odd-numbered commits whose sessions are known. The even-numbered ones are for tuning."""
    session_of = {one.name: one.id for one in loaded.sessions}
    authors = dict(line.split() for line in git(loaded.tree, "log", "--format=%H %ae").splitlines())
    return [
        Keyed(row["commit"], row["subject"], authors[row["commit"]], set(map(session_of.get, row["files"])))
        for row in loaded.labels("commits")
        if row.get("files")
    ][1::2]


def link_as_everyone(palace: Palace, tree: Path) -> None:
    project = projects.identify(tree)
    for address in sorted(set(git(tree, "log", "--no-merges", "--format=%ae").split())):
        become(tree, address)
        with palace.store.write() as db:
            db.execute("DELETE FROM meta WHERE key LIKE 'linked:%'")
        linking.link(palace.store, project)


def by_commit(palace: Palace, tree: Path, commits: Sequence[Keyed]) -> Iterator[bool]:
    for commit in commits:
        become(tree, commit.author)
        yield any(one.session_id in commit.sessions for one in palace.work.why(commit.sha).sessions[:1])


def by_subject(palace: Palace, commits: Sequence[Keyed]) -> Iterator[tuple[str, str]]:
    palace.wait_until_indexed()
    listed = [{s.session_id for s in palace.work.sessions(one.subject, limit=1).sessions} for one in commits]
    found = [{hit.session for hit in palace.recall(one.subject, counted=False).results[:1]} for one in commits]
    for name, firsts in (("sessions", listed), ("search", found)):
        right = [bool(first & one.sessions) for first, one in zip(firsts, commits, strict=True)]
        yield f"`{name}` with its subject", part(right)


def stored_links(palace: Palace) -> dict[str, set[str]]:
    links = defaultdict(set)
    with palace.store.read() as db:
        later = "SELECT name, s.key FROM actions JOIN sessions s ON s.id = session WHERE detail = ? AND NOT withdrawn"
        for sha, session in db.execute(later, [actions.LATER]):
            links[sha].add(session)
    return links


def measure(loaded: History) -> dict[str, object]:
    if not (commits := keyed_commits(loaded)):
        return {}
    with loaded.scratch_copy(embedded=True) as palace:
        try:
            link_as_everyone(palace, loaded.tree)
            links = stored_links(palace)
            return {
                "`why` with its hash": part(list(by_commit(palace, loaded.tree, commits))),
                **dict(by_subject(palace, commits)),
                "Stored links to later commits that are right": part(
                    [links[one.sha] <= one.sessions for one in commits if one.sha in links]
                ),
            }
        finally:
            become(loaded.tree, "")
