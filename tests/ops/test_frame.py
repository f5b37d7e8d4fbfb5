"""Painted frames."""

import cmath
import math

import pytest
import torch
from scipy.ndimage import distance_transform_edt

from support import frames
from support.frames import framed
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


def nested(image, geometry, operator="droste", **settings):
    return frames.nested(image, geometry, operator, **settings)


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


@pytest.mark.parametrize("name", ["round", "tilted", "tilted_wide"])
def test_a_framed_spiral_closes_up_and_untwists(name):
    spiral = framed(FRAMES[name])
    twisted = nested(photo("coffee", SIZE), spiral, "twist")
    assert error(nested(nested(twisted, spiral, "untwist"), spiral, "twist"), twisted) <= 0.01
    # The logarithm's cut runs left from the centre, and must not show.
    row, column = round(spiral.eye[1] * 384), round(spiral.eye[0] * 512)
    steps = twisted[0, row - 6 : row + 6, : column - 20].diff(dim=0).abs().mean((1, 2))
    assert steps.max() < 2.5 * steps.median()


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        (rectangle(100 + 100j, 3, 3), "no solid area"),
        (rectangle(200 + 100j, 200, 8) | rectangle(104 + 200j, 8, 200), "trace all the way around"),
        (X > -1, "invert the mask"),
        (rectangle(130 + 190j, 100, 90) | rectangle(380 + 190j, 110, 80), "two frames"),
        (rectangle(256 + 6j, 300, 8), "too narrow"),
    ],
)
def test_masks_with_no_good_answer_say_what_to_paint(mask, words):
    with pytest.raises(ValueError, match=words):
        framed(mask)
