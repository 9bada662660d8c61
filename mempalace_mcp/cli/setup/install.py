"""Define the commands that connect agents to the palace, and check the connection."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from mempalace_mcp import home
from mempalace_mcp.cli import output
from mempalace_mcp.cli.common import folder, open_palace
from mempalace_mcp.cli.output import AsJson, DryRun, emit
from mempalace_mcp.clients import CLIENTS, HOOKED, listed
from mempalace_mcp.errors import InvalidInput, PalaceError

if TYPE_CHECKING:
    from mempalace_mcp.install.setup import Wiring

commands = typer.Typer()

Clients = Annotated[
    list[str] | None,
    typer.Argument(help=f"{listed('name')}. Default: those found.", autocompletion=lambda: list(CLIENTS)),
]


@commands.command()
def install(
    context: typer.Context,
    clients: Clients = None,
    backfill: Annotated[bool | None, typer.Option(help="File past conversations, and wait. Default: ask.")] = None,
    background: Annotated[
        bool, typer.Option("--background", help="File the newest conversations now, and the rest in the background.")
    ] = False,
    leave_out: Annotated[
        list[str] | None, typer.Option(metavar="PROJECT", help="Turn capture off for a project, by name or folder.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace another server named mempalace.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Register the server and the hooks with your agents."""
    from mempalace_mcp.cli.setup.first_minute import FirstMinute
    from mempalace_mcp.install import launch, setup
    from mempalace_mcp.server.tools import TOOLS

    if background and backfill is False:
        raise InvalidInput("--background files past conversations, and --no-backfill does not. Give one of them.")
    agents, palace = setup.choose(clients or []), open_palace(context)
    roots = {agent: setup.past_conversations(agent) for agent in agents}
    past = FirstMinute(context, palace, [root for some in roots.values() for root in some], as_json)
    past.leave_out(leave_out or [], dry_run)  # Before any hook can capture them.
    hiding = tuple(name for name, tool in TOOLS.items() if tool.effect in ("hides", "instructs"))
    plan = launch.Launch(palace.path, tuple(name for name in TOOLS if name not in hiding), hiding)
    wired = [setup.install(agent, plan, replace, dry_run) for agent in agents]
    # In text, each step is reported as it ends; in JSON, all together at the end.
    tell = (lambda *_: None) if as_json else output.say
    tell(*_report(wired, "would write" if dry_run else "wrote"))
    working = [] if dry_run else [agent for agent, wiring in zip(agents, wired, strict=True) if not wiring.error]
    setup.note_wired(palace.store, working, True)
    proof = setup.prove(palace.path) if working else None
    tell(*filter(None, [proof]))
    past.keep_to([root for agent in (agents if dry_run else working) for root in roots[agent]])
    past.describe()
    mined, queued = {}, None
    if working and past.has_any:
        if backfill and not background:
            mined = past.file_all()
        elif background or (backfill is None and past.ask()):
            queued = past.file_newest()
        else:
            past.decline(clients or [])
    if working:
        past.suggest()
    result = {"clients": wired, "backfill": mined, "proof": proof, "projects": past.places(), "background": queued}
    emit(result, as_json, list)
    _exit_on_errors(wired)


@commands.command()
def uninstall(
    context: typer.Context, clients: Clients = None, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Remove our entries from your agents' settings. The palace stays."""
    from mempalace_mcp.install import agents, setup
    from mempalace_mcp.store.database import Store

    chosen = setup.choose(clients or list(agents.AGENTS))
    unwired = [setup.uninstall(agent, dry_run) for agent in chosen]
    with suppress(PalaceError):  # A palace that cannot be written to captures nothing.
        if not dry_run and (store := Store(home.locate(folder(context)))).path.exists():
            setup.note_wired(store, chosen, False)
    emit({"clients": unwired}, as_json, lambda: _report(unwired, "would remove" if dry_run else "removed"))
    _exit_on_errors(unwired)


@commands.command()
def doctor(
    context: typer.Context,
    fetch_models: Annotated[bool, typer.Option("--fetch-models", help="Download the model now.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Try again the work that was set aside.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check the palace, the model, the worker, the last capture and the agents' wiring."""
    from mempalace_mcp.install.doctor import FAILED, examine

    checks = list(examine(folder(context), fetch_models, retry))
    healthy = all(check.state != FAILED for check in checks)
    width = max(len(check.name) for check in checks)
    lines = (f"{check.state:<8} {check.name:<{width}}  {check.detail}" for check in checks)
    emit({"ok": healthy, "checks": checks}, as_json, lambda: lines)
    raise typer.Exit(0 if healthy else 1)


@commands.command()
def hook(
    client: Annotated[str, typer.Option(help=f"{listed('name', list(HOOKED))}.")] = "",
    event: Annotated[str, typer.Option(metavar="NAME", help="For copilot, whose events do not name themselves.")] = "",
) -> None:
    """Capture or brief, for the agent's event on stdin."""
    # Here for the help page: the entry point sends hooks on their way before the CLI is loaded.
    from mempalace_mcp.hook.entry import run

    run(sys.argv[1:])


def _report(wirings: "list[Wiring]", verb: str) -> Iterator[str]:
    for wiring in wirings:
        yield f"{wiring.client}:{'' if wiring.changes else ' refused.' if wiring.error else ' nothing to change.'}"
        for change in wiring.changes:
            yield f"  {change.path}: {verb} {change.what}"
            if change.backup:
                yield f"    backup: {change.backup}"
        if wiring.to_do:
            yield f"  To do: {wiring.to_do}"


def _exit_on_errors(wirings: "list[Wiring]") -> None:
    errors = [wiring.error for wiring in wirings if wiring.error]
    for error in errors:
        output.warn(f"Error: {error}")
    raise typer.Exit(1 if errors else 0)
