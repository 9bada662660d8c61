"""Finds the secrets in shell commands that only a program's own options or arguments give away."""

from collections.abc import Iterator
from typing import NamedTuple

from mempalace_mcp.text.secrets import values
from mempalace_mcp.text.secrets.spans import Cues, Secret, Text, compiled
from mempalace_mcp.text.secrets.values import Grade

# Arguments may also be the items of a list, as in code and in tracebacks.
_GAP = r"(?:[\"'],)?(?:[ \t]|\\\r?\n)++"
_WORD = r"(?:'[^'\n]*+'|\"[^\"\n]*+\"|[^\s'\"-]\S*+)"
_OPTIONS = rf"(?:{_GAP}-[\w-]++)*+"
_ARGUMENTS = r"(?:'[^'\n]*+'|\"[^\"\n]*+\"|\\\r?\n|[^\n|;&`]|(?<=\S)&(?=\w))*+"
_USER = r"[\"']?[\w.@\\/${}+-]{0,80}+"
_PROSE = r"(?i)flags?|options?|and|or|to|for|is|the|with|in|an?|if|it|when|(?:\d++[.:])++\d++|rint0?|erm|ath|rune"


def _option(names: str, then: str = "") -> str:
    return rf"(?<![^\s\"'])(?:{names})(?:=|{_GAP}){then}"


def _attached(name: str) -> str:
    return rf"(?<![^\s\"']){name}(?![\"'],)(?=\S)"


class _Program(NamedTuple):
    cues: str
    name: str
    leads: str  # What comes just before a secret among its arguments.
    least: Grade = Grade.WORDS


def _programs(names: str, leads: str, least: Grade = Grade.WORDS) -> _Program:
    return _Program(names, "|".join(names.split()), leads, least)


