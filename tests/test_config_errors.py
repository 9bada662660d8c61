"""What a settings file that is not TOML is told."""

from pathlib import Path

import pytest

from mempalace_mcp import config
from mempalace_mcp.errors import ConfigError


@pytest.mark.pure
@pytest.mark.parametrize(("text", "line"), [("[backup]\nkeep = 3 days\n\n\n", "2"), ("[backup]\n\nkeep =", "3")])
def test_only_the_line_at_fault_is_named(text, line):
    with pytest.raises(ConfigError, match=rf"^\D*line {line}(?:, column \d+)?\D*$"):
        config.parse(text, Path("config.toml"))
