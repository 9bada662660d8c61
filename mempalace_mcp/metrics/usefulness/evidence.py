"""Find what shows that an assistant used what it recalled."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeGuard

from mempalace_mcp.derive.speech.echoes import DRAWER_ID
from mempalace_mcp.metrics import decisions
from mempalace_mcp.readers.timeline import CONTEXT, Call
from mempalace_mcp.readers.turns import Turn
from mempalace_mcp.store import drawers, fulltext
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each
from mempalace_mcp.text.words import STOPWORDS, stem, words

KINDS = ("id", "fetched", "verified", "wording")
TURNS = 3
# A phrase is words in a row, stopwords aside. The shorter kind must hold a word that is new to the session.
_SHORT_PHRASE, _LONG_PHRASE = 3, 4
# A phrase or a name that is in more passages than this is too common to be evidence.
_COMMON = 5
_MAX_TEXT = 200_000
_ESCAPE = re.compile(r"(?<!\\)\\++[nrt]")
# The whole answer is often one of these: "Valkey", or "8443".
_NAME_OR_VALUE = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{3,}\b|\b(?!(?:19|20)\d\d\b)\d{3,}\b")
_REPLY = re.compile(rf'"id\\*": ?\\*"{DRAWER_ID.pattern}')


class Phrase(NamedTuple):
    """Holds a phrase, a name or a value, both as it is looked for and as it is written."""

    stems: str
    written: tuple[str, ...]
    is_short: bool


@dataclass(frozen=True)
class Usefulness:
    """Holds the evidence for one recall. It is not `settled` until all three turns are in."""

    evidence: tuple[str, ...]
    settled: bool


class Examiner:
    """Looks for evidence in one transcript."""

    def __init__(self, db: Connection, steps: Sequence[Turn | Call]) -> None:
        self._db, self._steps = db, steps
        self._said, self._passed = cache(self._stems_said), cache(self._stems_passed)

    def verdict(self, start: int, ids: Sequence[str], query: str, shown: str | None = None) -> Usefulness | None:
        """Judge a recall made just before the step `start`. Return None if the assistant has done nothing since."""
        end, turns = self._window(start)
        said = {n: step.text for n, step in enumerate(self._steps[start:end], start) if _is_answer(step)}
        calls = [step for step in self._steps[start:end] if isinstance(step, Call) and step.tool != CONTEXT]
        if not said and not calls:
            return None
        found = {
            "id": any(drawer_id in text for drawer_id in ids for text in said.values()),
            "fetched": any(c.is_ours("get_drawer") and c.arguments.get("drawer_id") in ids for c in calls),
            "verified": any(c.is_ours("verify") and c.arguments.get("drawer_id") in ids for c in calls),
            "wording": self._reuses(start, list(said), self._phrases(ids, shown), query),
        }
        return Usefulness(tuple(kind for kind in KINDS if found[kind]), turns == TURNS)

    def _window(self, start: int) -> tuple[int, int]:
        """Return where the third turn ends, and how many have. A turn runs through its calls to the reply."""
        turns, working = 0, False
        for number in range(start, len(self._steps)):
            step = self._steps[number]
            if isinstance(step, Call):
                working = working or step.tool != CONTEXT
            elif step.role == "assistant" and not step.final:
                working = True
            else:
                turns, working = turns + (working or step.role == "assistant"), False
                if turns == TURNS:
                    return number + 1, turns
        return len(self._steps), turns

    def _phrases(self, ids: Sequence[str], shown: str | None) -> Iterator[Phrase]:
        seen = _stemmed(shown or "")
        for drawer in drawers.select(self._db, "d.id IN (SELECT value FROM json_each(?))", [each(ids)]):
            phrases = _phrases_in(drawer.text[:_MAX_TEXT])
            # Of a long drawer, the assistant saw only a part.
            yield from [phrase for phrase in phrases if phrase.stems in seen] or phrases

    def _reuses(self, start: int, answers: list[int], phrases: Iterable[Phrase], query: str) -> bool:
        for phrase in phrases:
            answer = next((number for number in answers if phrase.stems in self._said(number)), None)
            if answer is not None and self._is_new(phrase, start, answer, query) and self._is_rare(phrase.written):
                return True
        return False

    def _is_new(self, phrase: Phrase, start: int, answer: int, query: str) -> bool:
        """Say whether the assistant can have had it from nothing but a recall."""
        prompt = next((self._said(n) for n in reversed(range(answer)) if _is_prompt(self._steps[n])), "")
        asked = _stemmed(query) + prompt
        elsewhere = [*map(self._said, range(answer)), *map(self._passed, range(start))]
        unasked = [word for word in map(" {} ".format, phrase.stems.split()) if word not in asked]
        wanted = unasked if phrase.is_short else [phrase.stems]
        return bool(unasked) and any(all(part not in text for text in elsewhere) for part in wanted)

    def _is_rare(self, written: tuple[str, ...]) -> bool:
        holding = "SELECT count(*) FROM (SELECT 1 FROM passage_index WHERE passage_index MATCH ? LIMIT ?)"
        count = self._db.execute(holding, [f"words: {fulltext.phrase(written)}", _COMMON + 1]).fetchone()[0]
        return bool(count <= _COMMON)

    def _stems_said(self, number: int) -> str:
        step = self._steps[number]
        return _stemmed(step.text if isinstance(step, Turn) else "" if _is_recalled(step) else step.output or "")

    def _stems_passed(self, number: int) -> str:
        step = self._steps[number]
        return _stemmed(json.dumps(step.arguments, ensure_ascii=False)) if isinstance(step, Call) else ""


def _is_recalled(call: Call) -> bool:
    """Say whether its output came from us. A script that calls our tool prints the reply."""
    return call.tool == CONTEXT or "mempalace_" in call.tool or bool(_REPLY.search((call.output or "")[:2000]))


def _is_answer(step: Turn | Call) -> TypeGuard[Turn]:
    return isinstance(step, Turn) and step.role == "assistant"


def _is_prompt(step: Turn | Call) -> bool:
    return isinstance(step, Turn) and step.role == "human"


def _stemmed(text: str) -> str:
    return _joined(words(_ESCAPE.sub(" ", text[:_MAX_TEXT])))


def _joined(said: Iterable[str]) -> str:
    return f" {' '.join(stem(word) for word in said if word not in STOPWORDS)} "


def _phrases_in(text: str) -> list[Phrase]:
    said = words(text)
    places = [place for place, word in enumerate(said) if word not in STOPWORDS]
    runs = [(words(name), False) for name in decisions.cited(text) + _NAME_OR_VALUE.findall(text)]
    for length in (_SHORT_PHRASE, _LONG_PHRASE):
        ends = zip(places, places[length - 1 :], strict=False)
        runs += [(said[first : last + 1], length == _SHORT_PHRASE) for first, last in ends]
    return [Phrase(_joined(run), tuple(run), is_short) for run, is_short in runs if _joined(run).strip()]
