"""When the braid's operators fall, and which steps `fast` spacing keeps.

A level is a flow model's sigma: 1 is pure noise and 0 is clean. `levels` lists a run's n + 1 of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

REFERENCE_STEPS = 128  # the paper's; fast spacing keeps a subset of these
WARM_UP_SHARE = 22 / 45  # of the steps that are not switches, as in 48 fast steps


class Operator(NamedTuple):
    name: str  # droste, twist or untwist
    key: int  # names its fresh noise, whatever the number of steps


@dataclass(frozen=True)
class Schedule:
    """Levels of the warm-up's start, T, T† and the last T (Table 3). A level of 0 is off."""

    warm_up: float = 0.95
    first_twist: float = 0.87
    untwist: float = 0.83
    last_twist: float = 0.5
    spacing: str = "fast"
    time_travel: float = 0.0
    warm_up_limit: int = 0  # the most warm-up operators; 0 puts one on every step

    def __post_init__(self) -> None:
        named = [(name, getattr(self, name)) for name in ("warm_up", "first_twist", "untwist", "last_twist")]
        for (early, high), (late, low) in pairwise(pair for pair in named if pair[1]):
            if low >= high:
                raise ValueError(f"{late} ({low:g}) must be below {early} ({high:g}): noise falls as sampling goes on.")
        if self.untwist and not (self.first_twist and self.last_twist):
            raise ValueError(
                "untwist needs a twist before and after it. Set first_twist and last_twist, or untwist to 0."
            )
        if self.first_twist and self.last_twist and not self.untwist:
            raise ValueError(
                "With untwist at 0 the picture would be twisted twice. Set first_twist or last_twist to 0."
            )
        if self.warm_up and not self.final_twist:
            raise ValueError("warm_up lasts until the first twist, and there is none. Set a twist, or warm_up to 0.")

    @property
    def final_twist(self) -> float:
        return self.last_twist or self.first_twist

    def place(self, levels: Sequence[float]) -> dict[int, Operator]:
        """The operator of each step that has one. The run starts from an untwisted picture and ends twisted."""
        steps = len(levels) - 1
        if not self.final_twist or steps < 1:
            return {}
        if levels[-1] >= self.final_twist:
            raise ValueError(
                f"sigmas stop at noise level {levels[-1]:.2f}, before the last twist at {self.final_twist:g}. "
                "Split them below that level, and finish with a stock sampler."
            )

        def nearest(level: float) -> int:
            return int(np.abs(np.array(levels[:-1]) - level).argmin())

        # The model gets a step after the last twist, to heal its seams.
        last = min(nearest(self.final_twist), max(steps - 2, 0))
        placed = {last: Operator("twist", 2)}
        first = min(nearest(self.first_twist or self.last_twist), last)
        # With too few steps, or a start below them, the first twist and its inverse cancel.
        if self.untwist and first < (back := nearest(self.untwist)) < last:
            placed |= {first: Operator("twist", 0), back: Operator("untwist", 1)}
        warm = [step for step in range(first) if levels[step] <= self.warm_up][::-1]
        if 0 < self.warm_up_limit < len(warm):
            warm = [warm[i] for i in _spread(len(warm), self.warm_up_limit)]
        return placed | {step: Operator("droste", 3 + back) for back, step in enumerate(warm)}

    def thin(self, levels: Sequence[float], steps: int) -> list[int] | None:
        """Indices of the steps + 1 reference levels to keep, or None where the scheduler's own will do."""
        placed = self.place(levels)
        switches = sorted(step for step, operator in placed.items() if operator.name != "droste")
        if not switches:
            return None
        # Runs of plain steps lie between the switches; each switch keeps the level that it re-noises to.
        start = min(placed)
        ends = [*switches, len(levels) - 1]
        runs = [range(start), *(range(a + 1, b) for a, b in pairwise(ends))]
        warm = range(start, switches[0])
        runs = [run for run in runs if run]
        spare, plain = steps - len(switches), sum(map(len, runs))
        if not len(runs) + bool(warm) <= spare < plain + len(warm):
            return None
        warm_steps = min(len(warm), max(round(spare * WARM_UP_SHARE), spare - plain, 1), spare - len(runs))
        counts = [1] * len(runs)
        for _ in range(spare - warm_steps - len(runs)):
            counts[max(range(len(runs)), key=lambda i: len(runs[i]) / (counts[i] + 0.5))] += 1
        kept = [
            run[i]
            for run, count in zip([*runs, warm], [*counts, warm_steps], strict=True)
            for i in _spread(len(run), count)
        ]
        return sorted([*kept, *ends])


def _spread(length: int, count: int) -> list[int]:
    """`count` evenly spaced indices below `length`, from 0."""
    return [i * length // count for i in range(count)]
