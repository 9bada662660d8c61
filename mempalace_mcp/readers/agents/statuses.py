"""Read how a tool call ended from the client's own words for it."""

import re

from mempalace_mcp.derive.calls import BLOCKED, BY_RULE, INTERRUPTED, NOT_RUN, REFUSED

_CODE = re.compile(r"(-?\d{1,10})(?:\.0)?")
# How each client begins the error of a call that the person turned down.
_REFUSED = re.compile(
    r"The user (?:doesn't want|rejected|dismissed)|Permission for this tool use|User chose "
    r"|(?:exec command |command |patch )?rejected by user|\[Operation Cancelled\] Reason: User d"
)
# The same for a call that the client itself, a rule or a hook turned down.
_BLOCKED = re.compile(
    r"The user has specified a rule|Permission (?:for|to|denied and) |Claude requested permission|\S+ operation "
    r"|PreToolUse:|<tool_use_error>Blocked|Tool execution (?:denied|blocked)"
    r"|(?:Command|Tool call) blocked by|Denied by preToolUse"
)
# A client may put words of its own before the reason that our hook gave. What a command printed is no such reason.
_BY_RULE = re.compile(rf"(?!Output: )(?:.{{0,500}}?(?:: |>))?({'|'.join(BY_RULE)})")
# A call that was made beside one that failed.
_NOT_RUN = re.compile(r"(?:<tool_use_error>)?(?:Sibling tool call errored|Cancelled: parallel tool call)")
_INTERRUPTED = re.compile(
    r"\[Request interrupted|(?:exec command |command |patch )?aborted by user|\[Operation Cancelled\]"
    r"|Command was cancelled by user|Tool execution aborted"
)


def of_code(code: object) -> str | None:
    """Return an exit code's digits. A program that rewrote the transcript may have made it a string or a float."""
    return str(int(found[1])) if (found := _CODE.fullmatch(str(code))) else None


def stopped(error: str) -> str | None:
    """Return the status of a call whose error says that it was refused, blocked, interrupted or not run."""
    if ours := _BY_RULE.match(error):
        return ours[1]
    endings = ((_REFUSED, REFUSED), (_BLOCKED, BLOCKED), (_INTERRUPTED, INTERRUPTED), (_NOT_RUN, NOT_RUN))
    return next((status for words, status in endings if words.match(error)), None)
