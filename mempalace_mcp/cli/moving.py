"""Commands that export and import."""

import typer

commands = typer.Typer()
