"""Write transcripts as Claude Code does."""

from tests.transcripts.base import Transcript, asking, new_id, with_statuses


class ClaudeCode(Transcript):
    client, stop = "claude-code", "Stop"
    leaf = None

    def record(self, kind, **fields):
        common = {"uuid": new_id(), "sessionId": self.session, "cwd": self.cwd, "timestamp": self.stamp()}
        common |= {"parentUuid": self.leaf} if self.leaf else {}
        common |= {"gitBranch": self.branch} if self.branch else {}
        common |= {"isSidechain": True} if self.parent else {}
        record = {"type": kind} | common | fields
        self.leaf = record["uuid"]
        return self.write(record)

    def user(self, content, **fields):
        self.prompts.append(self.leaf)
        return self.record("user", message={"role": "user", "content": content}, **fields)

    def assistant(self, text):
        return self.record("assistant", message={"role": "assistant", "content": [{"type": "text", "text": text}]})

    def call(self, tool, arguments, output="", is_error=False, details=None):
        key = new_id()
        self.record(
            "assistant", message={"content": [{"type": "tool_use", "id": key, "name": tool, "input": arguments}]}
        )
        result = {"type": "tool_result", "tool_use_id": key, "content": output, "is_error": is_error}
        return self.record("user", message={"role": "user", "content": [result]}, toolUseResult=details or {})

    def tool(self, output):
        return self.call("Bash", {}, output)

    def edit(self, path):
        return self.call("Edit", {"file_path": self._whole(path), "old_string": "a", "new_string": "b"}, "Updated.")

    def run(self, command, output="", code=0):
        return self.call("Bash", {"command": command}, f"Exit code {code}\n{output}" if code else output, bool(code))

    def refuse(self, command, reason=""):
        said = f" To tell you how to proceed, the user said:\n{reason}" if reason else ""
        return self.call(
            "Bash", {"command": command}, f"The user doesn't want to proceed with this tool use.{said}", True
        )

    def read(self, path, contents="", error=""):
        output = f"<tool_use_error>{error}</tool_use_error>" if error else contents
        return self.call("Read", {"file_path": self._whole(path)}, output, bool(error))

    def todos(self, *pending, done=(), active=()):
        listed = [{"content": text, "status": status} for text, status in with_statuses(pending, done, active)]
        return self.call("TodoWrite", {"todos": listed})

    def plan(self, text, approved=True):
        said = "User has approved your plan." if approved else "The user doesn't want to proceed with this tool use."
        return self.call("ExitPlanMode", {"plan": text}, said, not approved)

    def title(self, text):
        return self.write({"type": "ai-title", "aiTitle": text, "sessionId": self.session})

    def summary(self, text):
        content = f"This session is being continued from a previous conversation.\n\nSummary:\n{text}"
        return self.record("user", message={"role": "user", "content": content}, isCompactSummary=True)

    def answer(self, question, chosen, options=()):
        asked = asking(question, options)
        return self.call("AskUserQuestion", asked, "Answered.", details=asked | {"answers": {question: chosen}})

    def rewind(self, prompts=1):
        """Go back to before the last prompts. The transcript shows it only at the next `user`."""
        self.leaf, self.prompts = self.prompts[-prompts], self.prompts[:-prompts]
        assert self.leaf, "To rewind the first prompt, write it and the next with parentUuid=None."
        return self

    def subagent(self, name="a1"):
        return self._child(self.path.parent / self.session / "subagents" / f"agent-{name}.jsonl", self.session)
