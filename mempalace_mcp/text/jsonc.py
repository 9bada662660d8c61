"""Edit JSON in place, so that the user's comments, order and layout stay as they are."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

KeyPath = tuple[str | int, ...]

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = r"//[^\n]*+|/\*.*?\*/"
_STRING_OR_COMMENT = re.compile(f"{_STRING}|{_COMMENT}", re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[}}\]])")
_TOKEN = re.compile(rf'{_STRING}|[{{}}\[\],:]|[^\s{{}}\[\],:"]+')


@dataclass
class _Node:
    """Marks a value's place in the text. `lead` is where its key starts, if it has one."""

    lead: int
    start: int
    end: int = 0
    children: dict[str | int, "_Node"] = field(default_factory=dict)


class Document:
    """Holds a JSON object as editable text. Other text raises json.JSONDecodeError, which has the line."""

    def __init__(self, text: str, trailing_commas: bool = False) -> None:
        self.text, self._trailing_commas = text if text.strip() else "{}\n", trailing_commas
        if not isinstance(self.get(()), dict):
            raise json.JSONDecodeError("Expecting an object", self.text, 0)

    def get(self, path: KeyPath) -> Any:
        bare = self._bare()
        if self._trailing_commas:
            bare = _STRING_OR_LAST_COMMA.sub(lambda m: " " if m[0] == "," else m[0], bare)
        value: Any = json.loads(bare)
        for key in path:
            try:
                fits = isinstance(value, dict if isinstance(key, str) else list)
                value = value[key] if fits else None
            except LookupError:
                return None
        return value

    def set(self, path: KeyPath, value: object) -> None:
        """Set a value, making the objects above it. An index one past the end of an array appends."""
        if node := self._find(path):
            if self.get(path) != value:
                self._splice(node.start, node.end, self._dump(value, self._indent_at(node.lead)))
        elif (parent := self._find(path[:-1])) and self.text[parent.start] in "{[":
            self._add(parent, path[-1], value)
        else:
            self.set(path[:-1], {path[-1]: value} if isinstance(path[-1], str) else [value])

    def append(self, path: KeyPath, value: object) -> None:
        self.set((*path, len(self.get(path) or [])), value)

    def remove(self, path: KeyPath) -> None:
        """Remove a value, and whatever that leaves empty above it, unless a comment is in it."""
        node, parent = self._find(path), self._find(path[:-1])
        if not node or not parent:
            return
        bare = self._bare()
        before, after = len(bare[: node.lead].rstrip()) - 1, len(bare) - len(bare[node.end :].lstrip())
        comma = after if bare[after] == "," else before if bare[before] == "," else None
        start = len(self.text[: node.lead].rstrip())
        if bare[start - 1] != self.text[start - 1] and not self.text[node.end :].lstrip(", \t\r").startswith("\n"):
            start = node.lead  # The line break ends a comment, which would swallow what follows.
        for cut in sorted([(start, node.end), *([] if comma is None else [(comma, comma + 1)])], reverse=True):
            self._splice(*cut, "")
        if (emptied := self._find(path[:-1])) and not self.text[emptied.start + 1 : emptied.end - 1].strip():
            if len(path) > 1:
                self.remove(path[:-1])
            else:
                self._splice(emptied.start + 1, emptied.end - 1, "")

    def _add(self, parent: _Node, key: str | int, value: object) -> None:
        outer = self._indent_at(parent.lead)
        last = max(parent.children.values(), key=lambda child: child.end, default=None)
        on_own_line = last and "\n" in self.text[parent.start : last.lead]
        indent = self._indent_at(last.lead) if last and on_own_line else outer + self._unit()
        label = f"{json.dumps(key)}: " if isinstance(key, str) else ""
        end = len(self.text[: parent.end - 1].rstrip())
        closing = "" if last or "\n" in self.text[end : parent.end] else self._newline() + outer
        trailing = "," if last and self._bare()[last.end : parent.end].lstrip().startswith(",") else ""
        self._splice(end, end, self._newline() + indent + label + self._dump(value, indent) + trailing + closing)
        if last and not trailing:
            self._splice(last.end, last.end, ",")

    def _bare(self) -> str:
        """Return the text with comments blanked, and every position unchanged."""
        return _STRING_OR_COMMENT.sub(lambda m: m[0] if m[0][0] == '"' else re.sub(r"[^\n]", " ", m[0]), self.text)

    def _find(self, path: KeyPath) -> _Node | None:
        bare = self._bare()
        top = _Node(0, 0)
        stack = [top]
        key: re.Match[str] | None = None
        for token in _TOKEN.finditer(bare):
            parent = stack[-1]
            if token[0] in "}]":
                stack.pop().end = token.end()
            elif token[0] in ",:":
                continue
            elif key is None and parent is not top and bare[parent.start] == "{":
                key = token
            else:
                child = _Node((key or token).start(), *token.span())
                parent.children[json.loads(key[0]) if key else len(parent.children)] = child
                key = None
                if token[0] in "{[":
                    stack.append(child)
        node: _Node | None = top.children[0]
        for step in path:
            node = node.children.get(step) if node else None
        return node

    def _dump(self, value: object, indent: str) -> str:
        return json.dumps(value, indent=self._unit(), ensure_ascii=False).replace("\n", self._newline() + indent)

    def _indent_at(self, position: int) -> str:
        line = self.text[self.text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _unit(self) -> str:
        first = re.search(r'\n([ \t]+)"', self.text)
        return first[1] if first else "  "

    def _newline(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new + self.text[end:]
