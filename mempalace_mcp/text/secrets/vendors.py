"""Finds the keys that are known by their own shape: vendors' tokens and private key blocks."""

from collections.abc import Iterator
from itertools import pairwise

from mempalace_mcp.text.secrets.spans import Secret, Text, compiled
from mempalace_mcp.text.secrets.values import is_random

_TOKENS = {
    "anthropic_key": r"sk-ant-[\w-]{16,}+",
    "openai_key": r"sk-(?:(?:proj|svcacct|admin|or-v1)-[\w-]{16,}+|[A-Za-z0-9]{20,}+)",
    "github_token": r"gh[pousr]_[A-Za-z0-9]{20,}+|github_pat_\w{20,}+",
    "gitlab_token": r"(?:gl(?:pat|dt|rt|ptt|cbt|ft|ffct|imt|agent|oas|soat)-|GR1348941)[\w-]{20,}+(?:\.\w++){0,2}",
    "aws_key": (
        r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b"
        r"|(?<![+/])(?:ABSK|bedrock-api-key-|IQoJb3JpZ2lu|F[wQ]oGZXIvYXdz)[\w+/=]{60,}+"
    ),
    "google_key": r"AIza[\w-]{30,}+|ya29\.[\w.-]{20,}+|GOCSPX-[\w-]{20,}+|1//0[\w-]{40,}+",
    "slack_token": r"(?:xoxe\.)?(?:xox[abcdeoprs]|xapp)-\d[A-Za-z0-9-]{9,}+",
    "webhook": (
        r"hooks\.(?:slack\.com/(?:services|workflows|triggers)|zapier\.com/hooks/catch)/[\w/]{12,}+"
        r"|discord(?:app)?\.com/api/webhooks/\d++/[\w-]{20,}+|webhook\.office\.com/webhookb2/[\w@/-]{40,}+"
    ),
    "stripe_key": r"[sr]k_(?:live|test|prod)_[A-Za-z0-9]{16,}+|whsec_[A-Za-z0-9+/=]{20,}+",
    "mempalace_token": r"mpt_[0-9a-f]{48}",
    "huggingface_token": r"(?:hf|api_org)_[A-Za-z0-9]{30,}+",
    "package_token": r"(?:npm|rubygems|CLOJARS)_[A-Za-z0-9]{30,}+|pypi-Ag[\w-]{40,}+|dckr_[po]at_[\w-]{20,}+",
    "jwt": r"(?<![_-])eyJ[\w-]{8,}+\.[\w-]*+\.[\w-]*+(?:\.[\w-]{16,}+){0,3}",
    "api_key": (
        r"SG\.[\w-]{20,24}\.[\w-]{30,}+|hv[sbr]\.[\w-]{24,}+|AGE-SECRET-KEY-1[A-Z0-9]{50,}+"
        r"|(?:gsk_|xai-|pplx-|r8_|lin_api_|ntn_|shp(?:at|ca|pa|ss)_|do[opr]_v1_|sbp_|phx_|sq[apu]_)[A-Za-z0-9]{30,}+"
        r"|(?:bot)?\d{8,10}:AA[\w-]{33,}+|[\w~.]{3}\dQ~[\w~.-]{31,}+|\w{14}\.atlasv1\.[\w=-]{50,}+"
        r"|pat\w{14}\.[0-9a-f]{64}|[0-9a-f]{32}-us\d{1,2}\b|(?:dapi|SK|(?<![_-])key-)[0-9a-f]{32}\b"
        r"|A3-[A-Z0-9]{6}-[A-Z0-9-]{29,}+"
        r"|(?:dp\.(?:pt|st|sa|ct|scim|audit)|dt0[cs]\d\d)\.[\w.-]{40,}+|[MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,}+"
        r"|(?:ops_eyJ|sntrys_|glc_|fm[12][ar]?_|eyJrIjoi|AT[AC]TT3)[\w+/=-]{32,}+|AAAA[\w-]{7}:APA91[\w-]{100,}+"
        r"|(?<![+/])A{21}[B-Za-z0-9]\w{5,6}A{5}[\w%]{50,}+|sk\.eyJ[\w.-]{40,}+|sl\.[\w.-]{120,}+"
    ),
    # These also begin ordinary names, so what follows them must be random.
    "if_random": (
        r"(?:(?:sb_secret|sbp|lsv2_(?:pt|sk)|pcsk|glsa|sntry[au]|pscale_(?:tkn|pw|oauth)|pnu|rdme|sgp|fo1|fw|re|sk|nfp"
        r"|napi|rnd|figd|jina|tgp_v1|esecret|secret|bkua|CCIPAT|AVNS|npg|vc[pkiar]|cf[ua]t|rpa|wandb_v1|xau|lin_oauth"
        r"|tr_(?:dev|prod)|ddo|duffel_(?:live|test)|shippo_(?:live|test))_"
        r"|(?:tvly|nvapi|tskey|PMAK|xkeysib|xsmtpsib|pul|HRKU|p8e|fio-u|ico|sq0(?:atp|csp)|sk|csk|fc|NRAK|NRII|CFPAT"
        r"|FLWSECK(?:_TEST)?|pat-(?:na|eu)\d|da2|signkey)-|sha256~|(?<![+/])(?:AKCp|cmVmdGtu|LTAI|EZ[AT]K|ATBB|EAA[MCGB])"
        r"|(?!pk_|pub)[a-z]{2,12}_(?:live|sk|pat|secret|apikey)_)(?P<body>[\w-]{16,}+)"
    ),
}
# A key may follow an escape such as \n or %3D with no space between.
_TOKEN = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))(?:"
    + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _TOKENS.items())
    + ")"
)
_LONG_RUN = r"[\w.~+/=:%@-]{15,}+"
_PLAIN_NAME = r"(?:[A-Z]?[a-z]{1,15}+(?![a-z])|[A-Z]{1,12}+(?![A-Za-z])|[_./:=-])*+"
_STAND_IN = r"(?i)[_-](?:x{12}|0{20})|[_-]your[_-]|[_-]here$"
_KEY_EDGE = r"-{4,5} ?(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_KEY_BODY = r"(?:(?:\s|\\[nr])*+(?:[A-Za-z0-9+/=]{16,}+|(?:Proc-Type|DEK-Info):[^\n]{0,80}+))*+"
# The first line of a key block in base64, as Kubernetes keeps it, at each of the three alignments.
_ENCODED_KEY = r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{0,20}(?:UFJJVkFURSBL|BSSVZBVEUgS0|QUklWQVRFIEt)[A-Za-z0-9+/=]*+"


