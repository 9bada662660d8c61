import stat

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.errors import ConfigError
from tests.support import configure


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[worker]\n\nenabled = = 1", "line 3"),
        ("# note\n[worker]\nenabld = true", "line 3: .*did you mean 'enabled'"),
        ('[briefing]\nenabled = true\n[worker]\nenabled = "no"', "line 4: worker.enabled must be true or false"),
        ('[capture]\nmode = "some"', 'line 2: .*"all", "extracted", "off"'),
        ('\n[embeding]\nmodel = "x"', "line 2: .*did you mean 'embedding'"),
        ('[capture.projects]\nshop = "no"', "line 1: capture.projects must be a table whose"),
        ('[embedding]\nendpoint = "file:///x"', "line 2: .*http://"),
    ],
)
def test_a_broken_config_names_its_line(folder, text, expected):
    configure(folder, text)
    with pytest.raises(ConfigError, match=expected):
        Palace()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_config_as_windows_saves_it(folder, encoding):
    folder.mkdir()
    (folder / "config.toml").write_bytes('[capture.projects]\r\n"café" = "off"\r\n'.encode(encoding))
    assert Palace().settings().capture.projects == {"café": "off"}


def test_the_folder_is_the_argument_then_the_variable_then_the_default(home, folder, monkeypatch):
    assert Palace().path == str(folder)
    monkeypatch.setenv("MEMPALACE_MCP_HOME", str(home / "from-env"))
    assert Palace().path == str(home / "from-env")
    assert Palace(home / "given").path == str(home / "given")


def test_the_palace_is_private(served, folder):
    served.remember("A note")
    served.recall("note")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert [path.name for path in folder.iterdir() if path.stat().st_mode & 0o077] == []


def test_another_programs_folder_is_refused_untouched(home, monkeypatch):
    (home / "old").mkdir()
    (home / "old" / "chroma.sqlite3").touch()
    monkeypatch.setenv("MEMPALACE_PALACE_PATH", str(home / "theirs"))
    for foreign in (".mempalace", ".mempalace/palace", "old", "theirs"):
        with pytest.raises(ConfigError, match="another MemPalace"):
            Palace(home / foreign)
    assert sorted(path.name for path in home.rglob("*")) == ["chroma.sqlite3", "old", "project"]
