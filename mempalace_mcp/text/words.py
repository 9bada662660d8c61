"""Splits text into the words that the keyword index holds. Indexing and querying both go through here."""

import re
import unicodedata
from functools import lru_cache

from mempalace_mcp.text import lazy, porter

# Scripts written without spaces, and Korean, whose words carry their particles.
UNSPACED = "\u0e00-\u0eff\u1100-\u11ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
# Python's patterns and FTS5 both end a word at a combining mark, such as a vowel sign. So each mark is replaced
# by a letter that both keep and nobody types: an Egyptian hieroglyph.
_FIRST_STAND_IN, _STAND_INS = 0x13000, 1024
_MAYBE_MARK = re.compile(r"[^\w\x00-\xff]")
_RUN = re.compile(rf"([{UNSPACED}]+)|([{_EMOJI}])|[^\W_{UNSPACED}]+")
# Anything but ASCII, dashes, quotation marks, bullets, plain arrows and the lines of boxes.
_FOREIGN = re.compile("[^\x00-\x7f\u2013\u2014\u2018-\u201d\u2022\u2190-\u2195\u2500-\u257f]")
_LETTERS = lazy.pattern(rf"[{UNSPACED}]{{1,2}}|[^\W\d_{UNSPACED}]+")
_LOWER_RUN = re.compile(r"[a-z0-9]+")
_MIXED_RUN = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9][a-z]*+[A-Z0-9][A-Za-z0-9]*+|(?<![A-Za-z0-9])[0-9][a-z]++")
_HUMP = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# What writers may leave out: accents, Hebrew and Arabic vowel points, variation selectors, and joiners inside a word.
_ACCENT = re.compile(
    "[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f"
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u064b-\u0652\u0670"
    "\ufe00-\ufe0f\U000e0100-\U000e01ef]|(?<=[\u0900-\u0dff])[\u200c\u200d]"
)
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
    if is_english(text):
        return text.replace("’", "'")
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", plain).translate(_STROKED)


def marks_as_letters(text: str) -> str:
    """Replace each combining mark with a letter that stands for it, except in Thai and Lao. Positions stay."""
    return text if is_english(text) else _MAYBE_MARK.sub(_in_spaced_script, text)


def _in_spaced_script(match: re.Match[str]) -> str:
    return match[0] if "\u0e00" <= match[0] <= "\u0eff" else _stand_in(match)


def _stand_in(match: re.Match[str]) -> str:
    is_mark = unicodedata.category(match[0]).startswith("M")
    return chr(_FIRST_STAND_IN + ord(match[0]) % _STAND_INS) if is_mark else match[0]


def find_all(pattern: re.Pattern[str], text: str) -> list[str]:
    """Return the pattern's matches as the text spells them, counting combining marks as letters."""
    if not pattern.groups and is_english(text):
        return pattern.findall(text)
    return [text[match.start() : match.end()] for match in pattern.finditer(marks_as_letters(text))]


def words(text: str) -> list[str]:
    """Return the words in order, for matching and not for showing. An unspaced run becomes its overlapping pairs."""
    if is_english(text):
        return _LOWER_RUN.findall(text.lower())
    found: list[str] = []
    for match in _RUN.finditer(marks_as_letters(unaccent(text))):
        run = match.group()
        if match[1]:
            run = _MAYBE_MARK.sub(_stand_in, run)
            found += [run[n : n + 2] for n in range(max(1, len(run) - 1))]
        else:
            found.append(f"emoji{ord(run)}" if match[2] else run.casefold())
    return found


@lru_cache(maxsize=256)
def wording(text: str) -> str:
    """Join the words with spaces, to look for a run in. It is cached, since the same texts are asked about often."""
    return f" {' '.join(words(text))} "


def parts(text: str) -> list[str]:
    """Return what is inside words: the humps of camelCase, and the single characters of unspaced runs."""
    if is_english(text):
        return [hump for run in _MIXED_RUN.findall(text) for hump in _humps(run)]
    found: list[str] = []
    for match in _RUN.finditer(marks_as_letters(unaccent(text))):
        run = match.group()
        if match[1]:
            found += filter(str.isalnum, run)
        elif run.isascii() and not (run.isalpha() and run[1:].islower()) and not run.isdigit():
            found += _humps(run)
    return found


def _humps(run: str) -> list[str]:
    humps = _HUMP.findall(run)
    # A hash falls into crumbs that would only match other hashes.
    is_split = len(humps) > 1 and not (len(humps) > 2 and len(run) < 3 * len(humps))
    return [hump.lower() for hump in humps] if is_split else []


def is_english(text: str) -> bool:
    """Say whether it holds only ASCII and common signs, so that simpler patterns find the same words."""
    return text.isascii() or not _FOREIGN.search(text)


def is_foreign(text: str) -> bool:
    """Say whether more than a third of its words have letters that English lacks."""
    if is_english(text):
        return False
    spelt = _LETTERS.findall(unicodedata.normalize("NFC", text))
    return 3 * sum(not word.isascii() for word in spelt) > len(spelt)


def keywords(text: str) -> list[str]:
    """Return the distinct words that carry meaning."""
    return list(dict.fromkeys(word for word in words(text) + parts(text) if word not in STOPWORDS))


def stems(text: str) -> set[str]:
    return set(porter.stem_each(keywords(text)).values())


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    return porter.stem_each([word])[word]
