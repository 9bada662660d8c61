"""Finds the nearest passages: from the index as far as it reaches, and by exact scan beyond it or without it."""

import threading
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from mempalace_mcp.config import SettingsFile
from mempalace_mcp.errors import ModelUnavailable, ServiceError
from mempalace_mcp.store import embeddings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.vectors import packing, profiles
from mempalace_mcp.vectors.backlog import Backlog
from mempalace_mcp.vectors.embedders import Embedded, Embedder, Floats
from mempalace_mcp.vectors.model_loader import ModelSlot
from mempalace_mcp.vectors.protocol import Comparison, Nearest

if TYPE_CHECKING:
    from mempalace_mcp.vectors.chroma.index import Backend, ChromaIndex

# Chroma's own filters are slow, so a narrow scope is scanned and a wide one is over-fetched.
_SCAN_DRAWERS = 3000
_MAX_QUERY_WORDS = 24
_CHINESE, _UNKNOWN = "数据库", ("[unk]", "<unk>")


class Engine:
    def __init__(self, store: Store, settings: SettingsFile, index: "ChromaIndex | None" = None) -> None:
        self.model = ModelSlot(store.folder, settings)
        self.index = index
        self._store = store
        self._lock = threading.Lock()
        self._backlog: Backlog | None = None
        self._epoch: str | None = None
        self._embed = lru_cache(maxsize=16)(_embed_one)
        self._probe = lru_cache(maxsize=1)(_embed_one)

    def nearest(self, text: str, scope: Scope, count: int, is_query: bool = True) -> Nearest:
        backlog, query = self._prepare(text, is_query)
        fallback = None
        with self._store.read() as db:
            fresh = backlog.fresh(db)
            blobs = {passage: fresh[passage].vector for passage in scope.admit(db, fresh)}
            if embeddings.model(db) == backlog.embedder.signature:
                stored, fallback = self._stored(db, query.vector, scope, count)
                blobs |= stored
                unindexed = embeddings.backlog(db) - len(fresh)
            else:
                unindexed = db.execute("SELECT count(*) FROM passages").fetchone()[0] - len(fresh)
        ranked = _ranked(query.vector, blobs)[:count]
        return Nearest([passage for _, passage in ranked], [cosine for cosine, _ in ranked], unindexed, fallback)

    def compare(self, text: str, passages: list[int]) -> Comparison:
        backlog, query = self._prepare(text, True)
        blobs: dict[int, bytes] = {}
        bits: dict[int, bytes] = {}
        with self._store.read() as db:
            if embeddings.model(db) == backlog.embedder.signature:
                blobs.update(map(tuple, embeddings.of(db, passages)))
                bits.update(map(tuple, embeddings.tokens_of(db, passages)))
            if lacking := set(passages) - set(blobs):
                for passage, packed in backlog.fresh(db).items():
                    if passage in lacking:
                        blobs[passage], bits[passage] = packed.vector, packed.token_bits
        only_english = self.reads_only_english()
        words = [one for one in packing.word_tokens(query.tokens) if one[0].isascii() or not only_english]
        words = words[:_MAX_QUERY_WORDS]
        positions = [position for _, group in words for position in group]
        by_token = packing.best_matches(query.token_vectors[positions], [bits[passage] for passage in blobs])
        by_word = np.zeros((len(blobs), len(words)))
        for column, (_, group) in enumerate(words):
            first = positions.index(group[0])
            by_word[:, column] = by_token[:, first : first + len(group)].mean(axis=1)
        cosines = packing.cosines(query.vector, list(blobs.values()))
        spelt, scales = [word for word, _ in words], backlog.embedder.scales
        return Comparison(list(blobs), cosines, spelt, by_word.tolist(), scales, only_english)

    def reads_only_english(self) -> bool:
        """Tell by the model's vocabulary, which has no tokens for common Chinese words if it was made for English."""
        return any(token.lower() in _UNKNOWN for token in self._probe(self.model.get()[0], _CHINESE).tokens)

    def vector(self, text: str) -> list[float]:
        return [float(one) for one in self._prepare(text, False)[1].vector]

    def embed_some(self) -> bool:
        """Do one step of background work. Return False if there was none."""
        self._forget_outdated()
        return self._current()[0].step()

    def close(self) -> None:
        if self._backlog:
            self._backlog.close()
            self._backlog.save_finished()

    def _forget_outdated(self) -> None:
        """Drop the vectors held in memory after a purge, since they may be of the erased text."""
        with self._store.read() as db:
            epoch = embeddings.epoch(db)
        if epoch != self._epoch:
            self._epoch = epoch
            self._embed.cache_clear()
            if self._backlog:
                self._backlog.forget_all()

    def _current(self) -> tuple[Backlog, str, str]:
        embedder, settings = self.model.get()
        profile = profiles.of(settings)
        with self._lock:
            if self._backlog is None or self._backlog.embedder is not embedder:
                if self._backlog:
                    self._backlog.close()
                self._embed.cache_clear()
                self._backlog = Backlog(self._store, embedder, profile.passage_prefix)
            return self._backlog, profile.query_prefix, profile.passage_prefix

    def _prepare(self, text: str, is_query: bool) -> tuple[Backlog, Embedded]:
        backlog, query_prefix, passage_prefix = self._current()
        return backlog, self._embed(backlog.embedder, (query_prefix if is_query else passage_prefix) + text)

    def _stored(self, db: Connection, query: Floats, scope: Scope, count: int) -> tuple[dict[int, bytes], str | None]:
        """Return stored vectors in scope that include the nearest, and the index's problem if it forced a scan."""
        inside, total = scope.size(db)
        narrow = inside <= _SCAN_DRAWERS and inside * 2 <= total
        members = scope.members(db, _SCAN_DRAWERS * 2) if narrow else None
        index = self.index.backend if self.index else None
        if members is None and index and (found := _indexed(db, index, query, scope, count, inside, total)) is not None:
            return found, None
        fallback = f"Degraded: the index was not used. {index.problem}" if index and index.problem else None
        if members is None and inside * 2 > total:
            return _scan(db, query, scope, count, 0), fallback
        return dict(map(tuple, embeddings.of(db, members or scope.members(db) or []))), fallback


