"""Where windows disagree (equation 8), and few repair windows that cover those places."""

import heapq
import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from ..covers.layout import Cover
from ..field import WEIGHT_CELLS, Field, halvings, to_bytes

THRESHOLD = 1.5
PROBES = 20  # across a window, to find junctions
USABLE = 0.8  # of a repair window's half-width; the rest is context


def junction_mask(field: Field, frame: Tensor, points: Tensor, extent: float, threshold: float) -> Tensor:
    """Which of a frame's points have m_eff at or above the threshold, within the field's radius."""
    away = field.surface.length(frame[2] @ points)
    return (field.cover.multiplicity(frame, points, extent) >= threshold) & (away < field.radius + 0.1 * extent)


def junction_field(field: Field, threshold: float) -> Field:
    """The same field, white at its junctions and black elsewhere."""
    windows = []
    for window in field.windows:
        grid = field.surface.grid(window.half_width, WEIGHT_CELLS)
        mask = junction_mask(field, window.frame, grid, window.half_width, threshold).view(1, WEIGHT_CELLS, -1)
        windows.append(replace(window, levels=halvings(to_bytes(mask.float()).expand(3, -1, -1))))
    return replace(field, windows=tuple(windows))


def square_distance(cover: Cover, frames: Tensor, points: Tensor) -> Tensor:
    """(K, M) how far out (3, M) points lie in K frames' squares: 1 is the edge."""
    u, v = cover.surface.log((cover.surface.invert(frames) @ points).transpose(0, 1))
    return torch.maximum(u.abs(), v.abs()) / cover.half_width


def plan_repairs(field: Field, half_width: float, threshold: float, poll: Callable[[], None]) -> Cover:
    """A greedy cover of the junction mask by upright windows."""
    surface, first = field.surface, field.cover
    grid = surface.grid(first.half_width, PROBES)
    probes = []
    for i, frame in enumerate(first.frames):
        near, distances = first.distances(frame, grid, first.half_width)
        own = near[distances.argmin(0)] == i
        probes.append(frame @ grid[:, own & junction_mask(field, frame, grid, first.half_width, threshold)])
    points, home = torch.cat(probes, 1), torch.repeat_interleave(torch.tensor([p.shape[1] for p in probes]))
    candidates = Cover(surface, surface.upright(points), half_width)
    covered: list[Tensor] = []
    for i, frame in enumerate(first.frames):
        poll()
        near = first.near(frame, 2 * first.half_width + math.sqrt(2) * half_width)[0]
        around = torch.isin(home, near).nonzero().flatten()
        covered += [
            around[row] for row in square_distance(candidates, candidates.frames[home == i], points[:, around]) < USABLE
        ]
    return Cover(surface, candidates.frames[_greedy(covered, len(home))], half_width)


def _greedy(sets: list[Tensor], count: int) -> list[int]:
    """Sets that cover range(count): the most useful first, then those that became redundant dropped."""
    times = torch.zeros(count, dtype=torch.long)
    queue, chosen = [(-len(members), i) for i, members in enumerate(sets)], []
    heapq.heapify(queue)
    while queue:
        promised, i = heapq.heappop(queue)
        gain = int((times[sets[i]] == 0).sum())
        if gain == -promised:
            times[sets[i]] += 1
            chosen.append(i)
        elif gain:
            heapq.heappush(queue, (-gain, i))
    for i in list(chosen):
        if (times[sets[i]] > 1).all():
            times[sets[i]] -= 1
            chosen.remove(i)
    return chosen
