"""Every tool call is kept as the client stated it, and is judged from what is kept."""

import sqlite3
from contextlib import closing

import pytest

from mempalace_mcp.derive import calls, commands, failures
from mempalace_mcp.store import actions
from tests import support
from tests.capturing import stop
from tests.transcripts import CAPTURED, ClaudeCode, Codex, Copilot, Gemini, OpenCode
from tests.working import NO_MODULE

pytestmark = pytest.mark.pure
ERROR = "ModuleNotFoundError: No module named 'shop'"
PUSH = {"command": "git push"}


def stored(palace, columns, condition="kind IN ('command', 'failure', 'attempt', 'tool')"):
    with palace.store.read() as db:
        return [tuple(row) for row in db.execute(f"SELECT {columns} FROM actions WHERE {condition} ORDER BY at, n")]


def test_a_changed_rule_reaches_stored_calls_and_moves_no_clock(shop, palace, monkeypatch):
    shop.session().user("Run the tests.").fail("pytest", NO_MODULE).edit("a.py").run("./verify")
    shop.mine()
    clocks = stored(palace, "key, clock", "1")
    monkeypatch.setattr(commands, "checks", lambda text: [text] if text == "./verify" else [])
    after, pages = 0, 0
    with palace.store.write() as db:
        db.execute("UPDATE actions SET signature = NULL")
    while (after := actions.rederive(palace.store, after, 1)) is not None:
        pages += 1
    assert stored(palace, "kind, checks, signature IS NOT NULL") == [("failure", None, 1), ("command", "./verify", 0)]
    assert stored(palace, "key, clock", "1") == clocks and pages == len(clocks)


@pytest.mark.parametrize("kind", CAPTURED)
def test_each_clients_calls_are_kept_with_their_folder_and_status(shop, palace, home, kind):
    (shop.folder / "web").mkdir()
    talk = shop.session(kind, cwd=shop.folder / "web").user("Run the tests of the basket.").fail("pytest", NO_MODULE, 3)
    talk.run("make test | tail").refuse("rm -rf build && make lint").read("a.py", "the file's contents")
    talk.read("b.py", error="No such text.\nthe file's contents").read(home / "diary.txt").assistant("They fail.")
    mined = shop.mine()
    rows = [
        (kind, folder, status.replace("0", "ok"), *rest)
        for kind, folder, status, *rest in stored(palace, "kind, folder, status, piped, detail")
    ]
    assert rows == [
        ("failure", "web", "3", 0, f"E   {ERROR}"),
        ("command", "web", "ok", 1, None),
        ("attempt", "web", "refused", 0, None),
        ("tool", "web", "ok", 0, None),
        ("tool", "web", "error", 0, "No such text."),
        ("tool", "web", "ok", 0, None),
    ]
    assert [text.partition(" ")[2] for (text,) in stored(palace, "text", "kind = 'tool'")] == [
        "web/a.py",
        "web/b.py",
        "",
    ]
    assert stored(palace, "checks", "checks IS NOT NULL") == [("pytest",), ("make test",)]
    assert not support.files_holding(palace.path, "file's contents") and not support.files_holding(palace.path, "diary")
    assert (mined.actions, shop.mine().run) == (3, None)


def test_an_error_stays_dismissed_when_its_signature_changes(shop, palace, monkeypatch):
    shop.session().user("Run the tests.").fail("pytest", NO_MODULE).fail("pytest -q", NO_MODULE)
    shop.mine()
    palace.unasked.dismiss(f"p_{stored(palace, 'signature')[0][0]}")
    monkeypatch.setattr(failures, "signature", lambda line: "0123456789abcdef")
    actions.rederive(palace.store, 0, 100)
    with palace.store.read() as db:
        found = db.execute("SELECT value FROM events WHERE other = 'p_0123456789abcdef'").fetchall()
    assert [row[0] for row in found] == ["dismissed"]


def test_a_failure_is_not_resolved_by_a_run_whose_outcome_is_unknown(shop, palace):
    talk = shop.session().user("Run the tests.").fail("pytest", NO_MODULE).run("pytest | tail -0")
    shop.mine()
    assert [one.resolved for one in palace.work.session(talk.session).failures] == [False]


