"""Real processes, as the tests drive them."""

import ctypes
import json
import os
import queue
import re
import subprocess
import sys
import threading
import time
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import zstandard

from tests import forked

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
MARK = forked.MARK
PATIENCE = 90
_BEGUN = psutil.Process().create_time()


class ToolFailed(Exception):
    pass


def eventually(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def our_processes():
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.create_time() < _BEGUN:
                continue
            ours = "mempalace" in " ".join(process.cmdline()) and process.environ().get(MARK) == os.environ[MARK]
            if ours and process.pid != os.getpid():
                found.append(process)
    return found


def workers():
    found = []
    for process in our_processes():
        with suppress(psutil.Error):
            if "mempalace_mcp.worker" in process.cmdline():
                found.append(process)
    return found


def suspend(process):
    """The signal arrives in its own time, and until then the process still answers."""
    process.suspend()
    eventually(lambda: process.status() == psutil.STATUS_STOPPED)


def end(processes, gently=False):
    for process in processes:
        with suppress(psutil.Error):
            process.terminate() if gently else process.kill()
    pids = {process.pid for process in processes}
    eventually(lambda: not pids & {process.pid for process in our_processes()})


def end_our_processes():
    forked.end_those_with(MARK, os.environ[MARK])
    while left := our_processes():
        end(left)


def configure(folder, text):
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "config.toml").write_text(text + "\n", encoding="utf-8")


def obey_permissions():
    """For preexec_fn: root gives up overriding file modes, so that read-only means read-only."""
    if os.geteuid() == 0:
        drop_from_bounding_set, dac_override = 24, 1
        assert ctypes.CDLL(None).prctl(drop_from_bounding_set, dac_override, 0, 0, 0) == 0


@contextmanager
def read_only(folder):
    paths = [folder, *folder.rglob("*")]
    for path in paths:
        path.chmod(0o500 if path.is_dir() else 0o400)
    try:
        yield
    finally:
        for path in paths:
            path.chmod(0o700 if path.is_dir() else 0o600)


def cli(*arguments, stdin=b"", env=None, code=0, **options):
    process = forked.start([BIN / "mempalace", *map(str, arguments)], os.environ | (env or {}), **options)
    stdout, stderr = process.communicate(stdin, PATIENCE * 2)
    done = subprocess.CompletedProcess(process.args, process.returncode, stdout.decode(), stderr.decode())
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def hook(event, transcript=None, client="claude-code", options=None, **fields):
    payload = {"hook_event_name": event, "session_id": "session-1", "cwd": os.getcwd()}
    payload |= {"transcript_path": str(transcript or "")} | fields
    done = cli("hook", "--client", client, stdin=json.dumps(payload).encode(), **(options or {}))
    assert done.stderr == ""
    return json.loads(done.stdout)


def git(folder, *arguments):
    Path(folder).mkdir(parents=True, exist_ok=True)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


def git_objects(folder):
    """Return every object of a repository, also those that no branch leads to."""
    return subprocess.check_output(["git", "-C", folder, "cat-file", "--batch-all-objects", "--batch"])


def repository(folder):
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", f"Begin {folder}")
    return folder


def stored(palace, condition="1"):
    from mempalace_mcp.store import drawers

    with palace.store.read() as db:
        return drawers.select(db, f"{condition} ORDER BY d.n")


def texts(recall):
    return [hit.text for hit in recall.results]


def files_holding(folder, needle):
    """Read by another process: closing a file here would drop this one's SQLite locks."""
    found = subprocess.run(["grep", "-rlaiF", "--", needle, folder], capture_output=True, text=True)
    # A backup's draft may go while it is being read.
    assert all(line.endswith("No such file or directory") for line in found.stderr.splitlines()), found.stderr
    assert Path(folder).exists()
    holding = set(found.stdout.splitlines())
    for path in [*Path(folder).rglob("palace.db*"), *Path(folder).rglob("*.db.zst")]:
        held = subprocess.run(["cat", path], capture_output=True).stdout
        if path.suffix == ".zst":
            held = zstandard.ZstdDecompressor().stream_reader(held, read_across_frames=True).read()
        if any(needle.encode().lower() in one.lower() for one in [held, *_inflated(held)]):
            holding.add(str(path))
    return sorted(holding)


def _inflated(data):
    """Yield the start of each packed message in a file, even in a page that is no longer used."""
    for start in re.finditer(b"\x78\x9c", data):
        unpacker, text = zlib.decompressobj(), b""
        with suppress(zlib.error):  # A long one goes on in another page.
            for at in range(start.start(), start.start() + 4096, 64):
                text += unpacker.decompress(data[at : at + 64])
        yield text


class Server:
    """A server subprocess, spoken to in raw JSON-RPC. Any other line on its stdout fails the test."""

    def __init__(self, client="test-client", protocol="2026-07-28", env=None, command=None, **options):
        self.process = forked.start(command or [BIN / "mempalace-mcp"], os.environ | (env or {}), **options)
        threading.Thread(target=self.process.stderr.read, daemon=True).start()
        self._lines = queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self._id = 0
        self._meta = {}
        info = {"name": client, "version": "1"}
        if protocol >= "2026":
            fields = {"protocolVersion": protocol, "clientInfo": info, "clientCapabilities": {}}
            self._meta = {f"io.modelcontextprotocol/{key}": value for key, value in fields.items()}
        else:
            self.greeting = self.request("initialize", protocolVersion=protocol, capabilities={}, clientInfo=info)
            self.send(b'{"jsonrpc":"2.0","method":"notifications/initialized"}')

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(None)

    def send(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def receive(self):
        line = self._lines.get(timeout=PATIENCE)
        if line is None or not line.endswith(b"\n"):
            raise ConnectionError("the server has gone")
        message = json.loads(line)
        assert message["jsonrpc"] == "2.0"
        return message

    def request(self, method, meta=None, **params):
        self._id += 1
        params["_meta"] = self._meta | (meta or {})
        self.send(json.dumps({"jsonrpc": "2.0", "id": self._id, "method": method, "params": params}).encode())
        message = self.receive()
        assert message["id"] == self._id and "result" in message, message
        return message["result"]

    def text(self, tool, meta=None, **arguments):
        result = self.request("tools/call", meta, name=f"mempalace_{tool}", arguments=arguments)
        [block] = result["content"]
        assert "structuredContent" not in result
        assert len(block["text"]) <= 20_000
        if result.get("isError"):
            raise ToolFailed(block["text"])
        return block["text"]

    def call(self, tool, meta=None, **arguments):
        return json.loads(self.text(tool, meta, **arguments))

    def add(self, content, **arguments):
        return self.call("add_drawer", **{"wing": "project", "room": "notes", "content": content} | arguments)

    def ids(self, query, **arguments):
        return [hit["id"] for hit in self.call("search", query=query, **arguments)["results"]]

    def close(self):
        """Returns what was left unread on stdout."""
        with suppress(OSError):
            self.process.stdin.close()
        self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        self.process.stdout.close()
        return [line for line in self._lines.queue if line]


@contextmanager
def endpoint(answer):
    """An HTTP server on loopback. `answer(path, body, headers)` returns (status, bytes or JSON data[, headers])."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply, *headers = answer(self.path, json.loads(raw or "null"), self.headers)
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            for name, value in dict(*headers, **{"Content-Length": str(len(data))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}"
        finally:
            http.shutdown()
