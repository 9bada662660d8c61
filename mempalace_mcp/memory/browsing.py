"""Paging through wings, rooms and sessions."""

from mempalace_mcp.store.site import Site


class Browsing:
    """`Palace.browse`."""

    def __init__(self, site: Site) -> None:
        self._site = site
