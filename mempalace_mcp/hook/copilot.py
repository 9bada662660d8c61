"""Puts Copilot CLI's hook events into the shape that the other clients send."""

from contextlib import suppress

from mempalace_mcp import clients

_NAMES = {"sessionId": "session_id", "transcriptPath": "transcript_path", "toolName": "tool_name"}
_KEPT = ("cwd", "source", "prompt", "reason")


def translated(name: str, sent: dict[str, object]) -> dict[str, object] | None:
    """Return the event, or None for one of a subagent's turn, which the session's own will cover."""
    event = {_NAMES.get(key, key): value for key, value in sent.items() if key in _NAMES or key in _KEPT}
    if parent := sent.get("parentAgentId"):
        if clients.COPILOT.events.get(name, ("",))[0] not in (clients.BEFORE, clients.TOOL, clients.SUBAGENT):
            return None
        event |= {"session_id": parent, "agent_id": sent.get("agentId")}
    arguments = sent.get("toolArgs")
    if isinstance(arguments, str):
        import json

        with suppress(ValueError):
            arguments = json.loads(arguments)
    # A patch comes as bare text.
    event["tool_input"] = arguments if isinstance(arguments, dict) else {"input": arguments}
    if isinstance(result := sent.get("toolResult"), dict):
        import re

        # A command that fails counts as a success, and only its last line tells.
        output = str(result.get("textResultForLlm") or "")
        printed, _, last = output.rpartition("\n")
        ending = re.fullmatch(r"<.{1,250} with exit code (-?\d+)>", last)
        event |= {"tool_response": printed if ending else output, "failed": bool(ending and ending[1] != "0")}
    return event | {"hook_event_name": name}
