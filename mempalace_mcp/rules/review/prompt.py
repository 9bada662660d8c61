"""Gives the text that has the user's own agent review their rules, as a skill and as an MCP prompt."""

import json
from pathlib import Path

SKILL_FILE = "skills/mempalace-review/SKILL.md"


def skill() -> str:
    return Path(__file__).with_name("SKILL.md").read_text(encoding="utf-8")


def compose(wing: str | None, since: str | None) -> str:
    """Return the skill without its front matter, and with the arguments that the user gave."""
    text = skill().partition("\n---\n")[2].lstrip()
    given = {name: value for name, value in (("wing", wing), ("since", since)) if value}
    return f"{text}\nBegin with these arguments to `mempalace_review`: {json.dumps(given)}\n" if given else text
