"""Splits a command line into steps and words, in one pass and without running or expanding anything.

`shlex` would not do: it knows no here-documents, and those are where agents put commit messages and patches.
The hook imports this, so the classes are plain ones: `dataclasses` and `typing` are slow to import.
"""

import re
from functools import lru_cache

_QUOTED = re.compile(
    r"""(?P<open>\$\()|(?P<quote>")|(?P<skip>\\\n)|\\(?P<escaped>["\\$`])|(?P<plain>[^"\\$]+|.)""", re.DOTALL
)
_BARE = re.compile(
    r"""(?P<blank>[ \t\r]+|(?<![^\s;|&(])#[^\n]*)|(?P<open>[$<>]\()|(?P<quote>")|(?P<skip>\\\r?\n)"""
    r"""|<<-?[ \t]*\\?(?P<tag>'[^'\n]{1,80}'|"[^"\n]{1,80}"|[^\W\d][\w.-]{0,80})"""
    r"|(?P<redirect><<<|[0-9&]?[<>]{1,2}&?)|(?P<joint>&&|\|[|&]?|[;&()\n])"
    r"""|@(?P<mark>['"])\r?\n(?P<powershell>.*?)(?:\n(?P=mark)@|\Z)"""
    r"""|\$'(?P<coded>(?:[^'\\]|\\.)*+)'?|'(?P<literal>[^']*+)'?"""
    r"""|\\(?P<escaped>.)|(?P<plain>[^\s"'\\$<>;|&()@]+|.)""",
    re.DOTALL,
)
_CODE, _ROW = re.compile(r"(?s)\\(.)"), re.compile(r".*\n|.+")
_CAT = re.compile(r"\$\(\s{0,20}cat\s{0,20}<<")
_PREFIX = re.compile(r"\w+=|(?:sudo|env|command|time|exec|if|then|else|do|!|\{)\Z")


class Word:
    """Holds a word or a here-document. `text` has no quotes or escapes, and `start` and `end` are places in the line.

    A substitution stays as it is written, but `$(cat <<EOF …)` gives its document.
    """

    def __init__(self, start: int) -> None:
        self.start = self.end = start
        self.pieces: list[str] = []
        # Where each quoted part starts and ends, with its quotes.
        self.quotes: list[tuple[int, int]] = []

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Step:
    """Holds one simple command."""

    def __init__(self) -> None:
        self.start = self.end = 0
        self.words: list[Word] = []
        # Each operator, such as `>`, `2>&` or `<<<`, with its word. That of `<<` is the here-document.
        self.redirects: list[tuple[str, Word]] = []
        # Every here-document, with those inside its substitutions.
        self.documents: list[Word] = []
        # What joins it to the next step: `&&`, `||`, `|`, `;`, `&` or a line end. It may be empty for the last.
        self.joint = ""
        # The parentheses between it and the step before, which open and close subshells.
        self.parentheses: list[str] = []

    @property
    def command(self) -> list[str]:
        """Return the program and its arguments, past any variables, keywords and wrappers such as `env`."""
        words = [word.text for word in self.words]
        return next((words[n:] for n, word in enumerate(words) if not _PREFIX.match(word)), [])

    @property
    def hides_status(self) -> bool:
        """Say whether it gives a shell a script of several steps, as `bash -c 'a | b'` does."""
        words = [word.text for word in self.words[-3:]]
        return len(words) == 3 and words[0].endswith("sh") and words[1] in ("-c", "-lc") and len(split(words[2])) > 1

    @property
    def input(self) -> str:
        return next((word.text for operator, word in reversed(self.redirects) if operator.startswith("<<")), "")


@lru_cache(8)
def split(line: str) -> tuple[Step, ...]:
    """Return the steps of a line, in order. They are shared, so do not change them. Any text can be split."""
    steps, word, redirect, at = [Step()], None, "", 0
    # The open quotes and parentheses inside the word, with their places. `depth` counts the parentheses.
    opened, depth, waiting = list[tuple[str, int]](), 0, list[tuple[str, Word]]()
    while token := (_QUOTED if opened and opened[-1][0] == '"' else _BARE).match(line, at):
        step, kind, (start, at) = steps[-1], str(token.lastgroup), token.span()
        if kind == "tag":
            waiting.append((token[kind].strip("'\""), document := Word(len(line))))
            step.documents.append(document)
            step.redirects += [] if depth else [("<<", document)]
        elif kind == "joint" and token[0] == "\n":
            at, waiting = _read_documents(line, at, waiting), []
        if kind == "skip":
            continue
        if not depth and kind == "joint":
            steps += [Step()] if step.end else []
            steps[-1].parentheses += [token[0]] if token[0] in "()" else []
            # After a parenthesis, the next joint is still the last step's.
            if len(steps) > 1 and token[0] not in "()":
                steps[-2].joint = steps[-2].joint or token[0].replace("|&", "|")
        if not depth and kind in ("blank", "joint"):
            word, redirect = None, redirect if kind == "blank" else ""
            continue
        step.start, step.end = step.start if step.end else start, at
        if not depth and kind in ("tag", "redirect"):
            word, redirect = None, token["redirect"] or ""
            continue
        if word is None:
            word = Word(start)
            step.redirects += [(redirect, word)] if redirect else []
            step.words += [] if redirect else [word]
        word.end, redirect = at, ""
        if (kind == "quote" and token.re is _BARE) or kind == "open" or (kind == "joint" and token[0] == "("):
            opened.append((token[0][-1], start))
            depth += kind != "quote"
        elif kind == "quote" or (kind == "joint" and token[0] == ")"):
            depth -= kind != "quote"
            _close(line, step, word, *opened.pop(), depth)
        elif not depth:
            word.pieces.append(_CODE.sub(_decoded, token[kind]) if kind == "coded" else token[kind])
            word.quotes += [(start, at)] if kind in ("coded", "literal") else []
        if kind == "powershell":
            step.documents.append(document := Word(token.start(kind)))
            document.end, document.pieces = token.end(kind), [token[kind]]
    while opened and word:
        depth -= opened[-1][0] == "("
        _close(line, steps[-1], word, *opened.pop(), depth)
    return tuple(step for step in steps if step.end)


def hides_status(line: str) -> bool:
    """Say whether the line can end well although one of its steps failed."""
    steps = split(line)
    is_hidden = any(step.joint != "&&" for step in steps[:-1])
    return is_hidden or any(step.joint == "&" or step.hides_status for step in steps)


def _close(line: str, step: Step, word: Word, opening: str, start: int, depth: int) -> None:
    if not depth and opening == '"':
        word.quotes.append((start, word.end))
    elif not depth:
        is_document = step.documents and step.documents[-1].start > start and _CAT.match(line, start)
        word.pieces.append(step.documents[-1].text if is_document else line[start : word.end])


def _decoded(code: re.Match[str]) -> str:
    return {"n": "\n", "t": "\t"}.get(code[1], code[1])


def _read_documents(line: str, at: int, waiting: list[tuple[str, Word]]) -> int:
    """Read the here-documents that start at a place, and return the place after them."""
    for tag, document in waiting:
        document.start = document.end = at
        for row in _ROW.finditer(line, at):
            at = row.start() + row[0].index(")") if row[0].strip().startswith(f"{tag})") else row.end()
            if at != row.end() or row[0].strip() == tag:
                break
            document.end = at - row[0].endswith("\n")
        document.pieces = [line[document.start : document.end]]
    return at
