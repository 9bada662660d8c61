"""Finds the secrets that the shape of a command gives away, whatever its program, and the commands that print some."""

from collections.abc import Iterator, Sequence

from mempalace_mcp.text import shell
from mempalace_mcp.text.secrets import names, values
from mempalace_mcp.text.secrets.spans import Secret, Text, compiled
from mempalace_mcp.text.secrets.values import Grade
from mempalace_mcp.text.words import STOPWORDS

_WRITERS = ("echo", "printf", "yes")
# These only pass their input on, or search it.
_FILTERS = "cat tee tr base64 grep egrep rg sed awk jq cut head tail sort wc xargs echo printf"
# A command or a file with one of these words in its name takes a secret, which may be any word.
_HOLDS_A_SECRET = (
    r"(?i)pass(?:word|wd|phrase|code)|(?<![a-z])(?:pg|vault|db)?(?:pass|pw|pat|secrets?|login|kinit|keyring|unseal"
    r"|cryptsetup|credentials?|creds|encrypt_string)(?![a-z])|(?:token|api.?key|private.key)(?![a-z])"
)
_MAY_HOLD_ONE = r"(?i)(?<![a-z])(?:key|auth|license|ssh-add)(?![a-z])"
_SOURCE_FILE = r"(?i)\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|md|html|css|sh|sql|log|csv|ya?ml|json|toml|tf)$"
_SETTERS = ("set", "setenv", "setx", "put", "config", "configure", "connect", "add", "create")
# After one of these, or beside a user's name, a short option is likely to give a password or a token.
_SIGNS_IN = r"(?:\w+-)?(?:login|signin|auth|authenticate|authtoken|obscure|encrypt_string|keychain|password)"
_PUBLISHES = ("publish", "upload", "push", "deploy", "import", "sign", "codecov")
_USER_OPTIONS = ("-u", "-U", "--user", "--username", "-user", "-username")
_USER, _HOST = r"[\w.@-]++:(?=.*[a-zA-Z])", r"(?:[\w-]++\.)++[a-z]{2,}"
# A commit or an image, which `-t` also gives.
_TAG = r"[0-9a-f]{7,12}|[0-9a-f]{40}|[^:/]*+[:/].*"
# An option, a port, a setting, a variable's name or a path.
_NO_SECRET = r"-|[\d.:]++$|[\w.-]++=[^=]|[A-Z]++(?:_[A-Z\d]++)++$|[\w.-]++(?:/[a-z\d.:-]++)++$"
_CUE = (
    rf"<<|(?<![\w.-])(?:(?:echo|printf|yes) |-[pPtku] |/p |--user |{_SIGNS_IN} "
    rf"|(?i:{'|'.join(_SETTERS)}) )"
)
_DEPTH = 2


def find(text: Text) -> Iterator[Secret]:
    whole = text.written
    if "<<" in whole:
        yield from _in_line(whole, 0, _DEPTH)
    # Prose has unpaired quotes, so each line is read by itself, and so is each piece of code in a line.
    for part in (r"(?:\\\r?\n|[^\n])++", r"(?<=`)[^`\n]++(?=`)") if compiled(_CUE).search(whole) else ():
        for line in compiled(part).finditer(whole):
            yield from _in_line(line[0], line.start(), _DEPTH)


def _in_line(line: str, offset: int, depth: int) -> Iterator[Secret]:
    if not compiled(_CUE).search(line):
        return
    fed: list[shell.Word] = []
    for step in shell.split(line):
        words = step.words[len(step.words) - len(step.command) :]
        words = words[1:] if words and words[0].text in ("$", ">", "%") else words
        program = words[0].text.rpartition("/")[2] if words else ""
        fed += [word for operator, word in step.redirects if operator.startswith("<<") and word.text.count("\n") < 3]
        fed += [word for word in words[1:] if not word.text.startswith(("-", "%"))] * (program in _WRITERS)
        found = list(_arguments(words)) if program not in _FILTERS.split() else []
        if fed and (least := _takes(step, program)):
            found += (span for word in fed for span in _fed(line, word, least, program))
            fed = []
        fed = fed if step.joint == "|" and program in (*_WRITERS, "cat", "tee", "tr", "base64") else []
        yield from (Secret(offset + start, offset + end, "password") for start, end in found)
        # A word may be a command line itself, as for `ssh` or `bash -c`.
        for start, end in (quote for word in step.words for quote in word.quotes) if depth else ():
            yield from _in_line(line[start + 1 : end - 1], offset + start + 1, depth - 1)


