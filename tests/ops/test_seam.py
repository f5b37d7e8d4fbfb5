"""The seam between a picture's outermost copy and the next."""

import cmath

import pytest
import torch

from escher.ops.spirals.zoom import zoom_frames
from support.braiding import warp
from support.hosting import run
from support.pictures import centres, error, photo, psnr
from support.recursion import inward

SIDE = 512
PLACE = torch.complex(*centres(SIDE, SIDE)) - 256 - 256j


def discs(*places):
    return sum(((PLACE - at).abs() < r).float() for at, r in places)[None, ..., None].repeat(1, 1, 1, 3)


@pytest.mark.parametrize("periods", [0, 1, -2])
@pytest.mark.parametrize("feather", [0, 0.02])
def test_the_seam_goes_around_what_only_one_copy_has(periods, feather):
    spiral, factor = run("EscherConformal", periods=periods), complex(inward(0.25, periods))
    # One disc is cut by the canvas's edge, one by that edge a copy further in, and one lies across the band's inside.
    on_edge, on_inset, deep = (256 + 20j, 16), (256j * factor, 16 * abs(factor)), (-215 + 30j, 16)
    picture = discs(on_edge, on_inset, deep)
    result = warp(picture, "project", spiral, feather=feather)[0][0, ..., 0]

    def at(place, radius):
        return float(result[(PLACE - place).abs() < radius].mean())

    assert at(on_edge[0], 14) > 0.99  # as painted
    assert at(on_edge[0] * factor, 5) < 0.01  # and no half of it recurs
    assert at(on_inset[0], on_inset[1] - 1) > 0.98
    assert at(deep[0] * factor, 16 * abs(factor) - 1) > 0.95


def test_at_most_the_outer_15_percent_stays_as_painted():
    noise = torch.rand(1, SIDE, SIDE, 3, generator=torch.Generator().manual_seed(0))
    rim = (torch.maximum(PLACE.real.abs(), PLACE.imag.abs()) > 0.85 * 256)[None, ..., None]
    result = warp(torch.where(rim, noise, 0), "project", run("EscherConformal", periods=0))[0]
    assert error(result * rim, noise * rim) < 1e-4
    inner = torch.maximum(PLACE.real.abs(), PLACE.imag.abs()) < 64
    assert result[0][inner].mean() < 0.01


def test_a_zoom_has_the_posters_seam():
    spiral, picture = run("EscherConformal"), photo()
    frame = next(zoom_frames(picture[0].movedim(-1, 0), spiral, (SIDE, SIDE), 4, True, 0.02, lambda: None))
    poster, at_edge = warp(picture, "project", feather=0.02)[0], warp(warp(picture, "untwist")[0], "twist")[0]
    inner = PLACE.abs() < 100
    frame = frame.movedim(0, -1)[inner]
    assert psnr(frame, poster[0][inner]) > 32 > 25 > psnr(frame, at_edge[0][inner])


def test_a_wider_poster_repeats_beyond_the_picture_without_a_cut_at_its_edge():
    picture = discs((256 + 20j, 16), (cmath.rect(150, 1), 20))
    poster = warp(picture, "project", width=768, height=512)[0]
    assert poster[0, 256:296, 620:660].max() < 0.01


def test_a_mask_takes_its_pictures_seam():
    pictures = torch.cat([photo(name, (256, 256)) for name in ("coffee", "astronaut")])
    result, mask = warp(pictures, "project", mask=pictures[..., 1])
    assert error(result[..., 1], mask) < 1e-5
    assert error(result[1:], warp(pictures[1:], "project")[0]) < 1e-6
