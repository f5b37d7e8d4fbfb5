"""One set of laws, for all three surfaces and every kind of group."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from escher.hyperbolic.space.colours import colouring
from escher.hyperbolic.space.group import Group, traces
from escher.hyperbolic.space.polygons import Polygon
from escher.hyperbolic.space.space import Space
from escher.hyperbolic.space.surface import FLAT, HYPERBOLIC, SPHERE, turn
from escher.hyperbolic.tiling import SYMMETRIES, Tiling
from escher.hyperbolic.viewing.cameras import camera_at
from escher.hyperbolic.viewing.flight import glide
from support.hosting import run

SURFACES = [HYPERBOLIC, FLAT, SPHERE]
# Every spherical and flat pair, Escher's prints, and the largest.
PAIRS = [(3, 3), (4, 3), (3, 4), (5, 3), (3, 5), (4, 4), (6, 3), (3, 6)]
PAIRS += [(4, 5), (6, 4), (8, 3), (7, 3), (3, 8), (5, 6), (9, 4), (12, 12), (32, 4)]
steps = st.floats(-1.4, 1.4)


def colourful(p, q, symmetry):
    """The tiling with as many colours as it allows, if there is one."""
    found = SYMMETRIES[symmetry](Polygon(p, q))
    return [Tiling(p, q, symmetry, colours=n) for n in range(1, 13) if found and colouring(found[1], n)][-1:]


TILINGS = {
    f"{t.p},{t.q} {t.symmetry} {t.colours}": t for pair in PAIRS for s in SYMMETRIES for t in colourful(*pair, s)
}
REGIONS = {
    **{f"trivial {surface.curvature}": Group.trivial(surface) for surface in SURFACES},
    **{f"closed {n}": run("EscherEndlessLayout", windows=n)[0].space.group for n in (6, 24)},
    **{w: run("EscherFlatLayout", width=1200, wrap=w)[0].space.group for w in ("horizontal", "vertical", "both")},
    **{name: tiling.region for name, tiling in TILINGS.items()},
}
GROUPS = REGIONS | {f"polygon {name}": t.group for name, t in TILINGS.items() if t.symmetry != "tile"}


def each(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases.keys())


def scattered(surface, count=200):
    return surface.exp(*1.3 * torch.randn(2, count, generator=torch.Generator().manual_seed(0), dtype=torch.float64))


@pytest.mark.parametrize("surface", SURFACES)
@given(steps, steps, steps, steps)
def test_surface_laws(surface, u, v, a, b):
    point, other = (surface.exp(*torch.tensor([[x], [y]], dtype=torch.float64)) for x, y in ((u, v), (a, b)))
    assert torch.cat(surface.log(point)).tolist() == pytest.approx([u, v], abs=1e-6)
    assert float(surface.away(point)) == pytest.approx(math.hypot(u, v), abs=1e-6)
    for frame in (surface.translation(point)[0], surface.upright(point)[0]):
        assert torch.allclose(surface.invert(frame) @ frame, turn(0), atol=1e-9)
        assert frame.det() == pytest.approx(1)
        assert float(surface.distances(point, frame @ other)) == pytest.approx(math.hypot(a, b), abs=1e-6)
    nudged = surface.step(u, v) @ surface.step(1e-4, 2e-4)[:, 2:]
    assert float(surface.squared_step(point, nudged)) == pytest.approx(5e-8, rel=1e-2)


@each(GROUPS)
def test_a_fold_ends_in_the_region_and_returns_the_isometry_that_led_there(case):
    points = scattered(case.surface)
    folded, words = case.fold(points)
    elements = words.matrices()
    assert (case.normals @ folded < 1e-8).all()
    assert torch.allclose((elements @ points.T[..., None])[..., 0].T, folded, atol=1e-6)
    assert torch.allclose(case.surface.invert(elements) @ elements, turn(0), atol=1e-6)
    assert case.fold(folded)[1].crossings == []
    assert ((case.fold(points.float())[0] - folded).abs().amax(0) < 0.01).float().mean() > 0.98


@each(REGIONS)
def test_copies_fold_to_one_point_and_their_shades_add_up(case):
    """This holds only if the region is fundamental and the colouring is a homomorphism."""
    points = scattered(case.surface)
    folded, words = case.fold(points)
    for pairing, shade in zip(case.pairings, case.shades, strict=True):
        again, further = case.fold(pairing @ points)
        assert torch.allclose(again, folded, atol=1e-5)
        assert torch.equal((further.shades() + shade) % case.colours, words.shades())
    assert math.gcd(case.colours, *case.shades.tolist()) == 1


@each(TILINGS)
def test_a_tilings_two_folds_agree_and_a_camera_brought_home_sees_the_same_colours(case):
    points = scattered(case.surface)
    folded, words = case.region.fold(points)
    assert all(map(torch.allclose, case.fundamental(points), (folded, words.shades())))
    frames = case.surface.upright(points)
    seen = [case.fundamental((f @ case.surface.step(0.1, 0.2)[:, 2]).T) for f in (frames, case.group.home(frames))]
    assert torch.allclose(seen[0][0], seen[1][0], atol=1e-5)
    assert torch.equal(seen[0][1], seen[1][1])


@each({name: group for name, group in REGIONS.items() if group.surface == HYPERBOLIC and group.repeats})
def test_a_glide_is_a_symmetry_of_shape_and_colour(case):
    start, length = glide(next((t.group for t in TILINGS.values() if t.region is case), case))
    frame = start
    for _ in range(40):
        frame = case.home(frame @ HYPERBOLIC.step(length / 40, 0))
    (before, first), (after, last) = (case.fold(f @ scattered(HYPERBOLIC)) for f in (start, frame))
    assert torch.allclose(before, after, atol=1e-3)
    assert torch.equal(first.shades(), last.shades())


@each({name: group for name, group in REGIONS.items() if name[0].isalpha()})
def test_the_copies_of_a_window_are_all_that_reach_the_region(case):
    surface, frame = case.surface, case.surface.step(0.9, -1.7)
    points = case.fold(scattered(surface, 2000))[0]
    listed, every = (frames[:, :, 2].T for frames in (case.copies(frame, 1.2), case.elements(7) @ frame))
    assert torch.equal(*((surface.distances(centres, points) < 1.2).sum(0) for centres in (listed, every)))


@pytest.mark.parametrize(("windows", "genus"), [(6, 2), (24, 3)])
def test_closed_surfaces_have_no_pivots_and_their_windows_cover_them(windows, genus):
    layout, _, count = run("EscherEndlessLayout", windows=windows)
    group = layout.space.group
    assert count == windows
    assert traces(group.elements(7)[1:]).min() > 3.1
    # By Gauss and Bonnet the area is 4 pi (genus - 1), and that many regions fit in a large disc.
    assert len(group.elements(9)) == pytest.approx((math.cosh(9) - 1) / (2 * genus - 2), rel=0.15)
    assert layout.nearby(group.fold(scattered(HYPERBOLIC, 20000))[0]).amin(0).max() <= layout.trusted_radius + 1e-4
    assert group.clearance(layout.frames) > 2 * layout.half_width


def test_a_far_camera_is_steady_under_rounding_errors():
    space = Space(REGIONS["closed 6"])
    assert torch.allclose(camera_at(space, 60, 80), camera_at(space, 60 + 1e-13, 80), atol=1e-6)
    step = HYPERBOLIC.invert(camera_at(space, 60, 80)) @ camera_at(space, 60.006, 80.008)
    assert torch.allclose(step, HYPERBOLIC.step(0.006, 0.008), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "possible"),
    [
        ((4, 4, "rotation"), [1, 2, 4]),  # p4 made to commute is Z4 x Z2
        ((6, 3, "rotation"), [1, 2, 3, 6]),  # and p6 is Z6
        ((3, 3, "rotation"), [1, 3]),
        ((5, 3, "rotation"), [1]),  # the icosahedron's group is simple
        ((7, 3, "rotation"), [1]),
        ((8, 3, "rotation"), [1, 2]),
        ((7, 3, "mirror"), [1, 2]),
        ((4, 4, "tile"), list(range(1, 13))),
        ((3, 6, "tile"), [1, 2]),
    ],
)
def test_colourings_exist_exactly_where_the_group_maps_onto_them(settings, possible):
    for colours in range(1, 13):
        if colours in possible:
            assert Tiling(*settings, colours=colours).region.colours == colours
        elif colours < 6:
            nearest = min(possible, key=lambda n: abs(n - colours))
            with pytest.raises(ValueError, match=f"colours is {colours}.*Try colours {nearest}"):
                Tiling(*settings, colours=colours)
