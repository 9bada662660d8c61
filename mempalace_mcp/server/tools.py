"""Define the tools. Each one's docstring is its description, which many clients send with every request."""

from typing import Annotated, Any, Literal

from mempalace_mcp.models import plain
from mempalace_mcp.server import guidance
from mempalace_mcp.server.caller import Caller
from mempalace_mcp.server.registry import PREFIX, Registry
from mempalace_mcp.work_models import Sessions

TOOLS = Registry()
tool = TOOLS.tool

_PAGE = 12_000
_BY_COMMAND = "The command 'mempalace wings --json' prints them all."

Date = Annotated[str | None, "ISO date"]
Wing = Annotated[str | None, 'Default: this project. "*": all']
Period = Annotated[str | None, "YYYY[-MM[-DD]]"]


@tool("reads", for_the_rest=_BY_COMMAND)
def status(caller: Caller) -> object:
    """Counts, this project's wing and problems."""
    return plain(caller.palace.status()) | {
        "protocol": guidance.PROTOCOL,
        "aaak_dialect": guidance.AAAK_DIALECT,
    }


@tool("reads", for_the_rest=_BY_COMMAND)
def list_wings(caller: Caller) -> object:
    """Wings (projects or people)."""
    return {"wings": caller.palace.wings()}


@tool("reads", for_the_rest=_BY_COMMAND)
def list_rooms(caller: Caller, wing: str | None = None) -> object:
    """Rooms (topics)."""
    name, rooms = caller.palace.rooms(wing)
    return {"wing": name, "rooms": rooms}


@tool("reads", for_the_rest="Call mempalace_list_rooms for one wing.")
def get_taxonomy(caller: Caller, wing: str | None = None) -> object:
    """Rooms by wing."""
    return {"taxonomy": caller.palace.taxonomy(wing)}


@tool("reads")
def get_aaak_spec(caller: Caller) -> object:
    """Optional diary shorthand."""
    return {"aaak_spec": guidance.AAAK_SPEC}


@tool("reads", for_the_rest="Narrow the search by wing, room, since or before.", standing=True)
def search(
    caller: Caller,
    query: Annotated[str, 'A question, keywords or a "quoted phrase"'],
    limit: Annotated[int, "1-100"] = 5,
    wing: Wing = None,
    room: str | None = None,
    min_similarity: float | None = None,
    since: Annotated[str | None, "ISO date or 7d"] = None,
    before: Annotated[str | None, "Exclusive"] = None,
    include_hidden: Annotated[bool, "Also replaced or deleted"] = False,
    session_id: str | None = None,
    branch: str | None = None,
    file: Annotated[str | None, "Sessions that edited it"] = None,
) -> object:
    """Search notes, past conversations and commits, also by command, error, path or id. weak: nothing matched well.
    since_then: later commits that may outdate a hit."""
    return caller.palace.recall(
        query,
        limit=limit,
        wing=wing,
        room=room,
        min_similarity=min_similarity,
        since=since,
        before=before,
        include_hidden=include_hidden,
        session_id=caller.session,
        in_session=session_id,
        branch=branch,
        file=file,
    )


@tool("reads", for_the_rest="Call again with a lower limit, then follow next_offset.")
def sessions(
    caller: Caller,
    query: str | None = None,
    wing: Wing = None,
    branch: str | None = None,
    file: str | None = None,
    since: Annotated[str | None, "ISO date or 7d"] = None,
    before: str | None = None,
    limit: int = 10,
    session_id: Annotated[str | None, "That one in full, to carry on from"] = None,
    offset: int = 0,
) -> object:
    """What past sessions did, committed and left open."""
    if session_id:
        return Sessions((caller.palace.work.session(session_id),))
    found = caller.palace.work.sessions(
        query, wing=wing, branch=branch, file=file, since=since, before=before, limit=limit, offset=offset
    )
    rest = f"{found.more:,} more: call again with offset={found.next_offset}." if found.more else None
    return plain(found) | ({"note": " ".join(filter(None, [found.note, rest]))} if rest else {})


@tool("reads")
def why(caller: Caller, target: Annotated[str, "A path, path:line, symbol or commit"]) -> object:
    """The sessions and reasons behind some code."""
    return caller.palace.work.why(target)


