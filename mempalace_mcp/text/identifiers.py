"""Things that must match to the letter: hashes, names in code, paths, flags, versions, quoted phrases."""

import re
import zlib
from dataclasses import dataclass
from functools import cached_property

from mempalace_mcp.text.words import STOPWORDS, UNSPACED, unaccent

_LETTER = rf"[^\W{UNSPACED}]"
_CHAIN = re.compile(rf"(?:(?<![\w-])--?|(?<![\w.])\.)?{_LETTER}++(?:(?:[./\\:@-]|::|/\.){_LETTER}++)*+(?:\+\+|#)?")
_QUOTED = re.compile(r'"([^"\n]{2,200})"|“([^”\n]{2,200})”|`([^`\n]{2,200})`')
_HASH = re.compile(r"[0-9a-f]{6,}", re.IGNORECASE)
_CODE_LIKE = re.compile(r"^-+[A-Za-z]|^\.\w|_|\w[./\\:@]+\w|[a-z][A-Z]|[A-Z]{2}[a-z]{2}|[+#]$|\d{3}|^[A-Z]{5,}$")
_MIXED = re.compile(r"[A-Za-z]-?\d|\d-?[A-Za-z]")
_PROSE = re.compile(r"(?i)e\.g|i\.e|a\.m|p\.m|and/or|\d+(?:st|nd|rd|th|am|pm)|(?:19|20)\d\ds?")
_MAX_IDENTIFIERS = 8

WHOLE, OTHER_CASE, INSIDE = 1.0, 0.9, 0.4


@dataclass(frozen=True)
class Identifier:
    text: str

    @property
    def is_hash(self) -> bool:
        return bool(_HASH.fullmatch(self.text)) and (len(self.text) > 6 or not self.text.isdigit())

    def match(self, passage: str) -> float:
        """How exactly the passage holds it: WHOLE, OTHER_CASE, INSIDE a longer name, or 0."""
        passage = unaccent(passage)
        if self.text[:6].casefold() not in passage.casefold() and " " not in self.text:
            return 0.0
        found = [match.group() for match in self._whole.finditer(passage)]
        if found:
            return WHOLE if self.is_hash or self.text in found else OTHER_CASE
        return INSIDE if self.text.casefold() in passage.casefold() else 0.0

    @cached_property
    def _whole(self) -> re.Pattern[str]:
        body = r"\s+".join(map(re.escape, self.text.split()))
        if re.match(f"[{UNSPACED}]", self.text):
            return re.compile(body, re.IGNORECASE)
        if self.is_hash:
            # Either side may be the abbreviation.
            shorter = "|".join(self.text[:n] + r"\b" for n in range(7, min(len(self.text), 17)))
            return re.compile(rf"(?<![0-9a-z])(?:{body}{'|' if shorter else ''}{shorter})", re.IGNORECASE)
        before = rf"(?<!{_LETTER})(?<!{_LETTER}-)(?<!--)" if self.text[0] != "-" else r"(?<![\w-])"
        if re.match(r"\d+\.\d", self.text):
            before = r"(?<![\d.])"
        after = rf"(?!{_LETTER}|-{_LETTER}|\.\d|[+#])"
        return re.compile(before + body + after, re.IGNORECASE)


def in_query(query: str) -> list[Identifier]:
    query = unaccent(query).strip()
    found = [next(filter(None, match.groups())).strip() for match in _QUOTED.finditer(query)]
    chains = _CHAIN.findall(_QUOTED.sub(" ", query))
    # A query of one word is a look-up of that word.
    alone = not found and len(query.split()) == 1
    found += [c for c in chains if (alone and c.lower() not in STOPWORDS) or _is_identifier(c)]
    if alone:
        found += re.findall(f"[{UNSPACED}]+", query)
    usable = (text for text in found if len(text) <= 300 and re.search(r"[^\W_]", text))
    return [Identifier(text) for text in dict.fromkeys(usable)][:_MAX_IDENTIFIERS]


def index_keys(text: str) -> list[str]:
    """One opaque word for each compound name, which the index would otherwise know only in pieces."""
    names: dict[str, None] = {}
    for chain in _CHAIN.findall(unaccent(text)):
        if not chain.isalnum():
            pieces = [chain, *re.split(r"[/\\:@]", chain), *re.split(r"[./\\:@]", chain)]
            names.update((piece, None) for piece in pieces if piece and not piece.isalnum())
        if version := re.fullmatch(r"v(\d+(?:\.\d+)+)", chain):
            names[version[1]] = None
    return [index_key(name) for name in names]


def index_key(name: str) -> str:
    # Digits alone, so that the stemmer leaves it be.
    return f"0{zlib.crc32(name.casefold().encode())}"


def _is_identifier(chain: str) -> bool:
    if _PROSE.fullmatch(chain):
        return False
    is_hash = len(chain) > 6 and _HASH.fullmatch(chain)
    return bool(_CODE_LIKE.search(chain) or _MIXED.search(chain) or is_hash or chain.count("-") > 2)
