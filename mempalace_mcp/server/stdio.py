"""Serve over stdio, with nothing but JSON-RPC on the wire from first import to exit."""

import gc
import json
import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from mempalace_mcp import YOUNG_OBJECTS
from mempalace_mcp.clients import CLIENTS
from mempalace_mcp.server.unicode import decodable

if TYPE_CHECKING:
    from mempalace_mcp.server.app import LocalApp

_PARSE_ERROR = (-32700, "Parse error")
_INVALID_REQUEST = (-32600, "A line must be a single JSON-RPC request or notification object")
_USE_THE_HANDSHAKE = (-32601, "Method not found. Send initialize")


def serve_stdio(folder: str | None, with_tools: bool = True) -> NoReturn:
    """Serve until the client goes. It offers no tools where another server of ours has them."""
    # The SDK guards the descriptors only while it serves, and a dependency may print on import or at exit.
    wire_in, wire_out = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A call passes between threads several times, and by default each may wait 5 ms for the interpreter.
    sys.setswitchinterval(0.0002)
    gc.disable()  # Imports create no garbage, so collecting during them would only slow the start.
    import anyio

    from mempalace_mcp.server.app import LocalApp

    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    gc.enable()
    app = LocalApp(folder)
    if not with_tools:
        app.stand_down()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: _leave(app))
    try:
        anyio.run(_serve, app, wire_in, wire_out)
    except* BrokenPipeError:
        pass  # The client has gone.
    _leave(app)


async def _serve(app: "LocalApp", wire_in: int, wire_out: int) -> None:
    import anyio
    from mcp.server.stdio import stdio_server
    from mcp.shared.message import SessionMessage
    from mcp.types import ErrorData, JSONRPCError

    class Requests(anyio.AsyncFile[str]):
        async def readline(self, *size: Any) -> str:
            while True:
                probe = _risky_probe(line := await super().readline(*size))
                if not (fault := _fault(line) if probe is None else _USE_THE_HANDSHAKE):
                    return decodable(line)
                error = ErrorData(code=fault[0], message=fault[1])
                await writer.send(SessionMessage(JSONRPCError(jsonrpc="2.0", id=probe, error=error)))

    with (
        open(wire_in, encoding="utf-8", errors="surrogateescape", closefd=False) as incoming,
        open(wire_out, "w", encoding="utf-8", newline="\n", closefd=False) as outgoing,
    ):
        async with stdio_server(Requests(incoming), anyio.wrap_file(outgoing)) as (reader, writer):
            await app.server.run(reader, writer, app.server.create_initialization_options())


def _fault(line: str) -> tuple[int, str] | None:
    """Return JSON-RPC's error for a line that the SDK would drop without a reply."""
    try:
        message = json.loads(line)
    except json.JSONDecodeError:
        return _PARSE_ERROR if line.strip() else None
    except (ValueError, RecursionError):
        return None  # The SDK answers what is merely too long or too deep.
    if not isinstance(message, dict):
        return _INVALID_REQUEST
    is_call = isinstance(message.get("method"), str) or {"id", "method"} <= message.keys()
    return None if is_call or {"result", "error"} & message.keys() else _INVALID_REQUEST


def _risky_probe(line: str) -> int | str | None:
    """Return the id of a `server/discover` that must be refused, since the SDK would then refuse `initialize`."""
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        if "server/discover" in line and (message := json.loads(line))["method"] == "server/discover":
            name, key = message["params"]["_meta"]["io.modelcontextprotocol/clientInfo"]["name"], message["id"]
            if type(key) in (int, str) and any(one.needs_handshake for one in CLIENTS.values() if one.mcp_name == name):
                return key  # type: ignore[no-any-return]
    return None


def _leave(app: "LocalApp") -> NoReturn:
    """Exit without waiting for the thread that reads stdin, which would wait for ever."""
    try:
        app.close()
        sys.stderr.flush()
    finally:
        os._exit(0)
