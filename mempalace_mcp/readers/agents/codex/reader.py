"""Read Codex's rollouts. Speech is written twice, as an event and as a model item; the event is the one to trust."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from mempalace_mcp import clients, projects
from mempalace_mcp.readers.agents import markup
from mempalace_mcp.readers.agents.base import AgentReader, hook_context
from mempalace_mcp.readers.agents.codex import prompts
from mempalace_mcp.readers.agents.codex.tools import TOLD_APART, CodexWork, output_text
from mempalace_mcp.readers.turns import (
    Record,
    Step,
    ToolCall,
    ToolResult,
    as_dict,
    as_parts,
    as_text,
    digest,
    from_json,
    without_tags,
)

MAX_INDEX = 4 << 20

_FOLDERS = (clients.CODEX.history, *clients.CODEX.archives)
_WITHOUT_EVENT = "without event"
_ROLES = {
    "user_message": "human",
    "UserMessage": "human",
    "agent_message": "assistant",
    "AgentMessage": "assistant",
}


class CodexReader(AgentReader):
    client, told_apart = clients.CODEX.name, TOLD_APART

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("type") in ("session_meta", "event_msg", "response_item") and "payload" in record

    @staticmethod
    def subagent_transcripts(transcript: Path, session: str) -> Iterator[Path]:
        """Yield the rollouts that name the session as their parent, from its first day and its last two."""
        folders = {transcript.parent}
        if len(transcript.parents) > 3:
            written = datetime.fromtimestamp(transcript.stat().st_mtime).astimezone()
            folders |= {transcript.parents[3] / f"{written - timedelta(days):%Y/%m/%d}" for days in (0, 1)}
        marks = [f'"{field}":"{session}"'.encode() for field in ("parent_thread_id", "session_id")]
        for path in (path for folder in folders for path in folder.glob("rollout-*.jsonl") if path.is_file()):
            with path.open("rb") as file:
                head = file.read(2000)
            if path != transcript and any(mark in head for mark in marks):
                yield path

    @cached_property
    def _work(self) -> CodexWork:
        return CodexWork(self.recorder)

    @cached_property
    def _prompts(self) -> list[int]:
        """Hold the history's place before each prompt that is in force."""
        return []

    def closing_steps(self) -> Iterator[Step]:
        """Yield the thread's name, which Codex keeps in an index in its own folder."""
        folders = (folder for folder in self.path.parents if folder.name in _FOLDERS) if self.path else iter(())
        if (folder := next(folders, None)) and self.state.session and not self.state.delegated:
            index, tail = folder.parent / "session_index.jsonl", b""
            with suppress(OSError):
                if index.is_file():
                    with index.open("rb") as file:
                        file.seek(max(0, index.stat().st_size - MAX_INDEX))
                        tail = file.read(MAX_INDEX)
            if (at := tail.rfind(f'"{self.state.session}"'.encode(errors="replace"))) >= 0:
                line = tail[tail.rfind(b"\n", 0, at) + 1 :].partition(b"\n")[0]
                yield from self.recorder.title(as_dict(from_json(line.decode(errors="replace"))).get("thread_name"))

    def note_session(self, record: Record) -> None:
        if record.get("type") == "session_meta":
            self._begin(as_dict(record.get("payload")))
        elif record.get("type") == "turn_context":
            self.state.note_folder(as_dict(record.get("payload")).get("cwd"))

    def steps(self, record: Record) -> Iterator[Step]:
        payload = as_dict(record.get("payload"))
        item = as_dict(payload.get("item")) if payload.get("type") == "item_completed" else payload
        yield from _tool_steps(item, record.get("timestamp"))
        yield from self._item(item, record.get("timestamp"))
        if record.get("type") == "event_msg":
            if role := _ROLES.get(as_text(item.get("type"))):
                self.state.mode = ""
                yield from self._say(record, item, role)
        elif record.get("type") == "response_item" and payload.get("phase") == "final_answer":
            # Older versions, which do not number their records, have no event for a few final answers.
            if "ordinal" not in record and payload.get("role") == "assistant":
                yield from self._say(record, payload, "assistant")
                self.state.mode = _WITHOUT_EVENT
        elif record.get("type") == "compacted":
            if self.state.mode == _WITHOUT_EVENT:
                self._retract_summary(as_text(payload.get("message")))
            yield from self.recorder.summary(prompts.summary(as_text(payload.get("message"))))

    def _item(self, item: Record, timestamp: object) -> Iterator[Step]:
        match item.get("type"):
            case "function_call" | "custom_tool_call" | "local_shell_call":
                yield from self._work.called(item)
            case "function_call_output" | "custom_tool_call_output" if call := self._work.close(item):
                if call.tool == "request_user_input":
                    yield from self.answers(call.id, prompts.answers(call.arguments, output_text(item)), timestamp)
                yield from self._work.returned(call, output_text(item))
            case "CommandExecution" | "exec_command_end":
                yield from self._work.command_ended(item)
            case "FileChange" | "patch_apply_end":
                yield from self._work.patch_ended(item)
            case "McpToolCall" | "mcp_tool_call_end":
                yield from self._work.mcp_ended(item)
            case "web_search_call" | "tool_search_call":
                yield from self._work.searched(item)
            case "Plan":
                yield from self.recorder.plan(as_text(item.get("text")), approved=False)
            case "error" | "task_complete" if error := item.get("error") or item.get("message"):
                yield from self.recorder.stopped(None, (item.get("codex_error_info"), error))
            case "thread_name_updated":
                yield from self.recorder.title(item.get("thread_name"))
            case "thread_rolled_back" if isinstance(count := item.get("num_turns"), int) and count > 0:
                self.history.look_back()
                if abandoned := self._prompts[-count:]:
                    del self._prompts[-count:]
                    yield from self.taken_back(self.history.rewind(abandoned[0]))

    def _retract_summary(self, summary: str) -> None:
        """Take back the last answer if it was a compaction's summary, which is first written as one."""
        if self.last and self.last.text in summary:
            self.last.text = ""

    def _begin(self, meta: Record) -> None:
        identity = as_text(meta.get("id")) or None
        if self.state.session is None:
            self.state.session, self.state.cwd = identity, as_text(meta.get("cwd")) or None
            self.state.parent = as_text(meta.get("forked_from_id")) or None
            self.state.scripted = meta.get("source") in ("exec", "mcp")
            # `thread_source` says "subagent" of some threads that a person is in; `source` does not.
            self.state.delegated = "subagent" in as_dict(meta.get("source"))
            if self.state.delegated:
                spawn = as_dict(as_dict(meta["source"]["subagent"]).get("thread_spawn"))
                named = (meta.get("session_id"), meta.get("parent_thread_id"), spawn.get("parent_thread_id"))
                self.state.started_by = next((one for one in map(as_text, named) if one and one != identity), None)
        elif identity != self.state.session:
            self.state.parent = self.state.parent or identity
            return
        self.state.note_folder(meta.get("cwd"))
        git = as_dict(meta.get("git"))
        self.state.note_branch(git.get("branch"))
        self.state.remote = projects.address(as_text(git.get("repository_url"))) or None
        self.state.commit = as_text(git.get("commit_hash")) or None

    def _say(self, record: Record, item: Record, role: str) -> Iterator[Step]:
        parts = as_parts(item.get("message") or item.get("content"))
        text = "\n\n".join(filter(None, (as_text(part.get("text")) for part in parts)))
        if role == "human":
            yield from self._prompt(item.get("id"), prompts.prompt(text), record.get("timestamp"))
            return
        if text.lstrip().startswith("<proposed_plan>") or "\n<proposed_plan>" in text:
            yield from self.recorder.plan(markup.inside(text, "proposed_plan").strip("\n"), approved=False)
            text = without_tags(text, "proposed_plan")
        text = without_tags(text, "oai-mem-citation|heartbeat" if "<automation_id>" in text else "oai-mem-citation")
        if self._is_copy(digest(text.strip()), as_text(item.get("type"))):
            return
        for turn in self.turn(item.get("id"), role, text, record.get("timestamp")):
            turn.final = item.get("phase") != "commentary"
            yield turn

    def _is_copy(self, mark: str, form: str) -> bool:
        """Say whether these words were just read in another form. In the same form again, they were said again."""
        forms = [one.removeprefix(mark) for one in self.state.seen if one.startswith(mark)]
        self.note(mark + form, keep=8)
        if form in forms:
            self.state.seen = [*(one for one in self.state.seen if not one.startswith(mark)), mark + form]
        return bool(forms) and form not in forms

    def _prompt(self, identity: object, prompt: prompts.Prompt, timestamp: object) -> Iterator[Step]:
        self.state.seen = []
        if prompt != prompts.Prompt():
            self._prompts.append(self.history.place())
        if prompt.plan or prompt.text.strip() == prompts.APPROVAL:
            yield from self.recorder.present_plan(prompt.plan, approved=True)
        for turn in self.turn(identity, "human", prompt.text, timestamp):
            if self.state.scripted:
                markup.mark_scripted(turn)
            turn.form = prompt.form or turn.form
            if prompt.answers:
                markup.mark_answers(turn, list(prompt.answers))
            else:
                markup.unwrap_pastes(turn)
            yield turn


def _tool_steps(item: Record, timestamp: object) -> Iterator[Step]:
    key = as_text(item.get("call_id") or item.get("id"))
    match item.get("type"):
        # The only record of a call made from a script. Older versions write the second form.
        case "McpToolCall" | "mcp_tool_call_end":
            call = as_dict(item.get("invocation")) or item
            yield ToolCall(key, timestamp, as_text(call.get("tool")), as_dict(call.get("arguments")))
            yield ToolResult(key, timestamp, item.get("result"))
        case "function_call" | "custom_tool_call":
            yield ToolCall(key, timestamp, as_text(item.get("name")), as_dict(from_json(item.get("arguments"))))
        case "function_call_output" | "custom_tool_call_output":
            yield ToolResult(key, timestamp, item.get("output"))
        case "message" if item.get("role") == "developer":
            yield from hook_context(key or timestamp, item.get("content"), timestamp)
