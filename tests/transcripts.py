"""Small transcripts in each client's format."""

import json
import os
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

DECISION = "We decided to use PostgreSQL instead of MongoDB for the invoice service because we need transactions."


class Transcript:
    def __init__(self, path, session="session-1", cwd=None, start=datetime(2026, 3, 2, 9, tzinfo=UTC)):
        self.path, self.session, self.cwd, self.time = Path(path), session, str(cwd or os.getcwd()), start
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.begin()

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def begin(self):
        pass

    def stamp(self):
        self.time += timedelta(seconds=1)
        return self.time.isoformat().replace("+00:00", "Z")

    def write(self, record):
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record, separators=(",", ":"), ensure_ascii=False) + "\n")
        return self


class ClaudeCode(Transcript):
    client, stop = "claude-code", "Stop"

    def record(self, kind, **fields):
        common = {"uuid": str(uuid.uuid4()), "sessionId": self.session, "cwd": self.cwd, "timestamp": self.stamp()}
        return self.write({"type": kind} | common | fields)

    def user(self, content, **fields):
        return self.record("user", message={"role": "user", "content": content}, **fields)

    def assistant(self, text):
        return self.record("assistant", message={"role": "assistant", "content": [{"type": "text", "text": text}]})

    def tool(self, output):
        self.record("assistant", message={"content": [{"type": "tool_use", "id": "t", "name": "Bash", "input": {}}]})
        return self.user([{"type": "tool_result", "tool_use_id": "t", "content": output}])


class Codex(Transcript):
    client, stop = "codex", "Stop"

    def begin(self):
        self.record("session_meta", id=self.session, cwd=self.cwd, source="cli")

    def record(self, kind, **payload):
        return self.write({"timestamp": self.stamp(), "ordinal": 0, "type": kind, "payload": payload})

    def _say(self, item, role, text, **fields):
        content = [{"type": "text", "text": text}]
        self.record("response_item", type="message", role=role, content=content, **fields)
        item = {"type": item, "id": str(uuid.uuid4()), "content": content} | fields
        return self.record("event_msg", type="item_completed", item=item)

    def user(self, text):
        return self._say("UserMessage", "user", text)

    def assistant(self, text):
        return self._say("AgentMessage", "assistant", text, phase="final_answer")

    def tool(self, output):
        return self.record("response_item", type="function_call_output", output=output)


class Gemini(Transcript):
    client, stop = "gemini", "AfterAgent"

    def begin(self):
        self.write({"sessionId": self.session, "projectHash": "0" * 64, "kind": "main"})
        self.user(f"<session_context>\n- **Workspace Directories:**\n  - {self.cwd}\n</session_context>")

    def record(self, kind, content, **fields):
        return self.write(
            {"id": str(uuid.uuid4()), "timestamp": self.stamp(), "type": kind, "content": content} | fields
        )

    def user(self, text):
        return self.record("user", [{"text": text}])

    def assistant(self, text):
        return self.record("gemini", text)

    def tool(self, output):
        return self.record("user", [{"functionResponse": {"response": {"output": output}}}])


FORMATS = [ClaudeCode, Codex, Gemini]
