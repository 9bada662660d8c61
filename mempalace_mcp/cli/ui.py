"""The command that opens the web page."""

import typer

commands = typer.Typer()
