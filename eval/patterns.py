"""Find parsers that are slower than linear on a long hostile line: python -m eval.patterns [--lines 600] [--seed 1]

Each line is timed at one length and at four times that length. Linear gives a ratio near 4, and quadratic near 16.
A suspect is timed again at greater lengths, where noise counts for less. The exit status is 1 if one stands.
"""

import argparse
import random
import sys
import time
from collections.abc import Callable
from itertools import islice

from eval import hostile
from eval.common import table

_LENGTHS = (2_000, 8_000, 32_000, 128_000)
_SUSPECT = 8.0
# Seconds. Below the first a time is mostly noise, and past the second the case is clear.
_MEASURABLE, _CLEAR = 0.002, 3.0


def growth(parser: Callable[[str], object], start: str, unit: str, end: str) -> tuple[float, float]:
    """Return the ratio between the last two lengths that were tried, and the last one's microseconds a character."""
    before = ratio = 0.0
    for length in _LENGTHS:
        text, began = start + unit * (length // len(unit)) + end, time.process_time()
        parser(text)
        seconds = time.process_time() - began
        ratio = seconds / before if before and seconds > _MEASURABLE else 0.0
        if before and (ratio < _SUSPECT or seconds > _CLEAR):
            break
        before = seconds
    return ratio, seconds / length * 1e6


def report(count: int = 600, seed: int = 1, only: str = "") -> str:
    parsers = {name: parser for name, parser in hostile.PARSERS.items() if only in name}
    slow, dearest = [], (0.0, "")
    for line in islice(hostile.lines(random.Random(seed)), count):
        for name, parser in parsers.items():
            ratio, cost = growth(parser, *line)
            if ratio >= _SUSPECT and growth(parser, *line)[0] >= _SUSPECT:
                slow.append(name)
                print(f"{name}: ratio {ratio:.0f}, {cost:.1f} µs a character, on {line!r}", file=sys.stderr, flush=True)
            dearest = max(dearest, (cost, name))
    rows = [[len(parsers), count, len(slow), f"{dearest[0]:.0f} µs ({dearest[1]})"]]
    return table(["parsers", "hostile lines", "slower than linear", "dearest character"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", metavar="PARSER")
    options = parser.parse_args()
    print(figures := report(options.lines, options.seed, options.only))
    sys.exit(figures.splitlines()[-1].split("|")[3].strip() != "0")
