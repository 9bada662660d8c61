"""The releases themselves, taken from git, to run beside today's code."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from huggingface_hub import constants

from mempalace_mcp import home
from mempalace_mcp.config import DEFAULT_MODEL
from mempalace_mcp.vectors.profiles import REVISIONS
from tests import support

COMMITS = {"1.0": "dc1a40f", "1.1": "134f89b"}


class Released:
    """`folder` holds the package, as an environment's site-packages would."""

    def __init__(self, folder, version):
        self.folder, commit = folder, COMMITS[version]
        packed = subprocess.run(["git", "archive", commit, "mempalace_mcp"], cwd=support.ROOT, capture_output=True)
        if packed.returncode:
            pytest.skip(f"this checkout's history does not reach release {version}, {commit}")
        with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
            archive.extractall(folder, filter="data")
        self.env = {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
        # It finds the model by the cache's `main`, which fetching a pinned revision does not write.
        cached = Path(constants.HF_HUB_CACHE, f"models--{DEFAULT_MODEL.replace('/', '--')}")
        if cached.is_dir() and not (cached / "refs/main").exists():
            (cached / "refs").mkdir(exist_ok=True)
            home.write_private(str(cached / "refs/main"), REVISIONS[DEFAULT_MODEL])

    def cli(self, *arguments, **options):
        return support.cli(*arguments, env=self.env, **options)

    def cli_json(self, *arguments, **options):
        return support.cli_json(*arguments, env=self.env, **options)

    def python(self, code):
        """Run a program against its library, and return what it prints."""
        done = subprocess.run([sys.executable, "-P", "-c", code], env=os.environ | self.env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()
