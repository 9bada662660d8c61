"""Replacing secrets with typed markers. Every pattern runs in time linear in the text."""

import re
from typing import NamedTuple

MARKER = re.compile(r"\[REDACTED:[a-z_]+\]")

_TOKENS = {
    "anthropic_key": r"sk-ant-[\w-]{16,}+",
    "openai_key": r"sk-(?:(?:proj|svcacct|admin|or-v1)-[\w-]{16,}+|[A-Za-z0-9]{20,}+)",
    "github_token": r"gh[pousr]_[A-Za-z0-9]{20,}+|github_pat_\w{20,}+",
    "gitlab_token": r"gl(?:pat|dt|rt|ptt)-[\w-]{20,}+",
    "aws_key": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",
    "google_key": r"AIza[\w-]{30,}+|ya29\.[\w.-]{20,}+|GOCSPX-[\w-]{20,}+",
    "slack_token": r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{9,}+",
    "webhook": r"hooks\.slack\.com/services/[\w/]{20,}+|discord(?:app)?\.com/api/webhooks/\d++/[\w-]{20,}+",
    "stripe_key": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}+|whsec_[A-Za-z0-9]{20,}+",
    "mempalace_token": r"mpt_[0-9a-f]{48}",
    "huggingface_token": r"hf_[A-Za-z0-9]{30,}+",
    "package_token": r"npm_[A-Za-z0-9]{30,}+|pypi-Ag[\w-]{40,}+|dckr_pat_[\w-]{20,}+",
    "api_key": (
        r"SG\.[\w-]{20,24}\.[\w-]{30,}+|(?:gsk_|xai-|pplx-|r8_|lin_api_|ntn_|shpat_|do[opr]_v1_|sbp_|phx_)"
        r"[A-Za-z0-9]{30,}+|hv[sb]\.[\w-]{24,}+|AGE-SECRET-KEY-1[A-Z0-9]{50,}+|\d{8,10}:AA[\w-]{33}"
    ),
    "jwt": r"(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
}
# A key may follow an escape such as \n or %3D with no space between.
_TOKEN = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))(?:"
    + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _TOKENS.items())
    + ")",
    re.ASCII,
)
_PRIVATE_TAG = re.compile(r"<(/?)private>", re.IGNORECASE)
_NAMED_TAG = re.compile(r" (?:tag|span|block|marker|element)s?\b(?![^<]{0,2000}</private>)", re.IGNORECASE)
_KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_BODY = re.compile(r"(?:(?:\s|\\[nr])*+(?:[A-Za-z0-9+/=]{16,}+|(?:Proc-Type|DEK-Info):[^\n]*+))*+")
_URL_PASSWORD = re.compile(
    r"://[^\s:/@\[]{0,200}+:(?!\d{1,5}[/?#])(?P<value>[^\s/\"<>`]{1,200}|[^\s@\"<>`]{1,60})@(?=[\w\[])"
)
_HEADER = re.compile(
    r"\b(?:Bearer|Authorization[\"']?: *+[\"']?(?:Basic|Token)) ++(?P<value>[\w.~+/-]{12,}+=*+)",
    re.IGNORECASE | re.ASCII,
)
_CURL_USER = re.compile(r"\bcurl\b[^\n]{0,200}? (?:-u|--user) [\"']?[\w.@-]{1,80}+:(?P<value>[^\s\"']++)")
_MYSQL = re.compile(r"\bmysql\w{0,8} [^\n]{0,200}?(?<= )-p[\"']?(?P<value>[^\s\"']++)")
_SQL = re.compile(r"(?i)\b(?:IDENTIFIED (?:WITH \w{1,40} )?BY|WITH (?:ENCRYPTED )?PASSWORD) '(?P<value>[^'\n]{1,200})'")
_XML = re.compile(r"(?i)<(password|secret|api[_-]?key|token)>(?P<value>[^<\s]{1,500})</\1>")
_NAME_VALUE = re.compile(
    r"name: [\"']?\w{0,60}(?:PASSWORD|SECRET|TOKEN|_KEY)\w{0,20}[\"']?\s{1,40}value: [\"']?(?P<value>[^\s\"']++)"
)
_ASSIGNMENT = re.compile(
    r"(?P<name>(?:(?P<password>pass(?:word|wd|phrase)|(?<![a-z])pwd|(?-i:(?<=_)(?:PASS|PW))|(?:db|smtp|mail|user|admin)_(?:pass|pw))"
    r"|secret(?:[_-]?key(?:_base)?)?|token|(?-i:(?<=_)KEY)"
    r"|(?:api|access|account|private|signing|encryption|auth|master|license)[_ -]?key)"
    r"(?:_(?:prod(?:uction)?|stag(?:e|ing)|dev|test|live|old|new|\d{1,2}))?)"
    r"(?P<link>(?:\\?[\"'`]|\*\*)?\]?(?:: ?str)?[ \t]{0,8}(?::=|=>|=(?!=)|:(?!:))(?:\*\*)?[ \t]{0,8}"
    r"| (?:(?:for|of|on|to) (?:[\w.@-]{1,40} ){1,3})?(?:is|was)(?: now)?:? | to | )"
    r"(?:(?P<quote>\\?[\"'`])(?P<quoted>[^\n]{1,500}?)(?P=quote)|(?P<bare>[^\s\"'`]{1,500}+))",
    re.IGNORECASE | re.ASCII,
)
# Words with digits in them that describe a secret, and are not one.
_TECHNICAL = re.compile(
    r"(?i)(?:base|sha|md|aes|rsa|argon|pbkdf|utf|[al]?gpl|apache|hs|rs|ed|oauth|ipv)-?\d[\w.-]{0,16}|\d+-\w+"
)
_PLACEHOLDER = re.compile(
    r"\[REDACTED.*|\$\{.*|\$\(.*|\$[A-Za-z_]+|\$[A-Z_0-9]+|\{.*|<.*|%\(.*|%\w+%?|[*x.…_-]+|your[_ -].*"
    r"|(?i:redacted|none|null|nil|true|false|undefined|str|string|bytes|bool|int|any|required|optional)"
)
_CODE = re.compile(r"[&*!@(\[]*[A-Za-z_$][\w$]*+(?:(?:\??\.|::|->)[A-Za-z_][\w]*+)*+(?P<call>[(\[<].*)?")
_LINE_END = re.compile(r"[ \t]{0,20}(?:[#\r\n]|$)")
_PATH = re.compile(r"(?:~|\.{0,2})/(?:[a-z.]|Users/)[\w./-]*|\w+://.*")


