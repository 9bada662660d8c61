"""Holds what the record of work answers with. Field names are the keys of the tools' replies and of `--json`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Commit:
    """Names a commit. `link` is "made" if the session made it, and "later" if the person did, from its edits.

    `why` also tells of looser ties: see work/attribution.py.
    """

    hash: str
    subject: str
    link: str


@dataclass(frozen=True)
class Failure:
    """Holds a command that failed. `resolved` says that it went on to succeed, or that another did in its place."""

    command: str
    error: str
    resolved: bool


@dataclass(frozen=True)
class Session:
    """Sums up one session. `open` lists its unfinished to-dos. The fields from `requests` on are a handoff's."""

    session_id: str
    client: str | None
    branch: str | None
    date: str
    title: str
    outcome: str
    commits: tuple[Commit, ...]
    files: tuple[str, ...]
    open: tuple[str, ...]
    wing: str | None = None
    running: bool = False
    more_files: int = 0
    more_commits: int = 0
    requests: tuple[str, ...] = ()
    plan: str | None = None
    summary: str | None = None
    failures: tuple[Failure, ...] = ()
    last_answer: str | None = None
    resume: str | None = None


@dataclass(frozen=True)
class Aside:
    """Holds words that the person did not type, and says how many of the requests came before them.

    `kind` is answer or question for the agent's, and otherwise pasted, relayed or scripted.
    """

    after: int
    kind: str
    text: str


@dataclass(frozen=True)
class Handoff(Session):
    """Holds all that another agent needs to carry a session on. `rest` is set if anything had to be cut."""

    # Nobody typed in the session, so its requests are prompts from a command line or a script.
    scripted: bool = False
    asides: tuple[Aside, ...] = ()
    plan_approved: bool = False
    steps_left: tuple[str, ...] = ()
    done: tuple[str, ...] = ()
    stopped: tuple[str, ...] = ()
    # The last request has no final answer, and `last_steps` has what the agent said and did after it.
    cut_off: bool = False
    last_steps: tuple[str, ...] = ()
    # Where it worked, and what git says of that tree now.
    folder: str | None = None
    checked_out: str | None = None
    uncommitted: tuple[str, ...] = ()
    # The sessions that led up to it through `continue` or a plan, oldest first. The handoff covers them too.
    continues: tuple[str, ...] = ()
    rest: str | None = None


@dataclass(frozen=True)
class Sessions:
    """Holds a page of sessions. `more` counts those after it, and `next_offset` is where they start."""

    sessions: tuple[Session, ...]
    note: str | None = None
    more: int = 0
    next_offset: int | None = None


@dataclass(frozen=True)
class Landed:
    """Holds commits of one branch, oldest first. `merge` is the commit that brought them into the trunk."""

    branch: str | None
    date: str
    commits: tuple[Commit, ...]
    merge: Commit | None = None
    wing: str | None = None


@dataclass(frozen=True)
class Open:
    """Names a session whose work is still unfinished. `left` says in what ways."""

    branch: str | None
    session_id: str
    title: str
    left: tuple[str, ...]
    wing: str | None = None


@dataclass(frozen=True)
class Decided:
    branch: str | None
    id: str
    date: str
    text: str
    wing: str | None = None


@dataclass(frozen=True)
class Digest:
    since: str
    merged: tuple[Landed, ...]
    committed: tuple[Landed, ...]
    abandoned: tuple[Landed, ...]
    open: tuple[Open, ...]
    decisions: tuple[Decided, ...]
    note: str | None = None


@dataclass(frozen=True)
class Reason:
    """Quotes a passage. `id` is its drawer's, and `kind` is plan, request, decision, answer or commit."""

    id: str
    kind: str
    text: str


@dataclass(frozen=True)
class Origin:
    """Names a session behind a target, with those of its commits that bear on it."""

    session_id: str
    date: str
    title: str
    commits: tuple[Commit, ...]
    reasons: tuple[Reason, ...]
    wing: str | None = None


@dataclass(frozen=True)
class Pitfall:
    """Holds an error that sessions have met, and any fix: `fix` in words and `worked` alone, or both empty."""

    id: str
    command: str
    error: str
    fix: str
    worked: str
    sessions: int
    date: str
    session_id: str
    wing: str | None = None


@dataclass(frozen=True)
class Why:
    """Lists the sessions behind a target, the likeliest first. `more` counts those that are left out."""

    sessions: tuple[Origin, ...]
    more: int = 0
    note: str | None = None


@dataclass(frozen=True)
class RecurringError:
    """Counts the sessions that met an error, those that were warned of it, and those that met it after that."""

    id: str
    wing: str
    error: str
    sessions: int
    date: str
    has_fix: bool
    warned: int
    came_back: int


@dataclass(frozen=True)
class Pinned:
    """Reports a pin or a dismissal. `state` is pinned, dismissed or neither. `note` says what no longer fits."""

    success: bool
    id: str
    state: str
    note: str | None = None


@dataclass(frozen=True)
class Marked:
    """Names something that the user pinned or dismissed. `kind` is drawer, session, pitfall or commands."""

    id: str
    state: str
    kind: str
    text: str


@dataclass(frozen=True)
class Spoken:
    """Holds one message. `role` is user or assistant, and `form` is empty for ordinary speech.

    A `partial` one may lack words: only its passages were stored, and its transcript has not been read since.
    """

    role: str
    text: str
    at: str
    form: str = ""
    author: str | None = None
    partial: bool = False


@dataclass(frozen=True)
class Conversation:
    session_id: str
    wing: str
    client: str | None
    title: str
    messages: tuple[Spoken, ...]
