"""Says whether what ran after a failure is a fix that may be offered unaided, and words it.

A fix has one of five shapes: another launcher or folder, other quoting, a flag that the error names, an install of
what the project declares, or a variable that chooses a toolchain. Everything here lists what is allowed, and a fix is
worded from allowed parts alone. So it never repeats the other arguments or variables of a command.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import dropwhile, pairwise
from typing import NamedTuple

from mempalace_mcp.derive import calls, commands, ecosystems, failures
from mempalace_mcp.derive.ecosystems import Run
from mempalace_mcp.text import shell

TOP = "."
_MOST_STEPS, _MOST_INSTALLS, _LONGEST_NAME, _LONGEST_FIX = 40, 2, 12, 200

# A word that the shell does not expand, and that is no address or temporary file.
_PLAIN = re.compile(r"(?!.*(?://|/tmp/))[\w.,/\\:@+~=\[\]-]+")
_KNOWN_VALUE = re.compile(r"\$\{?(?:HOME|PWD|\w*PATH|JAVA_HOME)\b\}?|\$\((?:pwd|/usr/libexec/java_home -v ?[\d.]+)\)")
_ACTIVATES = re.compile(r"(?:source|\.) [\w./-]*/activate|(?:conda|mamba) activate [\w.-]+|[nf]\w\w use(?: v?[\d.]+)?")
_READS = re.compile(r"(?:grep|rg|ls|cat|head|tail|wc|echo|diff|git (?:status|diff|log|show|grep))(?= |$)")
_FINDS = {"-name", "-iname", "-path", "-type", "-maxdepth", "-not", "-o", "-print"}
# The options that a fix may hold: they say where a command runs, what it runs with, or how much it prints.
_FOLDER_OPTIONS = {"-C", "--dir", "--prefix", "--cwd", "--directory", "--project", "--manifest-path"}
_QUIET = {"-q", "-qq", "--quiet", "--silent", "-v", "-vv", "--verbose", "-x", "--tb", "-B", "--no-capture-output"}
_LAUNCH_OPTIONS = {"--", "-m", "-n", "--name", "-T", "--rm", "--python", "--extra", "--all-extras", "--group", "--dev"}
_INSTALL_OPTIONS = {"-r", "-e", "--with", "--frozen", "--frozen-lockfile", "--locked", "--immutable", "--all-groups"}
_SELECTS = {"--features", "--all-features", "--bin", "--package", "--workspace", "--explicit-package-bases"}

_REJECTS = re.compile(
    r"(?i)\b(?:un(?:known|recogni[sz]ed|expected)|invalid|illegal|no such|bad) (?:[\w-]+ ){0,2}"
    r"(?:flag|option|argument|switch|(?:sub)?command)|flag provided but not defined|no \w+ targets found"
)
_LACKS = re.compile(
    r"(?i)no such file|not f[io]u?nd|missing|enoent|manifest|no (?:module|rule|targets|pom|config)"
    r"|not (?:exist|contain|locate)|no \S+ (?:\S+ )?found"
)
_WRONG_TOOL = re.compile(
    r"(?i)version|toolchain|release|nightly|_HOME|requires|ImportError|SyntaxError|LoadError|unsupported"
    r"|not (?:defined|installed|supported|recognized)|externally.managed"
)
# The folders that a variable may name, where it could also put a stand-in in the place of a program or a module.
_PROGRAMS, _SOURCES = re.compile(r"x|(?:.*/)?\.?bin"), re.compile(r"(?:[x.]/)?(?:[\w.-]*|\w[\w/-]*/(?:src|lib))/?")
_OF_A_MACHINE = re.compile(
    r"(?im)^(?:\(eval\)|\w{0,2}sh):|command not found|not found$|not recognized|not installed|permission denied"
    r"|not permitted|read-only file|sandbox|connect|resolve host|no space left|already in use|_HOME|version|toolchain"
)


class Call(NamedTuple):
    """Holds a stored command. Its folder counts from the top of the project."""

    text: str
    folder: str | None = None
    outcome: str | None = None


class Usual(NamedTuple):
    job: str | None
    folder: str
    # It is the same however the check is launched.
    checked: tuple[str, ...]
    # It has "…" for the arguments, and is empty if the check may not be advised.
    text: str


@dataclass(frozen=True)
class Act:
    """Holds one step, with the folder, variables and activated environment that the steps before it gave it."""

    run: Run
    folder: str
    variables: dict[str, str] = field(default_factory=dict)
    activated: str = ""
    # The words that name its job, from its launcher on, such as `uv run pytest`. The others are `rest`.
    name: tuple[str, ...] = ()
    rest: tuple[shell.Word, ...] = ()

    @property
    def words(self) -> list[str]:
        return [*self.name, *(word.text for word in self.rest)]

    @property
    def core(self) -> tuple[str, ...]:
        """Return what stays the same when another launcher runs it. `npm test` and `bun run test` both give `test`."""
        run = self.run
        if run.is_check and run.ecosystem in ("node", "bun") and (run.tasks or run.program in ("npm", "bun")):
            return self.name[-1:]
        own = run.arguments[: len(run.arguments) - len(self.rest)]
        named = (word for last, word in pairwise(["", *own]) if word[:1] not in "-+" and last not in _FOLDER_OPTIONS)
        return (run.program, *(run.tasks or named))

    @property
    def only_looks(self) -> bool:
        writes = any(">" in how and how[-1] != "&" and one.text != "/dev/null" for how, one in self.run.step.redirects)
        return not writes and commands.only_looks(" ".join([self.run.program, *self.run.arguments[:4]]))


@dataclass(frozen=True)
class Mend:
    """Holds a fix. `mistake` is an argument that a command must have for the fix to bear on it."""

    failed: Act
    worked: str
    sentence: str
    mistake: str = ""
    has_moved: bool = False

    @property
    def advice(self) -> str:
        return self.sentence.format(self.worked)

    @property
    def subject(self) -> str:
        """Return the name of what failed. A wrapper may work for other commands, so the one that it wraps is named."""
        inner = _unwrapped(self.failed)
        return " ".join([*self.failed.name, *(inner.name if inner else ())])

    @property
    def is_local(self) -> bool:
        return has_full_path(self.worked)

    def applies_to(self, line: str, folder: str | None, top: str | None = None) -> bool:
        """Say whether a line that gave the same error makes the same mistake. `top` is the project's full path."""
        ours = self.failed
        for act in acts(line, folder, top):
            if not ours.run.job and not self.mistake:  # It failed for its wrapper, whatever that wraps.
                is_same = act.name[:1] == ours.name[:1] and _unwrapped(act) is not None
            elif self.mistake:
                is_same = act.core == ours.core and self.mistake in (_key(one.text) for one in act.rest)
            else:
                # A client may report the folder that the line ended in.
                is_there = ours.folder in (act.folder, folder) or not _is_inside(act.folder)
                is_same = is_there and _how(act) == _how(ours) and (not self.has_moved or _tops(act) == _tops(ours))
            if is_same:
                return True
        return False


