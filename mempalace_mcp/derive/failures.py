"""Finds the few lines of a command's output that name its error, and knows the same error when it comes again.

The tool hook imports this, so each pattern is compiled only when it is first used.
"""

import re
import zlib
from collections.abc import Collection

from mempalace_mcp.derive import ecosystems

OUTPUT_END = 4_000
CUT = "\n[…]\n"
_LINES, _LINE = 4, 240
_SHORT_OUTPUT = 3
_FEWEST_WORDS = 2

COLOUR = r"\x1b\[[0-9;?]{0,40}[A-Za-z]"
_DECORATION = "(?m)" + COLOUR + r"|</?tool_use_error>|^\{.*\}(?=\w+: )|^\S{1,300}:\d+:in .{1,80}?': "
# Some tools spread one error over several lines. Each pair puts its place, or its cause, on the first of them.
_JOINED = (
    (r"(?m)^((?:error|[A-Z]+\d+ |unformatted: ).*)\n--> (\S+:\d+:\d+)$", r"\2: \1"),
    (r"(?m)^(error: unexpected argument '[^-].*)\n(?:tip: .*\n)?(Usage:(?: [a-z][\w-]*)+).*", r"\1; \2"),
    (r"(?m)^((?:error: |× |Execution failed for ).*?)[:.]?\n(?:╰─[▶>]|├─▶|cause:|Caused by:|>)\s", r"\1: "),
    (r"(?m)^(\S+\.\w+)\n(\d+:\d+) +error +", r"\1:\2: "),
    (r"(?m)^(.+)\n\^+ (Un(?:known|recognized|expected) [a-z]+)$", r"\2: \1"),
    (r"(?m)^Problem 1\n- ", "error: "),
    (r"(?m)^\* What went wrong:\n", "error: "),
)
# These say that something failed, or how a run is going, but not why. The table of ecosystems has more.
_NOISE = (
    r"(?i)[{✓✔√]|\W*(?:\[[^\]]{1,40}\] )?(?:exit (?:code|status):? \d+|(?:error )?task failed|fail\b(?![:)])|ok\s"
    r"|pass\b|=== |hint:|help:|note:|warn|info\b|debug\b|(?:error:? )?(?:usage:|command (?:failed|exited))|error:?$"
    r"|\d+ (?:issues?|errors?|failed|passed|problems?)|found \d+ error|errors? (?:trace|collecting|message)"
    r"|\d{4}[-/]\d\d[-/]\d\d[ T][\d:.]{5,}Z? (?:info|warn|debug)|\$ |at |file \"|raise |import |from (?:/|\S+ import))"
)
_SHELL = r"(?:\(eval\)|(?:\S{0,200}/)?(?:ba|z|da)?sh):(?: (?:-c|eval):)?(?: line)?(?: ?\d+:)?"
_CLIENT = r"Command timed out|Blocked: "
_CANNOT_START = (
    r"command not found|\d: \S+: not found$|is not recognized as|[Mm]issing script|No rule to make target"
    r"|(?:[Uu]nknown|[Uu]nrecognized|[Nn]o such) (?:sub)?command|does not contain recipe|how to build task"
    r"|(?:Script|Command|Task) (?:\S+ )?not found|no task \S+ found"
)
_MISSING = (
    r"No module named|(?:[Cc]annot|[Cc]ould not) (?:find|resolve|load) (?:module|package|gem|such file|import)"
    r"|no required module|missing go\.sum|or library stub"
)
_USAGE = r"(?:[Uu]n(?:known|recognized|expected)|[Ii]llegal|[Ii]nvalid) (?:flag|option|arg)|flag provided but not"
_PLACE = r"(?::\d+:\d+:?|\(\d+,\d+\):|:\[\d+,\d+\]|:\d+:(?= error:))"
_SOURCE = rf"(?:\[ERROR\] |e: |vet: )?(\S{{1,200}}\.[A-Za-z]\w{{0,4}}){_PLACE} "
_HTTP = r"\(HTTP [45]\d\d\)$"
_DENIED = r"operation not permitted|permission denied|read-only file system|no such file or directory"
_SIGN = (
    rf"(?i){_DENIED}|not found|no such |couldn't find|connection refused|does not exist|already (?:exists|in use)"
    r"|^(?:\S{1,40}: )?(?:cannot|can't|could not|unable to|failed to|invalid|unknown|no \w+ files)|requires an argument"
    r"|not allowed|timed out|syntax error|parse error|needed; |not (?:defined|installed|supported|running)"
)
# The first of these that any line matches names the error. A failed test comes third, and the last is only a sign.
_TELLING = (
    rf"^(?:{_SHELL}|{_CLIENT})|{_CANNOT_START}|{_MISSING}|{_USAGE}|[Oo]peration not permitted|{_HTTP}"
    r"|^(?:E\s+)?(?![\w.]*Assertion)[\w.]{1,80}(?:Error|Exception|\.errors\.\w+)(?: \[\w+\])?: \S"
    r"|^(?:panic|fatal): |^CONFLICT |^\W*ERR_[A-Z]",
    rf"^{_SOURCE}(?!warning|note)",
    None,
    r"^(?:\w{1,20} ?: |\[|npm |(?:\w{1,20} ){1,2}(?=error:|ERROR))?(?:error|Error:|ERROR|ERR!|FAILED:)(?:\[\w+\]|\])?"
    r":? +\S|^× (?:No|Failed|.* did not run|Encountered)|^X .*: ",
    _SIGN,
)
# Each pair takes out of an error line something that differs between two meetings with one cause.
_SAME = (
    (r"^\(eval\):cd:\d+:|^zsh:cd:\d+:", "cd:"),
    (rf"^(?:{_SHELL}|e\s|gh:|\S*python[\d.]*:|.* on project \S+:)\s*", ""),
    (r"^.*(?:error|exception|fatal|\.errors\.\w+): (?:\(\S+\) )?(?=\S+ \S+ \S)", ""),
    # zsh names the thing last, and other shells name it first.
    (rf"(command not found|{_DENIED}): (\S+)$", r"\2: \1"),
    (r"^(\S+): not found$", r"\1: command not found"),
    (rf"^(?!cd:).*: (?=[^:]+: (?:{_DENIED}))| \(os error \d+\)| -> \[help \d\]| \[\S+proj\]", ""),
    # These repeat what was typed, and the mistake is the same whatever that was.
    (r"(no matches found|or directory not found|followed by|with command \S+|unrecognized arguments: [\w-]+).*", r"\1"),
    (r"^=\S* not found", "= not found"),
    (r"(?<=unexpected argument )'[^-][^']*'", ""),
    (r"((?:could not|cannot|failed to) (?:add|delete|remove) [a-z ]+?):? '.*?'(?:: '.*?')?", r"\1"),
    (r"""\b(?:in|from|at|under|is) (?:['"`][^'"`]*['"`]|[^\s/.]*[/.]\S*)""", ""),
    # Advice follows the first sentence, unless the second gives the reason.
    (r"\. (?=reason: )", " "),
    (r"^((?:\S+ ){2,}?\S+)\. .*", r"\1"),
    (r"(?<=://)([^/\s]+)\S*|(?<![^\s'\"`(=])(?!\w+://)[^\s'\"`(=]*[/\\](?=[^\s/\\])", r"\1"),
    (r"\b(?=[a-f-]*\d)[0-9a-f-]{7,}\b|\btmp\w{6,}|(?<![a-z\d])(?<!http )\d+(?:\.\d+)*(?: ?m?s\b)?", "#"),
    (r"\([^a-z()]*\)|[.:]+$", ""),
)