def find(text: Text) -> Iterator[Secret]:
    yield from _key_blocks(text)
    for run in compiled(_LONG_RUN).finditer(text.written):
        if compiled(_PLAIN_NAME).fullmatch(run[0]) and not compiled(r"[a-z][A-Z].[A-Z]|hooks\.").search(run[0]):
            continue
        for token in compiled(_TOKEN).finditer(text.written, *run.span()):
            if token["body"] is None and not compiled(_STAND_IN).search(token[0]):
                yield Secret(*token.span(), str(token.lastgroup))
            elif token["body"] and len(token[0]) >= 20 and _is_generated(token["body"], token.start() == run.start()):
                yield Secret(*token.span(), "api_key")
            elif token["body"]:  # A name such as secret_for_… may end in a real key.
                yield from _keys_within(text, *token.span("body"))


def _is_generated(body: str, stands_alone: bool) -> bool:
    """Tell a key's body from a name that ends in a short hash, and from a stretch of encoded data."""
    longest = max(map(len, compiled(r"[_-]").split(body)))
    return is_random(body) and (longest >= 16 or (stands_alone and len(body) >= 30))


def _keys_within(text: Text, start: int, end: int) -> Iterator[Secret]:
    for token in compiled(_TOKEN).finditer(text.written, start, end):
        if token["body"] is None:
            yield Secret(*token.span(), str(token.lastgroup))


def _key_blocks(text: Text) -> Iterator[Secret]:
    if "LS0tLS1CRUdJTi" in text.written:
        yield from (Secret(*key.span(), "private_key") for key in compiled(_ENCODED_KEY).finditer(text.written))
    if "PRIVATE KEY" not in text.written:
        return
    for edge, following in pairwise([*compiled(_KEY_EDGE).finditer(text.written), None]):
        if not edge or edge[1] != "BEGIN":
            continue
        end = following.start() if following else len(text.written)
        # Code that only names both edges has no key between them.
        first = compiled(r"[A-Za-z0-9+/]{16,}+").finditer(text.written, edge.end(), min(end, edge.end() + 400))
        if not any(is_random(line[0]) or line[0].startswith("MI") for line in first):
            continue
        if following and following[1] == "END":
            yield Secret(edge.start(), following.end(), "private_key")
        elif (body := compiled(_KEY_BODY).match(text.written, edge.end(), end)) and body[0]:
            yield Secret(edge.start(), body.end(), "private_key")
