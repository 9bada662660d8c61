"""Finds the rules whose evidence is purged. A rule retells the words that it quotes, so it goes with them."""

from collections.abc import Collection, Sequence

from mempalace_mcp.rules import evidence
from mempalace_mcp.store import drawers, messages, occurrences, rules, sessions, tombstones
from mempalace_mcp.store.database import Connection


def about_to_go(db: Connection, chosen: Sequence[str], steps: Collection[str], whole: Sequence[int]) -> list[str]:
    """Return the rules that quote one of these drawers, messages, actions or `whole` sessions."""
    keys, found, gone = {sessions.by_id(db, one).key for one in whole}, [], set(chosen)
    for rule in rules.select(db, "source IS NOT NULL"):
        cut = (row["text"] for row in occurrences.of_message(db, rule.source or "") if row["id"] in gone)
        if rule.session in keys or rule.source in steps or any(_overlap(text, rule.quote or "") for text in cut):
            found.append(rule.id)
    return found


def holding(db: Connection, chosen: Sequence[str]) -> list[rules.Rule]:
    """Return the rules that hold the text of one of these drawers, which their owner may want purged too."""
    texts = [drawer.text for one in chosen if (drawer := drawers.find(db, one))]
    return [one for one in rules.select(db) if any(_overlap(text, one.text) for text in texts)]


def orphans(db: Connection) -> list[str]:
    """Return the rules whose evidence has gone: by another machine's purge, or as the repeat of a private span."""
    found = []
    for rule in rules.select(db, "source IS NOT NULL"):
        filed, purged_at = messages.find(db, rule.source), tombstones.session_purged_at(db, rule.session or "")
        is_cut = filed and rule.quote and not evidence.holds(filed.message.plain, rule.quote)
        if is_cut or tombstones.steps_among(db, [rule.source or ""]) or (rule.said_at or "") < purged_at:
            found.append(rule.id)
    return found


def _overlap(text: str, quote: str) -> bool:
    whole = evidence.folded(text).strip(".")
    return any(piece in whole or whole in piece for piece in evidence.pieces(quote))
