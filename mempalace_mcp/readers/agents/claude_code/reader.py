"""Read Claude Code's transcripts, from version 1.0 on."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from mempalace_mcp import clients
from mempalace_mcp.readers.agents import markup
from mempalace_mcp.readers.agents.base import AgentReader, hook_context
from mempalace_mcp.readers.agents.claude_code import prompts, teams
from mempalace_mcp.readers.agents.claude_code.tools import TOLD_APART, ClaudeCodeWork
from mempalace_mcp.readers.agents.claude_code.tree import Tree
from mempalace_mcp.readers.turns import (
    RELAYED,
    Record,
    Step,
    ToolCall,
    ToolResult,
    Turn,
    as_dict,
    as_parts,
    as_text,
    digest,
    joined,
)
from mempalace_mcp.text import times

_FLAGS = ("isMeta", "isCompactSummary", "isApiErrorMessage")
_QUEUE = "queue-operation"
# Anthropic's own apps send what a person types through the SDK.
_APPS = ("claude-vscode", "claude-desktop", "claude-jetbrains")
_PROGRAM = "program"
# Before the digest of a queued prompt that the agent was handed while it worked.
_TAKEN = "taken "


class ClaudeCodeReader(AgentReader):
    client, told_apart = clients.CLAUDE_CODE.name, TOLD_APART
    # The key of the queued prompt that the record in hand sends. It was yielded when it was queued.
    _sent: str | None = None

    @staticmethod
    def recognises(record: Record) -> bool:
        spoken = record.get("type") in ("user", "assistant") and "message" in record
        return spoken or ("sessionId" in record and "type" in record) or "leafUuid" in record or "snapshot" in record

    def note_session(self, record: Record) -> None:
        self.state.session = as_text(record.get("sessionId")) or self.state.session
        if (team := teams.team_of(record)) and not (self.state.delegated or record.get("isSidechain")):
            began = times.from_file(record.get("timestamp")) or times.now()
            self.state.delegated = True
            self.state.started_by = teams.lead(self.path, team, began) if self.path else None
        # The folder that the session began in: the agent's shell wanders.
        self.state.cwd = self.state.cwd or as_text(record.get("cwd")) or None
        if not self.is_delegated(record) or not self.state.folders:
            self.state.note_folder(record.get("cwd"))
            self.state.note_branch(record.get("gitBranch"))

    def is_delegated(self, record: Record) -> bool:
        return self.state.delegated or bool(record.get("isSidechain"))

    @cached_property
    def _work(self) -> ClaudeCodeWork:
        return ClaudeCodeWork(self.recorder)

    @cached_property
    def _tree(self) -> Tree:
        return Tree(self.state, self.history)

    @cached_property
    def _queued(self) -> dict[str, Turn]:
        """Hold the prompts that were queued and not yet sent, by the digest of their text."""
        return {}

    @cached_property
    def _titles(self) -> dict[str, object]:
        """Hold the titles whose record has not been seen, by its uuid. Most are other sessions'."""
        return {}

    def steps(self, record: Record) -> Iterator[Step]:
        self._sent = None
        steps = list(self._steps(record))
        if not record.get("isSidechain"):
            is_prompt = record.get("type") == "user" and not any(isinstance(step, ToolResult) for step in steps)
            is_prompt = is_prompt and (self._sent is not None or any(map(_is_request, steps)))
            yield from self.taken_back(self._tree.add(record, is_prompt, self._sent))
        yield from steps
        yield from self.recorder.title(self._titles.pop(as_text(record.get("uuid")), None))

    def _steps(self, record: Record) -> Iterator[Step]:
        message, attachment = as_dict(record.get("message")), as_dict(record.get("attachment"))
        parts = as_parts(message.get("content"))
        match record.get("type"):
            case "assistant":
                yield from self._assistant(record, message, parts)
            case "user":
                for part in parts:
                    if part.get("type") == "tool_result":
                        yield ToolResult(as_text(part.get("tool_use_id")), record.get("timestamp"), part.get("content"))
                        yield from self._work.returned(part, record)
                self._work.folder = as_text(record.get("cwd")) or None
                yield from self._user(record, record, parts)
            case "attachment" if attachment.get("type") == "hook_additional_context":
                yield from hook_context(record.get("uuid"), attachment.get("content"), record.get("timestamp"))
            case "attachment" if attachment.get("type") == "queued_command":
                yield from self._user(record, attachment, as_parts(attachment.get("prompt")))
            case "queue-operation" if record.get("operation") == "enqueue":
                # In older versions this is the only record of a prompt typed while the agent works.
                # A slash command waits for the turn's end, and is then written in full.
                if not markup.SLASH_COMMAND.fullmatch(as_text(record.get("content"))):
                    yield from self._user(record, record, as_parts(record.get("content")))
            case "queue-operation" if record.get("operation") == "remove":
                self.state.seen = [_TAKEN + mark.removeprefix(_TAKEN) for mark in self.state.seen]
            case "custom-title":
                yield from self.recorder.title(record.get("customTitle"), chosen=True)
            case "ai-title":
                yield from self.recorder.title(record.get("aiTitle"))
            case "summary" if leaf := as_text(record.get("leafUuid")):
                if leaf in self._tree:
                    yield from self.recorder.title(record.get("summary"))
                else:
                    self._titles[leaf] = record.get("summary")
                    self.history.look_back()

    def _assistant(self, record: Record, message: Record, parts: list[Record]) -> Iterator[Step]:
        is_speech = not any(record.get(flag) for flag in _FLAGS) and message.get("model") != "<synthetic>"
        timestamp = record.get("timestamp")
        if record.get("isApiErrorMessage"):
            yield from self.recorder.stopped(record.get("uuid"), (record.get("error"), parts))
        for part in parts:
            if is_speech and part.get("type") == "text":
                yield from self.turn(record.get("uuid"), "assistant", as_text(part.get("text")), timestamp)
            if is_speech and "tool_use" in (part.get("type"), message.get("stop_reason")):
                self.tool_called()
            if part.get("type") == "tool_use":
                key, tool = as_text(part.get("id")), as_text(part.get("name"))
                yield ToolCall(key, timestamp, tool, as_dict(part.get("input")))
                yield from self._work.called(part, record)

    def _user(self, record: Record, marks: Record, parts: list[Record]) -> Iterator[Step]:
        """Yield what came in the person's place. `marks` is the part of the record that says who sent it."""
        whole = "\n\n".join(as_text(part.get("text")) for part in parts if part.get("type") == "text")
        origin = as_dict(marks.get("origin")).get("kind", "human")
        is_flagged = any(record.get(flag) or marks.get(flag) for flag in _FLAGS)
        if (is_flagged or origin != "human") and (queued := self._queued.pop(digest(whole), None)):
            queued.form = RELAYED  # A prompt that the agent scheduled is queued just as a typed one is.
        if record.get("isCompactSummary") or prompts.is_summary(whole):
            yield from self.recorder.summary(prompts.summary(whole))
        elif whole.startswith("<task-notification>"):
            yield from self._work.notified(whole)
        elif relay := prompts.relayed(whole, origin == "channel"):
            yield from self._human(record, relay.text, RELAYED, author=relay.sender)
        elif not is_flagged and marks.get("commandMode", "prompt") == "prompt":
            plan, feedback = prompts.plan(whole)
            yield from self.recorder.plan(plan, approved=True)
            if origin == "human" and marks.get("promptSource") != "system":
                spoken = [_speech(record, part) for part in parts]
                said = joined([feedback, *(text for text, _ in spoken)])
                # The client's own mark outweighs a wording that is like the client's.
                said = said or (
                    whole if marks.get("promptSource") == "typed" and not plan and not prompts.is_command(whole) else ""
                )
                answers = [answer for _, given in spoken for answer in given]
                yield from self._human(record, said, self._form(record, marks) if whole else "", answers)
                yield from self._human(record, _notes(record, said), "")

    def _form(self, record: Record, marks: Record) -> str:
        """Return _PROGRAM for a prompt that was passed in. A queued prompt is taken to be like the one before it."""
        if record.get("type") == "user":
            entry = as_text(record.get("entrypoint"))
            by_sdk = record.get("promptSource", "sdk" if entry.startswith("sdk") else "") == "sdk"
            self.state.mode = _PROGRAM if by_sdk and entry not in _APPS and not record.get("origin") else ""
        return _PROGRAM if self.state.mode == _PROGRAM and not marks.get("origin") else ""

    def _human(
        self, record: Record, said: str, form: str, answers: Sequence[markup.Answer] = (), author: str | None = None
    ) -> Iterator[Turn]:
        for turn in self.turn(record.get("uuid"), "human", said, record.get("timestamp")):
            mark, turn.form, turn.author = digest(turn.text), form, author
            if form == _PROGRAM:
                markup.mark_scripted(turn)
            if answers:
                markup.mark_answers(turn, list(answers))
            else:
                markup.unwrap_pastes(turn)
            if record["type"] == _QUEUE:
                self.note(mark)
                self._queued[mark] = turn
            # A prompt that was taken comes again only as an attachment. The same words as a message are a new one.
            elif held := next(
                (one for one in self.state.seen if one == mark or (one == _TAKEN + mark and record["type"] != "user")),
                None,
            ):
                self.state.seen.remove(held)
                queued = self._queued.pop(mark, turn)
                queued.form, queued.scripted, self._sent = turn.form, turn.scripted, queued.key
                continue
            yield turn