def acts(line: str, folder: str | None, top: str | None = None, given: dict[str, str] | None = None) -> Iterator[Act]:
    """Yield the steps of a line that do something. `given` has the exported variables, and gains the line's own."""
    folder, activated, exported, joint = folder or TOP, "", {} if given is None else given, ""
    for step in shell.split(line)[:_MOST_STEPS]:
        is_fed, joint, run = joint == "|", step.joint, ecosystems.read(step)
        if run.program == "cd":
            folder = posixpath.normpath(posixpath.join(folder, (run.arguments or ["~"])[-1]))
            folder = posixpath.relpath(folder, top) if top and f"{folder}/".startswith(f"{top}/") else folder
        elif run.program in ("export", ""):
            exported |= run.variables | dict(word.partition("=")[::2] for word in run.arguments)
        elif _ACTIVATES.fullmatch(text := " ".join(word.text for word in step.words)):
            activated = text
        elif not is_fed:
            yield _act(run, folder, exported, activated)


def _act(run: Run, folder: str, exported: dict[str, str], activated: str) -> Act:
    words = run.step.words
    program = len(words) - len(run.arguments)
    # The shortest start of it that has the same job is its name.
    ends = (n for n in range(program, min(len(words), program + _LONGEST_NAME)) if _is_same_job(run, words[:n]))
    end = next(ends, len(words)) if run.job else program + (run.program == "git" and len(words) > program)
    launcher = dropwhile(("env", "time").__contains__, run.launcher)
    name = (*launcher, *(word.text for word in words[program - 1 : end]))
    return Act(run, folder, exported | run.variables, activated, name, tuple(words[end:]))


