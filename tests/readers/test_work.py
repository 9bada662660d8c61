import json

import pytest

from mempalace_mcp.derive import failures
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.agents import commands
from mempalace_mcp.readers.work import Command, Commit, Edit, Title, Todo, TodoChange, Todos, ToolUse
from tests.readers.steps import growing, of, read, whole
from tests.transcripts import FORMATS, ClaudeCode, Codex, Gemini

pytestmark = pytest.mark.pure
SHOP = "/srv/shop"


@pytest.mark.parametrize("kind", FORMATS)
def test_a_sessions_work_is_read_in_order(home, kind):
    talk = kind(home / "t.jsonl", cwd=SHOP, branch="refunds").user("Add refunds.").title("Refunds")
    talk.todos("Docs", done=["Model"], active=["API"]).edit("src/refunds.py").fail("pytest", "No module named shop")
    talk.run("make test", "3 passed").commit("Add refunds\n\nThey need a ledger.", "abc1234").assistant("Done.")
    _, title, todos, edit, failure, success, _, commit, _ = steps = read(talk)
    assert (title.text, edit.path) == ("Refunds", "/srv/shop/src/refunds.py")
    assert todos.items == (Todo("Model", done=True), Todo("API", active=True), Todo("Docs"))
    assert (failure.text, failure.failed, failure.output) == ("pytest", True, "No module named shop")
    assert (success.text, success.failed, success.output, success.folder) == ("make test", False, "", SHOP)
    assert (commit.sha, commit.subject, commit.branch) == ("abc1234", "Add refunds", "refunds")
    assert commit.message == "Add refunds\n\nThey need a ledger."
    assert {step.session for step in steps} == {"session-1"}
    state = whole(talk).cursor.state
    assert (state.branch, state.folders) == ("refunds", [SHOP])
    assert not [text for text in ("pytest", "ledger", "Docs") if text in whole(talk).cursor.dump()]
    assert [step.text for step in transcripts.read(talk.path).steps] == ["Add refunds.", "Done."]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_subagents_work_counts_for_its_parent_and_its_speech_does_not(home, kind):
    talk = kind(home / "chats/rollout-main.jsonl", cwd=SHOP).user("Add refunds.")
    helper = talk.subagent().todos("Mine").edit("a.py").assistant("I edited it.")
    kind(home / "chats/rollout-other.jsonl", "session-2").subagent("b2").edit("b.py")
    assert transcripts.subagent_files(talk.path) == [helper.path]
    [edit] = read(helper)
    assert (edit.path, edit.session, edit.delegated) == ("/srv/shop/a.py", "session-1", True)
    assert transcripts.subagent_files(home / "missing.jsonl") == []


def test_claude_code_says_how_each_call_ended(home):
    talk = ClaudeCode(home / "t.jsonl", cwd=SHOP).user("Go.")
    talk.call("Edit", {"file_path": "a.py"}, "<tool_use_error>String not found</tool_use_error>", is_error=True)
    talk.call("Bash", {"command": "rm -rf x"}, "The user doesn't want to proceed with this tool use.", is_error=True)
    talk.call("Bash", {"command": "sleep 99"}, "Exit code 137\n[Request interrupted by user]", is_error=True)
    talk.call("Bash", {"command": "make e2e"}, "Running.", details={"backgroundTaskId": "b1"})
    talk.call("Bash", {"command": "ls"}, "<tool_use_error>Sibling tool call errored</tool_use_error>", is_error=True)
    talk.call("Bash", {"command": "make slow"}, "Command timed out after 2m", is_error=True)
    talk.record("assistant", message={"content": [{"type": "tool_use", "name": "Bash", "input": {"command": "cut"}}]})
    assert [one.status for one in read(talk)[1:]] == [
        "error",
        "refused",
        "interrupted",
        "running",
        "not run",
        "timed out",
        None,
    ]
    ending = "<task-id>b1</task-id><status>failed</status><summary>Background command failed with exit code 2</summary>"
    talk.user(f"<task-notification>{ending}</task-notification>")
    assert [one.status for one in of(Command, talk) if one.text == "make e2e"] == ["2"]


