"""Commands that measure whether the memory helps."""

import typer

commands = typer.Typer()
