"""Take apart the wrappers that several clients put around what a person says."""

import re
from typing import NamedTuple

from mempalace_mcp.readers.turns import RELAYED, Record, Turn, as_dict, as_parts, as_text, clean
from mempalace_mcp.text.passages import Span, trim

SLASH_COMMAND = re.compile(r"(/[\w:.-]{1,100})(?:\s+(.*))?", re.DOTALL)

_PASTE = re.compile(r"(?<!`)<pasted_content( id=\"[^\"<>]{1,40}\")?(?: [^<>]{0,500})?>(?:\r?\n)?")
_REASON = re.compile(
    r"The user (?:doesn't want to|rejected) [^\n]{0,400}?(?:the user said|reason for the rejection|feedback):\s*(.+)",
    re.DOTALL,
)
_LONGEST_BY_HAND = 2000
_GIVES_A_ROLE = re.compile(
    r"(?im)^\W{0,4}(?:you are|you're an?|act as|your (?:task|job|role) is)\b|\b(?:respond|reply|output) only\b"
)
_SHORT_LABEL = 8
_EMPTY_LABEL = re.compile(
    r"(?:(?:(?:option|approach|plan|choice|alternative|variant|solution) )?#?(?:[a-z]|\d{1,2})[.)]?"
    r"|both|neither|(?:the )?(?:first|second|third|last)(?: one| option)?)(?: \(recommended\))?",
    re.IGNORECASE,
)


class Answer(NamedTuple):
    question: str
    answer: str
    # What the chosen option's description adds to a label that says nothing.
    meaning: str = ""
    # The person typed it. The options are the agent's words.
    is_own: bool = False

    def __str__(self) -> str:
        return f"{self.question}\n→ {self.answer}"


def answer(asked: Record, chosen: str) -> Answer:
    """Pair a question, as a client's question tool takes it, with what the person chose."""
    options = {as_text(one.get("label")): as_text(one.get("description")) for one in as_parts(asked.get("options"))}
    labels = [chosen] if chosen in options else dict.fromkeys(chosen.split(", "))
    meanings = (clean(options.get(label, "")) for label in labels if _EMPTY_LABEL.fullmatch(label))
    # Several choices come joined by commas. A short label, such as Yes, may also begin a typed answer.
    has_label = options.keys() >= set(labels) or any(len(one) > _SHORT_LABEL and one in chosen for one in options)
    is_own = ("options" in asked or asked.get("type") == "text") and not has_label and chosen != "(notes only)"
    return Answer(as_text(asked.get("question")), chosen, "; ".join(filter(None, meanings)), is_own)


def questions(arguments: object) -> list[Record]:
    return as_parts(as_dict(arguments).get("questions"))


def mark_answers(turn: Turn, answers: list[Answer]) -> None:
    """Say where the answers stand in the turn, and spell out their meanings. Its key stays as it is."""
    pieces, spans, done, added = [], [], 0, 0
    for one in answers:
        said, question = clean(str(one)), clean(one.question)
        if (start := turn.text.find(said, done)) < 0:
            break
        meaning = f": {one.meaning}" if one.meaning else ""
        end = start + len(said)
        asked = Span(start + added, start + added + len(question))
        spans.append((asked, Span(end + added - len(clean(one.answer)), end + added + len(meaning))))
        pieces += [turn.text[done:end], meaning]
        done, added = end, added + len(meaning)
    text = "".join(pieces) + turn.text[done:]
    turn.reword(text, turn.written.replace(turn.text, text))
    turn.answered = tuple(spans)
    turn.own_answers = tuple(span for (_, span), one in zip(spans, answers, strict=False) if one.is_own)
    turn.question = "\n".join(" ".join(asked.of(turn.text).split()) for asked, _ in spans)


def unwrap_pastes(turn: Turn) -> None:
    """Remove the wrappers of pasted text, and say where that text stands. The turn's key stays as it is."""
    whole, spans = _unwrapped(turn.text)
    if spans:
        turn.reword(whole.strip(), _unwrapped(turn.written)[0])
        lead, trimmed = len(whole) - len(whole.lstrip()), (trim(whole, span) for span in spans)
        turn.pasted = tuple(Span(start - lead, end - lead) for start, end in trimmed if end > start)


def _unwrapped(text: str) -> tuple[str, list[Span]]:
    pieces, spans, done, length = [], [], 0, 0
    while opening := _PASTE.search(text, done):
        closing = f"</pasted_content{opening[1] or ''}>"
        if (end := text.find(closing, opening.end())) < 0:
            closing, end = "", len(text)
        typed = text[done : opening.start()]
        pasted = re.sub(r"\r?\n\Z", "", text[opening.end() : end].removesuffix("</pasted_content>"))
        spans.append(Span(length + len(typed), length + len(typed) + len(pasted)))
        pieces += [typed, pasted]
        done, length = end + len(closing), spans[-1].end
    return "".join(pieces) + text[done:], spans


def mark_scripted(turn: Turn) -> None:
    """Mark a prompt from the command line. People and programs both send those, but only a program gives a role."""
    turn.scripted = True
    turn.form = RELAYED if len(turn.text) > _LONGEST_BY_HAND or _GIVES_A_ROLE.search(turn.text) else ""


def command_speech(name: str, arguments: str) -> str:
    """Return what a person said with a slash command. With one word or none, the name is kept too."""
    words = arguments.split(None, 1)
    return arguments if len(words) > 1 or not "".join(words).isascii() else " ".join([name, *words]).strip()


def inside(text: str, name: str) -> str:
    """Return the content of the first element of that name, or nothing."""
    return text.partition(f"<{name}>")[2].partition(f"</{name}>")[0]


def refusal_reason(error: str) -> str:
    """Return what the person said in refusing a tool call, which the client puts after its own words."""
    return found[1] if (found := _REASON.match(error)) else ""
