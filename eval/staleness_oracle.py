"""What a Python repository defines, by Python's own parser. It shares no code with the product's check."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from common import git

UNTOLD = object()
_ARITHMETIC = (ast.Constant, ast.BinOp, ast.UnaryOp, ast.Add, ast.Sub, ast.Mult, ast.USub, ast.Tuple, ast.Load)


@dataclass(frozen=True)
class Defined:
    path: str
    name: str
    sort: str
    owner: str | None = None
    value: object = UNTOLD
    bases: tuple[str, ...] = ()


class Snapshot:
    """Of the commit that is checked out."""

    def __init__(self, top: Path) -> None:
        self.blobs = {
            entry.partition("\t")[2]: entry.split()[2]
            for entry in git(top, "ls-tree", "-r", "-z", "HEAD").split("\0")
            if entry.startswith("100")
        }
        self.unparsed: set[str] = set()
        self.defined: list[Defined] = []
        self._by_name: dict[str, list[Defined]] = {}
        for path in (path for path in self.blobs if path.endswith(".py")):
            try:
                with warnings.catch_warnings(action="ignore"):
                    self.defined += _definitions(path, ast.parse((top / path).read_bytes()), None)
            except (SyntaxError, ValueError):
                self.unparsed.add(path)
        for one in self.defined:
            self._by_name.setdefault(one.name, []).append(one)

    def named(self, name: str, path: str | None = None) -> list[Defined]:
        return [one for one in self._by_name.get(name, ()) if path in (None, one.path)]

    def has_member(self, owner: str, name: str) -> bool:
        lineage = [owner]
        for one in lineage:
            lineage += {base for found in self.named(one) for base in found.bases} - set(lineage)
        return any(one.owner in lineage for one in self.named(name))


def _definitions(path: str, node: ast.AST, owner: str | None, in_function: bool = False) -> Iterator[Defined]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            bases = tuple(ast.unparse(base).partition("[")[0].rpartition(".")[2] for base in child.bases)
            yield Defined(path, child.name, "nested" if in_function else "class", owner, bases=bases)
            yield from _definitions(path, child, child.name)
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            sort = "nested" if in_function else "method" if owner else "function"
            yield Defined(path, child.name, sort, None if in_function else owner)
            yield from _definitions(path, child, owner, in_function=True)
        elif isinstance(child, ast.Assign | ast.AnnAssign):
            for target in child.targets if isinstance(child, ast.Assign) else [child.target]:
                for one in target.elts if isinstance(target, ast.Tuple) else [target]:
                    if isinstance(one, ast.Name) and not in_function:
                        yield Defined(path, one.id, "variable", owner, _value(child.value) if one is target else UNTOLD)
                    elif isinstance(one, ast.Attribute) and ast.unparse(one.value) == "self":
                        yield Defined(path, one.attr, "attribute", owner)
        else:
            yield from _definitions(path, child, owner, in_function)


def _value(node: ast.expr | None) -> object:
    if node is None or not all(isinstance(part, _ARITHMETIC) for part in ast.walk(node)):
        return UNTOLD
    match node:
        case ast.BinOp(left, sign, right) if all(type(_value(side)) in (int, float) for side in (left, right)):
            a, b = _value(left), _value(right)
            return a * b if isinstance(sign, ast.Mult) else a + b if isinstance(sign, ast.Add) else a - b
    try:
        return ast.literal_eval(node)
    except ValueError:
        return UNTOLD
