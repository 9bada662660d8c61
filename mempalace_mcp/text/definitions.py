"""Where a source file defines a name, in any language: by the shapes that definitions share, and by indentation."""

import posixpath
import re
from dataclasses import dataclass, replace
from functools import cached_property

TYPE, FUNCTION, VALUE, LOCAL = "type", "function", "value", "local"
# It holds members without defining anything, as Rust's `impl` does.
_SCOPE = "scope"

_PROSE = re.compile(
    r"(?i)readme|change(?:s|log)|news|history|license|notice|authors|.*[.-](?:min|lock)\.\w+"
    r"|.*\.(?:mdx?|markdown|rst|txt|adoc|org|tex|[ct]sv|log|lock|sum|map|svg|pot?|snap|ipynb|patch|diff)"
)
_SETTINGS = {"yaml", "yml", "toml", "ini", "cfg", "conf", "json", "jsonc", "properties", "env"}
_SHELLS = {"sh", "bash", "zsh", "mk", "dockerfile", ""}
_HASHED = _SETTINGS | _SHELLS | {"py", "pyi", "rb", "pl", "r", "ex", "exs", "tf", "nix", "cmake", "ps1", "jl"}
_C_LIKE = {"c", "h", "cc", "cpp", "cxx", "hpp", "hh", "m", "mm", "java", "cs", "dart", "groovy", "cu", "d", "vala"}
_LONGEST_LINE = 400

_STRING = r""""(?:\\.|[^"\\\n]){0,2000}+"|'(?:\\.|[^'\\\n]){0,2000}+'"""
_LONG_STRING = r'"""[\s\S]*?"""' + r"|\'\'\'[\s\S]*?\'\'\'"
_HASH_NOISE = re.compile(rf"(?P<long>{_LONG_STRING})|{_STRING}|(?P<comment>(?<!\S)#.*|^[ \t]*(?:;|//).*)", re.MULTILINE)
_SLASH_NOISE = re.compile(
    rf"(?P<long>{_LONG_STRING})|{_STRING}|`[^`\n]*+`"
    r"|(?P<comment>(?<![:\\])//.*|(?<![\w/*])/\*[\s\S]*?(?:\*/|\Z)"
    r"|(?<!\S)--\s.*|(?<!\S)# (?! *define).*|<!--[\s\S]{0,2000}?-->)"
)
_NAME = r"(?P<name>[A-Za-z_$][\w$]*+)"
_MODIFIERS = (
    r"(?:(?:export|default|public|private|protected|internal|static|final|abstract|async|pub(?:\([\w: ]+\))?|unsafe"
    r"|extern(?: \"C\")?|inline|open|override|sealed|data|declare|readonly|local|partial|virtual|suspend|case|const"
    r"|typedef|@\w+) +)*"
)
_TYPE = re.compile(
    rf"(?:{_MODIFIERS}(?:enum class|class|struct|enum|interface|trait|type|record|object|module|mod|namespace|protocol"
    r"|union|message|service|defmodule)|(?i:create (?:or replace )?(?:table|view|type)(?: if not exists)?))"
    rf" +{_NAME}(?! +\**\w+ *[;=,()\[]| *\*)(?P<rest>.*)"
)
_MEMBERS = re.compile(rf"(?:unsafe )?(?:impl(?:<.*?>)?|extension) +(?:(?P<rest>.*) for +)?(?:\w+::)*{_NAME}")
_FUNCTION = re.compile(
    rf"{_MODIFIERS}(?:def|defp|fn|func|fun|function|sub|proc|macro_rules!|rpc"
    r"|(?i:create (?:or replace )?function))[ *]+"
    rf"(?:\((?:\w+ +)?\*?(?P<receiver>\w+)[^)]*\) *|<.*?> *)?(?:(?P<owner>\w+)[.:])?{_NAME}"
)
_TYPED_FUNCTION = re.compile(rf"(?:[\w:<>\[\],.?@]++[ *&]++)+?(?:(?P<owner>\w+)::)?{_NAME} *\(")
_BARE_FUNCTION = re.compile(
    rf"{_MODIFIERS}(?:[gs]et +|\*|#)?(?:(?P<owner>\w+)::)?{_NAME} *(?:<.*?>)?"
    r"\((?:(?:[^()]|\([^()]*+\))*+\) *(?::[^=;]+?|const )?\{.*|(?P<open>(?:[^()]*+\))?))$"
)
_MACRO = re.compile(rf"# *define +{_NAME}(?:\(.*| +(?P<value>.*))?")
_ASSIGNED = r" *(?:[:?]?=)(?![=>~]) *(?P<value>.*)"
_ASSIGNMENT = re.compile(
    rf"(?:[\w<>\[\].?()]++(?:, [\w<>\[\]]++)*+[ *&]++|\w+(?:::\w+)+[ *&]++)*?"
    r"(?P<own>self\.|this\.|cls\.|@|(?:module\.)?exports\.)?"
    rf"\$?{_NAME}(?:\[\w*\](?= *= *[\"{{]))?(?: *:(?!=) *[^=]+?)?{_ASSIGNED}"
)
_GO_ASSIGNMENT = re.compile(rf"(?:(?:const|var) +)?{_NAME}(?: +[\w.*\[\]]+)?{_ASSIGNED}")
_KEY = re.compile(
    r"(?:- +|export +|ENV +|ARG +)?(?P<quote>[\"']?)(?P<name>[\w.-]+)(?P=quote)(?: *=|\??:(?!:)) *(?P<value>.*)"
)
_SECTION = re.compile(r"\[+(?:.*[.:])?(?P<name>[\w-]+)\]+")
_GROUP = re.compile(r"(?:const|var|type) *\(")
_STATEMENTS = "if elif else for foreach while switch case catch with return await yield throw raise new not and or in"
_STATEMENT = re.compile(
    rf"(?:{_STATEMENTS.replace(' ', '|')}|try|finally|except|assert|print|import|from|do|echo)\b(?! *=)"
)
_OUTSIDE_STRINGS = re.compile(rf"{_STRING}|`[^`]*+`|[()\[\]{{}};,]")


