"""Measures what capture costs, beside another release in the same run. `other` is that release's Python."""

import json
import resource
import sqlite3
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from eval.common import table
from eval.history import History
from eval.stdio import Sandbox, sandbox

_HOOK_RUNS = 61
_FILE = """
import sys
from mempalace_mcp import Palace
with Palace(project=sys.argv[1]) as palace:
    palace.mining.conversations(sys.argv[2])
"""


def timed(box: Sandbox, command: list[object], stdin: bytes = b"") -> tuple[float, float]:
    """Run a command, and return its seconds and the CPU seconds of it and of all that it waited for."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds = box.run(command, stdin)
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def filed(python: object, loaded: History) -> tuple[float, float]:
    """File the history without the model, and return the megabytes of `palace.db` and the CPU seconds."""
    with sandbox() as box:
        (folder := box.home / ".mempalace-mcp").mkdir(mode=0o700)
        (folder / "config.toml").write_text("[worker]\nenabled = false\n", encoding="utf-8")
        _, cpu = timed(box, [python, "-P", "-c", _FILE, loaded.tree, loaded.transcripts])
        with closing(sqlite3.connect(folder / "palace.db")) as db:  # The file alone lacks what is still in its log.
            size = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
    return size / 1e6, cpu


def filing(loaded: History, other: Path) -> dict[str, object]:
    (size, cpu), (other_size, other_cpu) = filed(sys.executable, loaded), filed(other, loaded)
    return {
        "Sessions": len(loaded.sessions),
        "Transcripts, MB": round(sum(one.path.stat().st_size for one in loaded.sessions) / 1e6),
        "`palace.db`, MB": f"{size:.1f}",
        "Its ratio to the last release": f"{size / other_size:.2f}",
        "Filing, CPU seconds": f"{cpu:.1f}",
        "Their ratio to the last release": f"{cpu / other_cpu:.2f}",
    }


def stop_hook(other: Path) -> str:
    """Time the hook of each release in turn, so that a busy spell of the machine falls on both."""
    record = {
        "type": "user",
        "sessionId": "s",
        "message": {"content": [{"type": "tool_result", "content": "x" * 10_000}]},
    }
    hook, rows = ["-P", "-m", "mempalace_mcp", "hook", "--client", "claude-code"], []
    for size, records in (("10 KB", 1), ("20 MB", 2000)):
        with ExitStack() as stack:
            runs = []
            for command in ([sys.executable, *hook], [other, *hook], [sys.executable, "-c", "pass"]):
                box = stack.enter_context(sandbox())
                (transcript := box.home / "s.jsonl").write_text((json.dumps(record) + "\n") * records, encoding="utf-8")
                event = {"hook_event_name": "Stop", "transcript_path": str(transcript), "session_id": "s"}
                runs.append((box, command, json.dumps(event).encode()))
            rounds = [[timed(*run) for run in runs] for _ in range(_HOOK_RUNS)]
        for n, clock in enumerate(("waited", "of CPU")):
            ours, theirs, floor = (median(one[n] for one in own) * 1000 for own in zip(*rounds, strict=True))
            rows.append([f"{size}, ms {clock}", f"{ours:.1f}", f"{ours / theirs:.2f}", f"{ours / floor:.2f}"])
    return table(["Transcript", "Median", "Ratio to the last release", "Ratio to `python -c pass`"], rows)
