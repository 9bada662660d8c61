"""Finds the few lines of a command's output that name its error, and knows the same error when it comes again.

The tool hook imports this after every command, so it needs little else.
"""

import re
import zlib

MAX_OUTPUT = 40_000
_LINES, _LINE = 4, 240
_SHORT_OUTPUT = 3
_FEWEST_WORDS = 2

_COLOUR = r"\x1b\[[0-9;?]{0,40}[A-Za-z]"
# These say that something failed, or how a run is going, but not why.
_NOISE = (
    r"(?i)\W*(?:\[[^\]]{1,40}\] )?(?:exit (?:code|status):? \d+|(?:error )?task failed|fail\b(?!:)|ok\s|pass\b|\?\s"
    r"|=== |--- pass|hint:|warn|info\b|debug\b|traceback \(|make(?:\[\d+\])?: \*\*\* \[|(?:npm )?(?:err!|error) "
    r"(?:code|path|command|a complete log|lifecycle|workspace|location)|elifecycle"
    r"|(?:error:? )?command (?:failed|exited)|\d+ (?:issues?|errors?|failed|passed|problems?)"
    r"|found \d+ error|errors? (?:trace|collecting)|error:?\s*$"
    r"|\d{4}[-/]\d\d[-/]\d\d[ T][\d:.]{5,}Z? (?:info|warn|debug)|\$ |at |file \"|raise |import |from \S+ import)"
    r"|.*: : # "
)
_CANNOT_START = (
    r"command not found|: not found$|is not recognized as|[Mm]issing script|No rule to make target|no task \S+ found"
    r"|[Uu]nknown command|does not contain recipe"
)
_FAILED_TEST = r"^(?:--- FAIL:|FAILED|FAIL:|●|✗|✖|×) \S|^(?:E\s+)?(?:AssertionError|assert )|^test \S+ \.\.\. FAILED"
# The first of these that any line matches names the error.
_TELLING = (
    rf"{_CANNOT_START}|No module named|[Cc]annot find (?:module|package)|[Uu]n(?:known|recognized) (?:flag|option|arg)"
    r"|^(?:E\s+)?(?!Assertion)[\w.]{1,80}(?:Error|Exception)(?: \[\w+\])?: \S|^panic: |^fatal: |^CONFLICT ",
    r"^\S{1,200}\.\w{1,5}(?::\d+:\d+:?|\(\d+,\d+\):|:\d+: error:) ",
    _FAILED_TEST,
    r"^(?:\w{1,20}:? )?(?:[Ee]rror|ERROR|ERR!)(?:\[\w+\])?:? \S",
    r"(?i)no such file|not found|permission denied|operation not permitted|connection refused|does not exist"
    r"|already (?:exists|in use)|^(?:\S{1,40}: )?(?:cannot|can't|could not|unable to|failed to|invalid|no \w+ files)"
    r"|not allowed|timed out|syntax error|parse error|no matches found|needed; |not (?:defined|installed|supported)",
)
_PLACE = r"^\S{1,200}?(?::\d+(?::\d+)?:?|\(\d+,\d+\):) |^(?:\S{0,200}/)?(?:ba|z|da)?sh: (?:line )?(?:\d+: )?|^e\s+"
_FOLDERS = r"(?<![\w.:/-])(?:[a-z]:|~)?(?:[/\\][^\s/\\:'\"]{1,100}){1,40}[/\\]"
_VARYING = r"\b(?=[a-f]*\d)[0-9a-f]{7,64}\b|(?<![a-z\d])(?<!http )\d+(?:\.\d+)*"


def lines(output: str) -> list[str]:
    """Return the lines that name the error, the most telling first, or none if no line does."""
    for pattern in _TELLING if (said := _plain_lines(output)) else ():
        if found := [line for line in said if re.search(pattern, line)]:
            return list(dict.fromkeys(found))[:_LINES]
    return []


def described(output: str) -> list[str]:
    """Return the lines to keep of a command that is known to have failed. A short output needs no telling word."""
    said = _plain_lines(output)
    return lines(output) or (said if len(said) <= _SHORT_OUTPUT else [])


def is_failed_test(line: str) -> bool:
    return bool(re.search(_FAILED_TEST, line))


def cannot_start(error: str) -> bool:
    """Say whether the error is that there is no such program or task."""
    return bool(re.search(_CANNOT_START, error))


def source_of(line: str) -> str | None:
    """Return the name of the file that a compiler's or a linter's message is about."""
    found = re.match(r"(?:\S{0,200}[/\\])?([^\s/\\:]{1,100}\.\w{1,5})(?::\d+[:\s]|\(\d+,\d+\):)", line)
    return found[1] if found else None


def signature(line: str) -> str | None:
    """Return a short name for an error line, or None if it says too little to be known again."""
    words = wording(line)
    if len(re.findall("[^\\W\\d_]{2,}", words)) < _FEWEST_WORDS:
        return None
    data = words.encode("utf-8", "replace")
    return f"{zlib.crc32(data):08x}{zlib.adler32(data):08x}"


def wording(line: str) -> str:
    """Return an error line without what differs from one run, or one machine, to the next."""
    said = re.sub(_PLACE, "", re.sub(r"^\(eval\):\d+: ", "", line[:_LINE].lower()))
    return " ".join(re.sub(_VARYING, "#", re.sub(_FOLDERS, "", said)).split())


def plain(output: str) -> list[str]:
    """Return the lines of an output, trimmed and without colours."""
    if len(output) > MAX_OUTPUT:
        output = f"{output[: MAX_OUTPUT // 2]}\n{output[-MAX_OUTPUT // 2 :]}"
    if "\x1b" in output:
        output = re.sub(_COLOUR, "", output)
    return [line.strip()[:_LINE] for line in output.splitlines()]


def _plain_lines(output: str) -> list[str]:
    noise = re.compile(_NOISE).match
    return [line for line in plain(output) if any(map(str.isalpha, line)) and not noise(line)]
