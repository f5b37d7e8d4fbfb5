"""Where windows disagree (equation 8), and few repair windows that cover those places."""

import heapq
import math
from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.resample import interpolate
from ..covers.cover import Cover, multiplicity
from ..field import WEIGHT_CELLS, Field, halvings, to_bytes, window_position

THRESHOLD = 1.5
PROBES = 20  # across a window, to find junctions
JOIN = 0.3  # of a half-width: how far from what was kept new paint counts as a junction
DISCORD_CELLS = 64
CALM = 0.035  # a discord below which windows have painted the same things
USABLE = 0.8  # of a repair window's half-width; the rest is context


def junction_mask(field: Field, frame: Tensor, points: Tensor, extent: float, threshold: float) -> Tensor:
    """Which points of a frame's square grid have m_eff at or above the threshold, or lie beside what was kept."""
    if not len(field.cover.frames):
        return torch.zeros(points.shape[1], dtype=torch.bool)
    mask = field.cover.multiplicity(frame, points, extent) >= threshold
    if field.kept:
        cells = math.isqrt(points.shape[1])
        kept = field.kept.opacity(frame, points, math.sqrt(2) * extent) > 0.5
        reach = round(JOIN * cells / 2)
        beside = F.max_pool2d(kept.view(1, cells, cells).float(), 2 * reach + 1, 1, reach).flatten() > 0
        mask = (mask | beside) & ~kept
    return mask & field.space.holds(frame @ points, 0.1 * extent)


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
    probes = [
        grid[:, first.territory(i, grid) & junction_mask(field, frame, grid, first.half_width, threshold)]
        for i, frame in enumerate(first.frames)
    ]
    counts = [some.shape[1] for some in probes]
    numbers = torch.arange(sum(counts)).split(counts)
    places = [first.group.fold(frame @ some)[0] for frame, some in zip(first.frames, probes, strict=True)]
    candidates = Cover(first.group, surface.upright(torch.cat(places, 1)), half_width)
    covered: list[Tensor] = []
    for i, frame in enumerate(first.frames):
        poll()
        near, frames = first.near(frame, 2 * first.half_width + math.sqrt(2) * half_width)
        around = torch.cat([numbers[j] for j in near.tolist()])
        points = torch.cat([seen @ probes[j] for j, seen in zip(near.tolist(), frames, strict=True)], 1)
        # The copy of each candidate that lies in this window, as the window sees it.
        folds = first.group.fold(frame @ probes[i])[1].matrices()
        squares = surface.invert(folds @ frame) @ candidates.frames[numbers[i]]
        covered += [around[row].unique() for row in square_distance(candidates, squares, points) < USABLE]
    return replace(candidates, frames=candidates.frames[_greedy(covered, sum(counts))])


def discord(field: Field, frame: Tensor, half_width: float, threshold: float) -> float:
    """The mean difference of colour among the windows at a square's junctions.

    It is 1 wherever they cannot vouch for each other: where one stands alone, and beside what was kept.
    """
    surface, cover = field.surface, field.cover
    grid = surface.grid(half_width, DISCORD_CELLS)
    if junction_mask(field, frame, grid, half_width, math.inf).any():
        return 1.0
    points = grid[:, junction_mask(field, frame, grid, half_width, threshold)].float()
    near, frames = cover.near(frame, math.sqrt(2) * half_width + cover.half_width)
    colours = []
    for i, inverse in zip(near.tolist(), surface.invert(frames).float(), strict=True):
        levels = field.windows[field.sampled[i]].levels
        picture = min(levels, key=lambda level: abs(level.shape[-1] - DISCORD_CELLS))[:3] / 255
        colours.append(interpolate(picture, *window_position(surface, inverse @ points, cover.half_width)))
    distances = surface.distances(frames[:, :, 2].T.float(), points)
    if len(colours) < 2 or not points.numel():
        return 1.0
    nearest = distances.topk(2, 0, largest=False).indices
    first, second = torch.stack(colours).gather(0, nearest[:, None].expand(-1, 3, -1))
    alone = multiplicity(distances, cover.half_width) < THRESHOLD
    return float((first - second).abs().amax(0).masked_fill_(alone, 1).mean())


def worthwhile(field: Field, repairs: Cover, threshold: float, poll: Callable[[], None]) -> Cover:
    """The worse half of the repairs, and any other whose windows plainly disagree.

    That is for closed surfaces. Flat windows agree by decoding the same cells, and a disc gains from every repair.
    """
    if field.space.rectangle or math.isfinite(field.space.radius):
        return repairs
    scores = torch.empty(len(repairs.frames))
    for i, frame in enumerate(repairs.frames):
        poll()
        scores[i] = discord(field, frame, repairs.half_width, threshold)
    calm = scores.argsort(stable=True)[: len(scores) // 2]
    wanted = torch.ones(len(scores), dtype=torch.bool).index_fill_(0, calm[scores[calm] < CALM], False)
    return replace(repairs, frames=repairs.frames[wanted])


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
