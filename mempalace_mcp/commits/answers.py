"""Puts commits into a search's reply: as hits where they answer, and under the hits that they came after."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mempalace_mcp import git
from mempalace_mcp.commits import later, outcomes, table
from mempalace_mcp.commits.matching import Match, Matcher
from mempalace_mcp.commits.table import GONE, MERGED, Commit
from mempalace_mcp.derive.speech import cues, forms
from mempalace_mcp.models import Drawer, Hit, Recall
from mempalace_mcp.search.query import Query
from mempalace_mcp.store import actions, occurrences, wings
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.drawers import FIRST_CONFIDENCE
from mempalace_mcp.store.scope import VISIBLE_STATUSES, Scope
from mempalace_mcp.store.wings.reach import Reach
from mempalace_mcp.text import passages, times
from mempalace_mcp.text.identifiers import OTHER_CASE, Identifier
from mempalace_mcp.text.validate import folded
from mempalace_mcp.text.words import stem, words

ORIGIN = "git"
# The share of the query that a commit must hold to be a hit. Less will do if no drawer has one of those words.
_ANSWERS, _ANSWERS_ALONE = 0.7, 0.4
# How much more of the query it must hold than every other hit does, to be a hit and to come first.
_ADDS, _LEADS = 0.1, 0.3
_OF_SUBJECT = 0.3
_MOST_HITS, _WEIGHED = 2, 6
# How many later commits the first hit may name, the second, and so on.
_SINCE_THEN = (3, 1, 1)
_SUBJECT = 200


@dataclass(frozen=True)
class Asked:
    query: Query
    reach: Reach
    scope: Scope
    room: str | None
    limit: int
    min_similarity: float | None
    tree: str | None

    @property
    def is_exact(self) -> bool:
        """Say whether only a name that matches to the letter will do. A commit has no vector to be similar by."""
        return self.min_similarity is not None


class Commits:
    """Holds the commits that match one search, in one snapshot of the palace."""

    def __init__(self, db: Connection, asked: Asked, weak: bool, lacking: Sequence[str]) -> None:
        self._db, self._asked, self._was_weak = db, asked, weak
        self._standing = f"+wing IN {asked.reach.sql} AND state != '{GONE}'"
        self._matcher = Matcher(db, asked.query.terms)
        self._least = _ANSWERS_ALONE if lacking else later.LEAST
        self._matches = self._matcher.best(self._least, self._standing)
        self._in_scope = self._within_filters()
        self._held = {one for one in lacking if self._mentions(one)}
        self._answers = list(self._answering())
        # These are the search's doubts, without those that a commit removes.
        self.weak = weak and not self._answers
        self.lacking = tuple(
            one for one in lacking if one not in self._held and (self.weak == weak or not one.isalpha())
        )

    def add_to(self, reply: Recall) -> Recall:
        leading, following = self._chosen(reply.results)
        told = _subjects(reply.results)
        told.update(table.as_subject(one.commit.subject) for one in leading)
        # What was too weak to answer gives way to the commit that does.
        kept = [hit for hit in reply.results if not (leading and self._was_weak) or self._is_about_it(hit)]
        hits = [self._hit(one) for one in leading]
        for hit in kept[: self._asked.limit - len(hits)]:
            hits.append(self._with_later_work(hit, sum(_SINCE_THEN[len(hits) : len(hits) + 1]), told, reply.weak))
        last = [self._hit(one) for one in following if table.as_subject(one.commit.subject) not in told][:1]
        hits = [*hits[: max(self._asked.limit - len(last), 1)], *last]
        return replace(reply, results=tuple(hits[: self._asked.limit]))

    def _is_about_it(self, hit: Hit) -> bool:
        return self._share_of(hit) >= later.LEAST

    def _share_of(self, hit: Hit) -> float:
        return self._matcher.share(self._matcher.held_by(f"{hit.question or ''} {hit.text} {hit.answer or ''}"))

    def _is_shown(self, commit: Commit, hits: Sequence[Hit]) -> bool:
        """Say whether a hit is a session's own record of the commit."""
        if not actions.with_hash(self._db, commit.sha):
            return False
        ids = {row["id"] for row in self._drawers(commit)}
        return any(hit.id in ids or commit.subject in hit.text for hit in hits)

    def _within_filters(self) -> list[Match]:
        """Return the matches that may be hits. A commit belongs to no session, and to one room."""
        query, scope, room = self._asked.query, self._asked.scope, self._asked.room
        if scope.sessions is not None or (room and folded(room) != cues.COMMITS):
            return []
        since, before = scope.since or "", scope.before or "~"
        hashes = (table.with_hash(self._db, one.text) for one in query.identifiers)
        named = [
            Match(one, 0, frozenset(self._matcher.weights), is_named=True)
            for found in hashes
            for one in found
            if one.message and one.state != GONE and since <= one.at < before
            if any(wing.id == one.wing for wing in self._asked.reach.wings)
        ]
        if query.period:
            since, before = max(since, query.period[0]), min(before, query.period[2])
        if not (scope.dated or query.period):
            return named + self._matches
        return named + self._matcher.best(self._least, f"{self._standing} AND at >= ? AND at < ?", since, before)

    def _mentions(self, lacking: str) -> bool:
        wanted, name = {stem(one) for one in words(lacking)}, Identifier(lacking)
        if lacking.isalpha() and not self._asked.scope.dated and self._in_scope:
            return self._matcher.is_held(lacking, self._standing)
        return any(
            (one.is_named and one.commit.is_called(lacking))
            or (wanted <= one.held if lacking.isalpha() else name.match(one.commit.message) >= OTHER_CASE)
            for one in self._in_scope
        )

    def _answering(self) -> Iterator[Match]:
        """Yield the commits that answer the query, best first."""
        share, query = self._matcher.share, self._asked.query
        only_here = {stem(word) for one in self._held for word in words(one)}
        names = [one for one in query.identifiers if not one.is_word or self._asked.is_exact]
        able = [
            one for one in self._in_scope if share(one.held) >= (_ANSWERS_ALONE if one.held & only_here else _ANSWERS)
        ]
        for one in sorted(able, key=self._rank, reverse=True)[:_WEIGHED]:
            has_name = any(name.match(one.commit.message) >= OTHER_CASE for name in names)
            if (one.is_named or has_name or not (names or self._asked.is_exact)) and self._is_visible(one.commit):
                yield one

    def _rank(self, match: Match) -> tuple[bool, float, bool, bool, str]:
        score = self._matcher.share(match.held) + _OF_SUBJECT * self._matcher.share(match.subject)
        commit = match.commit
        return match.is_named, round(score, 2), not commit.is_merge, commit.state == MERGED, commit.at

    def _chosen(self, hits: Sequence[Hit]) -> tuple[list[Match], list[Match]]:
        """Return the commits that go before the other hits, and those that may go after."""
        leading, following = list[Match](), list[Match]()
        if not self._answers:
            return leading, following
        share, shown = self._matcher.share, _subjects(hits)
        best = max(map(self._share_of, hits), default=0.0)
        most = _MOST_HITS if hits and not self._was_weak else self._asked.limit
        for one in self._answers:
            if one.commit.lists(shown) or self._is_shown(one.commit, hits):
                continue
            # A long body holds many words by chance, so the subject must bear it out.
            adds = share(one.held) - best if self._held or share(one.subject) >= _OF_SUBJECT else 0.0
            if one.is_named or self._was_weak or adds >= _LEADS:
                leading.append(one)
            elif adds >= _ADDS or share(one.held) >= best + _LEADS or share(one.subject) >= max(best, _ANSWERS):
                following.append(one)
            shown.add(table.as_subject(one.commit.subject))
        return leading[:most], following

    def _with_later_work(self, hit: Hit, most: int, told: set[str], is_weak: bool) -> Hit:
        if (exchange := outcomes.of(self._db, hit)) is None:
            return hit
        chosen: list[Match] = []
        if most and not is_weak:
            for _, one in later.bearing(self._matcher, self._in_force, exchange, f"{hit.text} {hit.answer or ''}"):
                if len(chosen) < most and not one.commit.lists(told) and self._is_visible(one.commit):
                    chosen.append(one)
                    told.add(table.as_subject(one.commit.subject))
        lines = (later.line(self._matcher, one) for one in sorted(chosen, key=lambda one: one.commit.at, reverse=True))
        return replace(hit, work=exchange.work, since_then=tuple(lines))

    @cached_property
    def _in_force(self) -> list[Match]:
        """List the matches in the trunk or the caller's branch. What is only on another branch is not true yet."""
        branch = git.branch(self._asked.tree) if any(one.commit.state != MERGED for one in self._matches) else None
        return [one for one in self._matches if one.commit.state == MERGED or one.commit.branch == branch]

    def _drawers(self, commit: Commit) -> Iterator[Row]:
        """Yield the drawers in which a session's record has the commit's message."""
        for made in actions.with_hash(self._db, commit.sha):
            yield from (row for row in occurrences.of_message(self._db, made["key"]) if not row["outdated"])

    def _is_visible(self, commit: Commit) -> bool:
        """Say whether it may be shown. Whoever hid its drawer does not want it back from git."""
        hidden = (row["trust_status"] not in VISIBLE_STATUSES and not row["undone"] for row in self._drawers(commit))
        return self._asked.scope.include_hidden or not any(hidden)

    def _hit(self, match: Match) -> Hit:
        commit = match.commit
        text = match.text if not match.part else f"{passages.shorten(commit.subject, _SUBJECT)}\n…\n{match.text}"
        return Hit(
            id=commit.id,
            text=text,
            wing=wings.by_id(self._db, commit.wing).name,
            room=cues.COMMITS,
            date=times.day(commit.at),
            similarity=None,
            origin=f"{ORIGIN} ({commit.author})",
            more=None if match.text == commit.message else "see get_drawer",
            form=forms.COMMIT,
            work=commit.state,
        )


