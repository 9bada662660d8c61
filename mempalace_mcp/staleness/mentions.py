"""Finds the paths and names in a memory that may refer to code. The repository decides which are real."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mempalace_mcp.staleness import endings
from mempalace_mcp.staleness.endings import SORT
from mempalace_mcp.text import lazy, passages
from mempalace_mcp.text.words import STOPWORDS

# How surely a word names code: `max_retries` does, "PostgreSQL" may, and a plain word seldom does.
SURE, LIKELY, PLAIN = 2, 1, 0

_READ = 20_000
_AROUND, _MOST_NAMED = 160, 200
_ADDRESS = lazy.pattern(r"\b[a-z]{2,10}://\S+|\[REDACTED:\w+\]")
_TOKEN = lazy.pattern(
    r"`(?P<spaced>[\w./-][\w./ -]{0,200} [\w./-]{1,100}\.\w{1,8})`"
    r"|(?:\b[A-Za-z]:(?=[\\/]))?[./\\~@]{0,12}\w(?:[\w./\\@+-]|::|#(?=[a-z_])|(?<=/)\[[\w.]+\]|(?<=/)\([\w.]+\))*+",
)
_FILE = lazy.pattern(r".*/.*|.*\.[A-Za-z]\w{0,11}|\.[\w.-]+|[A-Z][a-z]+file|LICENSE|CODEOWNERS")
_FILE_AND_NAME = lazy.pattern(r"(.*\.[A-Za-z]{1,5})(?:::|#)(.+)")
_NAME = lazy.pattern(r"[A-Za-z_][\w-]*(?:(?:\.|::|#)[A-Za-z_][\w-]*)*", re.ASCII)
_SURE = lazy.pattern(r"_|^[a-z]{2,}[A-Z][a-z]|::")
_LIKELY = lazy.pattern(r"[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}|^[A-Z][A-Z\d]{3,}$|\w\w\.\w\w")
_SORT_BEFORE = lazy.pattern(rf"\b{SORT} $", re.IGNORECASE)
_SORT_AFTER = lazy.pattern(rf" {SORT}\b")
_ARTICLE = lazy.pattern(r"(?i)\b(?:the|an?|our|its|this|that|my|your|new) \W*$")
_ADJECTIVES = {"new", "old", "existing", "original", "first", "last", "next", "test", "helper", "shared", "single"}
_IN_A_LIST = lazy.pattern(r"(?:\(\))?`?(?:,|,? and|,? or) `?")
_PLACED = lazy.pattern(r"\b(?:in|from|of) `?.$")
_JOINT = lazy.pattern(r"[;,] (?:and |but |while )?| (?:and|but|while) ")
_VALUE = lazy.pattern(r"(?<![\w.])\d|[\"“]|\b(?:true|false|null|none)\b", re.IGNORECASE)
_CODE_NAME = lazy.pattern(r"\w_\w|[a-z][A-Z]|\b[A-Z]{4}|`[A-Za-z]")
_QUOTED = lazy.pattern(
    r"`([^`\n]{6,200})`|\"([^\"\n]{6,200})\"|“([^”\n]{6,200})”|(?<!\w)'([^'\n]{6,200})'(?!\w)"
    r"|(?<![\w/.-])(--[a-z]++(?:-[a-z]++)++|[a-z][\w-]*+(?:/[\w-]++)++)(?![\w/]|\.\w)"
)
_KEY = lazy.pattern(r"\.?[A-Za-z]\w*+(?:[-/.:]\w++)++|[A-Z]{6,}")
_FLAG = lazy.pattern(r"(?<!\S)--[a-z][a-z-]{3,}+")
_OTHER_PROGRAM = lazy.pattern(
    r"(?:git|gh|go|npm|npx|pnpm|yarn|node|pip|uv|python3?|cargo|docker|kubectl|make|curl|brew) "
)
_MESSAGE = lazy.pattern(r"[A-Za-z][\w',./()-]*+(?: [\w',./()-]++){2,}")
_LONGEST_QUOTE = 100


@dataclass(frozen=True)
class Mention:
    text: str
    firmness: int
    # What the memory says of it, where a value would be stated.
    clause: str
    # It may be a string in the code, and is no name.
    is_quote: bool = False

    @property
    def may_be_path(self) -> bool:
        return not self.is_quote and bool(_FILE.fullmatch(self.text))

    @property
    def parts(self) -> list[str]:
        """Return the parts of a qualified name, or none if it is no name."""
        return re.split(r"\.|::|#", self.text) if _NAME.fullmatch(self.text) and not self.is_quote else []


def find(text: str) -> list[Mention]:
    """Return a memory's mentions, except those that it says are gone or going: their absence proves nothing."""
    found, gone = _read(text)
    return [mention for mention in found if mention.text not in gone]


def ended(text: str) -> set[str]:
    """Return the paths, names and quotations that a memory says are gone or going."""
    return _read(text)[1]


