"""Recovering the geometry of a finished conformal spiral.

Such a picture is unchanged by w → c + f (w - c) for each factor f of a group. Blobs that look alike at two sizes
vote for one c and f, and the pixels refine them. The logarithms of all the factors form a lattice, which is the
untwisted scene's rectangle of one period by one turn, divided by β. Places are complex, in pixels.
"""

import cmath
import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage, optimize
from torch import Tensor

from .families import Conformal
from .recursion import Recursion

SIDE = 1024  # larger pictures are reduced to this
PER_OCTAVE, FINEST = 3, 1.2  # levels of blur, and the first one's in pixels
BLOBS = 70  # the strongest of each level
RINGS, SPOKES = (1.0, 2.0, 3.2, 4.6), 24  # of a blob's description, in units of its size
SMALLEST_COPY = 16  # pixels
MOST_STRANDS = 12
CLEAR = 0.5  # the agreement from which a picture repeats


@dataclass(frozen=True)
class Found:
    family: Conformal
    recursion: Recursion
    agreement: float  # the correlation between the fine detail of one copy and of the next
    confirmed: bool  # whether a third copy agrees too, or is too small to tell; two alike things are no recursion

    @property
    def settings(self) -> str:
        (x, y), family = self.recursion.center, self.family
        return (
            f"inset_scale {self.recursion.inset_scale:.4f}, periods {family.periods}, strands {family.strands}, "
            f"center_x {x:.4f}, center_y {y:.4f}"
        )


