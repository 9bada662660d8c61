"""Judges whether a stored passage is clear enough to be said unasked, as in a briefing."""

import re

from mempalace_mcp.derive import lexicon
from mempalace_mcp.derive.speech import acceptance, cues, pastes, rules, standalone, statements
from mempalace_mcp.derive.speech.cues import DECISIONS, PREFERENCES, PROBLEMS, any_of
from mempalace_mcp.derive.speech.extraction import Message
from mempalace_mcp.derive.speech.statements import Sentence

_LONGEST = 320
_MOST_SENTENCES = 3
_TITLES_SUBJECT = 3
# How many keywords name the subject of a statement. A rule can be as short as "Always use uv."
_SUBJECT = {PREFERENCES: 1, DECISIONS: 2, PROBLEMS: 5}

_ANSWER = "\n→ "
# The label of the option that was picked, whose words follow it.
_LABEL = re.compile(r"(?:^|(?<=→ ))[#* ]{0,8}(?:(?:Option|Approach) )?[A-E1-9][.):][* ]++")
_TITLE = re.compile(r"# (?:(?:\w+ )?plan: |[A-Z]{2,8}-\d+: )?(.{1,150})(?:\n|$)", re.IGNORECASE)
# A plan with such a title changes a design. One that fixes, adds or tests something is only a piece of work.
_CHOOSES = re.compile(r"(?:use|replace|remove|drop|switch|migrate|move|rename|change|store|keep|adopt|make) ", re.I)
# "Let's move the file" is a one-off task. A lasting choice gives a reason, rules something out, or ends something.
_LASTS = any_of(lexicon.REASON, r"instead|rather than|not|we (?:now )?use|remove|replace|drop\w*|switch\w*|migrat\w+")
_OF_THE_MOMENT = any_of(
    r"this(?! (?:repo|repository|project|codebase)\b)|these|those|here",
    r"for now|yet|again|today|tomorrow|yesterday|current(?:ly)?|upcoming|i think|i see|let me",
    r"(?:phase|step|option|approach) #?(?:\d|(?-i:[A-E]))|lines? \d+|as well|too(?=\W*$)",
)


def stands_alone(text: str, room: str, by_human: bool) -> bool:
    """Say whether the text plainly states a rule, decision or problem, as its room says, and names its subject.

    It is stricter than the rooms are, and reads nothing but the text, so it also sifts what an earlier release filed.
    Of an approved plan it judges the title, which is the first line.
    """
    if room not in _SUBJECT or (room == PREFERENCES and not by_human):
        return False
    text = text.replace("’", "'")
    if room == DECISIONS and not by_human and (title := _TITLE.match(text)):
        return bool(_CHOOSES.match(title[1])) and _is_timeless(title[1], _TITLES_SUBJECT)
    if len(text) > _LONGEST or not _is_timeless(_LABEL.sub("", text), _SUBJECT[room]):
        return False
    if room != PREFERENCES and cues.STATUS.search(text):
        return False
    question, is_answered, answer = text.partition(_ANSWER)
    if is_answered:
        return room == DECISIONS and _is_clear_answer(question, _LABEL.sub("", answer))
    if room == DECISIONS and not (cues.DECIDED.search(text) or _LASTS.search(text)):
        return False
    sentences = [sentence for group in Message(text, by_human).groups for sentence in group]
    if len(sentences) > _MOST_SENTENCES or pastes.find(text) or not all(map(_is_running_text, sentences)):
        return False
    stated = statements.by_human(sentences) if by_human else statements.by_assistant(sentences, False)
    return list(stated) == [(room, 0, len(sentences))] and not sentences[0].leans


def _is_timeless(text: str, least: int) -> bool:
    is_passing = _OF_THE_MOMENT.search(text) or cues.HEDGED.search(text.removeprefix("Could you"))
    return not is_passing and len(standalone.subject(text)) >= least


def _is_running_text(sentence: Sentence) -> bool:
    is_aside = sentence.raw.startswith(("(", "→")) or sentence.raw.count("`") % 2
    is_said = sentence.is_prose or rules.is_standing_request(sentence.wording)
    return is_said and not (sentence.is_listed or sentence.breaks or is_aside)


def _is_clear_answer(question: str, answer: str) -> bool:
    is_one_question = question.endswith("?") and "\n" not in question + answer
    return is_one_question and acceptance.is_decisive(question, answer) and not standalone.leans(answer.strip("*"))
