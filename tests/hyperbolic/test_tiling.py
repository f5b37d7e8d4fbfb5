"""The endless fields of hyperbolic tilings."""

import pytest
import torch

from escher.hyperbolic.space.surface import HYPERBOLIC
from escher.hyperbolic.tiling import SYMMETRIES
from escher.hyperbolic.viewing.bands import bands
from escher.hyperbolic.viewing.flight import flight_frames, glide
from escher.hyperbolic.viewing.projections import PROJECTIONS, View, poincare
from escher.hyperbolic.viewing.render import render
from escher.ops.canvas import Canvas
from support.hosting import run
from support.pictures import centres, error, gradient, photo, psnr

CPU, DISC = torch.device("cpu"), View(poincare, Canvas(256, 256))
PRINTS = [(4, 5), (6, 4), (8, 3), (7, 3)]


def tiling_field(p=4, q=5, image=None, **settings):
    return run(
        "EscherTilingField",
        image=photo() if image is None else image,
        geometry=run("EscherTiling", p=p, q=q, **settings),
    )


def frame_of(field, camera, view=DISC):
    out = torch.empty(4, view.canvas.height, view.canvas.width)
    return render(field, bands(HYPERBOLIC, view, CPU), camera, out, lambda: None)[None, :3].movedim(1, -1)


def glided(field, distance, count, view=DISC):
    return torch.stack(list(flight_frames(field, view, "glide", distance, count, CPU, lambda: None))).movedim(1, -1)


@pytest.mark.parametrize(("p", "q"), PRINTS)
def test_a_6000_px_disc_is_full_and_calm_at_its_rim(p, q, figure):
    image, coverage = run("EscherFieldRender", field=tiling_field(p, q, 0.2 + 0.8 * photo()), width=6000)
    radius = torch.hypot(*(v - 3000 for v in centres(6000, 6000)))
    inside, rim = radius < 2999.3, (radius > 2998) & (radius < 2999.3)
    assert coverage[0][inside].min() == 1
    assert image[0].amin(-1)[inside].min() > 0.1
    assert coverage[0][radius > 3000.8].max() == 0
    # There a pixel spans about a whole tile, so anything but a steady colour is aliasing.
    grain = float(image[0][rim].std(0).mean() / image[0][radius < 1500].std(0).mean())
    figure(f"the rim varies {grain:.0%} as much as the middle")
    assert grain < 0.5


@pytest.mark.parametrize("symmetry", SYMMETRIES)
def test_the_field_matches_the_exact_warp(symmetry, figure):
    tiling = run("EscherTiling", p=6, q=4, symmetry=symmetry)
    exact = run("EscherWarp", image=photo(), geometry=tiling, feather=0.02)[0]
    score = psnr(run("EscherFieldRender", field=tiling_field(6, 4, symmetry=symmetry), width=512)[0], exact)
    figure(f"{score:.1f} dB")
    assert score > 30
    for operators in (["project"], ["untwist", "twist"]):
        image = exact
        for operator in operators:
            image = run("EscherWarp", image=image, geometry=tiling, operator=operator)[0]
        assert error(image, exact) < 0.02


@pytest.mark.parametrize("name", PROJECTIONS[HYPERBOLIC])
def test_a_glide_shows_what_its_cameras_see_and_closes(name, figure):
    field, view = tiling_field(), View(PROJECTIONS[HYPERBOLIC][name], Canvas(216, 384))
    (start, period), frames = glide(field.space.group), glided(field, 0, 24, view)
    scores = [
        psnr(frames[i], frame_of(field, start @ HYPERBOLIC.step(period * i / 24, 0), view)[0]) for i in (0, 5, 23)
    ]
    figure(f"{min(scores):.1f} dB")
    assert min(scores) > 30
    steps = (frames - frames.roll(1, 0)).abs().mean((1, 2, 3))
    assert steps[0] <= steps[1:].max()


def test_after_a_flight_of_100_the_picture_is_as_sharp(figure):
    field = tiling_field()
    laps = round(100 / glide(field.space.group)[1])
    frames = glided(field, 100, 2 * laps)
    assert psnr(frames[-2], frames[0]) > 60 > 20 > psnr(frames[-1], frames[0])
    near, far = (
        run("EscherFieldRender", field=field, width=512, camera_x=0.6 * d, camera_y=0.8 * d)[0] for d in (0, 100)
    )
    ratio = float(gradient(far).mean() / gradient(near).mean())
    figure(f"sharpness at distance 100 is {ratio:.3f} of that at 0")
    assert 0.95 < ratio < 1.05


def test_the_ends_of_a_very_wide_picture_are_finite():
    for operator in ("droste", "untwist"):
        assert (
            run("EscherWarp", image=photo(size=(16, 2048)), geometry=run("EscherTiling"), operator=operator)[0]
            .isfinite()
            .all()
        )


def test_a_camera_brought_home_sees_the_same():
    field = tiling_field(6, 4, symmetry="tile")
    assert (
        psnr(
            run("EscherFieldRender", field=field, width=256, camera_x=2.5, camera_y=-1)[0],
            frame_of(field, HYPERBOLIC.step(2.5, -1)),
        )
        > 45
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"p": 4, "q": 5, "colours": 3}, r"colours is 3.*Try colours 2 or 1.*\{3,"),
        ({"p": 4, "q": 5, "symmetry": "tile"}, r"divisor.*\{4,4\}, \{4,6\}"),
    ],
)
def test_impossible_tilings_name_their_neighbours(settings, words):
    with pytest.raises(ValueError, match=words):
        run("EscherTiling", **settings)
