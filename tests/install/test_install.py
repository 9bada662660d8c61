import json
import select
import shutil
import socket
import subprocess
import tomllib

import pytest

from mempalace_mcp.config import Embedding, Settings, SettingsFile
from mempalace_mcp.install import setup
from mempalace_mcp.install.launch import Launch, is_our_hook
from mempalace_mcp.text.jsonc import Document
from tests import support
from tests.support import cli, cli_json
from tests.transcripts import DECISION, ClaudeCode

THEIR_HOOK = {"hooks": [{"type": "command", "command": "mempalace hook run --hook stop"}]}
THEIRS = {
    ".claude.json": json.dumps({"theme": "dark", "mcpServers": {"other": {"command": "x"}}}, indent=2),
    ".claude/settings.json": json.dumps(
        {"hooks": {"Stop": [THEIR_HOOK]}, "permissions": {"allow": ["Bash"]}}, indent=4
    ),
    ".codex/config.toml": '# my settings\nmodel = "best" # really\n\n[mcp_servers.other]\ncommand = "x"\n',
    ".codex/hooks.json": json.dumps({"hooks": {"Stop": [THEIR_HOOK]}}, indent=2) + "\n",
    ".gemini/settings.json": '{\r\n  // my theme\r\n  "theme": "dark" // really\r\n}\r\n',
}


@pytest.fixture
def settings(home):
    for name, text in THEIRS.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_bytes(text.encode())
    return lambda: {name: (home / name).read_bytes().decode() for name in THEIRS}


def test_install_keeps_what_is_there_is_idempotent_and_is_undone_by_uninstall(settings, home):
    assert "would write" in cli("install", "--dry-run").stdout and settings() == THEIRS
    report = cli("install").stdout
    assert "Hooks need review" in report and "saved and found again" in report
    backups = {path.read_bytes().decode() for path in home.rglob("*.mempalace-backup-*")}
    assert backups == set(THEIRS.values())

    now = settings()
    claude, gemini = json.loads(now[".claude/settings.json"]), Document(now[".gemini/settings.json"]).get(())
    codex = tomllib.loads(now[".codex/config.toml"])
    assert claude["hooks"]["Stop"][0] == json.loads(now[".codex/hooks.json"])["hooks"]["Stop"][0] == THEIR_HOOK
    assert {"Bash", "mcp__mempalace__mempalace_search", "mcp__mempalace__mempalace_add_drawer"} <= set(
        claude["permissions"]["allow"]
    )
    assert "delete_drawer" not in now[".claude/settings.json"]
    assert "alwaysLoad" not in now[".claude.json"]
    assert codex["mcp_optional_startup_grace_ms"] == 20_000 and codex["mcp_servers"]["mempalace"]["command"].startswith(
        "/"
    )
    assert (
        gemini["mcpServers"]["mempalace"]["trust"] and gemini["hooks"]["AfterAgent"][0]["hooks"][0]["timeout"] == 10_000
    )
    assert "# really" in now[".codex/config.toml"] and "// really" in now[".gemini/settings.json"]
    states = {check["name"]: check["state"] for check in cli_json("doctor")["checks"]}
    assert (states["claude-code"], states["codex"], states["gemini"]) == ("ok", "warning", "ok")

    assert [client["changes"] for client in cli_json("install")["clients"]] == [[], [], []]
    assert settings() == now
    cli("uninstall")
    assert {name: text.rstrip() for name, text in settings().items()} == {
        name: text.rstrip() for name, text in THEIRS.items()
    }
    assert not list((home / ".gemini/policies").iterdir())


@pytest.mark.parametrize(
    ("client", "name", "text", "message"),
    [
        ("claude-code", ".claude/settings.json", '{\n"a": 1,\n oops}', "line 3"),
        ("claude-code", ".claude/settings.json", '{"hooks": []}', "hooks is not an object"),
        ("codex", ".codex/config.toml", "a = 1\nb = = 2\n", "line 2"),
        ("gemini", ".gemini/settings.json", '{"mcpServers": {"mempalace": {"command": "theirs"}}}', "--replace"),
    ],
)
def test_a_file_that_it_cannot_safely_edit_is_refused(settings, home, client, name, text, message):
    (home / name).write_text(text, encoding="utf-8")
    before = settings()
    error = cli("install", client, code=1).stderr
    assert name in error and message in error and settings() == before


