"""Judges whether a statement is understood with no other text, and whether it will still matter later."""

import re

from mempalace_mcp.derive import lexicon
from mempalace_mcp.derive.speech.cues import any_of
from mempalace_mcp.text import lazy
from mempalace_mcp.text.words import keywords

_INTERJECTIONS = lazy.pattern(
    r"(?:(?:ok(?:ay)?|yes|yeah|yep|no|nah|so|and|also|but|hmm+|ah|oh|right|alright|well|now|actually|wait|great|good)"
    r"\b[\s,.!:—–-]*+)*+",
    re.IGNORECASE,
)
_CONTINUES = lazy.pattern(
    r"(?:it|its|that|this|they|their|those|these|because|otherwise|which|then|both|same|either|neither|each|he|she"
    r"|however|instead,|or|again|another|other)\b",
    re.IGNORECASE,
)
_POINTS_AWAY = any_of(
    r"(?:the|as|see|from|mentioned|described|shown) (?:\w+ )?(?:above|below)",
    r"like (?:so|this|that)|as follows|the following",
    r"(?:option|approach|alternative|scenario|step|phase|item|point|comment|issue|bug|case)"
    r" #?(?:[A-E](?-i:(?<=[A-E]))|\d)",
    r"(?-i:[A-Z][a-z]+ [AB])",
    r"(?:this|that|the|first|second|third|last|other) ones?|the (?:former|latter|rest|others)|here(?!'s| is| are)",
    r"(?:the|that) (?:first|second|third|last|other) (?:part|option|approach|point|case|suggestion|idea)",
    r"(?:your|my) (?:suggestion|proposal|approach|idea|recommendation|changes?|fix|edit)|as (?:you|discussed|before)",
)
_DEMONSTRATIVE = lazy.pattern(
    r"\b(?:(?:this|these|those)\b(?! (?:repo|repository|project|codebase|team|week|month|quarter|year|morning)\b)"
    r"|(?:do|use|keep|make|with|for|of|to|on|in|drop|remove|change|fix|skip|move|put|call|about) that\b)",
    re.IGNORECASE,
)
_PRONOUN = lazy.pattern(r"\b(?:it|them|they|he|there(?!'s| is| are| was| were))\b(?! is[.!]?$| turn)", re.IGNORECASE)
_UNNAMED = any_of(
    r"the (?:code|function|method|algorithm|logic|comment|condition|check|commit|script|old solution)"
    r"(?= (?:is|was|\w+s|\w+ed|does\w*)\b)"
)
_CODE = lazy.pattern(r"`[^`\n]+`")
_NAMES_CODE = lazy.pattern(r"`[^`\n]{3,}`|[a-z]{2}[_/.][a-z]{2}|[a-z][A-Z]|[A-Z]_[A-Z]|(?<![\w-])--[a-z]")

# What is true for a few minutes of a session, or is asked for once.
_PASSING = any_of(
    r"(?:lint(?:ing|er)?|ci|build|tests?|checks?|it) (?:is |are )?(?:still |now )?(?:failing|fails?|broken|red)"
    r"(?= now| again| still| run|[.!,]|$)",
    r"test\w+ (?:is|are) (?:still |now )?failing(?=[.!]?$)",
    r"(?:merge|rebase) conflicts?|conflict markers|unused (?:import|variable)s?",
    r"lint(?:er)? (?:errors?|issues?|warnings?)",
    r"lines? \d+(?=[,.]|$)",
)
_ERRAND = any_of(
    r"move on|make (?:sure|a (?:plan|pr|commit|branch|note|list|start))|(?:commit|push) (?:it|this|that|and|then)"
    r"|for now|keep going|(?:new|feature|separate|this) (?:branch|pr)|(?:draft|the) pr|branch name|subagents?"
    r"|call it a day|todo|(?:the|a) plan|comments?|back(?=\W*$)",
)


def leans(sentence: str) -> bool:
    """Say whether a sentence needs earlier text, and so cannot open a memory."""
    bare = _CODE.sub("code", sentence)
    if opening := _INTERJECTIONS.match(bare):
        bare = bare[opening.end() :]
    if _CONTINUES.match(bare) or points_away(bare):
        return True
    if (unnamed := _UNNAMED.search(sentence)) and not names_code(sentence[: unnamed.start()]):
        return True
    reference = _DEMONSTRATIVE.search(bare)
    pronoun = _PRONOUN.search(bare)
    return bool(reference and len(subject(bare[: reference.start()])) < 5) or bool(
        pronoun and len(subject(bare[: pronoun.start()])) < 2
    )


def points_away(sentence: str) -> bool:
    """Say whether a sentence refers to a list, a table or an option that stands elsewhere."""
    return sentence.rstrip("*_ ").endswith(":") or bool(_POINTS_AWAY.search(_CODE.sub("code", sentence)))


def subject(text: str) -> list[str]:
    """Return the keywords that say what the text is about."""
    return [word for word in keywords(text) if word not in lexicon.VAGUE]


def names_code(text: str) -> bool:
    return bool(_NAMES_CODE.search(text))


def is_passing(text: str) -> bool:
    return bool(_PASSING.search(text))


def is_errand(text: str) -> bool:
    return bool(_ERRAND.search(text))
