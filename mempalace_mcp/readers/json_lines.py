"""Reads records from a file of JSON Lines, or of one JSON document, in UTF-8 or another form of Unicode."""

import codecs
import json
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

MAX_RECORD = 64 << 20
_BLOCK = 1 << 20
_HEAD = 1 << 16


class Line(NamedTuple):
    """Holds one line and its place in the file.

    `record` is None for a line that is not a JSON object. `complete` says that its newline is on disk.
    `problem` says why there is no record, or that some of its characters were lost.
    """

    number: int
    start: int
    end: int
    record: dict[str, Any] | None
    complete: bool
    problem: str = ""


def lines(file: IO[bytes], offset: int) -> Iterator[Line]:
    """Yield the lines from a byte offset on. Blank lines and comments are passed over."""
    file.seek(0)
    start = file.read(_HEAD)
    encoding, mark = _code_units(start)
    position = max(offset, mark)
    file.seek(position)
    newline = ("\r" if b"\r" in start and b"\n" not in start else "\n").encode(encoding)
    for number, (data, length) in enumerate(_raw_lines(file, newline), start=1):
        place, position = (number, position, position + length), position + length
        try:
            text, problem = data.decode(encoding, "surrogatepass"), ""
        except UnicodeDecodeError:
            text, problem = data.decode(encoding, "replace"), "it is not UTF-8, so some characters are unreadable"
        text = text.strip().strip("\ufeff\0\x1a")
        if len(data) < length:
            yield Line(*place, None, True, f"it is longer than the limit of {MAX_RECORD >> 20} MB")
        elif text and not text.startswith(("//", "#")):
            record = parse(text)
            yield Line(*place, record, data.endswith(newline), "it is not a JSON record" if record is None else problem)


def head(file: IO[bytes]) -> str:
    """Return the start of a JSON file, to tell its format by."""
    file.seek(0)
    data = file.read(_HEAD)
    return data.decode(json.detect_encoding(data), "replace").lstrip()


def _code_units(start: bytes) -> tuple[str, int]:
    """Return the file's form of Unicode, with its byte order, and the length of its byte-order mark."""
    form = json.detect_encoding(start) if any(start[:4]) else "utf-8"
    mark = len("".encode(form))
    if form in ("utf-16", "utf-32"):
        return f"{form}-{'le' if start.startswith(codecs.BOM_LE) else 'be'}", mark
    return form.removesuffix("-sig"), mark


def _raw_lines(file: IO[bytes], newline: bytes) -> Iterator[tuple[bytes, int]]:
    """Yield each line and its length. One past the limit comes back empty, so memory stays bounded."""
    pieces: list[bytes] = []
    length = 0
    while block := file.read(_BLOCK):
        start = search = 0
        while (found := block.find(newline, search)) >= 0:
            search = found + 1
            if found % len(newline) == 0:
                end = found + len(newline)
                length += end - start
                yield b"".join([*pieces, block[start:end]]) if length <= MAX_RECORD else b"", length
                pieces, length, start, search = [], 0, end, end
        length += len(block) - start
        pieces = [*pieces, block[start:]] if length <= MAX_RECORD else []
    if length:
        yield b"".join(pieces), length


def parse(text: str | bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
