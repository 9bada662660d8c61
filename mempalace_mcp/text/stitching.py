"""Joins a message's passages again. Where the record lacks the message, white space is inferred from their offsets."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# A longer gap held words that were not kept.
_LONGEST_INDENT = 40
_FENCE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)([^`\n]*+)$", re.MULTILINE)
_ITEM = re.compile(r"[ \t]*+(?:[-*+]|\d{1,9}[.)])\s")
_BLOCK = re.compile(r"[ \t]*+(?:[|#>]|```|~~~|(?:[-*+]|\d{1,9}[.)])\s)")
_RULE = re.compile(r"[ \t]*+\|?[ \t]*+:?-++:?[ \t]*+\|[-|: \t]*+")
_SENTENCE_END = re.compile(r"[.!?][\"”')*]{0,2}$")
_LONG_LINE = 200


class Piece(NamedTuple):
    offset: int
    text: str


class Stitched(NamedTuple):
    """Says how a piece joins the text before it.

    `joint` goes before the piece. `opening` makes it Markdown alone: it opens its code block or heads its table.
    """

    joint: str
    opening: str


def stitch(pieces: Sequence[Piece], whole: str = "") -> list[Stitched]:
    """Say how each piece joins the one before it. `whole` is the text that they were cut from, if that is known."""
    fences = [list(_FENCE.finditer(piece.text)) for piece in pieces]
    left, found = sum(map(len, fences)), []
    fence: re.Match[str] | None = None
    head = last = ""
    for n, piece in enumerate(pieces):
        gap = piece.offset - pieces[n - 1].offset - len(pieces[n - 1].text) if n else 0
        if n and (between := _between(whole, pieces[n - 1], piece)) is not None:
            joint, fence = between, None if fence and _FENCE.search(between) else fence
        elif fence and gap > len(fence[1]) + 1 and not left % 2:
            # A closing fence alone is taken for filler and is not kept. Without it the rest would all be code.
            joint, fence = f"\n{fence[0].partition(fence[1])[0]}{fence[1]}\n\n", None
        elif fence:
            joint = _in_code(gap, last, piece.text, fence[0])
        else:
            joint = _in_prose(gap, last, piece.text) if n else ""
        indent = joint.rpartition("\n")[2]
        in_table = joint == "\n" and piece.text.startswith("|")
        found.append(Stitched(joint, f"{fence[0]}\n{indent}" if fence else head if in_table else ""))
        for edge in fences[n]:
            left -= 1
            fence = edge if not fence else None if edge[1].startswith(fence[1]) and not edge[2].strip() else fence
        lines = f"{last}{joint}{piece.text}".split("\n")
        head = _table_head(lines, head if in_table else "")
        last = lines[-1][:_LONG_LINE] + lines[-1][_LONG_LINE:][-_LONG_LINE:]
    return found


def _between(whole: str, before: Piece, piece: Piece) -> str | None:
    """Return what stood between two passages, unless it has words, which were left out on purpose."""
    # A purge moves what follows it, so an offset is only where to begin looking.
    for origin in (before.offset, 0):
        if (start := whole.find(before.text, origin)) >= 0:
            end = whole.find(piece.text, start := start + len(before.text))
            return whole[start:end] if end >= 0 and not any(map(str.isalnum, whole[start:end])) else None
    return None


def _in_prose(gap: int, last: str, text: str) -> str:
    if gap == 0:
        return ""
    if last.startswith("|"):
        starts_table = any(map(_RULE.fullmatch, text.split("\n")[1:2]))
        if gap == 1 and not last.endswith("|"):
            return " "
        if text.startswith("|") and not starts_table:
            return "\n"
    if gap == 1:
        is_mid_line = len(last) > _LONG_LINE or _SENTENCE_END.search(last)
        is_new_block = _BLOCK.match(text) or last.lstrip().startswith(("#", "```", "~~~"))
        return " " if is_mid_line and not is_new_block else "\n"
    if 2 < gap <= 10 and (_ITEM.match(last) or _indent(last)):
        return "\n" + " " * (gap - 1) if _BLOCK.match(text) else "\n\n" + " " * (gap - 2)
    return "\n\n"


def _in_code(gap: int, last: str, text: str, fence: str) -> str:
    """Split the gap into line breaks and indentation, so that the first line fits those around it."""
    if gap == 0 or (gap == 1 and len(last) > _LONG_LINE):
        return " " * gap
    if not 0 < gap <= _LONGEST_INDENT:
        return "\n"
    lines = [line for line in text.split("\n") if line.strip()]
    indents = [_indent(line) for line in (last, *lines[1:], fence)]
    unit = "\t" if any("\t" in one for one in indents) else " "
    known = {len(one) for one in indents}
    step = 1 if unit == "\t" else 4 if all(width % 4 == 0 for width in known) else 2
    expected = len(indents[0]) + step * (
        last.rstrip().endswith(("{", "(", "[", ":")) - text.startswith(("}", ")", "]"))
    )
    # A passage is cut at a blank line where there is one, so that is the likelier.
    joints = [("\n" * breaks, gap - breaks) for breaks in (2, 1, 3) if breaks <= gap]
    if not gap % 2:
        joints.append((f"\n{unit * (gap // 2 - 1)}\n", gap // 2 - 1))  # The blank line is indented too.
    breaks, width = min(joints, key=lambda one: (one[1] != expected, one[1] not in known, one[1] % step))
    return breaks + unit * width


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _table_head(lines: list[str], continued: str) -> str:
    """Return the two lines that head the table in which the lines end, if they end in one."""
    for n in reversed(range(len(lines))):
        if "|" not in lines[n]:
            return ""
        if n and _RULE.fullmatch(lines[n]):
            return f"{lines[n - 1]}\n{lines[n]}\n"
    return continued