def ends(output: str) -> str:
    """Return the two ends of a long output, and the whole of a short one."""
    if len(output) <= 2 * OUTPUT_END + len(CUT):
        return output
    # Whole lines where there are any, since half of a secret would not be recognised.
    head, tail = output[:OUTPUT_END], output[-OUTPUT_END:]
    return (head.rpartition("\n")[0] or head) + CUT + (tail.partition("\n")[2] or tail)


def plain(output: str) -> list[str]:
    """Return the lines at the two ends of an output, trimmed, and without colours and frames."""
    said = (line.strip(" \t│\u2009")[:_LINE] for line in re.sub(_DECORATION, "", ends(output.strip())).splitlines())
    text = "\n".join(line for line in said if any(map(str.isalpha, line)))
    for pattern, joined in _JOINED:
        text = re.sub(pattern, joined, text)
    return [line[:_LINE] for line in text.splitlines()]


def lines(output: str, is_sure: bool = False) -> list[str]:
    """Return the lines that name the error, the most telling first. With `is_sure`, a mere sign is not enough."""
    said = _informative(output)
    for pattern in _TELLING[: -1 if is_sure else None] if said else ():
        if found := list(filter(re.compile(pattern).search if pattern else is_failed_test, said)):
            # A test's name says more than its assertion.
            found.sort(key=lambda line: line.lower().lstrip("e ").startswith("assert"))
            return list(dict.fromkeys(found))[:_LINES]
    return []


