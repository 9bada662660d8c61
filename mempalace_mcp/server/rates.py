"""Limit how often a caller may ask."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable

_MAX_CALLERS = 10_000


class Rate:
    """Keeps a bucket for each caller. It holds a minute's allowance, and refills evenly. It is not thread-safe."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_minute = per_minute
        self._clock = clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def wait(self, caller: str) -> int:
        """Return the seconds until this request may go ahead. At zero, the request is counted."""
        now, per_second = self._clock(), self.per_minute / 60
        left, then = self._buckets.pop(caller, (self.per_minute, now))
        left = min(self.per_minute, left + (now - then) * per_second)
        self._buckets[caller] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > _MAX_CALLERS:
            self._buckets.popitem(last=False)
        return 0 if left >= 1 else math.ceil((1 - left) / per_second)
