"""Finds the commands and the rules in the lines of an instruction file."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from mempalace_mcp.derive import shapes
from mempalace_mcp.derive.speech import constraints, rules
from mempalace_mcp.rules import instruction_files
from mempalace_mcp.rules.instruction_files import CODE_SPAN, Line
from mempalace_mcp.staleness import endings

_SHELLS = ("", "sh", "bash", "zsh", "fish", "shell", "console", "powershell")
_DENIED = re.compile(r"(?i)(?:\bnever|\bnot|n[’']t)\b[^.,;:]{0,40}$")
# Code may be set off by an indent or a prompt. An item of a list is indented too, and so is its wrapped text.
_INDENTED = re.compile(r"\s*\$ |(?: {4}|\t)\s*[a-z.][^`,]*(?<![.:])$")
_LONGEST = 500


class Command(NamedTuple):
    line: Line
    text: str
    act: shapes.Act
    # All that stands under the same heading.
    section: str


def commands(lines: Sequence[Line], known: Collection[str] = ()) -> Iterator[Command]:
    """Yield each step of the code that may be a command, unless its sentence warns against it.

    The `known` commands are also found in prose, where nothing marks them as code.
    """
    named = "|".join(map(re.escape, sorted(known, key=len, reverse=True))) or "(?!)"
    wanted = re.compile(rf"{CODE_SPAN.pattern}|(?<![\w./-])({named})(?![\w:/-])", re.ASCII)
    headings = accumulate(one.fence is None and one.text.startswith("#") for one in lines)
    for _, group in groupby(zip(lines, headings, strict=True), key=lambda pair: (pair[0].path, pair[1])):
        section, folder = [line for line, _ in group], None
        whole = "\n".join(one.text for one in section)
        for line in section:
            is_code = line.fence in _SHELLS or (line.fence is None and _INDENTED.match(line.text))
            texts = [line.text.strip().removeprefix("$ ")] if is_code else _recommended(line, wanted)
            folder = None if line.fence is None else folder
            for text in (one for one in texts if len(one) <= _LONGEST):
                # A `cd` holds for the rest of its block, and the added step shows where it led.
                acts = list(shapes.acts(f"{text}\ntrue", folder))
                yield from (Command(line, text, act, whole) for act in acts if act.name != ("true",))
                folder = acts[-1].folder if acts and line.fence is not None else None


def _recommended(line: Line, wanted: re.Pattern[str]) -> Iterator[str]:
    for span in wanted.finditer(line.text) if line.fence is None else ():
        before, after = line.text[max(0, span.start() - 100) : span.start()], line.text[span.end() : span.end() + 100]
        if not (_DENIED.search(before) or endings.is_ended(before, after, False)):
            yield span[2] or span[3]


def prose(lines: Sequence[Line]) -> list[Line]:
    """Return the sentences that are no heading, table or code, and that do not merely open a list."""
    found = instruction_files.sentences(one for one in lines if one.fence is None and one.text[0] not in "#|")
    return [one for one in found if len(one.text) <= _LONGEST and not one.text.rstrip("*").endswith(":")]


def is_rule(sentence: str) -> bool:
    """Say whether a sentence tells the agent what to do, and does not only describe the project."""
    plain = re.sub(r"^[\W_]+|[*`]", "", sentence)
    # Further on in a sentence, words such as "only" and "must" describe as often as they order.
    opening = " ".join(plain.split()[:3])
    return plain.lower().startswith(("use ", "run ")) or rules.is_standing(plain) or any(constraints.stated(opening))
