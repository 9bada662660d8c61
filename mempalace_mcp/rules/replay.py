"""Runs rules over the stored past, to show what they would have done."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mempalace_mcp.derive import calls, triggers
from mempalace_mcp.rules import standing, watch
from mempalace_mcp.rules.results import Replay
from mempalace_mcp.store import actions
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.rules import Rule
from mempalace_mcp.store.scope import each
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.passages import shorten

# Only the latest sessions are replayed, so that adding a rule costs the same however long the history is.
WINDOW = 200
_EXAMPLES, _EXAMPLE = 4, 120
_DEEDS = (actions.EDIT, *calls.KINDS)


class Firing(NamedTuple):
    action: Action
    rules: list[Rule]
    is_held: bool
    # The command before it.
    last: str


def firings(some: Sequence[Rule], done: Sequence[Action]) -> Iterator[Firing]:
    """Yield what the rules would have done in one session. Each held call is taken to be repeated as it was."""
    following, last = watch.Watch(some, set(), watch.Place()), ""
    for one in done:
        line, paths = ("", [one.text]) if one.kind == actions.EDIT else (one.text, [])
        if turned := following.before(line, paths):
            yield Firing(one, turned, True, last)
            following.before(line, paths)
        if line and (given := following.after(line, one.detail or "", one.kind == actions.FAILURE)):
            yield Firing(one, given, False, last)
        last = line or last


def of(db: Connection, rule: Rule, wing_ids: Sequence[int] | None) -> Replay:
    """Replay one rule over the latest sessions of these wings, or of all."""
    latest = db.execute(
        "SELECT id FROM sessions s WHERE (?1 IS NULL OR wing IN (SELECT value FROM json_each(?1))) AND (EXISTS"
        " (SELECT 1 FROM actions WHERE session = s.id AND NOT withdrawn) OR EXISTS (SELECT 1 FROM standing"
        " WHERE session = s.id AND origin = 'human' AND kind != 'note')) ORDER BY active_at DESC LIMIT ?2",
        [None if wing_ids is None else each(wing_ids), WINDOW],
    ).fetchall()
    if not (total := len(latest)):
        return Replay("There are no stored sessions to replay it on.", 0, 0, 0)
    if not rule.triggers or (list(rule.triggers) == ["on_error"] and standing.is_unseen(db, rule)):
        why = "No hook hears of that error, so it" if rule.triggers else "It has no trigger, and"
        return Replay(f"{why} would have been given at the start of {_of(total)}.", 0, total, total)
    fired, sessions, matching = list[Firing](), 0, 0
    for (session,) in latest:
        done = actions.of(db, session, *_DEEDS)
        fired += (own := list(firings([rule], done)))
        sessions += bool(own)
        matching += sum(watch.runs(rule.before_command, one.text) for one in done if one.kind != actions.EDIT)
    held = sum(one.is_held for one in fired)
    did = [f"{'blocked' if rule.block else 'held'} {counted(held, 'call')}"] * bool(rule.before_command or rule.path)
    did += [f"answered {counted(len(fired) - held, 'result')}"] * bool(rule.after_command or rule.on_error)
    satisfied = max(0, matching - held) if watch.is_check(rule) else 0
    summary = f"It would have {' and '.join(did)} in {sessions} of {_of(total)}."
    summary += f" {counted(satisfied, 'other call')} had already obeyed it." * bool(satisfied)
    examples = list(dict.fromkeys(_example(rule, one) for one in fired[:: len(fired) // _EXAMPLES or 1]))[:_EXAMPLES]
    # A rule for everywhere is replayed on other projects, whose commands are not this caller's to see.
    return Replay(summary, len(fired), sessions, total, satisfied, () if wing_ids is None else tuple(examples))


def _example(rule: Rule, firing: Firing) -> str:
    """Show the step that matched and the command before it, which tell whether the agent had obeyed in another way."""
    line, trigger = firing.action.text, rule.before_command if firing.is_held else rule.after_command
    steps = (one.step for one in triggers.commands(line, depth=triggers.DEEPEST) if trigger and one.matches(trigger))
    text = shorten(next((line[step.start : step.end] for step in steps), line), _EXAMPLE)
    return f"{text} (after: {shorten(firing.last, _EXAMPLE)})" if firing.last and watch.is_check(rule) else text


def _of(total: int) -> str:
    return f"the last {total} sessions" if total == WINDOW else counted(total, "session")
