"""Checks a rule before it is stored, so that one which could never fire is refused and not silently useless."""

import math
import re
import secrets
from collections.abc import Mapping

from mempalace_mcp.derive import triggers
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.store import rules
from mempalace_mcp.store.rules import Rule
from mempalace_mcp.text import validate
from mempalace_mcp.text.frame import visible
from mempalace_mcp.text.secrets import redact
from mempalace_mcp.text.validate import shown

_COMMANDS, _GLOBS = ("before_command", "unless_ran", "after_command"), ("path", "unless_edited")
_SHORTEST_ERROR, _MOST_CHOICES = 4, 50
_PROGRAM = re.compile(r"\w[\w.+:-]*")
# These show a regular expression, a list, prose, or a path outside the project.
_NO_COMMAND = re.compile(r"[*^\\`…]|, | [–—]| \.\.\.")
_NO_GLOB = re.compile(r"^(?:[~!^]|\.\.|\w:/)|[\\|`]|\$$|, | \*|^[^{]*,|\{[^}]*\{")


def new_id() -> str:
    return rules.PREFIX + secrets.token_hex(7)


def line(field: str, value: object, limit: int) -> str:
    """Return a caller's text on one line, without its secrets."""
    return " ".join(redact(validate.text(field, value, limit)).text.split())


def plain(field: str, value: object, limit: int) -> str:
    """Return what an agent will be told, with nothing in it that the person who accepts it cannot see."""
    return line(field, visible(line(field, value, limit)), limit * 2)


def cleaned(given: Mapping[str, object], top: str) -> dict[str, str | None]:
    """Return each trigger as it is stored. Models often send "" for an argument that they mean to leave out."""
    found = {name: plain(name, value, rules.MAX_TRIGGER) for name, value in given.items() if value not in (None, "")}
    # Agents name a file by its whole path.
    inside = (name for name in _GLOBS if top and found.get(name, "").startswith(f"{top}/"))
    return {**found, **{name: found[name].removeprefix(top) for name in inside}}


def check(rule: Rule) -> Rule:
    given = rule.triggers
    for name in (one for one in _COMMANDS if one in given):
        words = triggers.words_of(given[name])
        if not _PROGRAM.fullmatch(words[0]) or _NO_COMMAND.search(given[name]):
            raise InvalidInput(
                f"{name} must be one command and not a pattern: a program, its subcommands and any flags that must be "
                f"there, such as 'git push --force'. It is {shown(given[name])}. For two commands, add two rules."
            )
    for name in (one for one in _GLOBS if one in given):
        choices = math.prod(part.count(",") + 1 for part in given[name].split("{")[1:])
        if _NO_GLOB.search(given[name]) or choices > _MOST_CHOICES:
            raise InvalidInput(
                f"{name} must be one glob from the top of the project, with forward slashes and at most {_MOST_CHOICES}"
                f" choices in braces, such as 'db/*.sql' or '*.{{js,ts}}'. It is {shown(given[name])}."
            )
    if rule.on_error and len(rule.on_error.encode()) < _SHORTEST_ERROR:
        raise InvalidInput("on_error is too short to tell one error from another. Give a longer piece of the error.")
    if (rule.unless_ran or rule.unless_edited) and not rule.before_command:
        raise InvalidInput("Only a rule that comes before a command can say what satisfies it. Name that command too.")
    if rule.block and not (rule.before_command or rule.path):
        raise InvalidInput("A rule can block only a command or an edit. Name the command or the path.")
    return rule