def _is_same_job(run: Run, words: list[shell.Word]) -> bool:
    other = _read(words)
    is_bare_installer = other.job == ecosystems.INSTALL and not other.arguments and run.arguments[:1] == ["install"]
    return (other.job, other.tasks) == (run.job, run.tasks) and not is_bare_installer


def _read(words: list[shell.Word]) -> Run:
    (step := shell.Step()).words = words
    return ecosystems.read(step)


def spelled(act: Act) -> str | None:
    """Return a check, an install or a read as it may be advised, or None if any part of its name is not allowed."""
    is_install = act.run.job == ecosystems.INSTALL
    words = act.words if is_install else list(act.name)
    allowed = _FOLDER_OPTIONS | _QUIET | _LAUNCH_OPTIONS | (_INSTALL_OPTIONS if is_install else set())
    chosen = {name: value for name, value in act.variables.items() if ecosystems.chooses_toolchain(name)}
    parts = [*words, act.folder, *(_KNOWN_VALUE.sub("x", value) for value in chosen.values())]
    if not (
        (act.run.job or _reads(act.run))
        and all(map(_PLAIN.fullmatch, parts))
        and all(_key(word) in allowed for word in words if word.startswith("-") or "=" in word)
        and all(map(_is_allowed, chosen.items()))
        # Only the program of a check may lie outside the project, and none is fetched in a version of its own.
        and all(_is_inside(word.rpartition("=")[2]) for word in (act.folder, *words[not is_install :]))
        and _is_inside(act.activated.rpartition(" ")[2])
        and "@" not in act.name[-1][1:]
    ):
        return None
    step = " ".join([*map("=".join, chosen.items()), *(f"'{one}'" if "[" in one else one for one in words)])
    text = " && ".join(filter(None, [f"cd {act.folder}" * (act.folder != TOP), act.activated, step]))
    return text if len(text) <= _LONGEST_FIX else None


def _is_allowed(variable: tuple[str, str]) -> bool:
    name, entries = variable[0], _KNOWN_VALUE.sub("x", variable[1]).split(":")
    if name == "PATH":
        return all(map(_PROGRAMS.fullmatch, entries))
    return not ecosystems.chooses_imports(name) or all(_SOURCES.fullmatch(one) and _is_inside(one) for one in entries)


@lru_cache(4096)
def usual(check: str, folder: str | None) -> Usual | None:
    """Read one stored check, to list it among the commands that work."""
    found = list(acts(check, folder))
    if len(found) != 1 or not (act := found[0]).run.is_check:
        return None
    text, rest = spelled(act) if all(map(ecosystems.chooses_toolchain, act.variables)) else None, _arguments(act)
    tail = " ./..." if rest == ["..."] else " ." if rest == ["."] else " …" * bool(rest)
    return Usual(act.run.job, act.folder, (*act.core, *rest), text + tail if text else "")


def repeats(act: Act, failed: Act, error: str) -> bool:
    """Say whether a step does again all that failed. Its arguments do not count if nothing could even start."""
    is_same = (act.folder, _how(act), act.variables) == (failed.folder, _how(failed), failed.variables)
    return is_same and (_arguments(act) == _arguments(failed) or (not act.rest and bool(_LACKS.search(error))))


def is_local(error: str) -> bool:
    """Say whether an error comes from one machine: its programs, shell, paths, services or sandbox."""
    return bool(_OF_A_MACHINE.search(error)) or has_full_path(error)


def has_full_path(text: str) -> bool:
    return bool(re.search(r"""(?:^|[\s='"(:])(?:~|\$HOME|[A-Z]:|/[\w.-]+)[/\\]\w""", text))


