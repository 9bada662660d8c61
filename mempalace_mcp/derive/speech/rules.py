"""Tells a standing instruction from a complaint, a symptom or a single wish that has the same words in it."""

import re

from mempalace_mcp.derive.speech.cues import any_of
from mempalace_mcp.text import lazy

# A verb in its plain form: "never push" gives an order, where "never pushes" and "never pushed" report a fault.
_ORDER = (
    r"(?!(?:seen|heard|been|done|got|saw|had|knew|thought|said|ran|made|gone|went|came|mind|again|before|true|false|null"
    r"|empty|the|an?|it|there|i|we|you|they|my|our|your|that|this|in|on|at|an?y\w*|every\w*|no\w*)\b)"
    r"(?:[a-z-]+(?<![^su]s)(?<![^e]ed)(?<!\w{3}ing)|embed|alias)\b"
)
_OPENING = r"(?:^(?:(?:also|and|but|so|ok|okay|just) )*+|(?<=[,:;—–-] )(?:(?:and|but|so) )?|(?<=please ))"
_REQUEST = lazy.pattern(r"(?:please,? )?(?:can|could|would) you (?:please )?(?:always|never|stop \w+ing)\b", re.I)
_STANDING = any_of(
    rf"{_OPENING}(?:always|never|don't ever|do not ever) {_ORDER}|{_OPENING}prefer \w+",
    rf"(?:(?:you|we) (?:should|must|need to)|i want you to|(?:make sure|remember) (?:to|you))"
    rf" (?:always|never) {_ORDER}",
    r"(?:i|we) (?:always|never) (?:want|prefer)|we (?:always|never) (?:use|commit|push|merge|squash|rebase|deploy)",
    r"(?:i|we)(?: (?:really|much|strongly|generally|usually))? prefer (?!(?:the|this|these|those|your|it|option)\b)\w+",
    r"(?:i|we)(?:'d| would) (?:prefer|rather) (?:that |if )?you|i (?:don't like|do not like|hate) (?:it )?when you",
    r"from now on|going forward(?! with)|as a rule(?=,)|by convention|in (?:the )?future,? (?:please|don't|do not|use)",
    r"(?:my|our) (?:preference|convention|style|rule)(?: is|(?=:))|i like my",
    rf"{_OPENING}stop (?:using|adding|writing|putting|asking)",
    r"(?:you|we) should [^.?!]{1,80} (?:wherever|whenever) (?:we can|you can|possible)",
    rf"^(?:whenever|every time) you [^,]{{3,100}}, {_ORDER}",
    r"(?:don't|do not) [^.?!]{3,80}"
    r" (?:unless (?:i (?:\w+ )?(?:ask|say|tell)|asked|told)|without (?:asking|being asked))",
    r"^(?:please |remember to |make sure to )*+run [^.?!]{3,80} (?:before|after) (?:every|each) \w+",
)
_LIMITED = any_of(r"for now|yet|today|this time|(?:in|for) this (?:session|task|pr|branch|case|one)")


def is_standing(sentence: str) -> bool:
    """Say whether a sentence of a person's asks for something to hold from now on."""
    return bool(_STANDING.search(sentence)) and not _LIMITED.search(sentence)


def is_standing_request(sentence: str) -> bool:
    """Say whether it does so in the form of a question, as in "Can you always run the linter?"."""
    return bool(_REQUEST.match(sentence)) and not _LIMITED.search(sentence)
