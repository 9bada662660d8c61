"""Define the steps that a reader yields, and what all readers share."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar

from mempalace_mcp.readers.work import TakenBack, Work
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.passages import Span

Record = dict[str, Any]

# The forms of a turn that is not ordinary speech.
# The assistant's plan. Its key depends on its text alone, and it comes again once it is approved.
PLAN = "plan"
# The assistant's summary of the session so far, written at a compaction.
SUMMARY = "summary"
# It came in the human's place, but nobody typed it here. It is searchable, and never a rule.
RELAYED = "relayed"

MAX_FOLDERS = 20

_MAX_NAME = 4096
_REMEMBERED = 64
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


@dataclass
class Turn:
    """Holds one message from the human or the agent. `key` names it in any copy of its transcript."""

    key: str
    role: str
    text: str
    at: datetime | None
    session: str | None
    cwd: str | None
    # False for what the agent says on its way to a tool call.
    final: bool = True
    answers_question: bool = False
    # Who it was, where more than one person speaks.
    author: str | None = None
    # True of every step of a subagent's. Its "human" is the agent that started it.
    delegated: bool = False
    form: str = ""
    approved: bool = False
    # It was passed on a command line or through an SDK, so what it demands holds for that run alone.
    scripted: bool = False
    # It is its session's only prompt so far, and the client does not say whether a script sent it.
    alone: bool = False
    # The parts of `text` that the client marks as pasted or attached.
    pasted: tuple[Span, ...] = ()
    # For an answer given through the client's question tool: what the agent asked, one question to a line.
    question: str = ""
    # Where each of those questions, and the answer to it, stands in `text`.
    answered: tuple[tuple[Span, Span], ...] = ()
    own_answers: tuple[Span, ...] = ()
    # The message with its own line ends and outer white space. `clean` makes `text` of it.
    written: str = ""

    @property
    def is_dialogue(self) -> bool:
        """Say whether it is part of the back and forth, as a plan or a summary is not."""
        return self.form not in (PLAN, SUMMARY)

    def reword(self, text: str, written: str) -> None:
        """Change the text, and with it the form in which it was written. The key stays as it is."""
        self.text, self.written = text, written if clean(written) == text else text.replace("\r\n", "\r\r\n")


@dataclass
class _ToolStep:
    """Holds what the steps other than speech share. Most are dropped unread, so they are parsed only on demand."""

    key: str
    timestamp: object
    delegated: bool = field(default=False, kw_only=True)

    @property
    def at(self) -> datetime | None:
        return times.from_file(self.timestamp)


@dataclass
class ToolCall(_ToolStep):
    """Says that the agent called a tool. A client may write a call or a result again, under the same `key`."""

    tool: str
    arguments: Record


@dataclass
class ToolResult(_ToolStep):
    """Holds what the call with the same `key` returned. That call may have come in an earlier reading."""

    # As the client wrapped it.
    content: object

    @property
    def text(self) -> str:
        return _all_text(self.content)


@dataclass
class HookContext(_ToolStep):
    """Holds text that our hook added to the agent's context."""

    text: str


Step = Turn | ToolCall | ToolResult | HookContext | Work


@dataclass
class State:
    """Holds all that a reader carries from one record to the next. It is saved, so it holds no speech."""

    session: str | None = None
    cwd: str | None = None
    parent: str | None = None
    time: str | None = None
    delegated: bool = False
    asked: bool = False
    mode: str = ""
    # The client says that a script started the session.
    scripted: bool = False
    # The session has a private span. Only a reading from the start knows its text, which is never saved.
    private: bool = False
    # How often the person has spoken, counted only for a client that does not say so.
    prompts: int = 0
    seen: list[str] = field(default_factory=list)
    # The latest git branch.
    branch: str | None = None
    # The repository's address and the commit that was checked out, where the client records them.
    remote: str | None = None
    commit: str | None = None
    # The distinct working folders, in the order in which they were first seen.
    folders: list[str] = field(default_factory=list)
    # The latest of them.
    folder: str | None = None
    # The first few folders in which it edited a file. An agent often edits without going there.
    edited_in: list[str] = field(default_factory=list)
    # For a subagent's transcript, the session that started it.
    started_by: str | None = None
    # The latest time of any turn. A turn that is no later may be a repeat.
    latest: str | None = None
    # Digests of the last few records since the last prompt. A record that hangs from one of them is no rewind.
    # For a client that erases what is rewound, the keys of the last steps.
    recent: list[str] = field(default_factory=list)

    def note_folder(self, folder: object) -> None:
        if isinstance(folder, str) and 0 < len(folder) <= _MAX_NAME and folder != self.folder:
            self.folder = validate.storable(folder)
            if self.folder not in self.folders and len(self.folders) < MAX_FOLDERS:
                self.folders.append(self.folder)

    def note_edit(self, path: str) -> None:
        folder = validate.storable(path.rpartition("/")[0])
        if 0 < len(folder) <= _MAX_NAME and folder not in self.edited_in and len(self.edited_in) < MAX_FOLDERS:
            self.edited_in.append(folder)

    @property
    def worked_in(self) -> list[str]:
        return [*self.folders, *self.edited_in]

    def note_branch(self, branch: object) -> None:
        if isinstance(branch, str) and 0 < len(branch) <= _MAX_NAME and branch not in ("HEAD", self.branch):
            self.branch = validate.storable(branch)


