"""Whether the memory is helping."""

from datetime import datetime, timedelta

from mempalace_mcp.metrics.results import FIGURES, Figure, Period, Scorecard
from mempalace_mcp.store.site import Site
from mempalace_mcp.text import times


class Metrics:
    """`Palace.metrics`."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def scorecard(self, since: datetime | str = "7d", *, weeks: int = 4) -> Scorecard:
        """The figures as the last scans left them. It scans nothing."""
        now, none = self._site.now(), Figure.share(0, 0)
        edges = [times.second(times.stamp(now - timedelta(weeks=n))) for n in range(weeks, -1, -1)]
        trend = tuple(Period(edges[n], edges[n + 1], *[none] * len(FIGURES)) for n in range(weeks))
        return Scorecard(
            **vars(trend[-1]),
            pairs=(),
            precision=none,
            weak_hits=none,
            unmeasurable=none,
            hit_rate_by_source={},
            useful_by_evidence={},
            weeks=trend,
            notes=(),
        )
