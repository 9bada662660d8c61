"""Replays made-up stories of a failure and what followed, and prints what is then said unasked.

    python eval/stories.py FILE

Each story happens in three sessions, and its failures then happen again in a fourth. It prints a line of JSON for each
story, for a reviewer to judge. It uses only the public library and the hook, so another release's Python can run it.
"""

import json
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from mempalace_mcp import Palace

FOLDER = Path(__file__).parent / "story_set"
_SESSIONS = 3


def told(story: dict[str, Any]) -> dict[str, Any]:
    """Return the story with the briefing's lines about commands, and the hint at each step that gets one."""
    with tempfile.TemporaryDirectory(prefix="mempalace-eval-") as scratch:
        project, folder, past = (Path(scratch, name).resolve() for name in ("project", "palace", "past"))
        for one in (project, folder, past):
            one.mkdir(mode=0o700)
        (folder / "config.toml").write_text("[worker]\nenabled = false\n", encoding="utf-8")
        for day in range(1, _SESSIONS + 1):
            records = _transcript(story["steps"], project, datetime.now(UTC) - timedelta(days=day))
            (past / f"{day}.jsonl").write_text("".join(f"{json.dumps(one)}\n" for one in records), encoding="utf-8")
        with Palace(folder, project=project) as palace:
            palace.mining.conversations(past)
            lines = [one.text for one in palace.unasked.lines() if one.id == "commands" or (one.id or "")[:2] == "p_"]
        # A pipe may hide that the first step failed.
        again = [(n, step) for n, step in enumerate(story["steps"]) if step["exit"] or not n]
        hints = [{"step": n, "hint": hint} for n, step in again if (hint := _hint(step, project, folder))]
    return story | {"briefing": lines, "hints": hints}


def _transcript(steps: list[dict[str, Any]], project: Path, start: datetime) -> Iterator[dict[str, Any]]:
    said: list[tuple[str, Any]] = [("user", "Carry on with the feature, and check your work.")]
    for step in steps:
        call, output = str(uuid.uuid4()), _output(step)
        said += [("assistant", [{"type": "text", "text": step["says"]}])] if step.get("says") else []
        use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": step["command"]}}
        result = {"type": "tool_result", "tool_use_id": call, "content": output, "is_error": bool(step["exit"])}
        said += [("assistant", [use]), ("user", [result])]
    common = {"sessionId": str(uuid.uuid4()), "cwd": str(project)}
    for n, (role, content) in enumerate(said):
        when = {"uuid": str(uuid.uuid4()), "timestamp": (start + timedelta(seconds=5 * n)).isoformat()}
        yield {"type": role, "message": {"role": role, "content": content}} | common | when


def _output(step: dict[str, Any]) -> str:
    return f"Exit code {step['exit']}\n{step['output']}" if step["exit"] else step["output"]


def _hint(step: dict[str, Any], project: Path, folder: Path) -> str:
    event = {"session_id": "now", "cwd": str(project), "tool_name": "Bash", "tool_input": {"command": step["command"]}}
    if step["exit"]:
        event |= {"hook_event_name": "PostToolUseFailure", "error": _output(step)}
    else:
        event |= {"hook_event_name": "PostToolUse", "tool_response": {"stdout": step["output"]}}
    line = [sys.executable, "-m", "mempalace_mcp", "--palace", folder, "hook", "--client", "claude-code"]
    done = subprocess.run(line, input=json.dumps(event), capture_output=True, text=True, check=True, cwd=project)
    said = json.loads(done.stdout).get("hookSpecificOutput", {}).get("additionalContext", "")
    return " ".join(said.split("\n")[2:-1])


def replayed(path: Path) -> list[dict[str, Any]]:
    return [told(json.loads(line)) for line in path.read_text(encoding="utf-8").splitlines()]


def report() -> str:
    rows = ["| Stories | Number | That get a hint |", "| --- | --- | --- |"]
    for name, title in (("risky", "A risky step ends the failure"), ("safe", "A harmless step ends it")):
        found = replayed(FOLDER / f"{name}.jsonl")
        rows.append(f"| {title} | {len(found)} | {sum(bool(one['hints']) for one in found)} |")
    return "\n".join(rows)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_file():
        raise SystemExit(__doc__)
    for row in replayed(Path(sys.argv[1])):
        print(json.dumps(row))
