"""Runs a search: the legs choose candidates, and the signals put them in order."""

from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.errors import ModelUnavailable
from mempalace_mcp.search import candidates, doubt, fusion, legs, signals
from mempalace_mcp.search.candidates import Candidate
from mempalace_mcp.search.doubt import Gaps
from mempalace_mcp.search.query import Query
from mempalace_mcp.search.rarity import Rarity
from mempalace_mcp.search.signals import Signals
from mempalace_mcp.store import drawers
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text.identifiers import OTHER_CASE, SHORTEST_HASH
from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.words import stem, stems
from mempalace_mcp.vectors.profiles import FALLBACK, Profile
from mempalace_mcp.vectors.protocol import SAME_SCALE, Comparison, Nearest, Vectors

_LEG_DEPTH = 100
_DEEPEST = 3200
_SHORTLIST = 50
# The best 12 passages bring two neighbouring turns each way into the shortlist, and those up to the 30th bring one.
_WIDELY_READ, _READ_AROUND = 12, 30
_IN_PERIOD = 20
_PER_DRAWER = 3
# Extra hits beyond the limit, to fill the places of those that newer ones replace.
_SPARE = 12
# A summary is taken to repeat a turn that reaches this share of its wording score.
_REPEATED = 0.75


@dataclass(frozen=True)
class Match:
    drawer: DrawerRow
    span: Span
    score: float
    cosine: float | None
    is_exact: bool
    # How much of the query the passage itself holds, by late interaction.
    wording: float = 0.0


@dataclass(frozen=True)
class Findings:
    found: list[Match]
    profile: Profile
    weak: bool = False
    unindexed: int = 0
    degraded: str | None = None
    fallback: str | None = None
    # The query's identifiers that nothing in scope holds, and when it is weak, its words too.
    lacking: tuple[str, ...] = ()


@dataclass(frozen=True)
class Measured:
    candidates: list[Candidate]
    signals: list[Signals]
    gaps: Gaps
    by_model: bool
    unindexed: int
    degraded: str | None
    fallback: str | None
    scales: Sequence[float] = SAME_SCALE


