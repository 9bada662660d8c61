"""Commands that serve MCP, and manage who may call it."""

import sys
from typing import Annotated

import typer

from mempalace_mcp.cli import output
from mempalace_mcp.cli.common import folder, open_palace
from mempalace_mcp.cli.output import AsJson, emit, warn
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.store import tokens
from mempalace_mcp.text import times, validate

commands = typer.Typer()
token = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Choose who may call the HTTP server.")
commands.add_typer(token, name="token")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The person or agent. Their writes are attributed to it.")]

_HOST, _PORT, _RATE, _MAX_BYTES = "127.0.0.1", 8737, 1200, 8 << 20


@commands.command()
def serve(
    context: typer.Context,
    http: Annotated[bool, typer.Option("--http", help="Serve Streamable HTTP, to the holders of tokens.")] = False,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = _HOST,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = _PORT,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that clients call it by, such as a proxy's.")
    ] = None,
    rate_limit: Annotated[int, typer.Option(min=1, max=10**9, help="Requests a minute, for each token.")] = _RATE,
    max_request_bytes: Annotated[int, typer.Option(min=1024, help="The largest request.")] = _MAX_BYTES,
    as_json: AsJson = False,
) -> None:
    """Run the MCP server, on stdin and stdout or over HTTP."""
    if not http:
        if allow_host or as_json or (host, port, rate_limit, max_request_bytes) != (_HOST, _PORT, _RATE, _MAX_BYTES):
            raise InvalidInput("Those options are for the HTTP server. Add --http, or leave them out.")
        from mempalace_mcp.server.stdio import serve_stdio

        serve_stdio(folder(context))
    from mempalace_mcp.server.gate import LOOPBACK, Rules
    from mempalace_mcp.server.http import host_names, serve_http

    host = validate.name("--host", host).strip("[]")
    own_name = {host.lower()} - LOOPBACK
    rules = Rules(host_names(allow_host or ()) | own_name, rate_limit, max_request_bytes)
    palace = open_palace(context)
    with palace.store.read() as db:
        if all(one.revoked_at for one in tokens.everyone(db)):
            output.warn("Nobody has a token yet, so every request is refused. Run: mempalace token create NAME")
    if host not in LOOPBACK:
        output.warn("This is plain HTTP: the network can read tokens and memories. Put a TLS proxy in front of it.")

    def announce(url: str) -> None:
        emit({"url": url}, as_json, lambda: [f"Serving {palace.path} at {url}"])
        sys.stdout.flush()

    serve_http(palace, host, port, rules, announce)


@token.command()
def create(
    context: typer.Context,
    name: Name,
    read_only: Annotated[bool, typer.Option("--read-only", help="It can search and read, and change nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a token and print it. It is never shown again."""
    with open_palace(context).store.write() as db:
        issued = tokens.create(db, name, read_only)
    emit(issued, as_json, lambda: [issued.token])
    if not as_json:
        output.warn(f"That is the {_access(read_only)} token of {issued.name}. Copy it now: only its hash is kept.")


@token.command("list")
def list_tokens(context: typer.Context, as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    with open_palace(context).store.read() as db:
        found = tokens.everyone(db)
    nobody = ["There are no tokens. Make one with: mempalace token create NAME"]
    emit({"tokens": found}, as_json, lambda: [_line(one) for one in found] or nobody)


@token.command()
def revoke(context: typer.Context, name: Name, as_json: AsJson = False) -> None:
    """End a token for good, from its next request. What it wrote stays."""
    with open_palace(context).store.write() as db:
        revoked = tokens.revoke(db, name)
    emit(revoked, as_json, lambda: [_line(revoked)])


@token.command("set")
def set_access(
    context: typer.Context,
    name: Name,
    read_only: Annotated[bool, typer.Option("--read-only/--read-write", help="Whether it may change anything.")],
    as_json: AsJson = False,
) -> None:
    """Make a token read-only, or let it write again, from its next request."""
    with open_palace(context).store.write() as db:
        changed = tokens.set_read_only(db, name, read_only)
    emit(changed, as_json, lambda: [_line(changed)])


def _line(one: tokens.Token) -> str:
    state = f"revoked {times.local_day(one.revoked_at)}" if one.revoked_at else _access(one.read_only)
    return f"{one.name}: {state}, created {times.local_day(one.created_at)}"


def _access(read_only: bool) -> str:
    return "read-only" if read_only else "read-write"


@commands.command()
def ui(
    context: typer.Context,
    port: Annotated[int, typer.Option(min=0, max=65535, show_default=False, help="Default: any free one.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    as_json: AsJson = False,
) -> None:
    """See and correct all of it in a local web page."""
    from mempalace_mcp.web.serve import serve

    def announce(address: str) -> None:
        emit({"url": address}, as_json, lambda: [address])
        sys.stdout.flush()
        warn("Whoever has this address can read and change the palace. Press Ctrl-C to stop.")

    serve(open_palace(context), port, announce, browser=not no_browser)