@dataclass(frozen=True)
class Definition:
    name: str
    sort: str
    owner: str = ""
    value: str = ""
    # The words after a type's name, among which are the types that it inherits from.
    bases: tuple[str, ...] = ()


def language(path: str) -> str:
    name = posixpath.basename(path).lower()
    return "env" if name.startswith(".env") else name.rpartition(".")[2] if "." in name[1:] else ""


def is_code(path: str) -> bool:
    """A name that lives on in a changelog is gone all the same."""
    return not _PROSE.fullmatch(posixpath.basename(path))


def has_bare_strings(path: str) -> bool:
    return language(path) in _SETTINGS | _SHELLS


def may_define(path: str, line: str, name: str) -> bool:
    """By one line alone, to choose the files that are worth reading."""
    return _definition(line.strip(), language(path), name) is not None


class Source:
    """A file without its comments and long strings."""

    def __init__(self, path: str, text: str) -> None:
        self._language = language(path)
        self._text = text

    @cached_property
    def _code(self) -> str:
        noise = _HASH_NOISE if self._language in _HASHED else _SLASH_NOISE
        return noise.sub(_quietened, self._text.replace("\r\n", "\n"))

    @cached_property
    def _lines(self) -> list[str]:
        return self._code.split("\n")

    def uses(self, name: str) -> bool:
        return name in self._text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", self._code) is not None

    def definitions(self, name: str) -> list[Definition]:
        if name not in self._text:
            return []
        lines = ((number, line) for number, line in enumerate(self._lines) if name in line)
        found = ((number, _definition(line.strip(), self._language, name)) for number, line in lines)
        return [placed for number, one in found if one and (placed := self._placed(one, number))]

    def _placed(self, found: Definition, number: int) -> Definition | None:
        """With its whole value, and what the lines around it make of it."""
        line = self._lines[number].strip()
        if found.value:
            found = replace(found, value=self._value(found.value, number))
        elif found.sort == TYPE and line.endswith("("):
            found = replace(found, bases=_words(self._value("(", number)))
        outer = self._enclosing(number)
        holder = next((one for one in outer if one.sort in (TYPE, _SCOPE)), None)
        if found.owner == "self":
            return replace(found, owner=holder.name if holder else "")
        inner = outer[0] if outer else None
        if found.sort == _SCOPE:  # A method, if it is in a type; a call otherwise.
            at_top = self._language in _C_LIKE and not self._lines[number][0].isspace()
            if not at_top and (inner is None or inner is not holder):
                return None
            found = replace(found, sort=FUNCTION)
        if inner is None or found.owner:
            return found
        if found.sort == VALUE and (inner.sort == LOCAL or any(one.sort == FUNCTION for one in outer)):
            return replace(found, sort=LOCAL)
        if inner.sort == TYPE and "=" not in line:
            found = replace(found, value="")  # What follows a field's colon is its type.
        return replace(found, owner=inner.name)

    def _enclosing(self, number: int) -> list[Definition]:
        """Innermost first."""
        if self._language in ("toml", "ini", "cfg"):
            sections = (_SECTION.fullmatch(line) for line in reversed(self._lines[:number]))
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
            opened = _opening(line, self._language)
            if opened and opened.sort == VALUE and re.search(r"\(|=>|\bfunction\b", opened.value):
                opened = replace(opened, sort=LOCAL)
            if opened:
                outer.append(opened)
            elif line[-1] in "(," and not _GROUP.fullmatch(line):
                outer.append(Definition("", LOCAL))  # Among a call's arguments.
        return outer

    def _value(self, start: str, number: int) -> str:
        """To the end of the expression, which may be some lines on. Empty if it is too long to tell."""
        if self._language in _SETTINGS - {"toml", "json", "jsonc"}:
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


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[A-Za-z_]\w*+(?!\.)", text))


