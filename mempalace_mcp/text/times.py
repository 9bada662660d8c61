"""Instants. They are stored as UTC text of one width, so that text order is time order."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.text.checks import shown

Clock = Callable[[], datetime]

# Two machines' clocks differ by this much without anyone being wrong.
_SKEW = timedelta(minutes=1)
_PARTIAL = re.compile(r"(\d{4})(?:-(\d\d))?")


def now() -> datetime:
    return datetime.now(UTC)


def stamp(moment: datetime) -> str:
    return _utc(moment).isoformat(timespec="microseconds").replace("+00:00", "Z")


def moment(stamped: str) -> datetime:
    return datetime.fromisoformat(stamped)


def day(stamped: str) -> str:
    return stamped[:10]


def second(stamped: str) -> str:
    return stamped[:19] + "Z"


def parse(field: str, value: object) -> datetime:
    """An ISO 8601 time, or the start of a day, month or year. With no zone it is UTC."""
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
    """A file's timestamp, as ISO text or as seconds or milliseconds since 1970. None if it is neither."""
    try:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
        return optional("timestamp", value)
    except (InvalidInput, ValueError, OverflowError, OSError):
        return None


def _utc(value: datetime) -> datetime:
    return value.replace(tzinfo=UTC) if value.tzinfo is None else value.astimezone(UTC)
