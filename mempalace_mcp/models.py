"""Holds what the library returns. Field names are the keys of the tools' replies and of `--json`."""

from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from typing import Any

from mempalace_mcp.work_models import Pitfall, Session


def plain(value: object) -> Any:
    """Return a result as JSON data. A field with a default is left out while it has nothing else to say."""
    if is_dataclass(value):
        pairs = ((spec, getattr(value, spec.name)) for spec in fields(value))
        return {spec.name: plain(item) for spec, item in pairs if spec.default is MISSING or item != spec.default}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


@dataclass(frozen=True)
class Glimpse:
    """Enough of a drawer to decide whether to fetch it."""

    id: str
    text: str
    date: str
    wing: str | None = None
    room: str | None = None
    origin: str | None = None
    trust_status: str = "current"
    similarity: float | None = None
    distance: int | None = None


@dataclass(frozen=True)
class Turn(Glimpse):
    """Holds a message of an exchange. A `step` is what the agent said on its way to the final answer."""

    step: bool = False


@dataclass(frozen=True)
class Filed:
    success: bool
    drawer_id: str
    wing: str
    room: str
    reason: str | None = None
    restored: bool = False
    superseded: str | None = None
    redacted: tuple[str, ...] = ()
    novelty: str | None = None
    conflicts: "tuple[Conflict, ...]" = ()
    similar: tuple[Glimpse, ...] = ()
    note: str | None = None


@dataclass(frozen=True)
class Changed:
    """Reports a change to a drawer.

    `hid` and `brought_back` are the other drawers that it affects. `conflict` says what still overrules it.
    """

    success: bool
    drawer_id: str
    trust_status: str
    hid: tuple[str, ...] = ()
    brought_back: tuple[str, ...] = ()
    conflict: str | None = None


@dataclass(frozen=True)
class Undone:
    """Reports a change that was taken back. `event` names the change that is taken back, and `at` is its exact time."""

    drawer_id: str
    event: str
    at: str
    by: str | None
    hid: tuple[str, ...] = ()
    brought_back: tuple[str, ...] = ()


@dataclass(frozen=True)
class Hit:
    id: str
    text: str
    wing: str
    room: str
    date: str
    similarity: float | None
    source: str | None = None
    origin: str | None = None
    trust_status: str = "current"
    confidence: float | None = None
    warning: str | None = None
    conflict: str | None = None
    stale: str | None = None
    more: str | None = None
    session: str | None = None
    # Set unless it is plain speech or a note: "pasted", "plan", "taken back" and so on.
    form: str | None = None
    # The request that a passage from the middle of an answer belongs to.
    question: str | None = None
    # What the agent answered, if the hit is a person's question or a symptom.
    answer: str | None = None
    # What became of its exchange's edits, where that is known: "committed", "merged" or "abandoned".
    work: str | None = None
    # The later commits that bear on it, latest first: the hash, date and subject of each.
    since_then: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recall:
    results: tuple[Hit, ...]
    facts: "tuple[Fact, ...]" = ()
    weak: bool = False
    note: str | None = None
    # For a question such as "what was I doing yesterday".
    sessions: tuple[Session, ...] = ()
    # What got past the error that the query quotes.
    fixes: tuple[Pitfall, ...] = ()


@dataclass(frozen=True)
class Duplicates:
    is_duplicate: bool
    matches: tuple[Glimpse, ...]
    note: str | None = None


@dataclass(frozen=True)
class Happening:
    """Holds one line of a drawer's history."""

    at: str
    event: str
    by: str | None = None
    other: str | None = None
    note: str | None = None


@dataclass(frozen=True)
class Drawer:
    id: str
    # The person's request and the agent's turns up to its final answer, a whole message each.
    exchange: tuple[Turn, ...] = field(default=(), kw_only=True)
    text: str
    wing: str
    room: str
    kind: str
    recorded_at: str
    origin: str
    trust_status: str
    confidence: float
    occurrences: int
    novelty: str
    importance: float
    emotion: str
    recalls: int
    retention: float
    history: tuple[Happening, ...]
    long_term: bool = False
    archived: bool = False
    warning: str | None = None
    conflict: str | None = None
    stale: str | None = None
    added_by: str | None = None
    source_file: str | None = None
    session_id: str | None = None
    superseded_by: str | None = None
    related: tuple[Glimpse, ...] = ()
    neighbours: tuple[Glimpse, ...] = ()
    length: int | None = None
    next_offset: int | None = None
    note: str | None = None
    form: str | None = None


