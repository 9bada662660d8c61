"""Shortens a paste that is too long to keep to a few passages, each of which says that it is an excerpt."""

import re
from itertools import islice

from mempalace_mcp.derive.speech import pastes
from mempalace_mcp.text.passages import Span

# The longest pastes that are kept whole, in characters.
LONGEST_PROSE = 200_000
LONGEST_OUTPUT = 4000
LONGEST_BLOB = 500

_END = 600
_BLOB_END = 40
_ERROR_LINE = 200
_ERROR_LINES = 6
_LINES_IN_A_PASSAGE = 3
_ERRORS_LOOKED_AT = 5000

_ERROR = re.compile(
    r"(?:Error|Exception|ERROR|ERR!|FATAL|FAIL|FAILED|CRITICAL|[Ff]ailed|[Ff]atal|error|panic|denied|refused)\b"
)
_VARYING = re.compile(r"[\da-f-]*+\d[\w.:-]*+|\d+")


def of(text: str, paste: Span) -> list[str]:
    """Return both ends of the paste and the lines that name errors, or nothing if it can be kept whole."""
    body = paste.of(text)
    note = f"[Excerpt of {len(body):,} pasted characters: {{}}]\n".format
    if len(body) > LONGEST_BLOB and sum(map(len, pastes.BLOB.findall(body))) > len(body) - 2 * _BLOB_END:
        return [f"{note('encoded data')}{body[:_BLOB_END]}…{body[-_BLOB_END:]}"]
    if len(body) <= LONGEST_OUTPUT or (len(body) <= LONGEST_PROSE and _is_prose(body)):
        return []
    head = body.rfind("\n", _END // 2, _END) + 1 or _END
    tail = body.find("\n", -_END, -_END // 2) + 1 or len(body) - _END
    found = [note("the start") + body[:head].strip()]
    errors = _error_lines(body, Span(head, tail))
    for n in range(0, len(errors), _LINES_IN_A_PASSAGE):
        lines = "\n".join(line.of(body).strip() for line in errors[n : n + _LINES_IN_A_PASSAGE])
        found.append(note("lines that name errors") + lines)
    return [*found, note("the end") + body[tail:].strip()]


def _is_prose(body: str) -> bool:
    output = sum(len(line) for line in body.split("\n") if pastes.is_output(line))
    encoded = sum(map(len, pastes.BLOB.findall(body)))
    # Indents do not count, so that code and settings are kept as prose is.
    return max(output, encoded) < len(body) / 2 and sum(map(str.isalpha, body)) > len("".join(body.split())) / 2


def _error_lines(body: str, within: Span) -> list[Span]:
    """Return the first and the last few lines that name an error. Lines that differ only in numbers count once."""
    distinct: dict[str, Span] = {}
    position = within.start
    for match in islice(_ERROR.finditer(body, *within), _ERRORS_LOOKED_AT):
        if match.start() >= position:
            earliest = max(position, match.start() - _ERROR_LINE // 2)
            start = body.rfind("\n", earliest, match.start()) + 1 or earliest
            latest = min(start + _ERROR_LINE, within.end)
            position = body.find("\n", start, latest) + 1 or latest
            distinct.setdefault(_VARYING.sub("", body[start:position]), Span(start, position))
    lines = list(distinct.values())
    return lines if len(lines) <= _ERROR_LINES else lines[: _ERROR_LINES // 2] + lines[-_ERROR_LINES // 2 :]
