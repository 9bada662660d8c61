"""Commands that serve MCP, and manage who may call it."""

import typer

from mempalace_mcp.cli.common import folder

commands = typer.Typer()


@commands.command()
def serve(context: typer.Context) -> None:
    """Run the MCP server on stdin and stdout."""
    from mempalace_mcp.server.stdio import serve_stdio

    serve_stdio(folder(context))
