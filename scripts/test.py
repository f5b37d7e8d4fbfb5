"""Set up and run the tests. Other arguments go to pytest; --lint runs ruff and mypy instead."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from environment import ROOT, enter

TOOLS = ("pytest", "hypothesis", "py360convert", "playwright", "ruff", "mypy")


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


if __name__ == "__main__":
    enter(*TOOLS)
    sys.exit(lint() if sys.argv[1:] == ["--lint"] else module("pytest", *sys.argv[1:]))
