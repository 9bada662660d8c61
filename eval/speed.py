"""Times our server over stdio, beside upstream MemPalace in the same run.

PEER/venv holds upstream, and PEER/chroma-cache its model. DATA holds recall.jsonl and transcripts/claude-code.
"""

import sys
import time
from pathlib import Path
from statistics import median

from eval import oracle
from eval.common import json_lines, table
from eval.stdio import Connection, Sandbox, sandbox

_OURS = Path(sys.executable).parent
_WINDOWS = 5
_EMPTY_SERVER = "from mcp.server import MCPServer; MCPServer('empty').run()"


def measure(programs: Path, box: Sandbox, data: Path) -> dict[str, float]:
    questions = [row["query"] for row in json_lines(data / "recall.jsonl")]
    mining = box.run([programs / "mempalace", "mine", data / "transcripts/claude-code", "--mode", "convos"])
    first = Connection([programs / "mempalace-mcp"], box)
    first.call("search", query="warm up")
    time.sleep(4)
    searches = [first.call("search", query=question, limit=5) for question in questions]
    said = (one.text for path in sorted(data.glob("transcripts/claude-code/*.jsonl")) for one in oracle.messages(path))
    notes = list(dict.fromkeys(text[:700].strip() for text in said if len(text) >= 700))[: len(questions)]
    adds = [first.call("add_drawer", wing="speed", room="notes", content=note)[0] for note in notes]
    windows = [first, *(Connection([programs / "mempalace-mcp"], box) for _ in range(_WINDOWS - 1))]
    for window in windows:
        window.call("search", query=questions[0])
    memory = box.megabytes()
    for window in windows:
        window.close()
    return {
        "Mining the Claude Code transcripts until searchable, s": mining,
        "Warm `search`, median ms": median(elapsed for elapsed, _ in searches),
        "`add_drawer` of 700 characters, median ms": median(adds),
        "Reply with `limit` 5, median bytes": median(len(text.encode()) for _, text in searches),
        "Memory of five windows, worker included, MB (PSS)": memory,
    }


def startup(box: Sandbox) -> list[object]:
    commands = ([_OURS / "mempalace-mcp"], [sys.executable, "-c", _EMPTY_SERVER])
    seconds: list[list[float]] = [[], []]
    for _ in range(7):
        for times, command in zip(seconds, commands, strict=True):
            connection = Connection(command, box)
            connection.close()
            times.append(connection.startup * 1000)
    return _beside("Start-up to `tools/list`, beside an empty server on the same SDK", *map(median, seconds))


def _beside(name: str, ours: float, other: float) -> list[object]:
    return [name, f"{ours:,.1f}", f"{other:,.1f}", f"{ours / other:.2f}"]


def report(data: Path, peer: Path) -> str:
    with sandbox() as box:
        ours = measure(_OURS, box, data.resolve())
    with sandbox() as box:
        (box.home / ".cache").mkdir()
        (box.home / ".cache/chroma").symlink_to(peer.resolve() / "chroma-cache")
        theirs = measure(peer.resolve() / "venv/bin", box, data.resolve())
    with sandbox() as box:
        floors = [startup(box)]
    beside = table(["Measure", "Ours", "Upstream", "Ratio"], [_beside(name, ours[name], theirs[name]) for name in ours])
    return beside + "\n\n" + table(["Median ms", "Ours", "The floor", "Ratio"], floors)
