"""Tells the words that name the subject of a statement from those that only join it to what is said of it."""

import re

from mempalace_mcp.text import porter
from mempalace_mcp.text.words import STOPWORDS, find_all, is_english, marks_as_letters, stem, unaccent

_LINKS = """
is are was were be been has have had will should must shall can use uses used using run runs running listen listens
listening serve serves served bind binds set sets move moved moving change changed changing raise raised lower lowered
bump bumped increase increased decrease decreased reduce reduced switch switched switching update updated upgrade
upgraded downgraded migrate migrated pin pins pinned need needs require requires required allow allows allowed last
lasts reads take takes keep keeps kept make made configure configured equal equals get gets got go goes going went
decide decided choose chose chosen pick picked agreed settled stay stays remain remains become becomes became put
cut dropped extended shortened scaled reverted target targets contain contains hold holds sits let lets doubled
halved corrected expires expire costs
"""
_ASIDES = """
currently actually new back up down today still already instead please ok okay note decision correction fyi btw yes
value number count amount exactly roughly approximately around total going forward suggest recommend propose
"""
_LINK_WORDS = frozenset(_LINKS.split())
# Stopwords that tell one quantity from another.
_MEANINGFUL = frozenset(["most", "above", "before", "after"])
_IGNORED = (STOPWORDS | _LINK_WORDS | frozenset(_ASIDES.split())) - _MEANINGFUL
_GENERIC = ("server", "service", "app", "application", "setting")
_SYNONYMS = {
    **dict.fromkeys(("maximum", "most", "limit", "limits", "limited", "cap", "capped", "ceiling"), "max"),
    **dict.fromkeys(("minimum", "least", "floor"), "min"),
    **dict.fromkeys(("email", "emails"), "mail"),
    **{"prod": "production", "db": "database", "config": "configuration", "postgresql": "postgres"},
}
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*(?![^\W_A-Z])|[^\W_]+")
_SPELLINGS = (
    (re.compile(r"(?i)\bup to\b|\bno more than\b|\bupper (?:bound|limit)\b"), "max"),
    (re.compile(r"(?i)\bno (?:fewer|less) than\b|\blower (?:bound|limit)\b"), "min"),
    (re.compile(r"(?i)\be-mail"), "mail"),
    (re.compile(r"(?i)\btime[sd]? out\b"), "timeout"),
    (re.compile(r"(?i)(?<=\w)'(?:s|ve|ll|re|d|m)\b"), ""),
    (re.compile(r"(?i)\bpostgresql\b"), "Postgres"),
    (re.compile(r"(?<=\b[A-Za-z])\+\+"), "plusplus"),
    (re.compile(r"(?<=\b[A-Za-z])#"), "sharp"),
)
# Each of those patterns needs one of these.
_SPELLING_CUES = ("up to", " than", "upper ", "lower ", "e-mail", " out", "'", "postgresql", "++", "#")

# What happened once is no standing value: "added 3 tests" and "added 5 tests" are both true.
EVENT_VERBS = re.compile(
    r"(?i)\b(?:add(?:ed|s|ing)?|fixed|merged|deployed|found|removed?s?|deleted|pass(?:ed|es|ing)?|fail(?:ed|s|ing)|took"
    r"|creat(?:ed|es?)|closed|opened|wrote|ran|saw|spent|shipped|released|committed|pushed|reviewed|finished|left"
    r"|complete[d]?|implemented|resolved|modified|touched|returned|reported|processed|received|sent|tried|bought"
    r"|insertions?|deletions?|files changed|happened|occurred|crashed|see|seen|shows?|remaining|done)\b"
)
NUMBERED_THINGS = re.compile(
    r"(?i)\b(?:issues?|prs?|pull request|tickets?|bug|commit|lines?|column|row|steps?|phases?|stage|rfc|adr|pep|cve"
    r"|chapter|section|page|option|item|task|note|part|figure|table|sprint|week|day|round|attempt|case|scenario|example|no\."
    r"|id|error|code|status|http|migration|(?<!we )(?<!to )(?:build|run)"
    r"|job|release|milestone|tier|agent|message|entry|chunk|test)"
    r"(?: number)? $"
)


def is_link(word: str) -> bool:
    return word.lower().strip(",.:") in _LINK_WORDS


def subject_words(text: str) -> dict[str, str]:
    """Return each stem that says what the text is about, with its spelling there."""
    is_plain = is_english(text)
    if not is_plain or any(map(text.lower().__contains__, _SPELLING_CUES)):
        for pattern, spelling in _SPELLINGS:
            text = pattern.sub(spelling, text)
    spellings: dict[str, str] = {}
    for position, word in enumerate(find_all(_WORD, unaccent(text))):
        folded = word.casefold()
        # A single capital is a label, as in "Service A".
        if folded not in _IGNORED or (len(word) == 1 and word.isupper() and word != "I" and position > 0):
            spellings.setdefault(_SYNONYMS.get(folded) or (folded if is_plain else marks_as_letters(folded)), word)
    found: dict[str, str] = {}
    for word, root in porter.stem_each(spellings).items():
        found.setdefault(root, spellings[word])
    generic = set(map(stem, _GENERIC))
    specific = {root: word for root, word in found.items() if root not in generic}
    return specific if len(specific) > 1 or len(found) == len(specific) else found
