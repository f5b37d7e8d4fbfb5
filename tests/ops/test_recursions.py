"""Perspective, round and cut-out recursions."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from skimage.transform import ProjectiveTransform, warp

from escher.ops.spirals.recursion import Chart, NoRecursion, Recursion, box, homography, transform
from escher.ops.spirals.zoom import zoom_frames
from support.braiding import braid
from support.frames import framed, nested, polygon, ramp
from support.hosting import run
from support.measures import decoded
from support.pictures import centres, error, photo, psnr

SIZE = (384, 512)
X, Y = centres(*SIZE)
SCREENS = {
    "from the left": [[250, 110], [420, 140], [415, 250], [245, 290]],
    "from below": [[190, 120], [310, 115], [350, 260], [150, 270]],
    "slightly": [[100, 100], [260, 104], [258, 218], [101, 224]],
}


def dragged(corners, periods=1, **settings):
    names = [f"{corner}_{axis}" for corner in ("top_left", "top_right", "bottom_right", "bottom_left") for axis in "xy"]
    places = dict(zip(names, (np.array(corners) / SIZE[::-1]).ravel(), strict=True))
    return run("EscherFrame", geometry=run("EscherConformal", periods=periods), **places | settings)


@given(st.lists(st.floats(-0.12, 0.12), min_size=10, max_size=10), st.floats(0.5, 2))
def test_the_chart_turns_the_recursion_into_a_shift(offsets, aspect):
    corners = box(0.3, 0.3, 0.7, 0.7) + np.reshape(offsets[:8], (4, 2)) * 0.7 + offsets[8:]
    try:
        recursion = Recursion.between(box(0, 0, 1, 1), corners)
        chart = Chart(recursion, canvas := recursion.canvas((200, round(200 * aspect))))
    except NoRecursion:
        assume(False)
    outer = np.random.default_rng(0).random((200, 2))
    inner = transform(homography(box(0, 0, 1, 1), corners), outer)
    points = [canvas.to_plane(*torch.from_numpy(p * [canvas.width, canvas.height]).T) for p in (outer, inner)]
    there, here = (torch.complex(*chart.log(*p)) for p in points)
    assert ((there - here - recursion.period).exp() - 1).abs().max() < 1e-4
    back = chart.in_plane(*chart.exp(there.real, there.imag))
    assert (torch.stack(back) - torch.stack(points[0])).abs().max() < 1e-4


@pytest.mark.parametrize("how", ["painted", "painted, with a thumb on a corner", "dragged"])
@pytest.mark.parametrize("name", SCREENS)
def test_a_perspective_copys_corners_land_on_the_frames(name, how, figure):
    corners = np.array(SCREENS[name], float)
    mask = polygon(corners, SIZE) & (torch.hypot(X - corners[2, 0], Y - corners[2, 1]) > 25 * ("thumb" in how))
    geometry = dragged(corners) if how == "dragged" else framed(mask, shows="whole")
    shown = nested(ramp(SIZE), geometry, "droste")[0, ..., :2].numpy()
    ring = (
        mask
        & polygon(corners * 0.94 + 0.06 * corners.mean(0), SIZE)
        & ~polygon(corners * 0.85 + 0.15 * corners.mean(0), SIZE)
    )
    ring &= torch.hypot(X - corners[2, 0], Y - corners[2, 1]) > 30
    found = ProjectiveTransform.from_estimate(shown[ring].astype(float), torch.stack([X, Y], -1)[ring].double().numpy())
    miss = np.hypot(*(found(box(0, 0, 1, 1)) - corners).T).max()
    figure(f"{miss:.2f} px")
    assert miss <= 1.5


def test_perspective_can_be_turned_off():
    mask = polygon(np.array(SCREENS["from below"]), SIZE)
    assert max(map(abs, framed(mask).recursion.horizon)) > 0.1
    assert framed(mask, perspective=False).recursion.horizon == pytest.approx((0, 0), abs=1e-6)


def test_the_copy_shows_the_chosen_part():
    geometry = dragged(SCREENS["slightly"], shows_left=0.1, shows_top=0.15, shows_right=0.8, shows_bottom=0.9)
    shown = nested(ramp(SIZE), geometry, "droste")[0, ..., :2]
    assert shown[103, 103].tolist() == pytest.approx([0.11, 0.17], abs=0.012)
    assert shown[215, 255].tolist() == pytest.approx([0.785, 0.88], abs=0.012)


@pytest.mark.parametrize("periods", [0, 1])
def test_a_perspective_zoom_closes_and_a_poster_agrees(periods, figure):
    geometry = dragged(SCREENS["from the left"], periods)
    picture = nested(photo("coffee", SIZE), geometry)
    assert psnr(nested(picture, geometry, "project"), picture) > 30
    loop = torch.stack(list(zoom_frames(picture[0].movedim(-1, 0), geometry, (192, 256), 24, True, 0.04, lambda: None)))
    steps = (loop - loop.roll(1, 0)).abs().mean((1, 2, 3))
    # In perspective the view changes faster at some depths than at others, so the step is held against its neighbours.
    figure(f"closing step {steps[0] / steps[[1, -1]].max():.3f} of the larger one beside it")
    assert 0 < steps[0] <= 1.05 * steps[[1, -1]].max()
    if periods:
        assert error(nested(nested(picture, geometry, "untwist"), geometry), picture) < 0.015


def test_the_braid_paints_in_perspective_and_with_a_frame_for_each_latent(toy):
    corners = np.array(SCREENS["from below"], float)
    masks = torch.stack([polygon(corners / 2, (192, 256)), polygon(corners / 2 + [60, 20], (192, 256))])
    latent, _, picture = braid(toy, {"samples": torch.zeros(2, 16, 24, 32)}, framed(masks, 0, shows="whole"), steps=12)
    for item, shift in enumerate(([0, 0], [60, 20])):
        to_whole = ProjectiveTransform.from_estimate(corners / 2 + shift, box(0, 0, 256, 192))
        for image, least in ((picture, 0.85), (decoded(toy, latent), 0.7)):
            plain = image[item].numpy()
            copy = warp(plain, lambda at, move=to_whole: move(at + 0.5) - 0.5)
            assert np.corrcoef(copy[masks[item]].ravel(), plain[masks[item]].ravel())[0, 1] > least


def test_an_ellipse_shows_an_ellipse():
    geometry = dragged(box(206, 152, 306, 232), shape="ellipse", shows_left=0.1, shows_right=0.9)
    shown = nested(ramp(SIZE), geometry)[0]
    radius = torch.hypot((shown[..., 0] - 0.5) / 0.4, (shown[..., 1] - 0.5) / 0.5)
    assert 0.98 < radius.max() < 1.005
    hole = torch.hypot((X - 256) / 50, (Y - 192) / 40)
    changed = (nested(ramp(SIZE), geometry, "droste") - ramp(SIZE))[0].abs().amax(-1) > 0.02
    assert changed[(hole > 0.3) & (hole < 0.97)].all() and not changed[hole > 1.03].any()


@pytest.mark.parametrize(
    ("corners", "words"),
    [
        ([[300, 100], [200, 100], [200, 200], [300, 200]], "cross"),
        ([[200, 100], [300, 200], [300, 100], [200, 200]], "cross"),
        ([[300, 250], [200, 250], [200, 100], [300, 100]], "right way up"),
        ([[2, 2], [510, 2], [510, 382], [2, 382]], "well inside"),
    ],
)
def test_impossible_corners_are_refused(corners, words):
    with pytest.raises(ValueError, match=words):
        dragged(corners)


def flower():
    """As Load Image gives a cut-out: colours that grow redder outward, green where it is clear, and a mask."""
    radius, angle = torch.hypot(X - 256, Y - 192), torch.atan2(Y - 192, X - 256)
    alpha = (radius < 140 + 45 * (5 * angle).cos()).float()[None, ..., None]
    return torch.stack([radius / 200, 1 - alpha[0, ..., 0], alpha[0, ..., 0]], -1)[None].clamp(0, 1), 1 - alpha[..., 0]


@pytest.mark.parametrize("way", ["mask", "default brush", "alpha"])
def test_a_cut_outs_copies_stack_behind_one_another(way):
    image, mask = flower()
    geometry = run("EscherConformal", inset_scale=0.5)
    if way != "alpha":
        geometry = run("EscherFrameFromMask", geometry=geometry, mask=mask * (1 if way == "mask" else 0.7))[0]
    else:
        image = torch.cat([image, 1 - mask[..., None]], -1)
    stack, stack_mask = run("EscherWarp", image=image, geometry=geometry, operator="droste", mask=mask)
    assert error(stack[..., 3], 1 - mask) < 1e-3 > error(stack_mask, mask)
    # To the right a petal of the second copy is in front; to the left the first shows between two of them.
    assert stack[0, 192, 256 + 80, 0] == pytest.approx(160 / 200, abs=0.02)
    assert stack[0, 192, 256 - 60, 0] == pytest.approx(60 / 200, abs=0.02)
    spiral = nested(image, geometry)
    assert spiral[..., 3].min() > 0.99
    assert max(spiral[..., 1].max(), (stack[..., 1] * stack[..., 3]).max()) < 0.02
    assert psnr(nested(spiral, geometry, "project"), spiral) > 30


def test_gaps_that_no_copy_covers_stay_clear_in_a_spiral():
    radius = torch.hypot(X - 256, Y - 192)
    spiral = nested(photo("coffee", SIZE), framed((radius < 120) | (radius > 180)))
    assert float(spiral[..., 3].mean()) == pytest.approx(np.log(1.5) / np.log(4), abs=0.05)