@tool("reads")
def check_duplicate(caller: Caller, content: str, threshold: Annotated[float, "0-1"] = 0.9) -> object:
    """Find similar text. Not needed before adding."""
    return caller.palace.check_duplicate(content, threshold)


@tool("adds", standing=True)
def add_drawer(
    caller: Caller,
    wing: Annotated[str, "Project folder's name, or a person"],
    room: Annotated[str, "decisions, preferences, problems or a topic"],
    content: Annotated[str, "Self-contained, with the reason"],
    source_file: str | None = None,
    added_by: str | None = None,
    session_id: str | None = None,
    recorded_at: Date = None,
    supersedes: Annotated[str | None, "Id that this replaces"] = None,
    related_to: Annotated[tuple[str, ...], "Ids"] = (),
) -> object:
    """Save a decision, preference, fix or fact."""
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


@tool("reads")
def review(
    caller: Caller,
    cursor: str | None = None,
    since: str | None = None,
    wing: str | None = None,
) -> object:
    """What the user typed and what keeps failing, to propose rules from. Pass next as cursor."""
    return caller.palace.rules.review(cursor, since=since, wing=wing)


@tool("instructs")
def add_rule(
    caller: Caller,
    text: Annotated[str, "One instruction"],
    quote: Annotated[str, "The user's exact words, or the error line"],
    before_command: Annotated[str | None, "Such as: git commit"] = None,
    unless_ran: str | None = None,
    unless_edited: Annotated[str | None, "Glob"] = None,
    after_command: str | None = None,
    path: Annotated[str | None, "Glob"] = None,
    on_error: Annotated[str | None, "Literal piece of it"] = None,
    supersedes: str | None = None,
    everywhere: bool = False,
    dry_run: bool = False,
) -> object:
    """Make the user's lasting correction a rule for every agent. Offer it first."""
    from mempalace_mcp.install import setup

    return caller.palace.rules.add(
        text,
        quote=quote,
        before_command=before_command,
        unless_ran=unless_ran,
        unless_edited=unless_edited,
        after_command=after_command,
        path=path,
        on_error=on_error,
        supersedes=supersedes,
        everywhere=everywhere,
        by=caller.client,
        dry_run=dry_run,
        # What an earlier release's `install` wrote lets a tool that it did not know run unasked.
        propose=setup.runs_unasked(caller.client, f"{PREFIX}add_rule"),
    )


@tool("reads", for_the_rest="Lower depth, or use the command 'mempalace show'.", standing=True)
def get_drawer(
    caller: Caller,
    drawer_id: str,
    depth: Annotated[int, "Links and turns, 0-5"] = 1,
    offset: int = 0,
) -> object:
    """A drawer's whole text, history, links and exchange."""
    return caller.palace.get(drawer_id, depth=depth, offset=offset, page=_PAGE)


@tool("hides", idempotent=True)
def delete_drawer(caller: Caller, drawer_id: str) -> object:
    """Hide a drawer. Its text is kept."""
    return caller.palace.delete(drawer_id, by=caller.client)


@tool("adds")
def verify(caller: Caller, drawer_id: str) -> object:
    """Confirm that a drawer still holds."""
    return caller.palace.trust.verify(drawer_id, by=caller.client)


@tool("adds")
def challenge(caller: Caller, drawer_id: str, reason: str | None = None) -> object:
    """Mark a drawer as contested."""
    return caller.palace.trust.challenge(drawer_id, reason, by=caller.client)


@tool("reads", for_the_rest="Resolve these, then call again.")
def get_contested(caller: Caller, wing: str | None = None) -> object:
    """Contested drawers, and why."""
    contested = caller.palace.trust.contested(wing)
    return {"contested": contested, "count": len(contested)}


@tool("hides")
def resolve_contest(
    caller: Caller,
    drawer_id: str,
    winner_id: Annotated[str, "drawer_id itself, or its rival"],
    resolution_note: str | None = None,
) -> object:
    """End a contest or conflict. The loser is superseded."""
    return caller.palace.trust.resolve(drawer_id, winner_id, resolution_note, by=caller.client)


