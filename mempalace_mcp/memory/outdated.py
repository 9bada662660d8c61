"""Keeps a passage out of search once better rules have cut its message otherwise, unless somebody decided on it."""

from mempalace_mcp.store import derivation, drawers, events, occurrences
from mempalace_mcp.store.database import Connection

# The events that nobody chose.
_AUTOMATIC = ("cite", "retire", "reinstate", drawers.REDACTED)


def is_decided(db: Connection, drawer_id: str) -> bool:
    """Say whether a person or an agent has rated, pinned, linked, corrected or hidden the drawer."""
    return any(event.kind not in _AUTOMATIC for event in events.about(db, drawer_id))


def refresh(db: Connection, drawer_id: str) -> None:
    """Set aside a drawer that has only outdated occurrences. Call it after its trust was worked out."""
    rows = db.execute(
        "SELECT o.source_key, d.trust_status FROM drawers d CROSS JOIN occurrences o ON o.drawer = d.n"
        " WHERE d.id = ? AND NOT EXISTS (SELECT 1 FROM standing WHERE drawer = d.n) AND o.outdated",
        [drawer_id],
    ).fetchall()
    if rows and is_decided(db, drawer_id):  # It was decided on afterwards, so it takes its place back.
        derivation.expect_for(db, [occurrences.message_key(row["source_key"]) for row in rows])
    elif rows and rows[0]["trust_status"] == "current":
        drawers.change(db, drawer_id, trust_status=drawers.OUTDATED)
