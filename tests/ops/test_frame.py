"""Painted frames."""

import cmath
import math

import pytest
import torch
from scipy.ndimage import distance_transform_edt

from support.hosting import run
from support.pictures import centres, error, photo

SIZE = (384, 512)
X, Y = centres(*SIZE)
PLACE = torch.complex(X, Y)


def rectangle(middle, width, height, degrees=0):
    local = (PLACE - middle) * cmath.exp(-1j * math.radians(degrees))
    return (local.real.abs() < width / 2) & (local.imag.abs() < height / 2)


FRAMES = {
    "rectangle": rectangle(330 + 150j, 160, 120),
    "upright": rectangle(150 + 200j, 70, 130),
    "round": (PLACE - (200 + 220j)).abs() < 70,
    "tilted": rectangle(300 + 200j, 160, 120, 17),
    "tilted_wide": rectangle(220 + 170j, 190, 80, -33),
}


def framed(mask, **settings):
    return run("EscherFrameFromMask", geometry=run("EscherConformal", **settings), mask=mask[None].float())


def nested(image, geometry, operator="droste", **settings):
    return run("EscherWarp", image=image, geometry=geometry, operator=operator, **settings)[0]


@pytest.mark.parametrize("name", FRAMES)
def test_the_copy_fills_the_outline_and_nothing_else(name, figure):
    mask = FRAMES[name]
    ramp = torch.stack([X / 512, Y / 384, mask.float()], -1)[None]
    out = nested(ramp, framed(mask))[0]
    changed = (out - ramp[0]).abs().amax(-1) > 0.02
    from_outline = torch.from_numpy(distance_transform_edt(mask) + distance_transform_edt(~mask))
    worst = float((from_outline * (changed != mask)).max())
    figure(f"worst miss {worst:.1f} px")
    assert worst <= 2
    assert out[..., 2][from_outline > 2].mean() < 0.002  # nothing of the hole's old content is left


@pytest.mark.parametrize(("middle", "degrees"), [(330 + 150j, 0), (300 + 200j, 17), (200 + 210j, -40)])
def test_the_pictures_corners_land_on_the_frames(middle, degrees, figure):
    ramp = torch.stack([X / 512, Y / 384, X * 0], -1)[None]
    out = nested(ramp, framed(rectangle(middle, 160, 120, degrees)))[0]
    shown = torch.complex(out[..., 0] * 512 - 256, out[..., 1] * 384 - 192)
    rim = rectangle(middle, 156, 116, degrees) & ~rectangle(middle, 150, 110, degrees)
    miss = float((middle + shown * 160 / 512 * cmath.exp(1j * math.radians(degrees)) - PLACE).abs()[rim].max())
    figure(f"{miss:.2f} px")
    assert miss <= 2


def test_what_overlaps_an_alpha_hole_stays_in_front():
    image, hand = photo("coffee", SIZE), rectangle(256 + 230j, 30, 110)
    mask = rectangle(256 + 192j, 200, 150) & ~hand
    out = nested(image, framed(mask))
    assert error(out[0][rectangle(256 + 230j, 26, 106)], image[0][rectangle(256 + 230j, 26, 106)]) < 1e-3
    assert error(out[0][mask], image[0][mask]) > 0.05


def test_a_soft_hole_blends():
    mask = (70 - (PLACE - (256 + 192j)).abs()).div(30).clamp(0, 1)
    image = (mask > 0).float()[None, ..., None].repeat(1, 1, 1, 3)
    edge = (mask > 0.1) & (mask < 0.45)
    assert error(nested(image, framed(mask))[0, ..., 0][edge], 1 - mask[edge]) < 0.1


@pytest.mark.parametrize("name", ["round", "tilted", "tilted_wide"])
def test_a_framed_spiral_closes_up_and_untwists(name):
    spiral = framed(FRAMES[name])
    twisted = nested(photo("coffee", SIZE), spiral, "twist")
    assert error(nested(nested(twisted, spiral, "untwist"), spiral, "twist"), twisted) <= 0.01
    # The logarithm's cut runs left from the centre, and must not show.
    row, column = round(spiral.center[1] * 384), round(spiral.center[0] * 512)
    steps = twisted[0, row - 6 : row + 6, : column - 20].diff(dim=0).abs().mean((1, 2))
    assert steps.max() < 2.5 * steps.median()


def test_masks_that_are_no_frame():
    spiral = run("EscherConformal")
    assert run("EscherFrameFromMask", geometry=spiral, mask=torch.zeros(1, 64, 64)) is spiral
    for mask, words in [(X < 0, "no solid area"), (~FRAMES["round"], "invert the mask")]:
        with pytest.raises(ValueError, match=words):
            framed(mask)
