"""Commands that fill the palace from projects and conversations."""

import typer

commands = typer.Typer()
