"""Runs `mempalace continue` on a terminal, with a real client behind it and a mock model behind that.

    python continue_driver.py CLIENT HOME SHARED PROGRAMS LOG

The model reads the handoff with the client's own tool, and then answers. Run it where there is no network but loopback.
"""

import importlib
import os
import shlex
import sys
import threading
from collections import deque
from http.server import ThreadingHTTPServer
from pathlib import Path

import chat_driver

ANSWER = "I have read the handoff, and the producers are next."


def reading(client, path):
    tools = {
        "claude-code": ("Read", "file_path"),
        "gemini": ("read_file", "file_path"),
        "copilot": ("view", "path"),
        "opencode": ("read", "filePath"),
    }
    return {"tool": [tools[client][0], {tools[client][1]: str(path)}]} if client in tools else {"shell": f"cat {path}"}


def main(client, home, shared, programs, log):
    sys.path.append(str(shared / "clients"))
    drive, project = importlib.import_module("drive"), home / "project"
    for folder in (log, log / "tmp", log / "bin"):
        folder.mkdir(parents=True)
    if client in drive.CLIENTS:
        mock = drive.MockModel(drive.CLIENTS[client](), log / "requests.jsonl")
        variables, queue = mock.client.configure(home, project, mock.url), deque
    else:
        mock, queue = ThreadingHTTPServer(("127.0.0.1", 0), chat_driver.Model), list
        (start, mock.joint), mock.log, mock.unscripted = chat_driver.CLIENTS[client], log / "requests.jsonl", 0
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        variables = start(f"http://127.0.0.1:{mock.server_port}/v1", "", False)[1]
        drive.merge_json(home / ".copilot/config.json", {"trustedFolders": [str(project)]})
    # Or Codex leaves a daemon behind, and Claude Code asks the model to vet each call.
    for name, flags in (("codex", "--no-daemon"), ("claude", "--permission-mode default")):
        (log / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.quote(str(programs / name))} {flags} "$@"\n', "utf-8")
        (log / "bin" / name).chmod(0o700)
    variables |= {
        name: os.environ[name] for name in ("HF_HUB_CACHE", "STARTED_BY_TEST", "PYTHONPATH") if name in os.environ
    }
    variables |= {"HOME": str(home), "TMPDIR": str(log / "tmp"), "LANG": "C.UTF-8", "SHELL": "/bin/bash"}
    variables["PATH"] = os.pathsep.join([str(log / "bin"), str(programs), os.environ["PATH"]])
    # It starts outside the project, so the client is there only if `continue` takes it there.
    command = [sys.executable, "-m", "mempalace_mcp", "continue", "--in", client]
    terminal = drive.Terminal(command, variables, home, log / "screen.raw")
    try:
        terminal.wait(120, until=lambda: any(home.glob("**/mempalace-*/handoff.md")))
        [path] = home.glob("**/mempalace-*/handoff.md")
        mock.replies = queue([reading(client, path), {"text": ANSWER}])
        terminal.wait(150, until=lambda: not mock.replies)
        terminal.wait(8)
        assert not mock.replies, "the client did not get as far as the answer"
        assert terminal.process.poll() is None, "the client did not wait for the person"
    finally:
        terminal.close("/quit" if client in ("codex", "gemini") else "/exit")
    assert not path.exists(), "the handoff was left on disk"


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
