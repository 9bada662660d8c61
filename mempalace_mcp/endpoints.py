"""JSON over HTTP, to the OpenAI-compatible servers that a user may configure; and our own servers' sockets."""

import http.client
import ipaddress
import json
import os
import socket
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

from mempalace_mcp.errors import InvalidInput, ServiceError

_MAX_REPLY = 32 << 20


class Refused(ServiceError):
    """The server is up, but will not take this particular request."""


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        return None  # Text and key go only to the address that the user wrote.


def url_for(endpoint: str, route: str) -> str:
    """The endpoint may be a bare host, a base that ends in /v1, or the route itself."""
    base = endpoint.rstrip("/").removesuffix("/embeddings").removesuffix("/chat/completions")
    return f"{base}{'' if base.count('/') > 2 else '/v1'}/{route}"


def call(url: str, body: object, api_key_env: str, timeout: float) -> dict[str, Any]:
    """POST the body, or GET if it is None."""
    headers = {"Content-Type": "application/json"}
    if api_key_env:
        if not (key := os.environ.get(api_key_env, "").strip()):
            raise ServiceError(f"The variable {api_key_env} is not set, so {url} was not called. Export it.")
        headers["Authorization"] = f"Bearer {key}"
    data = None if body is None else json.dumps(body).encode()
    try:
        proxies = urllib.request.ProxyHandler({} if is_local(url) else None)
        opener = urllib.request.build_opener(_NoRedirect, proxies)
        with opener.open(urllib.request.Request(url, data, headers), timeout=timeout) as response:
            raw = response.read(_MAX_REPLY)
    except urllib.error.HTTPError as error:
        with error:
            detail = _complaint(_parse(error.read(10_000))) or error.reason
        kind = Refused if error.code in (400, 413, 422) else ServiceError
        raise kind(f"{url} answered {error.code}: {detail}. Check the endpoint and the model's name.") from error
    except (OSError, http.client.HTTPException, ValueError) as error:
        reason = getattr(error, "reason", None) or type(error).__name__
        raise ServiceError(f"Cannot reach {url} ({reason}). Start that server, or fix the endpoint.") from error
    reply = _parse(raw)
    if reply is None or reply.get("error"):
        raise ServiceError(f"{url} answered badly: {_complaint(reply) or 'not a JSON object'}. Check that server.")
    return reply


def listen(host: str, port: int, advice: str) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InvalidInput(f"Cannot listen on port {port} of {host}: {reason}. {advice}") from error
    # Connections inherit it. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_local(url: str) -> bool:
    host = urllib.parse.urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse(raw: bytes) -> dict[str, Any] | None:
    try:
        reply = json.loads(raw)
    except (ValueError, RecursionError):
        return None
    return reply if isinstance(reply, dict) else None


def _complaint(reply: object) -> str:
    while isinstance(reply, dict):
        reply = reply.get("error") or reply.get("message") or reply.get("detail")
    return " ".join(str(reply or "").split())[:200].rstrip(".")