def _opening(line: str, language: str) -> Definition | None:
    if members := _MEMBERS.match(line):
        return Definition(members["name"], _SCOPE)
    found = _shape(line, language)
    if found and found.sort == _SCOPE:
        return replace(found, sort=LOCAL if line.endswith("(") else FUNCTION)
    return found


def _definition(line: str, language: str, name: str) -> Definition | None:
    found = _shape(line, language)
    if found and found.name == name:
        return found
    if found and found.name.endswith(f".{name}"):
        return replace(found, name=name, owner=found.name.split(".")[-2])
    # One of several that are assigned at once, or an import under another name.
    one_of = rf"(?:\w+, *)*{name}(?:, *\w+)* *=[^=]|(?:from \S+ )?import \w+(?<!{name}) as {name}$"
    if ("," in line or " as " in line) and name.isidentifier() and len(line) < _LONGEST_LINE and re.match(one_of, line):
        return Definition(name, VALUE)
    return None


def _shape(line: str, language: str) -> Definition | None:
    line = line[:_LONGEST_LINE]
    if language in _SETTINGS:
        key = _KEY.match(line)
        return key and Definition(key["name"], VALUE, value=key["value"])
    if _GROUP.fullmatch(line) or (_STATEMENT.match(line) and not line.startswith("case class")):
        return None
    if found := _FUNCTION.match(line):
        return Definition(found["name"], FUNCTION, found["receiver"] or found["owner"] or "")
    if found := _TYPE.match(line):
        return Definition(found["name"], TYPE, bases=_words(found["rest"]))
    if found := _MACRO.match(line):
        return Definition(found["name"], VALUE, value=found["value"] or "")
    if language in _C_LIKE and (found := _TYPED_FUNCTION.match(line)):
        return Definition(found["name"], FUNCTION, found["owner"] or "")
    if language not in ("py", "pyi") and (found := _BARE_FUNCTION.match(line)):
        return Definition(found["name"], FUNCTION if found["open"] is None else _SCOPE, found["owner"] or "")
    if "=" in line and (found := (_GO_ASSIGNMENT if language == "go" else _ASSIGNMENT).match(line)):
        own = found.groupdict().get("own")
        return Definition(found["name"], VALUE, "self" if own and "exports" not in own else "", found["value"])
    if (found := _KEY.match(line)) and "." not in found["name"]:
        return Definition(found["name"], LOCAL if found["quote"] else VALUE, value=found["value"])
    return None
