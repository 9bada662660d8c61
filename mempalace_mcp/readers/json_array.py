"""Reads the elements of a JSON array one at a time, so that memory does not grow with the file."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from ijson import JSONError

# The compiled parser is faster, but garbles or refuses the half of an emoji that chat exports sometimes hold.
from ijson.backends import python as ijson

from mempalace_mcp.errors import SourceError
from mempalace_mcp.readers import json_lines
from mempalace_mcp.readers.json_lines import MAX_RECORD

_DEEPEST = 500
_NESTING = {"start_array": 1, "start_map": 1, "end_array": -1, "end_map": -1}


class Damaged(SourceError):
    def __init__(self, name: str, line: int, cause: str) -> None:
        super().__init__(f"{name}, line {line}: {cause}. What comes before was read; mend it and try again.")
        self.line, self.cause = line, cause


def elements(file: IO[bytes], name: str, under: str = "", bare: bool = False) -> Iterator[tuple[int, Any]]:
    """Yield each element with the line that it starts on. After the last whole one, damage raises Damaged.

    The array is the whole file, or the value of its key `under`. With `bare`, a run of objects will do as well.
    """
    opening = json_lines.head(file)[:1]
    if opening != "[" and not (opening == "{" and (under or bare)):
        raise Damaged(name, 1, "it is not a JSON array")
    path = [under, "item"] if under else ["item"] if opening == "[" else []
    lines = _Lines(file)
    try:
        for element in ijson.items(ijson.parse(lines.events(len(path))), ".".join(path)):
            yield lines.start, element
    except (JSONError, ValueError):
        lines.fault = lines.fault or ("it is cut off" if lines.ended else "it is not valid JSON")
    finally:
        with suppress(ValueError):  # The caller may have closed the file already.
            lines.text.detach()
    if lines.fault:
        raise Damaged(name, lines.number, lines.fault)


class _Lines:
    """Gives the parser one line at a time, because it reports no line numbers and has no limits of its own.

    A fault ends the input rather than raising an error, after which the parser would print a traceback.
    """

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        self.text = io.TextIOWrapper(file, encoding, "surrogateescape" if "utf-8" in encoding else "replace")
        self.number = self.start = self._next = 1
        self.ended, self.fault, self._size = False, "", 0

    def read(self, size: int) -> bytes:
        line = self.text.readline(size).rstrip("\0\x1a")
        self.ended, self._size = bool(size) and not line, self._size + len(line)
        if line:
            self.number, self._next = self._next, self._next + line.endswith("\n")
        try:
            if self._size <= MAX_RECORD:
                return line.encode()
            self.fault = f"one element is larger than the limit of {MAX_RECORD >> 20} MB"
        except UnicodeEncodeError:
            self.fault = "it is not UTF-8"
        return b""

    def events(self, level: int) -> Iterator[tuple[str, Any]]:
        """Yield the parser's events, and note the line on which each value of that depth starts."""
        depth = 0
        for event, value in ijson.basic_parse(self, multiple_values=not level, use_float=True):
            if depth == level:
                self.start, self._size = self.number, 0
            if (depth := depth + _NESTING.get(event, 0)) > _DEEPEST:
                self.fault = "it is nested too deeply"
                return
            yield event, value
