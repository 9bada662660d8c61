"""List and call the tools, in the same way over stdio and over HTTP."""

import difflib
import logging
import threading
from typing import TYPE_CHECKING, Any

import anyio.to_thread
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from mempalace_mcp import __version__
from mempalace_mcp.errors import InvalidInput, NotFound, PalaceError
from mempalace_mcp.server import caller, replies
from mempalace_mcp.server.registry import Tool
from mempalace_mcp.server.tools import TOOLS
from mempalace_mcp.text.guidance import INSTRUCTIONS
from mempalace_mcp.text.validate import shown, storable
from mempalace_mcp.worker.windows import Window

# The library is loaded after the tools are listed, since the client waits for that list.
if TYPE_CHECKING:
    from mempalace_mcp.palace import Palace

log = logging.getLogger(__name__)

Context = ServerRequestContext[Any]

# The client is busy with its own start for a moment after it has listed the tools.
_REHEARSAL_DELAY = 0.5
_REVIEW = types.Prompt(
    name="review",
    description="Find what I keep saying and what keeps failing, propose rules, and file those that I accept.",
    arguments=[
        types.PromptArgument(name="since", description="A date, or a span such as 7d", required=False),
        types.PromptArgument(name="wing", description="Default: this project", required=False),
    ],
)


class App:
    def __init__(self) -> None:
        self.server: Server[Any] = Server(
            "mempalace",
            version=__version__,
            instructions=INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_prompts=self._list_prompts,
            on_get_prompt=self._get_prompt,
            # No argument is mirrored in an HTTP header. To find that out, the SDK would list the tools on every call.
            get_tool_input_schema=lambda name: None,
        )

    async def answer(self, tool: Tool, arguments: dict[str, Any], context: Context) -> str:
        raise NotImplementedError

    def palace_for(self, context: Context) -> "Palace":
        raise NotImplementedError

    async def _list_prompts(self, context: Context, params: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[_REVIEW])

    async def _get_prompt(self, context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        if params.name != _REVIEW.name:
            raise MCPError(types.INVALID_PARAMS, f"There is no prompt {shown(params.name)}. The only one is review.")
        wing, since = ((params.arguments or {}).get(name) or None for name in ("wing", "since"))
        try:
            text = await anyio.to_thread.run_sync(lambda: self.palace_for(context).unasked.review(wing, since))
        except (InvalidInput, NotFound) as error:
            raise MCPError(types.INVALID_PARAMS, storable(str(error))) from error
        except PalaceError as error:
            raise MCPError(types.INTERNAL_ERROR, "The palace could not be read. Run 'mempalace doctor'.") from error
        message = types.PromptMessage(role="user", content=types.TextContent(type="text", text=text))
        return types.GetPromptResult(description=_REVIEW.description, messages=[message])

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.describe() for tool in TOOLS.values()])

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        failed = True
        try:
            text = await self.answer(_named(params.name), params.arguments or {}, context)
            failed = False
        except PalaceError as error:
            text = str(error)[: replies.MAX_REPLY]
        except Exception as error:
            log.exception("%s failed", params.name)
            text = f"mempalace failed unexpectedly ({type(error).__name__}). Run 'mempalace doctor'."
        return types.CallToolResult(content=[types.TextContent(type="text", text=storable(text))], is_error=failed)


class LocalApp(App):
    """Serves one agent on this machine. The palace opens at the first call, so the agent reads any error."""

    def __init__(self, folder: str | None) -> None:
        super().__init__()
        self._folder = folder
        self._palace: Palace | None = None
        self._opening = threading.Lock()
        self._connection = caller.connection_name()
        self._window = Window()
        self._window.open(folder)
        self._rehearsal: threading.Timer | None = None

    def stand_down(self) -> None:
        """Offer no tools, prompts or instructions. A server that simply left would be shown as broken."""

        async def no_tools(context: Context, params: object) -> types.ListToolsResult:
            return types.ListToolsResult(tools=[])

        self.server = Server("mempalace", version=__version__, on_list_tools=no_tools)

    def close(self) -> None:
        if self._palace:
            self._palace.close()

    async def answer(self, tool: Tool, arguments: dict[str, Any], context: Context) -> str:
        return await anyio.to_thread.run_sync(self._run, tool, arguments, context)

    def palace_for(self, context: Context) -> "Palace":
        from mempalace_mcp.palace import Palace

        with self._opening:
            if self._palace is None:
                self._palace = Palace(self._folder, project=caller.project_folder(client_of(context)), agent=True)
            self._window.open(self._folder)
            return self._palace

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        if self._rehearsal is None:
            self._rehearsal = threading.Timer(_REHEARSAL_DELAY, self._rehearse, [client_of(context)])
            self._rehearsal.daemon = True
            self._rehearsal.start()
        return await super()._list_tools(context, params)

    def _rehearse(self, client: str | None) -> None:
        """Open the palace ahead of the first call, if that has not come yet."""
        from mempalace_mcp.server import rehearsal

        if self._palace is None and (palace := rehearsal.opened(self._folder, caller.project_folder(client))):
            with self._opening:
                self._palace = self._palace or palace
            if self._palace is not palace:
                palace.close()
        self._window.open(self._folder)

    def _run(self, tool: Tool, given: dict[str, Any], context: Context) -> str:
        arguments = tool.validate(given)
        who = caller.identify(self.palace_for(context), client_of(context), context.meta or {}, self._connection)
        return replies.render(tool.function(who, **arguments), tool.for_the_rest)


def client_of(context: Context) -> str | None:
    params = context.session.client_params
    return caller.client_name(params.client_info.name) if params else None


def _named(name: str) -> Tool:
    if name not in TOOLS:
        close = difflib.get_close_matches(name[:100], TOOLS, n=3, cutoff=0.3)
        raise InvalidInput(f"There is no tool {shown(name)}. Nearest: {', '.join(close or TOOLS)}.")
    return TOOLS[name]
