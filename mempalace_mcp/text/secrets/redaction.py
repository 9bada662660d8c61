"""Runs every finder over a text, and puts a marker in the place of each secret."""

from functools import lru_cache
from typing import NamedTuple

from mempalace_mcp.text.secrets import commands, formats, named, private, steps, vendors
from mempalace_mcp.text.secrets.spans import Secret, Text

# Where finds overlap, the earlier finder names the kind.
_FINDERS = (private.find, vendors.find, formats.find, commands.find, named.find, steps.find)
# A marker can change how its neighbours read, so a changed text is searched again. The bound keeps that linear.
PASSES = 8
_SHORT = 1000


class Redaction(NamedTuple):
    text: str
    kinds: tuple[str, ...]


def redact(text: str, keep_lines: bool = False) -> Redaction:
    """Return the text with a marker for each secret, and the kinds that were cut.

    With `keep_lines`, what follows a secret of several lines stays on the line where it was.
    """
    return _remembered(text, keep_lines) if len(text) <= _SHORT else _redact(text, keep_lines)


def _redact(text: str, keep_lines: bool) -> Redaction:
    kinds: dict[str, None] = {}
    for _ in range(PASSES):
        if not (found := secrets(text)):
            break
        pieces, kept = [], 0
        for secret in found:
            breaks = "\n" * text.count("\n", secret.start, secret.end) if keep_lines else ""
            pieces += [text[kept : secret.start], marker(secret) + breaks]
            kept = secret.end
            kinds[secret.kind] = None
        text = "".join(pieces) + text[kept:]
    return Redaction(text, tuple(kinds))


# Labels recur with every passage, and most messages come a second time as their only passage.
_remembered = lru_cache(maxsize=256)(_redact)


def redact_value(name: str, value: str) -> str:
    """Redact a value whose name is kept apart from it, as a fact's object is from its predicate."""
    label = f"{name} is "
    both = redact(label + value).text
    return both.removeprefix(label) if both.startswith(label) else redact(value).text


def marker(secret: Secret) -> str:
    return f"[REDACTED:{secret.kind}]"


def secrets(text: str) -> list[Secret]:
    """Return all finds in order, with those that overlap joined, so that none leaves another's tail."""
    joined: list[Secret] = []
    best, scanned = 0, Text(text)
    for secret, rank in sorted((secret, rank) for rank, find in enumerate(_FINDERS) for secret in find(scanned)):
        if joined and secret.start < (last := joined[-1]).end:
            joined[-1] = Secret(last.start, max(last.end, secret.end), secret.kind if rank < best else last.kind)
            best = min(best, rank)
        else:
            joined.append(secret)
            best = rank
    return joined
