"""Counts what each rule has done since it came into force, and says whether it works."""

from collections.abc import Sequence

from mempalace_mcp.rules import deliveries, evidence, typed, watch
from mempalace_mcp.rules.likeness import Likeness
from mempalace_mcp.rules.results import Counts
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.rules import Rule

WORKING, NOISY, FAILING = "working", "noisy", "failing"
# A verdict needs this many holds, this many sessions in which its cause came back, or this many deliveries.
_HOLDS, _RELAPSES, _DELIVERIES = 4, 2, 3


def of(db: Connection, folder: str, some: Sequence[Rule], likeness: Likeness) -> list[Counts]:
    if not some:
        return []
    logged, first = deliveries.counts(folder), min(rule.since or rule.at for rule in some)
    places = None if any(rule.everywhere for rule in some) else sorted({rule.wing for rule in some})
    wing_of = dict(db.execute("SELECT key, wing FROM sessions WHERE active_at > ?", [first]).fetchall())
    said = [one for one in typed.typed(db, places) if one.at > first]
    errors = [(one, watch.folded(one.text)) for one in evidence.failures(db, places, first)]
    found = []
    for rule, sayings in zip(some, likeness.saying(db, some, said), strict=True):
        met = [one for one, error in errors if rule.on_error and watch.folded(rule.on_error) in error]
        again = (
            {one.session for one in events if _is_later(rule, one.at, one.session, wing_of.get(one.session))}
            for events in (sayings, met)
        )
        held, blocked, unheeded = (
            logged[rule.id, how] for how in (deliveries.HELD, deliveries.BLOCKED, deliveries.UNHEEDED)
        )
        given = sum(logged[rule.id, how] for how in (deliveries.STARTED, deliveries.AFTER, deliveries.AT_ERROR))
        # The hook cannot tell whether an edit that follows a hold is the same edit.
        heeded = max(0, held - unheeded) if rule.before_command else 0
        found.append(Counts(given + held + blocked, held, blocked, heeded, min(held, unheeded), *map(len, again)))
    return found


def verdict(counts: Counts) -> str | None:
    if counts.said_again >= _RELAPSES or counts.error_again >= _RELAPSES:
        return FAILING
    if counts.went_ahead >= _HOLDS and counts.went_ahead > 2 * counts.changed_course:
        return NOISY
    return WORKING if counts.delivered >= _DELIVERIES else None


def _is_later(rule: Rule, at: str, session: str, wing: int | None) -> bool:
    """The session of the evidence is left out, since accepting a rule there is not saying it again."""
    return at > (rule.since or rule.at) and session != rule.session and (rule.everywhere or wing == rule.wing)
