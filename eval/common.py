"""What the evaluations share: scratch palaces, data files and tables."""

import json
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mempalace_mcp import Palace


@contextmanager
def scratch_palace(worker: bool = True) -> Iterator[Palace]:
    """Removing the folder also ends its worker."""
    with tempfile.TemporaryDirectory(prefix="mempalace-eval-", ignore_cleanup_errors=True) as folder:
        if not worker:
            Path(folder, "config.toml").write_text("[worker]\nenabled = false\n", encoding="utf-8")
        with Palace(folder, project=folder) as palace:
            yield palace


def json_lines(path: Path) -> list[dict[str, Any]]:
    if not path.is_file():
        raise SystemExit(f"{path} does not exist. docs/benchmarks.md describes the data that this needs.")
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def folded(text: str) -> str:
    return " ".join(text.split())


def share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return "n/a" if math.isnan(value) else f"{value:.3f}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    lines = [header, ["---"] * len(header), *([cell(value) for value in row] for row in rows)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)