def _read(text: str) -> tuple[list[Mention], set[str]]:
    present, past = endings.split(_ADDRESS.sub(" ", text[:_READ]))
    found: dict[Mention, None] = {}
    gone: set[str] = set()
    for part in (present, past):
        earlier: list[tuple[Mention, str]] = []
        for sentence in (span.of(part) for span in passages.sentences(part)):
            said = list(_in_sentence(sentence))
            named = [(one, sentence[: at + 1]) for one, _, at in said[:_MOST_NAMED] if one.firmness or one.may_be_path]
            referring = list(endings.references(sentence)) if named or earlier else []
            for word in (word for word, is_ended in referring if is_ended):
                own = [one for one in named if word and len(one[1]) <= word.start()]
                gone.update(_meant(word, own or earlier))
            earlier = named or (earlier if referring else [])
            for mention, is_ended in (*(one[:2] for one in said), *_quoted_in(sentence)):
                if (is_ended or part is past) and (mention.firmness or mention.may_be_path or mention.is_quote):
                    gone.add(mention.text)
                found[mention] = None
    return list(found), gone


def _meant(word: re.Match[str] | None, named: list[tuple[Mention, str]]) -> list[str]:
    """Return the names that a word such as "it" may stand for. Each comes with its sentence up to its first letter."""
    if word and word["place"]:
        return [one.text for one, _ in named if one.may_be_path]
    # In "`rate` in tax.py was dead code. I removed it.", the file is only where the thing was.
    things = [one.text for one, before in named if not _PLACED.search(before[-12:])] or [one.text for one, _ in named]
    return [] if word and word["many"] and len(things) < 2 else things


def may_cite(text: str) -> bool:
    """Say whether a text may mention code. It is a quick look, which errs towards yes."""
    return re.search(rf"[`_/\\\"“]|\B'|--\w|\w[.:(]\S|\w[A-Z]|\s\.\w|[a-z]file\b|\b{SORT}\b", text[:_READ]) is not None


def _in_sentence(sentence: str) -> Iterator[tuple[Mention, bool, int]]:
    """Yield each mention, whether the words round it say that it is gone, and where it starts."""
    list_ends = -1
    clauses = _JOINT.split(sentence[:1000])
    for match in _TOKEN.finditer(sentence):
        token = match["spaced"] or match[0].rstrip(".-+@")
        if token.lower() in STOPWORDS or not 1 < len(token) <= 300:
            continue
        start, end = match.start(), match.end() if match["spaced"] else match.start() + len(token)
        before, after = sentence[max(0, start - _AROUND) : start], sentence[end : end + _AROUND]
        clause, token = _clause(clauses, token), token.replace("\\", "/")
        firmness, is_path = _firmness(token, before[-20:], after), bool(_FILE.fullmatch(token))
        ended = bool(firmness or is_path) and (
            endings.is_ended(before, after, is_path)
            or (list_ends >= 0 and bool(_IN_A_LIST.fullmatch(sentence, list_ends, start)))
        )
        list_ends = end if ended else -1
        if both := _FILE_AND_NAME.fullmatch(token):
            yield Mention(both[1], SURE, clause), False, start
            token, firmness = both[2], SURE
        yield Mention(token, firmness, clause), ended, start


def _quoted_in(sentence: str) -> Iterator[tuple[Mention, bool]]:
    for match in _QUOTED.finditer(sentence):
        start, end = match.span()
        before, after = sentence[max(0, start - _AROUND) : start], sentence[end : end + _AROUND]
        for quote in _strings_in(match[match.lastindex or 0].strip("\"' ")):
            if len(quote) <= _LONGEST_QUOTE:
                yield Mention(quote, PLAIN, "", is_quote=True), endings.is_ended(before, after, False)


def _strings_in(quoted: str) -> list[str]:
    """Return what the code may have of a quotation: a command's flags, the start of a message, or a key."""
    if _OTHER_PROGRAM.match(quoted):
        return []
    if flags := _FLAG.findall(quoted):
        return flags
    # A message is cut at a colon or the like, since what follows is usually filled in as the program runs.
    if message := _MESSAGE.match(quoted):
        return [message[0].rstrip(".,( ")]
    key = _KEY.match(quoted)
    return [key[0]] if key and re.match(r"/?$|[=:]", quoted[key.end() :]) else []


def _firmness(token: str, before: str, after: str) -> int:
    if _SURE.search(token) or after.startswith("()"):
        return SURE
    # The first word of `shop deploy --now` is a program.
    is_command = token.islower() and re.match(r" [\w<\[-]", after)
    if before.endswith("`") and after[:1] in ("`", "(", " ", "=", ":") and not is_command:
        return SURE if re.search(r"[a-z][A-Z]", token) else LIKELY
    # "Create helper functions" and "the new function" name none.
    is_noun = token[0].islower() or _ARTICLE.search(before) or after.startswith((" class", " struct", " interface"))
    named = (is_noun and token not in _ADJECTIVES and _SORT_AFTER.match(after)) or (
        _SORT_BEFORE.search(before) and token[0].isupper()
    )
    return LIKELY if named or _LIKELY.search(token) or re.match(r"\(\w", after) else PLAIN


def _clause(clauses: list[str], token: str) -> str:
    """Return the clause that speaks of a token. In "A is 3 and B is 5", 5 is not said of A."""
    place = next((n for n, clause in enumerate(clauses) if token in clause), None)
    if place is None:
        return ""
    if not _VALUE.search(clauses[place].replace(token, "")):
        return ", ".join(one for one in clauses if token in one or not (_CODE_NAME.search(one) and _VALUE.search(one)))
    own = [clauses[place]]
    for clause in clauses[place + 1 :]:
        if _CODE_NAME.search(clause) and token not in clause and not clause.startswith(("'", '"')):
            break
        own.append(clause)
    return ", ".join(own)
