"""Runs a search: the legs choose candidates, and the signals put them in order."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.errors import ModelUnavailable
from mempalace_mcp.search import candidates, doubt, fusion, legs, signals
from mempalace_mcp.search.candidates import Candidate
from mempalace_mcp.search.doubt import Gaps
from mempalace_mcp.search.findings import Ranked, Ranking, Remarks, Search
from mempalace_mcp.search.query import Query
from mempalace_mcp.search.rarity import Rarity
from mempalace_mcp.search.signals import Signals
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text.identifiers import OTHER_CASE, SHORTEST_HASH
from mempalace_mcp.text.words import is_foreign, stem, stems
from mempalace_mcp.vectors.profiles import BY_KEYWORD, FALLBACK, Profile
from mempalace_mcp.vectors.protocol import Comparison, Model, Nearest

_LEG_DEPTH = 100
_DEEPEST = 3200
_SHORTLIST = 50
# The best 12 passages bring two neighbouring turns each way into the shortlist, and those up to the 30th bring one.
_WIDELY_READ, _READ_AROUND = 12, 30
_IN_PERIOD = 20
_PER_DRAWER = 3
# Matches beyond the limit, since several make one hit, and newer ones replace some.
_SPARE = 15
# A summary is taken to repeat a turn that reaches this share of its wording score.
_REPEATED = 0.75
_NONE_NEAR, _NOT_COMPARED = Nearest([], [], 0), Comparison([], [], [], [])


@dataclass(frozen=True)
class Measured:
    candidates: list[Candidate]
    signals: list[Signals]
    gaps: Gaps
    remarks: Remarks


@dataclass(frozen=True)
class Finder:
    """Runs in the process that holds the model. Without a `model`, keywords decide."""

    store: Store
    model: Model | None
    search: Search
    profile: Profile = FALLBACK

    @property
    def query(self) -> Query:
        return self.search.query

    @property
    def scope(self) -> Scope:
        return self.search.scope

    def rank(self) -> Ranking:
        """Return the best passage of each of the best drawers, with some to spare."""
        measured, search = self.measure(), self.search
        has_vectors = any(one.cosine is not None for one in measured.candidates)
        scores = _scores(measured, signals.weights(self.profile.weights if has_vectors else BY_KEYWORD))
        scored = list(zip(scores, measured.candidates, measured.signals, strict=True))
        if search.only_memories:
            scored = [entry for entry in scored if _is_memory(entry[1], search.own_session)]
        best: dict[int, Ranked] = {}
        considered = sorted(scored, key=lambda entry: (entry[0], entry[1].recorded_at), reverse=True)
        for score, one, its in considered:
            close = search.min_similarity is None or one.cosine is None or one.cosine >= search.min_similarity
            is_exact = one.exact >= OTHER_CASE
            # Where the model has no say, a passage needs one of the query's words.
            is_junk = one.cosine is None and not (one.exact or its.wording_nearby)
            if (close or is_exact) and not is_junk and len(best) < search.limit + _SPARE:
                ranked = Ranked(one.drawer, one.start, one.stop, score, one.cosine, is_exact, its.wording)
                best.setdefault(one.drawer, ranked)
        gaps, remarks = measured.gaps, measured.remarks
        profile, scales = self.profile.scaled(*remarks.scales), remarks.scales if remarks.by_model else None
        weak = doubt.is_weak([its for _, _, its in considered], self.query, gaps, profile, scales)
        lacking = (*gaps.names, *(gaps.words if weak else ()))
        return Ranking(list(best.values()), replace(remarks, weak=weak, lacking=lacking))

    def measure(self) -> Measured:
        """Return every candidate with its signals, in no order."""
        model, degraded = self._model_that_reads()
        limit = self.search.limit
        with ThreadPoolExecutor(1) as pool, self.store.read() as db:
            rarity, depth = Rarity(db), max(_LEG_DEPTH, limit * 3)
            while True:
                nearest = pool.submit(model.nearest, self.query.text, self.scope, depth) if model else None
                keyword = legs.keyword(db, self.query, self.scope, depth, rarity)
                try:
                    near = nearest.result() if nearest else _NONE_NEAR
                except ModelUnavailable as error:
                    near, model, degraded = _NONE_NEAR, None, str(error)
                fused = fusion.fuse([(keyword, fusion.KEYWORD_WEIGHT), (near.passages, fusion.VECTOR_WEIGHT)])
                ranked, distinct = _spread(db, list(fused))
                # A few long drawers can fill both legs with their passages.
                if distinct >= limit or max(len(keyword), len(near.passages)) < depth or depth >= _DEEPEST:
                    break
                depth *= 4
            named = [passage for one in self.query.identifiers for passage in legs.exact(db, one, self.scope)]
            passages = self._shortlist(db, rarity, ranked, named, limit)
            comparing = pool.submit(self._compare, model, passages) if model else None
            pool_of = candidates.load(db, passages)
            for one in pool_of.values():
                one.fused = fused.get(one.passage, 0.0)
            gaps = doubt.gaps(db, self.query, self.scope, rarity, self._match_names(pool_of, set(named)))
            compared = comparing.result() if comparing else _NOT_COMPARED
            weights = [rarity.weight(word) for word in self._match_words(pool_of, compared)]
        context = signals.Asked(self.query, [weight / sum(weights) for weight in weights])
        found = list(pool_of.values())
        remarks = Remarks(False, near.unindexed, degraded, near.fallback, (), bool(compared.words), compared.scales)
        return Measured(found, signals.measure(found, context), gaps, remarks)

    def _model_that_reads(self) -> tuple[Model | None, str | None]:
        """Return the model if it can read the query, and the reason if it cannot be had."""
        try:
            is_lost = self.model and is_foreign(self.query.text) and self.model.reads_only_english()
        except ModelUnavailable as error:
            return None, str(error)
        return None if is_lost else self.model, None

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

    def _compare(self, model: Model, passages: list[int]) -> Comparison:
        try:
            return model.compare(self.query.text, passages)
        except ModelUnavailable:
            return _NOT_COMPARED

    def _match_words(self, pool: dict[int, Candidate], compared: Comparison) -> list[str]:
        """Fill in each candidate's cosine and word matches, and return the words that they are of."""
        known, unknown = compared.words, []
        if not known:
            unknown = self.query.terms
        elif compared.only_english:
            unknown = [term for term in self.query.terms if not term.isascii()]
        for passage, cosine, matches in zip(compared.passages, compared.cosines, compared.matches, strict=True):
            if passage in pool and not (compared.only_english and is_foreign(pool[passage].text)):
                pool[passage].cosine, pool[passage].matches = cosine, matches
        # Without token vectors, a word matches itself and nothing else.
        asked = [*known, *unknown]
        for one in (one for one in pool.values() if len(one.matches) < len(asked)):
            held = stems(one.text)
            one.matches += [float(stem(word) in held) for word in asked[len(one.matches) :]]
        return asked


def _is_memory(one: Candidate, own_session: int | None) -> bool:
    is_own = own_session is not None and one.session == own_session
    return not is_own and (one.kind != "conversation" or one.form == forms.COMMIT)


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
