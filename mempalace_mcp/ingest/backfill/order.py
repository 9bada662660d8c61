"""Puts conversations in the order in which to file them."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from mempalace_mcp.errors import SourceError
from mempalace_mcp.ingest.backfill.survey import Conversation
from mempalace_mcp.projects import Project
from mempalace_mcp.readers.source import Source
from mempalace_mcp.text import times

_TIME = re.compile(rb'"timestamp": ?"([^"]{10,40})"')
_BLOCK, _OVERLAP = 4 << 20, 64


def newest_first(found: Sequence[Conversation], here: Project) -> list[Conversation]:
    """Order them from the newest, with this project's ahead of the others, and those with no transcript last.

    A turn belongs to the session that files it first, so a fork waits for the session that it copies.
    """
    sources = _sources(found)
    ordered: list[Conversation] = []
    seen: set[Conversation] = set()
    for wanted in sorted(found, key=lambda one: (one.is_only_prompts, not is_in(one, here), -one.modified)):
        stack = [(wanted, False)]
        while stack:
            one, is_ready = stack.pop()
            if is_ready:
                ordered.append(one)
            elif one not in seen:
                seen.add(one)
                stack += [(one, True), *((source, False) for source in sources[one])]
    return ordered


def is_in(one: Conversation, project: Project) -> bool:
    return one.project is not None and one.project.folder == project.folder


def _sources(found: Sequence[Conversation]) -> dict[Conversation, list[Conversation]]:
    """Map each conversation to those that it may have copied: the parent that it names, or that holds its first turn.

    Of two that begin alike, the one that was written to last is the fork, as it is for `mine`.
    """
    sources: dict[Conversation, list[Conversation]] = defaultdict(list)
    by_session, by_start = {one.session: one for one in found}, defaultdict(list)
    for one in found:
        if one.parent in by_session:
            sources[one].append(by_session[one.parent])
        if one.began:
            by_start[one.began].append(one)
    starts = sorted(filter(None, map(_start, found)))
    for one in found:
        # Only a session during which another began can be a parent, so the others need not be read.
        if (start := _start(one)) and bisect_right(starts, max(start, one.modified)) - bisect_left(starts, start) > 1:
            for stamp in by_start.keys() & set(_times_in(one)):
                for fork in by_start[stamp]:
                    is_later = stamp != one.began or (fork.modified, fork.paths) > (one.modified, one.paths)
                    if is_later and one.parent != fork.session:
                        sources[fork].append(one)
    return sources


def _start(one: Conversation) -> float | None:
    moment = times.from_file(one.began)
    return moment.timestamp() if moment else None


def _times_in(one: Conversation) -> Iterator[str]:
    for path in one.paths:
        with suppress(OSError, SourceError), Source.of(path).open() as file:
            tail = b""
            while block := file.read(_BLOCK):
                yield from (stamp.decode("latin-1") for stamp in _TIME.findall(tail + block))
                tail = block[-_OVERLAP:]
