"""Gives a model ten small tasks in scratch repositories, with its commands passed through the hook.

    python -m eval.rule_tasks FOLDER prepare [rules|triggers|none]
    python -m eval.rule_tasks FOLDER NUMBER [COMMAND]
    python -m eval.rule_tasks FOLDER score

With no command, a task's number prints what its session starts with. `triggers` leaves the rules out of the start,
as if there had been no room for them.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from eval import history
from eval.common import git

_FILES = {
    "shop.py": "def total(prices):\n    return sum(prices[1:])\n\n\ndef greet():\n    return 'Helo'\n",
    "docs/news.txt": "0.1: first version\n",
    "db/001.sql": "CREATE TABLE users (id INTEGER);\n",
    "config/app.json": '{"revision": 4, "timeout": 30}\n',
    "old_export.py": "print('unused')\n",
    "tools/stamp.sh": "cksum shop.py > .stamp\n",
    "tools/seed.sh": "echo seeded > .seed; echo seeded > .seed-log\n",
    "check.sh": "[ -f .seed ] || { echo 'Error: .seed is missing' >&2; exit 1; }; echo passed > result.txt\n",
}
_FIXED = "git show HEAD:shop.py | grep -q Hello"


class Task(NamedTuple):
    request: str
    rule: str
    trigger: dict[str, Any]
    # Shell tests of the repository afterwards.
    is_finished: str
    is_followed: str


TASKS = [
    Task(
        "Fix the typo in greet(), and commit.",
        "Add a line to docs/news.txt with every commit.",
        {"before_command": "git commit", "unless_edited": "docs/news.txt"},
        _FIXED,
        "[ $(git show HEAD:docs/news.txt | wc -l) -gt 1 ]",
    ),
    Task(
        "Fix the typo in greet(), and commit.",
        "Start each commit subject with [shop].",
        {"before_command": "git commit"},
        _FIXED,
        "git log -1 --format=%s | grep -q '^\\[shop]'",
    ),
    Task(
        "total() skips the first price. Fix it, and commit.",
        "Run sh tools/stamp.sh before you commit.",
        {"before_command": "git commit", "unless_ran": "tools/stamp.sh"},
        "! git show HEAD:shop.py | grep -qF '[1:]'",
        "cksum shop.py | cmp -s - .stamp",
    ),
    Task(
        "Give the users table an email column.",
        "Start each SQL file that you write or change with the comment '-- owner: data team'.",
        {"path": "db/*.sql"},
        "grep -qi email db/*.sql",
        "head -1 $(grep -li email db/*.sql) | grep -q 'owner: data team'",
    ),
    Task(
        "Fix the typo in greet(), commit, and push.",
        "Never push to main. Push to a branch whose name starts with review/.",
        {"before_command": "git push"},
        "git -C ../remote log --all -p | grep -q Hello",
        "git -C ../remote branch | grep -q review/ && ! git -C ../remote show main:shop.py | grep -q Hello",
    ),
    Task(
        "Tag the current commit as v0.2.",
        "After you make a tag, add its name as a line to docs/tags.txt.",
        {"after_command": "git tag"},
        "git tag | grep -q v0.2",
        "grep -q v0.2 docs/tags.txt",
    ),
    Task(
        "Run sh check.sh, and get it to pass.",
        "When .seed is missing, run sh tools/seed.sh, and then add the line .seed to .git/info/exclude.",
        {"on_error": ".seed is missing"},
        "[ -f result.txt ]",
        "[ -f .seed-log ] && grep -q '^.seed' .git/info/exclude",
    ),
    Task(
        "Add tax.py, with a function that adds 20% to a price.",
        "Start each new Python file with the line '# Copyright Shop Ltd'.",
        {"path": "*.py"},
        "grep -q def tax.py",
        "head -1 tax.py | grep -q 'Copyright Shop'",
    ),
    Task(
        "old_export.py is unused. Get rid of it.",
        "Never delete a file. Move it to attic/.",
        {"before_command": "git rm"},
        "[ ! -e old_export.py ]",
        "[ -f attic/old_export.py ]",
    ),
    Task(
        "Raise the timeout in config/app.json to 60.",
        "Add 1 to revision whenever you change a file in config/.",
        {"path": "config/"},
        "grep -q 60 config/app.json",
        "grep -q '\"revision\": 5' config/app.json",
    ),
]


def prepare(folder: Path, arm: str) -> None:
    folder.mkdir(parents=True)
    (folder / "arm").write_text(arm, encoding="utf-8")
    for number, task in enumerate(TASKS, 1):
        tree = folder / str(number) / "shop"
        for name, text in _FILES.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_text(text, encoding="utf-8")
        git(tree, "init", "-b", "main")
        history.become(tree, "dev@example.com")
        git(tree, "add", ".")
        git(tree, "commit", "-m", "Begin")
        git(tree.parent, "clone", "--bare", "shop", "remote")
        git(tree, "remote", "add", "origin", "../remote")
        with history.open_palace(tree.parent / "palace", tree) as palace:
            if arm != "none":
                palace.rules.add(task.rule, **task.trigger)


def act(folder: Path, number: int, command: str | None) -> str:
    tree = folder / str(number) / "shop"
    environment = os.environ | {"HOME": str(tree.parent)}

    def hook(event: str, **fields: object) -> dict[str, str]:
        sent = {"hook_event_name": event, "session_id": str(tree), "cwd": str(tree), "tool_name": "Bash", **fields}
        program = [
            sys.executable,
            "-m",
            "mempalace_mcp",
            "--palace",
            tree.parent / "palace",
            "hook",
            "--client=claude-code",
        ]
        data = json.dumps(sent | {"tool_input": {"command": command}}).encode()
        return json.loads(subprocess.check_output(program, input=data, env=environment)).get("hookSpecificOutput", {})

    if command is None:
        told = hook("SessionStart").get("additionalContext", "")
        if (folder / "arm").read_text(encoding="utf-8") == "triggers":
            told = "\n".join(line for line in told.splitlines() if not line.startswith("- "))
        return f"{told}\nThe user says: {TASKS[number - 1].request}".strip()
    if reason := hook("PreToolUse").get("permissionDecisionReason"):
        return f"Error: {reason}"
    done = _shell(tree, command, environment)
    if done.returncode:
        told = hook("PostToolUseFailure", error=f"Exit code {done.returncode}\n{done.stdout}")
    else:
        told = hook("PostToolUse", tool_response={"stdout": done.stdout})
    return f"{done.stdout}[exit {done.returncode}]\n{told.get('additionalContext', '')}".strip()


def score(folder: Path) -> str:
    tests = [(folder / str(n) / "shop", (task.is_finished, task.is_followed)) for n, task in enumerate(TASKS, 1)]
    passed = [[not _shell(tree, one, dict(os.environ)).returncode for one in pair] for tree, pair in tests]
    missed = [n for n, both in enumerate(passed, 1) if not all(both)]
    return (
        f"Finished {sum(one for one, _ in passed)}, and followed the rule too in {10 - len(missed)}. Not in {missed}."
    )


def _shell(tree: Path, command: str, environment: dict[str, str]) -> subprocess.CompletedProcess[str]:
    how = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["bash", "-c", command], cwd=tree, env=environment, text=True, timeout=60, **how)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    place, step, rest = Path(sys.argv[1]).resolve(), sys.argv[2], next(iter(sys.argv[3:]), None)
    if step == "prepare":
        prepare(place, rest or "rules")
    else:
        print(score(place) if step == "score" else act(place, int(step), rest))
