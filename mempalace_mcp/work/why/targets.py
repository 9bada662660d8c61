"""Works out what a target of `why` is, and which sessions lead to it."""

import math
import os
import posixpath
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.git import Unreadable
from mempalace_mcp.git.history import REVISION, GitCommit, Repository
from mempalace_mcp.git.trees import Commit, Tree, WorkingTree, is_inside
from mempalace_mcp.staleness.code import definitions
from mempalace_mcp.store import actions, fulltext
from mempalace_mcp.store.scope import visible
from mempalace_mcp.text import times
from mempalace_mcp.text.words import words
from mempalace_mcp.work import attribution, listing
from mempalace_mcp.work.attribution import WINDOW, Sources

_LINE = re.compile(r"(.+?)(?::|#L)(\d{1,9})(?:[-:]L?\d{1,9})?")
_SYMBOL = re.compile(r"(?:[\w$]+(?:\.|::|#))*([^\W\d][\w$]+)(?:\(\))?")
_MOST_EDITS, _MOST_COMMITS, _MOST_MENTIONS, _MOST_FILES = 300, 60, 150, 3
_NEARBY_COMMITS, _MOST_MOVES = 200, 4
_MOST_SPEAKERS = 3
_GREP_WAIT = 10.0
# Each step back through a file's sessions multiplies the score by this, so recent sessions rank first.
_FADING = 0.85
_GAP = "History is missing from this {} clone, so any session given is a guess from the edits. To get it: git fetch {}"
_SHALLOW, _PARTIAL = _GAP.format("shallow", "--unshallow"), _GAP.format("partial", "--refetch --no-filter")
_EVER = datetime.fromtimestamp(0, UTC)


@dataclass
class Lead:
    """Ties a session to the target. A reason must bear on its edits of `paths`, or on these commits."""

    session: int
    paths: frozenset[str] = frozenset()
    commits: list[tuple[GitCommit, str]] = field(default_factory=list)
    # The stored commit that was asked for, where git does not have it.
    stored: actions.Action | None = None


@dataclass(frozen=True)
class Trail:
    """Holds the leads, the likeliest first. `names` are what a passage would call the target."""

    leads: Sequence[Lead] = ()
    names: Sequence[str] = ()
    note: str | None = None
    # The target is a symbol, so what is said of its file may be about something else.
    is_symbol: bool = False
    # The target is a whole file, so every edit of it counts. `has_history` says that git could list its commits.
    is_file: bool = False
    has_history: bool = False
    # Why git could not tell all. It is said whether or not a session is found.
    gap: str | None = None


