"""Make a git repository of a package's releases, one commit each: python eval/releases.py FOLDER NAME VERSION...

It gives eval/staleness.py a real history where no clone is at hand. pip fetches the wheels, and nothing in them is run.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from common import git


def build(folder: Path, name: str, versions: list[str]) -> None:
    if folder.exists():
        raise SystemExit(f"{folder} exists already. Name a new folder.")
    folder.mkdir(parents=True)
    git(folder, "init")
    for version in versions:
        for old in (path for path in folder.iterdir() if path.name != ".git"):
            shutil.rmtree(old) if old.is_dir() else old.unlink()
        with tempfile.TemporaryDirectory() as scratch:
            fetch = ["download", "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", scratch]
            if subprocess.run([sys.executable, "-m", "pip", *fetch, f"{name}=={version}"]).returncode:
                raise SystemExit(f"pip found no wheel of {name} {version}. Remove {folder}, and leave that one out.")
            with zipfile.ZipFile(next(Path(scratch).iterdir())) as wheel:
                wheel.extractall(folder, [member for member in wheel.namelist() if ".dist-info/" not in member])
        git(folder, "add", "--all")
        git(folder, "commit", "--allow-empty", "--message", f"{name} {version}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("name")
    parser.add_argument("versions", nargs="+", metavar="version")
    options = parser.parse_args()
    build(options.folder, options.name, options.versions)
