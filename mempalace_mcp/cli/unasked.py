"""Commands that show and decide what an agent is told unasked."""

from typing import Annotated

import typer

from mempalace_mcp.cli import output
from mempalace_mcp.cli.common import open_palace
from mempalace_mcp.cli.output import AsJson, emit

commands = typer.Typer()

OfWing = Annotated[str | None, typer.Option("--wing", help="Default: the current project's.")]
Item = Annotated[str | None, typer.Argument(metavar="[ID]", help="A drawer's, a session's or a pitfall's.")]
Undo = Annotated[bool, typer.Option("--undo", help="Take a pin or a dismissal back.")]
_MEANING = {
    "pinned": "is pinned: every briefing of its project will hold it",
    "dismissed": "is dismissed: it will not be said unasked, and search still finds it",
    "neither": "is neither pinned nor dismissed",
}


@commands.command("wake-up")
def wake_up(
    context: typer.Context,
    wing: OfWing = None,
    rules: Annotated[bool, typer.Option("--rules", help="Only the rules, ready for CLAUDE.md or AGENTS.md.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the briefing that an agent starts a session with."""
    palace = open_palace(context)
    if rules:
        found = palace.unasked.rules(wing)
        emit({"rules": found}, as_json, lambda: ["- " + rule.replace("\n", "\n  ") for rule in found])
        if not found:
            output.warn('This project has no rules yet. To add one: mempalace rules add "…"')
        return
    briefing = palace.briefing(wing)
    emit({"briefing": briefing}, as_json, lambda: [briefing] if briefing else [])
    if not briefing:
        output.warn("There is nothing to tell an agent that starts in this project.")


@commands.command()
def pin(
    context: typer.Context, item: Item = None, undo: Undo = False, wing: OfWing = None, as_json: AsJson = False
) -> None:
    """Have something said in every briefing. With no ID, list what is pinned."""
    _mark(context, "pinned", item, undo, wing, as_json)


@commands.command()
def dismiss(
    context: typer.Context, item: Item = None, undo: Undo = False, wing: OfWing = None, as_json: AsJson = False
) -> None:
    """Keep something out of briefings and hints. With no ID, list what is dismissed."""
    _mark(context, "dismissed", item, undo, wing, as_json)


def _mark(context: typer.Context, state: str, item: str | None, undo: bool, wing: str | None, as_json: bool) -> None:
    unasked = open_palace(context).unasked
    if item is not None:
        done = (unasked.pin if state == "pinned" else unasked.dismiss)(item, undo=undo, wing=wing, by="user")
        way_back = [] if undo else ["To take it back, run the same command with --undo."]
        meaning = f"is pinned. {done.note}" if done.note else f"{_MEANING[done.state]}."
        emit(done, as_json, lambda: [f"{done.id} {meaning}", *way_back])
    elif undo:
        context.fail(f"--undo needs an ID. Leave both out to list what is {state}.")
    else:
        found = [one for one in unasked.marked(wing) if one.state == state]
        lines = [f"{one.id}  {one.kind}\n{output.indented(one.text)}" for one in found]
        emit({state: found}, as_json, lambda: lines or [f"Nothing is {state} in this project."])
