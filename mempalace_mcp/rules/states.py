"""Puts rules in force and ends them. Only one version of a rule is in force at a time."""

from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.store import rules
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.rules import Rule


def accept(db: Connection, actor: Actor, rule: Rule) -> None:
    for one in (ended := rivals(db, rule)):
        rules.record(db, actor, rules.REMOVE, one.id, other=rule.id)
    if rule.state != rules.ACTIVE:
        rules.record(db, actor, rules.ACCEPT, rule.id, other=ended[0].id if ended else None)


def remove(db: Connection, actor: Actor, rule: Rule) -> None:
    if rule.state != rules.REMOVED:
        rules.record(db, actor, rules.REMOVE, rule.id)


def undo(db: Connection, actor: Actor, rule: Rule) -> None:
    if not (history := rules.changes(db, rule.id)) or history[-1].kind == rules.OFFER:
        raise InvalidInput(f"{rule.id} has not been changed since it was proposed, so there is nothing to undo.")
    before = rules.EVENTS[history[-2].kind] if history[1:] else rules.PROPOSED
    if history[-1].kind == rules.ACCEPT and (replaced := rules.find(db, history[-1].other)):
        accept(db, actor, replaced)
    elif before == rules.PROPOSED and history[-1].at != rule.at:  # One that was accepted as it was made is removed.
        rules.record(db, actor, rules.REOPEN, rule.id)
    else:
        (accept if before == rules.ACTIVE else remove)(db, actor, rule)


def rivals(db: Connection, rule: Rule) -> list[Rule]:
    """Return the other versions that are in force. After a sync there may be several."""
    return [one for one in versions(db, rule) if one.state == rules.ACTIVE]


def versions(db: Connection, rule: Rule) -> list[Rule]:
    """Return the other versions of a rule, earlier and later."""
    line = (
        "id != ?1 AND id IN (WITH RECURSIVE line (id) AS (SELECT ?1 UNION"
        " SELECT CASE r.id WHEN line.id THEN r.supersedes ELSE r.id END"
        " FROM line JOIN rules r ON line.id IN (r.id, r.supersedes)) SELECT id FROM line)"
    )
    return rules.select(db, line, [rule.id])
