"""Notes the memories that an assistant said word for word. Search leaves out such an echo, yet metrics count it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from mempalace_mcp.store.database import Store
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.text.words import wording


@dataclass
class Repeats:
    """Collects the stored memories that the assistant repeated in one transcript."""

    rows: list[tuple[str, str, str]] = field(default_factory=list)

    def notice(self, stored: Iterable[DrawerRow], message: str, session: str, at: str) -> None:
        """Keep those of the drawers that the message holds whole."""
        for drawer in stored:
            if wording(drawer.text) in wording(message):
                self.rows.append((drawer.id, session, at))

    def save(self, store: Store, run: str | None) -> None:
        """Store the repeats. Only a session's first counts, and a fork's copy of it does not."""
        if self.rows:
            with store.write() as db:
                insert = (
                    "INSERT OR IGNORE INTO repeats (drawer, session, at, run)"
                    " SELECT n, ?2, ?3, ?4 FROM drawers WHERE id = ?1"
                )
                db.executemany(insert, [(*row, run) for row in self.rows])
