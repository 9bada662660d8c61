"""What the evaluations share: scratch palaces, data files and tables."""

import json
import math
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from mempalace_mcp import Palace
from mempalace_mcp.memory import filing
from mempalace_mcp.store.events import Actor
from mempalace_mcp.text import times


@contextmanager
def scratch_palace(
    worker: bool = True, clock: times.Clock = times.now, project: Path | None = None
) -> Iterator[Palace]:
    """Removing the folder also ends its worker."""
    with tempfile.TemporaryDirectory(prefix="mempalace-eval-", ignore_cleanup_errors=True) as folder:
        if not worker:
            Path(folder, "config.toml").write_text("[worker]\nenabled = false\n", encoding="utf-8")
        with Palace(folder, project=project or Path.home(), clock=clock) as palace:
            yield palace


def file_in_bulk(palace: Palace, drawers: Iterator[tuple[str, str, str]], kind: str = "file") -> None:
    """(wing, room, text) triples, through the one write path, many to a transaction as a miner does."""
    while batch := list(islice(drawers, 200)):
        now = times.now()
        prepared = [filing.prepare(filing.Draft(text, wing, room, kind, "file", now)) for wing, room, text in batch]
        with palace.store.write() as db:
            filing.file_all(db, prepared, Actor(None, times.stamp(now)))


def git(folder: Path, *arguments: str) -> str:
    identity = ["-c", "user.name=Replay", "-c", "user.email=replay@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", "-C", folder, *identity, *arguments], capture_output=True)
    if done.returncode:
        raise SystemExit(f"git {arguments[0]} failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace").strip()


def json_lines(path: Path) -> list[dict[str, Any]]:
    if not path.is_file():
        raise SystemExit(f"{path} does not exist. eval/README.md describes the data that this needs.")
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


@lru_cache(maxsize=50_000)
def folded(text: str) -> str:
    return " ".join(text.split())


def share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def part(results: Sequence[bool], digits: int = 2) -> str:
    """Return the share of the results that are true, with its counts."""
    return f"{sum(results) / len(results):.{digits}f} ({sum(results):,} of {len(results):,})" if results else "n/a"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return "n/a" if math.isnan(value) else f"{value:.3f}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    all_rows = [header, ["---"] * len(header), *([cell(value) for value in row] for row in rows)]
    return "\n".join("| " + " | ".join(line) + " |" for line in all_rows)
