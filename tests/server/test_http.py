"""The HTTP server, as a real process. Most tests share one, each with tokens and wings of its own."""

import itertools
import json
import os
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import anyio
import httpx2
import pytest
from huggingface_hub import constants
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from mempalace_mcp import Palace
from mempalace_mcp.server.gate import FAILURES_PER_MINUTE
from mempalace_mcp.server.rates import Rate
from mempalace_mcp.server.tools import TOOLS
from mempalace_mcp.store import tokens
from tests import support
from tests.commands import command, command_json
from tests.serving import LATEST, LEGACY, HttpClient, HttpServer
from tests.support import ToolFailed, eventually
from tests.transcripts import ClaudeCode

LIMIT = 200_000
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def team(tmp_path_factory, model):
    """It runs in a repository, and from inside a Claude Code session, neither of which is any caller's."""
    root = tmp_path_factory.mktemp("the server")
    support.configure(root / "palace", "[worker]\nenabled = false")
    checkout = root / "checkout"
    checkout.mkdir()
    (checkout / "billing.py").write_text("def total():\n    return 1\n", encoding="utf-8")
    support.repository(checkout)
    env = {"HOME": str(root), "HF_HUB_CACHE": constants.HF_HUB_CACHE, "HF_HUB_OFFLINE": "1"}
    env |= {"CLAUDE_PROJECT_DIR": str(checkout), "CLAUDE_CODE_SESSION_ID": "the-operators"}
    options = ["--allow-host", "Memory.example.com", "--max-request-bytes", str(LIMIT)]
    with Palace(root / "palace", project=checkout) as palace:
        server = HttpServer(palace, root / "log", *options, env=env, cwd=checkout)
        yield server
        assert server.stop() == 0
    assert "Traceback" not in server.log.read_text(encoding="utf-8")


@pytest.fixture
def ana(team):
    client = team.client(name := f"ana-{next(NUMBERS)}")
    client.name = name
    return client


def rows(palace, query, *parameters):
    with palace.store.read() as db:
        return [tuple(row) for row in db.execute(query, parameters)]


def complaint(response, status):
    assert response.status_code == status, response.text
    return response.json()["error"]["message"]


def test_tokens_are_shown_once_and_kept_as_hashes(palace, folder):
    secret = command("token", "create", "Ana", "--read-only").stdout.strip()
    assert "already has a token" in command("token", "create", " ana", code=1).stderr
    assert command_json("token", "set", "ana", "--read-write")["read_only"] is False
    assert "Nearest: Ana" in command("token", "revoke", "anna", code=1).stderr
    assert command("token", "revoke", "ana").stdout.startswith("Ana: revoked")
    again = command_json("token", "create", "Ana")["token"]
    listed = command_json("token", "list")["tokens"]
    assert [bool(one["revoked_at"]) for one in listed] == [True, False] and again not in str(listed)
    assert palace.remember(f"Connect with {secret} from now on.").redacted == ("mempalace_token",)
    assert support.files_holding(folder, secret[4:]) == support.files_holding(folder, again[4:]) == []


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_sdk_client_gets_every_tool_until_its_token_is_revoked(team, ana, mode):
    statuses = []

    async def note(response):
        statuses.append(response.status_code)

    async def talk():
        headers = {"Authorization": f"Bearer {ana.token}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, event_hooks={"response": [note]}) as http,
            Client(streamable_http_client(team.url, http_client=http), mode=mode) as client,
        ):
            assert [tool.name for tool in (await client.list_tools()).tools] == list(TOOLS)
            saved = {"wing": mode, "room": "pets", "content": "The dog is in the forest."}
            assert not (await client.call_tool("mempalace_add_drawer", saved)).is_error
            found = await client.call_tool("mempalace_search", {"query": "puppy woods", "wing": mode})
            assert json.loads(found.content[0].text)["results"][0]["text"] == saved["content"]
            with team.palace.store.write() as db:
                tokens.revoke(db, ana.name)
            with pytest.raises(Exception, match="revoked"):
                await client.call_tool("mempalace_add_drawer", saved | {"content": "Too late."})

    anyio.run(talk)
    assert statuses[-1] == 401 and team.palace.wings()[mode] == 1


def test_there_is_no_anonymous_access(team, ana):
    for header in (None, "Bearer", f"Basic {ana.token}", f"Bearer {ana.token[:-1]}"):
        response = ana.post(headers={"Authorization": header})
        assert "token" in complaint(response, 401) and response.headers["WWW-Authenticate"].startswith("Bearer")
    assert team.http.get(team.url).status_code == 401
    assert ana.token[:-1] not in team.log.read_text(encoding="utf-8")


