"""Tell what a person typed from what Claude Code wrote in their place."""

import re
from typing import NamedTuple

from mempalace_mcp.readers.agents import markup
from mempalace_mcp.readers.turns import joined, without_tags

_ANYWHERE = (
    r"system-reminder|ide_(?:opened_file|selection|diagnostics)"
    r"|(?:user-prompt-submit|session-start|session-end|pre-tool-use|post-tool-use|pre-compact|stop)-hook"
)
# These are the client's only where they open a message. Further on, a person is writing about them.
_LEADING = (
    r"command-(?:name|message|args|contents|stdout|stderr)|local-command-(?:stdout|stderr|caveat)"
    r"|bash-(?:input|stdout|stderr)|teammate-message"
)
_OPENS = re.compile(rf"<(?:{_LEADING})[ >]")
_NOT_THE_HUMAN = re.compile(
    r"\s*(?:\[Request interrupted|<(?:task|agent|bash)-notification>|(?:Subagent)?Stop hook feedback:"
    r"|Operation stopped by hook\b"
    r"|Caveat: The messages below were generated|\{\s*\"task_id\"\s*:)"
)
# What follows these sets up the client, and says nothing about the work.
_SETTINGS = frozenset(
    "add-dir agents clear color config context copy effort exit export fast help hooks ide login logout mcp memory "  # noqa: SIM905
    "model output-style permissions plugin plugins rename resume rewind sandbox skills status theme usage".split()
)
_RELAY = re.compile(r"<(channel(?= [^<>]{0,1000}?\bsource=)|scheduled-task|cross-session-message)( [^<>]{0,1000})?>")
_SENDER = re.compile(r' user="([^"]+)"')
_CLARIFY = "The user wants to clarify these questions"
_PART_ANSWERED = re.compile(r'^ {0,8}- "([^\n]*)"\n {0,8}Answer: ([^\n]+)', re.MULTILINE)

_PLAN = "Implement the following plan:"
_FEEDBACK = "\nUser feedback on this plan:"
_SUMMARY = "This session is being continued from a previous"
_TRAILER = re.compile(
    r"\n(?:If you need specific details from before|If this plan can be broken down into multiple"
    r"|(?:Please c|C)ontinue the conversation from where|Recent messages are preserved"
    r"|The messages after this summary are)"
)


class Relay(NamedTuple):
    text: str
    sender: str | None


def typed(text: str) -> str:
    """Return the part of a user message that the person typed."""
    if _NOT_THE_HUMAN.match(text) or is_summary(text) or text.lstrip().startswith(_PLAN):
        return ""
    if (rest := without_tags(text, _ANYWHERE)) != text:
        text = rest.strip("\n")  # The client's blocks stood on lines of their own.
    if not _OPENS.match(text.lstrip()):
        return "" if _NOT_THE_HUMAN.match(text) else text
    name, arguments = markup.inside(text, "command-name").strip(), markup.inside(text, "command-args")
    # A command that is a request to the agent opens with its message. One for the client opens with its name.
    is_spoken = text.lstrip().startswith("<command-" if arguments.strip() else "<command-message>")
    said = markup.command_speech(name, arguments) if is_spoken and name.lstrip("/") not in _SETTINGS else ""
    return joined([said, without_tags(text, _LEADING).strip()])


def relayed(text: str, is_marked: bool) -> Relay | None:
    """Return what a channel, a schedule or another session sent. Unless it is marked, its tag must come first."""
    opening = _RELAY.search(text) if is_marked else _RELAY.match(text, len(text) - len(text.lstrip()))
    if not opening:
        return Relay(typed(text), None) if is_marked else None
    closing, body = f"</{opening[1]}>", text[opening.end() :]
    if closing not in body:
        return Relay(body, None) if is_marked else None
    senders = set(_SENDER.findall("".join(tag[2] or "" for tag in _RELAY.finditer(text))))
    body = _RELAY.sub("", body.rpartition(closing)[0]).replace(closing, "\n")
    return Relay(body, senders.pop() if len(senders) == 1 else None)


def rejection(result: str) -> tuple[str, list[markup.Answer]]:
    """Return what the person said in refusing a tool call, or the answers that they gave before they broke off."""
    said = markup.refusal_reason(result)
    if said.startswith((_CLARIFY, "The user has indicated they have provided enough answers")):
        return "", [markup.Answer(*pair) for pair in _PART_ANSWERED.findall(said)]
    return without_tags(said, _ANYWHERE).partition("\n\nNote: The user's next message")[0].rstrip("\n"), []


def plan(text: str) -> tuple[str, str]:
    """Return the approved plan that opens a session, and what the person added to it."""
    if not (text := text.lstrip()).startswith(_PLAN):
        return "", ""
    body, _, feedback = text.removeprefix(_PLAN).partition(_FEEDBACK)
    return _TRAILER.split(body, 1)[0].strip("\n"), feedback.removeprefix(" ")


def is_command(text: str) -> bool:
    return bool(_OPENS.match(text))


def is_summary(text: str) -> bool:
    return text.lstrip().startswith(_SUMMARY)


def summary(text: str) -> str:
    """Return a compaction's summary, without the model's notes before it and the client's words around it."""
    body = without_tags(text.lstrip().partition("\n")[2] if is_summary(text) else text, "system-reminder|analysis")
    body = markup.inside(body, "summary") if body.lstrip().startswith("<summary>") else body
    _, heading, rest = f"\n{body}".partition("\nSummary:")
    return _TRAILER.split(rest if heading else body, 1)[0].strip("\n")
