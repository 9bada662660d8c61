"""Takes from a commit message the lines that tools add to every one."""

import re

_MAX_KEPT = 4000
_ADDED = re.compile(r"^(?:[A-Z][a-z]*(?:-[A-Za-z]+)+: .*|\W{0,4}Generated (?:with|by) .*)$", re.MULTILINE)


def without_trailers(message: str) -> str:
    subject, _, body = message[:_MAX_KEPT].strip().partition("\n")
    return f"{subject}\n\n{_ADDED.sub('', body).strip()}".strip()
