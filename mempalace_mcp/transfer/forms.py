"""Tells apart the forms of what can be imported."""

import os
from pathlib import Path

from mempalace_mcp.readers import json_lines
from mempalace_mcp.readers.palaces import locate

OWN, ARCHIVE, PALACE = "export", "drawers_export", "palace"


def form_of(path: Path) -> str | None:
    """Return which form a source has, by its content and not its name; None if it has none of them."""
    if os.path.isdir(path) or path.name in (locate.CHROMA, locate.GRAPH):
        return PALACE if locate.find(path) else None
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            lines = json_lines.head(file).splitlines()
    except OSError:
        return None
    head = "".join("".join(line.split()) for line in lines if not line.lstrip().startswith(("//", "#")))
    if head.startswith("{") and '"format":"mempalace-mcp"' in head.partition("}")[0]:
        return OWN
    looks_it = head.startswith("[{") and '"content":' in head and '"meta":{' in head
    return ARCHIVE if looks_it or path.name == locate.ARCHIVE else None
