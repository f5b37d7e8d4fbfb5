"""Ring covers and sphere covers."""

import json
import math

import numpy as np
import pytest
import torch

from escher.hyperbolic.covers.cover import Cover, multiplicity
from escher.hyperbolic.covers.rings import Ring, covers, lower_bound, plan_rings
from escher.hyperbolic.space.surface import HYPERBOLIC, SPHERE
from escher.hyperbolic.tiling import Tiling
from support.hosting import run

SETTINGS = [(float(radius), float(reach)) for radius in np.linspace(2, 12, 21) for reach in np.linspace(0.15, 2, 14)]


def count(radius, reach):
    return sum(ring.n for ring in plan_rings(radius, reach))


def test_294_covers_have_no_holes(figure):
    """Checked apart from the planner's intervals: the law of cosines, at the worst angle of many circles."""
    worst = 0
    for radius, reach in SETTINGS:
        n, s, _ = np.array(plan_rings(radius, reach)).T
        u = np.linspace(0, radius, 6001)[:, None]
        cosh = np.cosh(u - s) + 2 * np.sinh(u) * np.sinh(s) * np.sin(np.pi / (2 * n)) ** 2
        worst = max(worst, np.arccosh(cosh.min(1).max()) / reach)
    figure(f"{len(SETTINGS)} settings; the farthest point is {worst:.7f} r_t from a centre")
    assert worst <= 1


@pytest.mark.parametrize(("radius", "reach"), [(0.5, 0.6), (0.65, 0.6), (1.4, 0.6), (3, 0.8), (4.5, 1.3)])
def test_random_points_are_near_a_listed_window(radius, reach):
    layout, _, windows, rings = run("EscherDiscLayout", radius=radius, half_width=1.5, trusted_radius=reach)
    share, angle = torch.rand(2, 20000, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    length = (1 + share * (math.cosh(radius) - 1)).acosh()
    points = HYPERBOLIC.exp(length * (angle * math.tau).cos(), length * (angle * math.tau).sin())
    nearest = HYPERBOLIC.distances(layout.cover.centres, points).amin(0)
    assert nearest.max() <= reach
    assert torch.allclose(layout.nearby(points).amin(0).double(), nearest, atol=1e-4)
    assert windows == len(layout.cover.frames) == sum(n for n, _, _ in json.loads(rings))


def test_the_hole_check_finds_a_hole():
    rings = plan_rings(3, 0.8)
    assert covers(rings, 3, 0.8)
    assert not covers([*rings[:-1], Ring(rings[-1].n - 3, rings[-1].radius, 0)], 3, 0.8)


def test_the_papers_largest_layout(figure):
    figure(f"{count(12, 0.15):,} windows")
    assert count(12, 0.15) <= 11_410_000


def test_certified_gaps(figure):
    gaps = {(R, r): count(R, r) / lower_bound(R, r) - 1 for R in (3, 4, 6, 8, 10, 12) for r in (1, 1.25, 1.5, 2)}
    worst = max(gaps, key=gaps.get)
    figure(
        f"mean {np.mean(list(gaps.values())):.1%}, worst {gaps[worst]:.1%} at {worst}, {sum(g <= 0.1 for g in gaps.values())} of 24 within 10%"
    )
    assert 0 <= min(gaps.values()) <= gaps[worst] <= 0.1
    # It must beat the area bound, and cannot exceed the seven discs that cover nearly twice their radius.
    assert lower_bound(6, 1) > (math.cosh(6) - 1) / (math.cosh(1) - 1)
    assert 5 <= lower_bound(0.29, 0.15) <= count(0.29, 0.15) == 7


@pytest.mark.parametrize("radius", [2, 3, 4])
def test_against_the_enlarged_4_5_layout(radius, figure):
    tiling = Tiling(4, 5)
    reach = tiling.half_width * tiling.tile_size  # its circumradius: the least that leaves no holes
    frames = torch.eye(3).double()[None]
    for _ in range(8):
        frames = torch.cat([frames, (frames[:, None] @ tiling.group.pairings).flatten(0, 1)])
        frames = frames[frames[:, 2, 2] < math.cosh(radius + 2 * reach)]
        frames = frames[np.unique((frames[:, :2, 2] * 1e3 + 0.123).round().numpy(), axis=0, return_index=True)[1]]
    points = HYPERBOLIC.grid(radius, 300)
    points = points[:, points[2] < math.cosh(radius)]
    length = points[2].acosh()
    area = length.sinh() / length
    frames = frames[HYPERBOLIC.distances(frames[:, :, 2].T, points).argmin(0).unique()]
    ours = run("EscherDiscLayout", radius=radius, half_width=reach / 0.75, trusted_radius=reach)[0].cover
    found = []
    for name, cover in (("{4,5}", Cover(ours.group, frames, ours.half_width)), ("rings", ours)):
        m = multiplicity(HYPERBOLIC.distances(cover.centres, points), cover.half_width)
        mean, crowded = ((values * area).sum() / area.sum() for values in (m, m > 3))
        found.append((len(cover.frames), mean, crowded))
        figure(
            f"{name}: {len(cover.frames)} windows, m_eff mean {mean:.2f}, over 3 on {crowded:.1%}, peak {m.max():.2f} at {length[m.argmax()]:.2f}"
        )
    # Not the peak: where a ring of six surrounds the centre, they all meet there.
    for rival, own, share in zip(*found, (0.6, 0.9, 0.25), strict=True):
        assert own < share * rival


@pytest.mark.parametrize("field_of_view", [30, 60, 80, 120])
def test_sphere_covers_are_certified_near_minimal_and_upright(field_of_view, figure):
    layout = run("EscherSphereLayout", field_of_view=field_of_view)[0]
    points = torch.nn.functional.normalize(
        torch.randn(3, 100_000, generator=torch.Generator().manual_seed(0)).double(), dim=0
    )
    figure(f"{layout.count} windows, bound {layout.fewest}")
    assert SPHERE.distances(layout.cover.centres, points).amin(0).max() <= layout.trusted_radius
    assert layout.fewest <= layout.count <= 1.2 * layout.fewest
    assert layout.cover.frames[:, 1, 0].abs().max() < 1e-9  # each window's x axis is level
    assert layout.cover.frames[:, 1, 1].min() > -1e-9  # and its y axis never points at the sky


def test_the_default_is_small_and_a_huge_layout_plans_but_is_refused(toy):
    assert 10 <= run("EscherDiscLayout")[2] <= 20
    layout, preview, windows, _ = run("EscherDiscLayout", radius=12, half_width=0.2, trusted_radius=0.15)
    assert preview.std() > 0.1
    with pytest.raises(ValueError, match=f"{windows:,} windows: {windows * 28:,} model evaluations.*Lower radius"):
        run("EscherFieldSampler", layout=layout, **toy)
    with pytest.raises(ValueError, match="trusted_radius .* larger than half_width"):
        run("EscherDiscLayout", trusted_radius=1)
