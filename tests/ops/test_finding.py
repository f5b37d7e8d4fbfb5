"""Recovering a spiral's geometry, and stopping a poster or zoom that has the wrong one."""

import math

import numpy as np
import pytest
import torch

from support.frames import framed, nested, polygon
from support.hosting import run
from support.pictures import FAMILIES, photo, psnr
from support.recursion import PHOTO_SPIRALS, drawn_spiral


@pytest.mark.parametrize(("name", "size", "settings"), PHOTO_SPIRALS[::2])
def test_the_geometry_of_a_spiral_that_we_did_not_draw(name, size, settings, figure):
    found, text = run("EscherFindSpiral", image=drawn_spiral(photo(name), size, **settings))
    miss = math.hypot(
        (found.center[0] - settings["center_x"]) * size[1], (found.center[1] - settings["center_y"]) * size[0]
    )
    figure(f"{miss:.2f} px, {abs(found.inset_scale / settings['inset_scale'] - 1):.2%}")
    assert (found.family.periods, found.family.strands) == (settings["periods"], settings["strands"])
    assert found.inset_scale == pytest.approx(settings["inset_scale"], rel=0.01)
    assert miss <= 1
    assert f"periods {settings['periods']}, strands {settings['strands']}" in text


def test_a_spiral_from_a_tilted_frame_is_found_well_enough_for_a_poster():
    mask = polygon(np.array([[200, 180], [340, 220], [300, 360], [160, 320]]), (512, 512))
    picture = nested(photo(), framed(mask))
    assert psnr(nested(picture, run("EscherFindSpiral", image=picture)[0], "project"), picture) > 30


@pytest.mark.parametrize("image", [photo(), photo("coffee"), torch.zeros(1, 64, 64, 3), torch.rand(1, 8, 300, 3)])
def test_a_picture_that_is_no_spiral_says_so(image):
    with pytest.raises(ValueError, match="does not repeat"):
        run("EscherFindSpiral", image=image)


@pytest.mark.parametrize("wrong", [{"periods": 1}, {"inset_scale": 0.25}, {"center_x": 0.5}])
def test_a_wrong_geometry_stops_and_names_the_right_one(wrong):
    right = {"inset_scale": 0.3, "periods": -2, "center_x": 0.42}
    picture, geometry = nested(photo(), run("EscherConformal", **right)), run("EscherConformal", **right | wrong)
    words = r"inset_scale 0\.(300|299)\d, periods -2, strands 1, center_x 0\.(420|419)"
    with pytest.raises(ValueError, match=words):
        nested(picture, geometry, "project")
    with pytest.raises(ValueError, match=words):
        run("EscherZoomLoop", image=picture, geometry=geometry)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_right_geometry_is_never_stopped(family):
    """Not even on a noisy picture whose copies barely agree, or at sizes where they are a few pixels."""
    noise = torch.randn(1, 256, 384, 3, generator=torch.Generator().manual_seed(0))
    for settings in ({"inset_scale": 0.02, "periods": 0}, {"inset_scale": 0.7, "periods": 3, "strands": 2}):
        geometry = run(family, **settings)
        picture = (nested(photo("coffee", (256, 384)), geometry) + 0.15 * noise).clamp(0, 1)
        assert nested(picture, geometry, "project", width=48).shape == (1, 32, 48, 3)
