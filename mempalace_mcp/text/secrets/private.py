"""Finds the spans that a person marked `<private>`, and tells them from code and logs that hold the same word."""

import re
from collections.abc import Iterator

from mempalace_mcp.text.secrets.spans import Secret, Text, compiled

_TAG = r"(?i)<(/?)(private)>"
_SETTING = r"(?i)\s*+(?:true|false|yes|no|[01]|\$\(\w++\)|\.\.\.|…|and|or|/)?\s*+"
_MARKUP = r"\s*+[<{]"
_NAMED_AFTER = r"(?i) (?:(?:tag|span|block|marker|element|section)s?|in|is|are|and|or|for|to|as|when|instead)\b"
_NAMED_BEFORE = r"(?i)\b(?:an?|the|in|as|with|use[sd]?|using|unclosed|prints?|shows?) $"
_LOGGED = r"\d\d:\d\d:\d\d"


def find(text: Text) -> Iterator[Secret]:
    if "<private>" not in text.lower:
        return
    opened: list[re.Match[str]] = []
    for tag in compiled(_TAG).finditer(text.written):
        if _is_quoted(text, tag) or text.line_before(tag.start()).lstrip().startswith("///"):
            continue
        if not tag[1]:
            opened.append(tag)
            continue
        while opened and opened[-1][2] != tag[2] and _is_type_argument(text, opened[-1]):
            opened.pop()
        if opened and not _is_element(text, opening := opened.pop(), tag):
            yield Secret(opening.start(), tag.end(), "private")
    if unclosed := next((tag for tag in opened if _begins_a_span(text, tag)), None):
        yield Secret(unclosed.start(), len(text.written), "private")


def spans(text: str) -> list[str]:
    """Return what each span holds."""
    return [compiled(_TAG).sub(" ", text[one.start : one.end]).strip() for one in find(Text(text))]


def _is_quoted(text: Text, tag: re.Match[str]) -> bool:
    return text.written.endswith("`", 0, tag.start()) and text.written.startswith("`", tag.end())


def _is_type_argument(text: Text, tag: re.Match[str]) -> bool:
    before = text.line_before(tag.start())
    return bool(compiled(r"(?:(?<!\\)\w|::)$").search(before, max(0, len(before) - 2)))


def _is_element(text: Text, opening: re.Match[str], closing: re.Match[str]) -> bool:
    """Tell whether a closed pair is a setting, a component or talk about the tags."""
    inside = (text.written, opening.end(), closing.start())
    return bool(compiled(_SETTING).fullmatch(*inside) or (opening[2] == "Private" and compiled(_MARKUP).match(*inside)))


def _begins_a_span(text: Text, tag: re.Match[str]) -> bool:
    """Tell whether a tag that is never closed was meant to hide what follows it."""
    before, after = text.line_before(tag.start()), text.written[tag.end() : tag.end() + 200]
    if _is_type_argument(text, tag) or not after.strip() or after[0] in ".,;:)]}>'\"`|":
        return False
    # It is a placeholder, in a path or among others in a line of usage.
    if (before.endswith("/") and after[0] == "/") or (before.strip() and compiled(r" <[\w-]++>").match(after)):
        return False
    if tag[2] == "Private":
        return bool(compiled(r"[^\s<{(]++ [^\s<{(=]").match(after))
    if compiled(r"(?i)(?:true|false)\b").match(after):
        return False
    if not after[0].isspace() or not before.strip():
        return not compiled(r" (?:tag|span|block|marker|element)s?\b").match(after)
    if compiled(_LOGGED).search(before) or before.endswith("="):  # Apple's logs print the tag for a hidden value.
        return False
    return not (compiled(_NAMED_AFTER).match(after) or compiled(_NAMED_BEFORE).search(before))