@dataclass(frozen=True)
class Backfilling:
    """Says how many past conversations the worker has filed, and in which run."""

    filed: int
    total: int
    run: str


@dataclass(frozen=True)
class Status:
    total_drawers: int
    wings: dict[str, int]
    rooms: dict[str, int]
    palace_path: str
    current_wing: str
    pending: int
    problems: tuple[str, ...]
    hidden_drawers: int = 0
    backfill: Backfilling | None = None
    # How many transcripts hold something that is not captured yet.
    behind: int = 0


@dataclass(frozen=True)
class Extract:
    room: str
    role: str
    text: str


@dataclass(frozen=True)
class Conflict:
    id: str
    older: str
    newer: str
    term: str
    older_value: str
    newer_value: str
    settled: bool
    wing: str | None = None
    # Where three or more drawers disagree on one thing, their conflicts share this.
    case: str | None = None


@dataclass(frozen=True)
class Trust:
    success: bool
    drawer_id: str
    trust_status: str
    confidence: float
    verifications: int
    challenges: int


@dataclass(frozen=True)
class Contested:
    drawer_id: str
    text: str
    wing: str
    room: str
    date: str
    why: str
    rivals: tuple[str, ...] = ()


@dataclass(frozen=True)
class Resolution:
    success: bool
    winner: str
    loser: str | None
    also_superseded: tuple[str, ...] = ()


@dataclass(frozen=True)
class TrustStats:
    trust_counts: dict[str, int]
    avg_confidence_current: float | None
    conflicts_pending: int


@dataclass(frozen=True)
class Fact:
    subject: str
    predicate: str
    object: str
    valid_from: str | None
    valid_to: str | None
    current: bool
    source_closet: str | None = None
    wing: str | None = None


@dataclass(frozen=True)
class FactAdded:
    success: bool
    triple_id: str
    fact: str
    reason: str | None = None
    still_open: tuple[Fact, ...] = ()
    note: str | None = None


@dataclass(frozen=True)
class FactEnded:
    success: bool
    fact: str
    ended: str
    note: str | None = None


@dataclass(frozen=True)
class FactPage:
    """Holds a page of facts. `count` is of all the facts that match, not of this page."""

    entity: str
    facts: tuple[Fact, ...]
    count: int
    next_offset: int | None = None
    nearest: tuple[str, ...] = ()
    note: str | None = None


@dataclass(frozen=True)
class FactStats:
    entities: int
    triples: int
    current_facts: int
    expired_facts: int
    relationship_types: tuple[str, ...]
    future_facts: int = 0


@dataclass(frozen=True)
class Room:
    room: str
    wings: tuple[str, ...]
    count: int
    hop: int | None = None


@dataclass(frozen=True)
class GraphStats:
    rooms: int
    tunnels: int
    edges: int
    top_tunnels: tuple[Room, ...]


@dataclass(frozen=True)
class DiaryWritten:
    success: bool
    entry_id: str
    timestamp: str
    redacted: tuple[str, ...] = ()


@dataclass(frozen=True)
class DiaryEntry:
    id: str
    date: str
    topic: str
    content: str
    more: str | None = None


@dataclass(frozen=True)
class Diary:
    agent: str
    entries: tuple[DiaryEntry, ...]
    total: int
    note: str | None = None


@dataclass(frozen=True)
class Recorded:
    id: str
    text: str
    room: str
    origin: str | None = None
    warning: str | None = None
    conflict: str | None = None
    more: str | None = None


@dataclass(frozen=True)
class WorkingSet:
    session_id: str | None
    which: str
    drawers: tuple[Recorded, ...]
    count: int
    next_offset: int | None = None


@dataclass(frozen=True)
class RolledUp:
    wing: str
    room: str
    new: int
    total: int
    summary_id: str


@dataclass(frozen=True)
class Consolidated:
    rooms: tuple[RolledUp, ...]
    promoted: tuple[str, ...]
    dry_run: bool = False


@dataclass(frozen=True)
class Archived:
    rule: str
    drawers: tuple[Glimpse, ...]
    batch: str | None = None
    dry_run: bool = False


@dataclass(frozen=True)
class Stats:
    total_drawers: int
    kinds: dict[str, int]
    long_term: int
    archived: int
    recalled: int
    avg_retention: float | None
