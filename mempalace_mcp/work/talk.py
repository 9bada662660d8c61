"""Puts a session's stored passages together again as messages and exchanges."""

from dataclasses import dataclass, field
from functools import cached_property

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.store import messages
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each, visible
from mempalace_mcp.text import stitching


@dataclass
class Message:
    """Holds those passages of one turn that have the same form, and are not hidden."""

    key: str
    by_person: bool
    form: str
    at: str
    # Each passage's drawer, by number, with where it started in the turn.
    passages: list[tuple[int, int]] = field(default_factory=list)
    is_approved: bool = False


@dataclass
class Exchange:
    """Holds a person's request and the agent's turns up to its final answer. A session may open with no request."""

    request: Message | None
    turns: list[Message] = field(default_factory=list)


class Talk:
    """Reads what was said in one session. Text is loaded only for the messages that are asked for."""

    def __init__(self, db: Connection, session: int) -> None:
        self._db, self._session = db, session
        self._texts: dict[tuple[str, str], str] = {}

    @cached_property
    def messages(self) -> list[Message]:
        found: dict[tuple[str, str], Message] = {}
        for source_key, drawer, origin, form, at in self._db.execute(
            "SELECT o.source_key, o.drawer, o.origin, o.form, o.recorded_at FROM standing o"
            f" CROSS JOIN drawers d ON d.n = o.drawer WHERE o.session = ? AND {visible()}"
            " AND o.kind IN ('conversation', 'extracted') ORDER BY o.recorded_at, o.position",
            [self._session],
        ):
            key, _, place = source_key.rpartition(":")
            if place == forms.APPROVAL and form != forms.PLAN:
                continue  # It repeats a proposal that is there already.
            message = found.get((key, form)) or found.setdefault((key, form), Message(key, origin == "human", form, at))
            message.passages.append((int(place) if place.isdecimal() else 0, drawer))
            message.is_approved |= place == forms.APPROVAL
        return list(found.values())

    @cached_property
    def exchanges(self) -> list[Exchange]:
        found: list[Exchange] = []
        for message in self.messages:
            if message.by_person and message.form == ("" if self.was_typed else forms.RELAYED):
                found.append(Exchange(message))
            elif not message.by_person and not message.form:
                found = found or [Exchange(None)]
                found[-1].turns.append(message)
        return found

    @cached_property
    def was_typed(self) -> bool:
        """Say whether a person typed anything. If not, its requests are what a program sent, as `claude -p` does."""
        return any(one.by_person and not one.form for one in self.messages)

    @property
    def requests(self) -> list[Message]:
        return [one.request for one in self.exchanges if one.request]

    def of_form(self, form: str) -> list[Message]:
        return [one for one in self.messages if one.form == form]

    def text(self, message: Message) -> str:
        if (known := self._texts.get((message.key, message.form))) is not None:
            return known
        wanted = "SELECT drawer, text FROM texts WHERE drawer IN (SELECT value FROM json_each(?))"
        texts = dict(self._db.execute(wanted, [each(drawer for _, drawer in message.passages)]).fetchall())
        pieces = [stitching.Piece(start, texts[drawer]) for start, drawer in sorted(message.passages)]
        joints = stitching.stitch(pieces, messages.text_of(self._db, message.key) if pieces[1:] else "")
        whole = "".join(joint + piece.text for piece, (joint, _) in zip(pieces, joints, strict=True))
        self._texts[message.key, message.form] = whole
        return whole

    def whole_text(self, message: Message) -> str:
        """Return a message with its filler and echoes too, unless a part of it is hidden."""
        return messages.text_if_visible(self._db, message.key) or self.text(message)

    def drawer_id(self, message: Message) -> str:
        return str(self._db.execute("SELECT id FROM drawers WHERE n = ?", [min(message.passages)[1]]).fetchone()[0])
