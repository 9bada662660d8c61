"""Concurrent clients of the HTTP server, adding and searching: python eval/load.py

Each is the MCP SDK's own client, with its own connection and token; half speak the older protocol. None pauses.
The script keeps its own record of what was acknowledged, and holds the palace to it after the server has stopped.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import anyio
import httpx2
import numpy as np
import retrieval
from common import scratch_palace, table
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from scale import Corpus, fill

from mempalace_mcp import Palace
from mempalace_mcp.errors import NotFound
from mempalace_mcp.store import tokens

_PATIENCE = 120


@dataclass
class Record:
    # By drawer id: who added it, and its text.
    saved: dict[str, tuple[str, str]] = field(default_factory=dict)
    waits: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    refused: list[str] = field(default_factory=list)
    unfound: int = 0
    seconds: float = 0.0


@contextmanager
def http_server(palace: Palace) -> Iterator[str]:
    """With every limit at its default."""
    command = [sys.executable, "-m", "mempalace_mcp", "--palace", palace.path, "serve", "--http", "--port=0", "--json"]
    with (
        Path(palace.path, "server.log").open("wb") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            yield json.loads(b"".join(islice(process.stdout, 3)))["url"]
        finally:
            process.terminate()


async def call(client: Client, record: Record, tool: str, **arguments: object) -> dict[str, Any] | None:
    started = time.perf_counter()
    try:
        result = await client.call_tool(f"mempalace_{tool}", arguments)
    except Exception as error:  # noqa: BLE001 - any failure is a refusal, and is counted
        record.refused.append(repr(error))
        return None
    record.waits[tool].append((time.perf_counter() - started) * 1000)
    if result.is_error:
        record.refused.append(result.content[0].text)
        return None
    return json.loads(result.content[0].text)


async def work(url: str, holder: tokens.Issued, mode: str, notes: list[str], record: Record) -> None:
    """Add a note, then search for the latest that anyone was told is saved."""
    headers = {"Authorization": f"Bearer {holder.token}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=_PATIENCE, trust_env=False, verify=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        for text in notes:
            if added := await call(client, record, "add_drawer", wing="project", room="design", content=text):
                record.saved[added["drawer_id"]] = (holder.name, text)
                drawer = random.choice(list(record.saved)[-20:])
                if found := await call(client, record, "search", query=record.saved[drawer][1]):
                    record.unfound += drawer not in [hit["id"] for hit in found["results"]]


async def crowd(url: str, holders: list[tokens.Issued], rounds: int, corpus: Corpus) -> Record:
    record, started = Record(), time.perf_counter()
    async with anyio.create_task_group() as group:
        for number, holder in enumerate(holders):
            notes = [f"Ticket LOAD-{number}{n:04} is about {corpus.query()}." for n in range(rounds)]
            group.start_soon(work, url, holder, "legacy" if number % 2 else "auto", notes, record)
    record.seconds = time.perf_counter() - started
    return record


def is_kept(palace: Palace, drawer: str, author: str, text: str) -> bool:
    try:
        found = palace.get(drawer)
    except NotFound:
        return False
    return (found.added_by, found.text) == (author, text)


def report(clients: int = 20, rounds: int = 50, drawers: int = 10_000) -> str:
    """Exits with an error if anything was lost, refused or not found."""
    corpus = Corpus()
    with scratch_palace() as palace:
        if drawers:
            fill(palace, corpus, drawers)
            retrieval.settle(palace)
        palace.recall("load the model")
        before = palace.status().total_drawers
        with palace.store.write() as db:
            holders = [tokens.create(db, f"client-{n}", read_only=False) for n in range(clients)]
        with http_server(palace) as url:
            record = anyio.run(crowd, url, holders, rounds, corpus)
        kept = sum(is_kept(palace, drawer, *entry) for drawer, entry in record.saved.items())
        grown = palace.status().total_drawers - before
    waits = {f"`{tool}`": own for tool, own in record.waits.items()}
    waits["Both"] = [wait for own in record.waits.values() for wait in own]
    rows = [
        [name, len(own), f"{len(own) / record.seconds:.1f}", *(f"{n:.0f}" for n in np.percentile(own, [50, 95, 100]))]
        for name, own in waits.items()
    ]
    sent = clients * rounds
    text = table(["Tool", "Calls", "Per second", "Median, ms", "p95, ms", "Longest, ms"], rows) + (
        f"\n\n{clients} clients, on a palace of {before:,} drawers. Of {sent:,} notes sent, {kept:,} are stored under "
        f"their sender's name. Calls refused: {len(record.refused)}. Searches that missed their note: {record.unfound}."
    )
    if record.refused or record.unfound or not sent == kept == grown:
        raise SystemExit("\n".join([text, f"The palace grew by {grown:,}.", *record.refused[:5]]))
    return text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=50, help="how many adds, and searches, each client makes")
    parser.add_argument("--drawers", type=int, default=10_000, help="the palace's size beforehand")
    options = parser.parse_args()
    print(report(options.clients, options.rounds, options.drawers))
