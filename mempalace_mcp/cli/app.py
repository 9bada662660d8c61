"""Assembles the `mempalace` command."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from mempalace_mcp import __version__, home
from mempalace_mcp.cli import (
    continuing,
    curate,
    digest,
    drawers,
    instructions,
    menu,
    metrics,
    output,
    rules,
    stale,
    unasked,
    work,
)
from mempalace_mcp.cli.data import mine, repair, sync, transfer
from mempalace_mcp.cli.setup import install, llm, serve
from mempalace_mcp.errors import PalaceError
from mempalace_mcp.text.validate import SURROGATE

app = typer.Typer(
    cls=menu.Menu,
    add_completion=menu.COMPLETING in os.environ,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="For a command's flags, run: mempalace COMMAND --help",
)
for group in (
    install,
    serve,
    drawers,
    work,
    continuing,
    digest,
    unasked,
    rules,
    mine,
    curate,
    stale,
    instructions,
    metrics,
    transfer,
    sync,
    repair,
    llm,
    menu,
):
    app.add_typer(group.commands)
    for command in group.commands.registered_commands:
        # A summary that is given is wrapped in the list of commands, where one taken from the docstring is cut short.
        command.short_help = (command.callback.__doc__ or "").partition("\n")[0]


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    palace: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="The palace folder. Default: $MEMPALACE_MCP_HOME, or ~/.mempalace-mcp."),
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A local memory for coding agents.

    The palace is where it is all kept. A wing is a project, a room is a topic, and a drawer is one saved text.
    Wherever an ID is asked for, the start of it is enough.
    """
    if version:
        output.say(f"mempalace-mcp {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        context.fail("Name a command.")
    context.obj = palace


def run(arguments: list[str]) -> None:
    atexit.register(gc.freeze)  # Looking for garbage on the way out is a good part of a short command's time.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # "ascii" means that no locale is set, not that the terminal can show nothing else.
            stream.reconfigure(encoding="utf-8" if stream.encoding == "ascii" else None, errors="backslashreplace")
    try:
        try:
            app([_as_typed(argument) for argument in arguments], prog_name="mempalace")
        except FileNotFoundError:
            home.from_here(".")  # Names the cause, if it is the working folder that has gone.
            raise
    except PalaceError as error:
        output.warn(f"Error: {error}")
        sys.exit(1)


def _as_typed(argument: str) -> str:
    """UTF-8 text that arrived under an ASCII locale. A path keeps the form that opens it."""
    if SURROGATE.search(argument) and not os.path.lexists(argument) and not os.path.isabs(argument):
        return os.fsencode(argument).decode("utf-8", "surrogateescape")
    return argument
