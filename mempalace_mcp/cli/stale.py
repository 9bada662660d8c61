"""The command that lists stale memories."""

import typer

commands = typer.Typer()
