"""Does the part of filing a transcript that needs no palace, and hands it back where it still holds."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import starmap
from typing import NamedTuple

from mempalace_mcp.derive import cutting
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.ingest import speech
from mempalace_mcp.memory import filing
from mempalace_mcp.readers import reading
from mempalace_mcp.readers.turns import Turn
from mempalace_mcp.text.message import Message


class _Guess(NamedTuple):
    """Holds a message's passages as they are if none of the sentences that were `asked` about is an echo."""

    message: Message
    previous: Message | None
    asked: list[tuple[str, Message]]
    passages: list[cutting.Passage]


@dataclass
class Preparation:
    """Holds what was worked out ahead. Whatever it lacks is worked out when it is asked for, so it may be empty."""

    _messages: dict[str, tuple[Turn, Message]] = field(default_factory=dict)
    _guesses: dict[str, _Guess] = field(default_factory=dict)
    _contents: dict[tuple[str, bool], filing.Content] = field(default_factory=dict)

    @staticmethod
    def of(readings: Iterable[reading.Reading]) -> "Preparation":
        made = Preparation()
        for one in readings:
            previous = None
            for turn in filter(None, map(reading.speech, one.steps)):
                made._messages[turn.key] = turn, (message := speech.message_of(turn))
                if previous and (previous.role, turn.role) == ("assistant", "human"):
                    made._add(replace(message, follows=previous.key), previous)
                else:
                    made._add(message, None)
                previous = message if turn.is_dialogue else previous
        return made

    def message_of(self, turn: Turn, undated: datetime) -> Message:
        made = self._messages.get(turn.key)
        return made[1] if made and turn.at and made[0] == turn else speech.message_of(turn, undated)

    def passages_of(self, message: Message, previous: Message | None, is_echo: cutting.IsEcho) -> list[cutting.Passage]:
        guess = self._guesses.get(message.key)
        if guess and (guess.message, guess.previous) == (message, previous) and not any(starmap(is_echo, guess.asked)):
            return guess.passages
        return cutting.passages_of(message, previous, is_echo)

    def content_of(self, passage: cutting.Passage) -> filing.Content | None:
        return self._contents.get((passage.text, passage.is_extracted))

    def _add(self, message: Message, previous: Message | None) -> None:
        asked: list[tuple[str, Message]] = []

        def is_echo(sentence: str, within: Message) -> bool:
            asked.append((sentence, within))
            return False

        found = cutting.passages_of(message, previous, is_echo)
        self._guesses[message.key] = _Guess(message, previous, asked, found)
        for passage in found:
            with suppress(InvalidInput):  # Whoever files it will meet the same, and report it.
                self._contents[passage.text, passage.is_extracted] = filing.content(passage.text, passage.is_extracted)
