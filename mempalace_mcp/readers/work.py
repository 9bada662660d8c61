"""Define the steps that say what an agent did: edits, commands, other calls, commits, to-dos and titles."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from mempalace_mcp.derive import calls

# The statuses of a `TodoChange`.
PENDING, ACTIVE, DONE, DELETED = "pending", "in_progress", "completed", "deleted"


@dataclass(kw_only=True)
class Work:
    """Holds what the steps of work share. `key` names the step in any copy or fork of its transcript.

    A client may write a record again, so a later reading can yield a key that an earlier one did. A reader
    withdraws a step by emptying its key.
    """

    key: str = ""
    at: datetime | None = None
    # For a subagent's step, the session that started it, where the transcript says so.
    session: str | None = None
    delegated: bool = False


@dataclass
class Edit(Work):
    """Says that a file was written, moved or deleted. The path is absolute wherever the folder is known."""

    path: str


@dataclass
class Command(Work):
    """Says that a shell command was called for. `output` is kept for git, and where it may have failed."""

    text: str
    # Where it started.
    folder: str | None = None
    # The exit code's digits, a word from `derive.calls`, or None if the client stated nothing.
    status: str | None = None
    output: str = ""
    # Where the client says that the session's shell was afterwards.
    left_in: str | None = None

    @property
    def failed(self) -> bool:
        return calls.stated(self.status) == calls.FAILURE


@dataclass
class ToolUse(Work):
    """Says that a tool was called whose work no other step tells of. It holds none of the tool's output."""

    tool: str
    folder: str | None = None
    status: str | None = None
    error: str = ""
    path: str = ""
    pattern: str = ""
    address: str = ""


@dataclass
class Commit(Work):
    """Says that a command made a commit. `sha` is as short as git printed it, and empty if git printed none."""

    sha: str
    subject: str
    # The whole message, with its subject. It is empty where the command line does not hold it.
    message: str = ""
    branch: str | None = None
    # Where git ran, after any `cd` or `-C`. It is None if only the shell could know.
    folder: str | None = field(default=None, kw_only=True)


class Todo(NamedTuple):
    text: str
    done: bool = False
    active: bool = False


@dataclass
class Todos(Work):
    """Holds the whole to-do list as it now stands."""

    items: tuple[Todo, ...]


@dataclass
class TodoChange(Work):
    """Says that one task was added or changed. None leaves that part of it as it was."""

    id: str
    text: str | None = None
    status: str | None = None


@dataclass
class Title(Work):
    """Holds the client's own name for the session."""

    text: str
    # The person chose it, so it outranks one that the client's model wrote, even a later one.
    chosen: bool = field(default=False, kw_only=True)


@dataclass
class Stopped(Work):
    """Says that the model's provider ended a turn, with a usage limit or with some other error."""

    is_limit: bool


@dataclass
class TakenBack(Work):
    """Names the turns and the work of a branch that was rewound. An earlier reading may have yielded them."""

    keys: tuple[str, ...]
