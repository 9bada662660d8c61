"""Tells a value that was observed from one that was chosen. Two readings of one thing may differ, and both be true."""

import re

from mempalace_mcp.derive.claims.quantities import Quantity
from mempalace_mcp.text import lazy

# With one of these, even a thing that is usually measured has been given a value.
_CHOSEN = lazy.pattern(
    r"\b(?:limit(?:s|ed)?|max(?:imum)?|min(?:imum)?|cap(?:ped)?|threshold|budget|target|goal|quota|sl[ao]|timeout"
    r"|deadline|defaults?|at (?:most|least)|up to|must|should|needs?|requires?d?|allow(?:s|ed)?|sets?|keeps?|per|every"
    r"|parallel|concurrent(?:ly)?|at (?:a time|once)|shards?|ttl|interval)\b",
    re.IGNORECASE,
)
_METRIC = lazy.pattern(
    r"\b(?:coverage|latency|throughput|accuracy|precision|recall|score|speed-?up|elapsed|uptime|usage|utili[sz]ation"
    r"|measure[ds]|observed|benchmark(?:ed|s)?|peak(?:ed|s)?|averag(?:e[ds]?|ing)|median|p(?:50|90|95|99)|faster|slower"
    r"|(?:pass|hit|failure|success|error) rate|(?:test|line|error|warning) count|so far"
    r"|(?:wall|cpu|run|build|test|total|execution|response)[ -]?time)\b",
    re.IGNORECASE,
)
# Things that are counted to report a result, as in "12 tests".
_RESULTS = (
    r"(?:(?:sub)?tests|test cases?|specs|assertions|checks|failures?|errors|warnings|issues|findings|violations"
    r"|vulnerabilities|commits|lines|files|matches|occurrences|callers|call sites|usages|references|comments|todos)"
)
_COUNTED_AFTER = lazy.pattern(rf"\+? (?:(?!(?:in|on|for|of|to|with|and)\b)[\w-]+ ){{0,3}}(?:{_RESULTS}|test$)\b", re.I)
_COUNTED_BEFORE = lazy.pattern(rf"\b{_RESULTS}(?::| ?=| (?:is|are|now|at))+ ?$", re.IGNORECASE)
_OUTCOME = lazy.pattern(
    r"\b(?:pass(?:ed|es|ing)?|fail(?:ed|s|ing)?|skip(?:ped)?|green|succeeded|took)\b|^\W*ok\b", re.I
)
_TIMING = lazy.pattern(r"\b(?:tak(?:es?|ing)|in|duration|time)\b:?(?: (?:only|just|about|around|now|is))* ?~?$", re.I)
_JOB = lazy.pattern(r"\b(?:[Tt]est\w*|suite|specs?|[Bb]uil[dt]s?|compil\w+|[Ll]int\w*|CI|pipeline|[Qq]uery)\b")


def is_measured(quantity: Quantity, before: str, shown: str, after: str, lead: str) -> bool:
    """Tell whether a value reports a run or a count. `lead` is the subject that its clause leans on, if any."""
    said = f"{lead} {before} {after}".replace("_", " ")
    if _CHOSEN.search(said):
        return False
    if _METRIC.search(said) or _OUTCOME.search(said):
        return True
    if quantity.dimension == "time":
        # Nobody chooses 0.04 seconds for a thing to take.
        is_precise = re.search(r"\.\d", shown) is not None
        is_timed = _TIMING.search(before) or not (before + after).strip("~ .")
        return bool(is_timed and (is_precise or _JOB.search(said)))
    return not quantity.has_unit and bool(_COUNTED_AFTER.match(after) or _COUNTED_BEFORE.search(before))
