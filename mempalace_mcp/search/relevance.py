"""Ranks a wing's memories for a prompt, and tells which of them are plainly about it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from mempalace_mcp.derive.speech import gists
from mempalace_mcp.search import doubt, variety
from mempalace_mcp.search.findings import Match, Ranking, Search
from mempalace_mcp.search.query import parse
from mempalace_mcp.store import wings
from mempalace_mcp.store.database import Store
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.store.wings import Wing

_READ = 600
# Deep enough that the session's own talk, which is the closest of all, leaves room for the rest.
_DEPTH = 25
# A prompt with fewer telling words is routine, such as "commit this", or depends on what was just said.
_SUBJECT_WORDS = 3
# The least scores for wording, meaning and their sum, on the default model's scale.
_WORDING, _MEANING, _TOGETHER = 0.48, 0.5, 1.17
_WORDING_BY_KEYWORD = 0.7


@dataclass(frozen=True)
class Relevant:
    match: Match
    # It is plainly about the prompt's subject, and so may be said unasked.
    is_plain: bool


def for_prompt(
    store: Store,
    rank: Callable[[Search], Ranking],
    prompt: str,
    wing: Wing,
    now: datetime,
    *,
    session: int | None = None,
    limit: int = 3,
) -> list[Relevant]:
    """Return the best memories in search's own order, without raw conversation and what was last said in `session`.

    A prompt that names no subject gets nothing, and costs no search. The caller checks for stale and replaced ones.
    """
    query = parse(prompt[:_READ], now)
    if len(gists.subject(prompt)) < _SUBJECT_WORDS and not any(map(doubt.is_name, query.identifiers)):
        return []
    with store.read() as db:
        scope = Scope(wings.room_ids(db, wing))
    ranking = rank(Search(query, scope, _DEPTH, only_memories=True, own_session=session))
    with store.read() as db:
        findings, copies = ranking.load(db, scope), variety.Copies()
    offset, factor, word_offset, word_factor = findings.remarks.scales

    def is_plain(found: Match) -> bool:
        if findings.remarks.weak or (query.literalness >= doubt.MOSTLY_NAMES and not found.is_exact):
            return False
        if not findings.remarks.by_model or found.cosine is None:
            return found.wording >= _WORDING_BY_KEYWORD
        wording, meaning = (found.wording - word_offset) / word_factor, (found.cosine - offset) / factor
        return wording >= _WORDING and meaning >= _MEANING and wording + meaning >= _TOGETHER

    return [Relevant(found, is_plain(found)) for found in filter(copies.admit, findings.found)][:limit]