def test_claude_codes_command_starts_where_the_last_one_left_the_shell(home):
    talk = ClaudeCode(home / "t.jsonl", cwd=SHOP).user("Go.")
    talk.cwd = f"{SHOP}/api"  # Its call is written only after it has run.
    assert [one.folder for one in whole(talk.run("cd api && make").run("make")).work] == [SHOP, f"{SHOP}/api"]


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ("aborted by user after 3.1s", "interrupted"),
        ("Exit code: -1\nOutput:\nexec command rejected by user", "refused"),
        ("Process running with session ID 4\nOutput:\n", "running"),
        ("failed to parse function arguments: missing field", "not run"),
        ('exec_command failed for `x`: CreateProcess { message: "Rejected(blocked by policy)" }', "blocked"),
        ("exec_command failed for `x`: Sandbox(Denied { output: ExecToolCallOutput { exit_code: 128, stdout", "128"),
    ],
)
def test_codex_says_how_a_command_ended(home, result, status):
    talk = Codex(home / "t.jsonl", cwd=SHOP).call("exec_command", {"cmd": "make", "workdir": "api"}, result)
    assert [(one.text, one.folder, one.status) for one in read(talk)] == [("make", f"{SHOP}/api", status)]


def test_what_codexs_sandbox_denied_keeps_its_error(home):
    denied = r'SandboxDenied { message: "mkdir: \"a\": not permitted\n", output: ExecToolCallOutput { exit_code: 1, '
    talk = Codex(home / "t.jsonl", cwd=SHOP).call("exec_command", {"cmd": "make"}, f"exec_command failed: {denied}")
    assert [(one.status, one.output) for one in read(talk)] == [("1", 'mkdir: "a": not permitted')]


def test_claude_codes_tasks_titles_folders_and_reported_commits(home):
    talk = ClaudeCode(home / "t.jsonl", cwd=SHOP).user("Go.")
    talk.call("TaskCreate", {"subject": "Migrate"}, "Task #1 created successfully")
    talk.call("TaskUpdate", {"taskId": "1", "status": "completed"})
    talk.write({"type": "custom-title", "customTitle": "Mine", "sessionId": talk.session})
    talk.write({"type": "summary", "summary": "Another session's", "leafUuid": "elsewhere"})
    talk.cwd = "/srv/shop/api"
    reported = {"gitOperation": {"commit": {"sha": "abc1234", "branch": "fix"}}}
    talk.call("Bash", {"command": "git commit -qm 'Fix it'"}, details=reported)
    changes = [(one.id, one.text, one.status) for one in of(TodoChange, talk)]
    assert changes == [("1", "Migrate", "pending"), ("1", None, "completed")]
    assert [(one.text, one.chosen) for one in of(Title, talk)] == [("Mine", True)]
    assert [(one.sha, one.subject, one.branch) for one in of(Commit, talk)] == [("abc1234", "Fix it", "fix")]
    assert whole(talk).cursor.state.folders == [SHOP, "/srv/shop/api"]


def test_older_codex_calls_are_joined_to_their_results(home):
    talk = Codex(home / "t.jsonl", cwd=SHOP).user("Go.")
    patch = "*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n@@\n-x\n+y\n*** End Patch"
    talk.call("apply_patch", {"input": patch}, "Success. Updated the following files:")
    talk.call("apply_patch", {"input": patch.replace("a.py", "no.py")}, "apply_patch verification failed")
    talk.call("exec_command", {"cmd": "make", "workdir": "api"}, "Process running with session ID 4\nOutput:\none\n")
    talk.call("write_stdin", {"session_id": 4}, "Process exited with code 2\nOutput:\ntwo")
    talk.call("shell", {"command": ["bash", "-lc", "ls"]}, json.dumps({"output": "a", "metadata": {"exit_code": 0}}))
    assert [one.path for one in of(Edit, talk)] == ["/srv/shop/a.py", "/srv/shop/b.py"]
    ran = [(one.text, one.folder, one.failed, one.output) for one in of(Command, talk)]
    assert ran == [("make", "/srv/shop/api", True, "one\ntwo"), ("ls", SHOP, False, "")]


@pytest.mark.parametrize("code", [2.0, "2"])
def test_an_exit_code_is_read_after_a_tool_has_rewritten_the_file(home, code):
    assert [one.failed for one in of(Command, Codex(home / "t.jsonl").run("make", "No rule", code))] == [True]


