"""Zoom loops, before and after encoding."""

import math
from dataclasses import replace

import av
import pytest
import torch

from escher.ops.spirals.zoom import zoom_frames
from support.hosting import run
from support.pictures import FAMILIES, centres, gradient, photo, psnr


def twist(image, spiral, **size):
    return run("EscherWarp", image=image, geometry=spiral, **size)[0]


def frames(image, spiral, size, count=16, inward=True):
    return torch.stack(
        list(zoom_frames(image[0].movedim(-1, 0), spiral, size, count, inward, 0.04, lambda: None))
    ).movedim(1, -1)


def even_scene(side=512):
    """A scene with the same detail at every depth, so that any pulse comes from the renderer."""
    x, y = (v - side / 2 for v in centres(side, side))
    depth, angle = torch.hypot(x, y).log() * (math.tau / math.log(4)), torch.atan2(y, x)
    waves = [(7 * depth + 13 * angle).sin(), (4 * depth - 31 * angle).sin(), (9 * depth).sin()]
    return 0.5 + 0.4 * torch.stack(waves, -1)[None]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_loop_is_seamless_steady_and_evenly_sharp(family, figure):
    spiral = run(family)
    loop = frames(twist(even_scene(), spiral), spiral, (216, 384), count=40)
    steps = (loop - loop.roll(1, 0)).abs().mean((1, 2, 3))
    sharpness = gradient(loop).mean((1, 2))
    pulse = float(sharpness.max() / sharpness.min() - 1)
    figure(f"closing step {steps[0] / steps[1:].max():.3f} of the largest other; sharpness varies {pulse:.1%}")
    assert steps[0] <= steps[1:].max()
    assert steps.max() < 1.05 * steps.min()
    assert pulse < 0.03


@pytest.mark.parametrize("family", FAMILIES)
def test_frames_show_the_scene_at_their_zoom(family):
    spiral, image = run(family, center_x=0.45), photo()
    loop = frames(twist(image, spiral), spiral, (256, 256), count=4)
    for index, frame in enumerate(loop):
        assert psnr(frame, twist(image, replace(spiral, zoom=4 ** (index / 4)), width=256, height=256)) > 28
    assert psnr(frames(twist(image, spiral), spiral, (256, 256), 4, inward=False)[1], loop[3]) > 60


def test_an_odd_sized_loop_plays_with_its_colours(tmp_path):
    spiral = run("EscherConformal")
    image = twist(photo(size=(97, 129)), spiral)
    run("EscherZoomLoop", image=image, geometry=spiral, seconds=1, fps=12).save_to(str(tmp_path / "loop.mp4"))
    with av.open(tmp_path / "loop.mp4") as video:
        played = (
            torch.stack([torch.from_numpy(frame.to_ndarray(format="rgb24")) for frame in video.decode(video=0)]) / 255
        )
        assert video.streams.video[0].average_rate == 12
    assert played.shape == (12, 98, 130, 3)
    assert (played[0].mean((0, 1)) - image.mean((0, 1, 2))).abs().max() < 0.012


@pytest.mark.parametrize("strands", [1, -1])
def test_in_moves_things_away_from_the_centre(strands):
    spiral, (x, y) = run("EscherConformal", strands=strands), (v - 128 for v in centres(256, 256))
    spot = (torch.hypot(x - 60, y) < 8).float()[None, ..., None].repeat(1, 1, 1, 3)
    first, second = frames(twist(spot, spiral), spiral, (256, 256), count=40)[:2, ..., 0]
    radius = torch.hypot(x, y)
    assert (second * radius).sum() / second.sum() > 1.02 * (first * radius).sum() / first.sum()
