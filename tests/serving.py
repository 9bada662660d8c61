"""Real servers on loopback: ours over HTTP, and Chroma's."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from mempalace_mcp.store import tokens
from tests.support import BIN, PATIENCE, ToolFailed, eventually, suspend

LATEST, LEGACY = "2026-07-28", "2025-11-25"


class HttpServer:
    def __init__(self, palace, log, *options, env=None, cwd=None):
        self.palace, self.log = palace, Path(log)
        command = [BIN / "mempalace", "--palace", palace.path, "serve", "--http", "--port", "0", "--json", *options]
        with self.log.open("ab") as errors:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, env=os.environ | (env or {}), cwd=cwd
            )
        said = b"".join(self.process.stdout.readline() for _ in range(3))
        assert said, self.log.read_text(encoding="utf-8")
        self.url = json.loads(said)["url"]
        self.address = ("127.0.0.1", httpx.URL(self.url).port)
        self.http = httpx.Client(trust_env=False, verify=False, timeout=PATIENCE)

    def client(self, name, read_only=False, **options):
        with self.palace.store.write() as db:
            return HttpClient(self, tokens.create(db, name, read_only).token, **options)

    def stop(self):
        self.process.terminate()
        code = self.process.wait(PATIENCE)
        self.process.stdout.close()
        self.http.close()
        return code


class HttpClient:
    def __init__(self, server, token, protocol=LATEST, query=""):
        self.server, self.token, self.protocol, self.url = server, token, protocol, server.url + query

    def message(self, tool, meta=None, **arguments):
        """The headers and the body of a call."""
        name, meta = f"mempalace_{tool}", dict(meta or {})
        headers = {"Authorization": f"Bearer {self.token}", "MCP-Protocol-Version": self.protocol}
        headers |= {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        if self.protocol == LATEST:
            headers |= {"Mcp-Method": "tools/call", "Mcp-Name": name}
            info = {"name": "claude-code", "version": "1"}
            fields = {"protocolVersion": LATEST, "clientInfo": info, "clientCapabilities": {}}
            meta |= {f"io.modelcontextprotocol/{key}": value for key, value in fields.items()}
        params = {"name": name, "arguments": arguments, "_meta": meta}
        return headers, json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()

    def post(self, tool="list_wings", headers=None, **arguments):
        usual, body = self.message(tool, **arguments)
        sent = {name: value for name, value in (usual | (headers or {})).items() if value is not None}
        return self.server.http.post(self.url, content=body, headers=sent)

    def call(self, tool, **arguments):
        response = self.post(tool, **arguments)
        assert response.status_code == 200, response.text
        result = response.json()["result"]
        if result.get("isError"):
            raise ToolFailed(result["content"][0]["text"])
        return json.loads(result["content"][0]["text"])

    def add(self, content, **arguments):
        return self.call("add_drawer", **{"wing": "project", "room": "notes", "content": content} | arguments)

    @contextmanager
    def holding_back(self, content):
        """An add that the server has let in, but whose body is unsent. Gives what sends it and returns the status."""
        headers, body = self.message("add_drawer", wing="project", room="notes", content=content)
        headers |= {"Host": "localhost", "Content-Length": len(body), "Expect": "100-continue"}
        lines = ["POST /mcp HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        with socket.create_connection(self.server.address, PATIENCE) as wire:
            wire.sendall("\r\n".join(lines).encode())
            assert wire.recv(1000).startswith(b"HTTP/1.1 100")
            yield lambda: wire.sendall(body) or int(wire.recv(1000).split()[1])


class Chroma:
    """`chroma run`, which can be stopped, frozen and started again at the same address."""

    def __init__(self, folder):
        self._folder, self._disks = Path(folder), 0
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._http = httpx.Client(base_url=f"{self.url}/api/v2", trust_env=False, verify=False, timeout=PATIENCE)
        self.start()

    def start(self, empty=False):
        self._disks += empty
        self._folder.mkdir(exist_ok=True)
        disk = self._folder / f"disk-{self._disks}"
        self.process = subprocess.Popen(
            [BIN / "chroma", "run", "--path", disk, "--host", "127.0.0.1", "--port", str(self.port)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=self._folder,
            env={"HOME": str(self._folder), "ANONYMIZED_TELEMETRY": "False"},
        )
        eventually(self._answers)

    def stop(self):
        self.process.kill()
        self.process.wait(PATIENCE)

    @contextmanager
    def frozen(self):
        process = psutil.Process(self.process.pid)
        try:
            suspend(process)
            yield
        finally:
            process.resume()

    def collections(self, database="default_database", tenant="default_tenant"):
        """Each collection's records, by its name."""
        route = f"/tenants/{tenant}/databases/{database}/collections"
        found = {}
        for one in self._http.get(route).raise_for_status().json():
            reply = self._http.post(f"{route}/{one['id']}/get", json={"include": ["documents", "metadatas"]})
            if reply.is_success:
                found[one["name"]] = reply.json()
        return found

    def request(self, method, route, body):
        return self._http.request(method, route, json=body)

    def _answers(self):
        assert self.process.poll() is None, "chroma did not start"
        try:
            return self._http.get("/heartbeat").is_success
        except httpx.TransportError:
            return False
