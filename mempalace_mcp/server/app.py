"""The MCP server. The palace opens at the first call, so a broken one is an error that the agent can read."""

import difflib
import logging
import os
import threading
from collections.abc import Mapping
from typing import Any

import anyio.to_thread
from mcp import types
from mcp.server import Server, ServerRequestContext

from mempalace_mcp import __version__
from mempalace_mcp.errors import InvalidInput, PalaceError
from mempalace_mcp.palace import Palace
from mempalace_mcp.server import caller, guidance, replies
from mempalace_mcp.server.tools import TOOLS
from mempalace_mcp.text.checks import shown, storable

log = logging.getLogger(__name__)


class App:
    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._palace: Palace | None = None
        self._opening = threading.Lock()
        self._connection = caller.connection_name()
        self.server: Server[Any] = Server(
            "mempalace",
            version=__version__,
            instructions=guidance.INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    def close(self) -> None:
        if self._palace:
            self._palace.close()

    async def _list_tools(self, context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.describe() for tool in TOOLS.values()])

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        client = context.session.client_params
        name = client.client_info.name if client else None
        failed = True
        try:
            text = await anyio.to_thread.run_sync(self._run, params, name, context.meta or {})
            failed = False
        except PalaceError as error:
            text = str(error)[: replies.MAX_REPLY]
        except Exception as error:
            log.exception("%s failed", params.name)
            text = f"mempalace failed unexpectedly ({type(error).__name__}). Run 'mempalace doctor'."
        return types.CallToolResult(content=[types.TextContent(type="text", text=storable(text))], is_error=failed)

    def _run(self, params: types.CallToolRequestParams, client: str | None, meta: Mapping[str, Any]) -> str:
        tool = TOOLS.get(params.name)
        if tool is None:
            close = difflib.get_close_matches(params.name[:100], TOOLS, n=3, cutoff=0.3)
            raise InvalidInput(f"There is no tool {shown(params.name)}. Nearest: {', '.join(close or TOOLS)}.")
        arguments = tool.validate(params.arguments or {})
        with self._opening:
            if self._palace is None:
                project = os.environ.get("CLAUDE_PROJECT_DIR") if client == "claude-code" else None
                self._palace = Palace(self._folder, project=project, agent=True)
        who = caller.identify(self._palace, client, meta, self._connection)
        return replies.render(tool.function(who, **arguments), tool.for_the_rest)