_PROGRAMS = (
    _Program("sshpass", rf"sshpass(?={_GAP}[\"']?-[pv])", rf"(?<=sshpass)(?:{_GAP}-v)?{_GAP}[\"']?-p(?:{_GAP})?"),
    _Program("mysql mariadb", r"(?:mysql|mariadb)[\w-]{0,12}", _attached("-p")),
    _programs("mysql mariadb mysqldump", _option("-p"), Grade.RANDOM),
    _programs("mysqladmin", _option("password")),
    _programs("redis-cli valkey-cli keydb-cli redis-benchmark", _option("-a|AUTH|auth")),
    _Program(
        "curl", "curl", rf"(?:{_option('-[a-zA-Z]{0,4}u|-U|--user|--proxy-user')}|{_attached('-u')}){_USER}:(?!//)"
    ),
    _Program("curl", "curl", _option("-u|--user", r"[\"']?(?=[\w-]{20,200}+:[xX]?(?![^\s\"']))"), Grade.RANDOM),
    _programs("http https xh ab", _option("-a|--auth|-A", f"{_USER}:")),
    _Program("login", r"(?:docker|podman|buildah|nerdctl|skopeo|oras|registry|az|acr|oc|cf|fly) login", _option("-p")),
    _Program("twine poetry", r"twine (?:upload|register)|poetry publish", _option("-p")),
    _Program("keychain", r"security (?:create|unlock)-keychain", _option("-p")),
    _programs("login", _option("-p"), Grade.MIXED),
    _Program("mongo", r"mongo(?:sh|dump|restore|export|import|stat|top)?", f"{_option('-p')}|{_attached('-p(?!=)')}"),
    _programs("cqlsh rabbitmqadmin cypher-shell mssqlscripter nxc crackmapexec evil-winrm", _option("-p")),
    _programs("sqlcmd bcp osql isql tsql mosquitto_pub mosquitto_sub zip unzip ipmitool", _option("-P")),
    _programs("7z 7za rar unrar", _attached("-h?p")),
    _programs("xfreerdp wfreerdp", _attached("/p:")),
    _Program("ldap", r"ldap(?:search|add|modify|delete|whoami|compare)", _option("-w")),
    _programs("ldappasswd slappasswd", _option("-[wsa]")),
    _programs("smbclient rpcclient smbcacls", _option("-U|--user", f"{_USER}%")),
    _programs("lftp", _option("-u", f"{_USER},")),
    _programs("sqlplus expdp impdp rman", r"(?<=\s)[\w$]{1,40}+/(?=[^\s/]{1,80}@|[^\s/.]{1,80}+(?!\S))"),
    _programs("openssl", rf"(?<![^\s\"'])pass:|{_option('-k|-K|-hmac')}|passwd{_OPTIONS}{_GAP}(?={_WORD}\s*+$)"),
    _programs("ssh-keygen", _option("-[NP]")),
    _programs("snmpwalk snmpget snmpset", _option("-[cAX]"), Grade.MIXED),
    _programs("useradd usermod", _option("-p")),
    _programs("plink pscp putty", _option("-pw")),
    _programs(
        "htpasswd mosquitto_passwd",
        rf"-[a-zA-Z]{{0,5}}b[a-zA-Z]{{0,5}}(?:{_GAP}\S{{1,200}}+){{1,5}}?{_GAP}(?={_WORD}\s*+(?:$|>))",
    ),
    _programs("rabbitmqctl", rf"(?:add_user|change_password|authenticate_user){_GAP}{_WORD}{_GAP}"),
    _programs("wpa_passphrase", rf"(?<=wpa_passphrase){_GAP}{_WORD}{_GAP}"),
    _Program("net", r"net use(?:r)?", rf"(?:(?<=net user){_GAP}{_WORD}|/user:\S{{1,80}}+){_GAP}(?!/)", Grade.MIXED),
    _Program("alias", r"mc alias set", rf"://\S{{1,200}}+{_GAP}{_WORD}{_GAP}"),
    _Program(
        "secret variable", r"gh secret set|glab variable set", f"{_option('-b|--body|-v|--value')}|{_attached('-b')}"
    ),
    _Program("keyvault", r"keyvault secret set", _option("--value")),
    _Program("put-parameter", r"put-parameter(?=[^\n]{0,400}SecureString)", _option("--value"), Grade.SLUG),
    _Program("secretsmanager", "secretsmanager", _option("--secret-string", r"(?![\"']?\{)")),
    _Program(
        "secret",
        r"create secret|secrets set|kv put",
        r"(?<![\w-])(?:--from-literal[= ][\"']?)?\w[\w.-]{0,60}+=",
        Grade.MIXED,
    ),
    _Program(
        "vault wandb",
        r"(?:vault|wandb) login|vault operator unseal",
        rf"(?:login|unseal){_OPTIONS}{_GAP}(?!\w++=)",
        Grade.RANDOM,
    ),
    _Program("generic-password internet-password", r"add-(?:generic|internet)-password", _option("-w")),
    _Program("securestring", "ConvertTo-SecureString", rf"(?:(?<=SecureString){_OPTIONS}|-String){_GAP}(?=[\"'])"),
)
_CUES = Cues(program.cues for program in _PROGRAMS)


def find(text: Text) -> Iterator[Secret]:
    if " " not in text.written:
        return
    for number in _CUES.in_text(text):
        yield from _among_arguments(text.written, _PROGRAMS[number])


def _among_arguments(text: str, program: _Program) -> Iterator[Secret]:
    done = 0
    for name in compiled(rf"(?:{program.name})(?:\.exe)?(?=[ \t]|[\"'],)").finditer(text):
        before = text[max(0, name.start() - 2) : name.start()]
        if name.start() < done or compiled(r"(?<!\\)[\w.-]$").search(before):
            continue
        arguments = compiled(_ARGUMENTS).match(text, name.end() + text.startswith(("'", '"'), name.end()))
        position, done = name.start(), arguments.end() if arguments else name.end()
        while lead := compiled(program.leads).search(text, position, done):
            value = values.read(text, lead.end())
            position = max(lead.end(), position + 1)
            is_option = not value.quote and value.text.startswith(("-", ">")) and not values.is_random(value.text)
            if (
                not is_option
                and not compiled(_PROSE).fullmatch(value.text)
                and values.grade(value.text) >= program.least
            ):
                position = values.end_of(text, lead.end(), value)
                yield Secret(value.start, position, "password")