class Redaction(NamedTuple):
    text: str
    kinds: tuple[str, ...]


class _Secret(NamedTuple):
    start: int
    end: int
    kind: str


def redact(text: str, keep_lines: bool = False) -> Redaction:
    """With `keep_lines`, what follows a secret of several lines stays on the line where it was."""
    kinds: dict[str, None] = {}
    for find in (_private_spans, _key_blocks, _tokens, _credentials, _assignments):
        pieces, kept = [], 0
        for secret in find(text):
            if secret.start >= kept:
                breaks = "\n" * text.count("\n", secret.start, secret.end) if keep_lines else ""
                pieces += [text[kept : secret.start], f"[REDACTED:{secret.kind}]{breaks}"]
                kept = secret.end
                kinds[secret.kind] = None
        text = "".join(pieces) + text[kept:]
    return Redaction(text, tuple(kinds))


def redact_value(name: str, value: str) -> str:
    """For a value whose name is kept apart from it, as a fact's object is from its predicate."""
    label = f"{name} is "
    both = redact(label + value).text
    return both.removeprefix(label) if both.startswith(label) else redact(value).text


def _private_spans(text: str) -> list[_Secret]:
    spans, start, depth = [], 0, 0
    for tag in _PRIVATE_TAG.finditer(text):
        if text[tag.start() - 1 : tag.start()] == "`" == text[tag.end() : tag.end() + 1]:
            continue  # Talk about the tag, not a use of it.
        if not tag[1] and _NAMED_TAG.match(text, tag.end()):
            continue
        if not tag[1]:
            start, depth = (start if depth else tag.start()), depth + 1
        elif depth:
            depth -= 1
            if not depth:
                spans.append(_Secret(start, tag.end(), "private"))
    return [*spans, _Secret(start, len(text), "private")] if depth else spans


def _key_blocks(text: str) -> list[_Secret]:
    blocks = []
    edges = list(_KEY_EDGE.finditer(text))
    for edge, following in zip(edges, [*edges[1:], None], strict=False):
        if edge[1] != "BEGIN":
            continue
        if following and following[1] == "END":
            blocks.append(_Secret(edge.start(), following.end(), "private_key"))
        elif (body := _KEY_BODY.match(text, edge.end())) and body.group():
            blocks.append(_Secret(edge.start(), body.end(), "private_key"))
    return blocks


