"""Chooses the rules that are given at the start of a session or of a subagent, and after a compaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mempalace_mcp.derive import calls
from mempalace_mcp.rules import watch, wording
from mempalace_mcp.store import actions, rules
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.rules import Rule
from mempalace_mcp.store.scope import each
from mempalace_mcp.text.display import counted

ROOM = 2_500
# A rule with no trigger has no other moment, so it is given past the room. Codex cuts a hook's text at 10,000 bytes.
_MOST_BYTES = 7_000
_COMMONEST, _LATELY, _LEAST_SESSIONS = 3, 20, 2
_HEADING = "The user's standing instructions, which they have accepted as rules. Follow them:"


@dataclass(frozen=True)
class Standing:
    given: Sequence[Rule] = ()
    # These did not fit.
    left_out: Sequence[Rule] = ()
    has_triggers: bool = False

    def text(self, session: str | None = None) -> str:
        lines = list(dict.fromkeys(map(wording.line, self.given)))
        if self.left_out:
            lacking = any(not rule.triggers for rule in self.left_out)
            what = "Run `mempalace rules` to read them." if lacking else "Each is given when it applies."
            lines.append(f"{counted(len(self.left_out), 'more rule')} did not fit here. {what}")
        if session and self.has_triggers:
            lines.append(wording.notice(session))
        return wording.framed(_HEADING, lines) if lines else ""

    @property
    def problem(self) -> str | None:
        if not self.left_out and _size(self.given) <= ROOM:
            return None
        return (
            f"The rules take {_size([*self.given, *self.left_out]):,} characters, and a session's start has room for "
            f"{ROOM:,}, so {len(self.left_out)} are left out there. Run 'mempalace rules', and shorten some."
        )


def choose(db: Connection, wing_ids: Sequence[int], is_known: Callable[[str], object] = lambda _: False) -> Standing:
    """Choose among the rules in force. `is_known` says whether the agent's instruction files hold a text already."""
    every = rules.in_force(db, wing_ids)
    unseen = [rule for rule in every if is_unseen(db, rule)]
    common = unseen + _commonest(db, wing_ids, [rule for rule in every if rule.on_error and rule not in unseen])
    wanted = [rule for rule in every if list(rule.triggers) != ["on_error"] or rule in common]
    wanted = [rule for rule in wanted if not is_known(wording.text(rule))]
    given, used, sent = set[str](), 0, 0
    for rule in sorted(wanted, key=lambda one: bool(one.triggers)):
        size = len(wording.line(rule).encode()) + 1
        if sent + size <= _MOST_BYTES and (used + _size([rule]) <= ROOM or not rule.triggers):
            given.add(rule.id)
            used, sent = used + _size([rule]), sent + size
    left_out = [one for one in wanted if one.id not in given]
    return Standing([one for one in wanted if one.id in given], left_out, any(one.triggers for one in every))


def is_unseen(db: Connection, rule: Rule) -> bool:
    """Say whether it is the lesson of a call that the client refused, or of another tool. No hook hears of those."""
    call = actions.find(db, rule.source) if rule.on_error and rule.source else None
    return call is not None and (call.kind == actions.TOOL or call.status == calls.BLOCKED)


def _commonest(db: Connection, wing_ids: Sequence[int], lessons: list[Rule]) -> list[Rule]:
    """Return the lessons whose errors the latest sessions met most often."""
    if not lessons:
        return []
    rows = db.execute(
        "SELECT session, detail FROM actions WHERE +outcome = 'failed' AND detail != '' AND NOT withdrawn"
        " AND session IN (SELECT id FROM sessions WHERE wing IN (SELECT value FROM json_each(?))"
        " ORDER BY active_at DESC LIMIT ?)",
        [each(wing_ids), _LATELY],
    )
    failures = {(session, watch.folded(detail)) for session, detail in rows}
    pieces = {rule: watch.folded(rule.on_error or "") for rule in lessons}
    met = {rule: len({session for session, error in failures if piece in error}) for rule, piece in pieces.items()}
    return sorted((rule for rule in lessons if met[rule] >= _LEAST_SESSIONS), key=lambda rule: -met[rule])[:_COMMONEST]


def _size(some: Sequence[Rule]) -> int:
    return sum(len(wording.line(rule)) + 1 for rule in some)