def described(output: str) -> list[str]:
    """Return the lines to keep of a command that is known to have failed. A short output needs no telling word."""
    return lines(output) or (said if len(said := _informative(output)) <= _SHORT_OUTPUT else [])


def is_signed(line: str, programs: Collection[str]) -> bool:
    """Say whether a line starts with the name of the shell, or of one of these programs, as their own errors do."""
    name, colon, rest = line.partition(": ")
    is_own = colon and name in programs and re.search(f"{_SIGN}|{_USAGE}|error", rest)
    is_from_git = ("git" in programs and name == "fatal") or ("gh" in programs and re.search(_HTTP, line))
    return bool(is_own or is_from_git or (re.match(_SHELL, line) and "warning: " not in line))


def is_failed_test(line: str) -> bool:
    return ecosystems.says("failed_test", line)


def cannot_start(error: str) -> bool:
    """Say whether the error is that there is no such program or task."""
    return bool(re.search(_CANNOT_START, error))


def is_missing(error: str) -> bool:
    """Say whether the error is that a module or a package is not there."""
    return bool(re.search(_MISSING, error))


def source_of(line: str) -> str | None:
    """Return the name of the file that a compiler's or a linter's message is about."""
    if not (found := re.match(_SOURCE, line)):
        return None
    # Every Rust crate and module has a file of one of these names.
    name = re.split(r"[/\\]", found[1])[-1]
    return found[1] if name in ("mod.rs", "lib.rs", "main.rs") and found[1][0] != "/" else name


def signature(line: str) -> str | None:
    """Return a short name for the cause in an error line, or None if it says too little to be known again."""
    words = wording(line)
    is_short = len(re.findall(r"[^\W\d_]{2,}", words)) < _FEWEST_WORDS
    if is_short and not (re.match(_SHELL, line) or is_failed_test(line)):
        return None
    # Without its place, which a filter may have dropped, an error of Rust's could be any of its kind.
    if line.startswith("error[E") or _is_noise(line):
        return None
    # A fault in the code is another one in each file. What is missing or forbidden is so for all of them.
    source = None if is_missing(line) or "not permitted" in line else source_of(line)
    data = f"{source or ''}{words}".encode("utf-8", "replace")
    return f"{zlib.crc32(data):08x}{zlib.adler32(data):08x}"


def wording(line: str) -> str:
    """Return an error line without what differs from one run, or one machine, to the next."""
    said = re.sub(f"^{_SOURCE}", "", line[:_LINE]).lower()
    # A test's name is all that tells it from the next.
    for pattern, same in _SAME[-3:] if is_failed_test(line) else _SAME:
        said = re.sub(pattern, same, said)
    return " ".join(said.split())


def _informative(output: str) -> list[str]:
    return [line for line in plain(output) if not _is_noise(line)]


def _is_noise(line: str) -> bool:
    return bool(re.match(_NOISE, line)) or ecosystems.says("noise", line)