def find(failure: Call, error: str, following: Sequence[Call]) -> Mend | None:
    """Return the fix among the commands that came next, with no edit between. `error` is the stored error lines."""
    failed = list(acts(failure.text, failure.folder))
    may_be_advised = any(act.run.job or _unwrapped(act) or _reads(act.run) for act in failed)
    if not may_be_advised or failures.is_failed_test(error.partition("\n")[0]):
        return None
    acting = [act for act in failed if not act.only_looks]
    installs, exported = list[Act](), dict[str, str]()
    for call in following:
        if len(shell.split(call.text)) > _MOST_STEPS:
            return None
        later = list(acts(call.text, call.folder, given=exported))
        for act in later:
            is_retry = False
            for old in failed:
                inner = _unwrapped(old) if act.name[:1] != old.name[:1] else None
                if (inner or old).core != act.core:
                    continue
                is_retry = is_retry or bool(act.run.job) or act.words == old.words
                # Of several steps, it is the one that failed if the error names it, or if all of them now pass.
                is_culprit = acting == [old] or failed == [old] or any(_names(error, one) for one in old.words)
                if call.outcome == calls.PASSED and (is_culprit or {a.core for a in acting} <= {a.core for a in later}):
                    mend = (
                        _without_wrapper(old, inner, act, error)
                        if inner
                        else _mend(old, act, error, installs, failure.folder)
                    )
                    if mend or (not act.only_looks and len(acting) == 1):
                        return mend
            if is_retry or act.only_looks or act.run.job in (ecosystems.TEST, ecosystems.TYPES):
                continue
            if act.run.job != ecosystems.INSTALL:
                return None  # This may be what worked, and nothing says that it is harmless.
            installs += [act] if call.outcome != calls.FAILED else []
    return None


def _mend(old: Act, new: Act, error: str, installs: Sequence[Act], start: str | None) -> Mend | None:
    differing = {name for name, _ in old.variables.items() ^ new.variables.items()}
    if not all(map(ecosystems.chooses_toolchain, differing)):
        return None
    if not installs and _how(old) == _how(new) and old.folder == new.folder:
        return _requoted(old, new, error) or _reflagged(old, new, error)
    text, first = spelled(new), [spelled(act) for act in installs]
    if not (text and spelled(replace(old, folder=TOP)) and all(first) and len(first) <= _MOST_INSTALLS):
        return None
    has_moved = old.folder != new.folder or _FOLDER_OPTIONS & (set(old.name) ^ set(new.name))
    if _arguments(old) != _arguments(new) or (has_moved and not _LACKS.search(error)):
        return None
    if not (has_moved or _may_relaunch(old, new, error)) or not _may_install(old, installs):
        return None
    if not new.run.job and (first or differing or not _names(error, old.run.program) or has_moved):
        return None
    where = ", from the project's top folder" if {act.folder for act in (old, new, *installs)} != {TOP} else ""
    before = "; ".join(dict.fromkeys(filter(None, first)))
    if _how(old) == _how(new) and not has_moved:
        return Mend(old, before, f"it worked after `{{}}`{where}") if before.count("cd ") < 2 else None
    if "cd " in before:
        return None
    if old.folder != new.folder == start != TOP and not before:
        text, where = text.partition(" && ")[2], f", with no `cd`: the shell was already in {start}"
    worked = " && ".join(filter(None, [before, text])) + " …" * (new.run.is_check and bool(new.rest))
    return Mend(old, worked, f"`{{}}` worked instead{where}", has_moved=bool(has_moved))


def _may_relaunch(old: Act, new: Act, error: str) -> bool:
    """Say whether the error is one that another launcher mends. One that makes a finding go away has only hidden it."""
    first = error.partition("\n")[0]
    if _how(old) == _how(new):
        return True
    if old.run.launcher and not new.run.launcher and "/" not in new.name[0]:  # It leaves the project's environment.
        return failures.cannot_start(first) and _names(first, old.name[0])
    if len({(act.run.program, act.run.tasks) == ("bun", []) for act in (old, new)}) > 1:
        # Bun's own runner and a script of the same name run different code, and the script may do anything.
        return bool(_REJECTS.search(first)) or failures.cannot_start(first)
    is_unready = not failures.source_of(first) and any(one.search(first) for one in (_LACKS, _REJECTS, _WRONG_TOOL))
    return is_unready or failures.cannot_start(first) or failures.is_missing(first)


def _may_install(old: Act, installs: Sequence[Act]) -> bool:
    """An install that another of the same kind gets past was strict, and the other has rewritten its lock file."""
    alike = (one for one in installs if one.run.ecosystem == old.run.ecosystem and "python" not in one.run.arguments)
    return old.run.job != ecosystems.INSTALL or not any(alike)


