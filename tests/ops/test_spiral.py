"""The operators' identities, and their geometry as measured on rendered pictures."""

import cmath
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from escher.ops.footprints import plan
from escher.ops.resample import resample
from escher.ops.spirals.families import Conformal
from escher.ops.spirals.spiral import Spiral
from support.hosting import run
from support.pictures import FAMILIES, board, centres, error, photo, psnr, supersampled


def warp(image, geometry, *operators, **settings):
    for operator in operators:
        image = run("EscherWarp", image=image, geometry=geometry, operator=operator, **settings)[0]
    return image


@st.composite
def spirals(draw):
    place = st.floats(0.25, 0.75)
    return run(
        draw(st.sampled_from(FAMILIES)),
        inset_scale=draw(st.floats(0.06, 0.6)),
        periods=draw(st.integers(-2, 2)),
        strands=draw(st.integers(1, 2)),
        center_x=draw(place),
        center_y=draw(place),
        zoom=draw(st.floats(0.5, 3)),
        rotation=draw(st.floats(-180, 180)),
    )


sizes = st.tuples(st.integers(200, 600), st.integers(200, 600))


def random_pixels(size):
    return torch.rand(2, 4000, generator=torch.Generator().manual_seed(0)) * torch.tensor(size[::-1])[:, None]


@given(spirals(), sizes)
def test_both_penrose_identities_hold_for_the_maps(spiral, size):
    twist, untwist = (spiral.mapping(operator, size, size) for operator in ("twist", "untwist"))
    for first, second in ((twist, untwist), (untwist, twist)):
        once = first(*random_pixels(size))[0]
        thrice = first(*second(once.x, once.y)[0][:2])[0]
        # Points within rounding of a seam may land on its other side.
        assert (torch.hypot(thrice.x - once.x, thrice.y - once.y) < 0.5).float().mean() > 0.995


@given(
    spirals(), sizes, st.sampled_from(["twist", "untwist", "droste", "project", "unroll"]), st.sampled_from([0, 0.05])
)
def test_no_read_leaves_the_canvas(spiral, size, operator, feather):
    reads = spiral.mapping(operator, size, size, feather)(*random_pixels(size))
    for x, y, weight, _ in reads:
        used = torch.ones_like(x) if weight is None else weight
        outside = torch.maximum((x - size[1] / 2).abs() - size[1] / 2, (y - size[0] / 2).abs() - size[0] / 2)
        assert not ((outside > 0.1) & (used > 0)).any()
    assert not feather or torch.allclose(reads[0].weight + reads[1].weight, torch.ones(1))


