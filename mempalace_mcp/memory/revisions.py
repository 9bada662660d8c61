"""Decides which of two memories that disagree in words should lead. It hides nothing."""

from collections.abc import Iterable

from mempalace_mcp.derive.claims import choices
from mempalace_mcp.derive.claims.choices import Statement
from mempalace_mcp.store.drawers import DrawerRow


def comparable(newer: DrawerRow, older: DrawerRow) -> tuple[Statement, Statement] | None:
    """Return both drawers' statements, if the newer is in a position to overrule the older."""
    if not (newer.is_memory and older.is_memory and newer.wing == older.wing and newer.order > older.order):
        return None
    if (
        newer.shares_message_with(older)
        or newer.trust_status != "current"
        or (newer.is_hearsay and not older.is_hearsay)
    ):
        return None
    new, old = choices.read(newer.text), choices.read(older.text)
    return (new, old) if new and old else None


def reviser(older: DrawerRow, among: Iterable[DrawerRow]) -> DrawerRow | None:
    """Return the latest drawer that plainly makes another choice in the same matter."""
    later = (newer for newer in among if (pair := comparable(newer, older)) and choices.revises(*pair))
    return max(later, key=lambda drawer: drawer.order, default=None)
