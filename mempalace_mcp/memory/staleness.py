"""Memories that the code no longer agrees with."""

from mempalace_mcp.store.site import Site


class Staleness:
    """`Palace.staleness`."""

    def __init__(self, site: Site) -> None:
        self._site = site
