"""Bytes to text, for files as editors and shells really save them."""

import codecs

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def detect(head: bytes) -> tuple[str, int]:
    """The encoding of a file that starts with these bytes, and the length of its byte-order mark."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding, len(mark)
    if len(head) >= 4 and head[0] and head[2] and not head[1] and not head[3]:
        return "utf-16-le", 0
    if len(head) >= 4 and head[1] and head[3] and not head[0] and not head[2]:
        return "utf-16-be", 0
    return "utf-8", 0


def decode_as(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        lenient = data.decode(encoding, "replace")
        # Any valid multi-byte character shows damaged UTF-8 rather than a Windows code page.
        if encoding == "utf-8" and lenient.replace("\ufffd", "").isascii():
            return data.decode("cp1252", "replace")
        return lenient


def decode(data: bytes) -> str:
    encoding, mark = detect(data[:4])
    return decode_as(data[mark:], encoding)


def plain_text(data: bytes) -> str:
    """With one kind of line end, and without the padding that some editors leave."""
    return decode(data).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").strip("\ufeff\x1a")
