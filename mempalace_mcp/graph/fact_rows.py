"""Writes the rows of facts. What they mean is in `facts`."""

from mempalace_mcp.store import fulltext
from mempalace_mcp.store.database import Connection, insert


def create(db: Connection, **columns: object) -> None:
    number = insert(db, "facts", **columns)
    fulltext.add_fact(db, number, " ".join(str(columns[part]) for part in ("subject", "predicate", "object")))


def change(db: Connection, fact_id: str, **columns: object) -> None:
    assignments = ", ".join(f"{name} = ?" for name in columns)
    db.execute(f"UPDATE facts SET {assignments} WHERE id = ?", [*columns.values(), fact_id])


def move(db: Connection, wing: int, new_wing: int) -> None:
    db.execute("UPDATE facts SET wing = ? WHERE wing = ?", [new_wing, wing])


def erase(db: Connection, fact_id: str) -> int:
    """Delete a fact. Returns how many there were."""
    return db.execute("DELETE FROM facts WHERE id = ?", [fact_id]).rowcount
