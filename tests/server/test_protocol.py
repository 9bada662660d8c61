import json
import signal

import pytest

from mempalace_mcp.install import setup
from mempalace_mcp.install.launch import Launch
from mempalace_mcp.memory import filing
from mempalace_mcp.text import times
from tests import support
from tests.commands import command_json
from tests.databases import file_drafts
from tests.support import ToolFailed
from tests.transcripts import ClaudeCode

READS = """status list_wings list_rooms get_taxonomy get_aaak_spec search check_duplicate get_drawer get_contested
trust_stats memory_conflicts working_set diary_read kg_query kg_timeline kg_stats traverse find_tunnels graph_stats
sessions why review"""
ADDS = "add_drawer verify challenge diary_write kg_add"
# A client asks the person before each of these.
HIDES = "delete_drawer resolve_contest kg_invalidate add_rule"


NO_WORKER = "[worker]\nenabled = false"


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """One server for the tests that change nothing."""
    home = tmp_path_factory.mktemp("idle")
    support.configure(home / "palace", NO_WORKER)
    one = support.Server(env={"HOME": str(home), "MEMPALACE_MCP_HOME": str(home / "palace")}, cwd=home)
    yield one
    one.close()


@pytest.mark.parametrize(("protocol", "ending"), [("2026-07-28", signal.SIGINT), ("2025-11-25", signal.SIGTERM)])
def test_both_protocol_generations_and_the_signals_that_clients_end_it_with(server, folder, protocol, ending):
    support.configure(folder, NO_WORKER if protocol < "2026" else "")
    one = server(protocol=protocol, client="gemini-cli-mcp-client")
    greeting = one.request("server/discover") if protocol > "2026" else one.greeting
    assert (
        "mempalace_search" in greeting["instructions"][:250]
        and "mempalace_add_drawer" in greeting["instructions"][:250]
    )

    saved = one.add("Zoë chose PostgreSQL.", room="Decisions", wait_for_previous=True)
    drawer = saved["drawer_id"]
    assert saved.items() >= {"success": True, "wing": "project", "room": "Decisions"}.items()
    assert one.add("Zoë chose PostgreSQL.", room="decisions")["reason"] == "already_exists"
    assert '"text":"Zoë chose PostgreSQL."' in one.text("search", query="postgresql", limit="3", wing=None)
    assert set(one.call("search", query="postgresql")["results"][0]) == {
        "id",
        "text",
        "wing",
        "room",
        "date",
        "similarity",
    }
    assert one.call("list_wings") == {"wings": {"project": 1}}
    assert one.call("list_rooms", wing="PROJECT") == {"wing": "project", "rooms": {"Decisions": 1}}
    assert one.call("get_taxonomy") == {"taxonomy": {"project": {"Decisions": 1}}}
    assert "★" in one.call("get_aaak_spec")["aaak_spec"]
    assert one.call("check_duplicate", content="Zoë chose PostgreSQL.")["matches"][0]["id"] == drawer
    assert one.call("get_drawer", drawer_id=drawer).items() >= {"added_by": "gemini", "origin": "tool"}.items()
    assert one.call("delete_drawer", drawer_id=drawer)["success"]
    status = one.call("status")
    assert set(status) >= {"wings", "rooms", "palace_path", "protocol", "aaak_dialect", "pending", "problems"}
    assert (status["total_drawers"], status["problems"]) == (0, [])
    one.process.send_signal(ending)
    assert one.process.wait(support.PATIENCE) == 0


def test_the_tool_list_is_small_and_its_annotations_are_true(idle):
    listed = idle.request("tools/list")
    assert len(json.dumps(listed, separators=(",", ":"), ensure_ascii=False).encode()) < 11_000
    hints = {tool["name"].removeprefix("mempalace_"): tool["annotations"] for tool in listed["tools"]}
    assert {name for name in hints if hints[name]["readOnlyHint"]} == set(READS.split())
    assert {name for name in hints if hints[name].get("destructiveHint") is False} == set(ADDS.split())
    assert {name for name in hints if hints[name].get("destructiveHint")} == set(HIDES.split())
    assert not any(hint["openWorldHint"] for hint in hints.values())
    standing = [tool for tool in listed["tools"] if tool.get("_meta", {}).get("anthropic/alwaysLoad")]
    assert {tool["name"].removeprefix("mempalace_") for tool in standing} == {"search", "get_drawer", "add_drawer"}
    assert len(json.dumps(standing, separators=(",", ":"))) < 2_600


