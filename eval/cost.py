"""Measures what capture costs."""

import json
import resource
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from statistics import median

from eval.common import file_in_bulk, git, table
from eval.history import History
from eval.stdio import Sandbox, sandbox
from mempalace_mcp import Palace
from mempalace_mcp.rules import drafts, states
from mempalace_mcp.store import rules as stored_rules
from mempalace_mcp.store.events import Actor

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


def _file(box: Sandbox, loaded: History) -> tuple[Path, float]:
    """File the history without the model, and return the palace and the CPU seconds."""
    (folder := box.home / ".mempalace-mcp").mkdir(mode=0o700)
    (folder / "config.toml").write_text("[worker]\nenabled = false\n", encoding="utf-8")
    return folder, timed(box, [sys.executable, "-P", "-c", _FILE, loaded.tree, loaded.transcripts])[1]


def filing(loaded: History) -> dict[str, object]:
    with sandbox() as box:
        folder, cpu = _file(box, loaded)
        with closing(sqlite3.connect(folder / "palace.db")) as db:  # The file alone lacks what is still in its log.
            size = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
    return {
        "Transcripts, MB": round(sum(one.path.stat().st_size for one in loaded.sessions) / 1e6),
        "`palace.db`, MB": f"{size / 1e6:.1f}",
        "Filing, CPU seconds": f"{cpu:.1f}",
    }


def worker(loaded: History) -> dict[str, object]:
    """File the history, and time a worker and its children as they empty the queues."""
    with sandbox() as box:
        folder, _ = _file(box, loaded)
        (folder / "config.toml").write_text("[worker]\nidle_seconds = 3\n", encoding="utf-8")
        box.environment |= {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
        _, cpu = timed(box, [sys.executable, "-P", "-m", "mempalace_mcp.worker", folder])
        with closing(sqlite3.connect(folder / "palace.db")) as db:
            if any(db.execute(f"SELECT 1 FROM {queue}").fetchone() for queue in ("jobs", "unembedded")):
                raise SystemExit("The worker left work undone, so its time means nothing.")
    return {"The worker's CPU seconds": f"{cpu:.0f}"}


def stop_hook() -> str:
    """Time the hook in turn with an idle interpreter, so that a busy spell of the machine falls on both."""
    record = {
        "type": "user",
        "sessionId": "s",
        "message": {"content": [{"type": "tool_result", "content": "x" * 10_000}]},
    }
    hook, rows = ["-P", "-m", "mempalace_mcp", "hook", "--client", "claude-code"], []
    for size, records in (("10 KB", 1), ("20 MB", 2000)):
        with ExitStack() as stack:
            runs = []
            for command in ([sys.executable, *hook], [sys.executable, "-c", "pass"]):
                box = stack.enter_context(sandbox())
                (transcript := box.home / "s.jsonl").write_text((json.dumps(record) + "\n") * records, encoding="utf-8")
                event = {"hook_event_name": "Stop", "transcript_path": str(transcript), "session_id": "s"}
                runs.append((box, command, json.dumps(event).encode()))
            rounds = [[timed(*run) for run in runs] for _ in range(_HOOK_RUNS)]
        for n, clock in enumerate(("waited", "of CPU")):
            ours, floor = (median(one[n] for one in own) * 1000 for own in zip(*rounds, strict=True))
            rows.append([f"{size}, ms {clock}", f"{ours:.1f}", f"{ours / floor:.2f}"])
    return table(["Transcript", "Median", "Ratio to `python -c pass`"], rows)


def before_hook(rules: int = 200, drawers: int = 100_000) -> str:
    """Time the hook before calls that no rule matches, in turn with an interpreter that does nothing."""
    calls = {
        "A command": {"tool_name": "Bash", "tool_input": {"command": "git status --short && pytest -q 2>&1 | tail"}},
        "An edit": {"tool_name": "Edit", "tool_input": {"file_path": "src/totals.py"}},
        "A command that has to be parsed": {"tool_name": "Bash", "tool_input": {"command": "grep commit log > found"}},
    }
    with sandbox() as box:
        git(box.home, "init", "project")
        (folder := box.home / ".mempalace-mcp").mkdir(mode=0o700)
        (folder / "config.toml").write_text("[worker]\nenabled = false\n", encoding="utf-8")
        with Palace(folder, project=box.home / "project") as palace:
            _add_rules(palace, rules)
            file_in_bulk(palace, (("project", "notes", f"Invoice {n} was sent.") for n in range(drawers)))
        hook = [sys.executable, "-P", "-m", "mempalace_mcp", "hook", "--client", "claude-code"]
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(box.home / "project")}
        runs = [(box, hook, json.dumps(event | call).encode()) for call in calls.values()]
        rounds = [[timed(*run)[1] for run in [*runs, (box, [sys.executable, "-c", "pass"])]] for _ in range(_HOOK_RUNS)]
    *ours, floor = (median(own) * 1000 for own in zip(*rounds, strict=True))
    rows = [[name, f"{one:.1f}", f"{one / floor:.2f}"] for name, one in zip(calls, ours, strict=True)]
    return table(["Before", "Median ms of CPU", "Ratio to `python -c pass`"], rows)


def _add_rules(palace: Palace, total: int) -> None:
    """Store them directly, since `rules.add` would compare each with all the others."""
    first = palace.rules.add("Update the changelog.", before_command="git commit", unless_edited="CHANGELOG.md")
    with palace.store.write() as db:
        model = replace(stored_rules.require(db, first.rule_id), before_command=None, unless_edited=None)
        for n, trigger in enumerate(islice(_triggers(), total - 1)):
            stored_rules.add(db, rule := replace(model, id=drafts.new_id(), text=f"Keep to rule {n}.", **trigger))
            states.accept(db, Actor(None, model.at), rule)


def _triggers() -> Iterator[dict[str, str]]:
    yield {"before_command": "git push --force"}
    for n in count():
        yield {"before_command": f"tool{n} deploy", "unless_ran": f"tool{n} lint"}
        yield from ({"before_command": f"tool{n} publish"}, {"path": f"generated{n}/**"}, {"path": f"*.kind{n}"})
