"""Hold what the readers of all coding agents share."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from mempalace_mcp.readers.agents import markup
from mempalace_mcp.readers.agents.history import History
from mempalace_mcp.readers.agents.recorder import Recorder
from mempalace_mcp.readers.turns import HookContext, Reader, Record, State, Step, Turn, as_parts, as_text, clean, digest
from mempalace_mcp.readers.work import Command, Commit, Edit, TakenBack, Title, ToolUse, Work
from mempalace_mcp.text import times
from mempalace_mcp.text.frame import FRAME

# How many steps back a rewind is noticed, for a client that erases it.
_ERASABLE = 300


class AgentReader(Reader):
    """Turns one client's records into steps. It sees only records, whether a file or a database held them."""

    # Whether a transcript may be one JSON document, with a header and then a list of `messages`.
    has_documents: ClassVar[bool] = False
    # Whether the client deletes what is rewound, and leaves no record of that.
    erases_rewinds: ClassVar[bool] = False
    # Whether a prompt from the command line is written just as a typed one is.
    hides_scripts: ClassVar[bool] = False
    # The tools whose success is kept as an edit, a plan, a to-do or an answer, and so not as a call too.
    told_apart: ClassVar[tuple[str, ...]]

    def __init__(self, state: State, history: History | None = None, path: Path | None = None) -> None:
        super().__init__(state)
        self.history, self.path = history or History(), path
        self.recorder = Recorder(self.client, state, self.history, self.told_apart)
        self._said: set[str] = set()
        self._latest_before = state.latest or state.time

    def note_session(self, record: Record) -> None:
        """Keep in the state what the record says of the session as a whole."""
        raise NotImplementedError

    def steps(self, record: Record) -> Iterator[Step]:
        """Yield what was said and done in the record, in order."""
        raise NotImplementedError

    def is_delegated(self, record: Record) -> bool:
        return self.state.delegated

    def closing_steps(self) -> Iterator[Step]:
        """Yield what the client keeps about the session outside its transcript."""
        yield from ()

    def read(self, record: Record) -> Iterator[Step]:
        self.note_session(record)
        self.recorder.timestamp = record.get("timestamp")
        for step in self._delegated_steps(record) if self.is_delegated(record) else self.steps(record):
            if isinstance(step, Turn | Work) and not isinstance(step, Title | TakenBack):
                self.history.add(step.key)
                if self.hides_scripts and isinstance(step, Turn) and step.role == "human":
                    self.state.prompts += not (step.form or step.delegated)
                if self.erases_rewinds and not (isinstance(step, Turn) and not step.is_dialogue):
                    self.state.recent = [*self.state.recent[1 - _ERASABLE :], step.key]
            yield step

    def _delegated_steps(self, record: Record) -> Iterator[Step]:
        subagent = self._subagent
        subagent.state.session, subagent.state.cwd = self.state.session, self.state.cwd
        subagent.state.folder, subagent.recorder.timestamp = self.state.folder, record.get("timestamp")
        for step in subagent.steps(record):
            step.delegated = True
            if isinstance(step, Edit | Command | ToolUse | Commit):
                step.session = self.state.started_by or step.session
                yield step
            elif not isinstance(step, Work):
                yield step
        subagent.bad_times.clear()

    @cached_property
    def _subagent(self) -> Self:
        """Make a reader with a state of its own, so that a subagent never seems to answer the person."""
        return type(self)(State(), self.history)

    def turn(self, identity: object, role: str, text: str, timestamp: object) -> Iterator[Turn]:
        """Yield the turn, unless the same words were said at the same time before, under another id."""
        if (said := clean(text)) and (at := times.from_file(timestamp)):
            stamp, mark = times.stamp(at), digest(role, at, said)
            if self._latest_before and stamp <= self._latest_before:
                self.history.look_back()
            if mark in self._said:
                self.last = None
                return
            self._said.add(mark)
            self.state.latest = max(stamp, self.state.latest or stamp)
        yield from super().turn(identity, role, text, timestamp)

    def answers(self, identity: object, given: list[markup.Answer], timestamp: object) -> Iterator[Turn]:
        """Yield the person's answers to the client's question tool, as one turn."""
        for turn in self.turn(identity, "human", "\n\n".join(map(str, given)), timestamp):
            markup.mark_answers(turn, given)
            yield turn

    def taken_back(self, keys: tuple[str, ...]) -> Iterator[Step]:
        if keys:
            yield from self.recorder.record(digest(*keys), TakenBack(keys))

    @staticmethod
    def project_folder(transcript: Path) -> str | None:
        """Return the folder that the session ran in, for a transcript that does not say."""
        return None

    @staticmethod
    def subagent_transcripts(transcript: Path, session: str) -> Iterator[Path]:
        """Yield the transcripts of the session's subagents, which no hook names. Raises OSError or ValueError."""
        if session == Path(session).name != "..":
            yield from (transcript.parent / session).rglob("*.jsonl")


def hook_context(identity: object, content: object, timestamp: object) -> Iterator[HookContext]:
    """Yield the parts of a message's content that our hook wrote."""
    for place, part in enumerate(as_parts(content)):
        if FRAME in (text := as_text(part.get("text"))):
            yield HookContext(digest(identity, place), timestamp, text)