def test_a_revocation_stops_a_request_whose_body_is_still_arriving(team, ana):
    with ana.holding_back("Held back.") as finish:
        with team.palace.store.write() as db:
            tokens.revoke(db, ana.name)
        assert finish() == 401


def test_every_kind_of_write_is_attributed_to_the_token(team, ana):
    [(clock,)] = rows(team.palace, "SELECT value FROM meta WHERE key = 'clock'")
    old = ana.add("Deploys go out on Monday.", added_by="the-boss")["drawer_id"]
    new = ana.add("Deploys go out on Friday.", added_by="the-boss", supersedes=old, related_to=[old])["drawer_id"]
    ana.call("diary_write", agent_name="the-boss", entry="A long day.")
    fact = {"subject": "orders", "predicate": "uses", "object": "Postgres"}
    ana.call("kg_add", **fact)
    ana.call("kg_invalidate", **fact)
    ana.call("verify", drawer_id=new)
    ana.call("challenge", drawer_id=new)
    ana.call("resolve_contest", drawer_id=new, winner_id=new)
    ana.call("delete_drawer", drawer_id=new)
    ana.add("Deploys go out on Friday.", added_by="the-boss")

    written = rows(team.palace, "SELECT kind, added_by, origin FROM occurrences WHERE clock > ?", clock)
    assert set(written) == {("note", ana.name, "tool"), ("diary", ana.name, "tool")}
    events = rows(team.palace, "SELECT kind, actor FROM events WHERE clock > ?", clock)
    kinds = {"supersede", "relate", "fact_begun", "fact_ended", "verify", "challenge", "uphold", "delete", "restore"}
    assert set(events) == {(kind, ana.name) for kind in (*kinds, "written_in")}
    assert ana.call("diary_read", agent_name="the-boss")["entries"][0]["content"] == "A long day."


def test_a_transcripts_place_on_the_server_is_not_told(team, ana, home):
    talk = ClaudeCode(home / "private" / "talk.jsonl").user("We decided to send invoices on Mondays.")
    team.palace.mining.conversations(talk.path)
    [hit] = ana.call("search", query="invoices on Mondays")["results"][:1]
    assert str(home) not in str(ana.call("get_drawer", drawer_id=hit["id"])) and "Mondays" in hit["text"]


def test_a_caller_has_a_wing_and_a_session_of_their_own_and_not_the_servers(team, ana):
    team.palace.remember("The operator's own note.", session_id="the-operators")
    assert ana.call("status")["current_wing"] == "shared"
    ana.call("kg_add", subject="cache", predicate="uses", object="Redis")
    assert team.palace.facts.query("cache").facts[0].wing == "shared"
    ana.add("Ana's note.", wing="checkout")
    assert [one["text"] for one in ana.call("working_set")["drawers"]] == ["Ana's note."]
    assert team.palace.wings()["checkout"] == 2

    for wing in ("north", "south"):
        ana.add("Invoices are sent by the mailer.", wing=wing)
        placed = HttpClient(team, ana.token, query=f"?wing={wing}")
        placed.add("Invoices are numbered.", wing=wing)
    found = {hit["wing"] for hit in placed.call("search", query="who sends invoices")["results"]}
    assert "south" in found and not found & {"north", "checkout"}
    assert "only ?wing=" in complaint(HttpClient(team, ana.token, query="?wnig=north").post(), 400)
    assert "control character" in complaint(HttpClient(team, ana.token, query="?wing=a%0Ab").post(), 400)


WATCHER = """
import os, sys
def note(what):
    if "bait" in str(what):
        os.write(2, f"TOUCHED {what!r}\\n".encode())
def watched(call):
    return lambda path, *more, **options: note(path) or call(path, *more, **options)
os.stat, os.lstat = watched(os.stat), watched(os.lstat)
sys.addaudithook(lambda event, arguments: event.startswith(("open", "os.", "subprocess")) and note(arguments[:3]))
"""


