"""Finds what must match to the letter: hashes, names in code, paths, flags, versions, quoted phrases."""

import re
import zlib
from dataclasses import dataclass

from mempalace_mcp.text import lazy
from mempalace_mcp.text.words import STOPWORDS, UNSPACED, find_all, marks_as_letters, unaccent

_LETTER = rf"[^\W{UNSPACED}]"
_CHAIN = lazy.pattern(rf"(?:(?<![\w-])--?|(?<![\w.])\.)?{_LETTER}++(?:(?:[./\\:@-]|::|/\.){_LETTER}++)*+(?:\+\+|#)?")
_QUOTED = lazy.pattern(r'"([^"\n]{2,200})"|“([^”\n]{2,200})”|`([^`\n]{2,200})`')
_HASH = lazy.pattern(r"[0-9a-f]{6,}", re.IGNORECASE)
_CODE_LIKE = lazy.pattern(r"^-+[A-Za-z]|^\.\w|_|\w[./\\:@]+\w|[a-z][A-Z]|[A-Z]{2}[a-z]{2}|[+#]$|\d{3}|^[A-Z]{5,}$")
_MIXED = lazy.pattern(r"[A-Za-z]-?\d|\d-?[A-Za-z]")
_PROSE = lazy.pattern(r"(?i)e\.g|i\.e|a\.m|p\.m|and/or|\d+(?:st|nd|rd|th|am|pm)|(?:19|20)\d\ds?")
_UNSPACED = lazy.pattern(f"[{UNSPACED}]")
_ALPHANUMERIC = lazy.pattern(r"[0-9a-z]+")
_VERSION = lazy.pattern(r"\d+\.\d")
_FLAG_START = lazy.pattern(r"(?<![\w-])")
_VERSION_START = lazy.pattern(r"(?<![\d.])")
_NAME_START = lazy.pattern(rf"(?<!{_LETTER})(?<!{_LETTER}-)(?<!--)")
_NAME_END = lazy.pattern(rf"(?!{_LETTER}|-{_LETTER}|\.\d|[+#])")
_STEP, _STEP_OR_DOT = lazy.pattern(r"[/\\:@]"), lazy.pattern(r"[./\\:@]")
_TAG = lazy.pattern(r"v(\d+(?:\.\d+)+)")
_MAX_IDENTIFIERS = 8

SHORTEST_HASH, LONGEST_PREFIX = 7, 16
WHOLE, OTHER_CASE, INSIDE = 1.0, 0.9, 0.4


@dataclass(frozen=True)
class Identifier:
    text: str

    @property
    def is_hash(self) -> bool:
        return bool(_HASH.fullmatch(self.text)) and (len(self.text) > 6 or not self.text.isdigit())

    @property
    def is_word(self) -> bool:
        return marks_as_letters(self.text).isalpha()

    def match(self, passage: str) -> float:
        """Return how exactly the passage holds it: WHOLE, OTHER_CASE, INSIDE a longer name, or 0."""
        passage, wanted = _plain(passage), _plain(self.text)
        lowered = passage.lower()
        if self.is_hash:
            return self._match_hash(lowered)
        best, start = 0.0, lowered.find(wanted.lower())
        while start >= 0 and best < WHOLE:
            if self._stands_alone(lowered, start, start + len(wanted.lower())):
                best = WHOLE if passage.startswith(wanted, start) else OTHER_CASE
            best, start = max(best, INSIDE), lowered.find(wanted.lower(), start + 1)
        return best

    def _match_hash(self, passage: str) -> float:
        """Match a hash. Either side may be the abbreviation."""
        wanted = self.text.lower()
        if wanted[:SHORTEST_HASH] not in passage:
            return 0.0
        for found in _ALPHANUMERIC.findall(passage):
            if found.startswith(wanted) or (SHORTEST_HASH <= len(found) <= LONGEST_PREFIX and wanted.startswith(found)):
                return WHOLE
        return INSIDE if wanted in passage else 0.0

    def _stands_alone(self, passage: str, start: int, end: int) -> bool:
        if _UNSPACED.match(self.text):
            return True
        opening = _FLAG_START if self.text[0] == "-" else _VERSION_START if _VERSION.match(self.text) else _NAME_START
        return bool(opening.match(passage, start) and _NAME_END.match(passage, end))


def _plain(text: str) -> str:
    return " ".join(marks_as_letters(unaccent(text)).split())


def in_query(query: str) -> list[Identifier]:
    query = unaccent(query).strip()
    found = [next(filter(None, match.groups())).strip() for match in _QUOTED.finditer(query)]
    chains = find_all(_CHAIN, _QUOTED.sub(" ", query))
    # A query of one word is a look-up of that word.
    alone = not found and len(query.split()) == 1
    found += [c for c in chains if (alone and c.lower() not in STOPWORDS) or _is_identifier(c)]
    if alone:
        found += re.findall(f"[{UNSPACED}]+", query)
    usable = (text for text in found if len(text) <= 300 and re.search(r"[^\W_]", text))
    return [Identifier(text) for text in dict.fromkeys(usable)][:_MAX_IDENTIFIERS]


def index_keys(text: str) -> list[str]:
    """Return one opaque word for each compound name, which the index would otherwise know only in pieces."""
    names: dict[str, None] = {}
    for chain in _CHAIN.findall(marks_as_letters(unaccent(text))):
        if not chain.isalnum():
            for piece in (chain, *_STEP.split(chain), *_STEP_OR_DOT.split(chain)):
                if piece and not piece.isalnum():
                    names[piece] = None
            if version := _TAG.fullmatch(chain):
                names[version[1]] = None
    return [index_key(name) for name in names]


def index_key(name: str) -> str:
    # Digits alone, so that the stemmer leaves it be.
    return f"0{zlib.crc32(marks_as_letters(name).casefold().encode())}"


def _is_identifier(chain: str) -> bool:
    if _PROSE.fullmatch(chain):
        return False
    is_hash = len(chain) > 6 and _HASH.fullmatch(chain)
    return bool(_CODE_LIKE.search(chain) or _MIXED.search(chain) or is_hash or chain.count("-") > 2)
