"""Plays a script through Copilot CLI or OpenCode, against a mock of the chat completions API.

    python chat_driver.py CLIENT HOME SCRIPT.json --log FOLDER --bin PROGRAM [--env NAME=VALUE] [--args WORDS] [--tui]

A script is a list of turns, `{"user": PROMPT, "replies": [REPLY, ...]}`, and each later turn resumes the session.
A reply answers one request, with "text" and at most one of "shell": COMMAND, "mcp": [SERVER, TOOL, ARGUMENTS] and
"tool": [NAME, ARGUMENTS]. Give it a scratch HOME, and run it where there is no network but loopback.

With --tui the interactive client is used, through the `Terminal` of drive.py, and a turn may be `{"keys": TEXT}`.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TITLE = "Work on the shop"


def copilot(url, prompt, resumes):
    variables = {"COPILOT_OFFLINE": "true", "COPILOT_AUTO_UPDATE": "false", "COPILOT_MODEL": "mock"}
    return ["-p", prompt, *["--continue"] * resumes], variables | {"COPILOT_PROVIDER_BASE_URL": url}


def opencode(url, prompt, resumes):
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url, "apiKey": "dummy"}}
    settings = {"provider": {"mock": provider | {"models": {"mock": {}}}}, "model": "mock/mock", "share": "disabled"}
    settings["experimental"] = {"todo": True}
    variables = {f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")}
    # Or it retries the download of its plugins' type package for a minute.
    variables |= {"npm_config_offline": "true", "OPENCODE_CONFIG_CONTENT": json.dumps(settings)}
    return ["run", *["--continue"] * resumes, prompt], variables


# How each client is started, and what it puts between a server's name and a tool's.
CLIENTS = {"copilot": (copilot, "-"), "opencode": (opencode, "_")}


def for_opencode_2(name, arguments):
    renamed = {"filePath": "path", "subagent_type": "agent"}
    arguments = {renamed.get(key, key): value for key, value in arguments.items()}
    return {"bash": "shell", "task": "subagent"}.get(name, name), arguments


def message(reply, joint, is_opencode_2):
    tool = reply.get("tool")
    if "shell" in reply:
        tool = "bash", {"command": reply["shell"], "description": "Run a command"}
    elif "mcp" in reply:
        tool = joint.join(reply["mcp"][:2]), reply["mcp"][2]
    said = {"role": "assistant", "content": reply.get("text")}
    if tool:
        tool = for_opencode_2(*tool) if is_opencode_2 else tool
        function = {"name": tool[0], "arguments": json.dumps(tool[1])}
        said["tool_calls"] = [{"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}]
    return said


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        mock, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # A request with no tools asks for a title or a summary, and uses up no reply.
        is_side = not body.get("tools")
        mock.unscripted += not (is_side or mock.replies)
        reply = mock.replies.pop(0) if mock.replies and not is_side else {"text": TITLE}
        said = message(reply, mock.joint, mock.is_opencode_2)
        with mock.log.open("a", encoding="utf-8") as log:
            log.write(json.dumps({"side": is_side, "body": body}) + "\n")
        choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in said else "stop"}
        usage = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}
        answer = {"id": uuid.uuid4().hex, "created": 1, "model": "mock", "usage": usage}
        data = json.dumps(answer | {"choices": [choice | {"delta" if body.get("stream") else "message": said}]})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if body.get("stream") else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {data}\n\ndata: [DONE]\n\n" if body.get("stream") else data).encode())

    def log_message(self, *_):
        pass


def converse(given, mock, script, variables):
    from drive import Terminal

    mock.replies = []
    terminal = Terminal(
        [given.bin, *shlex.split(given.args)], variables, given.home / "project", given.log / "screen.raw"
    )
    try:
        terminal.wait(given.startup)
        for turn in script:
            if "keys" in turn:
                os.write(terminal.fd, turn["keys"].encode())
            else:
                mock.replies = list(turn["replies"])
                terminal.submit(turn["user"])
                terminal.wait(90, until=lambda: not mock.replies)
            terminal.wait(turn.get("wait", 3))
    finally:
        terminal.close("/exit")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("client", choices=CLIENTS)
    for name in ("home", "script", "--log", "--bin"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--env", action="append", default=[])
    parser.add_argument("--args", default="")
    parser.add_argument("--startup", type=float, default=30)
    parser.add_argument("--tui", action="store_true")
    given = parser.parse_args()
    given.log.mkdir(parents=True, exist_ok=True)
    mock = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    (start, mock.joint), mock.log, mock.unscripted = CLIENTS[given.client], given.log / "requests.jsonl", 0
    mock.is_opencode_2 = given.client == "opencode" and given.bin.with_name("opencode2").exists()
    # Or it would leave its background service running.
    given.args += " --standalone" * mock.is_opencode_2
    threading.Thread(target=mock.serve_forever, daemon=True).start()
    clean = {"PATH": os.environ["PATH"], "HOME": str(given.home), "LANG": "C.UTF-8", "SHELL": "/bin/bash"}
    clean |= dict(pair.split("=", 1) for pair in given.env)
    url, script = f"http://127.0.0.1:{mock.server_port}/v1", json.loads(given.script.read_text(encoding="utf-8"))
    if given.tui:
        converse(given, mock, script, start(url, "", False)[1] | clean)
        return
    for number, turn in enumerate(script):
        mock.replies = list(turn["replies"])
        words, variables = start(url, turn["user"], number > 0)
        variables |= clean
        command, project = [given.bin, *words, *shlex.split(given.args)], given.home / "project"
        subprocess.run(command, env=variables, cwd=project, stdin=subprocess.DEVNULL, timeout=280, check=True)
        if mock.replies or mock.unscripted:
            sys.exit(f"Turn {number} left {len(mock.replies)} replies unused, and lacked {mock.unscripted}.")


if __name__ == "__main__":
    main()