def _subjects(hits: Iterable[Hit]) -> set[str]:
    return {table.as_subject(hit.text.partition("\n")[0]) for hit in hits if hit.form == forms.COMMIT}


def view(db: Connection, named: str) -> Drawer | None:
    """Return the commit that an id or a hash names, in the shape of a drawer."""
    found = [one for one in table.with_hash(db, named) if one.message]
    if len({one.sha for one in found}) != 1:
        return None
    commit = found[0]
    where = "Its branch was deleted" if commit.state == GONE else f"It is on {commit.branch or 'no branch'}"
    where = "It is merged" if commit.state == MERGED else where
    files = passages.shorten(", ".join(commit.paths.splitlines()), 1000)
    return Drawer(
        id=commit.id,
        text=commit.message,
        wing=wings.by_id(db, commit.wing).name,
        room=cues.COMMITS,
        kind=forms.COMMIT,
        recorded_at=commit.at,
        origin=ORIGIN,
        trust_status="current",
        confidence=FIRST_CONFIDENCE,
        occurrences=1,
        novelty="",
        importance=0.0,
        emotion="",
        recalls=0,
        retention=1.0,
        history=(),
        added_by=commit.author,
        note=f"{where}. 'git show {commit.sha[:12]}' prints its changes." + f" It changed {files}" * bool(files),
    )
