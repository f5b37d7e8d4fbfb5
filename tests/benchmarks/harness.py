"""Timing for scripts/bench.py.

A benchmark takes a size and returns its variants, baseline first. A variant sets up, and returns the work
to time and, optionally, a remark to make on that work's result. Sizes are small, usual and ten times usual.
"""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import torch

from escher.nodes.host.pictures import compute_device
from support.memory import high_water

BENCHMARKS, REPORTS = {}, {}
DEVICE = compute_device()


def benchmark(*sizes):
    return lambda function: BENCHMARKS.setdefault(function.__name__, (function, sizes))[0]


def report(function):
    """A report takes the command line's options and an empty folder, and prints or saves what it finds."""
    return REPORTS.setdefault(function.__name__, function)


class Share(NamedTuple):
    """Work that is only a part of what it stands for."""

    work: Callable
    share: float

    def __call__(self):
        return self.work()


def measure(name, size, variant):
    """The best time of up to five runs in ten seconds, the peak memory, and the remark."""
    with torch.inference_mode():
        work, *remark = BENCHMARKS[name][0](size)[variant]()
        times = []
        while len(times) < 5 and sum(times) < 10:
            result = None
            started = time.perf_counter()
            result = work()
            if DEVICE.type == "cuda":
                torch.cuda.synchronize()
            times.append(time.perf_counter() - started)
        memory = f"{high_water() / 1e9:5.2f} GB" if sys.platform == "linux" else ""
        if DEVICE.type == "cuda":
            memory += f" + {torch.cuda.max_memory_allocated() / 1e9:.2f} GB on the GPU"
        return min(times) / getattr(work, "share", 1), memory, remark[0](result) if remark else ""


def idle():
    pass


def video_size(height):
    return height, height * 16 // 9 // 2 * 2