def test_the_installed_hook_runs_from_an_awkward_path_and_the_backfill_is_offered(home):
    palace = ("--palace", home / "it's $(my) palace")
    (home / "dotfiles").mkdir()
    ClaudeCode(home / ".claude/projects/p/old.jsonl").user(DECISION)
    (home / ".claude/settings.json").symlink_to(home / "dotfiles/claude.json")
    assert "To file past conversations" in cli(*palace, "install", "claude").stdout
    assert "Filed 1 extracted" in cli(*palace, "install", "claude", "--backfill").stdout

    line = json.loads((home / "dotfiles/claude.json").read_bytes())["hooks"]["SessionStart"][0]["hooks"][0]["command"]
    event = '{"hook_event_name": "SessionStart"}'
    assert DECISION in subprocess.run(["sh", "-c", line], input=event, capture_output=True, text=True).stdout
    assert subprocess.run(["sh", "-c", "/gone" + line], capture_output=True).returncode == 1
    assert "uses another palace" in cli("doctor").stdout

    wired = home / ".claude.json"
    wired.write_bytes(wired.read_bytes().replace(b'"command": "', b'"command": "/gone'))
    assert "which is not there. Run: mempalace install claude-code" in cli(*palace, "doctor", code=1).stdout


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
def test_windows_lines_quote_their_paths_and_are_known_as_ours(client):
    line = Launch(r"C:\Users\Some One\palace").hook_line(client, windows=True)
    assert is_our_hook({"command": line})
    assert r"'C:\Users\Some One\palace'" in line and "||" not in line


def stop_hooks(path):
    return [hook["command"] for group in json.loads(path.read_bytes())["hooks"]["Stop"] for hook in group["hooks"]]


@pytest.mark.pure
def test_other_programs_hooks_stay_wired_even_under_our_scripts_name(home):
    fork, clone = home / "the fork/mempal_save_hook.py", home / "our clone/mempal_save_hook.py"
    fork.parent.mkdir()
    clone.parent.mkdir()
    fork.write_text("print('{}')\n", encoding="utf-8")
    shutil.copy(support.ROOT / "hooks/mempal_save_hook.py", clone)
    theirs = [
        f'python3 "{fork}"',
        f"python3 '{fork}' --client claude-code",
        "python3 ~/the\\ fork/mempal_save_hook.py",
        "python3 /gone/hooks/mempal_save_hook.py",
        "python3 $CLAUDE_PROJECT_DIR/hooks/mempal_save_hook.py",
        r"python C:\mempalace\hooks\mempal_save_hook.py",
        "~no\0body/mempal_save_hook.py",
        "/src/mempalace/bin/notify hook --client claude-code",
        "/src/mempalace/bin/lint-hook --client claude-code",
    ]
    ours = [
        f"'{clone}'",
        'python3 "$HOME/our clone/mempal_save_hook.py" --palace /p',
        "~/our\\ clone/mempal_save_hook.py",
        "/gone/hooks/mempal_save_hook.py --client claude-code || exit 1",
        "mempalace hook --client claude-code",
        "sh -c '/clone/scripts/mempalace --palace /p hook --client=claude-code'",
    ]
    path = home / ".claude/settings.json"
    path.parent.mkdir()
    groups = [{"hooks": [{"type": "command", "command": line}]} for line in theirs + ours]
    path.write_text(json.dumps({"hooks": {"Stop": groups}}), encoding="utf-8")
    cli("uninstall")
    assert stop_hooks(path) == theirs

    launch = Launch(str(home / "palace"))
    setup.install(setup.choose(["claude"])[0], launch, replace=False, dry_run=False)
    assert stop_hooks(path) == [*theirs, launch.hook_line("claude-code")]


def test_the_trial_takes_the_model_from_the_settings_and_reaches_nothing_else(folder, remote, model, monkeypatch):
    (folder / "model").mkdir(parents=True)
    (folder / "model/model.onnx").symlink_to(model.network)
    (folder / "model/tokenizer.json").symlink_to(model.tokenizer)
    given, save_and_search = [], setup._save_and_search

    async def watched(launch):
        given.append(SettingsFile(launch.palace)())
        return await save_and_search(launch)

    monkeypatch.setattr(setup, "_save_and_search", watched)
    with socket.create_server(("127.0.0.1", 0)) as service:
        url = f"http://127.0.0.1:{service.getsockname()[1]}"
        support.configure(
            folder,
            f'[embedding]\nmodel = "model"\n[sync]\nurl = {json.dumps(remote)}\ndebounce_seconds = 0\n'
            f'[index]\nurl = "{url}"\n[judge]\nenabled = true\nendpoint = "{url}"\ncooldown_seconds = 0\n'
            "[backup]\nevery_hours = 0.001",
        )
        assert setup.prove(str(folder)) == "A note was saved and found again in a scratch palace."
        assert not select.select([service], [], [], 0)[0]
    assert given == [Settings(embedding=Embedding(model=str(folder / "model")))]
    assert not subprocess.run(["git", "-C", remote, "for-each-ref"], capture_output=True, check=True).stdout
    assert sorted(path.name for path in folder.iterdir()) == ["config.toml", "model"]
