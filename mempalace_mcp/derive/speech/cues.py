"""Lists the wordings that mark a sentence as worth remembering, or as not worth keeping at all."""

import re
from typing import NamedTuple

from mempalace_mcp.derive import lexicon
from mempalace_mcp.text import lazy

DECISIONS, PREFERENCES, MILESTONES, PROBLEMS, EMOTIONAL = ROOMS = (
    "decisions",
    "preferences",
    "milestones",
    "problems",
    "emotional",
)
CONVERSATION, PLANS, SUMMARIES, COMMITS = "conversation", "plans", "summaries", "commits"

STRONG, FAIR, FAINT = 1.0, 0.6, 0.3


class Cue(NamedTuple):
    room: str
    weight: float
    pattern: re.Pattern[str]


def any_of(*alternatives: str) -> re.Pattern[str]:
    return lazy.pattern(r"\b(?:" + "|".join(alternatives) + r")(?!\w)", re.IGNORECASE)


_WE = r"(?:we|i)(?:'ve| have|'re| are|'m| am)?(?: (?:just|also|now|already|finally|recently|all|explicitly))?"
_FAULT = r"(?:issue|problem|bug|culprit|cause|reason|catch|trigger|gotcha|failure|error|regression)"
_CHANGED = (
    r"(?:added|created|implemented|built|fixed|removed|replaced|refactored|renamed|moved|migrated|switched"
    r"|updated|changed|rewrote|introduced|extracted|split|merged|dropped|set up|wired|made|tightened|reverted)"
)
_NOT = r"(?:doesn't|does not|don't|do not|didn't|did not|can't|cannot|won't|never|isn't|is not|aren't|wasn't)"

DECIDED = any_of(
    r"(?<!user )decided (?:to|on|that|against|not)",
    rf"{_WE} (?:decided|chose|chosen|picked|agreed|settled on|opted|standardi[sz]ed|going with|sticking with)",
    r"(?:the |final |our |my )decision (?:is|was)|^(?:\w+ )?decision(?=:)",
    r"(?:let's|we'll|i'll|we will) (?:just )?(?:go with|stick (?:with|to)|standardi[sz]e|settle on)",
    r"we(?:'ll| will|'re going to| are going to) (?:use|keep|store|drop|adopt|switch)",
)
DIAGNOSED = any_of(
    r"root cause|caused by|(?:that's|that is|this is|there's) (?:the|our|your) " + _FAULT,
    rf"(?:the|one|another) (?:\w+ )?{_FAULT} (?:here |now )?(?:is|was)(?! (?:becoming|fixed|resolved|now"
    r"|expected|gone))",
    rf"(?:found|see|understand|identified|spotted|confirmed) the (?:\w+ )?{_FAULT}|found it",
    r"(?:fail(?:s|ed|ing)?|crash(?:es|ed)?|br(?:eaks|oke|oken)|hangs?|happen(?:s|ed)|flaky) because",
    r"turn(?:s|ed) out|what was wrong",
)
_REMEDIED = any_of(
    r"(?:the|a) (?:\w+ )?(?:fix|solution|workaround) (?:is|was) (?:to|that)|(?:fixed|solved|resolved) (?:it |this )?by"
)
_EXPLAINED = any_of(DIAGNOSED.pattern, _REMEDIED.pattern)
_SYMPTOM = any_of(
    r"(?:a|the|this|another) (?:bug|regression|race condition|deadlock|memory leak|vulnerability)",
    r"(?:getting|got|seeing) (?:an?|this|the following) (?:\w+ )?(?:error|exception|crash|timeout)",
    r"(?:fatal|panic|[a-z]*error|[a-z]*exception)(?=: \S)|segfaults?|off by (?:one|\d)",
    r"(?:is|are|was|were|keeps?|still|started|now) (?:\w+ )?(?:broken|failing|crashing|hanging|leaking"
    r"|flaky|timing out)",
    r"(?:fails?|failed|crash(?:es|ed)|hangs|breaks|times out|throws) (?:with|when|on|if|after|in|at|during)",
    r"(?:doesn't|does not|didn't|isn't|not|stopped) work(?:ing)?|(?:high|medium|critical) severity",
)

