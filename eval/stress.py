"""Does any acknowledged write get lost? python -m eval.stress [--kills 200] [--seed 1]

Eight servers, two streams of hooks, a miner and a sync use one palace, while they and the worker are killed
and one fault follows another. Two more machines sync with it, and purges replace the repository's history.
The seed fixes the choices, though not the timing. It needs Linux.
The exit status is 1 if a write was lost, doubled or unfindable, a call hung, or the database is damaged.
"""

import argparse
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from eval.common import git, scratch_palace, table
from eval.stdio import sandbox
from eval.stress_actors import Actors, Ledger
from eval.stress_faults import Faults, enter_own_mounts
from mempalace_mcp import Palace
from mempalace_mcp.store import backups
from mempalace_mcp.store.database import Connection

SERVERS = 8
# A write gives up on the lock after 30 seconds, and a command may do several.
HANG = 120.0
_WORD = re.compile(r"tag\d{6}x")


class Storm:
    def __init__(self, actors: Actors, faults: Faults, chance: random.Random) -> None:
        self.kills: Counter[str] = Counter()
        self.endured: Counter[str] = Counter()
        self._ledger, self._faults, self._chance = actors.ledger, faults, chance

    def blow(self, kills: int, rounds: int, fault_seconds: float) -> None:
        order = [
            kind
            for _ in range(rounds)
            for kind in self._chance.sample(list(self._faults.kinds), k=len(self._faults.kinds))
        ]
        self.until(lambda: len(set(self._ledger.acknowledged.copy().values())) == 4)
        for done, kind in enumerate(order, 1):
            is_outage = kind in ("full disk", "read-only folder")
            self._ledger.outages += is_outage
            with self._faults.kinds[kind]():
                time.sleep(fault_seconds)
                if kind != "suspended worker":
                    self._kill()
            self._ledger.outages += is_outage
            self.endured[kind] += 1
            while self.kills.total() < kills * done / len(order):
                # Each kill waits for some work to be done, so that it meets a running system.
                searches = self._ledger.searches
                self.until(lambda searches=searches: self._ledger.searches >= searches + SERVERS)
                time.sleep(self._chance.uniform(0, 0.5))
                self._kill()

    def until(self, condition: Callable[[], bool]) -> None:
        started = time.monotonic()
        while not condition():
            if time.monotonic() - min([started, *self._ledger.waiting_since.copy().values()]) > HANG:
                raise SystemExit(f"A call hung, or no work was done, for {HANG:g} s. Refusals: {self._ledger.refusals}")
            time.sleep(0.05)

    def _kill(self) -> None:
        self.kills.update(filter(None, [self._faults.kill_one()]))


def _commands(db: Connection) -> Counter[str]:
    rows = db.execute("SELECT text FROM actions WHERE kind = 'failure'")
    return Counter(word for (text,) in rows for word in _WORD.findall(text))


def audit(palace: Palace, peers: list[Palace], remote: str, ledger: Ledger) -> dict[str, int]:
    """Each count should be 0."""
    drawers, said = Counter[str](), Counter[str]()
    with palace.store.read() as db:
        for text, occurrences in db.execute("SELECT text, occurrences FROM drawers JOIN texts ON drawer = n"):
            for word in set(_WORD.findall(text)):
                drawers[word] += 1
                said[word] += occurrences
        unembedded = db.execute("SELECT count(*) FROM passages WHERE id NOT IN (SELECT passage FROM vectors)")
        without_vector = unembedded.fetchone()[0]
        ran = _commands(db)
    ran_elsewhere, elsewhere = [], []
    for peer in peers:
        with peer.store.read() as db:
            ran_elsewhere.append(_commands(db))
            elsewhere.append({word for (text,) in db.execute("SELECT text FROM texts") for word in _WORD.findall(text)})
    objects = subprocess.check_output(["git", "-C", remote, "cat-file", "--batch-all-objects", "--batch"])
    anywhere = {*drawers, *_WORD.findall(objects.decode(errors="replace"))}.union(*elsewhere)

    by_hook = [word for word, source in ledger.acknowledged.items() if source == "hook"]

    def is_found(word: str) -> bool:
        return any(word in hit.text for hit in palace.recall(word, wing="*", counted=False).results)

    return {
        "lost": sum(not drawers[word] for word in ledger.acknowledged),
        "doubled": sum(drawers[word] > 1 or said[word] > ledger.attempts[word] for word in drawers),
        "not found right after the write": len(ledger.not_read_back),
        "not found at the end": sum(not is_found(word) for word in ledger.acknowledged),
        "passages without a vector": without_vector,
        "missing on another machine": len(ledger.acknowledged.keys() - set.intersection(*elsewhere)),
        "purged, yet on a machine or in the repository's objects": len(anywhere.intersection(ledger.purged)),
        "actions lost or doubled": sum(ran[word] != 1 for word in by_hook),
        "actions missing on another machine": sum(one[word] != 1 for one in ran_elsewhere for word in by_hook),
        "calls that hung": int(ledger.longest_call > HANG),
        "tracebacks": len(ledger.crashes),
        "flaws in the integrity check": int(backups.first_flaw(palace.store) is not None),
    }


