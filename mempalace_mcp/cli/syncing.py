"""The sync commands."""

import typer

commands = typer.Typer()
