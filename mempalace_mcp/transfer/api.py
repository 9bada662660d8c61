"""Takes the palace out as a file, and brings a file or another program's palace in."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from mempalace_mcp.context import Context
from mempalace_mcp.progress import Progress, unwatched
from mempalace_mcp.readers.palaces import locate
from mempalace_mcp.text import validate
from mempalace_mcp.transfer.counts import Imported
from mempalace_mcp.transfer.forms import form_of

__all__ = ["FORMATS", "Exported", "Imported", "Transfer"]

FORMATS = ("jsonl", "json")


@dataclass(frozen=True)
class Exported:
    path: str | None
    format: str
    drawers: int
    facts: int
    events: int
    actions: int = 0
    messages: int = 0
    rules: int = 0


class Transfer:
    """Provides `Palace.transfer`."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def export(
        self,
        to: str | os.PathLike[str] | TextIO,
        *,
        wing: str | None = None,
        format: str = "jsonl",
        progress: Progress = unwatched,
    ) -> Exported:
        """Write the palace to an open text file, or to a path, which is replaced only once the export is whole."""
        from mempalace_mcp.transfer import export as exporter

        counts = exporter.export(self._context, to, wing, validate.choice("format", format, FORMATS), progress)
        path = os.path.abspath(os.path.expanduser(to)) if isinstance(to, str | os.PathLike) else None
        kinds = ("drawer", "fact", "event", "action", "message", "rule")
        return Exported(path, format, *(counts[one] for one in kinds))

    def load(
        self,
        path: str | os.PathLike[str],
        *,
        wing: str | None = None,
        dry_run: bool = False,
        progress: Progress = unwatched,
    ) -> Imported:
        """Import an export of ours, a `drawers_export.json`, or another MemPalace program's folder."""
        from mempalace_mcp.transfer import load as loader

        source = Path(path).expanduser().absolute()
        return loader.load(self._context, source, validate.optional_name("wing", wing), dry_run, progress)

    def recognises(self, path: str | os.PathLike[str]) -> bool:
        """Return whether it is something to import rather than to mine. A project that merely holds one is not."""
        source = Path(path).expanduser().absolute()
        if os.path.isdir(source):
            own = (locate.CHROMA, f"palace/{locate.CHROMA}", locate.GRAPH)
            is_palace = "mempalace" in source.as_posix().lower().split("/")[-1] or source.name == "palace"
            return is_palace and any(os.path.isfile(source / name) for name in own)
        return form_of(source) is not None
