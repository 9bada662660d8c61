"""Chooses the later commits that bear on a hit, and words each as a line."""

from collections.abc import Iterator, Sequence
from itertools import islice

from mempalace_mcp.commits import table
from mempalace_mcp.commits.matching import Match, Matcher
from mempalace_mcp.commits.outcomes import Exchange
from mempalace_mcp.text import passages, times
from mempalace_mcp.text.words import words

# A commit must hold this share of the query.
LEAST = 0.5
_WEIGHED = 6
# What adds to that share: the rarity of those words, the share in its subject, its subject's other words that the hit
# has too, and a file that the hit's exchange edited.
_OF_AMOUNT, _OF_SUBJECT, _OF_HIT, _OF_FILES = 0.2, 0.6, 0.3, 0.25
_MOST_OF_HIT = 1.5
_BEARS, _CLOSE_TO_BEST = 1.32, 0.75
_SUBJECT, _LINE = 110, 160
# A line of the body is given if it has this much more of the query than the subject has.
_LINE_ADDS = 0.25


def bearing(matcher: Matcher, matches: Sequence[Match], exchange: Exchange, said: str) -> list[tuple[float, Match]]:
    """Return the later commits that are about both the query and the hit, each with its score, best first."""
    later = (one for one in matches if one.commit.wing == exchange.wing and one.commit.at > exchange.at)
    named = (one for one in later if matcher.share(one.held) >= LEAST and matcher.share(one.subject))
    others = (one for one in named if not (one.commit.is_merge or one.commit.lists(exchange.subjects)))
    weighed = list(islice(others, _WEIGHED))
    told = set(words(said)) if weighed else set()
    scored = [(_score(matcher, one, exchange, told), one) for one in weighed]
    best = max((score for score, _ in scored), default=0.0)
    return sorted((one for one in scored if one[0] >= max(_BEARS, best * _CLOSE_TO_BEST)), key=lambda one: -one[0])


def _score(matcher: Matcher, match: Match, exchange: Exchange, told: set[str]) -> float:
    shared = (word for key, word in match.subject.items() if word in told and key not in matcher.weights)
    return (
        matcher.share(match.held)
        + _OF_AMOUNT * matcher.amount(match.held)
        + _OF_SUBJECT * matcher.share(match.subject)
        + _OF_HIT * min(sum(map(matcher.rarity, shared)), _MOST_OF_HIT)
        + _OF_FILES * (not match.commit.files.isdisjoint(exchange.files))
    )


def line(matcher: Matcher, match: Match) -> str:
    commit = match.commit
    head = f"{commit.sha[:8]} {times.local_day(commit.at)} {passages.shorten(commit.subject, _SUBJECT)}"
    if matcher.share(match.held.difference(match.subject)) < _LINE_ADDS:
        return head
    adds, sentence = max(_sentences(matcher, match), default=(0.0, ""))
    return f"{head} — {passages.shorten(sentence, _LINE)}" if adds >= _LINE_ADDS else head


def _sentences(matcher: Matcher, match: Match) -> Iterator[tuple[float, str]]:
    body = table.unwrapped(match.text.removeprefix(match.commit.subject))
    for sentence in (span.of(body).lstrip("*- ") for span in passages.sentences(body)):
        yield matcher.share((matcher.held_by(sentence) & match.held).difference(match.subject)), sentence
