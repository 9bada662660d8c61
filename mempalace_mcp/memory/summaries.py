"""Keeps a room's standing summary. Its lines are put together each time it is read, from what is visible then."""

import json
from dataclasses import replace

from mempalace_mcp.derive.speech.echoes import DRAWER_ID
from mempalace_mcp.memory import conflicts
from mempalace_mcp.store import drawers
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.text import passages

MAX_CHARACTERS = 2000
# A summary keeps more members than it shows, so that others move up when some are hidden.
MAX_MEMBERS = 40
_LINE = 200


def heading(wing: str, room: str) -> str:
    return f"Summary of {room} in {wing}"


def save(db: Connection, drawer: int, room: int, members: list[int], watermark: int, rolled_up: int) -> None:
    db.execute(
        "REPLACE INTO summaries (drawer, room, watermark, rolled_up, members) VALUES (?, ?, ?, ?, ?)",
        [drawer, room, watermark, rolled_up, json.dumps(members)],
    )


def adopt(db: Connection, drawer_id: str, members: list[int]) -> None:
    """Save another palace's summary. It has no watermark, so the next consolidation looks at the whole room."""
    db.execute(
        "INSERT OR IGNORE INTO summaries (drawer, room, watermark, rolled_up, members)"
        " SELECT n, room, 0, 0, ? FROM drawers WHERE id = ? AND kind = 'summary'",
        [json.dumps(members), drawer_id],
    )


def move(db: Connection, room: int, new_room: int) -> None:
    """Give a summary to another room, unless that has one. Its next consolidation looks at the whole room."""
    db.execute("UPDATE OR IGNORE summaries SET room = ? WHERE room = ?", [new_room, room])
    db.execute("DELETE FROM summaries WHERE room = ?", [room])
    db.execute("UPDATE summaries SET watermark = 0, rolled_up = 0 WHERE room = ?", [new_room])


def rendered(db: Connection, drawer: DrawerRow) -> DrawerRow:
    """Return a summary with its lines as its text; any other drawer as it is."""
    if drawer.kind != "summary":
        return drawer
    row = db.execute("SELECT members FROM summaries WHERE drawer = ?", [drawer.n]).fetchone()
    members = json.loads(row[0]) if row else []
    stored, text = drawers.by_number(db, members), drawer.text
    for member in (stored[number] for number in members if number in stored):
        if member.visible and not conflicts.outdating(db, member):
            flag = " ⚠" if member.trust_status == "contested" else ""
            line = f"\n- {_opening(member.text)} [{member.id}{flag}]"
            text += line if len(text) + len(line) <= MAX_CHARACTERS else ""
    return replace(drawer, text=text)


def _opening(text: str) -> str:
    """Return the start of its first line that is more than a heading, verbatim."""
    lines = [line.strip() for line in text[:2000].splitlines() if line.strip()] or [text.strip()[:_LINE]]
    line = next((line for line in lines if not line.endswith(":") and not line.startswith(("#", "```"))), lines[0])
    return passages.cut(line, limit=_LINE)[0].of(line)


def listed(wing: str, room: str, text: str) -> list[str]:
    """Return the ids of the drawers that a text lists, if it is that room's summary."""
    return DRAWER_ID.findall(text) if text.startswith(heading(wing, room)) else []
