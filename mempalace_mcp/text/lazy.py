"""Compiles a pattern on its first use. A process uses few of the large ones, and all of them would slow its start."""

import re
from typing import cast


class Pattern:
    def __init__(self, source: str, flags: int) -> None:
        self.pattern, self._flags = source, flags

    def __getattr__(self, name: str) -> object:
        setattr(self, name, found := getattr(re.compile(self.pattern, self._flags), name))
        return found


def pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """Return what acts as a compiled pattern through its methods. The functions of `re` do not take it."""
    return cast(re.Pattern[str], Pattern(source, flags))
