"""Finds the text that a plugin or a host application put round a person's request, by its layout."""

import re

from mempalace_mcp.text.passages import Span

_OPENING = re.compile(r"\s*+<([A-Za-z][\w:-]{0,60}+)( [^<>]{0,500}+)?>")
_CLOSING = re.compile(r"</([A-Za-z][\w:-]{0,60}+)>\s*+\Z")
# An element of such a name holds the request itself.
_REQUEST = re.compile(
    r"(?i)(?:(?:user|human|current|original)s?[_-]?)?(?:request|task|query|prompt|question|message|input|goal)|user"
)
# People name their own tags with one word, such as <rules>.
_BY_A_PROGRAM = re.compile(r"(?i)[_:-]|system|(?-i:[a-z][A-Z])")
_LABEL = re.compile(
    r"\s*+\[(?:(?P<system>(?i:system)\b[^\]\n]{0,100}+)\]|(?P<mode>[\w -]{1,40}(?i:mode))\]"
    r"|[A-Za-z]++(?:[ _:-]++[A-Za-z]++)++\](?!\()|[A-Za-z]++\](?=\n))"
)
_RULE = re.compile(r"^(?:-{3,}+|={3,}+)[ \t]*+$", re.MULTILINE)
_MOST_BLOCKS = 20


def find(text: str) -> list[Span]:
    """Return what comes before the request and what comes after it, where there is any."""
    start, end = 0, len(text)
    for _ in range(_MOST_BLOCKS):
        tag = _OPENING.match(text, start)
        if tag and _REQUEST.fullmatch(tag[1]) and (closing := text.rfind(f"</{tag[1]}>", tag.end())) > 0:
            # What follows a person's own <task> is theirs too.
            if _BY_A_PROGRAM.search(tag[1]) or start:
                return [Span(0, tag.end()), Span(closing, end)]
            break
        if (after := _after_element(text, tag) if tag else _after_label(text, start)) <= start:
            break
        start = after
    for _ in range(_MOST_BLOCKS):
        tag = _CLOSING.search(text, max(start, end - 200), end)
        is_added = tag and _BY_A_PROGRAM.search(tag[1]) and not _REQUEST.fullmatch(tag[1])
        if not (tag and is_added) or (opening := text.rfind(f"\n<{tag[1]}>", start, end)) < 0:
            break
        end = opening
    return [one for one in (Span(0, start), Span(end, len(text))) if one.start < one.end]


def _after_element(text: str, tag: re.Match[str]) -> int:
    _, closing, rest = text[tag.end() :].partition(f"</{tag[1]}>")
    is_added = _BY_A_PROGRAM.search(tag[1]) or (rest.startswith("\n") and not tag[2])
    return len(text) - len(rest) if closing and is_added else 0


def _after_label(text: str, at: int) -> int:
    """Return the end of a block such as `[search-mode] … ---` that begins at a place."""
    if not (label := _LABEL.match(text, at)):
        return 0
    if rules := [rule.end() for rule in _RULE.finditer(text, at)]:
        # A block may have rules of its own, but the one before the request has a blank line after it.
        return next((end for end in rules if text.startswith("\n\n", end)), rules[-1])
    return len(text) if label["system"] else text.find("\n\n", label.end()) if label["mode"] else 0
