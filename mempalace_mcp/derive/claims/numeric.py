"""Finds the values that a text gives to quantities. Two claims can disagree only if their keys are equal.

A key is the stems of the claim's subject and label, without the verbs that merely link them to the value:
"The API listens on port 8080" and "Moved the API to port 9090" both give {api, port}.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from mempalace_mcp.derive import lexicon
from mempalace_mcp.derive.claims import measurements, quantities
from mempalace_mcp.derive.claims.quantities import Quantity
from mempalace_mcp.derive.claims.vocabulary import EVENT_VERBS, NUMBERED_THINGS, is_link, subject_words
from mempalace_mcp.derive.speech import cues
from mempalace_mcp.text import lazy, passages
from mempalace_mcp.text.words import STOPWORDS

_MAX_TEXT = 20_000
_MAX_SENTENCE = 400
_MAX_CLAIMS = 100

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_DATE = lazy.pattern(
    rf"\b(?:\d{{4}}-\d\d(?:-\d\d)?|\d\d?[/.]\d\d?[/.]\d{{4}}|{_MONTH} \d\d?(?:st|nd|rd|th)?(?:,? \d{{4}})?"
    rf"|\d\d? {_MONTH}(?: \d{{4}})?|{_MONTH} \d{{4}}|(?<=\bin )(?:19|20)\d\d|\d\d?(?::\d\d)? ?[ap]m)\b",
    re.IGNORECASE,
)
_DATELINE = lazy.pattern(rf"(?i)^\W*(?:{_DATE.pattern})\W*[:—-] |\b(?:as of|since) (?:{_DATE.pattern})")
_MARKUP = lazy.pattern(r"^[#>*\s-]*+(?:\d{1,2}[.)] )?|\*\*|[`\"“”]|(?<=\w)==(?=\d)")
_HOST_PORT = lazy.pattern(r"(?:https?://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0):(?=\d{2,5}\b)")
_REASON = lazy.pattern(
    rf"(?:\b(?:{lexicon.REASON}|so|due to|otherwise|which|after (?:the|a|an|we)"
    r"|to (?:avoid|stop|prevent|fix|match|save))|[ ,](?:as) (?:the|it|we|they)) .*",
    re.IGNORECASE,
)
_WORTH_KEEPING = lazy.pattern(r"^(?:so|which|otherwise)\b|\w[_/.]\w|[a-z][A-Z]")
_NOT_ASSERTED = lazy.pattern(r"(?i)\b(?:also|cannot|(?:do|does|did|must|should|will|can) not|\w+n't)\b")
_PAST = lazy.pattern(r"(?i)\b(?:was|were|had|used to|previously|originally)\b(?! (?:\w+ed|set|cut)\b)")
_JOINT = lazy.pattern(r"[,;] |[()]| [—–-] | (?:and|but|while|whereas) ", re.IGNORECASE)
_FORMER = lazy.pattern(
    rf"\b(?:from|{lexicon.CONTRAST}|not|previously|formerly|used to be|no longer|by|over)(?: (?:port|version))? $",
    re.IGNORECASE,
)
_ARROW = lazy.pattern(r" ?(?:->|→|=>)")
_SCOPE = lazy.pattern(r"(?:in|on|for|at|during|when|under|with|per|only|except)\b", re.IGNORECASE)
_UNSETTLED = lazy.pattern(
    r"(?i)\b(?:if|would|could|might|maybe|e\.g|for example|such as|like|say|try|never|don't|isn't)\b"
)
# Every quantity holds one of these.
_NUMERAL = lazy.pattern(rf"(?i)\d|\b(?:{quantities.NUMBER_WORDS})")
_PRONOUN = lazy.pattern(r"(?:it|this|that|they|these|those|there|here|each|both|all)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Claim:
    key: str
    term: str
    value: str
    shown: str


@dataclass
class Claims:
    claims: list[Claim] = field(default_factory=list)
    # Whether the text has more to say than these, and so is worth showing even when they are all outdated.
    says_more: bool = False


@dataclass(frozen=True)
class _Value:
    start: int
    end: int
    quantity: Quantity


def find(text: str) -> Claims:
    found = Claims(says_more=len(text) > _MAX_TEXT)
    text = text[:_MAX_TEXT]
    if not quantities.PATTERN.search(text):
        return Claims(says_more=True)
    by_key: dict[str, list[Claim]] = {}
    heading = ""
    for block in passages.blocks(text):
        if passages.is_code(block.of(text)):
            found.says_more = True
            continue
        for span in passages.sentences(text, block):
            raw = span.of(text)
            sentence = _HOST_PORT.sub("port ", _DATELINE.sub("", _MARKUP.sub(" ", raw).strip())).replace("’", "'")
            if raw.startswith("#") or sentence.endswith(":"):
                heading = sentence
                continue
            if found.says_more and not _NUMERAL.search(sentence):
                continue
            stated = list(_in_sentence(sentence, heading, found)) if _asserts(sentence) else []
            found.says_more |= not stated and not lexicon.is_filler(sentence)
            for claim in stated:
                earlier = [] if re.search(r"\bnow\b", sentence, re.IGNORECASE) else by_key.get(claim.key, [])
                by_key[claim.key] = [*earlier, claim]
    for group in by_key.values():
        # Several values for one thing are a list or a comparison, not a claim.
        if all(quantities.same(group[0].value, other.value) for other in group) and len(found.claims) < _MAX_CLAIMS:
            found.claims.append(group[0])
        else:
            found.says_more = True
    return found


def _asserts(sentence: str) -> bool:
    unsure = "?" in sentence or cues.HYPOTHETICAL.search(sentence) or _UNSETTLED.search(_REASON.sub("", sentence))
    return len(sentence) <= _MAX_SENTENCE and not unsure and not sentence.startswith("|")


def _in_sentence(sentence: str, heading: str, found: Claims) -> Iterator[Claim]:
    if (opening := _REASON.match(sentence)) and ", " in opening[0]:
        sentence = sentence.partition(", ")[2]
    # A reason is outdated along with its value, but a consequence or a name in code is still worth showing.
    found.says_more |= bool((reason := _REASON.search(sentence)) and _WORTH_KEEPING.search(reason[0]))
    # A date is part of the subject, so it is made into one word.
    sentence = _DATE.sub(lambda date: "d" + re.sub(r"\W", "", date[0]), _REASON.sub("", sentence))
    clauses = [clause.strip() for clause in _JOINT.split(sentence) if clause.strip()]
    values = [_values(clause) for clause in clauses]
    scopes = [c for c, own in zip(clauses, values, strict=True) if not own and _SCOPE.match(c)]
    lead, subject, label = "", "", ""
    for clause, own in zip(clauses, values, strict=True):
        if not own:
            if clause not in scopes and not quantities.PATTERN.search(clause) and subject_words(clause):
                found.says_more |= bool(subject) or len(subject_words(clause)) > 2
                lead = "" if subject else f"{lead} {clause}"
            continue
        rest = _without_values(clause)
        # "6 files, 88 insertions" counts things without saying of what.
        is_tally = not own[0].start and not (subject or lead) and not any(map(is_link, clause.split()))
        if (
            is_tally
            or len(own) > 1
            or EVENT_VERBS.search(rest)
            or _is_range(clause)
            or (_PRONOUN.match(clause) and not subject)
        ):
            found.says_more = True
            subject = subject or rest
            continue
        before = _without_values(clause[: own[0].start])
        if not subject_words(rest):
            rest = label  # "The timeout was 30 s, now 60 s"
        elif subject and (not subject_words(before) or is_link(clause.split()[0]) or _PRONOUN.match(clause)):
            rest = f"{subject} {rest}"  # "The API has 3 replicas and 2 GB of memory"
        else:
            subject = _up_to_verb(before) or subject
        label = rest
        if _PAST.search(clause) or _NOT_ASSERTED.search(clause):
            found.says_more |= not re.search(r"\bnow\b", sentence)
            continue
        if _is_measured(clause, own[0], lead, rest):
            found.says_more = True
        elif words := subject_words(" ".join([lead, rest, *scopes])):
            key = " ".join(sorted(subject_words(heading) | words)) + "|" + own[0].quantity.dimension
            yield Claim(key, " ".join(words.values())[:80], own[0].quantity.value, clause[own[0].start : own[0].end])


def _is_measured(clause: str, value: _Value, lead: str, label: str) -> bool:
    before, after = clause[: value.start], clause[value.end :]
    # In "The tests pass, and the port is 80", the value has a subject of its own.
    leans_on = "" if subject_words(before) else f"{lead} {label}"
    return measurements.is_measured(value.quantity, before, clause[value.start : value.end], after, leans_on)


def _values(clause: str) -> list[_Value]:
    """Return the numbers that are values. The rest are names, as in "step 2", or former values, as in "from 30"."""
    values: list[_Value] = []
    for match in quantities.PATTERN.finditer(clause):
        before, after = clause[: match.start()], clause[match.end() :]
        previous = (before.split() or [""])[-1]
        named = previous[:1].isupper() or bool(re.search(r"(?i)version|\bpin|upgrad", before))
        quantity = quantities.read(match, named)
        if _FORMER.search(before) or _ARROW.match(after) or _is_name(match, quantity, before, after):
            continue
        last = values[-1] if values else None
        if (
            last
            and last.quantity.dimension == quantity.dimension == "time"
            and not clause[last.end : match.start()].strip()
        ):
            values[-1] = _Value(last.start, match.end(), quantities.add(last.quantity, quantity))
        elif not (last and match["one"]):  # "100 requests a minute" has one value
            values.append(_Value(match.start(), match.end(), quantity))
    return values


def _is_name(match: re.Match[str], quantity: Quantity, before: str, after: str) -> bool:
    earlier, later = before.split(), after.split()
    if NUMBERED_THINGS.search(before.replace("~", "")) or re.search(r"[./]\w+:$", before):  # As in "main.py:41"
        return True
    # A version is a value of something that is set to it or named before it. Otherwise it is only being talked about.
    is_set = (
        any(map(is_link, earlier))
        or before.rstrip().endswith((":", "=", "version"))
        or bool(earlier and earlier[-1][0].isupper())
    )
    if match["version"] and not is_set:
        return True
    if quantity.has_unit:
        return False
    # In prose a small number is mostly an article, as in "one more step"; after "has" or "at least" it is a value.
    if match["spelt"] and not (
        earlier and (is_link(earlier[-1]) or earlier[-1] in ("to", "least", "most", "now", "only"))
    ):
        return True
    follows_noun = bool(earlier) and earlier[-1][-1].isalnum() and bool(subject_words(earlier[-1]))
    starts_subject = len([word for word in earlier if word.lower() != "the"]) == 1
    return follows_noun and bool(later) and (is_link(later[0]) or (starts_subject and later[0] not in STOPWORDS))


def _without_values(clause: str) -> str:
    """Blank out the values. Numbers that name something stay, since they tell subjects apart."""

    def blank(match: re.Match[str]) -> str:
        before, after = clause[: match.start()], clause[match.end() :]
        if match["one"] and quantities.PATTERN.search(before):
            return f" per {match['one']} "
        return match[0] if _is_name(match, quantities.read(match, False), before, after) else " "

    return re.sub(rf"(?i)\b(?:{lexicon.CONTRAST})\b", " ", quantities.PATTERN.sub(blank, clause))


def _is_range(clause: str) -> bool:
    return bool(re.search(r"(?i)\b(?:between|ranges?|varies|ago|(?<!no )(?:more|fewer)|extra|another)\b", clause))


def _up_to_verb(text: str) -> str:
    words = text.split()
    verb = next((n for n, word in enumerate(words) if is_link(word) and subject_words(" ".join(words[:n]))), None)
    return " ".join(words[:verb])
