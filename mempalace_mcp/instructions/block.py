"""Keeps rules in one marked block of an instruction file, and leaves every other byte of it as it is."""

import codecs
import difflib
import errno
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mempalace_mcp import decoding
from mempalace_mcp.errors import SourceError
from mempalace_mcp.rules import instruction_files, wording
from mempalace_mcp.store.rules import Rule

START, END = "<!-- mempalace:rules:start -->", "<!-- mempalace:rules:end -->"
_HEADING = "## Project rules"
_ROW = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_MARKED = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def line(rule: Rule) -> str:
    text, when = wording.text(rule), wording.when(rule)
    text += "" if re.search(r"[.!?\u3002\uff01\uff1f]$", text) else "."
    return f"- {_harmless(text)}" + (f" (Applies {_harmless(when)}.)" if when else "")


def _harmless(text: str) -> str:
    """Return text that opens no comment or fence, and in which each `@path` is code, since no client imports that."""
    text = re.sub(r"~{3,}", "~~", text.replace("<!--", "‹!--").replace("-->", "--›"))
    parts = re.split(r"[\\`]*`", text)
    if len(parts) % 2 == 0:
        parts[-2:] = ["'".join(parts[-2:])]
    # In a list, Claude Code also imports from code, wherever a space comes before the `@`.
    parts[1::2] = [re.sub(r"\s++@", "` `@", part.strip()) or " " for part in parts[1::2]]
    for n in range(0, len(parts), 2):
        part = re.sub(r"\S*(?<![A-Za-z0-9])@\S*[^\s.,;:!?]", r"`\g<0>`", parts[n])
        # Two backticks in a row would start another kind of span.
        parts[n] = " " * (n > 0 and part[:1] == "`") + part + " " * (n < len(parts) - 1 and part[-1:] == "`")
    return "`".join(parts)


class Document:
    """Holds a file as the rows before its block, the block, and the rows after it. Raises SourceError."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name, self._is_new = path, name, not path.exists()
        try:
            if not self._is_new and path.stat().st_size > instruction_files.MOST_BYTES:
                raise self._refusal("it is larger than 1 MB", "Shorten it")
            self._data = b"" if self._is_new else path.read_bytes()
        except OSError as error:
            raise self._refusal(f"it cannot be read ({error.strerror})", "Check its permissions") from error
        self._codec, text = self._decoded()
        self._mark = "\ufeff" * text.startswith("\ufeff")
        self._rows: list[str] = _ROW.findall(text.removeprefix("\ufeff"))
        marks, fence = [], None
        for n, row in enumerate(self._rows):
            marks += [n] if fence is None and row.strip() in (START, END) else []
            fence = instruction_files.fence_after(row.rstrip(), fence)
        if [self._rows[n].strip() for n in marks] not in ([], [START, END]):
            why = f"its marks (line {', '.join(str(n + 1) for n in marks)}) do not make one block"
            raise self._refusal(why, f"Leave one {START} and one {END} after it")
        self.has_block = bool(marks)
        self._span = (marks[0], marks[1] + 1) if marks else None
        if any(row.startswith(("<<<<<<< ", ">>>>>>> ")) for row in self.lines):
            raise self._refusal("its block has a merge conflict", "Keep the lines of both sides")
        # What is added at the end would be taken for code or a comment, or lie past what Codex reads.
        is_open = fence or text.rfind("<!--") > text.rfind("-->")
        self._at_top = bool(is_open) or len(self._data) > instruction_files.CODEX_BYTES * 3 // 4

    @property
    def lines(self) -> list[str]:
        rows = self._rows[self._span[0] + 1 : self._span[1] - 1] if self._span else []
        return [row.rstrip() for row in rows if row.strip() not in ("", _HEADING)]

    def changed(self, lines: Sequence[str]) -> tuple[bytes, str]:
        """Return the file with these lines in its block, or with no block if there are none, and the difference."""
        if list(lines) == self.lines and (lines or not self.has_block):
            return self._data, ""
        rows = self._rows
        start, stop = self._span or (self._top() if self._at_top else len(rows),) * 2
        end = next((found[0] for row in rows[start:] + rows if (found := re.search(r"\r\n|\r|\n", row))), "\n")
        block = end.join([START, _HEADING, "", *lines, END]) + end if lines else ""
        before, after = "".join(rows[:start]), "".join(rows[stop:])
        if rows and not after and rows[-1][-1] not in "\r\n":
            # The file has no last line end, and so the block's comes before it.
            before = before.removesuffix(end) if self._span else before
            block = end * bool(before and block) + block.removesuffix(end)
        text = before + block + after
        old, new = ([row.rstrip("\r\n") for row in some] for some in (rows, _ROW.findall(text)))
        diff = difflib.unified_diff(old, new, f"a/{self.name}", f"b/{self.name}", n=1, lineterm="")
        try:
            return (self._mark + text).encode(self._codec), "\n".join(diff)
        except UnicodeError as error:
            raise self._refusal(f"its encoding, {self._codec}, cannot hold the rules", "Save it as UTF-8") from error

    def write(self, data: bytes) -> None:
        """Write in place, which keeps the file's links, owner and mode."""
        try:
            with self.path.open("xb" if self._is_new else "r+b", buffering=0) as file:
                try:
                    # Taking the room first means that a full disk is met before any old byte has moved.
                    file.seek(len(self._data))
                    if (more := data[len(self._data) :]) and file.write(more) != len(more):
                        raise OSError(errno.ENOSPC, "No space left on device")
                except OSError:
                    file.truncate(len(self._data))
                    raise
                file.seek(0)
                file.write(data)
                file.truncate()
        except OSError as error:
            raise self._refusal(f"it cannot be written ({error.strerror})", "Check its permissions") from error

    def _top(self) -> int:
        front = instruction_files.FRONT_MATTER.match("".join(row.rstrip("\r\n") + "\n" for row in self._rows))
        return front[0].count("\n") if front else 0

    def _decoded(self) -> tuple[str, str]:
        for find in (lambda data: _MARKED.get(data[:2], "utf-8"), decoding.encoding_of):
            with suppress(UnicodeError):
                text = self._data.decode(codec := find(self._data))
                if text.encode(codec) == self._data and "\0" not in text:
                    return codec, text
        raise self._refusal("it is not text in one encoding", "Save it as UTF-8")

    def _refusal(self, why: str, fix: str) -> SourceError:
        return SourceError(f"{self.name} was left as it is, because {why}. {fix}, and run this again.")
