"""Write transcripts as Copilot CLI does."""

import os
import sqlite3
from contextlib import closing

from tests.transcripts.base import Transcript, new_id, with_statuses


class Copilot(Transcript):
    """Its to-dos and its title are in files beside a transcript that is named `events.jsonl`."""

    client, stop = "copilot", "agentStop"

    def begin(self):
        place = {"cwd": self.cwd} | ({"branch": self.branch} if self.branch else {})
        if not self.parent:
            self.record("session.start", sessionId=self.session, context=place)

    def record(self, kind, **data):
        agent = {"agentId": self.session} if self.parent else {}
        return self.write({"type": kind, "data": data, "id": new_id(), "timestamp": self.stamp()} | agent)

    def user(self, text, **fields):
        self.prompts.append(self.path.stat().st_size)
        return self.record("user.message", content=text, transformedContent=f"<current_datetime/>{text}", **fields)

    def assistant(self, text):
        return self.record("assistant.message", content=text)

    def call(self, tool, arguments, output="", **fields):
        self.record("tool.execution_start", toolCallId=(key := new_id()), toolName=tool, arguments=arguments)
        ending = {"success": True, "result": {"content": output}} | fields
        return self.record("tool.execution_complete", toolCallId=key, **ending)

    def tool(self, output):
        return self.call("view", {}, output)

    def edit(self, path):
        return self.call("edit", {"path": self._whole(path), "old_str": "a", "new_str": "b"}, "Updated.")

    def run(self, command, output="", code=0):
        return self.call("bash", {"command": command}, f"{output}\n<shellId: 0 completed with exit code {code}>")

    def _failed(self, tool, arguments, message):
        return self.call(tool, arguments, success=False, result=None, error={"message": message})

    def refuse(self, command, reason=""):
        said = f" User feedback: {reason}" if reason else ""
        return self._failed("bash", {"command": command}, f"The user rejected this tool call.{said}")

    def read(self, path, contents="", error=""):
        given = {"path": self._whole(path)}
        return self._failed("view", given, error) if error else self.call("view", given, contents)

    def todos(self, *pending, done=(), active=()):
        rows = [(text, status.replace("completed", "done")) for text, status in with_statuses(pending, done, active)]
        with closing(sqlite3.connect(self.path.with_name("session.db"))) as db, db:
            db.executescript("DROP TABLE IF EXISTS todos; CREATE TABLE todos (title, status)")
            db.executemany("INSERT INTO todos VALUES (?, ?)", rows)
        return self.call("sql", {"query": "INSERT INTO todos"}, "Inserted.")

    def plan(self, text, approved=True):
        self.call("create", {"path": "/home/dev/.copilot/session-state/1/plan.md", "file_text": text}, "Created.")
        return self.call("exit_plan_mode", {}, "Plan approved! Exited plan mode." if approved else "Plan not approved.")

    def title(self, text):
        self.path.with_name("workspace.yaml").write_text(f"name: {text}\nuser_named: true\n", encoding="utf-8")
        return self

    def summary(self, text):
        return self.record("session.compaction_complete", success=True, summaryContent=text)

    def answer(self, question, chosen, options=()):
        return self.call("ask_user", {"question": question, "choices": list(options)}, f"User responded: {chosen}")

    def rewind(self, prompts=1):
        os.truncate(self.path, self.prompts[-prompts])
        self.prompts = self.prompts[:-prompts]
        return self

    def subagent(self, name="a1"):
        return self._child(self.path, name)
