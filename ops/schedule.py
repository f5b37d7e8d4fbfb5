"""When the braid's operators fall, and which steps `fast` spacing keeps.

A level is a flow model's sigma: 1 is pure noise and 0 is clean. `levels` lists a run's n + 1 of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

REFERENCE_STEPS = 128  # the paper's; fast spacing keeps a subset of these
WARM_UP_SHARE = 22 / 45  # of the steps that are not switches, as in 48 fast steps
FEWEST_FAST_STEPS = 7
DRAFT_PLAIN_STEPS = 7  # a run has this many steps without a warp before its warm-up grows
PROJECTIONS = (0.42, 0.3, 0.2)  # their levels after a last twist at 0.5 or above
HEALING = 0.2  # the level of a step that is added to heal a seam
KEEPING = 0.32  # a last step from no higher than this keeps what was projected
LATEST_GROWTH = 0.7  # below this level, a picture that was begun at half the side would stay soft
RECIPE = ("warm_up", "first_twist", "untwist", "last_twist", "warm_up_limit")


class Operator(NamedTuple):
    name: str  # droste, twist, untwist or project
    key: int = 0  # names its fresh noise, whatever the number of steps
    coarse: bool = False  # its result has half the side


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
    exact: str = "auto"
    levels: str = "auto"
    coarse_start: bool = False
    start: str = "untwisted"

    def __post_init__(self) -> None:
        named = [(name, getattr(self, name)) for name in RECIPE[:4]]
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
        if self.warm_up and not (self.first_twist or self.last_twist):
            raise ValueError("warm_up lasts until the first twist, and there is none. Set a twist, or warm_up to 0.")

    def under(self, recipe: "Schedule", start: str) -> "Schedule":
        """These settings for a geometry whose own are `recipe`, and a picture that starts twisted or untwisted."""
        untouched = self.levels == "auto" and all(getattr(self, name) == getattr(Schedule, name) for name in RECIPE)
        own = {name: getattr(recipe, name) for name in RECIPE if untouched}
        return replace(self, **own, exact="off" if recipe.exact == "off" else self.exact, start=start)

    def below(self, top: float) -> "Schedule":
        """For a model whose noise ends at level `top`: the free phase keeps its share of the way to the first twist."""
        first = self.first_twist or self.last_twist
        if not first < top <= self.warm_up:
            return self
        return replace(self, warm_up=first + (self.warm_up - first) * (top - first) / (1 - first))

    @property
    def final_twist(self) -> float:
        """The level of the run's last twist, or 0 if it has none."""
        return 0 if self.start == "twisted" else self.last_twist or self.first_twist

    @property
    def warps(self) -> bool:
        """Whether the run ends in the geometry at all."""
        return bool(self.final_twist) or self.start == "twisted"

    @property
    def projects(self) -> bool:
        return self.warps and (self.exact == "on" or (self.exact == "auto" and self.spacing != "scheduler"))

    def place(self, levels: Sequence[float], travel: Sequence[float] = ()) -> dict[int, Operator]:
        """The operator of each step that has one. Steps of time travel, along `travel`, are numbered on."""
        growth = self.growth(levels)
        placed = {step: each._replace(coarse=step < growth) for step, each in self._switches(levels).items()}
        if not self.projects:
            return placed
        steps, done = len(levels) - 1, max(placed, default=-1)
        # The model gets a step after each pass's last projection. What time travel repaints is projected then.
        first = {step: levels[step] for step in range(done + 1, steps - (levels[-1] == 0))}
        second = {steps + step: level for step, level in enumerate(travel[:-2])}
        for level in PROJECTIONS:
            level *= min(1, (self.final_twist or 1) / Schedule.last_twist)
            free = second if second and travel[0] >= level else first or second
            if free and level > levels[-1]:
                placed[min(free, key=lambda step: abs(free[step] - level))] = Operator("project")
        return placed

    def growth(self, levels: Sequence[float]) -> int:
        """The first step at full size: the first twist's, or if that is late, the last early warm-up's."""
        placed = self._switches(levels) if self.coarse_start else {}
        first = min((step for step, operator in placed.items() if operator.name == "twist"), default=0)
        return max((step for step in placed if step <= first and levels[step] >= LATEST_GROWTH), default=0)

    def _switches(self, levels: Sequence[float]) -> dict[int, Operator]:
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

        # The model gets a step after the last twist to heal its seams, and one more to be projected if it can be spared.
        after = 2 if self.projects and steps > 3 and levels[-1] == 0 else 1
        last = min(nearest(self.final_twist), max(steps - 1 - after, 0))
        placed = {last: Operator("twist", 2)}
        first = min(nearest(self.first_twist or self.last_twist), last)
        # With too few steps, or a start below them, the first twist and its inverse cancel.
        if self.untwist and first < (back := nearest(self.untwist)) < last:
            placed |= {first: Operator("twist", 0), back: Operator("untwist", 1)}
        warm = [step for step in range(first) if levels[step] <= self.warm_up][::-1]
        if 0 < self.warm_up_limit < len(warm):
            warm = [warm[i] for i in _spread(len(warm), self.warm_up_limit)]
        return placed | {step: Operator("droste", 3 + back) for back, step in enumerate(warm)}

    def traded(self, levels: Sequence[float]) -> int | None:
        """The step that gives way to a healing one at the end, if the run's own last step would undo a projection."""
        if not self.projects or self.spacing == "scheduler" or len(levels) < 3 or levels[-1] > 0:
            return None
        if levels[-2] <= KEEPING:
            return None
        return min(range(1, len(levels) - 1), key=lambda step: levels[step - 1] - levels[step + 1])

    def thin(self, levels: Sequence[float], steps: int) -> list[int] | None:
        """Indices of the steps + 1 reference levels to keep, or None where the scheduler's own will do."""
        placed = self._switches(levels)
        switches = sorted(step for step, operator in placed.items() if operator.name != "droste")
        if not switches or not FEWEST_FAST_STEPS <= steps < len(levels) - 1:
            return None
        # Runs of plain steps lie between the switches; each begins at the level that its switch re-noises to.
        ends = [*switches, len(levels) - 1]
        free, warm = range(min(placed)), range(min(placed), switches[0])
        runs = [free, *(range(a + 1, b) for a, b in pairwise(ends))]
        lengths = [len(run) for run in runs]
        # The first run must start the picture, and the last one heal it.
        fewest = list(map(min, lengths, [1, *[0] * (len(runs) - 2), 1 + self.projects]))
        spare = steps - len(switches)
        warm_steps = min(_warm_up_steps(spare, sum(lengths)), len(warm), spare - sum(fewest))
        counts = _apportion(spare - warm_steps, lengths, fewest)
        if free and not self.warm_up_limit:
            # The last warm-up steps leave the most in the picture, so a short run takes those, with their own noise.
            runs[0], warm = range(warm.stop - warm_steps), warm[len(warm) - warm_steps :]
        kept = zip([*runs, warm], [*counts, warm_steps], strict=True)
        return sorted([*(run[i] for run, count in kept for i in _spread(len(run), count)), *ends])


def _warm_up_steps(spare: int, most_plain: int) -> int:
    """Its share of the steps that are not switches, once a draft has its plain ones; and any that those cannot take."""
    share = min(round(spare * WARM_UP_SHARE), spare - DRAFT_PLAIN_STEPS)
    return max(share, spare - most_plain, 1)


def _apportion(total: int, lengths: list[int], fewest: list[int]) -> list[int]:
    """`total` shared in proportion to `lengths`, by the method of Sainte-Laguë."""
    counts = list(fewest)
    for _ in range(total - sum(counts)):
        counts[max(range(len(counts)), key=lambda i: lengths[i] / (counts[i] + 0.5))] += 1
    return counts


def _spread(length: int, count: int) -> list[int]:
    """`count` evenly spaced indices below `length`, from 0."""
    return [i * length // count for i in range(count)]
