"""Filling the palace from what the user already has."""

import os
from collections.abc import Callable
from pathlib import Path

from mempalace_mcp import models
from mempalace_mcp.sources import backfill
from mempalace_mcp.store.site import Site
from mempalace_mcp.text import checks


class Mining:
    """`Palace.mining`."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def conversations(
        self,
        path: str | os.PathLike[str],
        *,
        wing: str | None = None,
        dry_run: bool = False,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> models.Mined:
        """File a transcript or a tree of them, each under its own project unless `wing` is given."""
        root = Path(path).expanduser().absolute()
        return backfill.mine(self._site, root, checks.optional_name("wing", wing), dry_run, progress)
