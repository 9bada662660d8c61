"""Reads numbers with their units into a form that can be compared: 60 seconds is 1 minute, and five is 5."""

import math
import re
from dataclasses import dataclass

from mempalace_mcp.text import lazy

_DAY = 86_400


def _units(dimension: str, table: dict[str, float]) -> dict[str, tuple[str, float]]:
    return {name: (dimension, size) for names, size in table.items() for name in names.split()}


_UNITS = {
    **_units(
        "time",
        {
            "ns": 1e-9,
            "µs": 1e-6,
            "ms msec millisecond milliseconds": 1e-3,
            "s sec secs second seconds": 1,
            "m min mins minute minutes": 60,
            "h hr hrs hour hours": 3600,
            "d day days": _DAY,
            "wk week weeks": 7 * _DAY,
            "month months": 30.4375 * _DAY,
            "yr year years": 365.25 * _DAY,
        },
    ),
    **_units(
        "size",
        {
            "byte bytes": 1,
            "kb kib ki kilobyte kilobytes": 2**10,
            "mb mib mi megabyte megabytes": 2**20,
            "gb gib gi gigabyte gigabytes": 2**30,
            "tb tib terabyte terabytes": 2**40,
        },
    ),
    **_units("length", {"mm": 0.001, "cm": 0.01, "meter meters metre metres": 1, "km": 1000}),
    **_units("mass", {"gram grams": 1, "kg": 1000}),
    **_units("pixels", {"px pixel pixels": 1}),
    **_units("degrees", {"° degree degrees °c": 1}),
    **_units("fahrenheit", {"°f": 1}),
    **_units("$", {"$ usd dollar dollars": 1, "cent cents": 0.01}),
    **_units("€", {"€ eur euro euros": 1}),
    **_units("£", {"£ gbp": 1}),
    **_units("", {"% percent": 0.01, "x times": 1}),
}
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_WORDS |= {word: 20 + 10 * n for n, word in enumerate(_TENS.split())}
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "hundred": 100, "thousand": 1e3, "million": 1e6, "billion": 1e9}

_DIGITS = r"\d{1,3}(?:[,_]\d{3}){1,5}(?:\.\d{1,9})?|\d{1,15}(?:\.\d{1,9})?(?:e-\d\d?)?"
_SPELT = rf"(?:{_TENS.replace(' ', '|')})[- ](?:{'|'.join(list(_WORDS)[1:10])})|{'|'.join(_WORDS)}"
_UNIT = "|".join(map(re.escape, sorted(_UNITS, key=len, reverse=True)))
NUMBER_WORDS = "|".join([*_WORDS, "once", "twice", "minute", "hour", "day", "week", "month"])
PATTERN = lazy.pattern(
    r"(?<![\w.#/@$–-])(?<!\d:)(?:"
    r"(?P<version>v\d{1,6}(?:\.\d{1,6}){0,3}|\d{1,6}(?:\.\d{1,6}){2,3})"
    r"|(?P<count>once|twice)(?= (?:a|an|per|every)\b|\W*$)"
    r"|(?:an? |(?<=every ))(?P<one>minute|hour|week|month|(?<=every )day)"
    rf"|(?P<sign>[$€£]|(?<![^\s=])-(?=\d))?(?:(?P<digits>{_DIGITS})|(?P<spelt>{_SPELT})\b)"
    r"(?P<multiple>(?-i:[kKM])\b| (?:hundred|thousand|million|billion)\b)?"
    rf"(?:[ -]?(?P<unit>{_UNIT}))?"
    r")(?![\w/>]|[.:–-]\d|-\w|\.\w)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Quantity:
    """Holds a number in its dimension's base unit. `value` starts with a letter for how loosely to compare it."""

    dimension: str
    value: str
    has_unit: bool


def read(match: re.Match[str], maybe_version: bool) -> Quantity:
    """Return the matched quantity. `maybe_version` says that it follows a name, where 3.10 is not 3.1."""
    digits, unit = match["digits"], (match["unit"] or match["one"] or match["sign"] or "").lower()
    if match["version"] or (maybe_version and digits == match[0] and re.fullmatch(r"[1-9]\d*(?:\.\d+)?", digits)):
        return Quantity("", "v" + match[0].lstrip("vV"), False)
    if match["count"]:
        return Quantity("", "n1" if match["count"].lower() == "once" else "n2", True)
    if digits:
        amount = float(re.sub("[,_]", "", digits))
    else:
        amount = sum(_WORDS[word] for word in re.split("[- ]", (match["spelt"] or "one").lower()))
    multiple = (match["multiple"] or "").strip()
    amount *= _MULTIPLES.get(multiple, _MULTIPLES.get(multiple.lower(), 1)) * (-1 if match["sign"] == "-" else 1)
    dimension, size = _UNITS.get(unit, ("", 1))
    form = "c" if dimension == "time" and size > 7 * _DAY else "b" if dimension == "size" else "n"
    return Quantity(dimension, f"{'p' if size == 0.01 and not dimension else form}{amount * size:.15g}", unit in _UNITS)


def add(first: Quantity, second: Quantity) -> Quantity:
    """Add the two parts of a quantity such as "1 hour 30 minutes"."""
    return Quantity(first.dimension, f"n{float(first.value[1:]) + float(second.value[1:]):.15g}", True)


def same(first: str, second: str) -> bool:
    forms = {first[0], second[0]}
    if "v" in forms:
        # Node 20 and Node 20.1 do not disagree.
        return all(a == b for a, b in zip(first[1:].split("."), second[1:].split("."), strict=False))
    low, high = sorted((float(first[1:]), float(second[1:])))
    # A kilobyte is 1,000 or 1,024 bytes, and a percentage may lose its sign.
    ratios = [1, 1.024] if "b" in forms else [1, 100] if forms == {"p", "n"} else [1]
    # A calendar month or year is no exact number of days.
    return any(math.isclose(low * ratio, high, rel_tol=0.02 if "c" in forms else 1e-9) for ratio in ratios)
