"""What the library returns. Field names are the keys of the tools' replies and of `--json`."""

from dataclasses import MISSING, dataclass, fields, is_dataclass
from typing import Any


def plain(value: object) -> Any:
    """As JSON data. A field with a default is left out while it has nothing else to say."""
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
class Filed:
    success: bool
    drawer_id: str
    wing: str
    room: str
    reason: str | None = None
    restored: bool = False
    superseded: str | None = None
    redacted: tuple[str, ...] = ()


@dataclass(frozen=True)
class Changed:
    success: bool
    drawer_id: str
    trust_status: str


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
    more: str | None = None


@dataclass(frozen=True)
class Recall:
    results: tuple[Hit, ...]
    weak: bool = False
    note: str | None = None


@dataclass(frozen=True)
class Duplicates:
    is_duplicate: bool
    matches: tuple[Glimpse, ...]
    note: str | None = None


@dataclass(frozen=True)
class Happening:
    """One line of a drawer's history."""

    at: str
    event: str
    by: str | None = None
    other: str | None = None
    note: str | None = None


@dataclass(frozen=True)
class Drawer:
    id: str
    text: str
    wing: str
    room: str
    kind: str
    recorded_at: str
    origin: str
    trust_status: str
    confidence: float
    occurrences: int
    history: tuple[Happening, ...]
    added_by: str | None = None
    source_file: str | None = None
    session_id: str | None = None
    superseded_by: str | None = None
    related: tuple[Glimpse, ...] = ()
    neighbours: tuple[Glimpse, ...] = ()
    length: int | None = None
    next_offset: int | None = None
    note: str | None = None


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


@dataclass(frozen=True)
class Extract:
    room: str
    role: str
    text: str


@dataclass(frozen=True)
class Mined:
    """`extracted` and `conversation` count the passages filed, and `known` the messages already saved."""

    files: int
    extracted: int
    conversation: int
    known: int
    wings: dict[str, int]
    skipped: dict[str, str]
    failed: dict[str, str]
    dry_run: bool = False
    run: str | None = None
    note: str | None = None