def test_a_blocked_call_is_a_failure_with_its_reason_and_a_cancelled_one_is_not(shop, palace):
    talk = shop.session().user("Wait for the checks.")
    for seconds in (30, 45):
        error = f"<tool_use_error>Blocked: sleep {seconds} followed by: ls {seconds}x. Use Monitor.</tool_use_error>"
        talk.call("Bash", {"command": f"sleep {seconds}; ls"}, error, is_error=True)
    talk.call(
        "Read", {"file_path": "a.py"}, "<tool_use_error>Sibling tool call errored</tool_use_error>", is_error=True
    )
    shop.mine()
    first, second, third = stored(palace, "kind, status, outcome, signature")
    assert first == second and first[:3] == ("failure", "blocked", "failed") and first[3]
    assert third == ("tool", "not run", "unknown", None)


@pytest.mark.parametrize(
    ("kind", "turn_back"),
    [
        (ClaudeCode, lambda talk, why: talk.call("Bash", PUSH, f"PreToolUse:Bash hook error: {why}", True)),
        (ClaudeCode, lambda talk, why: talk.call("Edit", {"file_path": "a.py"}, why, True)),
        (Codex, lambda talk, why: talk.call("shell", PUSH, f"Command blocked by PreToolUse hook: {why}")),
        (Gemini, lambda talk, why: talk.call("run_shell_command", PUSH, f"Tool execution blocked: {why}", "error")),
        (Copilot, lambda talk, why: talk._failed("bash", PUSH, f"Denied by preToolUse hook: {why}")),
        (OpenCode, lambda talk, why: talk.call("bash", PUSH, why, "error")),
    ],
)
def test_a_call_that_the_users_rule_turned_back_is_blocked_and_no_failure(shop, palace, kind, turn_back):
    for verb in ("held", "blocked") * 2:
        talk = shop.session(kind).user("Push the branch.")
        turn_back(talk, f'mempalace {verb} this call. The rule is:\n"Error: never push before the lint has run."')
    talk.run("echo a", "mempalace held this call")
    shop.mine()
    *turned, shown = stored(palace, "status, outcome, signature")
    assert turned == [("blocked", "unknown", None)] * 4 and shown[1] == "passed"
    assert not palace.work.pitfalls() and not palace.work.session(talk.session).failures


def test_no_command_is_read_under_the_write_lock(shop, palace, machine, home, monkeypatch):
    judge, locked, copy = calls.judge, [], machine("copy")

    def watched(kind, *fields):
        for one in (palace, copy) if kind in calls.KINDS else ():
            with closing(sqlite3.connect(f"{one.path}/palace.db", timeout=0)) as db:
                try:
                    db.execute("BEGIN IMMEDIATE")
                    locked.append(False)
                except sqlite3.OperationalError:
                    locked.append(True)
        return judge(kind, *fields)

    copy.status()
    monkeypatch.setattr(calls, "judge", watched)
    shop.session().user("Run the tests.").fail("mvn " + "-Da=b " * 1000 + "test", NO_MODULE)
    shop.mine()
    actions.rederive(palace.store, 0, 100)
    palace.transfer.export(home / "all.jsonl")
    copy.transfer.load(home / "all.jsonl")
    assert locked == [False] * 6


def test_a_tool_keeps_only_what_it_was_aimed_at(shop, palace):
    secret = "ghp_" + "a1B2c3D4e5" * 4
    talk = shop.session().user("Look into the refunds.").call("Grep", {"pattern": secret, "path": "src"})
    talk.call("WebFetch", {"url": "https://example.com/a?signed=abc", "prompt": "Sum it up"})
    talk.call("mcp__mempalace__mempalace_search", {"query": "q", "path": "a.py"}, "Bad query q", is_error=True)
    talk.subagent().call("Task", {"prompt": "Do it"}).refuse("make")
    stop(palace, talk)
    grep, *others = stored(palace, "text, detail")
    assert grep[0].startswith("Grep [REDACTED") and grep[0].endswith(" src")
    assert [one for one, _ in others] == [
        "WebFetch https://example.com/a",
        "mcp__mempalace__mempalace_search",
        "Task",
        "make",
    ]
    assert not any(detail for _, detail in others) and len(palace.work.sessions().sessions) <= 1


