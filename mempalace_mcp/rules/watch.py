"""Decides which rules turn a call back. The hook and the replay both use it, so a replay shows what would happen.

It runs before every command and edit, so it loads the tokenizer only for a line that some trigger may match.
"""

from __future__ import annotations

import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from mempalace_mcp.derive.triggers import Command
    from mempalace_mcp.store.rules import Rule

# A mark is one of these words and a rule's id. Those of a hold are one agent's, since a subagent has its own context.
_HELD, _UNTRIED = "held", "untried"
_RAN, _EDITED, _USED = "ran", "edited", "used"
_HARMLESS = ("2>&1", ">/dev/null", "> /dev/null")


class Place:
    """Answers what a watch needs to know of the machine. As it stands, it suits a replay of one project's record."""

    def inside(self, path: str) -> str | None:
        """Return a file's path from the top of its project, or None if it is in none."""
        return None if path.startswith(("/", "..")) else path

    def applies(self, rule: Rule, path: str) -> bool:
        """Say whether the rule holds in the project of this file or folder."""
        return True

    def has_changed(self, glob: str, folder: str) -> bool:
        """Say whether git shows a change to a matching file, which something other than an edit may have made."""
        return False


class Watch:
    """Follows one session. `marks` is all that it remembers, and is changed in place."""

    def __init__(self, rules: Sequence[Rule], marks: set[str], place: Place, agent: str = "") -> None:
        self._rules, self.marks, self._place, self._agent = rules, marks, place, agent
        # The rules whose hold the last call went past, with nothing done about it.
        self.unheeded: list[Rule] = []

    def before(self, line: str, paths: Sequence[str] = ()) -> list[Rule]:
        """Return the rules that turn this call back. If none does, note what the call is about to do."""
        later = set(self.marks)
        met: list[Rule] = []
        unmet: list[Rule] = []
        for command, edited in ((None, paths), *((one, one.written) for one in self._commands(line))):
            for path in edited:
                unmet += self._edit(later, path)
            for rule in self._rules if command else ():
                if command and self._run(later, rule, command):
                    (met if self._is_satisfied(later, rule, command) else unmet).append(rule)
        unmet = list({rule.id: rule for rule in unmet}.values())
        call = zlib.crc32(line.encode("utf-8", "replace"))
        if turned := [rule for rule in unmet if rule.block or self._own(_HELD, rule) not in self.marks]:
            for rule in (one for one in turned if not one.block):
                self.marks |= {self._own(_HELD, rule), f"{self._own(_UNTRIED, rule)}-{call}"}
            self.unheeded = []
            return turned
        untried = (rule for rule in unmet if line and f"{self._own(_UNTRIED, rule)}-{call}" in self.marks)
        self.unheeded = list({rule.id: rule for rule in (*untried, *filter(is_check, unmet))}.values())
        later -= {self._own(_HELD, rule) for rule in (*met, *unmet) if is_check(rule)}
        self.marks.clear()
        self.marks |= {mark for mark in later if not mark.startswith(f"{_UNTRIED}-{self._agent}-")}
        return []

    def after(self, line: str, output: str, failed: bool | None) -> list[Rule]:
        """Return the rules to give with a command's result. `failed` is None where the client does not say."""
        found, said = [], _as_failure(line, output, failed) if any(rule.on_error for rule in self._rules) else ""
        for rule in self._rules:
            # A search for the error's words prints them without having failed.
            if rule.on_error and (error := folded(rule.on_error)) in said and (failed or error not in folded(line)):
                found += [rule] if self._place.applies(rule, "") else []
            elif rule.after_command and _may_match(rule.after_command, line):
                matching = (one for one in _split(line) if one.matches(rule.after_command))
                found += [rule] if any(self._place.applies(rule, one.folder) for one in matching) else []
        return found

    def forget_holds(self) -> None:
        """Start the holds again after a compaction, since the agent may have lost their reasons."""
        self.marks -= {mark for mark in self.marks if mark.startswith(f"{_HELD}-{self._agent}-")}

    def _commands(self, line: str) -> Iterator[Command]:
        wanted = (trigger for rule in self._rules for trigger in (rule.before_command, rule.unless_ran) if trigger)
        follows_edits = any(rule.path or is_check(rule) for rule in self._rules)
        if any(_may_match(trigger, line) for trigger in wanted) or (follows_edits and _may_write(line)):
            yield from _split(line)

    def _edit(self, marks: set[str], path: str) -> Iterator[Rule]:
        """Note an edit, and yield the rules that are about its file."""
        inside = self._place.inside(path)
        # A check's own log and a commit's message are no new work.
        is_work = inside is not None and not inside.startswith(".git/") and not inside.endswith(".log")
        for rule in self._rules:
            ran, used, edited = (f"{kind}-{rule.id}" for kind in (_RAN, _USED, _EDITED))
            satisfies = rule.unless_edited and inside and _is_file(rule.unless_edited, inside)
            if (satisfies or (is_work and (ran in marks or used in marks))) and self._place.applies(rule, path):
                # The work that follows a commit needs its own entry in the changelog.
                marks -= {ran, used, edited} if used in marks else {ran}
                marks |= {edited} if satisfies else set()
            is_in_reach = inside is not None or rule.everywhere
            if rule.path and is_in_reach and _is_file(rule.path, inside or path) and self._place.applies(rule, path):
                yield rule

    def _run(self, marks: set[str], rule: Rule, command: Command) -> bool:
        """Note a command, and say whether the rule comes before it."""
        if rule.unless_ran and command.matches(rule.unless_ran) and self._place.applies(rule, command.folder):
            marks.add(f"{_RAN}-{rule.id}")
        if not (rule.before_command and command.matches(rule.before_command)):
            return False
        if (applies := self._place.applies(rule, command.folder)) and f"{_EDITED}-{rule.id}" in marks:
            marks.add(f"{_USED}-{rule.id}")
        return applies

    def _is_satisfied(self, marks: set[str], rule: Rule, command: Command) -> bool:
        if f"{_RAN}-{rule.id}" in marks or f"{_EDITED}-{rule.id}" in marks:
            return True
        return bool(rule.unless_edited and self._place.has_changed(rule.unless_edited, command.folder))

    def _own(self, kind: str, rule: Rule) -> str:
        return f"{kind}-{self._agent}-{rule.id}"


