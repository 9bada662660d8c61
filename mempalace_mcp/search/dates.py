"""Finds the period that a query names, in local days, and tells whether a text speaks of time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from mempalace_mcp.derive.lexicon import MONTHS, WEEKDAYS

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS.split())
_WEEKDAYS = WEEKDAYS.split()
_SPAN_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "few": 3}

# These are compiled only when they are needed, since the hook imports this module.
_ISO = r"(?<![\w.-])(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)(?:-(?P<day>\d\d))?\b"
_WRITTEN = (
    r"(?i)(?P<cue>\b(?:in|during|of|since|last|early|late) )?"
    r"(?:(?<![\w.#:])(?P<first>\d\d?)(?:st|nd|rd|th)? (?P<of>of )?)?"
    rf"\b(?P<month>{_MONTH}|sept)\b\.?(?: (?P<day>\d\d?)(?P<ordinal>st|nd|rd|th)?\b)?"
    r"(?:(?:,? ?| of )(?P<year>(?:19|20)\d\d)\b)?"
)
_YEAR = r"(?i)\b(?P<cue>in|during|of) (?P<year>(?:19|20)\d\d)\b"
_RELATIVE = (
    rf"\b(?:(?<!\w\.)(?P<day>today|yesterday)(?!\()|(?P<which>this|last|past) (?P<span>week|month|year)"
    rf"|(?:last|on) (?P<weekday>{'|'.join(_WEEKDAYS)})"
    rf"|(?P<count>\d{{1,2}}|{'|'.join(_COUNTS)}) (?P<unit>day|week|month|year)s? ago)\b"
)
_TIME_TALK = (
    rf"(?i)\b(?:yesterday|today|tonight|tomorrow|ago|recently|(?:19|20)\d\d|{'|'.join(_WEEKDAYS)}"
    rf"|{MONTHS.replace(' may', '').replace(' ', '|')}"
    r"|(?:last|next|this|past) (?:night|week(?:end)?|month|year|summer|winter|spring|autumn|fall))\b"
)

# What follows a number that is an amount.
_UNIT = (
    r"(?i)[.,]\d|%|[ -](?:[mnµ]?s|sec|min|[kmgt]i?b|px|[kmc]m|kg|rpm|[rq]ps|[kmg]?hz|usd|eur|percent|per|people"
    r"|(?:(?:milli)?second|minute|hour|day|week|month|year|time|step|row|line|byte|bit|char|character|word|token"
    r"|pixel|mile|dollar|item|record|iteration)s?|or (?:more|less|fewer|so))\b"
)
_PLURAL = r" (?!(?:was|has|does|its|as|always|perhaps|besides|towards)\b)[a-z]+[^\Wisu]s\b"
# What comes before "of" and an amount.
_MEASURE = (
    r"(?i)\b(?:an? (?:\w+ )?\w+|limit|max(?:imum)?|min(?:imum)?|size|length|width|height|depth|timeout|delay|interval"
    r"|count|total|value|cap|quota|budget|batch|rate|threshold|port|id|seed|offset|default|cost|price|score|ttl"
    r"|capacity|latency|number|multiple|out|instead|\d+)s? $"
)
_PART_OF_YEAR = (
    r"(?i)\b(?:as|start|beginning|middle|end|rest|all|most|half|quarter|[qh][1-4]|(?:day|week|month|year)s?"
    r"|spring|summer|autumn|fall|winter) $"
)
_BEFORE_A_DAY = r"(?i)\b(?:on|from|since|until|till|by|before|after|the|for|of|around|between) $"
# The verb "may" is followed by another verb. The month ends a phrase.
_PHRASE_ENDS = (
    r"(?i)(?! +[^\W\d])| +(?:about|after|and|at|before|but|by|did|during|for|from|i|in|last|of|on|or(?! may)"
    r"|regarding|that|the|this|to|until|was|we|were|what|when|where|which|who|why|with)\b"
)
_AFTER_THE_VERB = r"(?i) (?:be|not|have|also|still|never|well|need|fail|break|cause|work|run)\b"
_RECENT_YEARS = 15
_LOOK_BEHIND = 60


class NamedPeriod(NamedTuple):
    start: datetime
    end: datetime


def named_in(query: str, now: datetime) -> NamedPeriod | None:
    """Return the period that the query names. `now` places "last week", and a month that comes with no year."""
    local = now.astimezone().date()
    for year, month, day in _calendar_dates(query, local):
        with suppress(ValueError, OverflowError, OSError):
            return _calendar(year, month, day)
    with suppress(ValueError, OverflowError, OSError):
        return _relative(query, local)
    return None


def speaks_of_time(text: str) -> bool:
    return bool(re.search(_TIME_TALK, text))


def _calendar_dates(query: str, now: date) -> Iterator[tuple[int, int | None, int]]:
    """Yield the year, month and day of each date. A whole year has no month, and a whole month has day 0."""
    for iso in re.finditer(_ISO, query):
        if iso["day"] or not re.match(_UNIT, query[iso.end() :]):
            yield int(iso["year"]), int(iso["month"]), int(iso["day"] or 0)
    for written in re.finditer(_WRITTEN, query, re.ASCII):
        if _is_date(written, *_around(written)):
            month = [name[:3] for name in MONTHS.split()].index(written["month"][:3].lower()) + 1
            year = int(written["year"] or now.year - (month > now.month))
            yield year, month, int(written["first"] or written["day"] or 0)
    for found in re.finditer(_YEAR, query):
        if _is_year(found, *_around(found), now.year):
            yield int(found["year"]), None, 0


def _around(found: re.Match[str]) -> tuple[str, str]:
    return found.string[max(0, found.start() - _LOOK_BEHIND) : found.start()], found.string[found.end() :]


def _is_date(written: re.Match[str], before: str, after: str) -> bool:
    """Tell a month with its day or year from a verb or an abbreviation beside a number."""
    name, has_day = written["month"].lower(), written["first"] or written["day"]
    if (has_day and written["year"]) or written["ordinal"] or written["of"]:
        return True
    if written["year"] or written["day"]:
        is_introduced = written["cue"] or re.search(_BEFORE_A_DAY, before)
        is_verb = name in ("may", "march") and not is_introduced
        is_count = is_verb and has_day and written["month"].islower() and re.match(_PLURAL, after)
        is_amount = not is_introduced and re.match(_UNIT, after)
        return not (is_amount or is_count or (is_verb and re.match(_AFTER_THE_VERB, after)))
    if not (has_day or written["cue"]):
        return False
    is_capitalised = written["month"] == "May" and not re.match(_AFTER_THE_VERB, after)
    return name != "may" or is_capitalised or written[0].endswith(".") or bool(re.match(_PHRASE_ENDS, after))


def _is_year(found: re.Match[str], before: str, after: str, this_year: int) -> bool:
    """Tell a year from an amount that looks like one."""
    year = int(found["year"])
    is_recent = this_year - _RECENT_YEARS <= year <= this_year
    if year > this_year + 1 or re.match(_UNIT, after) or (not is_recent and re.match(_PLURAL, after)):
        return False
    if found["cue"].lower() != "of" or re.search(_PART_OF_YEAR, before):
        return True
    return is_recent and not (re.search(_MEASURE, before) or re.match(_PLURAL, after))


def _calendar(year: int, month: int | None, day: int) -> NamedPeriod:
    if month is None:
        return _local(date(year, 1, 1), date(year + 1, 1, 1))
    start = date(year, month, day or 1)
    return _local(start, start + timedelta(days=1) if day else (start + timedelta(days=31)).replace(day=1))


def _local(start: date, end: date) -> NamedPeriod:
    """Return the period between two local midnights. The clocks may change between them."""
    return NamedPeriod(*(datetime.combine(day, time()).astimezone() for day in (start, end)))


def _relative(query: str, now: date) -> NamedPeriod | None:
    found = re.search(_RELATIVE, query.lower())
    if found is None:
        return None
    if found["span"]:
        oldest, newest = _SPAN_DAYS[found["span"]] * (2 if found["which"] == "last" else 1), 0
    elif found["unit"]:
        size = _SPAN_DAYS[found["unit"]]
        middle = size * (_COUNTS.get(found["count"]) or int(found["count"]))
        oldest, newest = middle + size // 2, middle - size // 2
    elif found["weekday"]:
        oldest = newest = (now.weekday() - _WEEKDAYS.index(found["weekday"]) - 1) % 7 + 1
    else:
        oldest = newest = int(found["day"] == "yesterday")
    return _local(now - timedelta(days=oldest), now - timedelta(days=newest - 1))