def test_codex_keeps_a_threads_name_in_its_index_and_may_plan_from_a_script(home):
    talk = Codex(home / ".codex/sessions/2026/03/02/rollout-1.jsonl").user("Go.")
    script = 'await tools.update_plan({plan: [{step: "Test it", status: "pending"}]})'
    talk.record("response_item", type="custom_tool_call", call_id="c", name="exec", input=script)
    names = [{"id": "session-1", "thread_name": name} for name in ("Old", "New")] + [{"id": "2", "thread_name": "No"}]
    (home / ".codex/session_index.jsonl").write_text("\n".join(map(json.dumps, names)), encoding="utf-8")
    assert [one.text for one in of(Title, talk)] == ["New"]
    assert [one.items for one in of(Todos, talk)] == [(Todo("Test it"),)]


def test_gemini_does_not_take_a_commands_own_words_for_its_ending(home):
    talk = Gemini(home / "t.jsonl").run("cat log", "Exit Code: 3\nwas in the log").run("make", "Error: no rule", 2)
    talk.call("run_shell_command", {"command": "sleep 9"}, "Command was cancelled by user.\nOutput: (empty)")
    ran = [(one.status, one.output) for one in of(Command, talk)]
    assert ran == [("ok", ""), ("2", "Error: no rule"), ("interrupted", "")]


@pytest.mark.parametrize(
    ("line", "output", "expected"),
    [
        ("git commit -am 'One' -m Two", "[main (root-commit) abc1234] One", [("abc1234", "One\n\nTwo", SHOP)]),
        ("cd api && git commit -F - <<'E'\nIt's $5\nE", "[x abc1234] It's $5", [("abc1234", "It's $5", f"{SHOP}/api")]),
        ("git -C /tmp/x commit -q --message=Quiet", "", [("", "Quiet", "/tmp/x")]),
        ("bash -lc 'git commit -m In'", "[detached HEAD abc1234] In", [("abc1234", "In", SHOP)]),
        ('cd $D; git commit -m "$M"', "[main abc1234] Real", [("abc1234", "", None)]),
        ("git cherry-pick 9999999", "[main abc1234] Picked", [("abc1234", "", SHOP)]),
        ("git commit -m No || true", "nothing to commit, working tree clean", []),
        ("git commit --dry-run -m No", "", []),
        ("echo 'git commit -m No'; git log", "[main abc1234] No", []),
        ("cat > x.sh <<E\ngit commit -m No\nE", "", []),
    ],
)
def test_commits_are_told_from_a_shell_line(line, output, expected):
    steps = commands.steps(line, SHOP, "0", output)
    assert [(one.sha, one.message, one.folder) for one in steps if isinstance(one, Commit)] == expected


def test_a_commit_counts_though_a_later_part_of_its_line_fails():
    _, commit = commands.steps("git commit -m One && git push", SHOP, "1", "[main abc1234] One\nfatal: no remote")
    assert commit.sha == "abc1234"


def test_a_patch_given_to_the_shell_is_an_edit_and_its_text_is_not_kept():
    line = "cd api && apply_patch <<'E'\n*** Begin Patch\n*** Add File: a.py\n+x\n*** End Patch\nE"
    assert list(commands.steps(line, SHOP, "0", "")) == [Edit("/srv/shop/api/a.py")]
    assert list(commands.steps(line, SHOP, "1", "")) == [ToolUse("apply_patch", SHOP, "1")]


def test_a_long_command_and_its_output_are_bounded():
    output = "first\n" + "noise\n" * 100_000 + "last"
    [command] = commands.steps("git commit -m " + "x" * 200_000, SHOP, "1", output)
    assert len(command.text) == commands.MAX_TEXT and len(command.output) < 2 * failures.OUTPUT_END + 10
    assert command.output.startswith("first\n") and command.output.endswith("\nlast")


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
def test_the_real_clients_command_is_read_once_however_the_file_grows(shared, home, client):
    path = shared / "clients/fixtures" / client / "transcript.jsonl"
    [command] = [step for step in whole(path).work if isinstance(step, Command)]
    assert command.text.startswith("grep") and not command.failed
    assert {step.key for step in growing(path, home / "t.jsonl") if isinstance(step, Command)} == {command.key}
