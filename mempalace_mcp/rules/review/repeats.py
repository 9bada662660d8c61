"""Groups the typed messages that say much the same in several sessions."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mempalace_mcp.derive import lexicon
from mempalace_mcp.rules.typed import Typed
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import words
from mempalace_mcp.vectors import packing

# One text, each time that it was typed, latest first.
Saying = list[Typed]

_CLOSE_IN_MEANING, _CLOSE_IN_WORDS = 0.6, 0.5
# Every pair is compared, so only this many of the latest texts are. An older one is grouped with its exact repeats.
_COMPARED = 3000
_BUCKETS, _FEWEST_TEXTS = 4096, 30


def sayings(said: Sequence[Typed]) -> list[Saying]:
    alike: dict[str, Saying] = defaultdict(list)
    for one in said:
        alike[" ".join(one.text.casefold().split()).rstrip(".!")].append(one)
    return list(alike.values())


def sessions(group: Sequence[Saying]) -> int:
    return len({one.session for saying in group for one in saying})


def groups(db: Connection, found: Sequence[Saying], last_vector: int) -> list[list[Saying]]:
    """Return the groups, the most widely said first and chores last. Each begins with its most typical text.

    Only the vectors up to `last_vector` are used, so that the pages of a review agree while more are being stored.
    """
    found = [one for one in found if not lexicon.is_filler(one[0].text)]
    compared, made = found[:_COMPARED], [[one] for one in found[_COMPARED:]]
    near = _by_words(compared) | _by_meaning(db, compared, last_vector) | np.eye(len(compared), dtype=bool)
    around = [np.flatnonzero(row).tolist() for row in near]
    taken: set[int] = set()
    for centre in sorted(range(len(compared)), key=lambda n: -sessions([compared[m] for m in around[n]])):
        if centre not in taken:
            members = [centre, *(n for n in around[centre] if n != centre and n not in taken)]
            taken.update(members)
            made.append([compared[n] for n in members])
    return sorted(
        (one for one in made if sessions(one) > 1), key=lambda one: (is_chore(one[0][0].text), -sessions(one))
    )


def is_chore(text: str) -> bool:
    return all(word in lexicon.ROUTINE or word in lexicon.FILLER for word in words.keywords(text))


def _by_words(found: Sequence[Saying]) -> NDArray[np.bool_]:
    """Compare the texts by the words that they share. A rare word counts more than a common one."""
    stems = [words.stems(one[0].text) for one in found]
    counts = Counter(stem for some in stems for stem in some)
    # Among a few texts, the words of the one request that is repeated would pass for common ones.
    total = max(len(found), _FEWEST_TEXTS)
    weights = np.zeros((len(found), _BUCKETS), dtype=np.float32)
    for row, some in zip(weights, stems, strict=True):
        for stem in sorted(some):
            row[zlib.crc32(stem.encode()) % _BUCKETS] += math.sqrt(math.log(1 + total / counts[stem]))
    return _close(weights, _CLOSE_IN_WORDS)


def _by_meaning(db: Connection, found: Sequence[Saying], last_vector: int) -> NDArray[np.bool_]:
    """Compare the texts by the stored vectors of their passages. A text with none is close to nothing."""
    query = (
        "SELECT v.vector FROM occurrences o CROSS JOIN passages p ON p.drawer = o.drawer CROSS JOIN vectors v"
        " ON v.passage = p.id WHERE o.source_key > ?1 || ':' AND o.source_key < ?1 || '::' AND o.form = ''"
        " AND NOT o.undone AND v.seq <= ?2"
    )
    stored = {n: [row[0] for row in db.execute(query, [one[0].key, last_vector])] for n, one in enumerate(found)}
    sums = {n: packing.unpack(blobs).sum(axis=0) for n, blobs in stored.items() if blobs}
    vectors = np.zeros((len(found), max(map(len, sums.values()), default=1)), dtype=np.float32)
    for n, vector in sums.items():
        vectors[n] = vector
    return _close(vectors, _CLOSE_IN_MEANING)


def _close(vectors: NDArray[np.float32], least: float) -> NDArray[np.bool_]:
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return vectors @ vectors.T >= least