class Reader:
    client: ClassVar[str]

    def __init__(self, state: State) -> None:
        self.state = state
        self.last: Turn | None = None
        self.bad_times: list[object] = []

    @staticmethod
    def recognises(record: Record) -> bool:
        raise NotImplementedError

    def read(self, record: Record) -> Iterator[Step]:
        raise NotImplementedError

    def turn(self, identity: object, role: str, text: str, timestamp: object) -> Iterator[Turn]:
        """Yield the turn, unless it has no speech. With no identity, the time and the text stand in."""
        written, text = validate.storable(text), clean(text)
        self.note_time(timestamp)
        if text:
            key = self.key(identity, role, text)
            when = times.moment(self.state.time) if self.state.time else None
            self.last = Turn(key, role, text, when, self.state.session, self.state.cwd, written=written)
            self.last.answers_question = self.state.asked
            self.state.asked = role == "human" and "?" in text
            yield self.last

    def key(self, identity: object, role: str, text: str) -> str:
        return digest(self.client, identity or self.state.time or self.state.session, role, text)

    def note_time(self, timestamp: object) -> None:
        if at := times.from_file(timestamp):
            self.state.time = times.stamp(at)
        elif timestamp:
            self.bad_times.append(timestamp)

    def edited_away(self, keys: list[str]) -> Iterator[TakenBack]:
        """Yield the step that takes back the turns of a chat's abandoned branches, if there are any."""
        if keys:
            at = times.from_file(self.state.time)
            yield TakenBack(tuple(keys), key=digest(self.client, *keys), at=at, session=self.state.session)

    def tool_called(self) -> None:
        if self.last and self.last.role == "assistant":
            self.last.final = False

    def note(self, mark: str, keep: int = _REMEMBERED) -> None:
        self.state.seen = [*self.state.seen[1 - keep :], mark]


def is_withdrawn(step: Step) -> bool:
    """Say whether a reader has since emptied the step, because a later record replaced it."""
    return not step.text if isinstance(step, Turn) else isinstance(step, Work) and not step.key


def clean(text: str) -> str:
    """Return the text as a turn holds it."""
    return validate.storable(text).replace("\r\n", "\n").strip()


def joined(parts: Iterable[str]) -> str:
    """Join the parts of one message with blank lines. Only the white space at the message's two ends is kept."""
    said = [part for part in parts if part.strip()]
    if len(said) > 1:
        said = [said[0].rstrip(), *(part.strip() for part in said[1:-1]), said[-1].lstrip()]
    return "\n\n".join(said)


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode("utf-8", "replace")).hexdigest()[:20]


def one_line(path: str) -> str:
    """Return the path without control characters, fit to be stored as a source file."""
    return _CONTROL.sub(" ", validate.storable(path))


def as_dict(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def from_json(text: object) -> object:
    """Return the value that a string of JSON holds, or None if it is anything else."""
    try:
        return json.loads(as_text(text))
    except (ValueError, RecursionError):
        return None


def as_parts(content: object) -> list[Record]:
    """Return a message's content as a list of parts. It may be a string, one part or a list."""
    parts = content if isinstance(content, list) else [content]
    return [{"type": "text", "text": part} if isinstance(part, str) else as_dict(part) for part in parts]


def _all_text(value: object, depth: int = 8) -> str:
    if isinstance(value, dict | list) and depth:
        inner = value.values() if isinstance(value, dict) else value
        return "\n".join(filter(None, (_all_text(item, depth - 1) for item in inner)))
    return as_text(value)


def without_tags(text: str, names: str) -> str:
    """Remove the elements whose names match the pattern, with their contents."""
    opening = re.compile(rf"(?<!`)<({names})(?: [^<>]{{0,300}})?>")
    kept, position = [], 0
    unclosed: set[str] = set()
    for tag in opening.finditer(text):
        if tag.start() < position or tag[1] in unclosed:
            continue
        end = text.find(f"</{tag[1]}>", tag.end())
        if end >= 0:
            kept.append(text[position : tag.start()])
            position = end + len(tag[1]) + 3
        elif not text[position : tag.start()].strip():
            return "".join(kept)
        else:
            unclosed.add(tag[1])
    return "".join(kept) + text[position:]
