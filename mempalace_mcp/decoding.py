"""Turns the bytes of a text file into text. JSON needs none of this, since it is always Unicode."""


def decode(data: bytes) -> str:
    return data.decode(encoding_of(data), "replace")


def encoding_of(data: bytes) -> str:
    import chardet  # It takes a tenth of a second and 30 MB, which most processes never need.

    found = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) + 1, prefer_superset=True
    )
    return found["encoding"] or "utf-8"


def plain_text(data: bytes) -> str:
    """Decode a file with one kind of line end, and without the padding that some editors leave."""
    return decode(data).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").strip("\ufeff\x1a")
