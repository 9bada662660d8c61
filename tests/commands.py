"""The command line, run in the test's own process. `support.cli` starts a real one, which costs far more."""

import io
import json
import subprocess
from contextlib import redirect_stderr, redirect_stdout

import pytest

from mempalace_mcp.cli.app import run


def command(*arguments, code=0):
    out, errors = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(errors), pytest.raises(SystemExit) as ended:
        run(list(map(str, arguments)))
    printed = [stream.buffer.getvalue().decode() for stream in (out, errors)]
    assert ended.value.code == code, printed
    return subprocess.CompletedProcess(arguments, code, *printed)


def command_json(*arguments, code=0):
    return json.loads(command(*arguments, "--json", code=code).stdout)
