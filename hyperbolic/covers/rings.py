"""The Hyperbolic Blooming Cover (Section 3.1): rings of discs that cover a disc, and how far from optimal they are."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import linprog
from scipy.sparse import csr_array

CANDIDATES = 2_000_000  # rings that the dynamic program considers
BOUND_DEPTH = 6.0  # all but e^-6 of a disc lies this near its rim


class Ring(NamedTuple):
    n: int
    radius: float
    phase: float

    def interval(self, reach: float) -> tuple[float, float]:
        """The radii whose whole circle is within `reach` of the ring's centres (equation 5)."""
        if self.n == 1:
            return self.radius - reach, reach - self.radius
        # The worst direction is midway between two centres: this is the chord that their discs cut from it.
        offset = math.hypot(1, math.sinh(self.radius) * math.sin(math.pi / self.n))
        if offset > math.cosh(reach):
            return math.inf, -math.inf
        middle, half = math.acosh(max(math.cosh(self.radius) / offset, 1)), math.acosh(math.cosh(reach) / offset)
        return middle - half, middle + half


def covers(rings: list[Ring], radius: float, reach: float) -> bool:
    """The continuous zero-hole check."""
    covered = 0.0
    for low, high in sorted(ring.interval(reach) for ring in rings):
        if low <= covered:
            covered = max(covered, high)
    return covered >= radius


def plan_rings(radius: float, reach: float) -> list[Ring]:
    """The fewest discs of radius `reach`, among covers by rings that meet on a fine radial grid."""
    if radius <= reach:
        return [Ring(1, 0.0, 0.0)]
    safe = reach * (1 - 1e-7)
    last = math.ceil(radius / math.sqrt(2 * reach * radius / CANDIDATES))
    pitch = radius * (1 + 1e-9) / last
    widest = int(2 * safe / pitch)
    thinnest = max(widest // 8, 1)
    spans = np.arange(widest, thinnest - 1, -1)
    # A ring that covers [a, b] with the fewest discs has its centres `reach` from both ends of that chord.
    offset = np.sqrt(1 - (np.cosh(spans * pitch / 2) / math.cosh(safe)) ** 2)
    ends = np.arange(last + 1)
    middle = np.sinh(np.arange(-widest, 2 * last + 1) * pitch / 2)
    middle = sliding_window_view(middle, len(spans))[::2][: last + 1]
    counts = np.where(middle > 0, np.ceil(np.pi / np.arctan2(offset, middle)), np.inf)

    cost = np.zeros(widest + last + 1)  # cost[widest + j] covers the radii up to j
    before = sliding_window_view(cost, len(spans))
    single = int(safe / pitch)
    cost[widest + 1 : widest + single + 1] = 1
    for first in range(single + 1, last + 1, thinnest):
        block = ends[first : first + thinnest]
        cost[widest + block] = (before[block] + counts[block]).min(1)

    rings: list[Ring] = []
    end = last
    while end > single:
        choice = int((before[end] + counts[end]).argmin())
        n, along = int(counts[end, choice]), float(middle[end, choice])
        across = along * math.tan(math.pi / n)
        rings.append(Ring(n, math.acosh(math.hypot(1, along) / math.sqrt(1 - across**2)), len(rings) % 2 * math.pi / n))
        end -= int(spans[choice])
    rings = [Ring(1, 0.0, 0.0)] * (end > 0) + rings[::-1]
    if not covers(rings, radius, reach):
        raise ArithmeticError(
            f"The cover for radius {radius} and trusted_radius {reach} has a hole. Change either slightly."
        )
    return rings


def _arc(circle: np.ndarray, centre: np.ndarray, reach: float) -> np.ndarray:
    """The share of the circle of one radius that lies in a disc centred at another."""
    room = (math.cosh(reach) - np.cosh(circle - centre)) / np.maximum(2 * np.sinh(circle) * np.sinh(centre), 1e-300)
    return np.arcsin(np.sqrt(room.clip(0, 1))) * (2 / np.pi)


def lower_bound(radius: float, reach: float) -> int:
    """A number of discs that no cover, of rings or not, can beat.

    Mass is spread on circles so that no disc holds more than 1; any cover then needs as many discs
    as there is mass. A linear program proposes the masses, and they are scaled by a bound on the
    heaviest disc that holds for every position, not only those tried.
    """
    if radius <= reach:
        return 1
    inner = max(radius - BOUND_DEPTH, 1e-6)
    circles = np.linspace(inner, radius, min(math.ceil((radius - inner) / reach * 24) + 1, 240))
    nearest = max(inner - reach, 0)
    centres = np.linspace(nearest, radius, 3 * len(circles))[:, None]
    scale = np.cosh(circles)
    masses = (
        linprog(-scale / scale[-1], csr_array(_arc(circles, centres, reach) * scale), np.ones(len(centres))).x * scale
    )
    circles, masses = circles[masses > 0], masses[masses > 0]
    # A circle's share rises with the centre's radius up to one peak, and then falls.
    peaks = np.arccosh(np.maximum(np.cosh(circles) / math.cosh(reach), 1))
    edges = np.linspace(nearest, radius, 12_000)[:, None]
    heaviest = (_arc(circles, peaks.clip(edges[:-1], edges[1:]), reach) @ masses).max()
    return max(2, math.ceil(masses.sum() / heaviest - 1e-6))