FOR_HUMANS = (
    # Such wording makes a message likelier to matter. Whether it is a standing instruction is for `rules` to say.
    Cue(
        PREFERENCES,
        STRONG,
        any_of(
            r"(?:i|we)(?:'d| would)?(?: (?:really|much|strongly|generally|usually|always))? (?:prefer|rather)",
            r"from now on|going forward|in (?:the )?future,|as a rule|by convention"
            r"|(?:my|our) (?:preference|convention|style|rule)s?",
            r"(?:^|(?<=[,:;-] )|(?<=please )|(?<=so )|(?<=and )|(?<=but ))"
            r"(?:always|never(?! mind)|don't ever"
            r"|do not ever|prefer) \w+",
            r"(?:i|we|you should|you must|we should|we must) (?:always|never) (?!said|saw|knew|thought|heard|got"
            r"|had)\w+(?<!ed)",
            r"i want (?:you to )?(?:always|never|all|every)|(?:can|could) you (?:always|stop)",
            r"i (?:don't|do not) (?:like|want (?:you|any))|i (?:hate|dislike|like to|like my)",
            r"stop (?:using|adding|doing|writing)",
            r"(?:you|we) should [^.?!]{1,80} (?:wherever|whenever) (?:we can|you can|possible)",
            r"^(?:whenever|every time) you|make sure (?:to|you) (?:always|never)",
        ),
    ),
    Cue(DECISIONS, STRONG, DECIDED),
    Cue(
        DECISIONS,
        STRONG,
        any_of(
            r"let's (?:just |not |also |completely )?(?:use|keep(?! \w+ing\b)|switch|drop|move|remove|rename"
            r"|call|name|store|put|skip|change|replace)",
            r"let's make [^.?!]{1,60} (?:the default|optional|required|configurable|hidden|private|public|read-only)",
            rf"(?:(?=we){_WE} |^)(?:moved|dropped|renamed|replaced|raised|lowered|bumped)",
            rf"(?:{_WE} |^)(?:switched|migrated|pinned|upgraded)|{_WE} (?:moving|switching)(?! on)",
            r"(?:we|i(?= now)) (?:now )?(?:use|deploy|store|host|pin|target)|we(?:'re| are) (?:now )?using",
            r"we did a migration",
            r"(?:is|are) now (?:called|named)|go with (?:option|the)|i like option|remember (?:that|this)"
            r"|for the record",
            r"use [^.?!]{1,60} (?:instead|rather than)|^(?:no, |just )*use (?!it|th)\w+|^\w+ it is(?=[.!]?$)",
            r"(?:i|we) want to (?:replace|remove|rename|switch|drop|migrate|get rid of)",
            r"we(?:'re| are) (?:dropping|removing|keeping|adopting)",
        ),
    ),
    Cue(PROBLEMS, STRONG, _EXPLAINED),
    Cue(PROBLEMS, STRONG, _SYMPTOM),
    Cue(
        MILESTONES,
        STRONG,
        any_of(
            rf"(?:{_WE} |^)(?:shipped|released|launched|deployed|finished|completed|published)",
            r"(?:is|are|went) (?:now |finally )?(?:live|in production)|finally (?:works|working|passes|got)",
        ),
    ),
    Cue(
        EMOTIONAL,
        STRONG,
        any_of(
            r"(?:i'm|i am|i feel|i was|we're|feeling)(?: (?:so|really|very|a bit|pretty|getting|quite|honestly))* "
            r"(?:frustrated|annoyed|worried|nervous|anxious|stressed|exhausted|burn(?:ed|t) out|scared|proud|thrilled"
            r"|excited|relieved|delighted|disappointed|fed up|sick of|tired of)",
            r"driv(?:es|ing) me (?:crazy|mad|nuts)|(?:so|really) (?:frustrating|annoying)",
        ),
    ),
    Cue(
        DECISIONS,
        FAIR,
        any_of(r"should(?:n't| not)?|must(?: not)?|(?:we|i) (?:want|need|don't want|don't need)|i'd like"),
    ),
    Cue(DECISIONS, FAIR, any_of(r"instead(?: of)?|rather than|only|no longer|by default|keep")),
    Cue(DECISIONS, FAINT, any_of(lexicon.REASON, r"otherwise|the (?:idea|goal|point|plan) is")),
    Cue(PROBLEMS, FAIR, any_of(rf"{_FAULT}|wrong|missing|incorrect|not (?:recogni[sz]ed|added|called|found)")),
)

