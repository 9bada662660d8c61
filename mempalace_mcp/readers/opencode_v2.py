"""Put the messages of OpenCode 2 into the shape of version 1, so that one reader serves both."""

import sqlite3
from collections.abc import Iterator

from mempalace_mcp.readers.turns import Record, as_dict, as_parts, as_text, from_json

# Its words for a call that did not run, and those of version 1, which the reader knows.
_REFUSAL = "The user rejected permission to use this specific tool call"
_BY_CLIENT = ("Permission denied: ", "This non-interactive run")
_ABORTED = {"The user declined this tool call": _REFUSAL, "Tool execution interrupted": "Tool execution aborted"}
_NOTICES = (
    *("system", "synthetic", "skill", "shell", "idle", "compaction"),
    *("agent-switched", "model-switched", "location-switched"),
)


def messages(db: sqlite3.Connection, session: str) -> Iterator[tuple[str, Record, list[Record]]]:
    """Yield each message's id, its header and its parts."""
    rows = db.execute("SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq", [session])
    for key, kind, data in rows:
        if found := _converted(kind, as_dict(from_json(data))):
            yield key, *found


def _converted(kind: object, message: Record) -> tuple[Record, list[Record]] | None:
    """Return a message's header and parts, or None for one of the client's own notices."""
    time = {name: as_dict(message.get("time")).get(name) for name in ("created", "completed")}
    if kind == "user":
        # Only its full-screen interface lists the agents that a prompt mentions. Nothing marks `opencode run`.
        return {"role": "user", "time": time, "may_be_scripted": "agents" not in message}, [_text(message.get("text"))]
    if kind == "compaction" and message.get("status") == "completed":
        time["completed"] = time["created"]
        return {"role": "assistant", "time": time, "mode": "compaction"}, [_text(message.get("summary"))]
    if kind in _NOTICES:
        return None
    if kind != "assistant":
        # A kind that a later version adds is not filed. It stays in sight, so that a lost reply can be noticed.
        time["completed"] = time["created"]
        return {"role": "assistant", "time": time}, [{"type": "text", "text": str(message)[:200], "ignored": True}]
    info: Record = {"role": "assistant", "time": time}
    if (error := as_dict(message.get("error"))) and error.get("type") != "aborted":
        info["error"] = {"data": {"statusCode": error.get("status"), "message": error.get("type")}}
    return info, [_call(part) if part.get("type") == "tool" else part for part in as_parts(message.get("content"))]


def _text(text: object) -> Record:
    return {"type": "text", "text": text}


def _call(part: Record) -> Record:
    state = as_dict(part.get("state"))
    ended = {
        "output": "\n".join(as_text(one.get("text")) for one in as_parts(state.get("content"))),
        "error": _error(as_dict(state.get("error"))),
        "time": {"end": as_dict(part.get("time")).get("completed")},
    }
    return {"type": "tool", "tool": part.get("name"), "callID": part.get("id"), "state": state | ended}


def _error(error: Record) -> str:
    message = as_text(error.get("message"))
    if error.get("type") != "permission.rejected":
        return _ABORTED.get(message, message)
    # A setting's refusal and a person's own words have the same type.
    is_clients = message.startswith(_BY_CLIENT)
    return f"Tool execution denied: {message}" if is_clients else f"{_REFUSAL} with the following feedback: {message}"
