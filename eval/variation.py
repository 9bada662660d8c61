"""Makes a long history out of a short one, by telling each session again with other ids, dates and words."""

import hashlib
import json
import os
import random
import re
from collections import Counter
from datetime import datetime
from pathlib import Path

from eval.common import change_speech, records_in, speech_in
from eval.history import Transcript
from mempalace_mcp.derive.speech import cues
from mempalace_mcp.text.words import STOPWORDS

_WORD = re.compile(r"(?<![\w/.<'-])[a-z]{4,}(?![\w/>'-])")
_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b(?:toolu|msg|req)_\w+")
_TIME = re.compile(r'(?<="timestamp":) ?"(\d{4}-[^"]+Z)"')
# The commonest words stay, and each other is swapped with one of this many that are about as common.
_KEPT, _PEERS = 100, 30


def multiply(originals: list[Transcript], times: int) -> None:
    """Write `times` - 1 copies beside the originals, each set earlier than the last by the history's length."""
    span = max(one.end for one in originals) - min(one.start for one in originals)
    vocabulary = _vocabulary(originals) if times > 1 else []
    for copy in range(1, times):
        swaps, chance = {}, random.Random(copy)
        for start in range(0, len(vocabulary), _PEERS):
            peers = vocabulary[start : start + _PEERS]
            swaps.update(zip(peers, chance.sample(peers, len(peers)), strict=True))
        for one in originals:
            text = _retold(one.path, swaps)
            text = _ID.sub(lambda found, copy=copy: _other_id(found[0], copy), text)
            text = _TIME.sub(lambda at, by=span * copy: f'"{(datetime.fromisoformat(at[1]) - by).isoformat()}"', text)
            (path := one.path.with_stem(f"{one.name}-{copy}")).write_text(text, encoding="utf-8")
            os.utime(path, ((one.end - span * copy).timestamp(),) * 2)


def _vocabulary(originals: list[Transcript]) -> list[str]:
    """List the words to swap, commonest first. Those that decide a passage's room stay."""
    counts = Counter(word for one in originals for text in speech_in(one.path) for word in _WORD.findall(text))
    telling = " ".join(cue.pattern.pattern for cue in (*cues.FOR_HUMANS, *cues.FOR_ASSISTANTS))
    kept = STOPWORDS | set(re.findall(r"[a-z]+", telling))
    return [word for word, _ in counts.most_common()[_KEPT:] if word not in kept]


def _retold(path: Path, swaps: dict[str, str]) -> str:
    def retell(text: str) -> str:
        return _WORD.sub(lambda word: swaps.get(word[0], word[0]), text)

    return "".join(json.dumps(change_speech(record, retell)) + "\n" for record in records_in(path))


def _other_id(known: str, copy: int) -> str:
    letters = iter(hashlib.sha512(f"{copy} {known}".encode()).hexdigest())
    prefix, joint, rest = known.partition("_") if "_" in known else ("", "", known)
    return prefix + joint + re.sub(r"[^-]", lambda _: next(letters), rest[:100])
