"""Works out a drawer's standing, always afresh from its events."""

from collections import Counter
from dataclasses import dataclass

from mempalace_mcp.memory import outdated
from mempalace_mcp.store import drawers, events
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import FIRST_CONFIDENCE
from mempalace_mcp.store.events import Actor, Event, Stored

_VERIFY_GAIN = 0.05
_CHALLENGE_LOSS = 0.1
HIDING = ("supersede", "delete", "archive")
# It cancels the earlier event whose id is its value, and names the same drawers.
UNDO = "undo"
# What a drawer's row keeps of its standing.
_COLUMNS = (
    "trust_status",
    "confidence",
    "challenges",
    "verifications",
    "superseded_by",
    "archived",
    "importance",
    "stated_emotion",
    "long_term",
)


@dataclass
class Standing:
    confidence: float = FIRST_CONFIDENCE
    verifications: int = 0
    challenges: int = 0
    # There are several if two machines each superseded it before they synced.
    supersessions: tuple[Event, ...] = ()
    archived: bool = False
    importance: float | None = None
    stated_emotion: str | None = None
    long_term: bool = False
    deleted: bool = False
    # Its file changed, or its run was undone. Unlike a delete, mining the text again takes that back.
    retired: bool = False
    open_challenges: tuple[Event, ...] = ()
    # Those that were open when it was superseded.
    set_aside: tuple[Event, ...] = ()

    @property
    def superseded_by(self) -> str | None:
        return self.supersessions[-1].other if self.supersessions else None

    @property
    def trust_status(self) -> str:
        if self.deleted or self.archived or self.retired:
            return "historical"
        if self.superseded_by:
            return "superseded"
        return "contested" if self.open_challenges else "current"

    @property
    def rivals(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(challenge.other for challenge in self.open_challenges if challenge.other))

    @property
    def why_contested(self) -> str:
        return "; ".join(dict.fromkeys(challenge.note or "no reason was given" for challenge in self.open_challenges))

    def apply(self, event: Event) -> None:
        match event.kind:
            case "verify":
                self.verifications += 1
                self.confidence = round(min(1.0, self.confidence + _VERIFY_GAIN), 2)
            case "challenge":
                self.challenges += 1
                self.confidence = round(max(0.0, self.confidence - _CHALLENGE_LOSS), 2)
                self.open_challenges += (event,)
            case "uphold":
                self.open_challenges = ()
            case "supersede":
                self.supersessions += (event,)
                self.set_aside, self.open_challenges = self.set_aside + self.open_challenges, ()
            case "delete":
                self.deleted = True
            case "archive":
                self.archived = True
            case "restore":
                # It has a value if a correction is taken back, which leaves its challenges unanswered.
                self.open_challenges += self.set_aside if event.value else ()
                self.set_aside = ()
                self.supersessions, self.deleted, self.archived, self.retired = (), False, False, False
            case "retire" | "reinstate":
                self.retired = event.kind == "retire"
            case "importance":
                self.importance = float(event.value or 0) or None
            case "emotion":
                self.stated_emotion = event.value
            case "promote":
                self.long_term = True


def in_force(db: Connection, drawer_id: str) -> list[Stored]:
    """Return the events that name a drawer, in order, without those that were undone. An undo can be undone too."""
    cancelled: Counter[tuple[str, str | None, str | None]] = Counter()
    kept = []
    for event in reversed(events.about(db, drawer_id)):
        # Release 1.1 named an event by its kind and time, in place of its id.
        names = (event.id, f"{event.kind} {event.at}") if cancelled else ()
        if found := next((key for name in names if cancelled[key := (event.target, event.other, name)]), None):
            cancelled[found] -= 1
            continue
        if event.kind == UNDO:
            cancelled[event.target, event.other, event.value] += 1
        kept.append(event)
    return kept[::-1]


def cancel(db: Connection, actor: Actor, event: Stored) -> None:
    record(db, actor, UNDO, event.target, other=event.other, value=event.id, note=f"of {event.kind}")


def standing(db: Connection, drawer_id: str) -> Standing:
    state = Standing()
    for event in in_force(db, drawer_id):
        if event.target == drawer_id:
            state.apply(event)
        elif event.kind == "supersede":
            # This drawer superseded the target, which ends the target's challenges. They can never hide each other.
            state.open_challenges = tuple(c for c in state.open_challenges if c.other != event.target)
            state.supersessions = tuple(one for one in state.supersessions if one.other != event.target)
    return state


def record(
    db: Connection,
    actor: Actor,
    kind: str,
    target: str,
    *,
    other: str | None = None,
    value: str | None = None,
    note: str | None = None,
) -> Standing:
    """Append an event, and bring the columns of the drawers that it names up to date."""
    events.append(db, actor, kind, target, other=other, value=value, note=note)
    if other:
        refresh(db, other)
    return refresh(db, target)


def hidden_at(db: Connection, drawer_id: str) -> str:
    history = events.about(db, drawer_id)
    return max((e.at for e in history if e.target == drawer_id and e.kind in (*HIDING, UNDO)), default="")


def refresh(db: Connection, drawer_id: str) -> Standing:
    state = standing(db, drawer_id)
    drawers.change(db, drawer_id, **{column: getattr(state, column) for column in _COLUMNS})
    outdated.refresh(db, drawer_id)
    return state


def catch_up(db: Connection) -> None:
    """Apply the undos that arrived while this palace was on release 1.0, which only passed them on."""
    undone = db.execute("SELECT target, other FROM events WHERE kind = ?", [UNDO]).fetchall()
    for drawer_id in {end for ends in undone for end in ends if end}:
        refresh(db, drawer_id)