def test_no_argument_makes_the_server_look_at_a_path_and_a_read_only_token_changes_nothing(palace, home):
    project = support.repository(home / "project")
    (project / "bait.py").write_text("def total():\n    return 1\n", encoding="utf-8")
    known = palace.remember("The dog is in the forest.").drawer_id
    palace.wait_until_indexed()
    (home / "sitecustomize.py").write_text(WATCHER, encoding="utf-8")
    watching = {"PYTHONPATH": str(home)}
    proof = subprocess.run([sys.executable, "-c", "open('bait.py')"], env=os.environ | watching, capture_output=True)
    assert b"TOUCHED" in proof.stderr

    server = HttpServer(palace, home / "log", env=watching)
    token, path = server.client("ana").token, str(project / "bait.py")
    for wing in ("project", path, "../bait"):
        ana = HttpClient(server, token, query=f"?wing={quote(wing)}")
        meta = {"sessionId": path, "cwd": path, "roots": [{"uri": f"file://{path}"}]}
        text = f"The function `total` in bait.py and {path}:2 returns 1."
        saved = ana.add(text, wing=wing, room=path, source_file=path, session_id=path, meta=meta)["drawer_id"]
        assert ana.call("search", query=text, wing=wing, meta=meta)["results"][0]["id"] == saved
        ana.call("get_drawer", drawer_id=saved)
        ana.call("verify", drawer_id=saved)
        ana.call("kg_add", subject=path, predicate="is", object=path, source_closet=path)
        ana.call("diary_write", agent_name=path, entry=text, topic=path)
    eventually(lambda: not ana.call("status")["pending"])
    assert server.stop() == 0
    assert "TOUCHED" not in server.log.read_text(encoding="utf-8")

    server = HttpServer(palace, home / "log")
    guest = server.client("guest", read_only=True)
    with palace.store.read() as db:
        before = list(db.iterdump())
    given = {"query": "puppy woods", "drawer_id": known, "winner_id": known, "start_room": "general"}
    given |= {"wing": "project", "room": "general"}
    for name, tool in TOOLS.items():
        arguments = {key: given.get(key, "dog") for key, one in tool.parameters.items() if one.default is one.empty}
        if tool.effect != "reads":
            with pytest.raises(ToolFailed, match=r"'guest' is read-only.*--read-write"):
                guest.call(name.removeprefix("mempalace_"), **arguments)
        else:
            assert guest.post(name.removeprefix("mempalace_"), **arguments).status_code == 200
    assert guest.call("search", query="The dog in the forest")["results"][0]["id"] == known
    guest.call("get_drawer", drawer_id=known)
    assert server.stop() == 0
    with palace.store.read() as db:
        assert list(db.iterdump()) == before


def test_access_changes_at_the_next_request(team, ana):
    with team.palace.store.write() as db:
        tokens.set_read_only(db, ana.name, True)
    with pytest.raises(ToolFailed, match="read-only"):
        ana.add("Not now.")
    with team.palace.store.write() as db:
        tokens.set_read_only(db, ana.name, False)
    assert ana.add("Now.")["success"]