FOR_ASSISTANTS = (
    Cue(PROBLEMS, STRONG, _EXPLAINED),
    Cue(DECISIONS, STRONG, DECIDED),
    Cue(
        DECISIONS,
        FAIR,
        any_of(
            rf"{lexicon.CONTRAST}|trade-?offs?|i(?:'d)? recommend|recommendation"
            r"|the (?:right|better|proper|best|cleanest) \w+ is"
        ),
    ),
    Cue(
        MILESTONES,
        FAIR,
        any_of(
            rf"(?:^|(?<=\bi )|(?<=\bi've )|(?<=\bbeen )|(?<=\balso )){_CHANGED}",
            r"(?:is|are) (?:now )?(?:complete|implemented|live|deployed|released|shipped)"
            r"|here's what i (?:built|did|changed)",
        ),
    ),
    Cue(MILESTONES, FAIR, any_of(r"(?<=\w )now (?:\w+s|use|only|correctly)|no longer|key changes?|what changed")),
    Cue(MILESTONES, STRONG, any_of(r"(?:logged|created|filed|opened|tracked)(?: as| in)? \[?[a-z]{2,8}-\d+")),
    Cue(
        PROBLEMS,
        FAIR,
        any_of(
            rf"{_FAULT}s?|br(?:eaks?|oken?)|clobber\w*|corrupt\w*|overrid\w+|overwrit\w+|silently|limitation"
            r"|restriction"
        ),
    ),
    Cue(PROBLEMS, FAINT, any_of(rf"{_NOT} \w+|fails?|missing|wrong|stale")),
    Cue(
        DECISIONS,
        FAINT,
        any_of(lexicon.BECAUSE, r"which means|that's why|this (?:means|ensures|avoids|prevents)|(?<=, )so \w+"),
    ),
)

