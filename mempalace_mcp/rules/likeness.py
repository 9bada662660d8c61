"""Tells which rules and which typed messages say much the same as a rule."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mempalace_mcp.derive import lexicon
from mempalace_mcp.derive.claims import choices, numeric
from mempalace_mcp.errors import ModelUnavailable
from mempalace_mcp.rules import evidence
from mempalace_mcp.rules.results import Related
from mempalace_mcp.rules.typed import Typed
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.rules import Rule
from mempalace_mcp.text import words
from mempalace_mcp.vectors import packing
from mempalace_mcp.vectors.protocol import Vectors

# Cosines: of two rules that say the same, of two on one matter, and of a rule and a message that says it again.
_SAME, _CLOSE, _SAID_AGAIN = 0.8, 0.6, 0.7
# A less close message counts if it also has two in three of the rule's own words, which "merge the PR" has not.
_SAID_IN_ITS_WORDS = 0.55
_COMMON = frozenset(map(words.stem, lexicon.ROUTINE | lexicon.VAGUE | {"every"}))
# Each rule that is compared has to be embedded, so only those that share the most words are.
_MOST_RELATED, _MOST_COMPARED = 3, 40
_NEGATIONS = frozenset(("no", "not", "never", "t", "dont", "avoid", "stop", "without"))
_STORED = (
    "SELECT v.vector FROM occurrences o CROSS JOIN passages p ON p.drawer = o.drawer CROSS JOIN vectors v"
    " ON v.passage = p.id WHERE o.source_key > ?1 || ':' AND o.source_key < ?1 || '::' AND o.form = '' AND NOT o.undone"
)


class Likeness:
    """Compares by meaning, and by words alone where there is no model."""

    def __init__(self, vectors: Vectors) -> None:
        self._vectors: Vectors | None = vectors
        self._vector = cache(self._embed)

    def related(self, rule: Rule, others: Sequence[Rule]) -> list[Related]:
        likeliest = sorted(others, key=lambda one: -_shared(rule.text, one.text))[:_MOST_COMPARED]
        found = ((self._closeness(rule.text, one.text), one) for one in likeliest if one.id != rule.supersedes)
        ranked = sorted(found, key=lambda pair: -pair[0])
        named = (Related(one.id, _relation(rule, one, close), one.text) for close, one in ranked)
        return [one for one in named if one.relation][:_MOST_RELATED]

    def saying(self, db: Connection, some: Sequence[Rule], said: Sequence[Typed]) -> Iterator[list[Typed]]:
        """Yield, for each rule, the messages that say it or its quotation."""
        stored = [(n, row[0]) for n, one in enumerate(said) for row in db.execute(_STORED, [one.key])]
        matrix = packing.unpack([blob for _, blob in stored]) if stored else None
        whole = [evidence.folded(one.text) for one in said]
        for rule in some:
            texts = [rule.text, *filter(None, [rule.quote])]
            close = {n for text in map(evidence.folded, texts) for n, one in enumerate(whole) if text.strip(".") in one}
            for vector in map(self._vector, texts) if matrix is not None else ():
                if matrix is not None and len(vector) == matrix.shape[1]:
                    cosines, own = matrix @ vector, words.stems(rule.text) - _COMMON
                    for n in np.flatnonzero(cosines >= _SAID_IN_ITS_WORDS):
                        shared = len(own & words.stems(said[stored[n][0]].text))
                        close |= (
                            {stored[n][0]} if cosines[n] >= _SAID_AGAIN or shared * 3 >= len(own) * 2 > 0 else set()
                        )
            yield [said[n] for n in sorted(close)]

    def _closeness(self, one: str, other: str) -> float:
        ours, theirs = self._vector(one), self._vector(other)
        return max(_shared(one, other), float(ours @ theirs) if len(ours) == len(theirs) else 0)

    def _embed(self, text: str) -> NDArray[np.float32]:
        try:
            return np.array(self._vectors.vector(text) if self._vectors else [], dtype=np.float32)
        except ModelUnavailable:
            self._vectors = None  # Each try at loading it takes a while.
            return np.zeros(0, dtype=np.float32)


def _shared(one: str, other: str) -> float:
    ours, theirs = words.stems(one), words.stems(other)
    return len(ours & theirs) / (len(ours | theirs) or 1)


def _relation(rule: Rule, other: Rule, closeness: float) -> str:
    """Name how two rules stand. Only the plainest cases are decided, and the reader judges those that resemble."""
    if evidence.folded(rule.text) == evidence.folded(other.text):
        return "repeats"
    if _differ_in_value(rule.text, other.text):
        return "contradicts"
    ours, theirs = ({*words.words(one.text)} & _NEGATIONS for one in (rule, other))
    about, also = (words.stems(one.text) - {*map(words.stem, (*_NEGATIONS, "always", "don"))} for one in (rule, other))
    if bool(ours) != bool(theirs) and about and also and (about <= also or also <= about) and closeness >= _CLOSE:
        # "Use pnpm" and "Use pnpm, not npm" agree, so the word that denies must come before what they share.
        denial = words.words((rule if ours else other).text)
        first = next(n for n, word in enumerate(denial) if word in _NEGATIONS)
        return "repeats" if about & also <= {*map(words.stem, denial[:first])} else "contradicts"
    if closeness >= _SAME and bool(ours) == bool(theirs) and (about <= also or also <= about):
        return "repeats"
    return "resembles" if closeness >= _CLOSE or (rule.on_error and rule.on_error == other.on_error) else ""


def _differ_in_value(one: str, other: str) -> bool:
    values = {claim.key: claim.value for claim in numeric.find(one).claims}
    if any(values.get(claim.key, claim.value) != claim.value for claim in numeric.find(other).claims):
        return True
    newer, older = choices.read(one), choices.read(other)
    return bool(newer and older and (choices.revises(newer, older) or choices.revises(older, newer)))
