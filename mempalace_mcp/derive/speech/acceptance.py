"""Finds the decision that a person makes by accepting a proposal, picking an option or answering a question."""

import re

from mempalace_mcp.derive.speech import cues, standalone, statements
from mempalace_mcp.derive.speech.cues import any_of
from mempalace_mcp.derive.speech.extraction import Message, join
from mempalace_mcp.text import lazy, passages
from mempalace_mcp.text.passages import Span

_LONGEST_REPLY = 200
_PROPOSALS_SUBJECT = 5
_ANSWERS_SUBJECT = 3

_PICK = lazy.pattern(
    r"(?:(?:ok(?:ay)?|yes|yeah|no|actually|hmm)[,.]? )*+(?!\d[.)] )"
    r"(?:(?:let's |we'll |i'll |i'd |i )?(?:go with|go for|do|use|take|pick) |i (?:like|prefer|want|choose) )?"
    r"(?:option |approach )?([A-E1-9])(?:,? please| it is| instead| then| sounds good)?"
    r"(?:[.!]*$|[,.] (?!\d|[A-E]\b[,.]|[A-E]$)| because)",
    re.IGNORECASE,
)
_OPTION = lazy.pattern(r"^[#*\- ]{0,8}(?:(?:Option|Approach) ([A-E1-9])\b|([A-E1-9])[.):])", re.MULTILINE)
_CALLS_FOR_CHOICE = any_of(r"options|alternatives|approaches|which (?:\w+ ){0,3}(?:do|would|should) (?:you|we)")
_INTRODUCES = lazy.pattern(r"^#|:\**$|\b(?:ways|options|choices|approaches|alternatives)\b")
_OF_ANY_CHOICE = any_of(cues.OFFER.pattern, r"two|three|four|few|ways|choices|approaches|alternatives|path forward")
# A question about the course of the conversation, whose answer settles nothing about the work.
_PROCEDURAL = any_of(
    r"(?:do|like) next|next steps?|proceed|ready (?:to|for)|(?:the|this|a) (?:\w+ )?plan|(?:which|this) (?:pr|branch)",
    r"(?:are|is) there (?:any|other)\w*|anything else|(?:looks?|sounds?) (?:right|good|correct)|(?:are|did) you \w+",
    r"(?:like|want) me to (?:review|commit|push|run|look|start|continue)|can you|what do you mean",
)
_BARE_LABEL = lazy.pattern(r"(?:option )?[A-E1-9]\W*", re.IGNORECASE)
_UNDECIDED = any_of(r"not sure|(?:don't|do not) know|no idea|let me think|i(?:'m| am) (?:also )?thinking|maybe|later")


def may_accept(reply: str) -> bool:
    """Say whether a reply is worded as a yes or as a pick, before the message that it answers is read."""
    reply = reply.replace("’", "'")
    return len(reply) <= _LONGEST_REPLY and "?" not in reply and bool(cues.APPROVAL.match(reply) or _PICK.match(reply))


def accepted(proposal: Message, reply: str) -> str | None:
    """Return the words of the agent's last message that the reply turns into a decision."""
    if not may_accept(reply) or cues.RELAYED.search(proposal.text):
        return None
    if pick := _PICK.match(reply.replace("’", "'")):
        return _picked(proposal, pick[1].upper())
    return None if standalone.points_away(reply) else _recommended(proposal)


def is_decisive(question: str, answer: str) -> bool:
    """Say whether an answer settles something about the work, and is understood with only its question."""
    asked = next((s.of(question) for s in passages.sentences(question)), "")
    if "?" in answer or _UNDECIDED.search(answer) or _PROCEDURAL.search(question) or standalone.leans(asked):
        return False
    if _BARE_LABEL.fullmatch(answer):
        return len(_OPTION.findall(question)) > 1
    is_whole = not answer.endswith(":") and len(question) + len(answer) <= passages.MAX_CHARACTERS
    return is_whole and bool(answer) and len(standalone.subject(f"{question} {answer}")) >= _ANSWERS_SUBJECT


def _recommended(proposal: Message) -> str | None:
    for group in reversed(proposal.groups[-3:]):
        for n, sentence in enumerate(group):
            if not cues.PROPOSAL.search(sentence.wording) or cues.CHORE.search(sentence.wording) or sentence.leans:
                continue
            is_offer = sentence.is_question and " or " not in sentence.wording
            run = group[n : n + 1 if is_offer else statements.run_from(group, n)]
            # With its closing "Shall I?" it is the passage that is already stored, which then only changes room.
            is_whole = not n and all(one.is_question for one in group[len(run) :])
            said = join(group if is_whole else run).of(proposal.text) if run else ""
            if len(standalone.subject(said)) >= _PROPOSALS_SUBJECT and (
                not is_offer or cues.PUTS_A_CHOICE.search(said)
            ):
                return said
    return None


def _picked(proposal: Message, label: str) -> str | None:
    """Return the option with that label, after the question that it answers."""
    text = proposal.text
    own = [Span(0, len(text))] if proposal.within is None else proposal.within
    options = [option for part in own for option in _OPTION.finditer(text, *part)]
    # A list without the word "option" may be of steps or findings, unless the message calls for a choice.
    options = [option for option in options if option[1]] or (options if _CALLS_FOR_CHOICE.search(text) else [])
    matching = [n for n, option in enumerate(options) if label in option.groups()]
    if len(options) < 2 or len(matching) != 1:
        return None
    n = matching[0]
    end = options[n + 1].start() if n + 1 < len(options) else len(text)
    option = text[options[n].start() : end].split("\n\n")[0].split("\n```")[0].strip()
    sentences = [sentence for group in proposal.groups for sentence in group]
    before = [one for one in sentences if one.span.end <= options[0].start()]
    after = [one for one in sentences[-2:] if one.is_question and one.span.start > options[-1].start()]
    lead_ins = [one for one in before[:-3:-1] if _INTRODUCES.search(one.raw)]
    nearby = (one for one in [one for one in before[-3:] if one.is_question] + after + lead_ins if not one.is_listed)
    topics = (one.raw for one in nearby if len(standalone.subject(_OF_ANY_CHOICE.sub("", one.wording))) >= 2)
    question = next((topic for topic in topics if not standalone.leans(topic.rstrip(":*"))), "")
    if option.rstrip("*").endswith((":", "?")) or standalone.is_errand(option) or len(option) > passages.MAX_CHARACTERS:
        return None
    if question:
        return f"{question}\n→ {option}"
    # With no question to go by, the option has to say by itself what it is about.
    wording = _OPTION.sub("", option, count=1).lstrip(":* ")
    is_plain = cues.PUTS_A_CHOICE.match(wording) and not standalone.leans(wording)
    return option if is_plain and len(standalone.subject(wording)) >= _ANSWERS_SUBJECT else None
