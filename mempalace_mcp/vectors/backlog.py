"""Embeds the passages that wait for a vector."""

import os
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass

from mempalace_mcp.errors import ModelUnavailable, PalaceBusy
from mempalace_mcp.store import embeddings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.embeddings import Waiting
from mempalace_mcp.text.secrets import redact
from mempalace_mcp.vectors import packing
from mempalace_mcp.vectors.embedders import Embedder
from mempalace_mcp.vectors.onnx_embedder import OnnxEmbedder

_THREADS = min(4, os.cpu_count() or 1)
_STEP = 32
# A search waits for this many single writes, and for the last few passages of a bulk load.
_FRESH_WRITES = 256
_FRESH_BULK = 24
_SEARCH_WAIT = 10.0


@dataclass(frozen=True)
class Packed:
    vector: bytes = b""
    token_bits: bytes = b""
    error: str | None = None


class Backlog:
    """Embeds waiting passages. Results stay in memory until saved, so a search needs no write lock to use them."""

    def __init__(self, store: Store, embedder: Embedder, prefix: str) -> None:
        self.embedder = embedder
        self._store = store
        self._prefix = prefix
        self._is_local = isinstance(embedder, OnnxEmbedder)
        self._lock = threading.Lock()
        self._started: dict[int, Future[dict[int, Packed]]] = {}
        # The passages that were begun at normal priority.
        self._hurried: set[int] = set()
        self._pools = {
            True: ThreadPoolExecutor(_THREADS, "embed"),
            False: ThreadPoolExecutor(_THREADS, "embed-unhurried", _yield_to_others),
        }

    def step(self) -> bool:
        """Embed and save one batch. False when nothing was waiting."""
        with self._store.read() as db:
            adopted = embeddings.model(db) == self.embedder.signature
            single = embeddings.waiting(db, False, _STEP)
            batch = single or embeddings.waiting(db, True, _STEP * 2)
        # Waiting for a server takes no processor time, so a single write need not queue behind a bulk load there.
        hurry = bool(single) and not self._is_local
        # The next batch starts too, so that the threads have work while this one is saved.
        self._start(batch, hurry)
        done = self._collect(batch[:_STEP], hurry, None)
        if done or not adopted:
            with self._store.write() as db:
                self._save(db, done)
        return bool(done) or not adopted

    def fresh(self, db: Connection) -> dict[int, Packed]:
        """Return vectors for the latest writes, which the snapshot `db` lacks."""
        single = embeddings.waiting(db, False, _FRESH_WRITES)
        bulk = embeddings.waiting(db, True, _FRESH_BULK + 1)
        done = self._collect(single + (bulk if len(bulk) <= _FRESH_BULK else []), True, _SEARCH_WAIT)
        return {passage: packed for passage, packed in done.items() if not packed.error}

    def save_finished(self) -> None:
        """Save the finished vectors before the process ends, unless that means waiting."""
        with self._lock:
            futures = [f for f in set(self._started.values()) if f.done() and not f.cancelled()]
        done = {p: packed for f in futures if not f.exception() for p, packed in f.result().items()}
        if done and self._store.writable:
            with suppress(PalaceBusy), self._store.write(wait=0.2) as db:
                self._save(db, done)

    def forget_all(self) -> None:
        with self._lock:
            self._started.clear()
            self._hurried.clear()

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)

    def _save(self, db: Connection, done: dict[int, Packed]) -> None:
        embeddings.adopt(db, self.embedder.signature)
        for passage, packed in sorted(done.items()):
            if packed.error:
                embeddings.set_aside(db, passage, packed.error)
            else:
                embeddings.save(db, passage, packed.vector, packed.token_bits)
        self._forget(list(done))

    def _forget(self, passages: list[int]) -> None:
        with self._lock:
            for passage in passages:
                self._started.pop(passage, None)
                self._hurried.discard(passage)

    def _start(self, batch: list[Waiting], hurry: bool) -> set[Future[dict[int, Packed]]]:
        with self._lock:
            new = [item for item in batch if item.passage not in self._started or (hurry and self._lags(item))]
            for first in range(0, len(new), self.embedder.batch):
                group = new[first : first + self.embedder.batch]
                try:
                    future = self._pools[hurry].submit(self._embed if hurry else self._embed_unless_hurried, group)
                except RuntimeError as error:
                    raise ModelUnavailable("The model is being replaced. Try again in a moment.") from error
                self._started.update((item.passage, future) for item in group)
                self._hurried.update(item.passage for item in group if hurry)
            return {self._started[item.passage] for item in batch}

    def _lags(self, item: Waiting) -> bool:
        """Say whether it is under way at low priority, which on a busy machine is slower than beginning again."""
        return self._is_local and item.passage not in self._hurried and not self._started[item.passage].done()

    def _embed_unless_hurried(self, group: list[Waiting]) -> dict[int, Packed]:
        with self._lock:
            ahead = (
                self._started.get(group[0].passage) if self._is_local and group[0].passage in self._hurried else None
            )
        return ahead.result() if ahead else self._embed(group)

    def _collect(self, batch: list[Waiting], hurry: bool, timeout: float | None) -> dict[int, Packed]:
        done: dict[int, Packed] = {}
        for future in wait(self._start(batch, hurry), timeout).done:
            if _has_failed(future):
                # What succeeded is kept, or a server that allows few requests would be asked the same ones for ever.
                with self._lock:
                    self._started = {passage: one for passage, one in self._started.items() if not _has_failed(one)}
                    self._hurried &= self._started.keys()
                raise ModelUnavailable("Embedding stopped." if future.cancelled() else str(future.exception()))
            done |= future.result()
        return done

    def _embed(self, group: list[Waiting]) -> dict[int, Packed]:
        try:
            results = self.embedder.embed([self._prefix + item.text for item in group])
        except ModelUnavailable:
            raise
        except Exception as error:  # noqa: BLE001 - one bad passage must not hold up the rest
            if len(group) == 1:
                return {group[0].passage: Packed(error=redact(str(error)).text[:300] or repr(error))}
            return {passage: packed for item in group for passage, packed in self._embed([item]).items()}
        return {
            item.passage: Packed(packing.pack(result.vector), packing.token_bits(result))
            for item, result in zip(group, results, strict=True)
        }


def _has_failed(future: Future[dict[int, Packed]]) -> bool:
    return future.done() and (future.cancelled() or future.exception() is not None)


def _yield_to_others() -> None:
    """Lower this thread's priority, so that it slows no save, search or build. Only Linux allows it."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 10)
