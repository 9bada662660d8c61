"""Finds the rules that one client is given and another is not."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from mempalace_mcp import clients
from mempalace_mcp.instructions import reading
from mempalace_mcp.instructions.results import UNEVEN, Finding
from mempalace_mcp.rules import instruction_files
from mempalace_mcp.rules.instruction_files import Line, shown
from mempalace_mcp.text import words
from mempalace_mcp.text.display import counted

# The share of a rule's words that two sentences in a row must have, for the other file to hold it in its own words.
_SAME = 0.6
# Rules are known only in English, which has at least this share of stop words. In another language, files that share
# this much word for word are meant to be copies, and any sentence that one of them lacks counts.
_ENGLISH, _COPIES = 0.1, 0.6
_NAMES = {client.program for client in clients.HOOKED.values()}


def find(views: Mapping[str, Sequence[Line]], used: Mapping[str, int], top: Path) -> Iterator[Finding]:
    """Compare the clients' shared files. `used` has the sessions that each client has run here."""
    # A client counts if the project keeps a file for it, or works with it.
    named = {name for name, files in instruction_files.OWN.items() if any((top / one).exists() for one in files)}
    lacking: dict[Line, list[str]] = defaultdict(list)
    sources = {line.path: None for name in sorted(named) for line in views[name] if line.at_start}
    every = {(line.path, line.number): line for view in views.values() for line in view}
    for path in sources:
        sentences = reading.prose([line for line in every.values() if line.path == path])
        for name in (name for name in views if name in named or name in used):
            title, theirs = clients.CLIENTS[name].title, views[name]
            if not theirs and name in used and (rules := [one for one in sentences if reading.is_rule(one.text)]):
                message = f"{title} ran {counted(used[name], 'session')} here, and reads no file of this project."
                message += f" Link {instruction_files.OWN[name][0]} to this one."
                yield Finding(UNEVEN, shown(path, top), rules[0].number, title, message)
            # A file that names this one sends its reader there.
            elif theirs and not any(line.path == path or _sends_to(line, path, top) for line in theirs):
                for one in _lacked(sentences, theirs):
                    lacking[one].append(f"{title} ({shown(theirs[0].path, top)})")
    for one, names in lacking.items():
        text = one.text.replace("**", "")
        yield Finding(UNEVEN, shown(one.path, top), one.number, text, f'"{text}" does not reach {" or ".join(names)}.')


def _sends_to(line: Line, path: Path, top: Path) -> bool:
    names = [one for files in instruction_files.OWN.values() for one in files if (top / one).resolve() == path]
    is_named = any(name in line.text for name in (path.name, *names, *[f"{path.parent.name}/"] * (path.parent != top)))
    return is_named and not line.text.startswith("#")


def _lacked(sentences: Sequence[Line], theirs: Sequence[Line]) -> Iterator[Line]:
    known = [words.stems(one.text) for one in instruction_files.sentences(theirs)]
    pairs = [first | second for first, second in pairwise([set[str](), *known])]
    holding, exact = defaultdict[str, list[int]](list), set(map(frozenset, known))
    for n, stems in enumerate(pairs):
        for stem in stems:
            holding[stem].append(n)
    ours = [(one, words.stems(one.text)) for one in sentences]
    used = [word for one in sentences for word in words.words(one.text)]
    is_english = sum(word in words.STOPWORDS for word in used) >= _ENGLISH * len(used)
    takes_any = not is_english and sum(frozenset(stems) in exact for _, stems in ours) >= _COPIES * len(ours)
    whole = "\n".join(line.text for line in theirs)
    for one, stems in ours:
        code = [span[2] for span in instruction_files.CODE_SPAN.finditer(one.text)]
        # A sentence that names a client is meant for that one, and a file that has all its code has the gist of it.
        if len(stems) < 2 or _NAMES & set(words.words(one.text)) or (code and all(part in whole for part in code)):
            continue
        if takes_any or reading.is_rule(one.text):
            shared = Counter(n for stem in stems for n in holding[stem])
            yield from [one] if max(shared.values(), default=0) < _SAME * len(stems) else []
