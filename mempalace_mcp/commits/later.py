"""Chooses the later commits that bear on a hit, and words each as a line."""

from collections.abc import Iterator, Sequence

from mempalace_mcp.commits import table
from mempalace_mcp.commits.matching import Match, Matcher
from mempalace_mcp.commits.outcomes import Exchange
from mempalace_mcp.text import passages, times
from mempalace_mcp.text.words import stems

_WEIGHED = 8
_OF_SUBJECT, _OF_HIT, _OF_FILES = 0.6, 0.3, 0.25
_MOST_OF_HIT = 1.5
_BEARS, _CLOSE_TO_BEST = 0.0, 0.0
_SUBJECT, _LINE = 110, 160
# A line of the body is given if it has this much more of the query than the subject has.
_LINE_ADDS = 0.25


def bearing(matcher: Matcher, matches: Sequence[Match], exchange: Exchange, said: str) -> list[tuple[float, Match]]:
    """Return the later commits that are about both the query and the hit, each with its score, best first."""
    later = (one for one in matches if one.commit.wing == exchange.wing and one.commit.at > exchange.at)
    named = [one for one in later if not one.commit.is_merge and matcher.share(one.subject)]
    named.sort(key=lambda one: -matcher.share(one.held) - _OF_SUBJECT * matcher.share(one.subject))
    told = stems(said) if named else set()
    scored = [(_score(matcher, one, exchange, told), one) for one in named[:_WEIGHED] if not exchange.made(one.commit)]
    best = max((score for score, _ in scored), default=0.0)
    return sorted((one for one in scored if one[0] >= max(_BEARS, best * _CLOSE_TO_BEST)), key=lambda one: -one[0])


def _score(matcher: Matcher, match: Match, exchange: Exchange, told: set[str]) -> float:
    shared = sum(matcher.rarity(match.subject[one]) for one in match.subject.keys() & told - matcher.weights.keys())
    files = match.commit.files
    match.__dict__["f"] = (matcher.share(match.held), matcher.share(match.subject), shared, len(files & exchange.files), len(exchange.files), len(files), matcher.share(match.subject.keys() & told), len(match.subject.keys() & matcher.weights.keys()))
    return (
        matcher.share(match.held)
        + _OF_SUBJECT * matcher.share(match.subject)
        + _OF_HIT * min(shared, _MOST_OF_HIT)
        + _OF_FILES * (not files.isdisjoint(exchange.files))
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
        yield matcher.share(stems(sentence).difference(match.subject)), sentence
