"""Lists what the person and their agent said in a transcript. It shares no code with the product's readers."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

Record = dict[str, Any]
Lines = list[tuple[int, Record]]

# What Claude Code writes in the person's place.
_ELEMENTS = re.compile(
    r"<(system-reminder|task-notification|agent-message|ide_\w+|local-command-\w+|bash-\w+|command-(?:name|message))"
    r"(?: [^>]*)?>.*?</\1>",
    re.DOTALL,
)
_NOTICES = (
    "[Request interrupted by user",
    "Operation stopped by hook:",
    "The user wants to clarify these questions.",
    "<task-notification>",
    "<agent-notification>",
    '{"task_id":',
)
_PLAN = re.compile(r"Implement the following plan:(.*?)(?:If you need specific details from before .*)?", re.DOTALL)
_REJECTION = re.compile(r"The user doesn't want .*?the user said:\n(.*?)(?:\n\nNote: The user's next .*)?", re.DOTALL)
_CODEX_CONTEXT = re.compile(r"\A\s*# .*?\n## My request for Codex:", re.DOTALL)
_CODEX_MARKUP = re.compile(r"(?<!`)</?proposed_plan>|<oai-mem-citation>.*</oai-mem-citation>", re.DOTALL)


@dataclass(frozen=True)
class Said:
    line: int
    role: str
    text: str
    # It is the same in each transcript that has a copy of the message.
    key: object = None
    # Some of the client's own text was taken from round it, so the white space at the joints is not judged.
    is_unwrapped: bool = False
    # An answer or a command's arguments, which may come back with the question or the command's name.
    is_part: bool = False
    # It was typed while the agent worked, so it has two places: where it was typed, and where it was delivered.
    is_queued: bool = False
    # It is in a subagent's transcript, and counts only if it is a copy of a message of the parent's.
    is_delegated: bool = False
    # The session that its record names, where that can differ from the file's.
    session: str | None = None


def messages(path: Path) -> list[Said]:
    text = path.read_text(encoding="utf-8")
    if text.startswith("{\n"):
        found, family = _document(json.loads(text)), path.stem
    else:
        lines = list(_records(text))
        first = lines[0][1]
        if first.get("type") == "session_meta":
            found, family = _codex(lines), first["payload"].get("forked_from_id") or first["payload"]["id"]
        else:
            found, family = (_copilot if first.get("type") == "session.start" else _claude_code)(lines), path.stem
    unique, times = dict[object, Said](), Counter[tuple[str, str]]()
    for one in found:
        if one.text.strip():
            times[one.role, one.text] += 1
            key = (one.key or (family, times[one.role, one.text]), one.role, one.text)
            unique.setdefault(key, replace(one, key=key))
    return list(unique.values())


def _records(text: str) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            yield number, json.loads(line)
        except ValueError:
            continue


def _texts(content: str | list[Record] | None) -> list[str]:
    return [content] if isinstance(content, str) else [part["text"] for part in content or () if part.get("text")]


def _joined(line: int, role: str, texts: list[str]) -> Said:
    return Said(line, role, "\n".join(texts), is_unwrapped=len(texts) > 1)


def _claude_code(lines: Lines) -> Iterator[Said]:
    found: list[Said] = []
    waiting: dict[str, int] = {}
    for line, record in lines:
        is_enqueued = record.get("operation") == "enqueue"
        for one in _claude_code_record(line, record):
            one = replace(one, key=record.get("uuid") or record["timestamp"], session=record.get("sessionId"))
            if not is_enqueued and (place := waiting.pop(one.text.strip(), None)) is not None:
                found[place] = replace(one, is_queued=True)
                continue
            if is_enqueued:
                waiting[one.text.strip()] = len(found)
            found.append(replace(one, is_queued=record["type"] in ("queue-operation", "attachment")))
    return iter(found)


def _claude_code_record(line: int, record: Record) -> Iterator[Said]:
    kind, message, attached = record.get("type"), record.get("message", {}), record.get("attachment", {})
    if any(record.get(flag) for flag in ("isSidechain", "isMeta", "isCompactSummary")):
        return
    if kind == "assistant" and message.get("model") != "<synthetic>":
        yield _joined(line, "assistant", _texts(message["content"]))
    elif record.get("operation") == "enqueue":
        # Like any other slash command, a queued one is a message only if it has arguments.
        if not re.fullmatch(r"/[\w:-]+", (queued := _typed(line, record.get("content"))).text):
            yield queued
    elif attached.get("type") == "queued_command":
        yield _typed(line, attached["prompt"])
    elif kind == "user":
        yield _typed(line, content := message["content"])
        results = [text for part in content if isinstance(part, dict) for text in _texts(part.get("content"))]
        for rejection in filter(None, map(_REJECTION.fullmatch, results)):
            yield replace(_typed(line, rejection[1]), is_unwrapped=True)
        if isinstance(result := record.get("toolUseResult"), dict):
            yield from (Said(line, "user", str(one), is_part=True) for one in result.get("answers", {}).values())


def _typed(line: int, content: str | list[Record] | None) -> Said:
    whole = _joined(line, "user", [text for text in _texts(content) if not text.startswith(_NOTICES)])
    if plan := _PLAN.fullmatch(whole.text):
        return Said(line, "assistant", plan[1], is_unwrapped=True)
    text = _ELEMENTS.sub("", whole.text)
    if arguments := re.fullmatch(r"\s*<command-args>(.*)</command-args>\s*", text, re.DOTALL):
        return Said(line, "user", arguments[1], is_part=True)
    return replace(whole, text=text, is_unwrapped=whole.is_unwrapped or text != whole.text)


def _codex(lines: Lines) -> Iterator[Said]:
    questions, is_delegated = set(), isinstance(lines[0][1]["payload"].get("source"), dict)
    for line, record in lines:
        item, found = record["payload"], []
        # The client words the approval of a plan, by repeating it.
        if item.get("type") == "user_message" and not item["message"].startswith("PLEASE IMPLEMENT THIS PLAN:"):
            text = _CODEX_CONTEXT.sub("", item["message"])
            found = [Said(line, "user", text, is_unwrapped=text != item["message"])]
        elif item.get("type") == "message" and item["role"] == "assistant":
            whole = _joined(line, "assistant", _texts(item["content"]))
            texts = _CODEX_MARKUP.split(whole.text)  # A plan is a message of its own.
            found = [replace(whole, text=text, is_unwrapped=whole.is_unwrapped or len(texts) > 1) for text in texts]
        elif item.get("name") == "request_user_input":
            questions.add(item["call_id"])
        elif item.get("call_id") in questions and item.get("output", "").startswith("{"):
            answers = json.loads(item["output"])["answers"].values()
            found = [Said(line, "user", text, is_part=True) for one in answers for text in one["answers"]]
        yield from (replace(one, is_delegated=is_delegated) for one in found)


def _copilot(lines: Lines) -> Iterator[Said]:
    questions = set()
    for line, record in lines:
        data = record["data"]
        if record["type"] in ("user.message", "assistant.message") and not data.get("parentToolCallId"):
            yield Said(line, record["type"].partition(".")[0], data["content"])
        elif data.get("toolName") == "ask_user":
            questions.add(data["toolCallId"])
        elif data.get("toolCallId") in questions and data.get("result"):
            yield Said(line, "user", data["result"]["content"].partition(": ")[2], is_part=True)


def _document(whole: Record) -> Iterator[Said]:
    """Read Gemini CLI's or OpenCode's one JSON document. A message's number stands for its line."""
    is_delegated = "parentID" in whole.get("info", {})
    for number, message in enumerate([] if is_delegated else whole["messages"], 1):
        if (info := message.get("info")) and info.get("summary") is not True:
            spoken = [part for part in message["parts"] if part["type"] == "text" and not part.get("synthetic")]
            yield _joined(number, info["role"], _texts(spoken))
        elif role := {"user": "user", "gemini": "assistant"}.get(message.get("type")):
            yield _joined(number, role, _texts(message.get("displayContent") or message["content"]))
