"""The promises of a release: nothing is left running, nothing leaves the machine, and nothing is lost."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests import palaces, support
from tests.transcripts import DECISION, ClaudeCode

# A client that saves a note, and then keeps its server's pipes open until its own input ends.
CLIENT = """
import sys
from tests import support
server = support.Server()
server.add(f"Conversation {sys.argv[1]} took place.")
print(flush=True)
sys.stdin.read()
server.close()
"""
# It sits in the C library, so it also sees Chroma's and ONNX Runtime's native code, and git.
RECORDER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
static void note(const char *what, int family) {
    FILE *log = fopen(getenv("SOCKET_LOG"), "a");
    fprintf(log, "%s %s\n", what, family == AF_INET || family == AF_INET6 ? "network" : "local");
    fclose(log);
}
int connect(int fd, const struct sockaddr *to, socklen_t size) {
    note("connect", to->sa_family);
    return ((typeof(&connect))dlsym(RTLD_NEXT, "connect"))(fd, to, size);
}
ssize_t sendto(int fd, const void *data, size_t length, int flags, const struct sockaddr *to, socklen_t size) {
    if (to) note("sendto", to->sa_family);
    return ((typeof(&sendto))dlsym(RTLD_NEXT, "sendto"))(fd, data, length, flags, to, size);
}
int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **found) {
    note(host ? host : "lookup", AF_INET);
    return EAI_FAIL;
}
"""


@pytest.mark.soak
def test_twenty_conversations_end_half_by_a_kill_and_no_process_remains(folder, home):
    support.configure(folder, "[worker]\nidle_seconds = 2")

    def converse(number):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        environment = os.environ | {"PYTHONPATH": str(support.ROOT)}
        with subprocess.Popen([sys.executable, "-c", CLIENT, str(number)], env=environment, **pipes) as client:
            assert client.stdout.readline()
            assert psutil.Process(client.pid).children()
            support.hook("Stop", ClaudeCode(home / f"{number}.jsonl").user(f"We decided to use port 80{number:02}."))
            if number % 2:
                client.kill()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(converse, range(20)))
    support.eventually(lambda: not support.our_processes())
    assert support.cli_json("status")["total_drawers"] == 40


@pytest.mark.skipif(sys.platform != "linux", reason="it records sockets with LD_PRELOAD")
def test_a_whole_run_attempts_no_outbound_connection(home, folder, server, monkeypatch):
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", home / "recorder.so", "-ldl"]
    try:
        subprocess.run(compiler, input=RECORDER.encode(), check=True)
    except FileNotFoundError:
        pytest.skip("there is no C compiler to build the socket recorder with")
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setenv("LD_PRELOAD", str(home / "recorder.so"))
    monkeypatch.setenv("SOCKET_LOG", str(log := home / "sockets.log"))
    (home / ".claude").mkdir()
    (home / "project" / "README.md").write_text("# Shop\n\nIt sells seedlings.\n", encoding="utf-8")
    (home / "drawers_export.json").write_text(palaces.archive("Refunds take three days."), encoding="utf-8")

    support.cli("install", "claude-code")
    support.hook("Stop", ClaudeCode(home / "talk.jsonl").user(DECISION))
    support.hook("SessionStart", source="startup")
    agent = server()
    assert agent.add("Invoices are sent nightly.")["drawer_id"] in agent.ids("when do bills go out")
    for command in (["mine", "."], ["import", home / "drawers_export.json"], ["stats"], ["doctor"]):
        support.cli(*command)
    support.eventually(lambda: any((folder / "chroma-index").rglob("*.bin")))
    agent.close()
    support.end(support.workers(), gently=True)
    assert set(log.read_text(encoding="utf-8").splitlines()) == {"connect local"}
    # ONNX Runtime's telemetry waits some seconds before it sends, but makes its device id at once.
    assert not list(home.rglob("deviceid"))

    # The recorder does see an attempt, when there is one.
    with support.endpoint(lambda *_: (404, b"")) as url:
        support.cli("llm", "setup", "--endpoint", url, code=1)
    assert "network" in log.read_text(encoding="utf-8")


@pytest.mark.soak
@pytest.mark.skipif(sys.platform != "linux", reason="the stress runner needs Linux")
def test_a_short_stress_run_loses_nothing():
    short = ["--kills", "12", "--rounds", "1", "--fault-seconds", "1.5"]
    done = subprocess.run(
        [sys.executable, "-m", "eval.stress", *short], cwd=support.ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| lost | 0 |" in done.stdout and "stale socket 1" in done.stdout


@pytest.mark.pure
def test_the_tools_are_listed_without_the_library_and_a_search_loads_no_reader():
    def loaded(module):
        code = f"import sys, mempalace_mcp.{module}; print(*sys.modules)"
        return subprocess.check_output([sys.executable, "-c", code], cwd=support.ROOT, text=True).split()

    assert "mempalace_mcp.palace" not in loaded("server.app")
    assert "mempalace_mcp.readers" not in loaded("palace")
