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
# Most words have nothing in them that needs a closer look.
_SIMPLE = re.compile(r"([\w./=:+,-]++)[ \t]++")
_CAT = re.compile(r"\$\(\s{0,20}cat\s{0,20}<<")
_PREFIX = re.compile(r"\w+=|(?:sudo|env|command|time|exec|if|then|else|do|!|\{)\Z")


class Word:
    """Holds a word or a here-document. `text` has no quotes or escapes, and `start` and `end` are places in the line.

    A substitution stays as it is written, but `$(cat <<EOF …)` gives its document.
    """

    def __init__(self, start: int, end: int = 0, text: str = "") -> None:
        self.start, self.end, self.text = start, end, text
        # Where each quoted part starts and ends, with its quotes.
        self.quotes: list[tuple[int, int]] = []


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

    @property
    def command(self) -> list[str]:
        """Return the program and its arguments, past any variables, keywords and wrappers such as `env`."""
        words = [word.text for word in self.words]
        return next((words[n:] for n, word in enumerate(words) if not _PREFIX.match(word)), [])

    @property
    def input(self) -> str:
        return next((word.text for operator, word in reversed(self.redirects) if operator.startswith("<<")), "")


@lru_cache(8)
def split(line: str) -> tuple[Step, ...]:
    """Return the steps of a line, in order. They are shared, so do not change them. Any text can be split."""
    return tuple(_Scanner(line).scan())


def hides_status(line: str) -> bool:
    """Say whether the line can end well although one of its steps failed."""
    return any(step.joint != "&&" for step in split(line)[:-1])


class _Scanner:
    def __init__(self, line: str) -> None:
        self._line, self._at = line, 0
        self._steps: list[Step] = []
        self._step: Step | None = None
        self._word: Word | None = None
        self._pieces: list[str] = []
        # The redirection that the next word belongs to.
        self._redirect = ""
        # The open quotes and parentheses inside the word, with their places, and how many are parentheses.
        self._open: list[tuple[str, int]] = []
        self._depth = 0
        # The here-documents that start on the next line, with their tags.
        self._waiting: list[tuple[str, Word]] = []

    def scan(self) -> list[Step]:
        self._simple_words()
        while token := (_QUOTED if self._open and self._open[-1][0] == '"' else _BARE).match(self._line, self._at):
            kind, start, self._at = str(token.lastgroup), *token.span()
            if kind == "tag":
                self._expect(token[kind].strip("'\""), start)
            elif kind == "open" or (self._depth and token[0] == "("):
                self._enter("(", start)
            elif kind == "quote" and not (self._open and self._open[-1][0] == '"'):
                self._enter('"', start)
            elif kind == "quote" or (self._depth and token[0] == ")"):
                self._leave()
            elif kind == "powershell":
                self._add(start, token[kind])
                self._current(start).documents.append(Word(*token.span(kind), token[kind]))
            elif not self._depth and kind != "skip":
                self._take(kind, token[kind], start)
            if kind == "joint" and token[0] == "\n":
                self._read_documents()
            self._simple_words()
        while self._open:
            self._leave()
        self._end_word()
        return self._steps

    def _simple_words(self) -> None:
        while not (self._word or self._redirect) and (word := _SIMPLE.match(self._line, self._at)):
            self._at = word.end(1)
            self._current(word.start()).words.append(Word(word.start(), self._at, word[1]))
            self._at = word.end()

    def _take(self, kind: str, text: str, start: int) -> None:
        if kind not in ("blank", "redirect", "joint"):
            if kind == "coded":
                text = re.sub(r"(?s)\\(.)", lambda code: {"n": "\n", "t": "\t"}.get(code[1], code[1]), text)
            word = self._add(start, text)
            word.quotes += [(start, self._at)] if kind in ("coded", "literal") else []
            return
        self._end_word()
        if kind == "redirect":
            self._current(start)
            self._redirect = text
        elif kind == "joint":
            self._step, self._redirect = None, ""
            if self._steps and text not in "()" and not self._steps[-1].joint:
                self._steps[-1].joint = text.replace("|&", "|")

    def _current(self, start: int) -> Step:
        """Return the step in hand, which now reaches to the end of the last token."""
        if self._step is None:
            self._steps.append(step := Step())
            self._step, step.start = step, start
        self._step.end = self._at
        return self._step

    def _add(self, start: int, text: str) -> Word:
        self._current(start)
        self._word = self._word or Word(start)
        self._word.end = self._at
        self._pieces.append("" if self._depth else text)
        return self._word

    def _end_word(self) -> None:
        if self._word and self._step:
            self._word.text = "".join(self._pieces)
            if self._redirect:
                self._step.redirects.append((self._redirect, self._word))
            else:
                self._step.words.append(self._word)
            self._word, self._pieces, self._redirect = None, [], ""

    def _enter(self, opening: str, start: int) -> None:
        self._add(start, "")
        self._open.append((opening, start))
        self._depth += opening == "("

    def _leave(self) -> None:
        opening, start = self._open.pop()
        self._depth -= opening == "("
        if self._depth:
            return
        documents = self._current(start).documents
        if opening == '"':
            self._add(start, "").quotes.append((start, self._at))
        elif documents and documents[-1].start > start and _CAT.match(self._line, start):
            self._add(start, documents[-1].text)
        else:
            self._add(start, self._line[start : self._at])

    def _expect(self, tag: str, start: int) -> None:
        step, document = self._current(start), Word(len(self._line), len(self._line))
        self._waiting.append((tag, document))
        step.documents.append(document)
        if not self._depth:
            self._end_word()
            step.redirects.append(("<<", document))

    def _read_documents(self) -> None:
        for tag, document in self._waiting:
            document.start = document.end = self._at
            for line in re.compile(r".*\n|.+").finditer(self._line, self._at):
                if line[0].strip().startswith(f"{tag})"):
                    self._at += line[0].index(")")
                    break
                self._at = line.end()
                if line[0].strip() == tag:
                    break
                document.end = self._at - line[0].endswith("\n")
            document.text = self._line[document.start : document.end]
        self._waiting = []
