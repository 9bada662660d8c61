"""Check an HTTP request's host, origin, token, rate and size before the SDK sees it."""

import logging
import re
from dataclasses import dataclass

import anyio
import anyio.to_thread
from mcp import types
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mempalace_mcp.context import DEFAULT_WING, Visitor
from mempalace_mcp.errors import InvalidInput, PalaceError
from mempalace_mcp.server.rates import Rate
from mempalace_mcp.server.unicode import decodable
from mempalace_mcp.store import tokens
from mempalace_mcp.store.database import Store
from mempalace_mcp.text import validate

log = logging.getLogger(__name__)

ROUTE = "/mcp"
LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})
FAILURES_PER_MINUTE = 30
_BODY_WAIT = 60.0
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::\d{1,5})?")


@dataclass(frozen=True)
class Rules:
    # Host names that are allowed besides loopback and the address that a request arrives at.
    hosts: frozenset[str]
    per_minute: int
    max_bytes: int


class Refusal(Exception):
    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        error = {"code": types.INVALID_REQUEST, "message": message}
        self.response = JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status, headers)


def host_name(authority: str) -> str | None:
    """Return the name in `name[:port]`, or None if that is not its form."""
    match = _AUTHORITY.fullmatch(authority.lower())
    return (match[1] or match[2]) if match else None


class Gate:
    """Admits or refuses each request. The token is looked up every time, so a change holds at once."""

    def __init__(self, inner: ASGIApp, store: Store, rules: Rules) -> None:
        self._inner = inner
        self._store = store
        self._rules = rules
        self._requests = Rate(rules.per_minute)
        self._failures = Rate(FAILURES_PER_MINUTE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            token = await self._admit(request)
            if wait := self._requests.wait(token.name):
                raise _too_many(f"This token may make {self._rules.per_minute:,} requests a minute", wait)
            if request.method != "POST":
                raise Refusal(405, "This server keeps no streams open. Use POST.", {"Allow": "POST"})
            wing, body = _wing(request), await self._body(request)
            # Check the token again, since a client can hold the body back until after its token is revoked.
            token = await self._admit(request)
        except Refusal as refusal:
            await refusal.response(scope, receive, send)
            return
        except ClientDisconnect:
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._inner({**scope, "auth": Visitor(token.name, token.read_only, wing)}, replay, send)

    async def _admit(self, request: Request) -> tokens.Token:
        """Admit or refuse the request. Only failures count against an address, which many may share."""
        try:
            self._check_address(request)
            return await anyio.to_thread.run_sync(self._token, request.headers.get("authorization", ""))
        except Refusal as refusal:
            address = request.client.host if request.client else ""
            if wait := self._failures.wait(address):
                raise _too_many("Too many requests from this address have failed", wait) from refusal
            log.warning("%s was refused with %d: %s", address, refusal.status, refusal)
            raise
        except PalaceError as error:
            log.warning("%s", error)
            raise Refusal(503, "The server cannot read its palace. Its log says why.", {"Retry-After": "5"}) from error

    def _check_address(self, request: Request) -> None:
        host = ",".join(request.headers.getlist("host")).lower()
        if host_name(host) not in {*LOOPBACK, *self._rules.hosts, request.scope["server"][0]}:
            raise Refusal(421, f"This server is not {validate.shown(host)}. If it is, start it with --allow-host NAME.")
        if origin := ",".join(request.headers.getlist("origin")).lower():
            scheme, _, authority = origin.partition("://")
            if scheme not in ("http", "https") or not (authority == host or host_name(authority) in self._rules.hosts):
                raise Refusal(403, f"Pages from {validate.shown(origin)} may not call this server.")
        if request.scope["path"].rstrip("/") != ROUTE:
            raise Refusal(404, f"There is nothing here. The MCP endpoint is {ROUTE}.")

    def _token(self, header: str) -> tokens.Token:
        scheme, _, secret = header.partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            advice = "A token is needed. Send the header 'Authorization: Bearer TOKEN'."
            raise Refusal(401, advice, {"WWW-Authenticate": 'Bearer realm="mempalace"'})
        with self._store.read() as db:
            token = tokens.holder(db, secret.strip())
        if token is None or token.revoked_at:
            advice = f"This token {'was revoked' if token else 'is unknown'}. Ask the server's operator for a new one."
            raise Refusal(401, advice, {"WWW-Authenticate": 'Bearer realm="mempalace", error="invalid_token"'})
        return token

    async def _body(self, request: Request) -> bytes:
        limit, body = self._rules.max_bytes, bytearray()
        too_large = Refusal(413, f"A request may have {limit:,} bytes at most. Split the text.")
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        with anyio.move_on_after(_BODY_WAIT):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
            return decodable(body.decode("utf-8", "surrogateescape")).encode()
        raise Refusal(408, "The request's body took too long to arrive. Send it again.", {"Connection": "close"})


def _wing(request: Request) -> str:
    if unknown := set(request.query_params) - {"wing"}:
        raise Refusal(400, f"The address has no option {validate.shown(min(unknown))}. It takes only ?wing=NAME.")
    try:
        return validate.optional_name("wing", request.query_params.get("wing")) or DEFAULT_WING
    except InvalidInput as error:
        raise Refusal(400, f"In the address, {error}") from error


def _too_many(reason: str, wait: int) -> Refusal:
    return Refusal(429, f"{reason}. Try again in {wait} s.", {"Retry-After": str(wait)})
