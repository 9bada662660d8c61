"""Says whether a rule's trigger matches a command or a path. The hook imports this before a call, so it is light.

A command trigger is a program and its subcommands, and then flags and words that may stand anywhere.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache
from itertools import pairwise, takewhile

from mempalace_mcp.derive import ecosystems
from mempalace_mcp.text import shell

DEEPEST = 8
_LONGEST_PATH = 4_096
# These run the command that follows them. The table of ecosystems has the rest, and leaves these out of advice.
_WRAPPERS = ("sudo", "doas", "nohup", "xargs", "watch", "ionice", "setsid", "dotenv", "rtk", "source", "!")
_WRAPPER_OPTIONS = ("-u", "-g", "-n", "-I", "-P", "-L", "-d", "-e", "-c")
# These run the script that they are given. The last three also run a program that the project has installed.
_INTERPRETERS = ("python", "node", "ruby", "php", "tsx", "pnpm", "yarn", "bun")
_RUNS = ("run", "exec", "x")
_SHELLS = ("sh", "bash", "zsh", "dash")
# Only these options of git's own take a value. For another program, any option before a subcommand may.
_GIT_OPTIONS = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
_LONG_FLAGS = {
    "git push": {"-f": "--force", "-d": "--delete"},
    "git commit": {"-n": "--no-verify", "-a": "--all", "-m": "--message", "-s": "--signoff"},
    "git add": {"-A": "--all", "-f": "--force"},
    "git clean": {"-f": "--force"},
    "rm": {"-r": "--recursive", "-R": "--recursive", "-f": "--force"},
}
# For these, `run lint` and `lint` are the same script.
_RUN_IS_OPTIONAL = ("npm", "pnpm", "yarn", "mise")
_SHORT_FOR = {"npm i": "install", "pnpm i": "install"}
# These take their targets in any order.
_BUILDERS = ("make", "mvn", "gradle", "rake")


class Command:
    """Holds a step with each command that it runs: `sudo uv run pytest` runs `sudo`, `uv` and `pytest`."""

    def __init__(self, step: shell.Step, folder: str) -> None:
        self.step = step
        # Where it runs, from the folder in which the line started.
        self.folder = folder
        self.layers = list(_layers([word.text for word in step.words]))
        # In `-m "--force"`, the quoted word is only text.
        after_flags = (word for last, word in pairwise(step.words) if last.text[:1] == "-")
        self._texts = {word.text for word in after_flags if word.quotes[:1] == [(word.start, word.end)]}
        for words in (one for one in self.layers if one[0] == "git" and one[1:2] == ["-C"] and one[2:]):
            self.folder = posixpath.join(folder, words[2])

    def matches(self, trigger: str) -> bool:
        program, *rest = words_of(trigger)
        return any(words[0] == program and self._has(program, rest, words[1:]) for words in self.layers)

    def _has(self, program: str, wanted: list[str], given: list[str]) -> bool:
        names = list(takewhile(lambda word: not word.startswith("-"), wanted))
        if "--help" not in (*wanted, *self._texts) and "--help" in given:
            return False
        aliases = _LONG_FLAGS.get(" ".join([program, *names[:1]])) or _LONG_FLAGS.get(program, {})
        options = list(takewhile(lambda word: word != "--", given))
        present = {*given[len(options) :]} - {word for word in given if word.startswith("-")}
        for word in options:
            if not (word in self._texts and word.startswith("-")):
                present |= {word, *_parts(word, aliases)}
        has_rest = all(word in present or present.issuperset(_parts(word, aliases)) for word in wanted[len(names) :])
        return has_rest and _has_subcommands(program, names, given)

    @property
    def written(self) -> list[str]:
        """Return the files that it plainly writes: by a redirection, `tee` or `sed -i`."""
        found = [word.text for how, word in self.step.redirects if ">" in how and not how.endswith("&")]
        program, *arguments = self.layers[-1] if self.layers else [""]
        operands = [word for word in arguments if word and not word.startswith("-")]
        if program == "sed" and any(word.startswith(("-i", "-Ei", "-ri", "--in-place")) for word in arguments):
            found += operands[max(1, arguments.count("-e")) :]
        found += operands if program == "tee" else []
        return [posixpath.join(self.folder, one) for one in found if not one.startswith(("/dev/", "$", "~"))]


def commands(line: str, folder: str = "", depth: int = 0) -> Iterator[Command]:
    """Yield the commands of a line in the order in which they run, with those of `sh -c` and of substitutions."""
    start, last, outer = folder, folder, list[str]()
    for step in shell.split(line):
        for parenthesis in step.parentheses:
            if parenthesis == "(":
                outer.append(folder)
            elif outer:
                folder = outer.pop()
        command = Command(step, folder)
        program, *arguments = command.layers[-1] if command.layers else [""]
        inner = [word.text.partition("$(")[2][:-1] for word in step.words if "$(" in word.text and not word.quotes]
        if program in _SHELLS:
            inner += (script for flag, script in pairwise(arguments) if _is_script_flag(flag))
        for script in inner if depth < DEEPEST else ():
            yield from commands(script, folder, depth + 1)
        yield command
        if program == "popd" or (program, arguments) == ("cd", ["-"]):
            folder, last = last, folder
        elif program in ("cd", "pushd") and len(arguments) == 1:
            folder, last = _entered(folder, arguments[0], start), folder


def _entered(folder: str, target: str, start: str) -> str:
    """Return where `cd` leads. A variable's value is not known, and it most often leads back to the start."""
    if target.startswith("$") or len(folder) > _LONGEST_PATH:
        return start
    return target if target.startswith("~") else posixpath.join(folder, target)


