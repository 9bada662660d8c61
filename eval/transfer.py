"""How import, export, sync and purge grow with the palace: python eval/transfer.py [--drawers 5000]

Each step runs in a process of its own, with no worker, so its time leaves out embedding.
"""

import argparse
import json
import subprocess
import sys
from itertools import islice
from pathlib import Path

from common import git, table
from scale import Corpus
from stdio import sandbox

_MEASURED = """
import sys, time
from mempalace_mcp import Palace
from mempalace_mcp.sync import exchange, exporting, importing
palace, started = Palace(sys.argv[1]), time.perf_counter()
{step}
print(time.perf_counter() - started, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
_STEPS = {
    "import `drawers_export.json`": ("first", "palace.transfer.load('drawers_export.json')"),
    "export": ("first", "palace.transfer.export('export.jsonl')"),
    "import that export": ("second", "palace.transfer.load('export.jsonl')"),
    "import it again": ("second", "palace.transfer.load('export.jsonl')"),
    "first sync": ("first", "palace.sync.init('remote.git')"),
    "restore by sync": ("third", "palace.sync.init('remote.git')"),
    "save a note and sync": ("first", "palace.remember('One more note.', wing='project'); palace.sync.run()"),
    "purge one drawer": ("second", "palace.upkeep.purge(['drawer_1'])"),
}


def write_archive(path: Path, count: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        for n, (wing, room, text) in enumerate(islice(Corpus().drawers(), count)):
            # As in a real palace, most were mined from files.
            meta = {"wing": wing, "room": room, "filed_at": "2026-01-01"} | ({"source_mtime": 1} if n % 10 else {})
            file.write(("," if n else "[") + json.dumps({"id": f"drawer_{n}", "content": text, "meta": meta}))
        file.write("]")


def measure(count: int) -> dict[str, tuple[float, float]]:
    """Seconds and peak megabytes, by step."""
    results = {}
    with sandbox() as box:
        write_archive(box.home / "drawers_export.json", count)
        git(box.home, "init", "--bare", "remote.git")
        for name, (palace, step) in _STEPS.items():
            if not (box.home / palace).exists():
                (box.home / palace).mkdir()
                (box.home / palace / "config.toml").write_text("[worker]\nenabled = false\n", encoding="utf-8")
            command = [sys.executable, "-c", _MEASURED.format(step=step), palace]
            seconds, kilobytes = subprocess.check_output(command, cwd=box.home, env=box.environment).split()
            results[name] = float(seconds), int(kilobytes) / 1024
    return results


def report(count: int = 5000) -> str:
    small, large = measure(count), measure(count * 10)
    rows = []
    for name in _STEPS:
        (quick, light), (slow, heavy) = small[name], large[name]
        rows.append([name, f"{quick:.1f} s, {light:.0f} MB", f"{slow:.1f} s, {heavy:.0f} MB"])
        rows[-1] += [f"{slow / quick:.1f}", f"{heavy / light:.1f}"]
    return table(["", f"{count:,} drawers", f"{count * 10:,} drawers", "time ratio", "memory ratio"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drawers", type=int, default=5000)
    print(report(parser.parse_args().drawers))
