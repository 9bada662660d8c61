"""Finds hits that later work has overtaken, because it removed or renamed the very thing that they are about."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from mempalace_mcp.derive.claims import retired
from mempalace_mcp.derive.speech import cues, forms
from mempalace_mcp.search.candidates import SPEECH
from mempalace_mcp.search.findings import Match
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.text import times
from mempalace_mcp.text.identifiers import WHOLE, Identifier
from mempalace_mcp.text.words import stems


@dataclass(frozen=True)
class Change:
    """Holds a passage that says that a name was removed, renamed or replaced."""

    name: str
    by: DrawerRow

    def __str__(self) -> str:
        return f"may be outdated by {self.by.id} ({times.local_day(self.by.recorded_at)}), which drops `{self.name}`"

    def overtakes(self, older: Match) -> bool:
        drawer = older.drawer
        if drawer.wing != self.by.wing or drawer.order >= self.by.order or drawer.shares_message_with(self.by):
            return False
        # An assistant's account does not overrule what a person laid down.
        is_laid_down = drawer.kind not in SPEECH or drawer.room_name in (cues.DECISIONS, cues.PREFERENCES)
        if self.by.is_hearsay and not drawer.is_hearsay and is_laid_down:
            return False
        text = older.span.of(drawer.text)
        return self.name in text and Identifier(self.name).match(text) == WHOLE and self.name not in retired.names(text)


def changes(found: Sequence[Match], asked: Set[str]) -> list[Change]:
    """Return what the passages retire, of the names that share a word with the query. `asked` holds its stems."""
    return [
        Change(name, one.drawer)
        for one in found
        if one.drawer.form in ("", forms.COMMIT) and one.drawer.kind != "file" and one.drawer.trust_status == "current"
        for name in retired.names(one.span.of(one.drawer.text))
        if stems(name) & asked
    ]
