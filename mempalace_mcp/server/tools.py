"""The tools. Each one's docstring is its description, and every byte of it is sent with every request."""

from typing import Annotated

from mempalace_mcp.models import plain
from mempalace_mcp.server import guidance
from mempalace_mcp.server.caller import Caller
from mempalace_mcp.server.registry import Registry

TOOLS = Registry()
tool = TOOLS.tool

_PAGE = 12_000
_BY_COMMAND = "The command 'mempalace status --json' prints them all."

Date = Annotated[str | None, "ISO date"]


@tool("reads", for_the_rest=_BY_COMMAND)
def status(caller: Caller) -> object:
    """Counts, the current project's wing, problems, and how to use the palace."""
    return plain(caller.palace.status()) | {
        "protocol": guidance.PROTOCOL,
        "aaak_dialect": guidance.AAAK_DIALECT,
    }


@tool("reads", for_the_rest=_BY_COMMAND)
def list_wings(caller: Caller) -> object:
    """Wings (projects or people) with counts."""
    return {"wings": caller.palace.wings()}


@tool("reads", for_the_rest=_BY_COMMAND)
def list_rooms(caller: Caller, wing: str | None = None) -> object:
    """Rooms (topics) with counts, in one wing or all."""
    name, rooms = caller.palace.rooms(wing)
    return {"wing": name, "rooms": rooms}


@tool("reads", for_the_rest="Call mempalace_list_rooms for one wing.")
def get_taxonomy(caller: Caller) -> object:
    """Every wing's rooms with counts."""
    return {"taxonomy": caller.palace.taxonomy()}


@tool("reads")
def get_aaak_spec(caller: Caller) -> object:
    """The optional AAAK shorthand for diaries."""
    return {"aaak_spec": guidance.AAAK_SPEC}


@tool("reads", for_the_rest="Narrow the search by wing, room, since or before.")
def search(
    caller: Caller,
    query: Annotated[str, 'A question, keywords, an identifier or a "quoted phrase"'],
    limit: Annotated[int, "1-100, default 5"] = 5,
    wing: Annotated[str | None, "Default: all, this project first"] = None,
    room: str | None = None,
    min_similarity: Annotated[float | None, "Least cosine; exact matches always pass"] = None,
    since: Date = None,
    before: Annotated[str | None, "ISO date, exclusive"] = None,
    include_hidden: Annotated[bool, "Also replaced and deleted ones"] = False,
) -> object:
    """Search memories and past conversations by meaning and keyword. Use it before answering about earlier
    decisions, preferences or bugs. weak means that nothing matched well."""
    return caller.palace.recall(
        query,
        limit=limit,
        wing=wing,
        room=room,
        min_similarity=min_similarity,
        since=since,
        before=before,
        include_hidden=include_hidden,
    )


@tool("reads")
def check_duplicate(caller: Caller, content: str, threshold: Annotated[float, "0-1, default 0.9"] = 0.9) -> object:
    """Whether very similar text is stored. Not needed before adding."""
    return caller.palace.check_duplicate(content, threshold)


@tool("adds")
def add_drawer(
    caller: Caller,
    wing: Annotated[str, "The project's folder name, or a person"],
    room: Annotated[str, "decisions, preferences, problems or a topic"],
    content: Annotated[str, "Self-contained, with the reason"],
    source_file: str | None = None,
    added_by: str | None = None,
    session_id: str | None = None,
    recorded_at: Date = None,
    supersedes: Annotated[str | None, "Id of the drawer that this replaces"] = None,
    related_to: Annotated[tuple[str, ...], "Drawer ids"] = (),
) -> object:
    """Save a decision, preference, fix or fact verbatim. The reply lists similar earlier drawers."""
    return caller.palace.remember(
        content,
        wing=wing,
        room=room,
        source_file=source_file,
        added_by=added_by or caller.client,
        session_id=session_id or caller.session,
        recorded_at=recorded_at,
        supersedes=supersedes,
        related_to=related_to,
    )


@tool("reads", for_the_rest="Lower depth, or use the command 'mempalace show'.")
def get_drawer(
    caller: Caller,
    drawer_id: str,
    depth: Annotated[int, "Links and neighbouring turns to follow, 0-5"] = 1,
    offset: Annotated[int, "Character to start at"] = 0,
) -> object:
    """One drawer's whole text, history, related drawers and neighbouring turns."""
    return caller.palace.get(drawer_id, depth=depth, offset=offset, page=_PAGE)


@tool("hides", idempotent=True)
def delete_drawer(caller: Caller, drawer_id: str) -> object:
    """Hide a drawer from search. Its text is kept as historical."""
    return caller.palace.delete(drawer_id, by=caller.client)
