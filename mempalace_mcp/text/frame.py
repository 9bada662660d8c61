"""Wraps what is said unasked in a frame that no stored text can close."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from mempalace_mcp.text import times
from mempalace_mcp.text.passages import shorten

FRAME = "mempalace-recall"
# Emoji and some scripts need a joiner or a selector or two, but a longer run can only carry hidden text.
_UNSEEN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e0fff]"
    "|[\u200c\u200d\ufe00-\ufe0f]{3,}"
)
# What could begin a tag, with its end if it has one. A command's `2>&1` or `<3` and a type's `Vec<String>` cannot.
_TAG = re.compile(
    r"(?!(?<=\w)<[A-Z][a-z]\w*+[>,<])[<＜](?=[^\W\d]|\s*+[/!?|]|\s++[\w-]++\s*+[>＞]|$)([^<>＜＞]*+)([>＞])?"
)


@dataclass(frozen=True)
class Line:
    """Holds one line that is said unasked. `id` is what `pin` and `dismiss` take, and `section` is its heading."""

    text: str
    id: str | None = None
    section: str = ""
    pinned: bool = False


@dataclass(frozen=True)
class Said:
    """Holds the text for the agent, the lines in it, and one short line that tells the user of it."""

    text: str = ""
    lines: tuple[Line, ...] = ()
    message: str = ""
    # The lines that there was no room for.
    left_out: tuple[Line, ...] = ()


def said(preamble: str, lines: Sequence[Line], message: str) -> Said:
    return Said(framed(preamble, lines), tuple(lines), f"mempalace {inert(message, 150)}") if lines else Said()


def framed(preamble: str, lines: Sequence[Line]) -> str:
    texts, section = [], ""
    for line in lines:
        texts += [line.section, line.text] if line.section and line.section != section else [line.text]
        section = line.section
    return "\n".join([f"<{FRAME}>", preamble, *texts, f"</{FRAME}>"])


def inert(text: str, limit: int) -> str:
    """Return one line with no tag, which can neither close the frame nor pass for a line of ours."""
    return _TAG.sub(lambda tag: f"‹{tag[1]}{'›' if tag[2] else ''}", _UNSEEN.sub("", shorten(text, limit)))


def visible(text: str) -> str:
    """Return one line, without the characters that a model reads and a person cannot see."""
    return _UNSEEN.sub("", " ".join(text.split()))


def day(stamp: str, now: datetime) -> str:
    """Name a day as a person would, in their own time zone."""
    then, today = datetime.fromisoformat(times.local_day(stamp)).date(), now.astimezone().date()
    recent = {today: "today", today - timedelta(days=1): "yesterday"}
    return recent.get(then) or f"{then.day} {then:%b}{f' {then.year}' if then.year != today.year else ''}"
