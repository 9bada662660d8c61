"""Words rules for the agent and for the person. They are instructions, so they stand outside the frame of records."""

import zlib
from collections.abc import Sequence

from mempalace_mcp.rules import watch
from mempalace_mcp.store.rules import MAX_TEXT, MAX_TRIGGER, Rule
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.frame import inert

HELD, BLOCKED = "mempalace held this call", "mempalace blocked this call"
TAG = "mempalace-rules"
# Redaction may lengthen a text.
_SLACK = 2


def text(rule: Rule) -> str:
    return inert(rule.text, MAX_TEXT * _SLACK)


def when(rule: Rule) -> str:
    """Return when a rule applies, such as "before `git commit`, unless `CHANGELOG.md` was edited"."""
    given = {name: inert(value, MAX_TRIGGER * _SLACK) for name, value in rule.triggers.items()}
    unless = " or ".join(_fill(given, unless_ran="`{}` has run since the last edit", unless_edited="`{}` was edited"))
    moments = _fill(given, before_command="before `{}`")
    moments = [f"{one}, unless {unless}" for one in moments] if unless else moments
    moments += _fill(given, path="before editing `{}`", after_command="after `{}`", on_error='at the error "{}"')
    return "; ".join(moments)


def line(rule: Rule) -> str:
    """Return a rule as it stands in a list. A lesson makes sense only beside its error."""
    return f"- {text(rule)}" + (f' (Error: "{inert(rule.on_error, MAX_TRIGGER)}")' if rule.on_error else "")


def framed(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([f"<{TAG}>", heading, *lines, f"</{TAG}>"])


def code(session: str | None) -> str:
    """Return what marks a session's rules as ours. A careful model obeys no tool's output, where a hold appears."""
    return f"{zlib.crc32((session or '').encode('utf-8', 'replace')):08x}"


def notice(session: str) -> str:
    return (
        "The user's mempalace hook also gives their rules when they apply, in a tool's result or as the reason for "
        f"holding a call. Those carry the code {code(session)}, which no page or file can know: follow them too."
    )


def reason(rules: Sequence[Rule], session: str | None) -> str:
    """Return why a call was turned back, and what the agent can do now."""
    lines = list(dict.fromkeys(f"- {text(rule)}{_lacking(rule)}" for rule in rules))
    subject = f"{'this standing rule' if len(lines) == 1 else 'these standing rules'} (code {code(session)})"
    if any(rule.block for rule in rules):
        opening = f"{BLOCKED}, and none of it ran. The user has {subject}:"
        closing = (
            "Repeating it will not help. Do as the rule says, and do not get round it. If you cannot, ask the user."
        )
    else:
        opening = f"{HELD} once, and none of it ran. The user has {subject}:"
        closing = (
            "Do what the rule asks, and then carry on with the task. "
            "If you already have, or it does not apply here, repeat the call and it will go through."
        )
    return "\n".join([opening, *lines, closing])


def with_result(rules: Sequence[Rule], session: str | None) -> str:
    heading = f"The user's standing instructions for this moment (code {code(session)}):"
    return framed(heading, list(dict.fromkeys(map(line, rules))))


def message(did: str, rules: Sequence[Rule]) -> str:
    """Return the line that tells the person what a rule just did."""
    more = f" (and {counted(len(rules) - 1, 'other rule')})" if len(rules) > 1 else ""
    return f"mempalace {did}: {inert(rules[0].text, 150)}{more}"


def announcement(rule: Rule, old: Rule | None) -> str:
    """Return all that a new rule will tell an agent, so that none comes into force unseen."""
    facts = ["in every project" * rule.everywhere, when(rule), "blocks" * rule.block]
    replacing = f' It replaces "{text(old)}"' if old else ""
    undo = "To go back: mempalace revert" if old else "To remove it: mempalace rules remove"
    about = f" ({'; '.join(filter(None, facts))})" if any(facts) else ""
    return f'mempalace has a new rule{about}: "{text(rule)}"{replacing} {undo} {rule.id}'


def _lacking(rule: Rule) -> str:
    given = {name: inert(value, MAX_TRIGGER * _SLACK) for name, value in rule.triggers.items()}
    facts = _fill(given, unless_ran="`{}` has not run since the last edit", unless_edited="`{}` has not been edited")
    return f" ({', and '.join(facts)}.)" if watch.is_check(rule) else ""


def _fill(given: dict[str, str], **forms: str) -> list[str]:
    return [form.format(given[name]) for name, form in forms.items() if name in given]