@pytest.mark.parametrize("family", FAMILIES)
def test_round_trip_of_photographs(family, figure):
    errors = []
    for name, size, centre in [
        ("astronaut", (512, 512), (0.5, 0.5)),
        ("coffee", (512, 512), (0.3, 0.62)),
        ("chelsea", (416, 624), (0.6, 0.4)),
    ]:
        spiral = run(family, center_x=centre[0], center_y=centre[1])
        twisted = warp(photo(name, size), spiral, "twist")
        errors.append(error(warp(twisted, spiral, "untwist", "twist"), twisted))
    figure("centred {:.4f}, off-centre {:.4f}, non-square {:.4f}".format(*errors))
    assert max(errors) <= (0.02 if family == "EscherRimrings" else 0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_untwist_has_no_speckles(family):
    """No pixel reads from another copy than all of its eight neighbours."""
    x, y, *_ = run(family, center_x=0.45).mapping("untwist", (384, 512), (384, 512))(*centres(384, 512))[0]
    where = torch.complex(x, y)
    apart = torch.stack(
        [(where - where.roll((i, j), (0, 1))).abs() for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
    ).amin(0)
    apart[160:224, 198:262] = 0  # around the centre, whole copies are a few pixels wide
    assert (apart > 40).sum() == 0


@pytest.mark.parametrize("family", FAMILIES)
def test_quality_against_supersampling(family, figure):
    spiral, scores = run(family), []
    for image in (photo(), photo("coffee", (256, 384))):
        size = image.shape[1:3]
        scores.append(
            psnr(warp(image, spiral, "twist"), supersampled(image, spiral.mapping("twist", size, size), size))
        )
    figure("{:.1f} dB at 512², {:.1f} dB at 384 x 256".format(*scores))
    assert min(scores) >= 38


@pytest.mark.parametrize("family", FAMILIES)
def test_fine_stripes_turn_grey_where_they_shrink(family):
    spiral, stripes = run(family), board(512, 256)
    x, y = centres(512, 512)
    mapping = spiral.mapping("twist", (512, 512), (512, 512))
    here, right, below = (torch.stack(mapping(x + dx, y + dy)[0][:2], -1) for dx, dy in ((0, 0), (0.01, 0), (0, 0.01)))
    shrunk = (
        torch.linalg.svdvals(torch.stack([right - here, below - here], -1))[..., 1] > 0.01 * 6
    )  # in every direction
    assert shrunk.sum() > 500
    assert (warp(stripes, spiral, "twist")[0][shrunk] - 0.5).square().mean().sqrt() < 0.04


def test_untwist_is_the_closed_form_of_appendix_c1():
    length, size = math.log(4), (400, 400)
    x, y = random_pixels(size)
    alpha = 1 / (1 - 1j * length / math.tau)
    copies = (alpha * (torch.complex(x / 200 - 1, y / 200 - 1).log() + torch.arange(-3, 9)[:, None] * length)).exp()
    copies[torch.maximum(copies.real.abs(), copies.imag.abs()) > 1] = 0
    expected = copies.gather(0, copies.abs().argmax(0)[None])[0]
    read = Spiral(Conformal()).mapping("untwist", size, size)(x, y)[0]
    assert ((torch.complex(read.x, read.y) / 200 - (1 + 1j) - expected).abs() < 1e-3).float().mean() > 0.999


def test_print_gallery_has_de_smit_and_lenstras_scale_and_turn(figure):
    x, y = (v / 1024 - 1 for v in centres(2048, 2048))
    spot = (torch.hypot(x - 0.3, y - 0.2) < 0.03).float()[None, ..., None].repeat(1, 1, 1, 3)
    picture = warp(spot, run("EscherConformal", inset_scale=1 / 256), "twist", width=4096, height=4096)[
        0, ..., 0
    ].numpy()
    labels, count = ndimage.label(picture > 0.002)
    blobs = sorted(range(1, count + 1), key=lambda i: -picture[labels == i].sum())[:2]
    outer, inner = (complex(x - 2047.5, y - 2047.5) for y, x in ndimage.center_of_mass(picture, labels, blobs))
    scale, turn = abs(outer / inner), math.degrees(cmath.phase(inner / outer))
    figure(f"scale 1/{scale:.2f}, turn {turn:.2f}°")
    assert scale == pytest.approx(22.58, abs=0.03)
    assert abs(turn) == pytest.approx(157.63, abs=0.05)


@pytest.mark.parametrize("ratio", [2, 4, 16])
def test_projection_is_idempotent_on_a_board(ratio, figure):
    spiral = run("EscherConformal", inset_scale=1 / ratio)
    twisted = warp(board(), spiral, "twist")
    for operators in (["untwist", "twist"], ["project"]):
        once = warp(twisted, spiral, *operators)
        again = error(warp(once, spiral, *operators), once)
        figure(f"{' + '.join(operators)}: |P²Tx - PTx| {again:.4f}, |PTx - Tx| {error(once, twisted):.4f}")
        assert again <= 0.005


@pytest.mark.parametrize("family", FAMILIES)
def test_feather_hides_the_seams_between_copies(family):
    x, y = centres(256, 256)
    ramp = torch.stack([x, y, x], -1)[None] / 256
    # So wide a feather fills the seam's band, so the hard cut to compare with is the one along the canvas's edge.
    soft = warp(ramp, run(family), "unroll", feather=0.15, width=256, height=1024)
    taps = plan(run(family).mapping("unroll", (256, 256), (1024, 256)), (256, 256), (1024, 256), ramp.device)
    hard = resample(ramp.movedim(-1, 1), taps, (1024, 256)).movedim(1, -1)
    jumps = [(strip.diff(dim=2).abs().amax(-1) > 0.15).sum() for strip in (hard, soft)]
    assert jumps[1] < jumps[0] / 4


@pytest.mark.parametrize("family", FAMILIES)
def test_the_strip_tiles_both_ways(family):
    spiral = run(family, zoom=1.3, rotation=20)
    x, y = (v - 192 for v in centres(384, 384))
    phase = torch.hypot(x, y).log() * (math.tau / math.log(4)) + 2 * torch.atan2(y, x)
    scene = (0.5 + 0.5 * phase.sin())[None, ..., None].repeat(1, 1, 1, 3)
    strip = warp(warp(scene, spiral, "twist"), spiral, "unroll", width=64, height=256)
    for axis in (1, 2):
        assert error(strip.select(axis, 0), strip.select(axis, -1)) < 1.2 * strip.diff(dim=axis).abs().mean()


def test_zoom_and_rotation_move_an_untwisted_scene():
    image = photo(size=(128, 128))
    nested = warp(image, run("EscherConformal"), "droste")
    assert psnr(warp(image, run("EscherConformal", periods=0, rotation=90), "twist"), nested.rot90(-1, (1, 2))) > 35
    assert (
        psnr(warp(image, run("EscherConformal", periods=0, zoom=4), "twist")[:, 2:-2, 2:-2], nested[:, 2:-2, 2:-2]) > 45
    )


@pytest.mark.parametrize(
    ("family", "settings", "words"),
    [
        ("EscherConformal", {"periods": 0, "strands": 0}, "both 0"),
        ("EscherSquare", {"strands": 0}, "strands is 0"),
        ("EscherRimrings", {"strands": -1}, "strands is -1"),
        ("EscherMobius", {"a_x": 0.75}, "lie together"),
        ("EscherPoles", {"poles": "0.2, 0.5, 1.5, 1"}, "closes up only"),
        ("EscherPoles", {"poles": "0.2, 0.5\nleft, 0.5"}, "line 2"),
        ("EscherPoles", {"poles": "0,25; 0,5"}, "decimal point"),
        ("EscherPoles", {"poles": "nan, 0.5"}, "fractions"),
        ("EscherPoles", {"poles": "0.2, 0.5, 1"}, "line 1"),
        ("EscherPoles", {"poles": " \n"}, "0 centres"),
    ],
)
def test_impossible_spirals_are_refused(family, settings, words):
    with pytest.raises(ValueError, match=words):
        run(family, **settings)


def test_poles_read_as_people_type_them():
    assert run("EscherPoles", poles="\ufeff.25;.5\r\n\r\n 0.75\t0.5  \u22122 1 \n") == run(
        "EscherPoles", poles="0.25,0.5,1,1\n0.75,0.5,-2,1"
    )
