"""Finds the rules in an instruction file that the person goes on typing."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from mempalace_mcp.derive import lexicon
from mempalace_mcp.errors import ModelUnavailable
from mempalace_mcp.instructions import reading
from mempalace_mcp.instructions.results import REPEATED, Finding
from mempalace_mcp.rules.instruction_files import CODE_SPAN, Line, shown
from mempalace_mcp.rules.typed import Typed
from mempalace_mcp.store.rules import Rule
from mempalace_mcp.text import passages, words
from mempalace_mcp.vectors.protocol import Vectors

_LEAST_SESSIONS, _LEAST_SHARED = 2, 2
# The share of a rule's words that a sentence must have, and the share that will do if its meaning is this close too.
_SAME_WORDS, _SOME_WORDS, _CLOSE = 0.8, 0.4, 0.75
_LONGEST, _MOST_COMPARED = 300, 30
_JOINT = re.compile(r"[,;] | [-–—>]+ ")
_COMMON = frozenset(map(words.stem, lexicon.VAGUE | lexicon.FILLER | {"don", "t", "must", "every"}))


def find(
    lines: Sequence[Line],
    said: Sequence[Typed],
    rules: Sequence[Rule],
    vectors: Vectors,
    written_at: Callable[[Line], str],
    top: Path,
) -> Iterator[Finding]:
    sentences = ((one, span.of(one.text)) for one in said for span in passages.sentences(one.text))
    typed = [(one, part) for one, text in sentences for part in dict.fromkeys([text, *_JOINT.split(text)])]
    holding, vector = defaultdict[str, list[int]](list), cache(vectors.vector)
    for n, (_, text) in enumerate(typed):
        for stem in _stems(text) if len(text) <= _LONGEST else ():
            holding[stem].append(n)

    def says(rule: str, text: str) -> bool:
        ours, theirs = _stems(rule), _stems(text)
        # Someone who only names the rule's command may be reporting on it.
        besides = ours - _stems(" ".join(span[2] for span in CODE_SPAN.finditer(rule)))
        if not (besides or ours) & theirs:
            return False
        if len(ours & theirs) >= max(_LEAST_SHARED + 1, _SAME_WORDS * len(ours), len(theirs) / 2):
            return True
        with suppress(ModelUnavailable):
            return sum(map(float.__mul__, vector(rule), vector(text))) >= _CLOSE
        return ours == theirs

    for line in reading.prose(lines) if typed else ():
        stems = _stems(line.text)
        least = max(_LEAST_SHARED, len(stems) * _SOME_WORDS)
        near = sorted({n for stem in stems for n in holding[stem]})
        near = [n for n in near if len(stems & _stems(typed[n][1])) >= least]
        if len({typed[n][0].session for n in near}) < _LEAST_SESSIONS:
            continue
        if not reading.is_rule(line.text):  # It may still be one if the person types it word for word.
            near = [n for n in near if words.wording(typed[n][1]) == words.wording(line.text)]
        # What was said before the line was written may be why it is there, so the sessions since then decide.
        since = written_at(line) if near and written_at(line) < said[0].at else ""
        near = sorted((n for n in near if typed[n][0].at > since), key=lambda n: -len(stems & _stems(typed[n][1])))
        again = {typed[n][0].session: typed[n][1] for n in near[:_MOST_COMPARED][::-1] if says(line.text, typed[n][1])}
        if len(again) >= _LEAST_SESSIONS and not any(says(line.text, one.text) for one in rules if one.triggers):
            text = line.text.replace("**", "")
            quoted = " and ".join(f'"{passages.shorten(one, 120)}"' for one in [*dict.fromkeys(again.values())][-2:])
            message = f'"{text}" You said it again in {len(again)} sessions: {quoted}. Make it a rule with a trigger.'
            fix = f"mempalace rules add {shlex.quote(text)} --before COMMAND"
            yield Finding(REPEATED, shown(line.path, top), line.number, text, message, fix)


@lru_cache(50_000)
def _stems(text: str) -> frozenset[str]:
    return frozenset(words.stems(re.sub(r"\b\w+://\S+", " ", text)) - _COMMON)
