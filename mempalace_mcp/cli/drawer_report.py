"""Words a drawer for a person: its text, where it came from, its standing and its history."""

from collections.abc import Iterator

from mempalace_mcp import models
from mempalace_mcp.cli.output import indented, wrapped
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.times import local_day, local_minute

_MESSAGE = 6000


def lines(drawer: models.Drawer, depth: int = 1) -> Iterator[str]:
    """Yield the request and the final answer first. The agent's steps come last, and only past depth 1."""
    state = "archived" if drawer.archived else drawer.trust_status
    yield f"{drawer.id}  {drawer.wing}/{drawer.room}  {', '.join(filter(None, [drawer.kind, drawer.form, state]))}"
    main, steps = ([one for one in drawer.exchange if one.step == is_step] for is_step in (False, True))
    asked = [one for one in main if one.origin == "human"]
    said = [one for one in main if one.origin != "human"]
    titled = [("Request", one) for one in asked[:1]] + [("Final answer", one) for one in said[-1:]]
    titled += [("Said before that", one) for one in said[:-1]] + [("The person replied", one) for one in asked[1:]]
    limit, is_shown, is_cut = None if depth > 1 else _MESSAGE, False, False
    for title, one in titled:
        text = one.text[:limit]
        is_here = not is_shown and _flat(drawer.text) in _flat(text)
        is_shown, is_cut = is_shown or is_here, is_cut or text != one.text
        yield from (f"{title}{', which holds this drawer' * is_here}:", indented(text + "…" * (text != one.text)))
    if not is_shown:
        yield from ["This drawer:"] * bool(titled) + [indented(drawer.text)]
    left_out = [is_cut and f"what is past {_MESSAGE:,} characters of a message", steps and counted(len(steps), "step")]
    if depth <= 1 and any(left_out):
        yield f"(--depth 2 adds {' and '.join(str(one) for one in left_out if one)}.)"
    yield ""
    if drawer.kind == "commit":
        yield f"Written by {drawer.added_by}, {local_minute(drawer.recorded_at)}. {drawer.note}"
        return
    yield from (f"{label + ':':<15}{value}" for label, value in _facts(drawer).items() if value)
    yield from ("", "History:")
    for step in drawer.history:
        yield "  " + "  ".join(
            filter(None, [local_minute(step.at), step.event, step.other, step.by and f"by {step.by}", step.note])
        )
    whole = _flat(" ".join(one.text for one in drawer.exchange))
    near = drawer.neighbours if depth > 1 or not drawer.exchange else ()
    beyond = [one for one in near if one.text.removesuffix("…") not in whole]
    for title, glimpses in (("Related:", drawer.related), ("Said before and after:", beyond)):
        yield from ["", title, *map(glimpsed, glimpses)] if glimpses else []
    if depth > 1 and steps:
        yield from ("", "The agent's steps on the way to its answer:")
        yield from (line for one in steps for line in (f"  {one.id}:", wrapped(one.text)))


def _flat(text: str) -> str:
    return " ".join(text.split())


def glimpsed(glimpse: models.Glimpse) -> str:
    return f"  {glimpse.id}  {local_day(glimpse.date)}  {glimpse.origin + ': ' if glimpse.origin else ''}{glimpse.text}"


def _facts(drawer: models.Drawer) -> dict[str, str | None]:
    source = f"{drawer.origin} ({drawer.added_by})" if drawer.added_by else drawer.origin
    again = f", and said {drawer.occurrences:,} times in all" if drawer.occurrences > 1 else ""
    lasting = ", long-term" if drawer.long_term else ""
    return {
        "Warning": drawer.warning,
        "Conflict": drawer.conflict,
        "Stale": drawer.stale,
        "Superseded by": drawer.superseded_by,
        "Note": drawer.note,
        "Recorded": f"{local_minute(drawer.recorded_at)}, from {source}{again}",
        "Session": drawer.session_id,
        "File": drawer.source_file,
        "Standing": f"confidence {drawer.confidence:.0%}, retention {drawer.retention:.0%}{lasting}",
        "Rating": f"importance {drawer.importance:g} days, {drawer.emotion}, {drawer.novelty}",
        "Recalled": counted(drawer.recalls, "time"),
    }
