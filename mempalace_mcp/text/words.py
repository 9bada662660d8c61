"""Text as the keyword index sees it. Indexing and querying both go through here, so they agree."""

import re
import unicodedata
from functools import lru_cache

# Scripts written without spaces, and Korean, whose words carry their particles.
UNSPACED = "\u0e00-\u0eff\u1100-\u11ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_RUN = re.compile(rf"([{UNSPACED}]+)|([{_EMOJI}])|[^\W_{UNSPACED}]+")
_HUMP = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PLURAL = re.compile(r"(?<![sui])s$")
_TENSE = re.compile(r"(?:(?<!e)ed|ing)$")
_ENDING = re.compile(r"(?<=...)e$|(?<=([b-df-hj-np-tv-z]))\1$")
_ACCENT = re.compile("[\u0300-\u036f]")
_STROKED = str.maketrans("đĐøØłŁı’", "dDoOlLi'")

_STOPWORDS = """
a about above after again all also am an and any are as at be because been before being between both but by can
could d did didn do does doesn doing don during each for from further had has have having he her here hers
herself him himself his how i if in into is isn it its itself just ll m me might more most must my myself no nor
not now of on once only or other our ours own re s same shall she should so some such t than that the their
theirs them themselves then there these they this those through to too until us ve very was wasn we were what
when where which while who whom whose why will with would you your yours yourself
"""
STOPWORDS = frozenset(_STOPWORDS.split())


def unaccent(text: str) -> str:
    if text.isascii():
        return text
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", plain).translate(_STROKED)


def words(text: str) -> list[str]:
    """The words in order. An unspaced run becomes its overlapping pairs of characters."""
    found: list[str] = []
    for match in _RUN.finditer(unaccent(text)):
        run = match.group()
        if match[1]:
            found += [run[n : n + 2] for n in range(max(1, len(run) - 1))]
        else:
            found.append(f"emoji{ord(run)}" if match[2] else run.casefold())
    return found


@lru_cache(maxsize=16)
def wording(text: str) -> str:
    """The words between spaces, in which to look for a run. Kept, since one message may be asked about many times."""
    return f" {' '.join(words(text))} "


def parts(text: str) -> list[str]:
    """What is inside words: the humps of camelCase, and the single characters of unspaced runs."""
    found: list[str] = []
    for match in _RUN.finditer(unaccent(text)):
        run = match.group()
        if match[1]:
            found += run
        elif run.isascii() and not (run.isalpha() and run[1:].islower()) and not run.isdigit():
            humps = _HUMP.findall(run)
            # A hash falls into crumbs that would only match other hashes.
            if len(humps) > 1 and not (len(humps) > 2 and len(run) < 3 * len(humps)):
                found += (hump.lower() for hump in humps)
    return found


def keywords(text: str) -> list[str]:
    """The distinct words that carry meaning."""
    return list(dict.fromkeys(word for word in words(text) + parts(text) if word not in STOPWORDS))


def stems(text: str) -> set[str]:
    return {stem(word) for word in keywords(text)}


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """Inflections only, and our own, because the hook may load no library. It just has to agree with itself."""
    if len(word) < 4 or not word.isascii() or not word.isalpha():
        return word
    root = _PLURAL.sub("", word)
    if (bare := _TENSE.sub("", root)) != root and len(bare) > 2 and re.search("[aeiouy]", bare):
        root = bare
    return _ENDING.sub("", re.sub(r"y$", "i", root)) or root
