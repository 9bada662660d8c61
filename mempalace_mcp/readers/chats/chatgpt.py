"""Read ChatGPT's export. A conversation is a tree, of which the branch that was last on screen is read."""

import re
from collections.abc import Iterator

from mempalace_mcp.readers.turns import Reader, Record, Step, as_dict, as_parts, as_text, clean, from_json

_ROLES = {"user": "human", "assistant": "assistant"}
_CITATION = re.compile(r" ?(?:\ue200(?:file)?cite\ue202[^\ue200\ue201]{0,500}\ue201|【[^【】†]{1,30}†[^【】]{0,200}】)")
_MARKER = re.compile(r"( ?)\ue200([^\ue200\ue201]*+)\ue201")
_STRAY_MARK = re.compile(r"[\ue200-\ue206]")
_CODE = re.compile(r"(```.*?(?:```|\Z)|`[^`\n]*+`)", re.DOTALL)
_BARE_ENTITY = re.compile(r'(?<![\w.])entity\["[a-z_]{1,40}", ?"([^"\n]{1,200})"[^\[\]\n]{0,300}\]')
_BARE_REFERENCE = re.compile(
    r" ?\b(?:filecite|cite|i)?(?:turn\d{1,4}(?:search|image|news|view|file|product|fetch|academia)\d{1,4})++\b"
)


class ChatGPT(Reader):
    client = "chatgpt"

    @staticmethod
    def recognises(record: Record) -> bool:
        return isinstance(record.get("mapping"), dict) and not record.keys().isdisjoint(("current_node", "create_time"))

    def read(self, record: Record) -> Iterator[Step]:
        self.state.session = as_text(record.get("conversation_id") or record.get("id") or record.get("title")) or None
        self.note_time(record.get("create_time"))
        nodes = as_dict(record.get("mapping"))
        branch = _branch(nodes, as_text(record.get("current_node")))
        for message in (as_dict(node.get("message")) for node in branch.values()):
            role, text = _said(message)
            if (message.get("recipient") or "all") != "all":
                self.tool_called()
            elif role and (shown := clean(_without_markers(text, role))):
                # The key comes from the text with its markers, so that a message saved with them is still known.
                for turn in self.turn(message.get("id"), role, text, message.get("create_time")):
                    turn.reword(shown, _without_markers(turn.written, role))
                    yield turn
        # An earlier export may have had one of these on screen.
        others = (as_dict(as_dict(node).get("message")) for name, node in nodes.items() if name not in branch)
        said = ((message["id"], *_said(message)) for message in others if message.get("id"))
        yield from self.edited_away([self.key(name, role, text) for name, role, text in said if role and text])


def _said(message: Record) -> tuple[str, str]:
    """Return a message's role and text. The role is empty for a message that was not shown."""
    role = _ROLES.get(as_text(as_dict(message.get("author")).get("role")), "")
    is_hidden = as_dict(message.get("metadata")).get("is_visually_hidden_from_conversation")
    texts = (as_text(part.get("text")) for part in as_parts(as_dict(message.get("content")).get("parts")))
    return "" if is_hidden else role, clean(_CITATION.sub("", "\n\n".join(filter(None, texts))))


def _without_markers(text: str, role: str) -> str:
    """Replace the markers that the app draws as widgets with the words that they show."""
    text = _MARKER.sub(lambda found: _shown(found[1], *found[2].split("\ue202")), text)
    text = _STRAY_MARK.sub("", text)
    if role == "human":
        return text
    # Some exports have lost the private characters. Inside code, the same letters are code.
    pieces = _CODE.split(text)
    pieces[::2] = [_BARE_REFERENCE.sub("", _BARE_ENTITY.sub(r"\1", piece)) for piece in pieces[::2]]
    return "".join(pieces)


def _shown(space: str, kind: str, first: str = "", second: str = "", *_: str) -> str:
    if kind.endswith(("entity", "product")):
        named = from_json(first)
        words = as_text(named[1]) if isinstance(named, list) and len(named) > 1 else "" if named else first
    elif kind in ("url", "link_title", "video"):
        words = f"{first} ({second})" if second.startswith("http") else first
    else:
        words = ""
    return space + words if words else ""


def _branch(nodes: Record, last: str) -> dict[str, Record]:
    if last not in nodes:
        parents = {as_text(as_dict(node).get("parent")) for node in nodes.values()}
        last = next((name for name in reversed(nodes) if name not in parents), "")
    branch: dict[str, Record] = {}
    while last in nodes and last not in branch:
        branch[last] = as_dict(nodes[last])
        last = as_text(branch[last].get("parent"))
    return dict(reversed(branch.items()))