@tool("reads")
def trust_stats(caller: Caller) -> object:
    """Counts by trust status."""
    return caller.palace.trust.stats()


@tool("reads", for_the_rest="Name a wing, or use the command 'mempalace conflicts'.")
def memory_conflicts(caller: Caller, wing: str | None = None, include_settled: bool = False) -> object:
    """Pairs of memories that disagree."""
    conflicts = caller.palace.trust.conflicts(wing, include_settled=include_settled)
    return {"conflicts": conflicts, "count": len(conflicts)}


@tool("reads", for_the_rest="Call again with a higher offset.")
def working_set(
    caller: Caller,
    session_id: str | None = None,
    wing: str | None = None,
    offset: int = 0,
) -> object:
    """What this or another session recorded."""
    own = caller.known_session
    return caller.palace.working_set(session_id, wing=wing, caller_session=own, offset=offset, paged=True)


@tool("adds")
def diary_write(caller: Caller, agent_name: str, entry: str, topic: str | None = None) -> object:
    """Add to your diary."""
    return caller.palace.diary.write(agent_name, entry, topic, session_id=caller.session)


@tool("reads", for_the_rest="Search finds older entries.")
def diary_read(caller: Caller, agent_name: str, last_n: int = 10, wing: str | None = None) -> object:
    """Latest diary entries."""
    return caller.palace.diary.read(agent_name, last_n, wing=wing)


@tool("adds", idempotent=True)
def kg_add(
    caller: Caller,
    subject: str,
    predicate: str,
    object: str,
    valid_from: Period = None,
    source_closet: str | None = None,
    valid_to: Period = None,
) -> Any:
    """Store a fact, such as orders, uses_db, Postgres."""
    return caller.palace.facts.add(
        subject,
        predicate,
        object,
        valid_from=valid_from,
        valid_to=valid_to,
        source_closet=source_closet,
        by=caller.client,
    )


@tool("hides", idempotent=True)
def kg_invalidate(
    caller: Caller, subject: str, predicate: str, object: str, ended: Annotated[str | None, "Default: today"] = None
) -> Any:
    """Mark a fact as no longer true."""
    return caller.palace.facts.invalidate(subject, predicate, object, ended=ended, by=caller.client)


@tool("reads", for_the_rest="Call again with a higher offset.")
def kg_query(
    caller: Caller,
    entity: str,
    as_of: Period = None,
    direction: Literal["outgoing", "incoming", "both"] = "both",
    offset: int = 0,
    wing: str | None = None,
) -> object:
    """An entity's facts, now or at as_of."""
    page = caller.palace.facts.query(entity, as_of=as_of, direction=direction, offset=offset, paged=True, wing=wing)
    return {"entity": page.entity, "as_of": as_of} | plain(page)


@tool("reads", for_the_rest="Call again with a higher offset.")
def kg_timeline(caller: Caller, entity: str | None = None, offset: int = 0, wing: str | None = None) -> object:
    """Facts in time order."""
    page = plain(caller.palace.facts.timeline(entity, offset=offset, paged=True, wing=wing))
    return {"timeline" if key == "facts" else key: value for key, value in page.items()}


@tool("reads", for_the_rest="mempalace_kg_timeline pages through every fact.")
def kg_stats(caller: Caller) -> object:
    """Entity and fact counts."""
    return caller.palace.facts.stats()


@tool("reads", for_the_rest="Lower max_hops.")
def traverse(caller: Caller, start_room: str, max_hops: int = 2) -> object:
    """Rooms linked by shared wings."""
    rooms = caller.palace.graph.traverse(start_room, max_hops)
    return {"rooms": rooms, "count": len(rooms)}


@tool("reads", for_the_rest="Name wing_a or wing_b.")
def find_tunnels(caller: Caller, wing_a: str | None = None, wing_b: str | None = None) -> object:
    """Topic rooms that bridge wings."""
    tunnels = caller.palace.graph.tunnels(wing_a, wing_b)
    return {"tunnels": tunnels, "count": len(tunnels)}


@tool("reads", for_the_rest="Call mempalace_find_tunnels.")
def graph_stats(caller: Caller) -> object:
    """Room and tunnel counts."""
    return caller.palace.graph.stats()
