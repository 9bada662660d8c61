"""Words the prompt with which `continue` starts a client, and knows it again in that client's transcript."""

import re

_OPENER = re.compile(r"Carry on from MemPalace session ([\w.-]+)\. Read its handoff in .* --print")


def prompt(session: str, path: str) -> str:
    """Return one line that holds no text of the session's. Any odd character of its id becomes an underscore."""
    name = re.sub(r"[^\w.-]", "_", session, flags=re.ASCII)
    return (
        f"Carry on from MemPalace session {name}. Read its handoff in {path}, and take up the work where it stopped. "
        f"If you cannot read that file, run: mempalace continue {name} --print"
    )


def session_in(text: str) -> str | None:
    """Return the id that the text names, if it is such a prompt."""
    return found[1] if (found := _OPENER.fullmatch(text)) else None
