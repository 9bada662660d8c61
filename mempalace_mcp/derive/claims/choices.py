"""Tells whether two texts make the same kind of statement about one subject, going by their words alone."""

import re
from dataclasses import dataclass
from functools import lru_cache

from mempalace_mcp.derive import lexicon
from mempalace_mcp.derive.claims.vocabulary import subject_words
from mempalace_mcp.text import passages
from mempalace_mcp.text.words import stem

_MAX_TEXT = 600
_THING = r"(?:(?!\b(?:for|as|in|on|to|over|instead|rather|with|when|and|because|from)\b)[^,;:])++"
_CHOICE = re.compile(
    r"\b(?:(?:switch|mov|migrat|chang|revert)(?:e|ed|ing)?\b[^,;:]{0,80}? (?:back )?to"
    r"|(?:replac(?:e|ed|ing))\b[^,;:]{0,80}? with"
    r"|us(?:e|es|ing)|cho(?:se|ose|sen)|pick(?:ed)?|prefers?|adopt(?:ed)?|(?:go|going|went) with|(?:decided|settled) on"
    r"|(?:stored?|stores|keeps?|kept|host(?:ed|s)?|deploy(?:ed|s)?|runs?|lives?|written|built)"
    r"(?: [\w-]{1,30}(?<!ed)){0,3}? (?:in|on|to|with))"
    rf" (?P<chosen>{_THING})",
    re.IGNORECASE,
)
_NAME = r"(?-i:(?!(?:It|This|That|We|The|Each|Every)\b)[A-Z])[\w.-]*+(?: (?-i:[A-Z])[\w.-]*+){0,2}"
_BY_MEANS_OF = rf"(?:(?:through|via|using) |(?:with|by|on|in|to) (?={_NAME}))(?P<chosen>{_THING})"
_ROLES = "provider vendor backend platform host library framework tool engine"
# A choice that is put as how a thing is done, with a verb of its own: "We send mail through Postmark".
# They are compiled on first use, since the hook imports this.
_PRACTICES = (
    rf"^\W*we (?:now |currently |always )?(?P<verb>[a-z]+)(?<!ed) (?:[\w-]+ ){{1,4}}?{_BY_MEANS_OF}",
    rf"\b(?:is|are) (?:now |all )?(?P<verb>[a-z]+ed|sent|done|run) {_BY_MEANS_OF}",
    rf"\b(?P<verb>go(?:es)?|flows?)(?: out)? (?:through|via) (?P<chosen>{_THING})",
    rf"^\W*(?P<chosen>{_NAME}) (?:now )?(?P<verb>[a-z]{{3,}}s) (?:all |all of )?our\b",
    rf"\b(?P<verb>{_ROLES.replace(' ', '|')}) is (?:now )?(?P<chosen>{_NAME})",
)
_CHANGE = re.compile(r"\b(?:(?:switch|mov|migrat|chang|revert|replac)(?:e|ed|ing)?|now)\b", re.IGNORECASE)
_REJECTED = re.compile(
    rf"\b(?:{lexicon.CONTRAST}|over(?! to)|from(?! now)|replac(?:ed|es|ing)|no longer use|not) ({_THING})", re.I
)
_REASON = re.compile(rf"\b(?:{lexicon.REASON}|due to|after)\b.*", re.IGNORECASE | re.DOTALL)
_COPULA = re.compile(r"\b(?:is|are)\b", re.IGNORECASE)
_VERBS = "store host deploy live written built prefer adopt replace revert longer rather via through out over"


@dataclass(frozen=True)
class Statement:
    kind: str
    subject: frozenset[str]
    chosen: frozenset[str]
    rejected: frozenset[str]
    words: frozenset[str]
    # The words of the subject that say what is done with the thing, which a later change need not repeat.
    action: frozenset[str] = frozenset()
    is_change: bool = False


@lru_cache(maxsize=1024)
def read(text: str) -> Statement | None:
    """Return the statement that a text makes, or None if it is too long to be one statement."""
    if len(text) > _MAX_TEXT:
        return None
    words = _stems(text)
    sentences = [_REASON.sub("", span.of(text)) for span in passages.sentences(text)]
    for sentence in sentences:
        practices = (re.search(pattern, sentence, re.IGNORECASE) for pattern in _PRACTICES)
        if choice := _CHOICE.search(sentence) or next(filter(None, practices), None):
            chosen = _stems(choice["chosen"])
            rejected = _stems(" ".join(_REJECTED.findall(sentence))) - chosen
            subject = _stems(sentence) - chosen - rejected
            verb = _stems(choice.groupdict().get("verb", ""))
            action, is_change = subject & (verb | _stems(_ROLES)), _CHANGE.search(sentence) is not None
            return Statement("choice", subject, chosen, rejected, words - verb, action, is_change)
    first = _COPULA.split(sentences[0], maxsplit=1) if sentences else []
    subject = _stems(first[0]) if len(first) == 2 else frozenset()
    return Statement("is" if subject else "other", subject, frozenset(), frozenset(), words)


def revises(newer: Statement, older: Statement) -> bool:
    """Tell whether the newer plainly makes another choice in the same matter."""
    if not newer.kind == older.kind == "choice" or newer.chosen == older.chosen:
        return False
    if newer.is_change and _is_same_matter(newer, older):
        return True
    compatible = newer.subject <= older.subject or older.subject <= newer.subject
    return bool(newer.subject and newer.subject == older.subject) or bool(compatible and newer.rejected & older.chosen)


def resembles(newer: Statement, older: Statement) -> bool:
    """Tell whether the two may be about the same matter."""
    if newer.subject and older.subject:
        nested = newer.subject <= older.subject or older.subject <= newer.subject
        return newer.subject == older.subject or (nested and newer.kind == older.kind == "choice")
    return newer.kind == older.kind and len(newer.words & older.words) * 2 >= len(newer.words | older.words) > 0


def _is_same_matter(newer: Statement, older: Statement) -> bool:
    """Tell whether both are about one thing. To send mail and to receive it are two matters; "mail" may be either."""
    thing = newer.subject - newer.action
    agree = newer.action == older.action or not (newer.action and older.action)
    return bool(thing) and thing == older.subject - older.action and agree


def _stems(text: str) -> frozenset[str]:
    return frozenset(subject_words(text)) - set(map(stem, _VERBS.split()))
