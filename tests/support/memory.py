"""Measuring and capping memory, on Linux."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from support.hosting import ROOT

PRELUDE = """
import sys
from support.hosting import run, start
start(sys.argv[1])
from support.pictures import photo
"""


def high_water():
    """The most memory that this process has held, in bytes."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def peak_of(code):
    """The peak memory of a fresh process that loads the host and runs some code."""
    if sys.platform != "linux":
        pytest.skip("peak memory is read from /proc")
    with tempfile.TemporaryDirectory() as base:
        script = f"{PRELUDE}{code}\nfrom support.memory import high_water\nprint(high_water())"
        done = subprocess.run(
            [sys.executable, "-c", script, base], cwd=ROOT / "tests", stdout=subprocess.PIPE, check=True
        )
    return int(done.stdout.split()[-1])


@contextmanager
def memory_cap(extra):
    """Allocations fail beyond `extra` bytes more than are held now."""
    if sys.platform != "linux":
        pytest.skip("only Linux enforces RLIMIT_DATA")
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + extra, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
