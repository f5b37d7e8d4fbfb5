"""Set up and run the tests. Other arguments go to pytest; --lint runs ruff and mypy instead."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from environment import ROOT, enter

TOOLS = ("pytest", "pytest-xdist", "hypothesis", "py360convert", "playwright", "ruff", "mypy")


def module(*arguments: str, folder: Path = ROOT) -> int:
    return subprocess.call([sys.executable, "-m", *arguments], cwd=folder)


def lint() -> int:
    # mypy needs the pack under a name that Python could import, whatever this folder is called.
    with tempfile.TemporaryDirectory() as folder:
        for name in ("nodes", "ops", "hyperbolic"):
            shutil.copytree(ROOT / name, Path(folder, "escher", name))
        shutil.copy(ROOT / "__init__.py", Path(folder, "escher"))
        shutil.copytree(ROOT / "scripts", Path(folder, "scripts"))
        settings = "--config-file", str(ROOT / "pyproject.toml"), "--cache-dir", str(ROOT / ".mypy_cache")
        typed = module("mypy", *settings, "escher", "scripts", folder=Path(folder))
    return module("ruff", "check", ".") | module("ruff", "format", "--check", ".") | typed


def test(arguments: list[str]) -> int:
    # Most tests are too small to share among threads, so two files run side by side.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 2) // 2)))
    return module("pytest", "--numprocesses=2", "--dist=loadfile", *arguments)


if __name__ == "__main__":
    enter(*TOOLS)
    sys.exit(lint() if sys.argv[1:] == ["--lint"] else test(sys.argv[1:]))
