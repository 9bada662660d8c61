"""Finds the commits whose messages hold a query's words. It reads only the index until it has chosen."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from mempalace_mcp.commits import table
from mempalace_mcp.commits.table import Commit
from mempalace_mcp.store import fulltext
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.fulltext import COMMIT_PARTS
from mempalace_mcp.store.scope import each
from mempalace_mcp.text import porter
from mempalace_mcp.text.words import keywords, stem, unaccent, words

# A word in more parts than this chooses no candidates, and is only looked for in those that others chose.
_POSTINGS = 1000
_COMMON = 200
_MOST_TERMS, _PARTS_READ, _CANDIDATES = 16, 100, 20
_ROWS = "SELECT json_group_array(rowid) FROM (SELECT rowid FROM commit_index WHERE commit_index MATCH ?"


@dataclass(frozen=True)
class Match:
    """Holds a commit, the part of its message that matches best, and the stems of the query that this part has."""

    commit: Commit
    part: int
    held: frozenset[str]
    # The query gives its hash.
    is_named: bool = False

    @cached_property
    def subject(self) -> dict[str, str]:
        """Return the words of its subject, by their stems."""
        return {key: word for word, key in porter.stem_each(keywords(self.commit.subject)).items()}

    @cached_property
    def text(self) -> str:
        message = self.commit.message
        return "".join(span.of(message) for span in fulltext.commit_parts(message)[self.part : self.part + 1])


class Matcher:
    """Weighs a query's words by how few commits have them."""

    def __init__(self, db: Connection, terms: Sequence[str]) -> None:
        self._db = db
        self._total = db.execute("SELECT count(*) FROM commit_index_docsize").fetchone()[0]
        terms = terms if self._total else ()
        self._spelt = {stem(term): term for term in sorted(terms, key=len)[-_MOST_TERMS:]}
        self._rows = {key: self._matching(term, f"LIMIT {_POSTINGS}") for key, term in self._spelt.items()}
        self.weights = {key: self._weight(len(rows)) for key, rows in self._rows.items()}
        self._whole = sum(self.weights.values()) or 1.0

    def share(self, held: Iterable[str]) -> float:
        """Return how much of the query these stems make up, from 0 to 1."""
        return sum(map(self.weights.__getitem__, self.weights.keys() & held)) / self._whole

    def amount(self, held: Iterable[str]) -> float:
        """Return what these stems weigh, where 1 is the weight of a word that no commit has."""
        return self.share(held) * self._whole / self._weight(0)

    def held_by(self, text: str) -> set[str]:
        """Return the stems that a text seems to have. It errs towards more, and is much quicker than stemming it."""
        lowered = unaccent(text).casefold()
        return {key for key in self.weights if key.removesuffix("i") in lowered}

    def rarity(self, word: str) -> float:
        """Return another word's weight, as `amount` would."""
        parts = len(self._matching(word, f"LIMIT {_COMMON}"))
        return self._weight(parts) / self._weight(0) if parts < _COMMON else 0.0

    def is_held(self, word: str, condition: str) -> bool:
        """Say whether any commit that meets the condition has the word."""
        holding = f"commit_index i CROSS JOIN commits ON n = i.rowid / {COMMIT_PARTS} WHERE commit_index MATCH ?"
        found = f"SELECT 1 FROM {holding} AND message != '' AND {condition}"
        return self._db.execute(found, [fulltext.phrase(words(word))]).fetchone() is not None

    def best(self, least: float, condition: str, *parameters: object) -> list[Match]:
        """Return the best matches that hold the `least` share of the query, among the commits that meet a condition."""
        common = [key for key, rows in self._rows.items() if len(rows) == _POSTINGS]
        scores: dict[int, float] = defaultdict(float)
        for key in [one for one in self._rows if one not in common and self._rows[one]] or common:
            weight = self.weights[key]
            for row in self._rows[key]:
                scores[row] += weight
        needed = least * self._whole - sum(self.weights[key] for key in common)
        ranked = sorted((row for row, score in scores.items() if score >= needed), key=scores.__getitem__, reverse=True)
        chosen: dict[int, int] = {}
        for start in range(0, len(ranked), _PARTS_READ):
            some = ranked[start : start + _PARTS_READ]
            among = (
                f"SELECT n FROM commits WHERE n IN (SELECT value FROM json_each(?)) AND message != '' AND {condition}"
            )
            admitted = {
                row[0] for row in self._db.execute(among, [each(one // COMMIT_PARTS for one in some), *parameters])
            }
            for row in some:
                if row // COMMIT_PARTS in admitted and len(chosen) < _CANDIDATES:
                    chosen.setdefault(row // COMMIT_PARTS, row)
            if len(chosen) == _CANDIDATES:
                break
        if not chosen:
            return []
        only = f"AND rowid IN ({', '.join(map(str, chosen.values()))})"
        holders = {
            k: set(self._matching(self._spelt[k], only) if k in common else rows) for k, rows in self._rows.items()
        }
        found = {one.n: one for one in table.select(self._db, "n IN (SELECT value FROM json_each(?))", each(chosen))}
        matches = (
            Match(found[n], row % COMMIT_PARTS, frozenset(key for key, rows in holders.items() if row in rows))
            for n, row in chosen.items()
        )
        return [one for one in matches if self.share(one.held) >= least]

    def _matching(self, term: str, rest: str) -> list[int]:
        found: list[int] = json.loads(self._db.execute(f"{_ROWS} {rest})", [fulltext.phrase([term])]).fetchone()[0])
        return found

    def _weight(self, parts: int) -> float:
        # The added parts keep it sane in a repository of three commits.
        return math.log((self._total + 20) / (min(parts, self._total) + 2))
