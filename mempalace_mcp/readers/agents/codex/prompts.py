"""Tell what a person typed from what Codex and its apps wrote around it."""

import re
from typing import NamedTuple

from mempalace_mcp.readers.agents import markup
from mempalace_mcp.readers.turns import RELAYED, as_dict, as_parts, as_text, from_json, without_tags

APPROVAL = "Implement the plan."

_INJECTED = (
    r"environment_context|turn_aborted|user_instructions|user_shell_command|subagent_notification"
    r"|in-app-browser-context|codex_internal_context|goal_context"
)
# A person may write these tags too, so they are the client's only where they open a message.
_LEADING = re.compile(r"\s*<(?:INSTRUCTIONS>|skill>\s*<name>)")
_NOT_THE_HUMAN = re.compile(
    r"\s*(?:# AGENTS\.md instructions(?: for |\s*<INSTRUCTIONS>)|The following is the Codex agent history)"
)
_PLAN = re.compile(r"\s*(?:PLEASE IMPLEMENT THIS PLAN:|A previous agent produced the plan below[^\n]*)")
_RELAY = re.compile(r"\s*(?:<(heartbeat|codex_delegation)>|Automation: [^\n]*\nAutomation ID: )")
_OLD_REQUEST = "## My request for Codex:"
_REQUEST = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)
_APPS_BLOCK = re.compile(r"\s*(?:#{1,2} [^\n]{1,100}:[ \t]*\r?\n|<[a-z-]{1,40}[ >]|The attached pasted text|## My req)")
_COMMENTS = re.compile(r"^# (?:Diff|Browser) comments:", re.MULTILINE)
_SECTION = re.compile(r"^(?:# [A-Z][^\n]{0,80}:|## (?:User Comment|Comment|Requested annotation) \d+)$", re.MULTILINE)
_FILE = re.compile(r"^File: ([^\n]+)", re.MULTILINE)
_CAPTION = "\nThe next image "
_REPLY = "send_user_message_question_reply"


class Prompt(NamedTuple):
    text: str = ""
    form: str = ""
    plan: str = ""
    answers: tuple[markup.Answer, ...] = ()


def prompt(text: str) -> Prompt:
    if _NOT_THE_HUMAN.match(text):
        return Prompt()
    if relay := _RELAY.match(text):
        if relay[1]:
            text = markup.inside(text, "instructions") or markup.inside(text, "input")
        return Prompt(text, RELAYED)
    text = _request(text)
    if opening := _PLAN.match(text):
        return Prompt(plan=text[opening.end() :].lstrip("\n"))
    if text.lstrip().startswith(f"<{_REPLY}>"):
        replies = as_parts(from_json(markup.inside(text, _REPLY)))
        answers = tuple(markup.answer(one, said) for one in replies if (said := as_text(one.get("answer"))))
        return Prompt("\n\n".join([*map(str, answers), without_tags(text, _REPLY)]), answers=answers)
    return Prompt(text, RELAYED if text.strip() == APPROVAL else "")


def answers(arguments: object, output: str) -> list[markup.Answer]:
    """Return the person's answers to `request_user_input`."""
    given, found = as_dict(as_dict(from_json(output)).get("answers")), []
    for asked in markup.questions(arguments):
        chosen = as_parts(as_dict(given.get(as_text(asked.get("id")))).get("answers"))
        said = (as_text(one.get("text")).removeprefix("user_note: ").strip() for one in chosen)
        if text := ", ".join(filter(None, said)):
            found.append(markup.answer(asked, text))
    return found


def summary(message: str) -> str:
    """Return a compaction's summary without the client's opening words."""
    return message.partition("\n")[2] if message.startswith("Another language model started") else message


def _request(text: str) -> str:
    """Return the request and the person's comments, without the blocks that an app puts before them."""
    is_built = _APPS_BLOCK.match(text)
    text = without_tags(text, f"{_INJECTED}|INSTRUCTIONS|skill" if _LEADING.match(text) else _INJECTED)
    headings = list(_REQUEST.finditer(text)) if is_built else []
    if headings:
        context, request = text[: headings[-1].start()], text[headings[-1].end() :].removeprefix("\n")
    elif is_built and (_COMMENTS.match(text.lstrip()) or text.lstrip().startswith("# Context from my IDE setup:")):
        context, request = text, ""
    else:
        return text.rpartition(_OLD_REQUEST)[2]
    comments = _comments(context)
    return "\n\n".join([*comments, request.partition(_CAPTION)[0].strip()]) if comments else request


def _comments(context: str) -> list[str]:
    found = []
    start = _COMMENTS.search(context)
    for section in _SECTION.split(context[start.start() :]) if start else []:
        about, label, comment = section.partition("\nComment:")
        if label and comment.strip():
            file = _FILE.search(about)
            found.append(f"{comment.strip()}\n(on {file[1].strip()})" if file else comment.strip())
    return found
