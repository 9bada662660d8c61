"""Serve over MCP's Streamable HTTP. No request depends on an earlier one, so a restart breaks no client."""

import logging
import signal
import socket
import sys
from collections.abc import Callable, Iterable

import anyio
import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from mempalace_mcp.endpoints import listen
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.palace import Palace
from mempalace_mcp.server.gate import ROUTE, Gate, Rules, host_name
from mempalace_mcp.server.remote import RemoteApp
from mempalace_mcp.text.validate import shown

# The seconds that running requests get after a SIGTERM. Docker kills after ten seconds.
_GRACE = 8


def host_names(given: Iterable[str]) -> frozenset[str]:
    names = {one: host_name(one) for one in given}
    if wrong := [one for one, name in names.items() if name is None]:
        raise InvalidInput(f"--allow-host takes a host's name, such as memory.example.com, not {shown(wrong[0])}.")
    return frozenset(filter(None, names.values()))


def serve_http(palace: Palace, host: str, port: int, rules: Rules, announce: Callable[[str], None]) -> None:
    """Serve until SIGTERM or SIGINT. `announce` gets the address once requests are taken."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s")
    logging.getLogger("mempalace_mcp.server").setLevel(logging.INFO)
    sys.setswitchinterval(0.001)  # A call passes between threads several times.
    with listen(host, port, "Choose another with --host or --port.") as listener:
        shown_host = f"[{host}]" if ":" in host else host
        url = f"http://{shown_host}:{listener.getsockname()[1]}{ROUTE}"
        anyio.run(_serve, palace, listener, rules, lambda: announce(url))


async def _serve(palace: Palace, listener: socket.socket, rules: Rules, ready: Callable[[], None]) -> None:
    # The gate has already enforced the size limit. Marking broken Unicode can then triple a body's length.
    manager = StreamableHTTPSessionManager(
        RemoteApp(palace).server, json_response=True, stateless=True, max_request_body_size=rules.max_bytes * 4
    )
    config = uvicorn.Config(
        Gate(manager.handle_request, palace.store, rules),
        http="h11",  # It bounds the size of the headers.
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=150,  # Longer than proxies and clients keep theirs, so none sends into a closing one.
        timeout_graceful_shutdown=_GRACE,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped, which by default would skip closing the palace.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    async with manager.run():
        ready()
        await server.serve([listener])
