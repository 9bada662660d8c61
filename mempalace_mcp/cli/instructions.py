"""The command that checks a project's instruction files, and writes its rules into them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from mempalace_mcp.cli.common import open_palace
from mempalace_mcp.cli.output import AsJson, DryRun, emit
from mempalace_mcp.text.display import counted

if TYPE_CHECKING:
    from mempalace_mcp.instructions.results import Checked, Written

# An error is 1, and wrong usage is 2.
FOUND = 3

commands = typer.Typer()


@commands.command()
def instructions(
    context: typer.Context,
    write: Annotated[bool, typer.Option("--write", help="Keep the project's rules in a marked block.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Check CLAUDE.md, AGENTS.md and the like for lines that are wrong.

    It reports commands that keep failing, paths and names that are gone, lines that you keep repeating, and rules that
    only some clients get. The exit status is 3 if it found any.
    """
    if dry_run and not write:
        context.fail("--dry-run goes with --write. The check alone changes nothing.")
    files = open_palace(context).instructions
    if write:
        done = files.write(dry_run=dry_run)
        emit(done, as_json, lambda: _written(done))
        return
    found = files.check()
    emit(found, as_json, lambda: _checked(found))
    raise typer.Exit(FOUND if found.findings else 0)


def _checked(found: "Checked") -> Iterator[str]:
    for one in found.findings:
        yield f"{one.file}:{one.line}: {one.kind}: {one.message}"
        if one.fix and one.fix not in one.message:
            yield f"    {one.fix}"
    if found.files:
        yield f"{counted(len(found.findings), 'finding')} in {counted(len(found.files), 'instruction file')}."
        yield from found.notes
    else:
        yield "This project has no instruction file."


def _written(done: "Written") -> Iterator[str]:
    for change in done.changes:
        yield from (*change.diff.split("\n"), "")
    if not done.rules:
        yield "This project has no rules to share. 'mempalace rules add TEXT' makes one."
    else:
        verb = "Nothing changed. There" if not done.changes else "There"
        verb += " would be" if done.changes and done.dry_run else " is" if done.rules == 1 else " are"
        yield f"{verb} {counted(done.rules, 'rule')} in {' and '.join(done.files)}."
    yield from done.notes
