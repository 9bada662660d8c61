"""Measures how well a text answers a query, as a few named signals, and weighs them into a score.

The model's profile holds the weights that are fitted. Those here are policy, and are set by hand.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from operator import mul
from typing import TYPE_CHECKING, NamedTuple

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.search.candidates import SPEECH, Candidate, is_short_question
from mempalace_mcp.search.dates import speaks_of_time
from mempalace_mcp.store.drawers import FIRST_CONFIDENCE
from mempalace_mcp.text.identifiers import Identifier

if TYPE_CHECKING:  # The hook imports this module.
    from mempalace_mcp.search.query import Query


class Signals(NamedTuple):
    meaning: float  # The cosine of query and passage.
    found: float  # Its fused rank in the keyword and vector searches.
    wording: float  # Late interaction: each query word's closest word in the passage, averaged by rarity.
    wording_nearby: float  # The same, where the closest word may be in a neighbouring turn.
    wording_in_session: float  # The same, where it may be in any of the session's candidates.
    leaning: float  # The gain from neighbouring turns, weighted up for a short passage.
    answers: float  # The wording score of the note before it, if that note is a question.
    session: float  # The best meaning and wording of one passage of its session.
    dated: float  # It was recorded in the period that the query names, or just after.
    tells_when: float  # The query asks when, and it speaks of time.
    author: float  # The query names who said it.
    length: float  # ln(characters), up to a paragraph's: very short turns seldom answer anything.

    # These are 0 unless it was cut from a conversation.
    typed: float = 0.0  # A person wrote it there, and did not paste it.
    stated: float = 0.0  # It was filed as a decision, a preference or a problem.
    reason: float = 0.0  # It gives a reason or a cause.
    follows: float = 0.0  # It comes soon after a person's message that matches the query.
    later: float = 0.0  # The share of the best matches that are no newer than it is.
    continues: float = 0.0  # It is not the start of its message.
    conversation: float = 0.0  # Nothing in it was worth extracting, as in step narration or a paste.
    document: float = 0.0  # It is from a plan's details or a commit message.
    summary: float = 0.0  # It is from a compaction summary.

    exact: float = 0.0  # It holds the query's identifiers exactly, weighted by their share of the query.
    verbatim: float = 0.0  # It holds the whole query, such as an error message, word for word.
    written: float = 0.0  # It is a note or a file, and so gets none of what a conversation's structure adds.
    taken_back: float = 0.0
    confidence: float = 0.0  # Above or below that of a new drawer.


_POLICY = {"exact": 20.0, "verbatim": 5.0, "written": 4.0, "taken_back": -2.0, "confidence": 4.0}
FITTED = tuple(name for name in Signals._fields if name not in _POLICY)
# A stale memory loses this much of its score, which ranks it with raw conversation.
STALE_PENALTY = 2.0
# A file's passage gets this share of a note's bonus, which ranks it with an ordinary answer.
_WRITTEN_FILE = 0.4
# The weight of a word that is matched in a neighbouring turn, by that turn's distance.
_CARRY = {-2: 0.8, -1: 0.9, 1: 0.85, 2: 0.75}
_PARAGRAPH = 400
# A turn with fewer characters than this, such as "go ahead", gains nothing from its neighbours.
_REMARK = 25
_BEST_MATCHES = 8
_PHRASE = 4
# The bonus for following a matching request decays by a factor of e over this many passages.
_FOLLOWING = 12
_STATEMENT_ROOMS = ("decisions", "preferences", "problems")
_REASONS = (
    *("cause", "due to", "so that", "that's why", "which means", "instead of", "rather than", "otherwise"),
    *("since ", "the issue ", "the problem ", "the bug ", "the reason ", "the fix "),
)


@dataclass(frozen=True)
class Asked:
    query: "Query"
    # The share of the query that each of its words stands for, in the order of `Candidate.matches`.
    shares: list[float]


def measure(candidates: list[Candidate], context: Asked) -> list[Signals]:
    query, shares = context.query, context.shares
    wording = {one.passage: _weighted(one.matches, shares) for one in candidates}
    own = {one.passage: (one.cosine or 0.0) + wording[one.passage] for one in candidates}
    sessions: dict[int, list[Candidate]] = defaultdict(list)
    for one in candidates:
        sessions[-one.passage if one.session is None else one.session].append(one)
    named = {name for name in {one.added_by for one in candidates} if query.names(name)}
    best = sorted(candidates, key=lambda one: -own[one.passage])[:_BEST_MATCHES]
    dates = sorted(one.recorded_at for one in best)
    # A question gets no bonus for a verbatim match, which would find only the same question asked earlier.
    said = query.text.lower().split()
    phrase = " ".join(said) if len(said) >= _PHRASE and "?" not in query.text else ""
    found = {}
    for together in sessions.values():
        in_session = _weighted(map(max, zip(*(one.matches for one in together), strict=True)), shares)
        best_in_session = max(own[one.passage] for one in together)
        asking = [
            (one.position, math.exp(5 * (own[one.passage] - own[best[0].passage])))
            for one in together
            if one.origin == "human" and one.position is not None and one.kind in SPEECH
        ]
        for one in together:
            asked, is_speech = one.around.get(-1), one.kind in SPEECH
            is_remark = is_speech and len(one.text) < _REMARK
            # What a person stated or asked makes sense alone, so it is not about whatever was said beside it.
            is_whole = one.origin == "human" and (one.room in _STATEMENT_ROOMS or is_short_question(one.text))
            is_alone = is_remark or (is_speech and is_whole)
            nearby = _weighted(_nearby(one), shares) if one.around and not is_alone else wording[one.passage]
            length = math.log(min(max(len(one.text), 20), _PARAGRAPH) / _PARAGRAPH)
            follows = [] if is_remark else asking
            if is_alone:  # The only request that it follows from is itself.
                follows = [(place - 1, match) for place, match in follows if place == one.position]
            found[one.passage] = Signals(
                meaning=one.cosine or 0.0,
                found=math.log1p(200 * one.fused),
                wording=wording[one.passage],
                wording_nearby=nearby,
                wording_in_session=in_session,
                leaning=-length * (nearby - wording[one.passage]),
                answers=wording[asked.passage] if asked and not is_speech and "?" in asked.text[-200:] else 0.0,
                session=best_in_session,
                dated=_dated(one, query),
                tells_when=query.asks_when and speaks_of_time(one.text),
                author=one.added_by in named,
                length=length,
                **(_structure(one, follows, dates) if is_speech else {}),
                exact=one.exact * query.literalness**2,
                verbatim=bool(phrase) and phrase in one.text.lower(),
                written=0.0 if is_speech else _WRITTEN_FILE if one.kind == "file" else 1.0,
                taken_back=one.form == forms.TAKEN_BACK,
                confidence=one.confidence - FIRST_CONFIDENCE,
            )
    return [found[one.passage] for one in candidates]


def weights(fitted: Mapping[str, float]) -> Signals:
    return Signals(**fitted, **_POLICY)


def score(signals: Signals, weights: Signals) -> float:
    return _weighted(signals, weights)


def exactness(identifiers: Iterable[Identifier], text: str, path: str = "") -> list[float]:
    """Return how exactly a text holds each identifier. A file's name may also match the path that it was mined from."""
    return [
        max(one.match(text), one.match(path) if path and ("." in one.text or "/" in one.text) else 0.0)
        for one in identifiers
    ]


