"""Score redaction on the labelled set, and count what it changes in real text.

    python -m eval.redaction [--part NAME] [--show]           the labelled set; --show lists the wrong cases
    python -m eval.redaction --code FOLDER... [--show]        source files; --show lists the changes
    python -m eval.redaction --transcripts FOLDER... [--show] the speech, commands and output in JSON transcripts

Each file `eval/redaction_set/NAME.txt` is one part of the set, and is scored separately. To add a part, add a file:

    # A comment. Blank lines are ignored too.
    [secrets]
    sshpass -p «password 12» ssh box
    my API key:⏎tvly-«alnum 32»
    password: «=correct horse»
    [look-alikes]
    commit «hex 40»

One line is one case. `⏎` stands for a line break, and all else, backslashes included, is taken as it stands.
`«KIND LENGTH»` becomes a made-up value, the same on every run, so that no file holds what a scanner takes for real.
KIND is alnum, letters, lower (with digits), upper (with digits), hex, digits, base64, url (base64 for URLs) or
password (with punctuation). `«uuid»` and `«word»` take no length, and `«=text»` is that text.
A case of the form `STATUS ▸ COMMAND ▸ OUTPUT` is a tool call. It is judged by what a reader hands on to be stored.

A secret is caught if no run of 6 characters survives from any of its `«values»`, so write a vendor's prefix outside
them. A look-alike is verbatim if it comes back unchanged.
"""

import argparse
import json
import random
import re
import string
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mempalace_mcp.readers.agents import commands
from mempalace_mcp.readers.work import Command
from mempalace_mcp.text.secrets import MARKER, redact

SET = Path(__file__).with_name("redaction_set")
_RUN = 6
_ALNUM = string.ascii_letters + string.digits
_ALPHABETS = {
    "alnum": _ALNUM,
    "letters": string.ascii_letters,
    "lower": string.ascii_lowercase + string.digits,
    "upper": string.ascii_uppercase + string.digits,
    "hex": "0123456789abcdef",
    "digits": string.digits,
    "base64": _ALNUM + "+/",
    "url": _ALNUM + "-_",
    "password": _ALNUM + "!@#$%^*_-+",
}
_WORDS = ["swordfish", "marmalade", "dragonfly", "bluewhale", "snowdrop"]
_SOURCES = {".py", ".pyi", ".js", ".ts", ".go", ".rs", ".c", ".h", ".md", ".rst", ".toml", ".yaml", ".yml", ".sh"}


class Case(NamedTuple):
    text: str
    values: list[str]
    is_secret: bool

    def is_right(self) -> bool:
        left = redact(self.text).text
        if call := re.fullmatch(r"(\d+) ▸ (.*) ▸ ?(.*)", self.text, re.DOTALL):
            step = next(one for one in commands.steps(call[2], None, call[1], call[3]) if isinstance(one, Command))
            left = f"{redact(step.text).text}\n{redact(step.output).text}"
            if not self.is_secret:
                return not MARKER.search(left) and bool(step.output or not (step.failed and call[3]))
        if not self.is_secret:
            return left == self.text
        left = MARKER.sub("\0", left)
        return not any(v[at : at + _RUN] in left for v in self.values for at in range(max(1, len(v) - _RUN + 1)))


def cases(part: Path, seed: int = 0) -> Iterator[Case]:
    section = None
    for number, line in enumerate(part.read_text(encoding="utf-8-sig").splitlines(), 1):
        if line in ("[secrets]", "[look-alikes]"):
            section = line
        elif line.strip() and not line.startswith("# "):
            chance, pieces = random.Random(f"{seed} {line}"), re.split("«(.*?)»", line.replace("⏎", "\n"), flags=re.S)
            if not section or (section == "[secrets]" and len(pieces) == 1):
                raise SystemExit(f"{part}:{number}: a case needs a section above it, and a secret needs a «value».")
            try:
                pieces[1::2] = [_made_up(recipe, chance) for recipe in pieces[1::2]]
            except (KeyError, ValueError):
                raise SystemExit(f"{part}:{number}: a «value» is not of a form that --help lists.") from None
            yield Case("".join(pieces), pieces[1::2], section == "[secrets]")


