"""Finds a command, an error, a path, a commit or a branch in the record of work, by its own words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from mempalace_mcp.derive import commands
from mempalace_mcp.search import doubt
from mempalace_mcp.store import actions, fulltext
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each
from mempalace_mcp.text import identifiers
from mempalace_mcp.text.words import words

# The first words of a long text are enough to narrow the rows down, and each costs a look-up.
_WORDS_ASKED = 16
_LINES, _TOKENS, _STEPS = 6, 16, 12
_SHORTEST_START = 4
_TOKEN = re.compile(r"[^\s\"'`“”<>()\[\]{},;?!=]+")
_PLACE_IN_FILE = re.compile(r"(?::\d+(?:-\d+)?)*[.:]*$")
_STEP = re.compile(r"[\n;&|(]")
_HEX = re.compile(r"[0-9a-f]{4,64}")
# What made or met a thing says more of it than a command or a tool call that only names it.
_ORDER = {actions.COMMIT: 0, actions.EDIT: 0, actions.BRANCH: 0, actions.TOOL: 2}


@dataclass(frozen=True)
class Found:
    session: int
    action: Action
    # The part of the query that it holds.
    wanted: str

    @property
    def is_error(self) -> bool:
        return _run(self.wanted) in _run(self.action.error)

    @property
    def is_literal(self) -> bool:
        """Say whether it is the thing asked for. Plain words in the middle of a command may be there by chance."""
        run = _run(self.wanted)
        if run == _run(self.action.text) or any(map(doubt.is_name, identifiers.in_query(self.wanted))):
            return True
        opens_a_step = self.action.kind in actions.CALLS and any(
            _run(step).startswith(run) for step in _STEP.split(self.action.text)
        )
        return opens_a_step or (len(run.split()) > 1 and self.is_error) or len(run.split()) > 3


@dataclass(frozen=True)
class Lookup:
    """Looks among the actions that meet a condition on `a` and their session `s`. The best are returned first."""

    db: Connection
    condition: str = "1"
    parameters: Sequence[object] = ()
    # The caller's working tree, which the record writes as ".".
    tree: str | None = None

    def quoted(self, query: str) -> list[Found]:
        """Return the actions that hold the whole query, or else one of its lines."""
        query = query.replace(self.tree, ".") if self.tree else query
        lines = [line for line in query.strip().splitlines() if len(words(line)) > 2]
        parts = [query, commands.kept(query), *lines[: -_LINES - 1 : -1]] if "\n" in query.strip() else [query]
        parts += tokens(query) if len(query.split()) == 1 else []
        return next(filter(None, map(self.holding, dict.fromkeys(parts))), [])

    def holding(self, wanted: str, or_start: bool = False) -> list[Found]:
        """Return the actions that hold these words in a row. With `or_start`, the last may be the start of a word."""
        if not (terms := words(wanted)):
            return []
        is_open = or_start and len(terms[-1]) >= _SHORTEST_START and len(terms) <= _WORDS_ASKED
        # Three long words rule out nearly every ordinary question, at a fifth of the cost of all its words.
        telling = max((terms[n : n + 3] for n in range(max(1, len(terms) - 2))), key=lambda run: len("".join(run)))
        if not is_open and not actions.any_match(self.db, fulltext.phrase(telling)):
            return []
        run = f" {' '.join(terms)}" + " " * (not is_open)
        rows = self._select(fulltext.phrase(terms[:_WORDS_ASKED]) + " *" * is_open, "1")
        return _best_first(Found(*row, wanted) for row in rows if run in _run(f"{row[1].text} {row[1].error}"))

    def named(self, token: str) -> list[Found]:
        """Return the commits whose hash starts so, or the uses of this very branch, or the edits of this very file."""
        if is_hash(token):
            sha = token.lower()
            starts = "a.name >= ? AND a.name < ? || 'g' AND (instr(a.name, ?) = 1 OR instr(?, a.name) = 1)"
            made = self._select(None, starts, sha[:7], sha[:7], sha, sha)
            return [Found(*row, token) for row in sorted(made, key=lambda row: row[1].detail == actions.LATER)]
        if not re.search(r"\w[-_./\\]+\w", token):
            return []
        for path in self._paths(token):
            if rows := self._select(None, f"a.text = ? AND {actions.BY_TEXT}", path):
                return [Found(*row, path) for row in rows]
        return []

    def _paths(self, token: str) -> Iterator[str]:
        """Yield a path as the record may have it. An absolute one may be of another checkout, so its ends are tried."""
        path = token.replace("\\", "/")
        path = path.removeprefix(self.tree.replace("\\", "/") + "/") if self.tree else path
        yield path.removeprefix("./")
        if re.match(r"[/~]|[A-Za-z]:/", path):
            steps = path.split("/")[-_STEPS:]
            yield from ("/".join(steps[n:]) for n in range(1, len(steps) - 1))

    def _select(self, match: str | None, condition: str, *parameters: object) -> list[tuple[int, Action]]:
        return actions.matching(self.db, match, f"{condition} AND {self.condition}", [*parameters, *self.parameters])


def tokens(query: str) -> list[str]:
    """Return the pieces of a query that may be an id, a path or a branch, without any line number."""
    found = (_PLACE_IN_FILE.sub("", token) for token in _TOKEN.findall(query) if len(token) <= 300)
    return [token for token in dict.fromkeys(found) if not token.isalpha() or is_hash(token)][:_TOKENS]


def is_hash(token: str) -> bool:
    """Say whether it may be a hash or the start of one. A short number or a word such as "added" is none."""
    is_mixed = not (token.isdigit() or token.isalpha())
    return bool(_HEX.fullmatch(token.lower())) and (is_mixed or len(token) >= identifiers.SHORTEST_HASH)


def sessions_named(db: Connection, token: str, wings: Iterable[int] | None = None) -> list[int]:
    """Return the sessions whose id is the token, or starts with it, latest first."""
    if not is_hash(token) and not re.search(r"\d.*[^\W\d]|[^\W\d].*\d", token):
        return []
    end = "?1 || char(1114111)" if len(token) >= identifiers.SHORTEST_HASH or is_hash(token) else "?1"
    rows = db.execute(
        f"SELECT id FROM sessions WHERE key BETWEEN ?1 AND {end}"
        " AND (?2 IS NULL OR +wing IN (SELECT value FROM json_each(?2))) ORDER BY key != ?1, +active_at DESC LIMIT 20",
        [token, None if wings is None else each(wings)],
    )
    return [row[0] for row in rows]


def _run(text: str) -> str:
    return f" {' '.join(words(text))} "


def _best_first(found: Iterable[Found]) -> list[Found]:
    def order(one: Found) -> tuple[bool, bool, int]:
        text, wanted = one.action.text, one.wanted.strip()
        is_spelt_so = wanted in text or wanted in one.action.error
        return text != wanted, not is_spelt_so, 0 if one.is_error else _ORDER.get(one.action.kind, 1)

    return sorted(sorted(found, key=lambda one: one.action.at, reverse=True), key=order)
