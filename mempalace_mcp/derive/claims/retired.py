"""Finds the names that a text says were removed, renamed or replaced."""

import re
from functools import lru_cache

from mempalace_mcp.derive import lexicon
from mempalace_mcp.text import passages

_READ = 2000
_NAME = r"`([^`\s]{3,60})`\**"
_GONE = f"(?:{lexicon.RETIRED})"
_RETIRING = (
    rf"(?i)\b(?:{_GONE}|no longer (?:uses?|needs?|has|have)|(?:changed|switched)(?: \w+)? from)"
    rf":?\** (?:(?:the|old|unused|legacy|from) ){{0,3}}\**{_NAME}(?! (?:\w+ )?(?:from|in) )"
    rf"|{_NAME} (?:\w+ )?(?:(?:was|were|is|are|has been|have been) (?:now )?{_GONE}|no longer exists|is now called)\b"
)
# Each match holds one of these, and they are much quicker to look for.
_HINTS = (*lexicon.RETIRED.split("|"), "no longer", " from `", "now called")
_UNREAL = r"(?i)\b(?:if|when|whether|would|could|should|might|not|never|unless|once|before|until)\b|n't\b|\?"


@lru_cache(maxsize=1024)
def names(text: str) -> tuple[str, ...]:
    """Return the names in backticks that the text retires. What is only supposed, asked or denied does not count."""
    text = text[:_READ]
    if "`" not in text or not any(map(text.lower().__contains__, _HINTS)):
        return ()
    stated = (said for span in passages.sentences(text) if "`" in (said := span.of(text)))
    found = (one for said in stated for one in re.finditer(_RETIRING, said) if not re.search(_UNREAL, said))
    return tuple(dict.fromkeys((one[1] or one[2]).removesuffix("()") for one in found))
