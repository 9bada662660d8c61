"""Write transcripts as Codex does."""

import json

from tests.transcripts.base import Transcript, asking, new_id, with_statuses


class Codex(Transcript):
    client, stop = "codex", "Stop"

    def begin(self):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": self.parent}}} if self.parent else "cli"
        git = {"git": {"branch": self.branch}} if self.branch else {}
        self.record("session_meta", id=self.session, cwd=self.cwd, source=source, **git)

    def record(self, kind, **payload):
        return self.write({"timestamp": self.stamp(), "ordinal": 0, "type": kind, "payload": payload})

    def item(self, kind, **fields):
        return self.record("event_msg", type="item_completed", item={"type": kind, "id": new_id()} | fields)

    def _say(self, item, role, text, **fields):
        content = [{"type": "text", "text": text}]
        self.record("response_item", type="message", role=role, content=content, **fields)
        return self.item(item, content=content, **fields)

    def user(self, text):
        return self._say("UserMessage", "user", text)

    def assistant(self, text):
        return self._say("AgentMessage", "assistant", text, phase="final_answer")

    def call(self, tool, arguments, output=""):
        key = new_id()
        self.record("response_item", type="function_call", call_id=key, name=tool, arguments=json.dumps(arguments))
        return self.record("response_item", type="function_call_output", call_id=key, output=output)

    def tool(self, output):
        return self.record("response_item", type="function_call_output", output=output)

    def edit(self, path):
        changes = {self._whole(path): {"type": "update", "unified_diff": "@@\n-a\n+b\n"}}
        return self.item("FileChange", changes=changes, status="completed")

    def run(self, command, output="", code=0):
        ending = {"exit_code": code, "status": "failed" if code else "completed", "aggregated_output": output}
        return self.item("CommandExecution", command=["/bin/bash", "-lc", command], cwd=self.cwd, **ending)

    def refuse(self, command):
        return self.item("CommandExecution", command=["/bin/bash", "-lc", command], cwd=self.cwd, status="declined")

    def read(self, path, contents="", error=""):
        result = {"content": [{"type": "text", "text": error or contents}], "isError": bool(error)}
        return self.item("McpToolCall", tool="read", arguments={"path": self._whole(path)}, result=result)

    def todos(self, *pending, done=(), active=()):
        listed = [{"step": text, "status": status} for text, status in with_statuses(pending, done, active)]
        return self.call("update_plan", {"plan": listed}, "Plan updated")

    def plan(self, text, approved=True):
        self.item("Plan", text=text)
        return self.user("Implement the plan.") if approved else self

    def title(self, text):
        return self.record("event_msg", type="thread_name_updated", thread_name=text)

    def summary(self, text):
        return self.record("compacted", message=f"Another language model started to solve this problem.\n{text}")

    def answer(self, question, chosen, options=()):
        given = json.dumps({"answers": {"q": {"answers": [chosen]}}})
        return self.call("request_user_input", asking(question, options), given)

    def rewind(self, prompts=1):
        return self.record("event_msg", type="thread_rolled_back", num_turns=prompts)

    def subagent(self, name="a1"):
        return self._child(self.path.with_name(f"rollout-{name}.jsonl"), name)
