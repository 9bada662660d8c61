"""The web page in a thread, and Chromium to look at it: for its tests and its screenshots."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from mempalace_mcp import Palace
from mempalace_mcp.endpoints import listen
from mempalace_mcp.web import serve
from mempalace_mcp.web.access import HOST, Keys
from mempalace_mcp.web.render import address

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Processes and services that no page of ours needs, and that would cost more than the pages do.
_UNUSED = (
    "RenderDocument,BackForwardCache,SpareRendererForSitePerProcess,PaintHolding,PreloadTopChromeWebUI,"
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,Translate,MediaRouter,DialMediaRouteProvider,OptimizationHints,"
    "AutofillServerCommunication"
)
_LEAN = [f"--disable-features={_UNUSED}", "--in-process-gpu", "--disable-software-rasterizer"]


@contextmanager
def serving(palace: Palace, port: int = 0) -> Iterator[Keys]:
    with listen(HOST, port, "Check that loopback is up.") as listener:
        keys = Keys(listener.getsockname()[1])
        server = serve.server(palace, keys)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield keys
        finally:
            server.should_exit = True
            thread.join(30)


@contextmanager
def chromium() -> Iterator[Browser]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, sync_playwright() as playwright:
        environment = {"HOME": home, "PATH": os.environ["PATH"]}
        with playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET + _LEAN, env=environment) as browser:
            yield browser


def pages(palace: Palace) -> dict[str, str]:
    """An address for each kind of page that the palace can show."""
    found = {name: f"/{name}" for name in ("wings", "drawers", "sessions", "entities", "map", "pulse")}
    found |= {"overview": "/", "search": "/search", "results": "/search?q=payment+gateway+timeout"}
    found |= {tab: f"/review?tab={tab}" for tab in ("conflicts", "contested", "stale")}
    for place in palace.browse.wings(size=1).items:
        found["wing"] = address("/drawers", wing=place.wing)
    for session in palace.browse.sessions(size=1).items:
        found["session"] = address("/session", id=session.id)
        found["turn"] = f"/drawers/{palace.browse.turns(session.id).items[-1].id}"
    for one in palace.browse.timeline().items[::-1]:
        if one.files:
            found["file"] = address("/file", path=one.files[0], wing=one.wing)
        if one.commits and one.open:
            found["work"] = address("/session", id=one.session_id)
    for note in palace.browse.drawers(kind="note", size=1).items:
        found["note"] = f"/drawers/{note.id}"
    found["rules"] = "/rules"
    for rule in palace.rules.listed()[:1]:
        found["rule"] = f"/rules/{rule.id}"
    for entity in palace.browse.entities(size=1).items:
        found["entity"] = address("/entity", name=entity.name)
    return found
