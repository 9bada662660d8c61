"""Finds the secrets that their place in a format gives away: in URLs, headers, credential files, SQL and calls."""

from collections.abc import Iterator
from typing import NamedTuple

from mempalace_mcp.text.secrets import values
from mempalace_mcp.text.secrets.spans import Cues, Secret, Text, compiled
from mempalace_mcp.text.secrets.values import UUID, Grade


class _Format(NamedTuple):
    cues: str
    pattern: str  # Its last group that matches is the secret.
    least: Grade
    kind: str = "password"


_STRING = r"[\"']([^\"'\n]{1,200}+)[\"']"
_ARGUMENT = r"(?:[\"'][^\"'\n]{0,200}+[\"']|[\w.]{1,60}+),\s{0,40}+"
_FORMATS = (
    _Format(
        "://",
        r"://[^\s:/\[\"'<>,]{0,200}+:(?!\d{1,5}[/?#])(?:([^\s/\"<>`]{1,400})|([^\s@\"<>`]{1,60}))@(?=[\w\[$<{])",
        Grade.WORDS,
    ),
    _Format("://", r"(?<!ssh)://([^\s:/@\"'<>`]{12,}+)(?::(?:x-oauth-basic|x)?)?@(?=[\w\[])", Grade.RANDOM, "token"),
    # The same in an address whose scheme is mistyped or missing.
    _Format(
        "@", r"(?:/|(?<![^\s\"'=]))[\w.-]{1,60}+:(?!/)([^\s/\"'<>`@]{6,100}+)@[\w.-]{1,200}+(?::\d|/)", Grade.MIXED
    ),
    _Format("login=", r"[.-]login=([\w-]{20,}+)", Grade.RANDOM, "token"),
    _Format(".login(", rf"\.login\({_ARGUMENT}{_STRING}\)", Grade.WORDS),
    _Format("@tcp( @unix(", r"(?<![\w.-])[\w.-]{1,60}+:([^\s\"'`]{1,100}?)@(?:tcp|unix)\(", Grade.WORDS),
    _Format("jdbc:oracle", r"jdbc:oracle:\w++:\w++/([^\s@]{1,100}+)@", Grade.WORDS),
    _Format(
        "sig= signature= code=",
        r"[?&;](?:sig|(?:X-Amz-|X-Goog-)?[Ss]ignature|code)=([\w%+/=.~-]{20,}+)",
        Grade.RANDOM,
        "token",
    ),
    _Format("appid=", r"[?&](?i:appid)=([0-9a-f]{32})(?![\w-])", Grade.RANDOM, "token"),
    # These services take the key as a part of the path.
    _Format(
        "alchemy infura.io quiknode.pro",
        r"\.(?:(?:g\.alchemy\.com|alchemyapi\.io|infura\.io)(?:/ws|/nft)?/v\d|quiknode\.pro)/([\w-]{20,}+)",
        Grade.RANDOM,
        "token",
    ),
    _Format("bearer", r"(?:Bearer|bearer|BEARER) ++([\w.~+/|:-]{12,}+=*+)", Grade.MIXED, "token"),
    _Format(
        "authorization",
        r"(?i)authorization\\?[\"']?\]?(?: *+[:=,]>?| ) *+\\?[\"'`]?"
        r"(?:basic|token|api-?key|key|bot|ssws|ntlm|negotiate|oauth"
        r"|splunk|[\w-]{0,20}(?:key|token)) ++([\w.~+/:-]{8,}+=*+)",
        Grade.MIXED,
        "token",
    ),
    _Format(
        "sessionid sessid .sid _session",
        rf"(?:sessionid|SESSIONID|SESSID|\.sid|_session)=(?!{UUID})([\w%.+/-]{{16,}}+=*+)",
        Grade.RANDOM,
        "token",
    ),
    # .netrc, .pgpass, and the hashes in shadow and htpasswd files.
    _Format(
        "machine default",
        r"\b(?:machine \S{1,200}+|default(?=\s++login))\s++(?:(?:login|account|port) \S{1,200}+\s++){0,3}"
        r"password[ \t]++(\S++)(?=\s*+$|[ \t]*+[\r\n]|\s++(?:login|machine|account) )",
        Grade.WORDS,
    ),
    _Format(
        ":*: 432: :543 :643 :2506 :2625",
        r"(?m)(?<![^\s\"'])(?:\*|[A-Za-z][\w.-]{0,200}+|\d++(?:\.\d++){3}):(?:\*|[56]43\d|\d{1,2}432|2506\d|26257)"
        r":[\w*-]{1,64}+:[\w.@*-]{1,64}+:([^\s\"']++)",
        Grade.WORDS,
    ),
    _Format("$1$ $2a$ $2b$ $2y$ $5$ $6$ $y$ $apr1$", r"\w:\$(?:[156y]|2[aby]|apr1)\$([\w./$=]{20,}+)", Grade.RANDOM),
    _Format(
        "private-lines",
        r"Private-Lines: \d++\s++([A-Za-z0-9+/=]{16,}+(?:\r?\n[A-Za-z0-9+/=]++(?![\w:-]))*+)",
        Grade.RANDOM,
        "private_key",
    ),
    _Format(
        "requirepass masterauth",
        r"(?m)(?:^[ \t]{0,20}|--|(?i:set) )(?:requirepass|masterauth) [\"']?([^\s\"']++)",
        Grade.WORDS,
    ),
    _Format("auth", r"(?m)(?:^|> )AUTH (?:[\w-]{1,40} )?(\S++)[ \t\r]*+$", Grade.MIXED),
    _Format(
        "permissions keyname",
        r"(?i)\"(?:permissions|keyName)\": ?\"\w++\",\s++\"value\": ?\"([\w+/=]{30,}+)",
        Grade.RANDOM,
        "secret",
    ),
    _Format("secretstring", r"\"SecretString\": ?\"([^\s\"{][^\"\n]*+)", Grade.WORDS, "secret"),
    _Format("securestring", r"\"SecureString\",\s++\"Value\": ?\"([^\"\n]++)", Grade.WORDS, "secret"),
    _Format('"kty"', r"\"(?:d|p|q|dp|dq|qi|k)\": ?\"([\w-]{32,}+)\"", Grade.RANDOM, "private_key"),
    _Format(
        "identified password",
        r"(?:IDENTIFIED (?:WITH \w{1,40} )?BY|identified (?:with \w{1,40} )?by(?! '\w{1,200}+'[., ])|PASSWORD\("
        r"|(?i:(?:WITH|ENCRYPTED|LOGIN|(?:ROLE|USER) \S{1,64}) PASSWORD))"
        r" ?N?'([^'\n]{1,200}+)'",
        Grade.WORDS,
    ),
    _Format("identified", r"(?:IDENTIFIED BY|identified by(?= \S{1,80};)) \"?([^\s\"';]++)", Grade.MIXED),
    _Format(
        "jwt. createhmac",
        rf"(?:jwt\.(?:sign|verify|encode|decode)|createHmac)\((?:{_ARGUMENT}|\{{[^{{}}]{{0,200}}+\}}, ?){_STRING}",
        Grade.MIXED,
        "secret",
    ),
    _Format(
        "mnemonic phrase",
        r"(?i:mnemonic|(?:seed|recovery)[ _]?phrase)[\"']? ?[:=] ?[\"']?((?:[a-z]{3,8}+ ){11,23}[a-z]{3,8}+)",
        Grade.WORDS,
    ),
    # A validation error quotes what it was given, and names the field on the line before.
    _Format(
        "input_value",
        r"(?i:pass|secret|token|key)\w{0,40}+\s[^\[]{0,300}+\[type=\w++, input_value=.([^'\"\n]++)",
        Grade.WORDS,
    ),
    _Format("input_value", r"input_value=['\"](?![\d.:-]++['\"])([^'\"\n]++)", Grade.MIXED),
    _Format("assword", r"assword[: ]{0,2}\\?\"[\s;{]{1,40}+send (?:-- )?\\?\"([^\s\"\\]++)", Grade.WORDS),
    _Format("enable", r"\benable (?:secret|password) \d (\S++)", Grade.MIXED),
    # A user's name and then the password, as arguments and in speech.
    _Format(
        "auth login credential getconnection connect( mysqli( pdo(",
        rf"(?:[Aa]uth(?:enticat(?:e|ion))?(?: ?= ?)?|[Ll]ogin|Credentials?"
        r"|(?:getConnection|mysqli?_connect|new (?:mysqli|\\?PDO))(?=\())[(\[]"
        rf"(?:{_ARGUMENT}){{1,2}}{_STRING}(?=\s*+[)\],])",
        Grade.MIXED,
    ),
    _Format(
        "cred login log",
        r"(?i)\b(?:creds|credentials|login|log in)(?: (?:for|to) [\w .-]{1,30}?)?(?: are| is| with| as|:):? "
        r"`?[\w.@-]{1,60}+`?(?: ?/ ?|:)`?([^\s`/]{6,}(?<![.,)]))",
        Grade.MIXED,
    ),
    # Release 1.0 cut a long value after 500 characters, and stored the rest.
    _Format(
        "[redacted:secret] [redacted:password]",
        r"(\[REDACTED:(?:secret|password)\][A-Za-z0-9+/=_-]{16,}+)",
        Grade.NOTHING,
        "secret",
    ),
)
_CUES = Cues(form.cues for form in _FORMATS)
_COOKIES = r"(?:[Cc]ookie\\?[\"']?(?::|,| =)|--cookie|\s-b) *+\\?[\"']?((?:[\w.%-]++=[^\s;\"'\\]*+;? ?)++)"
_COOKIE = r"(?<![\w.%-])([\w.%-]++)=([^\s;]++)"
_SESSION = r"(?i)sess|sid|auth|token|jwt|login|remember|csrf|xsrf"
_MANIFEST_DATA = r"(?m)^([ \t]*+)(?:data|stringData):[ \t\r]*+\n((?:\1[ \t]++\S[^\n]*+\n?)++)"
_MANIFEST_ENTRY = r"(?m)^[ \t]++[\w.-]++: [\"']?([^\s\"']++)"


