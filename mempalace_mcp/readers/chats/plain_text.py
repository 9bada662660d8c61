"""Read conversations that were saved as plain text or Markdown."""

import re
from collections.abc import Iterator
from itertools import groupby

from mempalace_mcp.derive.failures import COLOUR
from mempalace_mcp.readers.turns import Reader, State, Turn, digest

_SPEAKER = (
    r"(?:(?P<human>user|human|you|me|prompt)|assistant|ai|chatgpt|claude|gemini|copilot|cursor|bot|response)"
    r"(?:\ssaid)?"
)
_LABEL = re.compile(
    rf"(?P<heading>#{{1,6}}\s)?(?P<bold>\*\*)?{_SPEAKER}"
    # Without a colon, it has to be a heading or bold, and alone on its line.
    r"(?:(?::\*\*|\*\*:|:)(?:\s+|$)|(?(bold)\*\*|(?(heading)|(?!)))\s*$)",
    re.IGNORECASE,
)
# Text that is copied from a terminal or a page often has no-break spaces.
_PROMPT = ("> ", "❯ ", ">\xa0", "❯\xa0")
_ANSWER = ("⏺ ", "● ", "⏺\xa0", "●\xa0")
_TOOL_CALL = re.compile(r"[⏺●]\s[\w:.-]+(?: - \w+ )?\(")
_LONGEST_PREAMBLE = 1000

_Line = tuple[str | None, str]


class Dialogue(Reader):
    client = "text"


def turns(text: str) -> list[Turn]:
    """Return the turns, or none for a document that merely quotes a conversation."""
    lines = _lines(text)
    for marked in (list(_labelled(lines)), list(_prompted(lines))):
        said = [(role, "\n".join(line for _, line in run)) for role, run in groupby(marked, lambda line: line[0])]
        preamble = said[0][1] if said and said[0][0] is None else ""
        is_mostly_talk = len(preamble) <= min(_LONGEST_PREAMBLE, max(100, len(text) // 3))
        if is_mostly_talk and {role for role, _ in said} >= {"human", "assistant"}:
            return list(_as_turns(said))
    return []


def _lines(text: str) -> list[str]:
    """Take colour codes out only if they hide who speaks, since a message's key comes from its text."""
    written, shown = text.split("\n"), re.sub(COLOUR, "", text).split("\n")
    is_hidden = any(_opens_a_turn(new) and not _opens_a_turn(old) for old, new in zip(written, shown, strict=True))
    return shown if is_hidden else written


def _opens_a_turn(line: str) -> bool:
    return line.startswith(_PROMPT + _ANSWER) or bool(_LABEL.match(line))


def _as_turns(said: list[_Line]) -> Iterator[Turn]:
    said = [(role, speech.strip()) for role, speech in said if speech.strip()]
    reader, so_far = Dialogue(State(session=f"text/{digest(*said[:2])}")), ""
    for role, speech in said:
        # Named by all that leads up to it, so that a longer copy adds only what is new.
        so_far = digest(so_far, speech)
        yield from reader.turn(so_far, role or "human", speech, None)


def _labelled(lines: list[str]) -> Iterator[_Line]:
    """Read turns labelled as `User: …`, `**Claude:** …` or `## Assistant`."""
    role, fenced = None, False
    for line in lines:
        if not fenced and (label := _LABEL.match(line)):
            role, line = "human" if label["human"] else "assistant", line[label.end() :]
        fenced ^= line.lstrip().startswith("```") and line.count("```") == 1
        yield role, line


def _prompted(lines: list[str]) -> Iterator[_Line]:
    """Read `> a question` and the answer under it. Claude Code's /export also marks answers and tool calls."""
    written = [line for line in lines if line.strip()]
    is_export = any(line.startswith(_ANSWER) for line in written)
    prompts = sum(is_prompt for is_prompt, _ in groupby(written, lambda line: line.startswith(_PROMPT)))
    if not (is_export or (prompts > 1 and written[0].startswith(_PROMPT))):
        return
    role, in_tool = None, False
    for line in lines:
        if line.startswith(_PROMPT):
            role, line, in_tool = "human", line[2:], False
        elif line.startswith(_ANSWER):
            role, line, in_tool = "assistant", line[2:], bool(_TOOL_CALL.match(line))
        elif is_export:
            in_tool = in_tool or line.lstrip().startswith("⎿")
            line = line.removeprefix("  ")
        elif role and line.strip() not in ("", ">"):
            role = "assistant"
        if not in_tool and (role or not is_export):
            yield role, line