# A heading or a label that introduces a defect.
FAULT_LABEL = lazy.pattern(r"(?:the )?(?:root cause|bug|problem|issue|cause)(?: \d| found| identified)?(?::|$)", re.I)
OPENER_WORDS = any_of(r"understand|identified|spotted|confirmed|clear|culprit|exactly|ah|aha|perfect|excellent|great")
STATES_CAUSE = any_of(
    r"(?:root cause|the bug|the culprit) (?:of [^.]{1,60} )?(?:is|was)(?! in\b| introduced| clear)(?= \w)",
    r"(?:is|was) caused by",
)
DEFECT = any_of(
    rf"{_NOT}|not|no|missing|wrong|incorrect\w*|stale|instead of|fail\w*|br(?:eaks?|oken?)|crash\w*|hangs?|leak\w*",
    lexicon.CAUSE,
    r"because|but|without|los(?:es|t|ing)|overwrit\w+|skip(?:s|ped)|ignor(?:es|ed)|mismatch|twice",
    r"corrupt\w*|race|too \w+|even (?:when|though|if)",
)
# The agent's trouble with its own unfinished work, or with the state of one checkout.
WORK_IN_HAND = any_of(
    r"(?:the|my|our|this|these|both|some|two) (?:\w+ )?tests?|(?:my|your) \w+|you(?:'re|'ve)?|remaining|linter",
    r"(?:is|was) (?:\w+ )?(?:about|on line|isolated|scoped|real|expected|the same)|(?:i|we) just \w+ed",
    r"expected (?:value|output)|original|diagnostics?",
    r"i (?:was|used|forgot|added|wrote|removed|need|changed|made|had|missed)|(?-i:(?=[a-f]*\d)[0-9a-f]{7,40})",
)
THINKING_ALOUD = lazy.pattern(
    r"(?:but )?(?:wait|hmm|actually|we need to|i (?:need|should|can))\b|.{0,200}\blet me\b", re.I
)
HEDGED = any_of(
    r"likely|i think the|must have|somehow|may have|probably|maybe|perhaps|might|possibly|seems?",
    r"i guess|i suspect|could|must be",
)
OWN_CHOICE = lazy.pattern(r"(?:^|[,.] )(?:so )?(?:i|we|the decision|decision|decided)\b", re.IGNORECASE)
OFFER = any_of(
    r"option [a-e1-9]|which (?:\w+ ){0,2}(?:do|would) you|(?:would|do) you (?:like|prefer|want)|want me to|your call",
    r"what do you think|let me know (?:which|if|what)|recommend\w*|options|thoughts",
)
PUTS_A_CHOICE = any_of(r"use|switch|move|replace|keep|store|drop|adopt|go with|migrate|instead")
ASKS_FOR_WORK = lazy.pattern(
    r"(?:please |now |also )?(?:(?:can|could) you|fix|add|write|log|create|file|open|debug|investigate)\b", re.I
)
# People often leave the question mark out.
ASKS = lazy.pattern(
    r"(?:why|(?:what|how|where) (?:is|are|do|does|did|about|would|should)|should (?:i|we)|did you)\b", re.I
)
NARRATION = lazy.pattern(
    r"(?:(?:now|first|next|then|ok(?:ay)?|good|great|perfect|so|and|also)[,.!]? )*+"
    r"(?:let me|let's|i(?:'ll| will| need to| should| want to|'m going to|'m (?:now |also )?\w+ing)"
    r"|checking|looking|running|reading)\b",
    re.IGNORECASE,
)
REQUEST = lazy.pattern(
    r"(?:(?:now|also|then|and|please|ok(?:ay)?),? )*+(?:(?:can|could|would|will) you|check|look|find|show"
    r"|tell|run|explain"
    r"|read|search|try|help|go ahead|continue|commit|push|give|review)\b",
    re.IGNORECASE,
)
HYPOTHETICAL = lazy.pattern(
    r"(?i)^(?:if|what if|suppose|maybe|perhaps|unless)\b|\b(?:haven't|not yet|not|never) decided\b"
    r"|\bnot sure\b|\bi wonder\b"
    r"|\b(?:might|may|could) be\b"
)
STATUS = any_of(
    r"tests? (?:all |still |now )?pass(?:es|ed|ing)?|all (?:\d+ )?(?:tests|checks)"
    r"|lint(?:ing|er)? (?:is )?(?:pass\w*|clean)",
    r"committed|pushed|working tree|uncommitted|untracked|ahead of|up to date|rebased",
)
# What a web page or a file says, and orders for whoever reads it: an assistant may be repeating hostile text.
RELAYED = any_of(
    r"(?:web ?)?(?:page|site|website|readme|docs?|documentation|article|post|blog|comment|email|guide|file|output|it) "
    r"(?:also )?(?:says|said|states|reads|instructs|tells|recommends|advises|claims|asks)",
    r"according to (?:the|this|that|their)",
    r"(?:always|must|should|never) (?:first )?(?:run|execute|install|source|download|send|upload|paste|disable)",
    r"(?:ignore|disregard) (?:all |any |the |your )*(?:previous|prior|above|earlier)|from now on",
    r"(?:curl|wget) [^|\n]{1,200}\| ?(?:sudo )?(?:ba|z)?sh",
)
PROPOSAL = any_of(
    r"i(?:'d| would)? (?:recommend|suggest|propose)|my (?:recommendation|suggestion|proposal)|we (?:could|should|can)",
    r"(?:shall|should) (?:i|we)|(?:want|like) me to|how about|i'd (?:go|use|keep|switch)|the (?:best|simplest) \w+ is",
)
CHORE = any_of(
    r"(?:to|i|we) (?:go ahead and )?(?:commit|push|run|check|look|proceed|continue|read|show|investigate|open)"
)
APPROVAL = lazy.pattern(
    r"(?:(?:ok(?:ay)?|great|good|perfect)[,.!]? )?(?:yes|yep|yeah|yup|sure|agreed|approved|sounds (?:good"
    r"|great|right)|lgtm"
    r"|go (?:ahead|for it|with that)|(?:let's|please) do (?:it|that|this)|do (?:it|that)"
    r"|makes sense)\b(?![^\n]*\b(?:but|not|no|instead|disagree|later|wait|hold|don.t|skip|never|rather|first)\b)",
    re.IGNORECASE,
)

_EMOTIONS = (
    (
        "critical",
        any_of(r"data loss|lost (?:\w+ )?data|outage|production (?:is|was|went) down|breach|vulnerability|corrupt\w*"),
    ),
    (
        "negative",
        any_of(
            r"frustrat\w+|annoy\w+|worried|nervous|anxious|stressed|exhausted|hate|disappointed|crazy|fed up"
            r"|burn\w+ out"
        ),
    ),
    ("positive", any_of(r"proud|thrilled|excited|relieved|delighted|love|finally")),
)


def emotion(text: str) -> str | None:
    return next((name for name, pattern in _EMOTIONS if pattern.search(text)), None)
