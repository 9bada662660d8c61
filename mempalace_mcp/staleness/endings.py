"""Tells from the words round a name whether a memory says that the thing is gone or going."""

import re
from collections.abc import Iterator

from mempalace_mcp.derive import lexicon
from mempalace_mcp.text import lazy

SORT = r"(?:function|method|class|struct|interface|trait|enum|constant|variable|helper|decorator|macro|exception)"
_MARKS = r"[`'\"*_“”]{0,4}"
# A word that can stand between a verb and its object. A preposition or a new clause cannot.
_PLAIN_WORD = (
    r"(?!(?:from|in|into|inside|to|with|by|of|for|on|at|as|via|so|since|because|when|if|that|which|but|then|after"
    r"|before"
    r"|it|them|now|we|i|is|are|was|were|us(?:e|es|ed|ing)|add(?:s|ed)?|call(?:s|ed)?|kept|keep|updated?|made"
    r"|moved)\b(?!-))"
    r"[^\s;]++ "
)
_OBJECT = rf"\**:?\** (?:{_PLAIN_WORD}){{0,10}}\(?{_MARKS}$"
_REMOVING = (
    r"remov(?:e|ed|ing|al of)|delet(?:e|ed|ing|ion of)|dropp(?:ed|ing)|renam(?:e|ed|ing)|replac(?:e|ed|ing)"
    r"|retir(?:e|ed|ing)|inlin(?:ed|ing)|eliminat(?:e|ed|ing)|rid of|(?:ripped|took|tore|stripped) out|git rm"
    r"|(?:this|it|pr|commit|change|patch|also) (?:removes|deletes|drops|renames|eliminates)"
)
_FILLER = rf"(?:(?:the|a|an|our|all|both|unused|dead|old|legacy|file|folder|module|name|field|flag|{SORT}) )*"
_REMOVED_BEFORE = lazy.pattern(
    rf"(?:\b(?:{_REMOVING})|^\W*(?:removes|deletes|drops|eliminates)){_OBJECT}", re.IGNORECASE
)
# "Never delete it" says that it is there.
_FORBIDDEN = lazy.pattern(r"(?i)(?:\b(?:never|not|cannot|avoid|without)|n[’']t)\** (?:ever |to )?$")
_ENDED_BEFORE = lazy.pattern(
    rf"\b(?:drop|inline|replaces|{lexicon.CONTRAST}|formerly|previously|old|former|original|away from"
    r"|was called|was:(?: →)?|no (?:more |remaining |other )?(?:references?|calls?|uses?|mentions?) (?:to|of)"
    r"|(?:no longer|used to|never|not|n[’']t|stop(?:ped)?) (?:us(?:e|es|ing)|call(?:s|ing)?|ha(?:ve|s)|needs?|be)"
    rf"|no more|there(?: is|[’']s) no|avoid) {_FILLER}{_MARKS}$",
    re.IGNORECASE,
)
_GONE = f"{lexicon.RETIRED}|deleted|inlined|eliminated|retired|gone"
_CLOSING = rf"(?:\(\))?{_MARKS}"
_PLAIN_NOUN = (
    rf"(?:{SORT}|file|folder|module|package|field|flag|test|type|setting|option|command|branch|phase|state|hook|key)s?"
)
# What may stand between a name and its verb: a noun such as "function", a place, or the rest of a list.
_APPOSED = rf"(?: {_PLAIN_NOUN}| in \S++| \([^()]{{1,60}}\)|, which [^,]{{1,80}},|(?:,|,? and) \S++){{0,6}}"
_ENDED_AFTER = lazy.pattern(
    rf"{_CLOSING}{_APPOSED} (?:(?:is|are|was|were|has|have|been|will|should|can|must|be|got|now|to|being|also|all|both"
    rf"|\w+ly) ){{1,4}}\**(?:{_GONE}|called `|(?:merged|folded) into|no longer (?:needed|used|there))"
    rf"|{_CLOSING}{_APPOSED}(?::| [-–—|]| ?\(|) ?\**(?i:{_GONE})\**(?: ?[).,;|(]| [-–—]|$| entirely| from| to\b)"
    rf"|{_CLOSING} (?:no longer exists|does(?: not|n[’']t) exist|became|→|-> |=> )"
    rf"|{_CLOSING}[^`.]{{0,100}}\b(?i:remov(?:ed?|ing)|delet(?:ed?|ing)|dropped|inlined) (?:it|them|both)\b"
)
_REFERS_BACK = lazy.pattern(
    rf"(?i)\b(?:it|(?P<many>them|they|both)|th(?:e|is|at) (?:(?P<place>file|folder|module|package)|{SORT})"
    r"|(?P<subject>this|which|and|but))\b"
)
_JUST_REMOVED = lazy.pattern(rf"(?i)\b(?:{_REMOVING}) $")
_ONLY_GONE = lazy.pattern(rf"(?i)\W*(?:now )?(?:{_GONE})(?: now)?\W*")
_WE_REMOVED = lazy.pattern(rf" (?:I|we)(?:[’']ve)? (?:\w+ )?(?:{_GONE})\b")
_MOVED_BEFORE = lazy.pattern(rf"\b(?:mov(?:e|ed|ing)|mv|split(?:ting)?|merg(?:e|ed|ing)|out of) {_FILLER}`?$", re.I)
_MOVED_AFTER = lazy.pattern(r"`? (?:(?:is|was|has|been|will|be) ){0,3}(?:moved|split|merged)\b")
_FOLDED = lazy.pattern(rf"\b(?:merg|fold|consolidat|combin|collaps)(?:e|ed|ing)?{_OBJECT}", re.IGNORECASE)
_FROM, _TO = lazy.pattern(rf"\bfrom {_MARKS}$"), lazy.pattern(rf"{_CLOSING}(?: \([^()]*\))? (?:(?:in)?to\b|→|->)")
_HEADING = lazy.pattern(r"#{1,6} .*|(?:\d+\. |[-*] )?\*\*[^*]+\*\*:?|.*:\**")
_OF_REMOVALS = lazy.pattern(r"(?i)\b(?:remov(?:e|ed|als?|ing)|delet(?:e|ed|ions?)|dropped|dead code)\b")
_FORMER_STATE = lazy.pattern(r"(?i)[\W\d]*(?:before|old|was|previously)(?: \w+)?(?: \([^()]*\))?\**(?::|$)")
_ITEM = lazy.pattern(r"(?:[-*+•]|\d+[.)]) |\|")


