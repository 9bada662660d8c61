"""Ranks sessions by how well they match a query."""

from collections import defaultdict
from collections.abc import Sequence

from mempalace_mcp.search.findings import Match
from mempalace_mcp.store import actions
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text.identifiers import SHORTEST_HASH
from mempalace_mcp.work import lookup

# A session's second matching passage counts 0.4 times as much as its first, and so on.
_FADING = 0.4
_RANK_OFFSET = 2
_SESSIONS_OF_A_PASSAGE = 5


def named(db: Connection, query: str, tree: str | None = None) -> list[int]:
    """Return the sessions that have the query as their id, or as a commit, a branch, a file, a command or an error."""
    text, record = query.strip(), lookup.Lookup(db, tree=tree)
    rows = db.execute(
        f"SELECT a.session FROM actions a WHERE a.text = ? AND {actions.BY_TEXT} AND NOT a.withdrawn"
        " ORDER BY a.detail IS ?, a.at DESC",
        [text, actions.LATER],
    ).fetchall()
    tokens = [one for one in lookup.tokens(text) if one == text or len(one) >= SHORTEST_HASH]
    found = [session for token in tokens for session in lookup.sessions_named(db, token)]
    found += [row[0] for row in rows]
    exact = [one.session for token in tokens for one in record.named(token)]
    # A command that only mentions a name, as a search of the code does, says less of it than the conversation.
    held = (one for one in record.quoted(text) if " " in text or one.is_error or one.action.kind == actions.EDIT)
    quoted = [one.session for one in held if one.is_literal]
    found += [*quoted, *exact] if " " in text else [*exact, *quoted]
    return list(dict.fromkeys(found))


def ranked(db: Connection, found: Sequence[Match]) -> list[int]:
    """Return the sessions in which the best passages were said. Several good passages beat one."""
    scores: dict[int, list[float]] = defaultdict(list)
    for rank, match in enumerate(found):
        said_in = db.execute(
            "SELECT DISTINCT session FROM standing WHERE drawer = ? AND session ORDER BY recorded_at DESC LIMIT ?",
            [match.drawer.n, _SESSIONS_OF_A_PASSAGE],
        )
        for (session,) in said_in:
            scores[session].append(_FADING ** len(scores[session]) / (rank + _RANK_OFFSET))
    return sorted(scores, key=lambda session: -sum(scores[session]))
