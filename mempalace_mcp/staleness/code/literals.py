"""Reads the values of constants, to tell whether two spellings are one value, and whether a sentence states it."""

import ast
import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from mempalace_mcp.derive.claims import quantities
from mempalace_mcp.text.secrets import redact
from mempalace_mcp.text.words import parts

_LONGEST = 500
_NUMBER = r"0[xX][\da-fA-F_]+|0[bo][0-7_]+|(?:\d[\d_]*(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?"
_SUFFIX = r"(?:_?[iuf](?:8|16|32|64|128|size)|[uUlLfFn]{1,3})?"
_SUM = rf"(?:(?<![\w)])-)?(?<![\w.])(?:{_NUMBER}){_SUFFIX}(?: *(?:\*\*|<<|[*/+-]) *(?:{_NUMBER}){_SUFFIX})*(?!\w)"
_ATOM = re.compile(
    rf"""(?P<quote>["'`])(?P<string>(?:\\.|(?!(?P=quote))[^\\])*+)(?P=quote)|(?P<sum>{_SUM})"""
    r"|(?<![\w.])(?P<word>true|false|none|null|nil)\b",
    re.IGNORECASE,
)
_FROM_ENVIRONMENT = re.compile(r"""(?i:env)[\w.:]{0,30}+[(\[] *["'][A-Z][A-Z\d_]*["']""")
_SHELL_DEFAULT = re.compile(r"\"?\$\{\w+:?[-=]([^}]*)\}\"?")
_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.LShift: lambda left, right: left * math.pow(2, right),
}
_SECONDS = {
    **dict.fromkeys(["ms", "millis", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["hour", "hours"], 3600.0),
    **dict.fromkeys(["day", "days"], 86_400.0),
}
_WORDS = {"true": "true|on|enabled|yes", "false": "false|off|disabled", "none": "none|null|nil"}
_PAST = re.compile(r"(?:\b(?:was|were|from|used to be|previously|formerly|than|instead of)|\bnot|n[’']t)[ `\"']+$")
_SECRET_NAME = re.compile(r"(?i)pass|pwd|secret|token|credential|auth|salt|dsn|(?:api|private|access|_)_?key")


@dataclass(frozen=True)
class Value:
    """Holds the literals in an expression, in order. With none, its value cannot be told."""

    written: str
    atoms: tuple[float | str, ...]
    # The length of its unit in seconds, if the code names a unit.
    unit: float | None = None

    def same(self, other: "Value") -> bool:
        if self.unit and other.unit and len(self.atoms) == len(other.atoms) == 1:
            mine, its = self.atoms[0], other.atoms[0]
            if isinstance(mine, float) and isinstance(its, float):
                return math.isclose(mine * self.unit, its * other.unit)
        return sorted(map(str, self.atoms)) == sorted(map(str, other.atoms))

    def is_stated(self, clause: str) -> bool:
        """Say whether the clause gives this as the present or coming value: "raised from 3 to 5" states 5 alone."""
        if not self.atoms:
            return False
        verbatim = not self.written.isdigit() and _says(clause, re.escape(self.written))
        return verbatim or all(self._states(clause, atom) for atom in self.atoms)

    def _states(self, clause: str, atom: float | str) -> bool:
        if isinstance(atom, float):
            spoken = (m for m in quantities.PATTERN.finditer(clause) if m[0].lower() != "one")
            return any(self._equals(atom, m) and not _PAST.search(clause[: m.start()]) for m in spoken)
        if atom.lower() in _WORDS:
            return _says(clause, f"(?i:{_WORDS[atom.lower()]})")
        return _says(clause, re.escape(atom) if len(atom) > 1 else f"[\"'`]{re.escape(atom)}[\"'`]")

    def _equals(self, number: float, spoken: re.Match[str]) -> bool:
        said = quantities.read(spoken, False)
        if said.value.startswith("v"):
            return False
        scales: list[float] = [1]
        if said.dimension == "time":
            scales = [self.unit] if self.unit else [1, 1e-3, 60, 3600, 86_400]
        elif said.dimension == "size":
            scales = [1, 2**10, 2**20, 2**30]
        return any(quantities.same(said.value, f"n{number * scale}") for scale in scales)


def read(name: str, written: str, bare_strings: bool = False) -> Value:
    """Read a constant's value. With `bare_strings`, a word needs no quotes to be one, as in YAML or a shell."""
    if len(written) > _LONGEST:
        return Value(written, ())
    expression = _FROM_ENVIRONMENT.sub("", written)
    if default := _SHELL_DEFAULT.fullmatch(expression):
        expression, bare_strings = default[1], True
    if bare_strings and not _ATOM.fullmatch(expression) and not expression.startswith(("[", "{")):
        if (spoken := quantities.PATTERN.fullmatch(expression)) and spoken["unit"]:
            amount = quantities.read(spoken, False)
            return Value(written, (float(amount.value[1:]),), 1.0 if amount.dimension == "time" else None)
        is_computed = not expression or re.search(r"[$`]|^[*&|>!]", expression)
        return Value(written, () if is_computed else (expression,))
    atoms = tuple(atom for match in _ATOM.finditer(expression) if (atom := _atom(match)) is not None)
    rest = _ATOM.sub(" ", expression)
    # In `BASE * 2` or `config["port"]`, the literals do not tell the value.
    words = [word.lower() for token in re.findall(r"[A-Za-z]+", rest) for word in parts(token) or [token]]
    unit = next((_SECONDS[word] for word in words if word in _SECONDS), None)
    if not unit and re.search(r"\w\[|[\w)] +[*/+%-] |[*/+%-] +[A-Za-z_]|=>|\b(?:if|lambda|for)\b", rest):
        return Value(written, ())
    return Value(written, atoms, unit or _SECONDS.get(re.split(r"_|(?<=[a-z])(?=[A-Z])", name)[-1].lower()))


def is_secret(name: str, value: Value) -> bool:
    line = f"{name} = {value.written}"
    named_so = _SECRET_NAME.search(name) and any(isinstance(a, str) and a not in _WORDS for a in value.atoms)
    return bool(named_so) or redact(line).text != line


def _says(clause: str, pattern: str) -> bool:
    found = re.finditer(rf"(?<![\w.-]){pattern}(?![\w-]|[.,]\w)", clause)
    return any(not _PAST.search(clause[: match.start()]) for match in found)


def _atom(match: re.Match[str]) -> float | str | None:
    if match["word"]:
        return match["word"].lower() if match["word"].lower() in _WORDS else "none"
    if match["quote"]:
        return float(match["string"]) if re.fullmatch(r"0|[1-9]\d{0,14}", match["string"]) else match["string"]
    plain = re.sub(rf"({_NUMBER}){_SUFFIX}", lambda number: number[1].rstrip("_"), match["sum"])
    try:
        return _worked_out(ast.parse(re.sub(r"(?<![\w.])0+(?=\d)", "", plain), mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError, KeyError):
        return None


def _worked_out(node: ast.expr) -> float:
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.UnaryOp(ast.USub(), operand):
            return -_worked_out(operand)
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](_worked_out(left), _worked_out(right))
    raise ValueError(node)
