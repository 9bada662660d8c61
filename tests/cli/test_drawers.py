from tests.support import cli, cli_json


def test_add_search_show_and_status(home):
    chosen = ("--palace", home / "my palace")
    drawer = cli_json(*chosen, "add", "--room", "ops", stdin="Déploy with --force.\r\n".encode("utf-16"))["drawer_id"]
    assert f"{drawer}  project/ops" in cli(*chosen, "search", "--", "--force").stdout
    assert cli_json(*chosen, "show", drawer)["text"] == "Déploy with --force."
    assert "project: 1 (ops 1)" in cli(*chosen, "status").stdout
    assert not (home / ".mempalace-mcp").exists()


def test_stored_text_cannot_drive_the_terminal(palace):
    text = "[bold]beware[/bold] \x1b]0;owned\x07 \x9b2J\rgone"
    drawer = palace.remember(text).drawer_id
    for command in (["search", "beware"], ["show", drawer], ["show", drawer, "--json"], ["wake-up"]):
        shown = cli(*command).stdout
        assert "[bold]beware[/bold]" in shown and not set(shown) & set("\x1b\x07\x9b\r")
    assert cli_json("show", drawer)["text"] == text


def test_errors_are_one_line_on_stderr():
    for command, message in [
        (["add", "  "], "content is empty"),
        (["show", "d_nothing"], "no drawer"),
        (["search", "x", "--limit", "-3"], "limit must be"),
        (["--palace", "/dev/null/palace", "status"], "Cannot use /dev/null/palace"),
    ]:
        done = cli(*command, code=1)
        assert done.stdout == "" and message in done.stderr and done.stderr.count("\n") == 1