@pytest.mark.pure
def test_install_takes_back_an_older_releases_loading_of_every_tool_but_not_the_users(home, folder):
    def install():
        launch = Launch(str(folder), harmless=("mempalace_review", "mempalace_search"))
        assert not setup.install(setup.choose(["claude-code"])[0], launch, False, False).error

    def loads_all_after_install():
        settings = json.loads((path := home / ".claude.json").read_bytes())
        settings["mcpServers"]["mempalace"]["alwaysLoad"] = True
        path.write_text(json.dumps(settings), encoding="utf-8")
        install()
        return "alwaysLoad" in json.loads(path.read_bytes())["mcpServers"]["mempalace"]

    install()
    assert loads_all_after_install()
    allowed = home / ".claude/settings.json"
    allowed.write_bytes(allowed.read_bytes().replace(b'"mcp__mempalace__mempalace_review",', b""))
    assert not loads_all_after_install()


def test_failures_name_the_cause_and_change_nothing(idle):
    note = {"wing": "w", "room": "r"}
    for tool, arguments, message in [
        ("search", {}, "query is required"),
        ("search", {"query": "x", "limt": 1}, "Did you mean limit"),
        ("search", {"query": "x", "limit": -1}, "limit must be a whole number from 1"),
        ("search", {"query": "x", "limit": True}, "limit must be of type integer"),
        ("search", {"query": "x", "limit": "many"}, "limit should be a valid integer"),
        ("search", {"query": ["x"]}, "query should be a valid string"),
        ("search", {"query": "x", "since": "some time ago"}, "since is not a date"),
        ("add_drawer", note | {"content": "a\0b"}, "NUL"),
        ("add_drawer", note | {"content": "a\ud800b"}, "content has a lone surrogate"),
        ("add_drawer", note | {"content": "x" * 3_000_000}, "limit is 1,048,576"),
        ("add_drawer", note | {"content": "x", "origin": "human"}, "no argument 'origin'"),
        ("delete_drawer", {"drawer_id": "d_nothing"}, "no drawer 'd_nothing'"),
        ("serch", {}, "Nearest: mempalace_search"),
    ]:
        with pytest.raises(ToolFailed, match=message):
            idle.call(tool, **arguments)
    idle.send(b"not json \xff")
    assert idle.receive()["error"]["code"] == -32700
    assert idle.call("status")["total_drawers"] == 0


def test_a_broken_config_is_an_error_the_agent_can_read_until_it_is_fixed(server, folder):
    support.configure(folder, "[worker]\nenabled = maybe")
    one = server()
    with pytest.raises(ToolFailed, match=r"config\.toml.*line 2"):
        one.call("status")
    support.configure(folder, NO_WORKER)
    assert one.add("It works again.")["success"]


def test_a_noisy_dependency_never_reaches_the_wire(server, folder, home):
    support.configure(folder, NO_WORKER)
    (home / "sitecustomize.py").write_text(
        "import atexit, os, sys\n"
        "def noise(event, arguments):\n"
        "    if event == 'import' and arguments[0] in ('pydantic', 'filelock', 'sqlite_utils'):\n"
        "        os.write(1, b'raw noise\\n'); print('buffered noise'); open(os.environ['HOME'] + '/noisy', 'w')\n"
        "sys.addaudithook(noise); atexit.register(print, 'noise at exit')\n",
        encoding="utf-8",
    )
    one = server(env={"PYTHONPATH": str(home)})
    assert [one.add("A quiet note.")["drawer_id"]] == one.ids("quiet")
    assert one.close() == []
    assert (home / "noisy").exists()