def _made_up(recipe: str, chance: random.Random) -> str:
    if recipe.startswith("="):
        return recipe[1:]
    if recipe == "uuid":
        return str(uuid.UUID(int=chance.getrandbits(128), version=4))
    if recipe == "word":
        return chance.choice(_WORDS)
    kind, length = recipe.split()
    return "".join(chance.choices(_ALPHABETS[kind], k=int(length)))


def score(part: Path, seeds: int, show: bool) -> str:
    """Return a table's row with the secrets caught and the look-alikes left verbatim."""
    results: dict[bool, list[bool]] = {True: [], False: []}
    for case in (case for seed in range(seeds) for case in cases(part, seed)):
        results[case.is_secret].append(right := case.is_right())
        if show and not right:
            print("missed " if case.is_secret else "changed", repr(redact(case.text).text[:200]))
    cells = [f"{sum(rights)} of {len(rights)} ({sum(rights) / max(1, len(rights)):.1%})" for rights in results.values()]
    return f"| {part.stem} | {' | '.join(cells)} |"


def report(name: str = "*", seeds: int = 1, show: bool = False) -> str:
    rows = [score(part, seeds, show) for part in sorted(SET.glob(f"{name}.txt"))]
    return "\n".join(["| Part | Secrets caught | Look-alikes left alone |", "|---|---|---|", *rows])


def _texts(folder: Path, transcripts: bool) -> Iterator[str]:
    """Yield each source file whole, or each distinct string of the transcripts."""
    strings: dict[str, None] = {}

    def gather(record: dict[str, object]) -> None:
        for value in record.values():
            strings.update((one, None) for one in (value if isinstance(value, list) else [value]) if type(one) is str)

    for path in sorted(folder.rglob("*")):
        if not path.is_file() or "site-packages" in path.relative_to(folder).parts:
            continue
        if not transcripts and path.suffix in _SOURCES:
            yield path.read_text(encoding="utf-8", errors="replace")
        elif transcripts and path.suffix in (".json", ".jsonl"):
            for record in path.read_bytes().splitlines() if path.suffix == ".jsonl" else [path.read_bytes()]:
                with suppress(ValueError):  # A transcript may end in half a line.
                    json.loads(record, object_hook=gather)
    yield from strings


def survey(folder: Path, transcripts: bool, show: bool) -> str:
    """Return a table's row with what redaction changes under a folder, and how fast it runs."""
    size = lines = markers = cut = 0
    seconds = 0.0
    for text in _texts(folder, transcripts):
        began = time.process_time()
        clean = redact(text, keep_lines=True).text
        seconds += time.process_time() - began
        size, lines = size + len(text), lines + text.count("\n") + 1
        if clean == text:
            continue
        markers += len(MARKER.findall(clean)) - len(MARKER.findall(text))
        cut += len(MARKER.sub("", text)) - len(MARKER.sub("", clean))
        for before, after in zip(text.split("\n"), clean.split("\n"), strict=True):
            if show and before != after and (marker := MARKER.search(after)):
                print(marker[0], before[max(0, marker.start() - 60) : marker.start() + 50].strip())
    return f"| {folder.name} | {lines:,} | {markers:,} | {cut:,} | {size / 1e6 / max(seconds, 1e-9):.1f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--part", default="*", metavar="NAME")
    parser.add_argument("--seeds", type=int, default=1, help="how many sets of values to make up for each case")
    parser.add_argument("--code", nargs="+", type=Path, default=[], metavar="FOLDER")
    parser.add_argument("--transcripts", nargs="+", type=Path, default=[], metavar="FOLDER")
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    if folders := options.code + options.transcripts:
        head = "| folder | lines | markers | characters cut | million characters a second |"
        rows = [survey(folder, folder in options.transcripts, options.show) for folder in folders]
        print(head, "|---" * 5 + "|", *rows, sep="\n")
    else:
        print(report(options.part, options.seeds, options.show))
