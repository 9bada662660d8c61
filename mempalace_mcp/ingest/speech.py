"""Makes the record's message of a transcript's turn."""

from datetime import datetime

from mempalace_mcp.derive import cutting
from mempalace_mcp.derive.speech import forms
from mempalace_mcp.readers.turns import Step, Turn, clean, digest
from mempalace_mcp.text import opener, times
from mempalace_mcp.text.message import Message


def key_of(turn: Turn) -> str:
    """Give each showing of a plan a key: it is put to the person, approved, and perhaps carried into a new session."""
    return f"{turn.key}.{digest(turn.at, turn.approved)[:6]}" if turn.form == forms.PLAN else turn.key


def time_of(turn: Step, undated: datetime | None) -> str:
    """Return when it was said, which is never later than now. `undated` dates a turn that has no time."""
    now = times.now()
    return times.stamp(min(turn.at or undated or now, now))


def message_of(turn: Turn, undated: datetime | None = None) -> Message:
    """Return the turn without its secrets, and with its long pastes shortened."""
    whole = Message(
        key=key_of(turn),
        role=turn.role,
        text=turn.written if clean(turn.written) == turn.text else turn.text,
        at=time_of(turn, undated),
        form=forms.RELAYED if turn.role == "human" and opener.session_in(turn.text) else turn.form,
        final=turn.final,
        answers_question=turn.answers_question,
        author=turn.author,
        approved=turn.approved,
        scripted=turn.scripted,
        alone=turn.alone,
        pasted=turn.pasted,
        answered=tuple(span for pair in turn.answered for span in pair),
        own_answers=turn.own_answers,
    ).redacted()  # Before it is cut: half of a key block or of a private span would not be recognised.
    shorter = cutting.shortened(whole)
    return shorter.redacted() if shorter.excerpts else whole
