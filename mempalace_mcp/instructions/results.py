"""Holds what `Palace.instructions` returns."""

from dataclasses import dataclass

FAILING, MISSING, REPEATED, UNEVEN = "failing", "missing", "repeated", "uneven"


@dataclass(frozen=True)
class Finding:
    kind: str
    file: str
    line: int
    # The command, path, name or sentence that it is about.
    subject: str
    message: str
    # The command that works, the path that it has now, or the command that makes a rule of it.
    fix: str | None = None


@dataclass(frozen=True)
class Checked:
    files: tuple[str, ...]
    findings: tuple[Finding, ...]
    # What could not be checked, and why.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Change:
    file: str
    diff: str


@dataclass(frozen=True)
class Written:
    rules: int
    # The files that hold the block.
    files: tuple[str, ...]
    changes: tuple[Change, ...]
    dry_run: bool = False
    notes: tuple[str, ...] = ()
