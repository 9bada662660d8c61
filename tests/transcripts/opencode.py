"""Write transcripts as OpenCode does."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.transcripts.base import Transcript, asking, new_id, with_statuses


class OpenCode(Transcript):
    """Writes the lines that a session is fetched as. `OpenCodeDatabase` writes the rows behind them."""

    client, stop = "opencode", "session.idle"

    def begin(self, **fields):
        return self.write({"info": {"id": self.session, "directory": self.cwd, "parentID": self.parent} | fields})

    def record(self, role, *parts, **fields):
        self.stamp()
        time = dict.fromkeys(["created", "completed"], int(self.time.timestamp() * 1000))
        return self.write({"info": {"role": role, "time": time, "sessionID": self.session} | fields, "parts": parts})

    def user(self, text, **fields):
        return self.record("user", {"type": "text", "text": text} | fields)

    def assistant(self, text, **fields):
        return self.record("assistant", {"type": "text", "text": text}, **fields)

    def call(self, tool, arguments, output="", status="completed", **metadata):
        state = {
            "status": status,
            "input": arguments,
            "error" if status == "error" else "output": output,
            "metadata": metadata,
        }
        return self.record("assistant", {"type": "tool", "tool": tool, "callID": "call_0", "state": state})

    def tool(self, output):
        return self.call("read", {}, output)

    def edit(self, path):
        return self.call("edit", {"filePath": self._whole(path), "oldString": "a", "newString": "b"}, "Applied.")

    def run(self, command, output="", code=0):
        return self.call("bash", {"command": command}, output or "(no output)", exit=code)

    def refuse(self, command, reason=""):
        said = f" with the following feedback: {reason}" if reason else "."
        refusal = f"The user rejected permission to use this specific tool call{said}"
        return self.call("bash", {"command": command}, refusal, "error")

    def read(self, path, contents="", error=""):
        return self.call("read", {"filePath": self._whole(path)}, error or contents, "error" if error else "completed")

    def todos(self, *pending, done=(), active=()):
        listed = [{"content": text, "status": status} for text, status in with_statuses(pending, done, active)]
        return self.call("todowrite", {"todos": listed})

    def plan(self, text, approved=True):
        self.call("write", {"filePath": self._whole(".opencode/plans/1-plan.md"), "content": text})
        return self.call("plan_exit", {}, status="completed" if approved else "error")

    def title(self, text):
        return self.begin(title=text)

    def summary(self, text):
        return self.assistant(text, mode="compaction")

    def answer(self, question, chosen, options=()):
        return self.call("question", asking(question, options), "Answered.", answers=[[chosen]])


class OpenCodeDatabase(OpenCode):
    """`path` is that of a session, such as `opencode.db/ses_1`."""

    tables = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS session (id PRIMARY KEY, parent_id, directory, title, permission, time_created);
    CREATE TABLE IF NOT EXISTS message (id PRIMARY KEY, session_id, time_created, data);
    CREATE TABLE IF NOT EXISTS part (id PRIMARY KEY, message_id, session_id, data);
    """

    def __init__(self, database, session="ses_1", *arguments, **options):
        self.database = Path(database)
        super().__init__(database, session, *arguments, **options)
        self.path = self.database / session

    def execute(self, *statements):
        with closing(sqlite3.connect(self.database)) as db, db:
            db.executescript(self.tables)
            for statement, *values in statements:
                db.execute(statement, values)
        return self

    def write(self, record):
        info, at, key = record["info"], self.time.timestamp(), new_id()
        if "directory" in info:
            row = (self.session, self.parent, self.cwd, info.get("title"), json.dumps(info.get("permission")), at)
            return self.execute(("REPLACE INTO session VALUES (?, ?, ?, ?, ?, ?)", *row))
        self.prompts += [at] * (info["role"] == "user")
        parts = [(f"{key}{n}", key, self.session, json.dumps(part)) for n, part in enumerate(record["parts"])]
        message = ("INSERT INTO message VALUES (?, ?, ?, ?)", key, self.session, at, json.dumps(info))
        return self.execute(message, *(("INSERT INTO part VALUES (?, ?, ?, ?)", *row) for row in parts))

    def rewind(self, prompts=1):
        since, self.prompts = self.prompts[-prompts], self.prompts[:-prompts]
        return self.execute(("DELETE FROM message WHERE session_id = ? AND time_created >= ?", self.session, since))

    def subagent(self, name="a1"):
        return self._child(self.database, f"ses_{name}")


class OpenCode2(OpenCodeDatabase):
    """Writes the rows of OpenCode 2. A test that wants those of version 1 too makes that writer first."""

    tables = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS session_v2
        (id PRIMARY KEY, parent_id, directory, title, permission, time_created, version);
    CREATE TABLE IF NOT EXISTS session_message (id PRIMARY KEY, session_id, type, seq, time_created, data);
    """

    def begin(self, title=None):
        row = (self.session, self.parent, self.cwd, title, int(self.time.timestamp() * 1000))
        return self.execute(("REPLACE INTO session_v2 VALUES (?, ?, ?, ?, NULL, ?, '2.2.5')", *row))

    def record(self, kind, key=None, **fields):
        self.stamp()
        at = int(self.time.timestamp() * 1000)
        data = json.dumps({"time": {"created": at, "completed": at}} | fields)
        row = (key or new_id(), self.session, kind, at, at, data)
        return self.execute(("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?)", *row))

    def user(self, text, typed=True):
        return self.record("user", text=text, files=[], **{"agents": []} if typed else {})

    def assistant(self, text, **fields):
        content = [{"type": "reasoning", "text": "Let me think."}, {"type": "text", "text": text}]
        return self.record("assistant", content=content, **fields)

    def call(self, tool, arguments, *output, error=None, **metadata):
        content = [{"type": "text", "text": text} for text in output]
        ending = {"status": "error", "error": error} if error else {"status": "completed", "content": content}
        state = {"input": arguments, "metadata": metadata} | ending
        return self.record("assistant", content=[{"type": "tool", "id": "call_0", "name": tool, "state": state}])

    def edit(self, path):
        return self.call("edit", {"path": path, "oldString": "a", "newString": "b"}, "Edited.")

    def run(self, command, output="", code=0):
        return self.call("shell", {"command": command}, output, *[f"Exited with code {code}"] * bool(code), exit=code)

    def summary(self, text):
        return self.record("compaction", status="completed", summary=text)
