"""Exporting and importing."""

from mempalace_mcp.store.site import Site


class Transfer:
    """`Palace.transfer`."""

    def __init__(self, site: Site) -> None:
        self._site = site
