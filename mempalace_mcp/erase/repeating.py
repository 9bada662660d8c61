"""Finds the actions that repeat a purged text, so that they do not outlive it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from mempalace_mcp.ingest.screening import lines_of
from mempalace_mcp.store import actions
from mempalace_mcp.store.actions import Action
from mempalace_mcp.text.words import words

# A model wrote these from what was said, so they may repeat it in any session.
RETOLD = (actions.TITLE, actions.TODOS, actions.COMMIT)
TYPED = actions.CALLS
_FEWEST_WORDS, _FEWEST_CHARACTERS, _RUN = 3, 12, 8


@dataclass
class Purged:
    """Holds the words of a text that is being purged. `subject` is set for the start of a commit's message."""

    text: str
    subject: str = ""
    _words: list[str] = field(init=False)
    _joined: str = field(init=False)
    _runs: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self._words = words(self.text)
        self._joined, self._runs = _joined(self._words), set(_runs(self._words))

    def repeated_in(self, action: Action) -> list[str]:
        """Return the action's lines that hold the text, share a long run of words with it, or are a part of it."""
        return [line for line in lines_of(action) if self._is_in(line, action.kind in RETOLD)]

    def is_in(self, text: str) -> bool:
        """Say whether a text holds this one, or shares a long run of words with it."""
        return self._is_in(text, is_retold=True)

    def _is_in(self, line: str, is_retold: bool) -> bool:
        said = words(line)
        joined = _joined(said)
        if self.subject and (line == self.subject or ("commit" in said and self.subject in line)):
            return True
        if self._words and len(self.text.strip()) >= _FEWEST_CHARACTERS and self._joined in joined:
            return True
        is_part = len(said) >= _FEWEST_WORDS and joined in self._joined
        return is_retold and (is_part or not self._runs.isdisjoint(_runs(said)))


def _joined(said: Iterable[str]) -> str:
    return f" {' '.join(said)} "


def _runs(said: Sequence[str]) -> Iterator[str]:
    return (" ".join(said[at : at + _RUN]) for at in range(len(said) - _RUN + 1))
