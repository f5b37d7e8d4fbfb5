"""Masks as people paint them, on scikit-image's astronaut."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from escher.ops.spirals.zoom import zoom_frames
from support.frames import framed, greenness, magnified, nested, painted_green, polygon, ramp, seeded_frame
from support.hosting import run
from support.pictures import centres, error, photo, psnr

SIZE = (512, 512)
X, Y = centres(*SIZE)
IMAGE = photo()


def block(top, bottom, left, right):
    return ((top < Y) & (bottom > Y) & (left < X) & (right > X)).float()


def dab(x, y, radius):
    return (torch.hypot(X - x, Y - y) < radius).float()


CLEAN = block(260, 420, 170, 330)
OUTLINE = CLEAN - block(270, 410, 180, 320)
NOISE = torch.rand(SIZE, generator=torch.Generator().manual_seed(0))
SLOPPY = {
    "default brush": 0.7 * CLEAN,
    "two coats": 0.91 * CLEAN,
    "faint": 0.2 * CLEAN,
    "uneven coats": CLEAN * (0.3 + 0.4 * (X > 220) + 0.3 * (Y > 340)),
    "grainy": CLEAN * (0.5 + 0.5 * NOISE),
    "stray pixel": CLEAN + block(30, 31, 480, 481),
    "stray dabs": CLEAN + dab(60, 60, 12) + dab(355, 330, 10),
    "stray stroke": CLEAN + block(40, 60, 350, 480),
    "specks": CLEAN - block(300, 305, 250, 255) - dab(247, 375, 3),
    "streak": CLEAN - block(330, 333, 170, 300),
    "outline": 0.7 * OUTLINE,
    "open outline": OUTLINE * (1 - block(250, 275, 240, 252)),
    "thick outline": CLEAN - block(290, 390, 200, 300),
}


@pytest.fixture(scope="module")
def clean():
    return nested(IMAGE, framed(CLEAN))


@pytest.mark.parametrize("name", SLOPPY)
def test_sloppy_paint_gives_the_clean_frames_picture(name, clean):
    assert psnr(nested(IMAGE, framed(SLOPPY[name])), clean) > 40


@pytest.mark.parametrize("mask", [torch.zeros(1, 64, 64), torch.zeros(1, *SIZE), torch.full((2, *SIZE), 1 / 255)])
def test_an_opaque_pictures_mask_leaves_the_spiral_as_it_is(mask):
    assert framed(mask) == run("EscherConformal")


def test_a_wobbly_rectangle_is_not_taken_for_perspective():
    wobble = 2.5 * (X / 9).sin() + 2.5 * (Y / 7).sin()
    mask = torch.minimum(90 - (X - 250).abs(), 60 - (Y - 300).abs()) + wobble > 0
    assert framed(mask).recursion.horizon == pytest.approx((0, 0), abs=1e-6)


@pytest.mark.parametrize(
    "mask",
    [block(300, 420, 60, 260), CLEAN * (1 - block(350, 430, 225, 275))],
    ids=["off-centre", "hand on the centre"],
)
def test_awkward_frames_give_a_spiral_and_no_smear(mask):
    geometry = framed(mask)
    assert magnified(geometry, SIZE) < 0.01
    outside = torch.from_numpy(ndimage.distance_transform_edt(mask == 0) > 2)
    assert error(nested(IMAGE, geometry, "droste")[0][outside], IMAGE[0][outside]) < 1e-4


def test_200_frames(figure):
    refused, smeared, painted = 0, [], []
    for seed in range(200):
        mask = seeded_frame(seed)
        try:
            geometries = framed(mask), framed(mask, periods=0)
        except ValueError:
            refused += 1
            continue
        green = painted_green(torch.zeros(1, *mask.shape, 3), mask)
        smeared += [magnified(geometry, mask.shape) for geometry in geometries]
        painted += [float((nested(green, geometry)[..., 1] > 0.05).float().mean()) for geometry in geometries]
    figure(f"{refused} refused; at worst {max(painted):.2%} painted-out colour and {max(smeared):.2%} magnified")
    assert refused <= 4
    assert max(painted) < 0.001
    assert max(smeared) < 0.01


@pytest.mark.parametrize("feather", [0, 0.05])
@pytest.mark.parametrize("periods", [0, 1])
def test_a_green_screen_never_shows(periods, feather):
    """The green is antialiased, and so reaches a little beyond its mask."""
    soft = (70.5 - torch.hypot(X - 300, Y - 280)).clamp(0, 1)
    grey = torch.full((1, *SIZE, 3), 0.5).lerp(torch.tensor([0.0, 1, 0]), soft[None, ..., None])
    geometry = framed(soft > 0.5, periods)
    picture = nested(grey, geometry, feather=feather, width=700)
    loop = torch.stack(list(zoom_frames(picture[0].movedim(-1, 0), geometry, (200, 300), 3, True, 0.04, lambda: None)))
    assert max(greenness(picture).max(), greenness(loop.movedim(1, -1)).max()) < 0.01


def test_a_slanted_bezel_stays_straight_when_it_is_magnified():
    corners = np.array([[200, 200], [330, 211], [321, 311], [191, 300]])
    mask = polygon(corners, SIZE)
    white_near = (
        torch.from_numpy(ndimage.distance_transform_edt(~mask) < 20).float()[None, ..., None].repeat(1, 1, 1, 3)
    )
    large = nested(white_near, framed(mask, 0), width=2048, height=2048)[0, :, 4 * 215 : 4 * 315, 0]
    edge = large[4 * 196 : 4 * 216].sum(0).double().numpy()
    along = np.arange(len(edge))
    assert np.abs(edge - np.polyval(np.polyfit(along, edge, 1), along)).max() < 0.6  # the mask's steps are 4 pixels


def test_a_taller_output_shows_nothing_mirrored_or_smeared():
    x, y, *_ = framed(CLEAN, 0).mapping("twist", SIZE, (1024, 576))(*centres(1024, 576))[0]
    assert -1 < min(x.min(), y.min()) < max(x.max(), y.max()) < 513
    assert (y.diff(dim=0) > 0).float().mean() > 0.98


def test_the_fit_is_shown():
    geometry, fit = run("EscherFrameFromMask", geometry=run("EscherConformal"), mask=CLEAN[None], image=IMAGE * 0)
    assert fit.shape == (1, 512, 512, 3)
    assert fit[0, 280, 200].tolist() == pytest.approx([0.75, 0.41, 0.11], abs=0.01)
    assert fit[0, 260, 250].min() == fit[0, round(geometry.center[1] * 511), round(geometry.center[0] * 511)].min() == 1
    assert fit[0, 100, 100].max() == 0


def test_each_picture_of_a_batch_gets_its_own_frame():
    images = torch.cat([photo(name, (128, 160)) for name in ("coffee", "rocket", "chelsea")])
    masks = torch.zeros(3, 128, 160)
    masks[0, 20:60, 30:80], masks[1, 60:110, 90:140] = 1, 0.7
    together = nested(images, framed(masks))
    for item in range(3):
        assert torch.equal(together[item], nested(images[item : item + 1], framed(masks[item]))[0])
    with pytest.raises(ValueError, match="frames for 3 pictures, and the batch has 2"):
        nested(images[:2], framed(masks))


def test_a_tracked_screen_recurses_without_jitter(figure):
    size, random = (216, 320), np.random.default_rng(0)
    start = np.array([[90, 60], [190, 72], [186, 140], [94, 150]])
    masks = torch.stack([polygon(start + [2.3 * t, 0.7 * t] + random.normal(0, 0.5, (4, 2)), size) for t in range(16)])

    def jitter(pictures):
        """How unsteadily the copy moves, in the picture's own pixels."""
        shown = pictures[:, 90:96, 140:146, :2] * torch.tensor(size[::-1])
        return float(shown.diff(2, dim=0).abs().median())

    together = jitter(nested(ramp(size), framed(masks, 0)))
    alone = jitter(torch.cat([nested(ramp(size), framed(mask, 0)) for mask in masks]))
    figure(f"{together:.2f} px, against {alone:.2f} px fitted one by one")
    assert together < min(1, alone / 2)
