"""Takes out of the rules and decisions what release 1.0 filed as a person's words, though they did not type it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from mempalace_mcp.derive.speech import cues, forms
from mempalace_mcp.ingest import speech
from mempalace_mcp.readers.turns import Turn
from mempalace_mcp.store.occurrences import APPROVAL
from mempalace_mcp.text.words import words

# The share of a passage that must be the person's own. Conversation is no rule, so a little is enough there.
_OWN_SHARE = {"extracted": 0.5, "conversation": 0.1}


@dataclass(frozen=True)
class Filed:
    """Holds one stored passage of a message. It `stands` unless its run was undone."""

    source_key: str
    drawer: int
    kind: str
    room: str
    origin: str
    form: str
    at: str
    text: str
    source_file: str | None
    run: str | None
    stands: bool

    @property
    def key(self) -> str:
        return self.source_key.partition(":")[0]

    @property
    def is_persons(self) -> bool:
        """Say whether it counts as the person's: their plain words, or a proposal that they approved."""
        return not self.form and (self.origin == "human" or self.source_key.endswith(f":{APPROVAL}"))


def misattributed(turn: Turn | None, filed: Sequence[Filed]) -> Iterator[tuple[Filed, str]]:
    """Yield a message's passages that the person did not type, each with its form. With no turn, nobody spoke."""
    doubted = [one for one in filed if one.is_persons and one.stands]
    if turn is None or turn.form:
        yield from ((one, forms.RELAYED) for one in doubted)
    elif doubted:
        message = speech.as_message(turn)
        own = [span.of(message.text) for span in message.within or ()]
        own += (one.text for one in speech.passages_of(turn, None) if not one.form)
        for one in doubted:
            if one.origin == "human" and share(one.text, own) < _OWN_SHARE[one.kind]:
                yield one, forms.PASTED if share(one.text, [message.text]) >= 0.5 else forms.RELAYED
            elif turn.scripted and one.room == cues.PREFERENCES:
                yield one, ""  # It is still a request, but a script's words are no standing rule.


def share(passage: str, texts: Sequence[str]) -> float:
    """Return how much of a passage the texts hold. Pairs of words are compared, since redaction and cuts changed."""
    said = words(passage)
    if len(said) < 2:
        return float(any(passage.strip() in text for text in texts))
    held = {pair for text in texts for pair in pairwise(words(text))}
    return sum(pair in held for pair in pairwise(said)) / (len(said) - 1)
