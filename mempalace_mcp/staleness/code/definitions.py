"""Finds where a source file defines a name, in any language: by each line's shape, and by indentation."""

import posixpath
import re
from dataclasses import replace
from functools import cached_property

from mempalace_mcp.git import trees
from mempalace_mcp.staleness.code import line_patterns
from mempalace_mcp.staleness.code.line_patterns import FUNCTION, IF_MEMBER, LOCAL, SCOPE, TYPE, VALUE, Definition

_PROSE = re.compile(
    r"(?i)readme|change(?:s|log)|news|history|license|notice|authors|.*[.-](?:min|lock)\.\w+"
    r"|.*\.(?:mdx?|markdown|rst|txt|adoc|org|tex|[ct]sv|log|lock|sum|map|svg|pot?|snap|ipynb|patch|diff)"
)
_STRING = r""""(?:\\.|[^"\\\n]){0,2000}+"|'(?:\\.|[^'\\\n]){0,2000}+'"""
_LONG_STRING = r'"""[\s\S]*?"""' + r"|\'\'\'[\s\S]*?\'\'\'"
_HASH_NOISE = re.compile(rf"(?P<long>{_LONG_STRING})|{_STRING}|(?P<comment>(?<!\S)#.*|^[ \t]*(?:;|//).*)", re.MULTILINE)
_SLASH_NOISE = re.compile(
    rf"(?P<long>{_LONG_STRING})|{_STRING}|`[^`\n]*+`"
    r"|(?P<comment>(?<![:\\])//.*|(?<![\w/*])/\*[\s\S]*?(?:\*/|\Z)"
    r"|(?<!\S)--\s.*|(?<!\S)# (?! *define).*|<!--[\s\S]{0,2000}?-->)"
)
_OUTSIDE_STRINGS = re.compile(rf"{_STRING}|`[^`]*+`|[()\[\]{{}};,]")


def language(path: str) -> str:
    name = posixpath.basename(path).lower()
    return "env" if name.startswith(".env") else name.rpartition(".")[2] if "." in name[1:] else ""


def is_code(path: str) -> bool:
    """Say whether a file counts as code. A name that lives on in a changelog is gone all the same."""
    return not _PROSE.fullmatch(posixpath.basename(path))


def has_bare_strings(path: str) -> bool:
    return language(path) in line_patterns.SETTINGS | line_patterns.SHELLS


def may_define(path: str, line: str, name: str) -> bool:
    """Guess from one line whether a file defines the name, to choose the files that are worth reading."""
    return line_patterns.defining(line.strip(), language(path), name) is not None


class SourceCode:
    """Holds a file without its comments and long strings."""

    def __init__(self, path: str, text: str) -> None:
        self._language = language(path)
        self._text = text
        self._definitions: dict[str, list[Definition]] = {}
        self._noise = _HASH_NOISE if self._language in line_patterns.HASHED else _SLASH_NOISE

    @cached_property
    def digest(self) -> str:
        return trees.digest(self._text)

    @cached_property
    def uncommented(self) -> str:
        return self._noise.sub(lambda found: "" if found.lastgroup == "comment" else found[0], self._text)

    @cached_property
    def _code(self) -> str:
        return self._noise.sub(_quietened, self._text.replace("\r\n", "\n"))

    @cached_property
    def _lines(self) -> list[str]:
        return self._code.split("\n")

    def uses(self, name: str) -> bool:
        return name in self._text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", self._code) is not None

    def lines_with(self, phrase: str) -> list[str]:
        return [line.strip() for line in self._lines if phrase in line]

    def definitions(self, name: str) -> list[Definition]:
        if name not in self._text:
            return []
        if name not in self._definitions:
            self._definitions[name] = self._find(name)
        return self._definitions[name]

    def _find(self, name: str) -> list[Definition]:
        lines = ((number, line) for number, line in enumerate(self._lines) if name in line)
        found = ((number, line_patterns.defining(line.strip(), self._language, name)) for number, line in lines)
        return [placed for number, one in found if one and (placed := self._placed(one, number))]

    def _placed(self, found: Definition, number: int) -> Definition | None:
        """Return the definition with its whole value, and with what the lines around it make of it."""
        line = self._lines[number].strip()
        if found.value:
            found = replace(found, value=self._value(found.value, number))
        elif found.sort == TYPE and line.endswith("("):
            found = replace(found, bases=line_patterns.names_in(self._value("(", number)))
        outer = self._enclosing(number)
        holder = next((one for one in outer if one.sort in (TYPE, SCOPE)), None)
        if found.owner == "self":
            return replace(found, owner=holder.name if holder else "")
        inner = outer[0] if outer else None
        if found.sort == IF_MEMBER:
            is_call = line.partition(found.name)[2].startswith(("(", "<"))
            at_top = is_call and self._language in line_patterns.C_LIKE and not self._lines[number][0].isspace()
            if not at_top and (inner is None or inner is not holder):
                return None
            found = replace(found, sort=FUNCTION if is_call else VALUE)
        if inner and found.sort == VALUE and (inner.sort == LOCAL or any(one.sort == FUNCTION for one in outer)):
            return replace(found, sort=LOCAL)
        if inner is None or found.owner:
            return found
        if inner.sort == TYPE and "=" not in line:
            found = replace(found, value="")  # What follows a field's colon is its type.
        return replace(found, owner=inner.name)

    def _enclosing(self, number: int) -> list[Definition]:
        """Return the definitions that enclose a line, innermost first."""
        if self._language in ("toml", "ini", "cfg"):
            sections = (line_patterns.SECTION.fullmatch(line) for line in reversed(self._lines[:number]))
            return next(([Definition(found["name"], VALUE)] for found in sections if found), [])
        outer, depth = [], _depth(self._lines[number])
        while depth and number:
            number -= 1
            line = self._lines[number].strip()
            if not line or line[0] in "{)]#" or _depth(self._lines[number]) >= depth or line in ("where", "}"):
                continue
            if re.fullmatch(r"(?:public|private|protected):?", line):
                continue
            depth = _depth(self._lines[number])
            opened = line_patterns.opening(line, self._language)
            if opened and opened.sort == VALUE and re.search(r"\(|=>|\bfunction\b", opened.value):
                opened = replace(opened, sort=LOCAL)
            if opened:
                outer.append(opened)
            elif line[-1] in "(,":
                outer.append(Definition("", LOCAL))  # Among a call's arguments.
        return outer

    def _value(self, start: str, number: int) -> str:
        """Return a value up to the end of its expression, which may be some lines on, or nothing if it is too long."""
        if self._language in line_patterns.SETTINGS - {"toml", "json", "jsonc"}:
            return start.strip()
        text, depth = "\n".join([start, *self._lines[number + 1 : number + 12]]), 0
        end = len(start)
        for mark in _OUTSIDE_STRINGS.finditer(text):
            if not depth and mark.start() >= end:
                break
            depth += (mark[0] in "([{") - (mark[0] in ")]}")
            is_tuple = mark[0] == "," and self._language == "py" and not self._lines[number][0].isspace()
            if depth < 0 or (not depth and mark[0] in ";," and not is_tuple):
                return " ".join(text[: mark.start()].split())
            end = max(end, mark.end())
        return "" if depth else " ".join(text[:end].split())


def _quietened(match: re.Match[str]) -> str:
    if match.lastgroup is None:
        return match[0]
    return ("..." if match.lastgroup == "long" else "") + "\n" * match[0].count("\n")


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
