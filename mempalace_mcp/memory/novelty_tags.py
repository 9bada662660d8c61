"""Tags drawers with their novelty. Twenty gzips a drawer are too slow for filing, so it is worked out afterwards."""

import gzip
import zlib
from dataclasses import replace

from mempalace_mcp.store import drawers, occurrences
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.occurrences import Occurrence
from mempalace_mcp.text import novelty

_WINDOW = 20
_BATCH = 300
# Deflate looks back 32 KB, which has to hold the text too.
_DICTIONARY = 24_000
# Two texts that are compressed together share a code table, which saves up to about this many bytes.
_TABLE = 60


def of(db: Connection, drawer: DrawerRow) -> float:
    """Return the drawer's distance to the nearest of those that its wing had just before it."""
    if drawer.novelty is not None:
        return drawer.novelty
    return round(novelty.nearest_distance(drawer.text, _recent(db, drawer)), 3)


def name(db: Connection, drawer: DrawerRow) -> str:
    """Return the name of a new drawer's tag. A text that gains little from all the others at once needs no more."""
    text, known = drawer.text[: novelty.TAGGED_CHARACTERS].encode(), "".join(_recent(db, drawer)).encode()
    if len(known) <= _DICTIONARY:
        packer = zlib.compressobj(zdict=known, wbits=-zlib.MAX_WBITS)
        left, alone = len(packer.compress(text) + packer.flush()), len(gzip.compress(text))
        if (tag := novelty.classify_novelty((left - _TABLE) / alone)) == "novel":
            return tag
    return novelty.classify_novelty(of(db, drawer))


def _recent(db: Connection, drawer: DrawerRow) -> list[str]:
    recent = db.execute(
        "SELECT substr(t.text, 1, ?) FROM drawers d JOIN texts t ON t.drawer = d.n"
        " WHERE d.wing = ? AND d.n < ? ORDER BY d.n DESC LIMIT ?",
        [novelty.TAGGED_CHARACTERS, drawer.wing, drawer.n, _WINDOW],
    )
    return [row[0] for row in recent]


def tagged_occurrences(db: Connection, drawer: DrawerRow) -> list[Occurrence]:
    """Return the drawer's occurrences as they will be once its tag is saved."""
    said = occurrences.of(db, drawer.n)
    if drawer.novelty is not None:
        return said
    first = min(said, key=lambda one: (one.clock, one.source_key), default=None)
    return [replace(one, novelty=of(db, drawer)) if one is first else one for one in said]


def save_some(store: Store) -> bool:
    """Save the tags of some drawers that have none yet. Returns whether there may be more."""
    with store.read() as db:
        tags = {one.n: of(db, one) for one in drawers.select(db, f"d.novelty IS NULL ORDER BY d.n LIMIT {_BATCH}")}
    if tags:
        with store.write() as db:
            for number, tag in tags.items():
                occurrences.tag(db, number, tag)
    return len(tags) == _BATCH


def save_all(store: Store) -> None:
    while save_some(store):
        pass