def is_check(rule: Rule) -> bool:
    """Say whether something satisfies the rule. It then holds each matching command, and not only the first."""
    return bool(rule.unless_ran or rule.unless_edited)


def runs(trigger: str | None, line: str) -> bool:
    return bool(trigger and _may_match(trigger, line) and any(one.matches(trigger) for one in _split(line)))


def folded(text: str) -> str:
    """Return the form in which an error's words are compared."""
    return " ".join(text.casefold().split())


def _as_failure(line: str, output: str, failed: bool | None) -> str:
    """Return the output of a command that may have failed, also as it is stored, since lessons are made from that."""
    from mempalace_mcp.text import shell

    if failed is False and not shell.hides_status(line):
        return ""
    from mempalace_mcp.derive import failures

    return folded("\n".join([output, *failures.plain(output)]))


def _may_match(trigger: str, line: str) -> bool:
    """Rule a line out by a word that it would have to hold. A program may have a longer name, such as `python3`."""
    words = trigger.split()
    optional = ("run", "install") if words[0].endswith("npm") else ("run",)
    names = [word for word in words[1:3] if word.isalpha() and word not in optional]
    return names[0] in line if names else words[0].rpartition("/")[2][:2] in line or not words[0][-1].isalnum()


def _may_write(line: str) -> bool:
    for harmless in _HARMLESS:
        line = line.replace(harmless, "")
    return ">" in line or "tee " in line or ("sed " in line and any(flag in line for flag in ("-i", "-Ei", "-ri")))


def _split(line: str) -> Iterator[Command]:
    from mempalace_mcp.derive import triggers

    return triggers.commands(line)


def _is_file(glob: str, path: str) -> bool:
    # The matcher is slow to load, and most files lack a plain piece of the glob.
    plain = glob.partition("{")[0].partition("[")[0].replace("*", "/").replace("?", "/")
    if not all(piece in path for piece in plain.split("/") if piece != "."):
        return False
    from mempalace_mcp.derive import triggers

    return triggers.matches_path(glob, path)