def _indexed(
    db: Connection, index: "Backend", query: Floats, scope: Scope, count: int, inside: int, total: int
) -> dict[int, bytes] | None:
    """Return the nearest vectors by the index, or None if it cannot answer or finds too few in scope."""
    if inside < total and index.most_results * inside / total < count // 2:
        return None
    fetch = int(count * total / max(inside, 1)) + (0 if inside == total else count // 4)
    while True:
        fetch = min(max(fetch, count), index.most_results)
        found, watermark = index.query(query, fetch, embeddings.epoch(db))
        if not watermark:
            return None
        admitted = scope.admit(db, found)
        if len(admitted) >= count // 2 or len(found) < fetch:
            return dict(map(tuple, embeddings.of(db, list(admitted)))) | _scan(db, query, scope, count, watermark)
        if fetch == index.most_results:
            return None
        fetch *= 4


def _scan(db: Connection, query: Floats, scope: Scope, count: int, watermark: int) -> dict[int, bytes]:
    blobs = {row[0]: row[1] for row in embeddings.after(db, watermark)}
    order = [passage for _, passage in _ranked(query, blobs)]
    admitted: set[int] = set()
    for start in range(0, len(order), count * 2):
        admitted |= scope.admit(db, order[start : start + count * 2])
        if len(admitted) >= count:
            break
    return {passage: blobs[passage] for passage in admitted}


def _ranked(query: Floats, blobs: dict[int, bytes]) -> list[tuple[float, int]]:
    return sorted(zip(packing.cosines(query, list(blobs.values())), blobs, strict=True), reverse=True)


def _embed_one(embedder: Embedder, text: str) -> Embedded:
    try:
        return embedder.embed_query(text)
    except ServiceError as error:
        raise ModelUnavailable(str(error)) from error