def find(text: Text) -> Iterator[Secret]:
    for form in (_FORMATS[number] for number in _CUES.in_text(text)):
        for match in compiled(form.pattern).finditer(text.written):
            if values.grade(match[group := match.lastindex or 0]) >= form.least:
                yield Secret(*match.span(group), form.kind)
    if text.has("cookie curl"):
        yield from _cookies(text.written)
    if "kind: Secret" in text.written:
        yield from _kubernetes_secrets(text.written)


def _cookies(text: str) -> Iterator[Secret]:
    for header in compiled(_COOKIES).finditer(text):
        for cookie in compiled(_COOKIE).finditer(text, *header.span(1)):
            least, length = (Grade.WORDS, 8) if compiled(_SESSION).search(cookie[1]) else (Grade.RANDOM, 20)
            if len(cookie[2]) >= length and values.grade(cookie[2]) >= least:
                yield Secret(*cookie.span(2), "token")


def _kubernetes_secrets(text: str) -> Iterator[Secret]:
    start = 0
    for document in text.split("\n---"):
        if compiled(r"kind: Secret\b").search(document) and "kind: ConfigMap" not in document:
            for data in compiled(_MANIFEST_DATA).finditer(text, start, start + len(document)):
                for entry in compiled(_MANIFEST_ENTRY).finditer(text, *data.span(2)):
                    if values.grade(entry[1]) >= Grade.MIXED or (entry[1].endswith("=") and values.grade(entry[1])):
                        yield Secret(*entry.span(1), "secret")
        start += len(document) + len("\n---")
