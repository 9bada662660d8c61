"""Prints a period's work as Markdown for a stand-up note."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from mempalace_mcp.cli.common import InWing, open_palace
from mempalace_mcp.cli.output import AsJson, emit
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.times import local_day
from mempalace_mcp.work_models import Decided, Digest, Landed, Open

commands = typer.Typer()

_MOST_COMMITS = 5
# Outside a span of code, these would begin a tag, a link or an image where the note is pasted.
_MARKUP = re.compile(r"((?<![`\\])`[^`]++`(?!`))|([<\\`]|\](?=[(\[]))")


@commands.command()
def digest(
    context: typer.Context,
    since: Annotated[str, typer.Option(metavar="WHEN", help="A date, 7d, today or yesterday.")] = "7d",
    wing: InWing = None,
    as_json: AsJson = False,
) -> None:
    """Print what was merged, committed, left open and decided, as Markdown."""
    found = open_palace(context).work.digest(since, wing=wing)
    emit(found, as_json, lambda: markdown(found))


def markdown(found: Digest) -> Iterator[str]:
    sections: dict[str, Sequence[Landed | Open | Decided]] = {
        "Merged": found.merged,
        "Committed": found.committed,
        "Abandoned": found.abandoned,
        "Left open": found.open,
        "Decisions": found.decisions,
    }
    yield f"# Work since {local_day(found.since)}"
    for heading, items in sections.items():
        yield from ("", f"## {heading}", "") if items else ()
        for wing, branch in dict.fromkeys((one.wing, one.branch) for one in items):
            lines = [line for one in items if (one.wing, one.branch) == (wing, branch) for line in _lines(one)]
            if name := ": ".join(filter(None, [wing, branch])):
                yield f"- **{_text(name)}**"
            yield from (f"{'  ' * bool(name)}- {_text(line)}" for line in lines)
    yield from () if any(sections.values()) else ("", "Nothing was committed, left open or decided in that time.")
    yield from ("", _text(found.note)) if found.note else ()


def _lines(one: Landed | Open | Decided) -> list[str]:
    if isinstance(one, Decided):
        return [one.text]
    if isinstance(one, Open):
        return [f"{one.title} ({'; '.join(one.left)})"]
    subjects = list(dict.fromkeys(made.subject for made in one.commits))
    if one.merge and one.merge.subject not in subjects and not one.merge.subject.startswith("Merge"):
        return [one.merge.subject]  # A squash has its own words for the whole branch.
    if subjects[_MOST_COMMITS + 1 :] and one.merge:
        return [*subjects[:_MOST_COMMITS], f"and {counted(len(subjects) - _MOST_COMMITS, 'more commit')}"]
    return subjects


def _text(text: str) -> str:
    return _MARKUP.sub(lambda found: found[1] or f"\\{found[2]}", " ".join(text.split()))