@dataclass(frozen=True)
class Finder:
    store: Store
    vectors: Vectors
    query: Query
    scope: Scope
    profile: Profile = FALLBACK

    def find(self, limit: int, min_similarity: float | None = None) -> Findings:
        return self.rank(self.measure(limit), limit, min_similarity)

    def rank(self, measured: Measured, limit: int, min_similarity: float | None = None) -> Findings:
        """Return the best passage of each of the best drawers, with some to spare."""
        scores = _scores(measured, signals.weights(self.profile))
        scored = zip(scores, measured.candidates, measured.signals, strict=True)
        best: dict[int, tuple[float, Candidate, Signals]] = {}
        for entry in sorted(scored, key=lambda entry: (entry[0], entry[1].recorded_at), reverse=True):
            one = entry[1]
            close = min_similarity is None or one.cosine is None or one.cosine >= min_similarity
            if (close or one.exact >= OTHER_CASE) and len(best) < limit + _SPARE:
                best.setdefault(one.drawer, entry)
        with self.store.read() as db:
            stored = drawers.by_number(db, best)
        found = [
            Match(drawer, Span(one.start, one.stop), score, one.cosine, one.exact >= OTHER_CASE, its.wording)
            for score, one, its in best.values()
            if (drawer := stored.get(one.drawer)) and (drawer.visible or self.scope.include_hidden)
        ]
        gaps, profile = measured.gaps, self.profile.scaled(*measured.scales)
        scales = measured.scales if measured.by_model else None
        weak = doubt.is_weak(measured.signals, self.query, gaps, profile, scales)
        lacking = (*gaps.names, *(gaps.words if weak else ()))
        return Findings(found, profile, weak, measured.unindexed, measured.degraded, measured.fallback, lacking)

    def measure(self, limit: int) -> Measured:
        """Return every candidate with its signals, in no order."""
        with ThreadPoolExecutor(1) as pool, self.store.read() as db:
            rarity, depth = Rarity(db), max(_LEG_DEPTH, limit * 3)
            while True:
                near, keyword, degraded = self._legs(db, pool, rarity, depth)
                fused = fusion.fuse([(keyword, fusion.KEYWORD_WEIGHT), (near.passages, fusion.VECTOR_WEIGHT)])
                ranked, distinct = _spread(db, list(fused))
                # A few long drawers can fill both legs with their passages.
                if distinct >= limit or max(len(keyword), len(near.passages)) < depth or depth >= _DEEPEST:
                    break
                depth *= 4
            named = [passage for one in self.query.identifiers for passage in legs.exact(db, one, self.scope)]
            passages = self._shortlist(db, rarity, ranked, named, limit)
            comparing = None if degraded else pool.submit(self._compare, passages)
            pool_of = candidates.load(db, passages)
            for one in pool_of.values():
                one.fused = fused.get(one.passage, 0.0)
            gaps = doubt.gaps(db, self.query, self.scope, rarity, self._match_names(pool_of, set(named)))
            compared = comparing.result() if comparing else Comparison([], [], [], [])
            weights = [rarity.weight(word) for word in self._match_words(pool_of, compared)]
        context = signals.Asked(self.query, [weight / sum(weights) for weight in weights])
        found = list(pool_of.values())
        measured = signals.measure(found, context)
        by_model = bool(compared.words)
        return Measured(found, measured, gaps, by_model, near.unindexed, degraded, near.fallback, compared.scales)

    def _legs(
        self, db: Connection, pool: Executor, rarity: Rarity, depth: int
    ) -> tuple[Nearest, dict[int, float], str | None]:
        nearest = pool.submit(self.vectors.nearest, self.query.text, self.scope, depth)
        keyword = legs.keyword(db, self.query, self.scope, depth, rarity)
        try:
            return nearest.result(), keyword, None
        except ModelUnavailable as error:
            return Nearest([], [], 0), keyword, str(error)

    def _shortlist(self, db: Connection, rarity: Rarity, ranked: list[int], named: list[int], limit: int) -> list[int]:
        query, scope = self.query, self.scope
        chosen = ranked[: max(_SHORTLIST, limit * _PER_DRAWER)] + named
        read_around = ranked[_WIDELY_READ:_READ_AROUND]
        if query.period:
            since, before = max(query.period[0], scope.since or ""), min(query.period[2], scope.before or "~")
            then = list(legs.keyword(db, query, replace(scope, since=since, before=before), _IN_PERIOD, rarity))
            chosen, read_around = chosen + then, read_around + then
        chosen += candidates.neighbours(db, ranked[:_WIDELY_READ], scope, candidates.REACH)
        chosen += candidates.neighbours(db, read_around, scope, 1)
        return list(dict.fromkeys(chosen))

    def _match_names(self, pool: dict[int, Candidate], named: set[int]) -> list[float]:
        """Fill in how exactly each candidate holds the query's identifiers, and return the best match of each."""
        wanted = self.query.identifiers
        starts = [one.text.lower().partition(" ")[0][:SHORTEST_HASH] for one in wanted]
        best = [0.0] * len(wanted)
        for one in pool.values() if wanted else ():
            if one.passage in named or one.path or any(map(one.text.lower().__contains__, starts)):
                exact = signals.exactness(wanted, one.text, one.path)
                one.exact, best = sum(exact) / len(exact), list(map(max, best, exact))
        return best

    def _compare(self, passages: list[int]) -> Comparison:
        try:
            return self.vectors.compare(self.query.text, passages)
        except ModelUnavailable:
            return Comparison([], [], [], [])

    def _match_words(self, pool: dict[int, Candidate], compared: Comparison) -> list[str]:
        """Fill in each candidate's cosine and word matches, and return the words that they are of."""
        for passage, cosine, matches in zip(compared.passages, compared.cosines, compared.matches, strict=True):
            if passage in pool:
                pool[passage].cosine, pool[passage].matches = cosine, matches
        asked = compared.words or self.query.terms
        # Without token vectors, a word matches itself and nothing else.
        for one in (one for one in pool.values() if not one.matches):
            held = stems(one.text)
            one.matches = [float(stem(word) in held) for word in asked]
        return asked


def _scores(measured: Measured, weights: Signals) -> list[float]:
    """Score the candidates. A summary changes places with a lower turn of its session that it repeats."""
    found, measures = measured.candidates, measured.signals
    scores = [signals.score(one, weights) for one in measures]
    for n in (n for n, one in enumerate(found) if one.form == forms.SUMMARY):
        repeated = (
            turn
            for turn, one in enumerate(found)
            if one.session == found[n].session
            and one.form != forms.SUMMARY
            and one.exact >= found[n].exact
            and measures[turn].wording >= _REPEATED * measures[n].wording
        )
        turn = max(repeated, key=scores.__getitem__, default=n)
        scores[n], scores[turn] = sorted((scores[n], scores[turn]))
    return scores


def _spread(db: Connection, ranked: list[int]) -> tuple[list[int], int]:
    """Return the ranking with each drawer's few best passages only, and how many drawers it has."""
    owner = candidates.owners(db, ranked)
    taken: dict[int, int] = {}
    kept = []
    for passage in (passage for passage in ranked if passage in owner):  # An index may still list a purged one.
        taken[owner[passage]] = taken.get(owner[passage], 0) + 1
        if taken[owner[passage]] <= _PER_DRAWER:
            kept.append(passage)
    return kept, len(taken)