def coverage(wanted: Set[str], held: Set[str]) -> float:
    """Return the share of the wanted stems that are held, or 0 if none is wanted."""
    return len(wanted & held) / max(1, len(wanted))


def likeness(one: Set[str], other: Set[str]) -> float:
    """Return the share of two texts' stems that both have."""
    return coverage(one | other, one & other)


def _structure(one: Candidate, asking: list[tuple[int, float]], dates: list[str]) -> dict[str, float]:
    """Return the signals of a conversation. `asking` holds the place and the match of the session's requests."""
    here, is_raw = one.position or 0, one.kind == "conversation"
    after = sum(match * math.exp((place - here) / _FOLLOWING) for place, match in asking if place < here)
    return {
        "typed": one.origin == "human" and not one.form,
        "stated": one.room in _STATEMENT_ROOMS,
        "reason": any(map(one.text.lower().__contains__, _REASONS)),
        "follows": math.log1p(20 * after),
        "later": bisect_right(dates, one.recorded_at) / len(dates),
        "continues": one.continues,
        "conversation": is_raw,
        "document": is_raw and one.form in (forms.PLAN, forms.COMMIT),
        "summary": one.form == forms.SUMMARY,
    }


def _weighted(values: Iterable[float], shares: Iterable[float]) -> float:
    total: float = sum(map(mul, values, shares))
    return total


def _nearby(one: Candidate) -> list[float]:
    best = one.matches
    for distance, other in one.around.items():
        carry = _CARRY[distance]
        best = [mine if mine > carry * its else carry * its for mine, its in zip(best, other.matches, strict=True)]
    return best


def _dated(one: Candidate, query: "Query") -> float:
    if query.period is None or not query.period[0] <= one.recorded_at < query.period[2]:
        return 0.0
    return 1.0 if one.recorded_at < query.period[1] else 0.8