def _takes(step: shell.Step, program: str) -> Grade | None:
    """Return how secret a step's input must look to be cut, or None if the step is not known to take a secret."""
    said = [word.text for word in step.words]
    files = [word.text for operator, word in step.redirects if ">" in operator] + said[1:] * (program == "tee")
    named = ["/".join(file.split("/")[-2 if "secret" in file else -1 :]) for file in files]
    if program not in (*_WRITERS, *_FILTERS.split()):
        if "sudo" in said and ("-S" in said or "-kS" in said or "--stdin" in said):
            return Grade.WORDS
        named += [word for word in said if " " not in word and "/" not in word] + [program]
    named = [name for name in named if not compiled(_SOURCE_FILE).search(name)]
    if any(map(compiled(_HOLDS_A_SECRET).search, named)):
        return Grade.WORDS
    is_encoded = said in (["base64"], ["base64", "-w0"], ["base64", "-w", "0"])
    return Grade.MIXED if is_encoded or any(map(compiled(_MAY_HOLD_ONE).search, named)) else None


def _fed(line: str, word: shell.Word, least: Grade, program: str) -> Iterator[tuple[int, int]]:
    """Yield each line of an input that is one value. A setting in it is judged by its name, elsewhere."""
    for row in compiled(r"(?:[^\n\\]|\\(?!n))++|\\n").finditer(line, *_inside(word)):
        user = compiled(r"[\w.@-]{1,60}+:(?!//)").match(row[0]) if program in ("chpasswd", "base64") else None
        value = row[0][user.end() if user else 0 :].strip()
        is_setting = compiled(r"[\w.-]++ ?=[^=]|[\w.-]++:\s|[\[{#]|[\w.-]++:[^:]*+:").match(value)
        is_phrase = " " in value and (least > Grade.WORDS or not word.quotes or not value.islower() or "ing " in value)
        is_name = value == "secret" or value.startswith(".") or value.endswith("/")
        if len(value) > 3 and not (is_setting or is_phrase or is_name) and values.grade(value) >= least:
            yield (start := row.start() + row[0].rindex(value)), start + len(value)


def _arguments(words: Sequence[shell.Word]) -> Iterator[tuple[int, int]]:
    """Yield the arguments that the word before them, or the command as a whole, shows to be secret."""
    said = [word.text for word in words]
    is_prose = not STOPWORDS.isdisjoint(set(said) - {"a", "up", "me"}) or "=" in said
    if is_prose or not said or not compiled(r"[a-z./~][\w./~-]*+").fullmatch(said[0]):
        return
    signs_in = any(word in _PUBLISHES or word in _USER_OPTIONS or compiled(_SIGNS_IN).fullmatch(word) for word in said)
    setters = {word.lower() for word in said[:6]} & set(_SETTERS)
    is_credential = any(word in ("--secret", "--auth") or word.startswith("http-basic") for word in said[:-1])
    last = words[-2] if said[1:][-1:] == ["--secret"] else words[-1]
    for before, word, value in zip(said, words[1:], said[1:], strict=False):
        least, user = None, None
        if before in ("-p", "-P", "/p") and signs_in:
            least = Grade.MIXED
        elif before in ("-t", "-k") and signs_in and not compiled(_TAG).fullmatch(value):
            least = Grade.RANDOM
        elif before in _USER_OPTIONS and (user := compiled(_USER).match(value)):
            least = Grade.MIXED
        elif compiled(_SIGNS_IN).fullmatch(before) and not compiled(r"[@/]|\.[a-z]{2}").search(value):
            least = Grade.MIXED if before.endswith(("authtoken", "obscure", "_string", "password")) else Grade.RANDOM
        elif setters and _names_a_secret(before):
            least = Grade.WORDS if word is last and setters & {"set", "setenv", "setx"} else Grade.MIXED
        elif setters and word is last and before != "--secret":
            is_for_a_host = "config" in setters and compiled(_HOST).fullmatch(before) and ":" in value
            least = Grade.SLUG if is_for_a_host else Grade.MIXED if is_credential or said[-1] == "--secret" else None
        secret = value[user.end() if user else 0 :]
        if least and len(secret) > 5 and not compiled(_NO_SECRET).match(value) and values.grade(secret) >= least:
            start, end = _inside(word)
            yield start + len(value) - len(secret), end


def _names_a_secret(word: str) -> bool:
    """Say whether a word, such as `github.token`, is the name of a setting that holds a secret."""
    if (
        word.startswith("-")
        or "=" in word
        or word.lower().endswith(("signingkey", "helper"))
        or word in ("secret", "key")
    ):
        return False
    found = names.find(Text(word.replace("oauth", "token")))
    return any(word[name.end : name.end + 1] in ("", ".") and name.words != ["auth"] for name in found)


def _inside(word: shell.Word) -> tuple[int, int]:
    """Return where a word stands, without the quotes round it."""
    return (word.start + 1, word.end - 1) if word.quotes == [(word.start, word.end)] else (word.start, word.end)
