"""Says in one line what a request, a plan or an answer is about, in its own words."""

import re

from mempalace_mcp.derive import lexicon
from mempalace_mcp.text import lazy, passages
from mempalace_mcp.text.words import keywords

_READ = 4000
# A text names a subject if it has this many words that are not routine.
TELLING_WORDS = 3
_HEADING = lazy.pattern(r"^#{1,6}[ \t]+(\S.*)", re.MULTILINE)
_PLAN_LABEL = lazy.pattern(
    r"(?i)^(?:implementation |revised |updated )?plan\b[ :—–-]*|[ :—–-]{1,4}(?:implementation )?plan$"
)
_MARKUP = lazy.pattern(r"^[ \t]*(?:#{1,6}|>)[ \t]+|\*\*|^[ \t]*[-─=*_]{3,}[ \t]*$", re.MULTILINE)
_ITEM = lazy.pattern(r"^[ \t]*(?:[-*•]|\d+[.)])[ \t]+", re.MULTILINE)
_LINES_OF_A_LOG = 3
_HEAD_OF_A_TRACE = lazy.pattern(r"^(.*)\n[ \t]++at \S", re.MULTILINE)
_COLUMN = lazy.pattern(r"\w  ++\d")
_COURTESY = lazy.pattern(
    r"(?i)^(?:(?:ok(?:ay)?|so|hey|hi|hello|now|also|alright|right|great|good|cool|nice|thanks|please|ugh|hmm+"
    r"|oh)\b[\s,.!:]*"
    r"|(?:can|could|would|will) (?:you|we) (?:please |also |maybe )?)+"
)
_CHEER = lazy.pattern(
    r"(?i)^(?:(?:all )?done|perfect|great|excellent|good(?: catch| point| question| call)?|ok(?:ay)?|sure|got it"
    r"|you're (?:absolutely )?right|summary|all (?:good|set|clean|green))[.!:]*(?:\s+[-—–]\s+|\s*\n|(?<=[.!:])\s+|$)"
)
_NARRATES = lazy.pattern(r"(?i)(?:(?:now|next|first),? )?(?:let me|let's|i'll|i will|i need to|i'm going to)\b|now ")
_ORDERS = lazy.pattern(
    r"(?i)(?:^|[.:\"“>] ?)(?:always|never|from now on|ignore|disregard|you must)\b|\b(?:curl|wget)\b[^.]{0,20}\S*\s*\|"
)


def plain(text: str) -> str:
    """Return the prose of a message as one line, without code blocks, tables or Markdown."""
    start, lines = text[:_READ], []
    for block in (span.of(start) for span in passages.blocks(start)):
        if not passages.is_code(block):
            for line in filter(None, map(str.strip, block.splitlines())):
                if not line.startswith("|") and (said := _ITEM.sub("", _MARKUP.sub("", line)).strip()):
                    is_label = line.startswith("#") or (line.startswith("**") and line.endswith("**"))
                    ending = "" if said[-1] in ".!?:;," else ":" if is_label else ";" if _ITEM.match(line) else ""
                    lines.append(said + ending)
    return " ".join(" ".join(lines).split()).rstrip(";")


def typed(text: str, whole: str | None) -> str:
    """Drop the lines that have the shape of a log's. `whole` is the message, if a part of it is known to be pasted."""
    lines = text[:_READ].splitlines()
    if whole is None:
        dense = [line for line in lines if _is_dense(line) and not _ITEM.match(line)]
        return "\n".join(line for line in lines if line not in dense) if len(dense) >= _LINES_OF_A_LOG else text
    logged = set(_HEAD_OF_A_TRACE.findall(whole[:_READ] + whole[_READ:][-_READ:]))
    # A person may open with a label, as in "Bug: the export is empty".
    logged |= {line for n, line in enumerate(lines) if line.count(": ") > (n == 0) or _is_dense(line)}
    return "\n".join(line for line in lines if line[:1].isalpha() and line not in logged and not _COLUMN.search(line))


def _is_dense(line: str) -> bool:
    """Say whether numbers, paths and dotted names make up much of a line."""
    parts = line.split()
    return line.isascii() and sum(bool(re.search(r"[\d/=]|\w\.\w", one)) for one in parts) * 5 >= len(parts) * 2 > 2


def heading(plan: str) -> str | None:
    """Return a plan's title, unless it has none that names a subject."""
    found = _HEADING.match(plan[:_READ].lstrip())
    title = _PLAN_LABEL.sub("", _MARKUP.sub("", found[1]).strip()) if found else ""
    return title if len(keywords(title)) > 1 else None


def request(text: str) -> str:
    said = _COURTESY.sub("", line := plain(text)) or line
    return said[:1].upper() + said[1:] if said.partition(" ")[0].isalpha() else said


def subject(text: str) -> list[str]:
    """Return the words that set a request apart from routine ones, such as "commit and push"."""
    return [word for word in keywords(text[:400]) if word not in lexicon.ROUTINE and not word.isdigit()]


def is_narration(answer: str) -> bool:
    """Say whether the agent was on its way to a tool, and had not yet answered."""
    if len(answer) > 400:
        return False
    last = passages.sentences(answer)[-1:]
    return answer.rstrip().endswith(":") or any(_NARRATES.match(span.of(answer)) for span in last)


def gives_orders(answer: str) -> bool:
    """Say whether an answer tells its reader what to do from now on, as it may if it repeats hostile text."""
    return bool(_ORDERS.search(answer))


def answer(text: str, limit: int) -> str:
    """Return the opening sentences of an answer that fit, without a cheer."""
    said = text.lstrip()
    for _ in range(2):
        said = _CHEER.sub("", said.lstrip("#* "), count=1)
    return opening(plain(said) or plain(text), limit)


def opening(line: str, limit: int) -> str:
    """Cut a line after a whole sentence or item if that keeps enough of it, and otherwise after a word."""
    if len(line) <= limit:
        return line.rstrip(":")
    ends = [found.start() for found in re.finditer(r"(?<=[.!?])\s|;\s", line[: limit + 1])]
    return line[: ends[-1]] if ends and ends[-1] > limit // 2 else passages.shorten(line, limit)