def _is_request(step: Step) -> bool:
    return isinstance(step, Turn) and (step.role == "human" or step.approved)


def _notes(record: Record, said: str) -> str:
    """Return what the person wrote beside the options that they chose, unless the answers hold it."""
    notes = as_dict(as_dict(record.get("toolUseResult")).get("annotations")).values()
    return joined(text for one in notes if (text := as_text(as_dict(one).get("notes"))).strip() not in said)


def _speech(record: Record, part: Record) -> tuple[str, list[markup.Answer]]:
    """Return what the person said in one part of a message, and the answers among that."""
    if part.get("type") == "text":
        return prompts.typed(as_text(part.get("text"))), []
    if part.get("type") != "tool_result":
        return "", []
    # A file or a web page can hold these words too, so each needs the client's own mark beside it.
    if part.get("is_error"):
        result = "".join(as_text(inner.get("text")) for inner in as_parts(part.get("content")))
        said, answers = prompts.rejection(result)
    else:
        details = as_dict(record.get("toolUseResult"))
        asked = {as_text(one.get("question")): one for one in markup.questions(details)}
        given = as_dict(details.get("answers")).items()
        said = ""
        answers = [markup.answer(asked.get(text) or {"question": text}, one) for text, one in given if as_text(one)]
    return said or "\n\n".join(map(str, answers)), answers
