"""Finds what one line of code defines, by the shapes that languages share. A language is known by its suffix."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from mempalace_mcp.text import lazy

TYPE, FUNCTION, VALUE, LOCAL = "type", "function", "value", "local"
# A block that holds members without defining anything, such as Rust's `impl`.
SCOPE = "scope"
# A line that is a definition inside a type, and only a use anywhere else.
IF_MEMBER = "member"

SETTINGS = {"yaml", "yml", "toml", "ini", "cfg", "conf", "json", "jsonc", "properties", "env"}
SHELLS = {"sh", "bash", "zsh", "mk", "dockerfile", ""}
HASHED = SETTINGS | SHELLS | {"py", "pyi", "rb", "pl", "r", "ex", "exs", "tf", "nix", "cmake", "ps1", "jl"}
C_LIKE = {"c", "h", "cc", "cpp", "cxx", "hpp", "hh", "m", "mm", "java", "cs", "dart", "groovy", "cu", "d", "vala"}
# These name a package, which is what people call the program too. They define no symbol.
_MANIFESTS = {"mod", "work", "cabal", "gemspec", "podspec"}
_LONGEST_LINE = 400

_NAME = r"(?P<name>[A-Za-z_$][\w$]*+)"
_MODIFIERS = (
    r"(?:(?:export|default|public|private|protected|internal|static|final|abstract|async|pub(?:\([\w: ]+\))?|unsafe"
    r"|extern(?: \"C\")?|inline|open|override|sealed|data|declare|readonly|local|partial|virtual|suspend|case|const"
    r"|typedef|@\w+) +)*"
)
_TYPE = lazy.pattern(
    rf"(?:{_MODIFIERS}(?:enum class|class|struct|enum|interface|trait|type|record|object|module|mod|namespace|protocol"
    r"|union|message|service|defmodule)|(?i:create (?:or replace )?(?:table|view|type)(?: if not exists)?))"
    rf" +{_NAME}(?! +(?!func\b)\**\w+ *[;=,()\[]| *\*)(?P<rest>.*)"
)
_MEMBERS = lazy.pattern(rf"(?:unsafe )?(?:impl(?:<.*?>)?|extension) ++(?:(?P<rest>.*) for +)?(?:\w+::)*{_NAME}")
_FUNCTION = lazy.pattern(
    rf"{_MODIFIERS}(?:def|defp|fn|func|fun|function|sub|proc|macro_rules!|rpc"
    r"|(?i:create (?:or replace )?function))[ *]+"
    rf"(?:\((?:\w+ +)?\*?(?P<receiver>\w+)[^)]*\) *|<.*?> *)?(?:(?P<owner>\w+)[.:])?{_NAME}"
)
_TYPED_FUNCTION = lazy.pattern(
    rf"(?:\w+\([^()]*\) +)?(?:(?<= )|(?:[\w:<>\[\],.?@]++[ *&]++)+?)(?:(?P<owner>\w+)::)?{_NAME} *\((?!\*)"
)
_TYPEDEF = lazy.pattern(rf"(?:\}} *|typedef [^(]*?(?:[ *]|\(\*)){_NAME}(?:;|\) *\()")
_ATTACHED = lazy.pattern(rf"(?P<owner>\w+)(?:\.prototype)?\.{_NAME} *= *(?:async +)?(?:function\b|\([^()]*\) *=>)")
# With no value: a variable anywhere, and in a type also a field, a variant or a signature.
_VARIABLE = lazy.pattern(rf"{_MODIFIERS}(?:var|let|val) +{_NAME}")
_C_VARIABLE = lazy.pattern(rf"(?:[\w:<>\[\],.?]++(?:\([^()]*\))?[ *&]++)+?{_NAME}(?:\[\w*\])?;$")
_VARIANT = lazy.pattern(rf"{_NAME}(?:$|[,;(])")
_MEMBER = lazy.pattern(rf"{_MODIFIERS}{_NAME}(?:$|\??[,;:(<]| +[{{\w*\[])")
_BARE_FUNCTION = lazy.pattern(
    rf"{_MODIFIERS}(?:[gs]et +|\*|#)?(?:(?P<owner>\w+)::)?{_NAME} *(?:<.*?>)?"
    r"\((?:(?:[^()]|\([^()]*+\))*+\) *(?::[^=;]+?|const )?\{.*|(?P<open>(?:[^()]*+\))?))$"
)
_MACRO = lazy.pattern(rf"# *define +{_NAME}(?:\(.*| +(?P<value>.*))?")
_ASSIGNED = r" *(?:[:?]?=)(?![=>~]) *(?P<value>.*)"
_ASSIGNMENT = lazy.pattern(
    rf"(?:[\w<>\[\].?()]++(?:, [\w<>\[\]]++)*+[ *&]++|\w+(?:::\w+)+[ *&]++)*?"
    r"(?P<own>self\.|this\.|cls\.|@|(?:module\.)?exports\.)?"
    rf"\$?{_NAME}(?:\[\w*\](?= *= *[\"{{]))?(?: *:(?!=) *[^=]+?)?{_ASSIGNED}"
)
_GO_ASSIGNMENT = lazy.pattern(rf"(?:(?:const|var) +)?{_NAME}(?: +[\w.*\[\]]+)?{_ASSIGNED}")
_KEY = lazy.pattern(
    r"(?:- +|export +|ENV +|ARG +)?(?P<quote>[\"']?)(?P<name>[\w.-]+)(?P=quote)(?: *=(?![=>])|\??:(?!:)) *(?P<value>.*)"
)
SECTION = lazy.pattern(r"\[+(?:.*[.:])?(?P<name>[\w-]+)\]+")
_GROUP = lazy.pattern(r"(?:const|var|type) *\(")
_STATEMENTS = "if elif else for foreach while switch case catch with return await yield throw raise new not and or in"
_STATEMENT = lazy.pattern(
    rf"(?:{_STATEMENTS.replace(' ', '|')}|try|finally|synchronized|except|assert|print|import|from|do|echo)\b(?! *=)"
)


@dataclass(frozen=True)
class Definition:
    name: str
    sort: str
    owner: str = ""
    value: str = ""
    # The words after a type's name, among which are the types that it inherits from.
    bases: tuple[str, ...] = ()


def names_in(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[A-Za-z_]\w*+(?!\.)", text))


def opening(line: str, language: str) -> Definition | None:
    line = line[:_LONGEST_LINE]
    if members := _MEMBERS.match(line):
        return Definition(members["name"], SCOPE)
    if _GROUP.fullmatch(line) or re.fullmatch(r"typedef (?:struct|enum|union) *\{?|enum *\{?", line):
        return Definition("", SCOPE)
    found = _shape(line, language)
    if found and found.sort == IF_MEMBER:
        return replace(found, sort=LOCAL if line.endswith("(") else FUNCTION) if "(" in line else None
    return found


def defining(line: str, language: str, name: str) -> Definition | None:
    found = _shape(line, language)
    if found and found.name == name:
        return found
    if found and found.name.endswith(f".{name}"):
        return replace(found, name=name, owner=found.name.split(".")[-2])
    if found and found.sort == VALUE and found.value.startswith("{") and language not in HASHED:
        # A key of an object that is written on one line, and not of one inside that.
        before = r"\{(?:(?:[^{}\"'`]|\"[^\"]*+\"|'[^']*+'|\{[^{}]*+\})*?,)?"
        if key := re.match(rf"{before} *{re.escape(name)} *: *(.+)", found.value):
            return Definition(name, VALUE, found.name, key[1])
    # One of several that are assigned at once, or an import under another name.
    one_of = rf"(?:\w+, *)*{name}(?:, *\w+)* *:?=[^=]|(?:from \S+ )?import \w+(?<!{name}) as {name}$"
    if ("," in line or " as " in line) and name.isidentifier() and len(line) < _LONGEST_LINE and re.match(one_of, line):
        return Definition(name, VALUE)
    return None


@lru_cache(maxsize=8192)
def _shape(line: str, language: str) -> Definition | None:
    line = line[:_LONGEST_LINE]
    if language in _MANIFESTS:
        return None
    if language in SETTINGS:
        key = _KEY.match(line)
        return key and Definition(key["name"], VALUE, value=key["value"])
    if _STATEMENT.match(line) and not line.startswith("case class"):
        return None
    if found := _FUNCTION.match(line):
        return Definition(found["name"], FUNCTION, found["receiver"] or found["owner"] or "")
    if language in C_LIKE and (found := _TYPEDEF.match(line)):
        return Definition(found["name"], TYPE)
    if (found := _ATTACHED.match(line)) and found["owner"] != "this":
        return Definition(found["name"], FUNCTION, found["owner"])
    if found := _TYPE.match(line):
        return Definition(found["name"], TYPE, bases=names_in(found["rest"]))
    if found := _MACRO.match(line):
        return Definition(found["name"], VALUE, value=found["value"] or "")
    if language in C_LIKE and (found := _TYPED_FUNCTION.match(line)):
        return Definition(found["name"], FUNCTION, found["owner"] or "")
    if language not in ("py", "pyi") and (found := _BARE_FUNCTION.match(line)):
        return Definition(found["name"], FUNCTION if found["open"] is None else IF_MEMBER, found["owner"] or "")
    if "=" in line and (found := (_GO_ASSIGNMENT if language == "go" else _ASSIGNMENT).match(line)):
        own = found.groupdict().get("own")
        return Definition(found["name"], VALUE, "self" if own and "exports" not in own else "", found["value"])
    if (found := _KEY.match(line)) and "." not in found["name"]:
        return Definition(found["name"], LOCAL if found["quote"] else VALUE, value=found["value"])
    if language in HASHED:
        return None
    if found := _VARIABLE.match(line) or (_C_VARIABLE.match(line) if language in C_LIKE else None):
        return Definition(found["name"], VALUE)
    found = (_VARIANT if language in C_LIKE else _MEMBER).match(line)
    return found and Definition(found["name"], IF_MEMBER)
