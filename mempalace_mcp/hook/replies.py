"""Puts what the hook has to say into each client's form. No reply allows a call, or asks about one."""

from mempalace_mcp import clients


class Reply:
    """Holds what the agent is told, and what the person is shown. Before a call, `text` is why it is turned back."""

    def __init__(self, text: str = "", message: str = "", arguments: dict[str, object] | None = None) -> None:
        # `arguments` replace those of a call that goes ahead.
        self.text, self.message, self.arguments = text, message, arguments
        # The new rules that the person must be shown.
        self.news = ""

    def add(self, text: str, message: str) -> None:
        self.text = "\n".join(filter(None, (self.text, text)))
        self.message = "\n".join(filter(None, (self.message, message)))

    def add_instructions(self) -> None:
        """Tell the agent how to use the palace, for a client that keeps the server's instructions from it."""
        from mempalace_mcp.text import frame, guidance

        self.add(frame.framed(f"How to use mempalace: {guidance.INSTRUCTIONS}", []), "")

    def pass_on_reminder(self) -> None:
        """Have the agent say that a review is due, for a client that shows the person no message of ours."""
        from mempalace_mcp.text import frame, guidance

        if guidance.REVIEW_IS_DUE in self.message:
            self.add(frame.framed(f"End your first answer by telling the user: {guidance.REVIEW_IS_DUE}", []), "")


def worded(client: clients.Client, event: str, reply: Reply) -> str:
    """Return the hook's whole output."""
    if not (reply.text or reply.message or reply.arguments or reply.news):
        return "{}"
    import json

    is_before = client.events[event][0] == clients.BEFORE
    denial = {"permissionDecision": "deny", "permissionDecisionReason": reply.text}
    fields: dict[str, object] = {}
    if reply.text:
        fields |= denial if is_before else {"additionalContext": reply.text}
    if client is clients.COPILOT:
        # It has no field for a message, but it shows lines of progress.
        shown = [{"type": "progress", "message": line} for line in reply.news.splitlines()]
        return "\n".join(map(json.dumps, [*shown, fields]))
    if reply.arguments:
        fields["tool_input"] = reply.arguments
    whole: dict[str, object] = {"hookSpecificOutput": {"hookEventName": event, **fields}} if fields else {}
    if client is clients.GEMINI and is_before and reply.text:
        whole = {"decision": "deny", "reason": reply.text}
    message = "\n".join(filter(None, (reply.message, reply.news)))
    return json.dumps(whole | ({"systemMessage": message} if message else {}))