def is_ended(before: str, after: str, is_path: bool) -> bool:
    """Say whether the sentence ends the thing that stands between `before` and `after`."""
    removal = _REMOVED_BEFORE.search(before)
    if removal and _FORBIDDEN.search(before[: removal.start()][-40:]):
        return False
    if removal or _ENDED_BEFORE.search(before[-60:]) or _ENDED_AFTER.match(after):
        return True
    if (_FROM.search(before) and _TO.match(after)) or (" into " in after and _FOLDED.search(before)):
        return True
    return is_path and bool(_MOVED_BEFORE.search(before[-60:]) or _MOVED_AFTER.match(after))


def references(sentence: str) -> Iterator[tuple[re.Match[str] | None, bool]]:
    """Yield each word that stands for something named earlier, such as "it", and whether the sentence ends that thing.

    None stands for the subject that a bare "Removed." leaves out.
    """
    if _ONLY_GONE.fullmatch(sentence[:40]):
        yield None, True
    for word in _REFERS_BACK.finditer(sentence[:1000]):
        before, after = sentence[: word.start()][-60:], re.sub("^[’'](?:s|re)", " is", sentence[word.end() :][:160])
        removal = None if word["subject"] else _JUST_REMOVED.search(before)
        is_object = removal and not _FORBIDDEN.search(before[: removal.start()])
        is_gone = is_object or _ENDED_AFTER.match(after) or (word[0] == "which" and _WE_REMOVED.match(after))
        if is_gone or not word["subject"]:
            yield word, bool(is_gone)


def split(text: str) -> tuple[str, str]:
    """Split a text into its lines about the present, and those that list what was removed or show how it was before."""
    present: list[str] = []
    past: list[str] = []
    # The indent of the heading whose list this is, and the opening line of the code block that this is in.
    under: int | None = None
    fence = ""
    for line in text.split("\n"):
        bare, indent = line.strip()[:300], len(line) - len(line.lstrip())
        if bare.startswith("```") and bare.count("```") == 1:
            fence = "" if fence else bare
        elif fence:
            is_past = under is not None or (fence == "```diff" and bare.startswith("-"))
            (past if is_past else present).append(line)
            continue
        elif bare and under is not None and not (indent > under and (indent or _ITEM.match(bare))):
            under = None
        is_former = _FORMER_STATE.match(bare) is not None
        (past if is_former or under is not None else present).append(line)
        if under is None and _HEADING.fullmatch(bare) and (is_former or _OF_REMOVALS.search(bare)):
            under = indent if _ITEM.match(bare) else -1
    return "\n".join(present), "\n".join(past)
