"""Render a result as one block of compact JSON that no client will truncate."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from mempalace_mcp.models import plain

MAX_REPLY = 20_000
_NOTE_ROOM = 400


def render(result: object, for_the_rest: str) -> str:
    reply: dict[str, Any] = plain(result)
    if len(text := _dump(reply)) <= MAX_REPLY:
        return text
    left_out: Counter[str] = Counter()
    while (excess := len(_dump(reply)) + _NOTE_ROOM - MAX_REPLY) > 0:
        sizes = sorted(((len(_dump(items)), name, items) for name, items in _collections(reply)), key=lambda s: -s[0])
        if not sizes:
            break
        size, name, items = sizes[0]
        # Cut no further than the size of the next largest list, so that the lists share the cut.
        wanted = min(excess, max(size - (sizes[1][0] if len(sizes) > 1 else 0), size // 10))
        while wanted > 0 and items:
            wanted -= len(_dump(items.popitem() if isinstance(items, dict) else items.pop()))
            left_out[name] += 1
    what = ", ".join(f"the last {count:,} of {name}" for name, count in left_out.most_common(3))
    more = " and others" if len(left_out) > 3 else ""
    return _dump(reply | {"truncated": f"Too long for one reply: left out {what[:200]}{more}. {for_the_rest}"})


def _collections(reply: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in reply.items():
        if isinstance(value, dict) and len(value) == 1:
            yield from _collections(value) if any(_collections(value)) else [(name, value)]
        elif isinstance(value, dict | list) and value:
            yield name, value


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