def test_the_servers_paths_are_not_told(team, ana):
    root = Path(team.palace.path).parent
    assert root.name not in json.dumps(ana.call("status"))
    support.configure(root / "palace", "[worker\n")
    try:
        with pytest.raises(ToolFailed, match=r"^On the server: PALACE/config\.toml is not valid TOML"):
            ana.add("While the settings are broken.")
    finally:
        support.configure(root / "palace", "[worker]\nenabled = false")
    assert str(root) in team.log.read_text(encoding="utf-8")
    text = f"The log is in {root}/log."
    assert ana.call("get_drawer", drawer_id=ana.add(text)["drawer_id"])["text"] == text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "[::1]:9000"}, 200),
        ({"Host": "memory.EXAMPLE.com", "Origin": "https://memory.example.com"}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "other.example.com"}, 421),
        ({"Host": "localhost.example.com"}, 421),
        ({"Host": "other.example.com", "X-Forwarded-Host": "memory.example.com"}, 421),
        ({"Origin": "https://other.example.com"}, 403),
        ({"Origin": "http://localhost:9000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(ana, headers, status):
    assert ana.post(headers=headers).status_code == status


@pytest.mark.parametrize("chunked", [False, True])
def test_the_size_of_a_request_is_limited(team, ana, chunked):
    headers, body = ana.message("add_drawer", wing=ana.name, room="notes", content="At the limit.")

    def send(size):
        padded = body.ljust(size)
        chunks = (padded[start : start + 5000] for start in range(0, size, 5000))
        return team.http.post(team.url, content=chunks if chunked else padded, headers=headers)

    assert "200,000 bytes" in complaint(send(LIMIT + 1), 413) and ana.name not in team.palace.wings()
    assert send(LIMIT).status_code == 200 and team.palace.wings()[ana.name] == 1


@pytest.mark.parametrize("protocol", [LATEST, LEGACY])
def test_bad_input_gets_a_clear_error(team, ana, protocol):
    ana.protocol = protocol
    with pytest.raises(ToolFailed, match="content has a lone surrogate"):
        ana.add("broken \ud800")
    with pytest.raises(ToolFailed, match="Did you mean wing"):
        ana.call("search", query="x", wnig="y")
    headers, _ = ana.message("status")
    for body in (b"", b"{", b"\xff\xfe", b"[]", b"[" * 50_000):
        assert complaint(team.http.post(team.url, content=body, headers=headers), 400)
    assert "POST" in complaint(team.http.get(team.url, headers=headers), 405)
    assert "/mcp" in complaint(team.http.post(team.url.removesuffix("mcp"), headers=headers), 404)


def test_bad_options_are_refused(team):
    assert "Add --http" in command("serve", "--port", 9000, code=1).stderr
    line = [support.BIN / "mempalace-mcp", "--http", "--palace", team.palace.path, "--port", str(team.address[1])]
    taken = subprocess.run(line, capture_output=True, text=True, timeout=support.PATIENCE)
    assert taken.returncode == 1 and "already in use. Choose another" in taken.stderr


def test_rates_are_limited_and_a_sigterm_lets_a_write_finish(palace, home):
    server = HttpServer(palace, home / "log", "--rate-limit", "3")
    ana, ben, stranger = server.client("ana"), server.client("ben"), HttpClient(server, "mpt_wrong")
    assert [ana.post().status_code for _ in range(3)] == [200] * 3
    # On a slow machine, some of the allowance may have come back meanwhile.
    refused = next(one for one in (ana.post() for _ in range(10)) if one.status_code != 200)
    assert "3 requests a minute" in complaint(refused, 429) and 1 <= int(refused.headers["Retry-After"]) <= 20
    tries = [stranger.post() for _ in range(FAILURES_PER_MINUTE * 2)]
    assert {one.status_code for one in tries[:FAILURES_PER_MINUTE]} == {401}
    assert any(one.status_code == 429 and one.headers["Retry-After"] for one in tries)

    def closed():
        with socket.socket() as probe:
            return probe.connect_ex(server.address)

    with ben.holding_back("Under way.") as finish:
        server.process.terminate()
        eventually(closed)
        assert finish() == 200
    assert server.process.wait(support.PATIENCE) == 0
    server.stop()
    assert [(one.text, one.added_by) for one in support.stored(palace)] == [("Under way.", "ben")]


def test_a_search_does_not_queue_behind_writes_that_wait_for_the_lock(team, ana):
    ana.add("The cat is on the sofa.", wing=ana.name)
    holder = sqlite3.connect(team.palace.store.path, isolation_level=None)
    with ThreadPoolExecutor(12) as pool:
        holder.execute("BEGIN IMMEDIATE")
        try:
            writes = [pool.submit(ana.add, f"Waiting {n}.", wing=ana.name) for n in range(12)]
            for _ in range(3):
                assert len(ana.call("search", query="kitten couch", wing=ana.name)["results"]) == 1
        finally:
            holder.close()
    assert all(write.result()["success"] for write in writes)


def test_an_allowance_comes_back_evenly_and_never_piles_up():
    now = [0.0]
    rate = Rate(6, lambda: now[0])
    assert [rate.wait("ana") for _ in range(8)] == [0] * 6 + [10, 10]
    now[0] = 10
    assert [rate.wait("ana"), rate.wait("ana"), rate.wait("ben")] == [0, 10, 0]
    now[0] = 10_000
    assert [rate.wait("ana") for _ in range(7)] == [0] * 6 + [10]


def test_twenty_clients_add_and_search_at_once_with_nothing_lost_or_refused(team):
    def work(name, client):
        note = f"Ticket {name.upper()} is about the ledger."
        added = client.call("add_drawer", wing="crowd", room="tickets", content=note)["drawer_id"]
        assert added in [hit["id"] for hit in client.call("search", query=note, wing="crowd")["results"]]
        return added

    names = [f"crowd-{n}" for n in range(20)]
    with ThreadPoolExecutor(len(names)) as pool:
        added = list(pool.map(work, names, [team.client(name) for name in names]))
    assert [team.palace.get(one).added_by for one in added] == names
