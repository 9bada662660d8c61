"""Reads and writes instants. They are stored as UTC text of one width, so that text order is time order."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.text.validate import shown

Clock = Callable[[], datetime]

# Two machines' clocks differ by this much without anyone being wrong.
_SKEW = timedelta(minutes=1)
_PARTIAL = re.compile(r"(\d{4})(?:-(\d\d))?")
_COUNT = re.compile(r"\d{9,19}(?:\.\d+)?")
# These are compiled only if they are needed, since the hook imports this module.
# dateutil reads "GMT+5" as five hours west, as POSIX does, where JavaScript and people mean east.
_BESIDE_THE_DATE = r"\(.*\)|(?:GMT|UTC)\s*(?=[+-]\d)|日"
# What a text leaves out is filled in from these, so the two readings of a text that is no full date differ.
_FILLERS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 28, tzinfo=UTC))


def now() -> datetime:
    return datetime.fromtimestamp(time.time(), UTC)


def stamp(moment: datetime) -> str:
    return _utc(moment).isoformat(timespec="microseconds").replace("+00:00", "Z")


def moment(stamped: str) -> datetime:
    return datetime.fromisoformat(stamped)


class Day(str):
    """Holds a local day. It remembers its instant, so that a person can be shown the time too."""

    instant: str


def day(stamped: str) -> str:
    found = Day(local_day(stamped))
    found.instant = stamped
    return found


def local_day(stamped: str) -> str:
    """Return the day that an instant, or a result of `day`, fell on in this machine's time zone."""
    return local_minute(stamped)[:10]


def local_minute(stamped: str) -> str:
    instant = stamped.instant if isinstance(stamped, Day) else stamped
    # A date given with no time is stored as midnight UTC, and means that date everywhere.
    if len(instant) > 10 and not instant.startswith(("T00:00:00.000000", "T00:00:00Z"), 10):
        with suppress(OverflowError, OSError, ValueError):
            return moment(instant).astimezone().isoformat(" ", "minutes")[:16]
    return instant[:16].replace("T", " ")


def second(stamped: str) -> str:
    return stamped[:19] + "Z"


def parse(field: str, value: object) -> datetime:
    """Read an ISO 8601 time, or the start of a day, month or year. With no zone it is UTC."""
    try:
        if isinstance(value, datetime):
            return _utc(value)
        if isinstance(value, str):
            if partial := _PARTIAL.fullmatch(value.strip()):
                return datetime(int(partial[1]), int(partial[2] or 1), 1, tzinfo=UTC)
            return _utc(datetime.fromisoformat(value.strip()))
    except (ValueError, OverflowError):
        pass
    raise InvalidInput(f"{field} is not a date: {shown(value)}. Write it as 2026-03-14 or 2026-03-14T09:30:00Z.")


def optional(field: str, value: object) -> datetime | None:
    return None if value is None or value == "" else parse(field, value)


def from_caller(field: str, value: object, present: datetime) -> datetime:
    given = optional(field, value) or present
    if given > present + _SKEW:
        raise InvalidInput(
            f"{field} is in the future: {second(stamp(given))}, and it is now {second(stamp(present))}. "
            "Give a past time with its zone, or leave it out."
        )
    return min(given, present)


def from_file(value: object) -> datetime | None:
    """Read a file's timestamp: a date in any plain spelling, or a count since 1970. Return None if it is neither."""
    try:
        if isinstance(value, str) and _COUNT.fullmatch(value.strip()):
            value = float(value)
        if isinstance(value, int | float) and not isinstance(value, bool):
            # Seconds, or their thousandths, millionths or billionths.
            return datetime.fromtimestamp(
                next((value / n for n in (1, 1e3, 1e6) if value / n <= 1e11), value / 1e9), UTC
            )
        if isinstance(value, str) and len(value) < 100 and len(readings := _readings(value)) == 1:
            return readings.pop()
        return optional("timestamp", value)
    except (InvalidInput, ValueError, OverflowError, OSError):
        return None