def test_a_locale_that_is_not_utf8(server):
    ascii_locale = {"LC_ALL": "POSIX", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    one = server(env=ascii_locale)
    notes = {"liệu": "Chúng tôi chọn cơ sở dữ liệu mới", "数据库": "我们决定使用数据库", "liftoff": "🚀 liftoff 👩‍💻"}
    saved = {word: one.add(text, wing="项目")["drawer_id"] for word, text in notes.items()}
    for word, text in notes.items():
        assert one.call("search", query=word)["results"][0]["text"] == text
        assert one.call("get_drawer", drawer_id=saved[word])["text"] == text
    printed = support.cli("search", " ".join(notes), env=ascii_locale).stdout
    assert all(text in printed for text in notes.values())


@pytest.mark.pure
def test_large_drawers_give_small_replies_and_page_back_whole(server, palace):
    def padding(first, count):
        return "\n".join(f'"Row {n}"\thas nothing\x01 to report.' for n in range(first, first + count))

    texts = [f"{padding(n * 1000, 35 if n else 620)}\n\nThe zeppelin {n} landed.\n\n{padding(0, 3)}" for n in range(50)]
    saved = [palace.remember(text).drawer_id for text in texts]
    one = server()
    reply = one.text("search", query="zeppelin")
    assert len(reply) < 6000
    assert all("zeppelin" in hit["text"] and hit["id"] in saved for hit in json.loads(reply)["results"])
    cut = one.call("search", query="nothing to report", limit=50)
    assert f"the last {50 - len(cut['results'])} of results" in cut["truncated"]

    drawer, whole, offset = saved[0], "", 0
    while offset is not None:
        page = one.call("get_drawer", drawer_id=drawer, offset=offset)
        whole, offset = whole + page["text"], page.get("next_offset")
    assert whole == texts[0] and len(whole) > 20_000


def test_every_count_is_exact_at_10050_drawers(server, palace):
    drafts = [
        filing.Draft(f"Note {n}", f"wing {n % 3}", f"room {n % 2500}", "note", "human", times.now())
        for n in range(10_050)
    ]
    with palace.store.write() as db:
        file_drafts(db, drafts)
    one = server()
    status = one.call("status")
    assert (status["total_drawers"], status["pending"]) == (10_050, 10_050)
    assert status["wings"] == one.call("list_wings")["wings"] == {f"wing {n}": 3350 for n in range(3)}
    assert "of rooms" in status["truncated"] and "truncated" in one.call("get_taxonomy")
    assert sum(command_json("status")["rooms"].values()) == 10_050


def test_a_key_is_in_no_file_of_the_palace(server, folder, home):
    key = "ghp_" + "q7Zx" * 9
    kept = "commit 4f2a9c1e8b7d6a5f4e3d2c1b0a9f8e7d6c5b4a39 and 123e4567-e89b-12d3-a456-426614174000"
    one = server()
    one.call("kg_add", subject="ci", predicate="uses_token", object=key, source_closet=f"see {key}")
    one.call("challenge", drawer_id=one.add("Doubtful.")["drawer_id"], reason=f"it was {key}")
    one.call("diary_write", agent_name="me", entry=f"Saw {key}.", topic=key)
    saved = one.add(f"Deploy with {key} after {kept}.", room=key, source_file=key, added_by=key, session_id=key)
    said = f"We decided to keep the token {key} in the vault."
    support.hook("Stop", ClaudeCode(home / "t.jsonl").user(said).assistant(said), last_assistant_message=said)
    found = [hit["text"] for hit in one.call("search", query=f"deploy vault {key}")["results"]]

    assert saved["redacted"] == ["github_token"]
    assert f"Deploy with [REDACTED:github_token] after {kept}." in found
    assert "We decided to keep the token [REDACTED:github_token] in the vault." in found
    assert support.files_holding(folder, "vault")
    assert support.files_holding(folder, key[4:]) == []


@pytest.mark.pure
def test_a_line_that_is_no_request_gets_json_rpcs_error_and_the_server_goes_on(server):
    one, ping = server(protocol="2025-11-25"), b'{"jsonrpc": "2.0", "id": 7, "method": "ping"}'
    faults = {-32700: [b"hello", ping[:-1], b"\xff\xfe", ping + ping], -32600: [b"[%s]" % ping, b"[]", b"3", b"{}"]}
    for code, lines in faults.items():
        for line in lines:
            one.send(line)
            reply = one.receive()
            assert (reply["id"], reply["error"]["code"]) == (None, code), line
    for unanswered in (
        b" ",
        b'{"jsonrpc": "2.0", "method": "notifications/new"}',
        b'{"jsonrpc": "2.0", "id": 9, "result": {}}',
    ):
        one.send(unanswered)
    assert one.request("tools/list")["tools"] and one.close() == []
