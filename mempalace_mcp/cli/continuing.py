"""Starts another agent on a session's handoff."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from mempalace_mcp import clients
from mempalace_mcp.cli import output
from mempalace_mcp.cli.common import folder
from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.text import opener, validate

commands = typer.Typer()


@commands.command("continue")
def continue_(
    context: typer.Context,
    session_id: Annotated[
        str | None, typer.Argument(metavar="[SESSION]", help="Its id, or the start of it. Default: the last one here.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--in", metavar="CLIENT", help=f"{clients.listed('name', list(clients.HOOKED))}.")
    ] = None,
    only_print: Annotated[bool, typer.Option("--print", help="Print the handoff, and start nothing.")] = False,
    as_json: output.AsJson = False,
) -> None:
    """Start another agent on a session's handoff."""
    from mempalace_mcp.palace import Palace
    from mempalace_mcp.work import handoff_text

    only_print = only_print or as_json
    if name is None and not only_print:
        context.fail("Name the client to start, as in --in codex, or give --print.")
    client = None if name is None else _client(name)
    program = None if only_print or not client else _program(client)
    # The palace is closed again before the client starts, since that may run for hours.
    with Palace(folder(context)) as palace:
        found = palace.work.handoff(session_id)
    text = handoff_text.markdown(found)
    if not (client and program):
        output.emit(found, as_json, lambda: [text])
        return
    if not found.folder:
        raise NotFound(
            f"The folder of session {found.session_id} is not on this machine. "
            "Run this again in a checkout of its project, or give --print."
        )
    if found.branch and found.checked_out not in (None, found.branch):
        output.warn(f"The session was on the branch {found.branch}, and {found.checked_out} is checked out now.")
    output.warn(f"Starting {client.title} in {found.folder}, on session {found.session_id}: {found.title}")
    # Any user can read a process's arguments, and clients expand @ and ! in a prompt. So the text goes in a file.
    within = _geminis_own(found.folder) if client is clients.GEMINI else None
    with tempfile.TemporaryDirectory(prefix="mempalace-", dir=within, ignore_cleanup_errors=True) as made:
        path = Path(made).resolve() / "handoff.md"
        path.write_text(text + "\n", encoding="utf-8")
        arguments, variables = _opening(client, opener.prompt(found.session_id, str(path)), str(path.parent))
        status = _run([program, *arguments], found.folder, variables)
    raise typer.Exit(status)


def _client(name: str) -> clients.Client:
    aliases = {alias: one.name for one in clients.HOOKED.values() for alias in one.aliases}
    return clients.HOOKED[validate.choice("client", aliases.get(name.lower(), name.lower()), tuple(clients.HOOKED))]


def _program(client: clients.Client) -> str:
    if found := shutil.which(client.program):
        return os.path.abspath(found)
    raise NotFound(
        f"{client.title} was not found: there is no '{client.program}' on the PATH. "
        "Install it, or give --print and paste the handoff into any agent."
    )


def _geminis_own(project: str) -> Path | None:
    """Return Gemini CLI's scratch folder for a project, as it is or will be named. It reads no other unasked."""
    slug = re.sub(r"[^a-z0-9]+", "-", Path(project).name.lower()).strip("-") or "project"
    with suppress(OSError):
        history = Path(clients.GEMINI.history_path())
        owners = {one.parent: one.read_bytes().strip() for one in history.glob("*/.project_root")}
        wanted = os.fsencode(os.path.normcase(os.path.realpath(project)))
        unused = (path for n in count() if (path := history / f"{slug}{f'-{n}' * bool(n)}") not in owners)
        found = next((path for path, owner in owners.items() if os.path.normcase(owner) == wanted), None) or next(
            unused
        )
        found.mkdir(parents=True, exist_ok=True)
        return found
    return None


def _opening(client: clients.Client, prompt: str, readable: str) -> tuple[list[str], dict[str, str]]:
    """Return the arguments and variables that open a client on a prompt, and let it read one more folder."""
    posix = re.sub(r"^(\w):", lambda drive: f"/{drive[1].lower()}", Path(readable).as_posix())
    arguments = [word.format(prompt=prompt, folder=readable, posix_folder=posix) for word in client.opening]
    # Permissions that the user gives through this variable stay as they are, and OpenCode then asks about the file.
    allowed = {"OPENCODE_PERMISSION": json.dumps({"external_directory": {os.path.join(readable, "*"): "allow"}})}
    return arguments, allowed if client is clients.OPENCODE else {}


def _run(command: list[str], where: str, variables: dict[str, str]) -> int:
    """Run the client on this terminal, and outlive it, so that the handoff's file is always removed."""
    # Windows runs such a program through cmd.exe, which would read these in the name of the temporary folder.
    if command[0].lower().endswith((".cmd", ".bat")) and set("".join(command[1:])) & set('&|<>^%!"'):
        raise InvalidInput("The temporary folder's path has a character that cmd.exe acts on. Set TMP to a plain one.")
    sys.stdout.flush()
    try:
        child = subprocess.Popen(command, cwd=where, env={**variables, **os.environ, "PWD": where})
    except OSError as error:
        raise InvalidInput(
            f"Cannot start {command[0]}: {error.strerror}. Install it again, or give --print."
        ) from error
    ends = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {one: signal.signal(one, lambda number, _: child.send_signal(number)) for one in ends}
    before[signal.SIGINT] = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the client's.
    try:
        status = child.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status