class Tracer:
    """Traces a target to its commits and edits.

    Without a repository it reads nothing but the palace. Its methods raise Unreadable.
    """

    def __init__(self, sources: Sources, repository: Repository | None, folder: str, tree: str | None) -> None:
        self._sources, self._db, self._repository = sources, sources.db, repository
        self._folder, self._tree = folder, tree
        self._gap: str | None = None

    def trace(self, target: str) -> Trail:
        return replace(self._follow(target), gap=self._gap)

    @contextmanager
    def _minding_gaps(self) -> Iterator[None]:
        """Go on without what a partial clone would have to fetch."""
        try:
            yield
        except Unreadable:
            if not (self._repository and self._repository.is_partial()):
                raise
            self._gap = _PARTIAL

    def _whole(self, commits: Sequence[GitCommit]) -> list[GitCommit]:
        """Return the commits whose changes are known, and note any other."""
        self._gap = _SHALLOW if any(one.is_cut for one in commits) else self._gap
        return [one for one in commits if not one.is_cut]

    def _follow(self, target: str) -> Trail:
        if REVISION.fullmatch(target) and (trail := self._commit(target)):
            return trail
        if path := self._on_disk(target):
            return self._file([path])
        if (place := _LINE.fullmatch(target)) and (paths := self._paths(place[1])):
            return self._line(paths, int(place[2]))
        # "app.run" may be a file or a method, and a bare word a folder or a symbol.
        name = symbol[1] if (symbol := _SYMBOL.fullmatch(target)) else ""
        defining = [] if _is_file(target) else self._defining(name)
        if not defining and (paths := self._paths(target)):
            return self._file(paths)
        if _is_file(target) and name:
            owner = target.rpartition(".")[0]
            defining = [one for one in self._defining(name) if f"{owner}" in f"{one} {self._text(one)}"]
        return self._symbol(name, defining) if defining or (name and not _is_file(target)) else Trail()

    def _commit(self, revision: str) -> Trail | None:
        if self._repository and (sha := self._repository.resolve(revision)):
            with self._minding_gaps():
                return self._in_git(self._repository, self._repository.commit(sha))
            revision = sha
        made = actions.with_hash(self._db, revision)
        stored = {session: key for session, key, *_ in made if self._sources.holds(session)}
        leads = [Lead(session, stored=actions.find(self._db, key)) for session, key in stored.items()]
        return Trail(leads) if leads else None

    def _in_git(self, repository: Repository, commit: GitCommit) -> Trail:
        merged = repository.merged_by(commit.sha, _MOST_COMMITS) if commit.is_merge else []
        leads = self._behind([commit]) if not merged else self._named(merged)
        if not leads and self._whole([commit]) and not (commit.is_merge or commit.is_by_a_bot):
            speakers = attribution.discussing(self._sources, commit)
            leads = [Lead(one, frozenset(commit.paths), [(commit, attribution.DISCUSSED)]) for one in speakers]
        leads.sort(key=lambda lead: -len(lead.commits))
        if not leads:
            return Trail(note=f"No session is known to be behind {_described(commit)}.")
        is_guess = leads[0].commits[0][1] in (attribution.EDITED, attribution.DISCUSSED)
        return Trail(leads, note="No session is surely behind that commit. This is a guess." if is_guess else None)

    def _paths(self, named: str) -> Sequence[str]:
        """Return the paths in the repository that a name stands for. The files may be gone."""
        if path := self._on_disk(named):
            return [path]
        top = self._tree or self._folder or None
        return [path for path in listing.paths_named(self._db, named, top) if self._edits([path])]

    def _on_disk(self, named: str) -> str | None:
        """Return a file's path in the repository. Nothing outside that is looked at, and no link is followed."""
        if not self._tree:
            return None
        for base in dict.fromkeys([os.path.realpath(self._folder), self._tree]):
            whole = os.path.normpath(os.path.join(base, named.replace("\\", "/"))).replace("\\", "/")
            path = whole.removeprefix(self._tree.replace("\\", "/") + "/")
            with suppress(Unreadable):
                if self._files.status(path) and os.path.isfile(whole):
                    return path
        return None

    @cached_property
    def _files(self) -> WorkingTree:
        return WorkingTree(str(self._tree), _deadline())

    def _file(self, paths: Sequence[str], note: str | None = None) -> Trail:
        """Rank a file's sessions: the one that added it, and those that were recent and most about it."""
        history = self._history(paths[0]) if len(paths) == 1 else []
        names = frozenset([*paths, *(path for commit in history for path in commit.paths)])
        edits = Counter(session for session, _ in self._edits(names))
        leads = {lead.session: lead for lead in self._named(history)}
        scores: dict[int, float] = {}
        for age, session in enumerate(dict.fromkeys([*edits, *leads])):
            lead = leads.setdefault(session, Lead(session))
            lead.paths = names
            scores[session] = math.log(2 + edits[session]) * (2 if lead.commits else 1) * _FADING**age
        adding: list[Lead] = []
        if self._repository and history and history[-1].added:
            with self._minding_gaps():
                adding = self._within(self._repository.commit(history[-1].sha), history[-1].paths[0])
        for first in adding[:1]:
            lead = leads.setdefault(first.session, Lead(first.session, names))
            lead.commits = [*first.commits, *(one for one in lead.commits if one[0].sha != history[-1].sha)]
            scores[first.session] = math.inf
        if len(paths) > 1 and len({posixpath.basename(path) for path in paths}) == 1:
            note = f"{len(paths)} files have that name, such as {paths[0]} and {paths[1]}. This is about them all."
        called = [posixpath.basename(path) for path in sorted(names)]
        ranked = [leads[one] for one in sorted(scores, key=lambda one: -scores[one])]
        return Trail(ranked, called, note, is_file=True, has_history=bool(self._repository) and not self._gap)

    def _line(self, paths: Sequence[str], number: int) -> Trail:
        text = self._text(paths[0]) if len(paths) == 1 else None
        if text is None or self._repository is None:
            return self._file(paths, "That line cannot be traced through git here, so this is about its whole file.")
        path, lines = paths[0], text.removesuffix("\n").split("\n")
        if not 1 <= number <= len(lines):
            return Trail(note=f"{path} has lines 1 to {len(lines):,}. Give one of those.")
        names = _names_at(path, lines, number)
        with self._minding_gaps():
            if trail := self._blamed(self._repository, path, number, text, names):
                return trail
        # Those that spoke of a name on the line are likelier than the file's other sessions.
        spoke, whole = {one for name in names for one in self._mentioning(name)}, self._file(paths)
        return replace(whole, leads=sorted(whole.leads, key=lambda lead: lead.session not in spoke))

    def _blamed(self, repository: Repository, path: str, number: int, text: str, names: list[str]) -> Trail | None:
        """Trace a line through git. Returns None if it is older than the history that a shallow clone has."""
        if (blamed := repository.blame(path, number, text)) is None:
            since = max((times.stamp(one.authored) for one in repository.of_file(path, _EVER, 1)), default="")
            editors = dict.fromkeys(session for session, at in self._edits([path]) if at > since)
            said = "These sessions have" if editors else "No session has"
            note = f"That line is not committed. {said} edited the file since its last commit."
            return Trail([Lead(session, frozenset([path])) for session in editors], names, note)
        if not self._whole([commit := repository.commit(blamed[0])]):
            return None
        leads = self._within(commit, blamed[1])
        unknown = f"No session is known to be behind that line, which is from {_described(commit)}."
        return Trail(leads, names, None if leads else unknown)

    def _symbol(self, name: str, paths: Sequence[str]) -> Trail:
        """Rank the session that brought a name in, and then those that spoke of it and edited its file."""
        leads: dict[int, Lead] = {}
        for path in paths:
            with self._minding_gaps():
                first = self._first_with(name, path)
                leads |= {
                    one.session: one for one in (self._within(*first)[:1] if first else ()) if one.session not in leads
                }
        if self._gap and not leads:
            spoke, whole = self._mentioning(name), self._file(paths)
            ranked = sorted(whole.leads, key=lambda lead: lead.session not in spoke)
            return replace(whole, leads=ranked, names=[name], note=None)
        note = None if leads else "The session that added it is not known. These spoke of it, and made edits."
        editors = {session for session, _ in self._edits(paths)}
        for session in self._mentioning(name):
            has_edits = session in editors if paths else actions.of(self._db, session, actions.EDIT)
            if has_edits and len(leads) < _MOST_SPEAKERS:
                leads.setdefault(session, Lead(session, frozenset(paths)))
        return Trail(list(leads.values()), [name], note if leads else None, is_symbol=True)

    def _first_with(self, name: str, path: str) -> tuple[GitCommit, str] | None:
        """Return the commit that first defined a name, and in which file. It may have moved from file to file."""
        repository, tip = self._repository, "HEAD"
        for _ in range(_MOST_MOVES):
            if not (repository and (found := repository.of_file(path, self._began, _MOST_COMMITS, name, tip))):
                break
            if not self._whole(found[-1:]):
                break
            commit, parent = repository.commit(found[-1].sha), repository.resolve(f"{found[-1].sha}^")
            before = self._defining(name, Commit(repository.tree, parent, _deadline())) if parent else []
            if not (moved := [one for one in before if one in commit.paths]):
                return commit, found[-1].paths[-1]
            path, tip = moved[0], str(parent)
        return None

    def _within(self, commit: GitCommit, path: str) -> list[Lead]:
        """Return the sessions behind one file's part of a commit. If any of them edited the file, only those count."""
        leads = self._behind([commit])
        editors = [one for one in leads if actions.has_edited(self._db, one.session, [path])]
        found = editors or [one for one in leads if one.commits[0][1] != attribution.EDITED]
        return [Lead(one.session, frozenset([path]), one.commits) for one in found]

    def _behind(self, commits: Iterable[GitCommit]) -> list[Lead]:
        found = []
        for commit in commits:
            for session, link in attribution.behind(self._sources, commit, self._before(commit)).items():
                found.append(Lead(session, frozenset(commit.paths), [(commit, link)]))
        return found

    def _named(self, commits: Iterable[GitCommit]) -> list[Lead]:
        leads: dict[int, Lead] = {}
        for commit in commits:
            links = {one.session: one.link for one in reversed(attribution.by_name(self._sources, commit))}
            for session in (session for session, link in links.items() if link != attribution.REWROTE):
                lead = leads.setdefault(session, Lead(session))
                lead.paths |= frozenset(commit.paths)
                lead.commits.append((commit, links[session]))
        return list(leads.values())

    def _before(self, commit: GitCommit) -> list[GitCommit]:
        repository, start = self._repository, commit.authored - WINDOW
        return repository.since([commit.sha], start, _NEARBY_COMMITS, commit.author) if repository else []

    def _history(self, path: str) -> list[GitCommit]:
        if self._repository and is_inside(path):
            with self._minding_gaps():
                return self._whole(self._repository.of_file(path, self._began, _MOST_COMMITS))
        return []

    @cached_property
    def _began(self) -> datetime:
        return attribution.first_action(self._db) or times.now()

    def _edits(self, paths: Iterable[str]) -> list[tuple[int, str]]:
        """Return the session and the time of the files' latest edits, newest first."""
        edits = (row for path in paths for row in actions.with_text(self._db, actions.EDIT, path, _MOST_EDITS))
        latest = sorted(edits, key=lambda row: row["at"])[-_MOST_EDITS:]
        return [(session, at) for session, at, _ in reversed(latest) if self._sources.holds(session)]

    def _text(self, path: str) -> str | None:
        try:
            return self._files.read(path) if self._repository else None
        except Unreadable:
            return None

    def _defining(self, name: str, then: Tree | None = None) -> list[str]:
        """Return the files that define a name, now or in an earlier tree."""
        if not (self._repository and name.isidentifier()):
            return []
        tree = then or self._files
        try:
            lines = (one for one in tree.lines_with([name]) if definitions.is_code(one[0]))
            likely = list(dict.fromkeys(path for path, line in lines if definitions.may_define(path, line, name)))
            found = [one for one in likely[:20] if definitions.SourceCode(one, tree.read(one) or "").definitions(name)]
        except Unreadable:
            if then and self._repository.is_partial():
                raise
            return []
        return sorted(found, key=lambda path: "test" in path.lower())[:_MOST_FILES]

    def _mentioning(self, name: str) -> list[int]:
        """Return the sessions that spoke of a name lately, those that did so most first."""
        rows = self._db.execute(
            "SELECT o.session, substr(t.text, p.start + 1, p.stop - p.start) FROM (SELECT rowid FROM passage_index"
            f" WHERE passage_index MATCH ? ORDER BY rowid DESC LIMIT {_MOST_MENTIONS}) i"
            " CROSS JOIN passages p ON p.id = i.rowid CROSS JOIN drawers d ON d.n = p.drawer"
            " CROSS JOIN texts t ON t.drawer = d.n CROSS JOIN standing o ON o.drawer = d.n"
            f" WHERE {visible()} AND o.session AND o.form IN ('', ?, ?)",
            [f"words: {fulltext.phrase(words(name))}", forms.PLAN, forms.COMMIT],
        )
        whole = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        counts = Counter(session for session, text in rows.fetchall() if whole.search(text))
        return [session for session, _ in counts.most_common() if self._sources.holds(session)]


def _deadline() -> float:
    return time.monotonic() + _GREP_WAIT


def _is_file(target: str) -> bool:
    return re.search(r"\.[a-z]{1,4}$", target) is not None


def _names_at(path: str, lines: Sequence[str], number: int) -> list[str]:
    """Return the compound names on a line, and the name of what it is part of."""
    compound = re.compile(r"\b(?=\w*(?:[a-z][A-Z]|[A-Za-z]_[A-Za-z]))\w{4,80}")
    above = (line for line in reversed(lines[max(0, number - 300) : number]) if re.match(r"\w|\s{1,4}def ", line))
    opening = re.search(r"(\w{4,80})\(", next(above, "")[:500]) if definitions.is_code(path) else None
    return [*compound.findall(lines[number - 1][:500])[:8], *(opening.groups() if opening else ())]


def _described(commit: GitCommit) -> str:
    return f'commit {commit.sha[:10]} of {commit.authored:%Y-%m-%d}, "{commit.subject}"'
