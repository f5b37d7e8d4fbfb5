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
from support.memory import high_water
from support.pictures import photo
"""


def high_water():
    """The most memory that this process has held, in bytes."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def growth_of(before, code):
    """In a fresh process with the host: the memory that is held after some set-up, and the peak while `code` runs."""
    if sys.platform != "linux":
        pytest.skip("peak memory is read from /proc")
    # Writing 5 to clear_refs resets the high-water mark.
    mark = "print(open('/proc/self/clear_refs', 'w', 1).write('5\\n') and high_water())"
    with tempfile.TemporaryDirectory() as base:
        script = "\n".join([PRELUDE, before, mark, code, "print('', high_water())"])
        done = subprocess.run(
            [sys.executable, "-c", script, base], cwd=ROOT / "tests", stdout=subprocess.PIPE, check=True
        )
    return [int(word) for word in done.stdout.split()[-2:]]


def peak_of(code):
    return growth_of("", code)[1]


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
