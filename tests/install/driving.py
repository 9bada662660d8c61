"""Runs a real client against a mock model, with no network, and says how each one is told to do the same thing."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

PROGRAMS = {"claude-code": "claude", "codex": "codex", "gemini": "gemini", "copilot": "copilot", "opencode": "opencode"}
# Those that `chat_driver.py` drives.
CHATTING = ("copilot", "opencode")
# The keys that answer Codex's "Hooks need review" with "Trust all and continue".
APPROVE = [{"keys": "\x1b[B"}, {"keys": "\r"}]
# What lets a client edit, run commands and keep a to-do list, with nobody to ask.
AT_WORK = {
    "claude-code": ["--args=--allowedTools=Bash,Write", "--env=CLAUDE_CODE_ENABLE_TODO_TOOLS=1"],
    "codex": ["--args=-s danger-full-access -c tools.update_plan.enabled=true"],
    "gemini": ["--args=--yolo -m gemini-2.5-pro"],
    "copilot": ["--args=--allow-tool=shell --allow-tool=write"],
    "opencode": [],
}


class Driver:
    def __init__(self, shared, home, programs):
        self._shared, self._home, self._programs, self._runs = shared, home, programs, 0

    def is_opencode_2(self, client):
        return client == "opencode" and (self._programs / "opencode2").exists()

    def stops_at_a_refusal(self, client):
        """Say whether the client ends its turn when a tool is refused, as OpenCode 1 does."""
        return client == "opencode" and not self.is_opencode_2(client)

    def __call__(self, client, script, *options, strict=True):
        """Play the script, and return the body of each request that the model got.

        Unless it is `strict`, the model may be asked more often than the script has replies.
        """
        self._runs += 1
        home, log = self._home, self._home / f"log-{self._runs}"
        (home / "script.json").write_text(json.dumps(script), encoding="utf-8")
        driver = Path(__file__).with_name("chat_driver.py") if client in CHATTING else self._shared / "clients/drive.py"
        command = [self._shared / "tools/loopback-only", sys.executable, driver, client]
        command += [home, home / "script.json", "--log", log, "--bin", self._programs / PROGRAMS[client]]
        command += [f"--env={name}={os.environ[name]}" for name in ("HF_HUB_CACHE", "STARTED_BY_TEST")]
        # The mock calls a tool in its first reply, so Claude Code has to wait for the server.
        command += ["--env=MCP_CONNECTION_NONBLOCKING=0"] * (client == "claude-code")
        variables = os.environ | {"PYTHONPATH": str(self._shared / "clients")}
        done = subprocess.run([*command, *options], env=variables, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0 or not strict, done.stdout + done.stderr
        lines = (log / "requests.jsonl").read_bytes().splitlines() if (log / "requests.jsonl").exists() else []
        return [json.dumps(request["body"]) for request in map(json.loads, lines) if not request["side"]]

    def screen(self):
        """Return the text that the last interactive run drew."""
        drawn = (self._home / f"log-{self._runs}/screen.raw").read_text(encoding="utf-8", errors="replace")
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", drawn)


def writing(client, path, line):
    """Return the reply that writes a file with the client's own tool."""
    if client == "codex":
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"
        return {"js": f"text(await tools.apply_patch({json.dumps(patch)}));"}
    tool, *fields = {
        "claude-code": ("Write", "file_path", "content"),
        "gemini": ("write_file", "file_path", "content"),
        "copilot": ("create", "path", "file_text"),
        "opencode": ("write", "filePath", "content"),
    }[client]
    return {"tool": [tool, dict(zip(fields, (str(path), line), strict=True))]}


def listing(client, done, *pending):
    """Return the replies that leave a to-do list with one item done."""
    items = [(done, "completed"), *((one, "pending") for one in pending)]
    if client == "claude-code":
        made = [{"tool": ["TaskCreate", {"subject": text, "description": text}]} for text, _ in items]
        return [*made, {"tool": ["TaskUpdate", {"taskId": "1", "status": "completed"}]}]
    if client == "codex":
        plan = json.dumps({"plan": [{"step": text, "status": status} for text, status in items]})
        return [{"js": f"text(await tools.update_plan({plan}));"}]
    if client == "copilot":
        rows = ", ".join(f"('{text}', '{text}', '{status.replace('completed', 'done')}')" for text, status in items)
        return [
            {"tool": ["sql", {"description": "Plan", "query": f"INSERT INTO todos (id, title, status) VALUES {rows}"}]}
        ]
    if client == "opencode":
        todos = [{"content": text, "status": status, "priority": "high"} for text, status in items]
        return [{"tool": ["todowrite", {"todos": todos}]}]
    return [{"tool": ["write_todos", {"todos": [{"description": text, "status": status} for text, status in items]}]}]


def delegating(client, task):
    """Return the replies that start a subagent, and those that end it."""
    ended = {"text": "Three."}
    if client == "codex":
        # The subagent runs beside its parent, and either may ask the model first.
        spawn = {"tool": ["collaboration.spawn_agent", {"task_name": "count", "message": task, "fork_turns": "none"}]}
        return [spawn, {"shell": "sleep 4"}, {"shell": "sleep 1"}, ended]
    if client == "gemini":
        start = {"tool": ["invoke_agent", {"agent_name": "generalist", "prompt": task}]}
        return [start, {"tool": ["complete_task", {"result": {"response": "Three."}}]}]
    tool, kind = {
        "claude-code": ("Agent", {"subagent_type": "general-purpose", "run_in_background": False}),
        "copilot": ("task", {"agent_type": "general-purpose", "name": "count"}),
        "opencode": ("task", {"subagent_type": "general"}),
    }[client]
    return [{"tool": [tool, {"description": "Count", "prompt": task} | kind]}, ended]
