"""Counts the messages of a history that come back exactly, marked cuts aside, and in order.

    python -m eval.verbatim --data DATA --copies COPIES --work WORK [--only NAME...]

Run alone, it prints each message that does not, with its file and line.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from eval import history, oracle
from eval.common import folded, part
from eval.history import History, Session
from eval.oracle import Said
from mempalace_mcp import Palace
from mempalace_mcp.errors import NotFound

# From best to worst. A message that is in several transcripts gets the best of its verdicts.
VERDICTS = EXACT, CUT, MISPLACED, SPACING, CHANGED, MISSING = (
    "Exact",
    "Exact but for a marked cut",
    "Out of order",
    "With other white space",
    "With words lost or added",
    "Missing",
)
_MARK = re.compile(r"\[REDACTED:[^\]]*\]|\[purged\]|\s*\[Excerpt of [\d,]+ pasted characters: [^\]]*\]\s*")
# These lines are picked from the middle of a paste, so each line end between them stands for a cut.
_PICKED = re.compile(r"(?<=lines that name errors\]\n).*?(?=\s*\[Excerpt of )", re.DOTALL)

# The role and the text of each message that a session's id brings back.
Conversation = Callable[[str], list[tuple[str, str]]]


class Judged(NamedTuple):
    verdict: str
    session: Session
    said: Said


def fits(said: Said, text: str) -> bool:
    """Say whether the text is the message, with each mark standing for a stretch of it."""
    is_loose = said.is_unwrapped or said.is_part
    wanted, whole = (folded(said.text), folded(text)) if is_loose else (said.text, text)
    if wanted == whole or (said.is_part and wanted in whole):
        return True
    first, *rest = map(folded, _between_marks(text)) if is_loose else _between_marks(text)
    if not rest or not wanted.startswith(first):
        return False
    position = len(first)
    for piece in rest[:-1]:
        if (position := wanted.find(piece, position)) < 0:
            return False
        position += len(piece)
    return wanted.endswith(rest[-1]) and position <= len(wanted) - len(rest[-1])


@lru_cache(maxsize=1000)
def _between_marks(text: str) -> list[str]:
    return _MARK.split(_PICKED.sub(lambda lines: lines[0].replace("\n", "[purged]"), text))


def judge_session(expected: list[Said], back: list[tuple[str, str]]) -> list[str]:
    """Return a verdict on each expected message. One that came back can stand for only one of them, or for parts."""
    wholes = [one for one in expected if not one.is_part]
    exact = {(one.role, one.text) for one in wholes}
    # Each message that came back is named by the expected one that it fits, so that the two lists can be aligned.
    named = [
        (role, text)
        if (role, text) in exact
        else next(((role, one.text) for one in wholes if one.role == role and fits(one, text)), (role, text))
        for role, text in back
    ]
    placed = [n for n, one in enumerate(expected) if not (one.is_part or one.is_queued)]
    aligned = SequenceMatcher(None, [(expected[n].role, expected[n].text) for n in placed], named, autojunk=False)
    pairs = {placed[a + n]: b + n for a, b, size in aligned.get_matching_blocks() for n in range(size)}
    spare = sorted(set(range(len(back))) - set(pairs.values()))

    def verdict(n: int, one: Said) -> str:
        others = [place for place in spare if back[place][0] == one.role]
        if (place := pairs.get(n)) is None:
            if (place := next((place for place in others if fits(one, back[place][1])), None)) is None:
                return _loss(one, [back[place][1] for place in others])
            if not one.is_part:
                spare.remove(place)
            if not (one.is_part or one.is_queued):
                return MISPLACED
        return EXACT if folded(one.text) in folded(back[place][1]) else CUT

    return [verdict(n, one) for n, one in enumerate(expected)]


def _loss(said: Said, others: list[str]) -> str:
    words = Counter(said.text.split())
    if any(folded(text) == folded(said.text) for text in others):
        return SPACING
    return CHANGED if any((words & Counter(text.split())).total() > words.total() / 2 for text in others) else MISSING


def judge(sessions: list[Session], conversation: Conversation) -> list[Judged]:
    best, counted = dict[object, Judged](), set()
    for session in sessions:
        expected = oracle.messages(session.path)
        counted |= {one.key for one in expected if not one.is_delegated}
        # A resumed session's file may begin with records that name the earlier session.
        for key in {session.id, *(one.session for one in expected if one.session)}:
            for verdict, one in zip(judge_session(expected, conversation(key)), expected, strict=True):
                if one.key not in best or VERDICTS.index(verdict) < VERDICTS.index(best[one.key].verdict):
                    best[one.key] = Judged(verdict, session, one)
    return [one for key, one in best.items() if key in counted]


def conversations_of(palace: Palace) -> Conversation:
    def conversation(session: str) -> list[tuple[str, str]]:
        try:
            return [(one.role, one.text) for one in palace.work.conversation(session).messages]
        except NotFound:
            return []

    return conversation


def scores(judged: list[Judged]) -> dict[str, object]:
    counts = Counter(one.verdict for one in judged)
    whole = part([one.verdict in (EXACT, CUT) for one in judged], digits=4)
    return {"Messages that come back exactly and in order": whole} | {name: counts[name] for name in VERDICTS[1:]}


def measure(loaded: History) -> dict[str, object]:
    with loaded.palace() as palace:
        return scores(judge(loaded.sessions, conversations_of(palace)))


def misses(judged: list[Judged]) -> Iterator[str]:
    for verdict, session, said in judged:
        if verdict not in (EXACT, CUT):
            yield f"{session.path}:{said.line}: {verdict}: {said.role}: {said.text[:100]!r}"


if __name__ == "__main__":
    for chosen in history.chosen(history.arguments(__doc__).parse_args()):
        with chosen.palace() as mined:
            for miss in misses(judge(chosen.sessions, conversations_of(mined))):
                print(miss)