class Blurs:
    """A (C, H, W) picture at every level of blur. Each level is stored no finer than it needs."""

    def __init__(self, picture: np.ndarray) -> None:
        self.shape, self.levels = picture.shape[1:], list[tuple[np.ndarray, int]]()
        step, blur = 1, 0.5
        while min(picture.shape[1:]) > 6:
            wanted = self.sigma(len(self.levels))
            added = math.sqrt(wanted**2 - blur**2) / step
            picture, blur = ndimage.gaussian_filter(picture, (0, added, added), truncate=3), wanted
            self.levels.append((picture, step))
            if blur / step > 2.3:
                picture, step = np.ascontiguousarray(picture[:, ::2, ::2]), step * 2

    @staticmethod
    def sigma(level: float) -> float:
        return FINEST * 2 ** (level / PER_OCTAVE)

    def at(self, level: float, places: np.ndarray) -> np.ndarray:
        """(C, ...) colours, between two levels if need be."""
        level = min(max(level, 0), len(self.levels) - 1)
        if part := level % 1:
            return self.at(level // 1, places) * (1 - part) + self.at(level // 1 + 1, places) * part
        picture, step = self.levels[int(level)]
        where = [(places.imag - 0.5) / step, (places.real - 0.5) / step]
        return np.stack([ndimage.map_coordinates(plane, where, order=1, mode="nearest") for plane in picture])

    def holds(self, places: np.ndarray, margin: float = 0) -> np.ndarray:
        inside = (
            np.minimum(places.real, self.shape[1] - places.real),
            np.minimum(places.imag, self.shape[0] - places.imag),
        )
        return np.minimum(*inside) > margin


def _blobs(blurs: Blurs) -> tuple[np.ndarray, np.ndarray, Tensor]:
    """The places and sizes of peaks in the difference of blurs, and their (N, values, SPOKES) descriptions."""
    places, sizes, looks = [], [], []
    spokes = np.exp(1j * math.tau * np.arange(SPOKES) / SPOKES)
    for level in range(1, len(blurs.levels) - 2):
        (fine, step), (coarse, wider) = blurs.levels[level : level + 2]
        response = np.abs((fine[:, :: wider // step, :: wider // step] - coarse).sum(0))
        y, x = np.nonzero((response == ndimage.maximum_filter(response, 5)) & (response > 0.004))
        size, at = blurs.sigma(level), (x + 1j * y) * wider + 0.5 + 0.5j
        strength = response[y, x] * blurs.holds(at, 3 * size)
        at = at[np.argsort(-strength)[: min(BLOBS, np.count_nonzero(strength))]]
        around = blurs.at(level - 1, at[:, None, None] + size * np.array(RINGS)[:, None] * spokes)
        around -= around.mean((2, 3), keepdims=True)
        looks.append(around.transpose(1, 0, 2, 3).reshape(len(at), len(around) * len(RINGS), SPOKES))
        places.append(at)
        sizes.append(np.full(len(at), size))
    look = torch.from_numpy(np.concatenate(looks))
    # What is the same all the way round says nothing of the turn.
    look = look - 0.7 * look.mean(2, keepdim=True)
    return np.concatenate(places), np.concatenate(sizes), F.normalize(look.flatten(1)).view_as(look)


def _votes(blurs: Blurs) -> list[tuple[complex, complex]]:
    """The (centre, factor) pairs that the most matching blobs agree on, best first."""
    places, sizes, looks = _blobs(blurs)
    if len(places) < 8:
        return []
    likeness, turns = torch.full((len(places), len(places)), -1.0), torch.zeros(len(places), len(places))
    for turn in range(SPOKES):
        turned = looks.flatten(1) @ looks.roll(-turn, 2).flatten(1).T
        turns[turned > likeness] = turn * math.tau / SPOKES
        likeness = torch.maximum(likeness, turned)
    elsewhere = np.abs(places[:, None] - places) > 1.5 * sizes[:, None]
    likeness[torch.from_numpy(~((sizes < sizes[:, None]) & elsewhere))] = -1
    best, inner = (v.numpy() for v in likeness.max(1))
    outer = np.argsort(-best)[: min(400, np.count_nonzero(best > 0.6))]
    inner = inner[outer]
    a, b = places[outer], places[inner]
    factors = sizes[inner] / sizes[outer] * np.exp(1j * turns.numpy()[outer, inner])
    alike = np.abs(np.log(factors[:, None] / factors)) < 0.4
    misses = np.abs(b - b[:, None] - factors[:, None] * (a - a[:, None]))
    agreeing = alike & (misses < 2 * sizes[inner] + 0.25 * np.abs(b - b[:, None]))
    votes, unused = list[tuple[complex, complex]](), np.ones(len(a), bool)
    while len(votes) < 6 and unused.any() and (counts := (agreeing & unused).sum(1) * unused).max() >= 4:
        members = agreeing[counts.argmax()] & unused
        unused &= ~members
        weights = members / sizes[inner]
        for tolerance in (2, 1, 0.7, 0.7):
            factor, shift = np.linalg.lstsq(
                np.stack([a, np.ones_like(a)], 1) * weights[:, None], b * weights, rcond=None
            )[0]
            weights = members / sizes[inner] / (1 + (np.abs(factor * a + shift - b) / (tolerance * sizes[inner])) ** 2)
        if 0.02 < abs(factor) < 0.95:
            votes.append((shift / (1 - factor), factor))
    return votes


class Comparison:
    """Points spread over a picture, to compare with their copies."""

    def __init__(self, blurs: Blurs) -> None:
        self.blurs = blurs
        x, y = torch.quasirandom.SobolEngine(2).draw(2048).double().numpy().T
        self.points = (0.04 + 0.92 * x) * blurs.shape[1] + 1j * (0.04 + 0.92 * y) * blurs.shape[0]

    def detail(self, level: float, places: np.ndarray) -> np.ndarray:
        return self.blurs.at(level, places) - self.blurs.at(level + 4, places)

    def agreement(self, center: complex, factor: complex) -> float:
        copies = center + factor * (self.points - center)
        seen = self.blurs.holds(copies, 4)
        gap = -PER_OCTAVE * math.log2(abs(factor))
        level = max(0.0, 4 - gap)
        a, b = self.detail(level + gap, self.points[seen]).ravel(), self.detail(level, copies[seen]).ravel()
        return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-9)) if seen.mean() > 0.2 else 0

    def refined(self, center: complex, factor: complex, levels: tuple[int, ...]) -> tuple[complex, complex]:
        for level in levels:
            points = self.points[:: 1 if level == 0 else 3]
            points = points[self.blurs.holds(center + factor * (points - center), 4)]
            outer = self.blurs.at(level - PER_OCTAVE * math.log2(abs(factor)), points)

            def moved(v: np.ndarray, center: complex = center, factor: complex = factor) -> tuple[complex, complex]:
                return center + complex(v[0], v[1]), factor + complex(v[2], v[3]) / max(self.blurs.shape)

            def residuals(
                v: np.ndarray, level: int = level, points: np.ndarray = points, outer: np.ndarray = outer
            ) -> np.ndarray:
                c, f = moved(v - 1)
                return (self.blurs.at(level, c + f * (points - c)) - outer).ravel().astype(float)

            if len(points) > 20:
                fit = optimize.least_squares(
                    residuals, np.ones(4), diff_step=0.05, loss="soft_l1", f_scale=0.03, max_nfev=12
                )
                center, factor = moved(fit.x - 1)
            if not 0.01 < abs(factor) < 0.99:
                return center, 0.5
        return center, factor


def _lattice(compare: Comparison, center: complex, factor: complex, enough: float) -> tuple[complex, complex]:
    """Two shifts of log w that generate all others: a turn, and the shortest step inward."""
    turn = next(
        1j * math.tau / n
        for n in range(MOST_STRANDS, 0, -1)
        if n == 1 or compare.agreement(center, cmath.exp(1j * math.tau / n)) > enough
    )
    step = cmath.log(factor)
    for parts in (2, 2, 2, 3, 3, 5, 7):
        roots = [(step + turn * i) / parts for i in range(parts)] if -step.real / parts > 0.03 else []
        step = next((root for root in roots if compare.agreement(center, cmath.exp(root)) > enough), step)
    return turn, step


def _named(turn: complex, step: complex) -> tuple[Conformal, complex]:
    """The twist and the period. The lattice's shortest shift is one period, and its next is one turn of the scene."""
    short, long = sorted((turn, step), key=abs)
    while abs(long := long - round((long / short).real) * short) < abs(short):
        short, long = long, short
    if (long / short).imag < 0:
        long = -long
    periods, strands = (
        round(v) for v in np.linalg.solve([[short.real, long.real], [short.imag, long.imag]], [0, math.tau])
    )
    sign = 1 if (strands, periods) > (0, 0) else -1
    return Conformal(sign * periods, sign * strands), 1j * math.tau * short / long


def find_spiral(picture: Tensor) -> Found | None:
    """The geometry under which a (1, C, H, W) picture clearly repeats, if there is one."""
    height, width = picture.shape[2:]
    if min(height, width) < 32:
        return None
    if max(height, width) > SIDE:
        height, width = (max(32, round(side * SIDE / max(picture.shape[2:]))) for side in (height, width))
        picture = F.interpolate(picture, (height, width), mode="bilinear", antialias=True)
    blurs = Blurs((picture[0, :3] * picture[0, 3:].prod(0)).cpu().numpy())
    compare, best = Comparison(blurs), (CLEAR, 0j, 0j)
    for vote in _votes(blurs):
        center, factor = compare.refined(*vote, (5, 2))
        if blurs.holds(np.array(center)) and (score := compare.agreement(center, factor)) > best[0]:
            best = score, center, factor
        if best[0] > 0.9:
            break
    score, center, factor = best
    if not factor:
        return None
    center, factor = compare.refined(center, factor, (0,))
    turn, step = _lattice(compare, center, factor, 0.85 * score)
    center, factor = compare.refined(center, cmath.exp(step), (0,))
    family, period = _named(turn, cmath.log(factor))
    # Only a spiral made in a tilted frame has copies that turn before the twist.
    tilt = -period.imag if abs(period.imag) > 0.01 else 0
    where = center.real / width, center.imag / height
    recursion = Recursion.similar(math.exp(-period.real), where, tilt, width / height)
    confirmed = (
        abs(factor) ** 2 * min(height, width) < SMALLEST_COPY or compare.agreement(center, factor**2) > CLEAR / 2
    )
    return Found(family, recursion, compare.agreement(center, factor), confirmed)