def _tokens(text: str) -> list[_Secret]:
    return [_Secret(*match.span(), str(match.lastgroup)) for match in _TOKEN.finditer(text)]


def _credentials(text: str) -> list[_Secret]:
    passwords = (_URL_PASSWORD, _CURL_USER, _MYSQL, _SQL, _XML, _NAME_VALUE)
    found = [
        _Secret(*match.span("value"), kind)
        for pattern, kind in (*((pattern, "password") for pattern in passwords), (_HEADER, "token"))
        for match in pattern.finditer(text)
        if not _PLACEHOLDER.fullmatch(match["value"]) and (kind == "password" or _is_random(match["value"]))
    ]
    return sorted(found)


def _assignments(text: str) -> list[_Secret]:
    found, position = [], 0
    while match := _ASSIGNMENT.search(text, position):
        group = "quoted" if match["quote"] else "bare"
        value = match[group]
        if group == "bare":
            value = re.split(r"[&;,](?=[\w.-]{1,40}=)", value)[0].rstrip(".,;:)]}\\")
        if value and _is_secret(match, value):
            position = match.start(group) + len(value)
            found.append(_Secret(match.start(group), position, "password" if match["password"] else "secret"))
        else:
            position = match.end("name")
    return found


def _is_secret(match: re.Match[str], value: str) -> bool:
    """Whether what follows a secret's name is its value, and not code or prose about it."""
    if _PLACEHOLDER.fullmatch(value) or _PATH.fullmatch(value) or MARKER.search(value):
        return False
    link, password, quoted = match["link"], bool(match["password"]), bool(match["quote"])
    before = match.string[max(0, match.start() - 2) : match.start()]
    if _TECHNICAL.fullmatch(value) or (not password and re.fullmatch(r"[\d_,]+", value)):
        return False
    if link == " " and before != "--":
        return password and _is_random(value) and len(value) >= 6 and value.isalnum()
    in_prose = link != " " and not any(sign in link for sign in ":=")
    if quoted and not (in_prose and match["quote"] == "`"):
        return password or (len(value) >= 8 and " " not in value and _is_random(value))
    code = _CODE.fullmatch(value)
    is_call = code and code["call"] and not re.match(r"\(\d+\)[!@#$%]", code["call"])
    if is_call or (code and "." in value and not _is_random(value)):
        return False
    is_key = match["name"].startswith("KEY")  # Such as SORT_KEY, which is no secret.
    in_settings = (
        match["name"].isupper() and not is_key and (link == "=" or (not in_prose and _ends_line(match, value)))
    )
    if in_settings and not re.fullmatch(r"[A-Z_]+" if link == "=" else r"[A-Z_]+|\w*_\w*|[A-Z][a-z]+[A-Z]\w*", value):
        return password or len(value) >= 6
    if not password:
        return len(value) >= 12 and _is_random(value) and not re.fullmatch(r"[a-z]+\d?(?:_[a-z]+\d?)+", value)
    if _is_random(value) or value.isdigit() or re.search(r"\w[!@#$%^&*+]", value):
        return len(value) >= 4
    return not in_prose and _is_plain_password(match, value)


def _is_plain_password(match: re.Match[str], value: str) -> bool:
    """A word as in `password: swordfish`, but not a variable as in `password = user_input`."""
    if match["link"] in ("=", " "):
        after = match.string[match.start("bare") + len(value) :][:1]
        return after not in (",", ")") and not re.search(r"(?i:pass|pw|secret)|_|^[A-Za-z][a-z]+[A-Z]", value)
    is_type = re.match(r"[A-Z][a-z]+[A-Z]", value)
    return ":" in match["link"] and "=" not in match["link"] and _ends_line(match, value) and not is_type


def _ends_line(match: re.Match[str], value: str) -> bool:
    return bool(_LINE_END.match(match.string, match.start("bare") + len(value)))


def _is_random(value: str) -> bool:
    if re.search(r"\d", value) and re.search(r"[A-Za-z]", value):
        return True
    return len(value) >= 16 and len(re.findall(r"[a-z][A-Z]", value)) * 5 >= len(value)