def run(kills: int, rounds: int, fault_seconds: float, seed: int, own_disk: bool) -> tuple[str, bool]:
    chance, started = random.Random(seed), time.monotonic()
    with sandbox() as box, scratch_palace(worker=False) as second, scratch_palace(worker=False) as third:
        peers = [second, third]
        folder, remote = box.home / ".mempalace-mcp", box.home / "remote.git"
        faults, actors = Faults(box, folder, chance, own_disk), Actors(box, peers, seed)
        try:
            (folder / "config.toml").write_text("[sync]\ndebounce_seconds = 5\n", encoding="utf-8")
            git(box.home, "init", "--bare", str(remote))
            for peer in peers:
                peer.sync.init(str(remote))
            actors.run("sync", "init", str(remote))
            roles = [partial(actors.server, n) for n in range(SERVERS)] + [partial(actors.hooks, n) for n in range(2)]
            roles += [actors.miner, *(partial(actors.syncer, n) for n in range(len(peers)))]
            threads = [threading.Thread(target=role, daemon=True) for role in roles]
            for thread in threads:
                thread.start()
            (storm := Storm(actors, faults, chance)).blow(kills, rounds, fault_seconds)
            all_ran = all(thread.is_alive() for thread in threads)
            actors.stopping.set()
            storm.until(lambda: not any(thread.is_alive() for thread in threads))
            with Palace(folder, project=box.home) as palace:
                actors.run("search", "start a worker of the run's own")
                palace.wait_until_indexed()
                for one in [*peers, palace] * 2:
                    one.sync.run()
                palace.wait_until_indexed()
                failures = audit(palace, peers, str(remote), actors.ledger)
                failures |= {"actors that stopped early": int(not all_ran)}
        finally:
            actors.stopping.set()
            faults.close()
    ledger = actors.ledger
    print(*ledger.crashes, *(f"{n:5} refused: {why}" for why, n in ledger.refusals.items()), sep="\n", file=sys.stderr)
    rows = [
        ("SIGKILLs", _itemised(storm.kills)),
        ("faults", _itemised(storm.endured) + ("" if own_disk else "; no disk could be mounted, so none was filled")),
        ("acknowledged writes", _itemised(Counter(ledger.acknowledged.values()))),
        ("acknowledged purges", len(ledger.purged)),
        ("calls refused with an error", ledger.refusals.total()),
        ("longest call", f"{ledger.longest_call:.1f} s"),
        *failures.items(),
    ]
    return table([f"seed {seed}, {time.monotonic() - started:.0f} s", "count"], rows), not any(failures.values())


def _itemised(counts: Counter[str]) -> str:
    return f"{counts.total():,}: " + ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3, help="how often each fault comes")
    parser.add_argument("--fault-seconds", type=float, default=8.0)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    figures, passed = run(options.kills, options.rounds, options.fault_seconds, options.seed, enter_own_mounts())
    print(figures)
    sys.exit(0 if passed else 1)