def _without_wrapper(old: Act, inner: Act, new: Act, error: str) -> Mend | None:
    # A wrapper that is merely not installed may be a safeguard, such as a sandbox.
    is_unknown = _REJECTS.search(error)
    is_same = (inner.words, inner.variables) == (new.words, new.variables)
    text = spelled(replace(new, folder=TOP))
    if text and is_same and is_unknown and any(_names(error, word) for word in old.words[:3]):
        return Mend(old, text + " …" * bool(new.rest), f"it worked without `{old.name[0]}` in front, as in `{{}}`")
    return None


def _requoted(old: Act, new: Act, error: str) -> Mend | None:
    name = spelled(replace(new, folder=TOP, rest=()))
    for before, after in zip(old.rest, new.rest, strict=True) if name and old.words == new.words else ():
        is_shown = re.fullmatch(r"[\w.,/:=*?\[\]-]{1,60}", after.text)
        if is_shown and after.quotes and not before.quotes and after.text[1:] in error:
            flag, equals, value = after.text.partition("=") if after.text.startswith("-") else ("", "", after.text)
            worked = f"{name} … {flag}{equals}'{value}'"
            return Mend(old, worked, "the same words worked with quotes: `{}`", _key(after.text))
    return None


def _reflagged(old: Act, new: Act, error: str) -> Mend | None:
    if not (new.run.is_check and (name := spelled(replace(new, folder=TOP)))):
        return None
    before, after = _arguments(old), _arguments(new)
    dropped, added = [one for one in before if one not in after], [one for one in after if one not in before]
    if not (0 < len(changed := dropped + added) <= 2 and changed[0][:1] == "-" and all(map(_PLAIN.fullmatch, changed))):
        return None
    flag, is_one_flag = _key(changed[0]), not any(one.startswith("-") for one in changed[1:])
    # A flag that the program refuses checks nothing. Any other may be a safeguard that did its job.
    refusal = next((line for line in error.splitlines() if _REJECTS.search(line)), "")
    if is_one_flag and not added and (flag in refusal or (len(flag) > 4 and f" {flag[2:]}" in refusal)):
        return Mend(old, name + " …" * bool(new.rest), f"`{{}}` worked without `{flag}`", flag)
    is_asked_for = all(_names(error, word) for word in re.split("[ =,]", " ".join(added)))
    if is_one_flag and not dropped and flag in _SELECTS and is_asked_for:
        return Mend(old, " ".join([name, *added]), "`{}` worked instead")
    return None


def _unwrapped(act: Act) -> Act | None:
    """Return the step that a one-word wrapper runs, where the table does not know that wrapper."""
    if act.run.job or act.run.launcher or act.only_looks or not re.fullmatch(r"[\w-]+", act.name[0]):
        return None
    words = act.run.step.words[-len(act.run.arguments) :] if act.run.arguments else []
    inner = _act(run, TOP, act.variables, act.activated) if (run := _read(words)).program else None
    return inner if inner and spelled(inner) else None


def _how(act: Act) -> tuple[object, ...]:
    """Return how a step is launched."""
    chosen = {name: value for name, value in act.variables.items() if ecosystems.chooses_toolchain(name)}
    return [word for word in act.name if word not in _QUIET], chosen, act.activated


def _arguments(act: Act) -> list[str]:
    """Return the arguments that decide what a step does, with paths counted from the top."""
    words = (word.text for word in act.rest if _key(word.text) not in _QUIET)
    return [one.removeprefix("./").removeprefix(f"{act.folder}/") if "/" in one else one for one in words]


def _tops(act: Act) -> set[str]:
    """Return the first folder of each path among the arguments, which shows where they count from."""
    return {word.text.partition("/")[0] for word in act.rest if "/" in word.text}


def _reads(run: Run) -> bool:
    if run.program == "find":
        return all(word in _FINDS for word in run.arguments if re.match("-[a-z]", word))
    return bool(_READS.match(" ".join([run.program, *run.arguments[:1]])))


def _key(word: str) -> str:
    return word.partition("=")[0] if word.startswith("-") else word


def _names(error: str, word: str) -> bool:
    return len(word) > 1 and bool(re.search(rf"(?<![\w-]){re.escape(word[:100])}(?![\w-])", error))


def _is_inside(folder: str) -> bool:
    return not re.search(r"^(?:/|[A-Za-z]:)|[~$]|(?:^|/)(?:-$|\.\.)", folder)
