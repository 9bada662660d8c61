"""Write transcripts as Gemini CLI does."""

import json

from tests.transcripts.base import Transcript, asking, new_id, with_statuses


class Gemini(Transcript):
    client, stop = "gemini", "AfterAgent"

    def begin(self):
        self.write({"sessionId": self.session, "projectHash": "0" * 64, "kind": "subagent" if self.parent else "main"})
        self.user(f"<session_context>\n- **Workspace Directories:**\n  - {self.cwd}\n</session_context>")

    def record(self, kind, content, **fields):
        return self.write({"id": new_id(), "timestamp": self.stamp(), "type": kind, "content": content} | fields)

    def user(self, text, **fields):
        self.prompts.append(new_id())
        return self.record("user", [{"text": text}], id=self.prompts[-1], **fields)

    def assistant(self, text):
        return self.record("gemini", text, model="gemini-flash")

    def call(self, tool, arguments, output="", status="success"):
        result = [{"functionResponse": {"response": {"output" if status == "success" else "error": output}}}]
        call = {"id": new_id(), "name": tool, "args": arguments, "result": result, "status": status}
        return self.record("gemini", "", toolCalls=[call])

    def tool(self, output):
        return self.record("user", [{"functionResponse": {"response": {"output": output}}}])

    def edit(self, path):
        return self.call("replace", {"file_path": self._whole(path), "old_string": "a", "new_string": "b"}, "Done.")

    def run(self, command, output="", code=0):
        ending = f"\nExit Code: {code}" if code else ""
        printed = f"Output: {output or '(empty)'}{ending}\nProcess Group PGID: 7"
        return self.call("run_shell_command", {"command": command}, printed)

    def refuse(self, command):
        said = "[Operation Cancelled] Reason: User denied execution."
        return self.call("run_shell_command", {"command": command}, said, "cancelled")

    def read(self, path, contents="", error=""):
        return self.call(
            "read_file", {"file_path": self._whole(path)}, error or contents, "error" if error else "success"
        )

    def todos(self, *pending, done=(), active=()):
        listed = [{"description": text, "status": status} for text, status in with_statuses(pending, done, active)]
        return self.call("write_todos", {"todos": listed}, "Updated.")

    def plan(self, text, approved=True):
        self.call("write_file", {"file_path": "/home/dev/.gemini/tmp/shop/plans/plan.md", "content": text}, "Done.")
        return self.call("exit_plan_mode", {}, "Plan approved." if approved else "Plan rejected.")

    def title(self, text):
        return self.write({"$set": {"summary": text}})

    def summary(self, text, form="<state_snapshot>{}</state_snapshot>"):
        self.record("user", [{"text": form.format(text)}])
        self.record("gemini", [{"text": "Got it. Thanks for the additional context!"}])
        return self.write({"$patch": {}})

    def answer(self, question, chosen, options=()):
        return self.call("ask_user", asking(question, options), json.dumps({"answers": {"0": chosen}}))

    def rewind(self, prompts=1):
        target, self.prompts = self.prompts[-prompts], self.prompts[:-prompts]
        return self.write({"$rewindTo": target})

    def subagent(self, name="a1"):
        return self._child(self.path.parent / self.session / f"{name}.jsonl", name)
