"""Read how a tool call ended from the client's own words for it."""

import re

from mempalace_mcp.derive.calls import INTERRUPTED, REFUSED

_CODE = re.compile(r"(-?\d{1,10})(?:\.0)?")
# How each client begins the error of a call that the person, a rule or a hook turned down.
_REFUSED = re.compile(
    r"The user (?:doesn't want|rejected|dismissed|has specified a rule)|Permission (?:for|to|denied and) |User chose "
    r"|Claude requested permission|\S+ operation |PreToolUse:|<tool_use_error>Blocked|Tool execution (?:denied|blocked)"
    r"|(?:exec command |command |patch )?rejected by user|\[Operation Cancelled\] Reason: User d"
)
_INTERRUPTED = re.compile(
    r"\[Request interrupted|(?:exec command |command |patch )?aborted by user|\[Operation Cancelled\]"
    r"|Command was cancelled by user|Tool execution aborted"
)


def of_code(code: object) -> str | None:
    """Return an exit code's digits. A program that rewrote the transcript may have made it a string or a float."""
    return str(int(found[1])) if (found := _CODE.fullmatch(str(code))) else None


def stopped(error: str) -> str | None:
    """Return the status of a call whose error says that it was refused or interrupted."""
    return REFUSED if _REFUSED.match(error) else INTERRUPTED if _INTERRUPTED.match(error) else None
