"""Keeps secrets out of what is stored of a command's output, where they often stand with no name beside them."""

from itertools import pairwise

from mempalace_mcp.text import shell
from mempalace_mcp.text.secrets import names, redaction, values
from mempalace_mcp.text.secrets.spans import Text, compiled
from mempalace_mcp.text.secrets.values import Grade

_MARK = "[REDACTED:secret]"
_MOST_REPEATED = 20
# A step prints secrets if it has all the words of one of these rows. `|` parts the words that will each do.
_PRINTING = """
printenv|print-access-token|print-identity-token|get-access-token|get-login-password|get-session-token|get-token
get-secret-value|--with-decryption|export-credentials|create-access-key|assume-role|--show-token|--show-secrets|--decrypt
find-generic-password|find-internet-password|secret-tool|pbpaste|config:get|credentials:show|auth:token|Env:|env:
auth|create token
secret|secrets -o|-oyaml|-ojson|--output|show|access|view|reveal|download
doppler|infisical|keyring|user-secrets|redis-cli secrets|get|GET|list
key:generate --show
vault|bao|consul read|get|token|view|decrypt|unwrap
op|bw|pass|gopass|lpass read|get|show
aws configure get
az keys|credential list|show
git credential
heroku|kubectl|compose|docker-compose config
docker|podman inspect
terraform|tofu|pulumi output
base64|gpg|sops|age -d|-D|--decode
openssl rand|-d
"""
_ROWS = [[frozenset(words.split("|")) for words in row.split()] for row in _PRINTING.strip().split("\n")]
_SHOWS_FILES = "cat head tail less more bat grep egrep rg sed awk cut jq yq strings xxd tac nl type Get-Content"
_SECRET_FILE = (
    r"(?i)(?:^|/)(?:\.env(?!\.(?:example|sample|template))[\w.-]*+|[._]netrc"
    r"|\.(?:npmrc|pypirc|pgpass|my\.cnf|dev\.vars)"
    r"|id_[a-z\d]++|environ|shadow|kubeconfig)$|\.(?:env|pem|key|tfvars|tfstate)$|(?:^|/)\.(?:aws|kube|docker)/"
    r"|(?:secret|credential|token|passw(?:or)?d|pass|api.?key)s?(?:/[\w-]++)?(?:\.(?:json|ya?ml|toml|ini|txt))?$"
)
_ABOUT_A_SECRET = (
    r"(?i)pass(?:word|wd|phrase)|secret|(?<!unexpected )token|(?:api|access).?key|credential|unauthori|authenticat"
)
_WORD = r"(?<!\w)(['\"`])([^\s'\"`]{6,}+)\1|(?<![\w/.:@-])([\w+/-]{16,}+=*+)(?![\w.:@-]*\w)"
_NO_SECRET = (
    r"(?i)(?:id|user(?:name)?|role|host|file|name|commit|request|trace|module|class|type|attribute|for|in|at)\W{1,4}$"
)


def cleaned(command: str, output: str) -> str:
    """Return nothing for a command that prints secrets, and else its output without what may be one."""
    if not output or _prints_secrets(command):
        return ""
    for one in redaction.secrets(command)[:_MOST_REPEATED]:
        output = output.replace(command[one.start : one.end], _MARK) if one.end - one.start > 5 else output
    lines = output.split("\n")
    return "\n".join(_without_values(line) if compiled(_ABOUT_A_SECRET).search(line) else line for line in lines)


def _without_values(line: str) -> str:
    """Cut the values that an error about a secret quotes, and those in it that look generated."""
    pieces, done = [], 0
    for word in compiled(_WORD).finditer(line):
        (start, end), value = word.span(word.lastindex or 0), word[word.lastindex or 0]
        is_other = compiled(r"^[\d.:]++$|^[/-]|\.[a-z]{2}|::|^[A-Z\d_]++$(?<=[A-Z]{3})").search(value) or compiled(
            _NO_SECRET
        ).search(line, max(0, start - 20), start)
        if not is_other and values.grade(value) >= (Grade.MIXED if word[2] else Grade.RANDOM):
            pieces += [line[done:start], _MARK]
            done = end
    return "".join(pieces) + line[done:]


def _prints_secrets(line: str, depth: int = 2) -> bool:
    prints = False
    for step in shell.split(line):
        said = [word.text for word in step.words]
        program, *rest = step.command or [""]
        program = program.rpartition("/")[2]
        shows_file = not set(_SHOWS_FILES.split()).isdisjoint([program, *said])
        files = [*rest, *(word.text for operator, word in step.redirects if operator == "<")]
        prints = (
            (prints and not any("stdin" in word or word == "--with-token" for word in said))
            or said[-1:] == ["env"]
            or said in (["set"], ["export"], ["export", "-p"], ["declare", "-p"], ["declare", "-x"])
            or any(all(not one.isdisjoint([program, *said]) for one in row) for row in _ROWS)
            or (shows_file and any(compiled(_SECRET_FILE).search(file[-200:]) for file in files if _is_path(file)))
            or (_prints_variables(program, rest) and any(_has_a_secrets_name(word) for word in rest))
            or bool(depth and any(_prints_secrets(word, depth - 1) for word in _scripts(program, said)))
        )
        if prints and step.joint != "|":
            if not any(operator in (">", ">>", "1>") for operator, _ in step.redirects):
                return True
            prints = False
    return prints


def _is_path(word: str) -> bool:
    return compiled(r"[ |]").search(word) is None and ("." in word or "/" in word)


def _prints_variables(program: str, arguments: list[str]) -> bool:
    is_script = any("environ" in word or "process.env" in word or "getenv" in word for word in arguments)
    return is_script or (program in ("echo", "printf", "Write-Output") and any("$" in word for word in arguments))


def _has_a_secrets_name(word: str) -> bool:
    variables = compiled(r"(?:\$\{?|env[.:]|[\[(]['\"])(\w++)").findall(word)
    return any(name.endswith(("_URL", "_URI", "DSN")) or any(names.find(Text(name))) for name in variables)


def _scripts(program: str, said: list[str]) -> list[str]:
    """Return the words that are command lines themselves."""
    return [word for before, word in pairwise(said) if before in ("-c", "-lc") or program == "ssh"]
