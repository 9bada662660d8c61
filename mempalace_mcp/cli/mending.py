"""Commands that repair and purge."""

import typer

commands = typer.Typer()
