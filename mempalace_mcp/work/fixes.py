"""Works out what got a session past a failed command, from what it did and said next.

It gives nothing unless the record shows that the failure ended, and why.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import takewhile

from mempalace_mcp.derive import commands, failures
from mempalace_mcp.store import actions
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.scope import visible
from mempalace_mcp.text import passages, times

# Another command worked in its place; it worked after another; after some edits; or the agent explained it.
INSTEAD, AFTER, EDITED, EXPLAINED = "instead", "after", "edited", "explained"

_WINDOW = timedelta(minutes=20)
_FOLLOWING, _TRIES, _MOST_REMEDIES, _MOST_FILES = 25, 8, 2, 2
_NEARLY_THE_SAME = 0.7
_SHORTEST_CAUSE, _LONGEST_CAUSE = 40, 260

_IDLE = ("cd ", "export ", "source ", ". ", "set ")
_SETS_UP = re.compile(
    r"\b(?:install|ci|sync|add|tidy|download|get|restore|generate|gen|codegen|migrate|up|start|rebuild|fmt|format"
    r"|--fix)\b"
)
_PREPARES = re.compile(
    r"\b(?:fetch|pull|init|login|trust|build|link|use|setup|configure|createdb|touch)\b|^git config user\."
)
# What changes the code, or puts it aside, makes a check pass without mending what was wrong with the run.
_CHANGES_CODE = re.compile(r"(?:sed|perl|cat|tee|mv|python[\d.]* -c|git (?:stash|checkout|switch|add|commit|mv|rm))\b")
_SETTINGS_FILE = re.compile(
    r"(?i)\.(?:toml|ya?ml|json|ini|cfg|mod|gradle|xml|properties)$|config|conftest|makefile|dockerfile|requirements"
    r"|\.env"
)
_NAMES_CAUSE = re.compile(
    r"(?i)\b(?:root cause|caused by|the (?:issue|problem|cause|reason|error) (?:here )?(?:is|was)|fail(?:s|ed"
    r"|ing) because"
    r"|the (?:fix|solution) (?:is|was)|fixed (?:it )?by)\b"
)
_SILENCES = re.compile(
    r"(?i)nolint|noqa|type: ?ignore|ts-ignore|eslint-disable|\bskip|suppress|unrelated|pre-existing|test fail"
    r"|failing test"
)
_IN_PASSING = re.compile(r"^(?:CONFLICT|error: could not apply)|(?i:no such file or directory|did not match any)")


@dataclass(frozen=True)
class Fix:
    signature: str
    session: int
    # When the failure ended.
    at: str
    error: str
    # The step that failed, with any `cd` before it.
    failed: str
    how: str
    # A command, some files, or the agent's words.
    worked: str
    # The drawer that those words are from.
    drawer: str | None = None

    @property
    def advice(self) -> str:
        return {
            INSTEAD: "`{}` worked instead",
            AFTER: "it worked after `{}`",
            EDITED: "it worked after an edit to {}",
            EXPLAINED: "the agent got past it, and said: {}",
        }[self.how].format(self.worked)

    @property
    def brief_error(self) -> str:
        """Return the error without the folders and the line that it names, which differ each time."""
        return re.sub(r"^(?:E\s+|\S+?:\d+(?::\d+)?: |/\S+/(?=\w+: ))", "", self.error)

    def applies_to(self, command: str) -> bool:
        """Say whether a command that gave the same error is failing for the same reason."""
        ours, steps = _last(self.failed), [one for one in commands.steps(command) if not one.startswith(_IDLE)]
        if self.how == INSTEAD and commands.shape(self.worked) == commands.shape(" && ".join(commands.steps(command))):
            return False
        if purpose := commands.purpose(ours):
            return any(commands.purpose(step) == purpose or _head(step) == _head(ours) for step in steps)
        same = [commands.shape(step) for step in steps if _head(step) == _head(ours)]
        if self.how != INSTEAD:
            return bool(same)
        mistake = set(commands.shape(ours)) - set(commands.shape(self.worked)) - {"#"}
        return any(
            mistake & set(one) if mistake else _likeness(one, commands.shape(ours)) >= _NEARLY_THE_SAME for one in same
        )


def known(db: Connection, wing: int, signature: str, most: int = 6) -> Iterator[Fix]:
    """Yield what got past an error in the latest sessions that met it, the latest first."""
    met = db.execute(
        "SELECT a.* FROM actions a CROSS JOIN sessions s ON s.id = a.session"
        " WHERE a.signature = ? AND s.wing = ? AND NOT a.withdrawn ORDER BY a.at DESC LIMIT ?",
        [signature, wing, most * 2],
    ).fetchall()
    for session in list(dict.fromkeys(row["session"] for row in met))[:most]:
        # A session's last meeting with the error is the one that it got past.
        if fix := of_failure(db, next(row for row in met if row["session"] == session)):
            yield fix


def of_failure(db: Connection, failure: Row) -> Fix | None:
    error = failure["detail"].partition("\n")[0]
    steps = [one for one in commands.steps(failure["text"]) if not one.startswith(_IDLE)]
    acting = [one for one in steps if not commands.only_looks(one)]
    if (
        failures.is_failed_test(error)
        or not steps
        or (_IN_PASSING.search(error) and not any(map(commands.purpose, acting)))
    ):
        return None
    until = times.stamp(times.moment(failure["at"]) + _WINDOW)
    following = db.execute(
        "SELECT * FROM actions WHERE session = ? AND kind IN (?, ?, ?) AND at >= ? AND at < ? AND (at, n) > (?, ?)"
        " AND NOT withdrawn ORDER BY at, n LIMIT ?",
        [failure["session"], *_DEEDS, failure["at"], until, failure["at"], failure["n"], _FOLLOWING],
    ).fetchall()
    tries = list(takewhile(lambda row: row["kind"] != actions.EDIT, following))[:_TRIES]
    # In a chain, the error names the step that failed, or else that is most likely the last.
    failed = max(reversed(acting or steps), key=lambda step: len(set(_words(step)) & set(_words(error))))
    found = _by_commands(failure["text"], failed, error, tries) or _by_edits(db, failure, failed, error, following)
    if found is None or commands.is_unsafe(found[1]):
        return None
    how, worked, at, drawer = found
    shown = next((one for one in commands.checks(failure["text"]) if one.endswith(failed)), failed)
    return Fix(failure["signature"], failure["session"], at, error, commands.brief(shown), how, worked, drawer)


_DEEDS = (actions.EDIT, actions.COMMAND, actions.FAILURE)
_Found = tuple[str, str, str, str | None]


def _by_commands(text: str, failed: str, error: str, tries: Sequence[Row]) -> _Found | None:
    """Find the command that worked, where no file was edited in between."""
    is_of_code, remedies = failures.source_of(error) is not None, list[str]()
    for row in tries:
        steps = commands.steps(row["text"])
        if commands.is_unsafe(row["text"]) or any(map(_CHANGES_CODE.match, steps[: _place(steps, failed)])):
            return None  # That may be what worked.
        for place, step in enumerate(steps if row["kind"] == actions.COMMAND else ()):
            setting = [one for one in steps[:place] if one.startswith(_IDLE)]
            is_same = step == failed and set(setting) <= set(commands.steps(text))
            if is_same:
                is_sound = 0 < len(remedies) <= _MOST_REMEDIES
                return (AFTER, commands.brief(" && ".join(remedies)), row["at"], None) if is_sound else None
            if commands.destroys(step) and _head(step) != _head(failed):
                return None
            if not is_of_code and (step == failed or _replaces(step, failed, error)):
                if commands.overrides(" ".join([*setting, step]), failed) or (
                    commands.destroys(step) and not commands.destroys(failed)
                ):
                    return None
                return INSTEAD, commands.brief(" && ".join([*remedies, *setting, step])), row["at"], None
            if _is_remedy(step, failed):
                remedies.append(step)
            elif _acts(step, failed) and not commands.purpose(failed):
                return None  # It may be what worked, and nothing says that it is harmless.
    return None


def _by_edits(db: Connection, failure: Row, failed: str, error: str, following: Sequence[Row]) -> _Found | None:
    """Find what the agent said was wrong, or the settings that it changed, before a like command passed."""
    purpose = commands.purpose(failed)

    def passes(row: Row) -> bool:
        steps = commands.steps(row["text"]) if row["kind"] == actions.COMMAND else []
        return any(
            step == failed or (purpose and commands.purpose(step) and _head(step)[0] == _head(failed)[0])
            for step in steps
        )

    if not (passed := next(filter(passes, following), None)):
        return None
    between = following[: following.index(passed)]
    if any(row["kind"] != actions.EDIT and commands.is_unsafe(row["text"]) for row in [*between, passed]):
        return None
    other = next((row["at"] for row in between if row["kind"] == actions.FAILURE), None)
    if said := _explanation(db, failure, other, passed["at"], error):
        return EXPLAINED, said[1], passed["at"], said[0]
    edited = list(dict.fromkeys(row["text"] for row in between if row["kind"] == actions.EDIT))
    is_settings = 0 < len(edited) <= _MOST_FILES and all(map(_SETTINGS_FILE.search, edited))
    is_retry = failed in commands.steps(passed["text"]) and not other
    return (EDITED, " and ".join(edited), passed["at"], None) if is_settings and is_retry else None


def _explanation(db: Connection, failure: Row, other: str | None, passed: str, error: str) -> tuple[str, str] | None:
    """Return the drawer and the sentences in which the agent named the cause, before any other failure."""
    said = db.execute(
        "SELECT d.id, t.text, o.recorded_at FROM standing o CROSS JOIN drawers d ON d.n = o.drawer"
        f" CROSS JOIN texts t ON t.drawer = d.n WHERE o.session = ? AND +o.recorded_at >= ? AND {visible()}"
        " AND +o.recorded_at < ? AND o.origin = 'assistant' AND o.form = '' ORDER BY o.recorded_at, o.position LIMIT 4",
        [failure["session"], failure["at"], other or times.stamp(times.moment(passed) + timedelta(minutes=2))],
    ).fetchall()
    names = {word for word in _words(failures.wording(error)) if len(word) > 4}
    for place, (drawer, text, at) in enumerate(said):
        sentences = [span.of(text) for span in passages.sentences(text)]
        for n, sentence in enumerate(sentences):
            # Only the first words after a failure are surely about it.
            is_about_it = (not place and at <= passed) or len(names & set(_words(sentence))) > 1
            if is_about_it and _NAMES_CAUSE.search(sentence) and _SHORTEST_CAUSE < len(sentence) < _LONGEST_CAUSE:
                both = " ".join(sentences[n : n + 2])
                words = both if len(both) <= _LONGEST_CAUSE and not both.endswith(":") else sentence
                return None if _SILENCES.search(text) or words.endswith(":") else (drawer, words)
    return None


def _replaces(step: str, failed: str, error: str) -> bool:
    """Say whether a step does the job of the one that failed, in another way."""
    if (purpose := commands.purpose(failed)) and commands.purpose(step) == purpose:
        if commands.gist(step) != commands.gist(failed):
            return True
        # With the same program, it is a fix only if it drops what the error complains of, or adds a setting or a flag.
        dropped, added = set(failed.split()) - set(step.split()), set(step.split()) - set(failed.split())
        adds_option = not dropped and all(word.startswith("-") or "=" in word for word in added)
        is_named = any(word.strip("-") and word.strip("-").partition("=")[0] in error for word in dropped)
        return adds_option or (is_named and len(added) <= 1)
    new, old = commands.shape(step), commands.shape(failed)
    if new == old or any(word in ("--help", "-h") for word in new):
        return False
    # As when `python` becomes `python3`, or `uv run` goes in front.
    is_run_otherwise = new[-len(old) :] == old or (
        new[1:] == old[1:] and len(old) > 1 and commands.program(failed) in error
    )
    # A command that differs in more than one word is more likely to have another job.
    is_mended = len(set(old) - set(new)) <= 1 and len(set(new) - set(old)) <= 1 + (set(old) <= set(new))
    return is_run_otherwise or (_head(step) == _head(failed) and is_mended)


def _acts(step: str, failed: str) -> bool:
    return not (step.startswith(_IDLE) or commands.only_looks(step) or _head(step) == _head(failed))


def _is_remedy(step: str, failed: str) -> bool:
    """Say whether a step sets something up. Only such steps are offered, since any other may do harm."""
    prepares = _SETS_UP.search(step) or step.startswith(("cp ", "mkdir ", "chmod +x "))
    return _acts(step, failed) and bool(prepares or (not commands.purpose(failed) and _PREPARES.search(step)))


def _place(steps: list[str], failed: str) -> int:
    return len(steps) if commands.purpose(failed) or failed not in steps else 0


def _head(step: str) -> list[str]:
    """Return the program, and its subcommand if it has one."""
    words = step[step.find(commands.program(step)) :].split()[:2]
    return words if re.fullmatch(r"[a-z][a-z-]*", words[-1] if words else "") else words[:1]


def _last(command: str) -> str:
    return command.rpartition(" && ")[2]


def _likeness(one: list[str], other: list[str]) -> float:
    return len(set(one) & set(other)) / len({*one, *other})


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]{3,}", text.lower())
