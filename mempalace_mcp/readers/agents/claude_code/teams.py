"""Find the session that leads a team of agents. A teammate's transcript names the team, but not its lead."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path

from mempalace_mcp.readers import json_lines
from mempalace_mcp.readers.turns import Record, as_dict, as_parts, as_text
from mempalace_mcp.text import times

# The lead's record of starting a teammate may be written a little after the teammate's first.
_SLACK = timedelta(minutes=1)


def team_of(record: Record) -> str:
    """Return the team, if a teammate wrote the record."""
    return as_text(record.get("teamName")) if record.get("agentName") not in (None, "", "team-lead") else ""


def lead(transcript: Path, team: str, began: datetime) -> str | None:
    """Return the lead's session. A team's name may be used again, and its folder goes when it is disbanded."""
    with suppress(OSError, ValueError, IndexError):
        settings = transcript.parents[2] / "teams" / Path(team).name / "config.json"
        about = as_dict(settings.is_file() and json_lines.parse(settings.read_bytes()))
        if about.get("leadSessionId") and (times.from_file(about.get("createdAt")) or began) <= began + _SLACK:
            return as_text(about["leadSessionId"])
    found = []
    for path in transcript.parent.glob("*.jsonl"):
        with suppress(OSError):
            if team == f"session-{path.stem[:8]}":
                return path.stem
            if path != transcript and path.is_file():
                found += [(at, who) for name, at, who in _led(path, path.stat().st_size) if name == team]
    earlier = [one for one in found if one[0] <= began + _SLACK]
    return max(earlier)[1] if earlier else min(found)[1] if found else None


@lru_cache(4096)
def _led(path: Path, size: int) -> list[tuple[str, datetime, str]]:
    """Return each team that a transcript of this size led, with when it first did so, and its session."""
    first: dict[str, tuple[datetime, str]] = {}
    with path.open("rb") as file:
        for line in iter(lambda: file.readline(json_lines.MAX_RECORD), b""):
            record = (b'"teamName"' in line or b'"team_name"' in line) and json_lines.parse(line)
            if record and team_of(record):
                return []
            if record and (at := times.from_file(record.get("timestamp"))):
                for team in filter(None, map(as_text, _named(record))):
                    first.setdefault(team, (at, as_text(record.get("sessionId")) or path.stem))
    return [(team, *rest) for team, rest in first.items()]


def _named(record: Record) -> Iterator[object]:
    yield from (record.get("teamName"), as_dict(record.get("toolUseResult")).get("team_name"))
    for part in as_parts(as_dict(record.get("message")).get("content")):
        yield as_dict(part.get("input")).get("team_name")
