"""Sync through a git repository."""

from mempalace_mcp.store.site import Site


class Sync:
    """`Palace.sync`."""

    def __init__(self, site: Site) -> None:
        self._site = site
