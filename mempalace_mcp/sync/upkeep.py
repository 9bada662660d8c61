"""Purging and backing up."""

from mempalace_mcp.store.site import Site


class Upkeep:
    """`Palace.upkeep`."""

    def __init__(self, site: Site) -> None:
        self._site = site
