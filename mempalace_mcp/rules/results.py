"""Holds the results of `Palace.rules`."""

from dataclasses import dataclass

from mempalace_mcp.text.display import counted


@dataclass(frozen=True)
class Evidence:
    """Holds the person's words or the error behind a rule. `sessions` had said or met the like when it was made."""

    quote: str | None
    session_id: str | None
    date: str
    sessions: int


@dataclass(frozen=True)
class Counts:
    """Counts what a rule has done on this machine, and in how many sessions its cause has come back since."""

    delivered: int
    held: int
    blocked: int
    # After these holds the agent did something about the rule, and after those it only repeated the call.
    changed_course: int
    went_ahead: int
    said_again: int
    error_again: int


@dataclass(frozen=True)
class Replay:
    """Says what a rule would have done in the stored sessions. `calls` were held, or were answered with the rule."""

    summary: str
    calls: int
    sessions: int
    of_sessions: int
    # The calls that matched and were let through, because the agent had done what the rule asks.
    satisfied: int = 0
    examples: tuple[str, ...] = ()


@dataclass(frozen=True)
class Related:
    """Names another rule that a new one "repeats", "contradicts" or "resembles"."""

    id: str
    relation: str
    text: str


@dataclass(frozen=True)
class Rule:
    """Describes a rule. `state` is active, proposed or removed, and `verdict` is working, noisy or failing."""

    id: str
    text: str
    state: str
    strength: str
    wing: str
    everywhere: bool
    date: str
    when: str = ""
    before_command: str | None = None
    unless_ran: str | None = None
    unless_edited: str | None = None
    after_command: str | None = None
    path: str | None = None
    on_error: str | None = None
    evidence: Evidence | None = None
    supersedes: str | None = None
    # The text of the rule in force that accepting this one would end.
    would_replace: str | None = None
    superseded_by: str | None = None
    added_by: str | None = None
    counts: Counts | None = None
    verdict: str | None = None

    @property
    def record(self) -> str:
        """Return its verdict and its counts in words."""
        if not (did := self.counts):
            return ""
        facts = [f"Given {counted(did.delivered, 'time')}." if did.delivered else "Not given yet."]
        facts += [f"Blocked {counted(did.blocked, 'call')}."] * bool(did.blocked)
        after = f": the agent changed course after {did.changed_course}, and went ahead after {did.went_ahead}"
        facts += [f"Held {counted(did.held, 'call')}{after * bool(self.before_command)}."] * bool(did.held)
        facts += [f"You said the like again in {counted(did.said_again, 'session')}."] * bool(did.said_again)
        facts += [f"The error came again in {counted(did.error_again, 'session')}."] * bool(did.error_again)
        return " ".join([f"{self.verdict.capitalize()}.", *facts] if self.verdict else facts)


@dataclass(frozen=True)
class Added:
    """Holds the outcome of adding a rule. A dry run has no `rule_id`."""

    rule_id: str | None
    state: str
    replay: Replay
    related: tuple[Related, ...] = ()
    duplicate: bool = False
    dry_run: bool = False
    note: str | None = None
