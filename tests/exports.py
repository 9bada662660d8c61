"""Small chat exports in each service's format. A conversation is a list of texts, the person's first."""

import json
import zipfile
from datetime import UTC, datetime

START = 1772443800  # 2026-03-02T09:30:00Z


def chatgpt(texts, name="c1", time=lambda n: START + n):
    nodes = {f"{name}-root": {"message": None, "parent": None}}
    for n, text in enumerate(texts):
        message = {
            "id": f"{name}-{n}",
            "author": {"role": "assistant" if n % 2 else "user"},
            "create_time": time(n),
            "content": {"content_type": "text", "parts": [text]},
        }
        nodes[f"{name}-{n}"] = {"message": message, "parent": list(nodes)[-1]}
    return {"title": name, "mapping": nodes, "current_node": list(nodes)[-1], "id": name}


def claude_ai(texts, name="c1", time=lambda n: datetime.fromtimestamp(START + n, UTC).isoformat()):
    messages = [
        {"uuid": f"{name}-{n}", "text": text, "sender": "assistant" if n % 2 else "human", "created_at": time(n)}
        for n, text in enumerate(texts)
    ]
    return {"uuid": name, "name": name, "chat_messages": messages}


def slack(texts, time=lambda n: f"{START + n}.000000"):
    return [{"type": "message", "user": f"U{n % 2}", "text": text, "ts": time(n)} for n, text in enumerate(texts)]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, indent=1, ensure_ascii=False)
    path.write_bytes(text.encode())
    return path


def tree(folder, files):
    for name, content in files.items():
        write(folder / name, content)
    return folder


def zipped(folder):
    path = folder.with_suffix(".zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, file.relative_to(folder))
    return path
