"""What shows that an assistant used what it recalled."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from mempalace_mcp.metrics import decisions
from mempalace_mcp.metrics.steps import CONTEXT, Call, Step
from mempalace_mcp.sources.turns import Turn
from mempalace_mcp.store import drawers, fulltext
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each
from mempalace_mcp.text.echoes import DRAWER_ID
from mempalace_mcp.text.words import STOPWORDS, stem, words

KINDS = ("id", "fetched", "verified", "wording")
TURNS = 3
# A phrase is this many words in a row, stopwords aside.
_PHRASE = 3
# A phrase or a name that more passages than this hold is common talk in this palace.
_COMMON = 5
_MAX_TEXT = 200_000
_ESCAPE = re.compile(r"\\+[nrt]")
_REPLY = re.compile(rf'"id\\*": ?\\*"{DRAWER_ID.pattern}')

Phrase = tuple[str, ...]


@dataclass(frozen=True)
class Verdict:
    """It is not `settled` until all three turns are in."""

    evidence: tuple[str, ...]
    settled: bool


class Examiner:
    """Of one transcript."""

    def __init__(self, db: Connection, steps: Sequence[Step]) -> None:
        self._db, self._steps = db, steps
        self._stems: dict[int, str] = {}

    def verdict(self, start: int, ids: Sequence[str], query: str, shown: str | None = None) -> Verdict | None:
        """On a recall made just before the step `start`. None if the assistant has done nothing since."""
        end, turns = self._window(start)
        said = {n: step.text for n, step in enumerate(self._steps[start:end], start) if _is_answer(step)}
        calls = [step for step in self._steps[start:end] if isinstance(step, Call) and step.tool != CONTEXT]
        if not said and not calls:
            return None
        found = {
            "id": any(drawer_id in text for drawer_id in ids for text in said.values()),
            "fetched": any(c.is_ours("get_drawer") and c.arguments.get("drawer_id") in ids for c in calls),
            "verified": any(c.is_ours("verify") and c.arguments.get("drawer_id") in ids for c in calls),
            "wording": self._reuses(list(said), self._phrases(ids, shown), query),
        }
        return Verdict(tuple(kind for kind in KINDS if found[kind]), turns == TURNS)

    def _window(self, start: int) -> tuple[int, int]:
        """Where the third turn ends, and how many have. A turn runs through its tool calls, to the reply."""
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

    def _phrases(self, ids: Sequence[str], shown: str | None) -> dict[str, Phrase]:
        """The hits' phrases and names, as they are looked for and as they are written."""
        found: dict[str, Phrase] = {}
        seen = _stemmed(shown or "")
        for drawer in drawers.select(self._db, "d.id IN (SELECT value FROM json_each(?))", [each(ids)]):
            phrases = dict(_phrases_in(drawer.text[:_MAX_TEXT]))
            # Of a long drawer, the assistant saw only a part.
            found |= {wanted: written for wanted, written in phrases.items() if wanted in seen} or phrases
        return found

    def _reuses(self, answers: list[int], phrases: dict[str, Phrase], query: str) -> bool:
        asked = _stemmed(query)
        for number in answers:
            for wanted, written in phrases.items():
                if wanted in self._said(number) and self._is_new(wanted, number, asked) and self._is_rare(written):
                    return True
        return False

    def _is_new(self, wanted: str, answer: int, asked: str) -> bool:
        """Whether the assistant can have had it from nothing but a recall."""
        first = next(n for n in range(answer + 1) if wanted in self._said(n))
        prompt = next((n for n in reversed(range(answer)) if _is_prompt(self._steps[n])), None)
        asked += "" if prompt is None else self._said(prompt)
        return first == answer and not all(f" {word} " in asked for word in wanted.split())

    def _is_rare(self, written: Phrase) -> bool:
        holding = "SELECT count(*) FROM (SELECT 1 FROM passage_index WHERE passage_index MATCH ? LIMIT ?)"
        count = self._db.execute(holding, [f"words: {fulltext.phrase(written)}", _COMMON + 1]).fetchone()[0]
        return bool(count <= _COMMON)

    def _said(self, number: int) -> str:
        if number not in self._stems:
            step = self._steps[number]
            text = step.text if isinstance(step, Turn) else "" if _is_recalled(step) else step.output or ""
            self._stems[number] = _stemmed(text)
        return self._stems[number]


def _is_recalled(call: Call) -> bool:
    """Whether its output came from us. A script that calls our tool prints the reply."""
    return call.tool == CONTEXT or "mempalace_" in call.tool or bool(_REPLY.search((call.output or "")[:2000]))


def _is_answer(step: Step) -> TypeGuard[Turn]:
    return isinstance(step, Turn) and step.role == "assistant"


def _is_prompt(step: Step) -> bool:
    return isinstance(step, Turn) and step.role == "human"


def _stemmed(text: str) -> str:
    return _joined(words(_ESCAPE.sub(" ", text[:_MAX_TEXT])))


def _joined(said: Iterable[str]) -> str:
    return f" {' '.join(stem(word) for word in said if word not in STOPWORDS)} "


def _phrases_in(text: str) -> Iterable[tuple[str, Phrase]]:
    said = words(text)
    places = [place for place, word in enumerate(said) if word not in STOPWORDS]
    runs = [said[first : last + 1] for first, last in zip(places, places[_PHRASE - 1 :], strict=False)]
    names = [words(name) for name in decisions.cited(text)]
    return [(_joined(run), tuple(run)) for run in runs + names if _joined(run).strip()]