def test_a_command_whose_paths_were_shortened_starts_at_the_top(shop, palace):
    (shop.folder / "web").mkdir()
    shop.session(cwd=shop.folder / "web").user("Build.").run(f"cd {shop.folder} && make").run("cd .. && make")
    shop.mine()
    assert stored(palace, "folder, text") == [(".", "make"), ("web", "cd .. && make")]


def test_a_call_in_a_project_whose_capture_is_off_is_left_out(shop, palace, folder, home):
    other = home / "clients" / "acme"
    support.repository(other)
    support.configure(folder, f'[worker]\nenabled = false\n[capture.projects]\n"{home / "clients"}" = "off"')
    talk = shop.session().user("Compare them.").read(other / "a.py", error="Too long.").read("a.py")
    stop(palace, talk.call("Grep", {"pattern": "discount", "path": str(other)}).call("Glob", {"pattern": f"{other}/*"}))
    assert stored(palace, "text") == [("Read a.py",)]


def test_a_background_command_is_completed_when_its_end_is_reported(shop, palace):
    talk = (
        shop.session().user("Run them all.").call("Bash", {"command": "make test"}, details={"backgroundTaskId": "b"})
    )
    stop(palace, talk)
    assert stored(palace, "kind, status, checks") == [("attempt", "running", None)]
    ending = "<task-id>b</task-id><status>completed</status><summary>Background command done (exit code 0)</summary>"
    stop(palace, talk.user(f"<task-notification>{ending}</task-notification>"))
    assert stored(palace, "kind, status, checks") == [("command", "0", "make test")]


def test_reading_again_fills_in_what_an_earlier_release_did_not_keep(shop, palace):
    talk = shop.session().user("Look.").run("pytest | tail", NO_MODULE).user("Build it.").fail("make", "No rule", 2)
    talk.rewind().user("Leave it.")
    shop.mine()
    columns = "n, key, run, withdrawn, kind, text, detail, signature, folder, status, piped"
    whole = stored(palace, columns)
    with palace.store.write() as db:
        db.execute("UPDATE actions SET folder = NULL, status = NULL, piped = 0")
    assert shop.mine().actions == 0 and stored(palace, columns) == whole and [row[3] for row in whole] == [0, 2]
    clocks = stored(palace, "clock")
    shop.mine()
    assert stored(palace, "clock") == clocks


@pytest.mark.parametrize("setting", ["actions = false", 'mode = "off"'])
def test_calls_that_an_earlier_release_passed_over_unmarked_stay_out(shop, palace, folder, setting):
    support.configure(folder, f"[worker]\nenabled = false\n[capture]\n{setting}")
    stop(palace, talk := shop.session().user("Look at the salaries.").run("ls"))
    # Written after the capture, so that nothing marks them.
    talk.read("salaries.csv").refuse("cat salaries.csv")
    if "off" in setting:
        talk.subagent().read("salaries.csv")
    support.configure(folder, "[worker]\nenabled = false")
    talk.user("Now tidy the ledger module.").read("ledger.py")
    shop.mine()
    assert stored(palace, "text") == [("Read ledger.py",)]


def test_a_purged_session_leaves_no_call_and_gains_none(shop, palace):
    talk = shop.session().user("Look at the salaries.").read("salaries.csv").refuse("cat salaries.csv").assistant("No.")
    shop.mine()
    palace.upkeep.purge(session=talk.session)
    talk.subagent().read("salaries.csv")
    shop.mine()
    assert stored(palace, "text") == [] and not support.files_holding(palace.path, "salaries")


def test_an_export_carries_every_kind_of_call(shop, palace, machine, home):
    talk = shop.session().user("Run the tests of the basket.").fail("pytest " + "tests/a.py " * 400, NO_MODULE, -1)
    talk.run("make test | tail", NO_MODULE).run("pytest | tail", "2 passed in 1s")
    talk.refuse("make lint").read("a.py", error="No such file.")
    shop.mine()
    palace.transfer.export(home / "all.jsonl")
    (copy := machine("copy")).transfer.load(home / "all.jsonl")
    columns = "key, kind, text, detail, folder, status, piped, summary, outcome, checks, signature"
    assert stored(copy, columns) == stored(palace, columns) and len(stored(copy, columns)) == 5