@cache
def words_of(trigger: str) -> list[str]:
    """Return a command trigger's program and words, or a program with no name if it is not one command."""
    steps = shell.split(trigger)
    is_plain = len(steps) == 1 and not steps[0].redirects
    return next(_layers([word.text for word in steps[0].words]), [""]) if is_plain else [""]


def matches_path(glob: str, path: str) -> bool:
    """Match as .gitignore does: a glob with no slash applies in any folder, and a folder stands for all in it."""
    if (start := glob.find("{")) >= 0 and (end := glob.find("}", start)) > 0:
        return any(matches_path(glob[:start] + one + glob[end + 1 :], path) for one in glob[start + 1 : end].split(","))
    names = path.strip("/").split("/")
    reached = {0} if "/" in glob.rstrip("/") else set(range(len(names)))
    for part in (one for one in glob.split("/") if one not in ("", ".")):
        if part == "**":
            reached = set(range(min(reached), len(names) + 1)) if reached else reached
        else:
            # A name such as `[id].tsx` is no pattern.
            fits = (n for n in reached if n < len(names) and (names[n] == part or fnmatchcase(names[n], part)))
            reached = {n + 1 for n in fits}
    return bool(reached)


def _layers(words: list[str]) -> Iterator[list[str]]:
    for _ in range(DEEPEST):
        if not (words := ecosystems.past_variables(words)):
            return
        program, arguments = ecosystems.bare(words[0]), words[1:]
        if program == "docker-compose":
            program, arguments = "docker", ["compose", *arguments]
        yield [program, *arguments]
        if program in (*_WRAPPERS, *_SHELLS) and not (program in _SHELLS and any(map(_is_script_flag, arguments))):
            words = arguments[ecosystems.past_options(arguments, 0, _WRAPPER_OPTIONS * (program in _WRAPPERS)) :]
        elif launched := ecosystems.launched(program, arguments):
            words = [] if program == "command" and arguments[0].lower() == "-v" else launched
        elif program in _INTERPRETERS and arguments[:1] not in (["rm"], ["-c"], ["-e"]):
            words = arguments[ecosystems.past_options(arguments, 0, ("-C", "-F", "--filter", "--dir", "--cwd")) :]
        elif program == "find" and "-exec" in arguments:
            words = arguments[arguments.index("-exec") + 1 :]
        else:  # As in `op run -- npm test`.
            words = arguments[arguments.index("--") + 1 :] if "--" in arguments and arguments[0] in _RUNS else []


def _is_script_flag(word: str) -> bool:
    return word.startswith("-") and not word.startswith("--") and word.endswith("c")


def _parts(word: str, aliases: dict[str, str]) -> list[str]:
    """Return the flags or the value that a word stands for: `-rf` is `-r` and `-f`, and `--env=ci` has two parts."""
    if word.startswith("-") and word[1:].isalpha() and len(word) <= 4:
        return [aliases.get(f"-{letter}", f"-{letter}") for letter in word[1:]]
    return word.split("=", 1) if word.startswith("-") else [word]


def _has_subcommands(program: str, names: list[str], given: list[str]) -> bool:
    if program in _RUN_IS_OPTIONAL:
        names, given = [one for one in names if one != "run"] or names, [one for one in given if one != "run"]
    if program in _BUILDERS:  # In Gradle, what comes before a colon is a subproject.
        return set(names) <= {*given, *(word.rpartition(":")[2] for word in given if program == "gradle")}
    names, given = ([_SHORT_FOR.get(f"{program} {w}", w.removeprefix("./")) for w in some] for some in (names, given))
    found, last = 0, ""
    for word in given:
        is_value = last in _GIT_OPTIONS if program == "git" else last.startswith("-") and "=" not in last
        if found < len(names) and word == names[found] and not (is_value and program == "git"):
            found += 1
        elif not (is_value or word.startswith(("-", "+"))):
            break
        last = word
    return found == len(names)