def stated(field: str, value: object) -> datetime:
    """Read a file's time that must be understood. Raises InvalidInput."""
    if found := from_file(value):
        return found
    cause = "could be day first or month first" if is_ambiguous(value) else "is not a date"
    raise InvalidInput(f"{field} {cause}: {shown(value)}. Write it as 2026-03-14 or 2026-03-14T09:30:00Z.")


def is_ambiguous(value: object) -> bool:
    """Say whether a date could have the day or the month first, as 01/02/2026 could."""
    return isinstance(value, str) and len(value) < 100 and len(_readings(value)) > 1


def _readings(text: str) -> set[datetime]:
    with suppress(ValueError, OverflowError):
        return {_utc(datetime.fromisoformat(text.strip()))}
    from dateutil import parser

    text = re.sub("[年月] ?", "/", re.sub(_BESIDE_THE_DATE, " ", text.upper().replace(".M.", "M"))).strip()
    # A full date has at least a day and a year. One run of digits, or a version such as 1.2.3, is none.
    if len(re.findall(r"\d+", text)) < 2 or re.fullmatch(r"\d\d?\W\d\d?\W\d", text):
        return set()
    # Nobody puts the day straight after the year, or the month first between points.
    is_year_first = re.search(r"(?<!\d)\d{4}[-/. ]+\d\d?[-/. ]+\d\d?(?![\d:])", text)
    orders = [False] if is_year_first else [True] if re.search(r"\d\.\d+\.", text) else [True, False]
    readings = set()
    for day_first in orders:
        with suppress(ValueError, ArithmeticError):
            one, other = (_utc(parser.parse(text, default=at, dayfirst=day_first, tzinfos=_offset)) for at in _FILLERS)
            if one == other:
                # The century of a short year must not depend on today. POSIX starts them at 1969.
                is_short = one.year >= 2069 and str(one.year) not in text
                readings.add(one.replace(year=one.year - 100 * is_short))
    return readings


def _offset(zone: str | None, seconds: int | None) -> int:
    """Return a zone's offset for dateutil. A name alone is refused, since one such as CST stands for several zones."""
    if zone and seconds is None:
        raise ValueError(zone)
    return seconds or 0


def _utc(value: datetime) -> datetime:
    return value.replace(tzinfo=UTC) if value.tzinfo is None else value.astimezone(UTC)


def bound(field: str, value: object, present: datetime) -> datetime | None:
    """Read one end of a period: an ISO time, a local day, a span back such as 7d, "today" or "yesterday"."""
    word = value.strip().lower() if isinstance(value, str) else ""
    with suppress(OverflowError, ValueError, OSError):
        if span := re.fullmatch(r"(\d{1,6}) ?([hdw])", word):
            return present - int(span[1]) * timedelta(hours={"h": 1, "d": 24, "w": 7 * 24}[span[2]])
        if word in ("today", "yesterday"):
            local = present.astimezone().date() - timedelta(days=word == "yesterday")
            return datetime.combine(local, datetime.min.time()).astimezone(UTC)
    try:
        given = optional(field, value)
    except InvalidInput as error:
        advice = "Write it as 2026-03-14, 2026-03-14T09:30:00Z, 12h, 7d, 4w, today or yesterday."
        raise InvalidInput(f"{field} is not a date or a span: {shown(value)}. {advice}") from error
    with suppress(OverflowError, ValueError, OSError):
        if given and word and len(word) <= len("2026-03-14"):
            return given.replace(tzinfo=None).astimezone(UTC)
    return given


def bare_date(edge: str | None) -> str:
    """Return how a date with no time is stored, if that day begins here at this stamp. Otherwise return ""."""
    with suppress(OverflowError, ValueError, OSError):
        if edge and (local := moment(edge).astimezone()).time() == datetime.min.time():
            return stamp(local.replace(tzinfo=UTC))
    return ""


def period(since: object, before: object, present: datetime) -> tuple[str | None, str | None]:
    """Return a period's two ends as stamps. Raises InvalidInput."""
    start, end = bound("since", since, present), bound("before", before, present)
    if start and end and start >= end:
        raise InvalidInput("since must be earlier than before. For one day, make before the next day.")
    return stamp(start) if start else None, stamp(end) if end else None
