"""Pictures and masks of every kind that ComfyUI passes around."""

import pytest
import torch

from support.hosting import run
from support.models import load_upscaler, tiny_upscaler
from support.pictures import FAMILIES, centres, error, gradient, photo, psnr

GEOMETRIES = [*FAMILIES, "EscherTiling"]


def warp(image, geometry="EscherConformal", **settings):
    return run("EscherWarp", image=image, geometry=run(geometry), **settings)


@pytest.mark.parametrize("size", [(1152, 832), (832, 1152), (131, 203)])
def test_any_shape_keeps_circles_round_and_edges_clean(size):
    image = photo(size=size)
    for feather in (0, 0.04):
        nested = warp(image, operator="droste", feather=feather)[0]
        for axis in (1, 2):
            assert all(error(nested.select(axis, edge), image.select(axis, edge)) < 1e-3 for edge in (0, -1))
    x, y = centres(*size)
    unit = min(size) / 2
    spot = (1 - torch.hypot(x - size[1] / 2 - 0.65 * unit, y - size[0] / 2) / (0.1 * unit)).clamp(min=0)
    twisted = warp(spot[None, ..., None].repeat(1, 1, 1, 3))[0][0, ..., 0]
    outer = twisted * (torch.hypot(x - size[1] / 2, y - size[0] / 2) > 0.35 * unit)
    spread = torch.linalg.eigvalsh(torch.stack([x, y]).flatten(1).cov(aweights=outer.flatten()))
    assert (spread[1] / spread[0]).sqrt() < 1.02
    assert (warp(torch.full((1, *size, 3), 0.7))[0] - 0.7).abs().max() < 1e-4


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_each_picture_of_a_batch_equals_its_single_run(geometry):
    images = torch.cat([photo(name, (96, 128)) for name in ("coffee", "rocket")])
    before = images.clone()
    both = warp(images, geometry, feather=0.05)[0]
    assert all(
        torch.allclose(both[i], warp(images[i : i + 1], geometry, feather=0.05)[0][0], atol=1e-6) for i in (0, 1)
    )
    assert torch.equal(images, before)


@pytest.mark.parametrize("scale", [None, 1, 2, 4])
def test_alpha_moves_with_the_colour_and_leaves_no_fringe(scale, tmp_path):
    x, y = centres(96, 96)
    alpha = (torch.hypot(x - 72, y - 40) < 18).float()[None, ..., None]
    rgba = torch.cat([alpha * torch.tensor([0.9, 0.8, 0.2]), alpha], -1)
    out, mask = warp(rgba, mask=alpha[..., 0], upscale_model=scale and tiny_upscaler(tmp_path, scale))
    assert out.shape == rgba.shape
    assert error(out[..., 3], mask) < 0.01
    assert (out[..., :3][out[..., 3] > 0.05] - torch.tensor([0.9, 0.8, 0.2])).abs().max() < 0.06


def test_masks_are_optional_resized_and_repeated():
    images = photo(size=(96, 128)).repeat(2, 1, 1, 1)
    for mask in (None, torch.zeros(1, 64, 64)):
        assert torch.equal(warp(images, mask=mask)[1], torch.zeros(2, 96, 128))
    small, full = ((centres(h, w)[0] < w / 4).float() for h, w in ((48, 48), (96, 128)))
    assert error(warp(images, mask=small)[1], warp(images, mask=full[None])[1]) < 0.01


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_pictures_come_back_as_float32(dtype):
    image = photo(size=(96, 96))
    out = warp(image.to(dtype))[0]
    assert out.dtype == torch.float32
    assert 0 <= out.min() <= out.max() <= 1
    assert psnr(out, warp(image)[0]) > 50


def test_a_poster_is_sharp_all_the_way_down(weights):
    small = warp(photo(), width=256, height=256)[0]
    esrgan = load_upscaler(weights / "realesr-animevideov3.safetensors")
    poster = warp(small, operator="project", width=1024, height=1024, upscale_model=esrgan, feather=0.04)[0]
    truth = warp(photo(), width=1024, height=1024)[0]
    enlarged = torch.nn.functional.interpolate(small.movedim(-1, 1), scale_factor=4, mode="bicubic").movedim(1, -1)
    inner = (slice(None), slice(448, 576), slice(448, 576))
    assert psnr(poster[inner], truth[inner]) > psnr(enlarged[inner], truth[inner]) + 5
    assert gradient(poster[inner]).mean() > 0.85 * gradient(truth[inner]).mean()


def test_oversized_and_mismatched_inputs_are_refused():
    image = photo(size=(32, 32)).repeat(2, 1, 1, 1)
    with pytest.raises(ValueError, match="megapixels"):
        warp(image, width=16384, height=16384)
    with pytest.raises(ValueError, match="batch of 2"):
        run("EscherZoomLoop", image=image, geometry=run("EscherConformal"))
    with pytest.raises(ValueError, match="needs a spiral"):
        run("EscherZoomLoop", image=image[:1], geometry=run("EscherTiling"))


def test_a_side_left_at_0_keeps_the_shape():
    image = photo(size=(96, 128))
    assert warp(image, width=64)[0].shape == (1, 48, 64, 3)
    assert warp(image, height=192)[0].shape == (1, 192, 256, 3)
    loop = run("EscherZoomLoop", image=image, geometry=run("EscherConformal"), height=48, seconds=0.1)
    assert loop.get_components().images.shape[1:3] == (48, 64)


def test_a_one_channel_picture_is_grey_everywhere():
    def results(image):
        yield warp(image)[0]
        yield run("EscherZoomLoop", image=image, geometry=run("EscherConformal"), seconds=0.1).get_components().images
        field = run("EscherTilingField", image=image, geometry=run("EscherTiling"))
        yield run("EscherFieldRender", field=field, width=32)[0]

    grey = photo(size=(48, 48))[..., :1]
    assert all(map(torch.equal, results(grey), results(grey.repeat(1, 1, 1, 3))))
    with pytest.raises(ValueError, match="grey, RGB or RGBA"):
        warp(grey.movedim(-1, 1))


def test_a_tilings_droste_of_a_very_wide_picture_is_finite():
    assert warp(photo(size=(16, 2048)), "EscherTiling", operator="droste")[0].isfinite().all()


def test_strands_0_is_named_wherever_it_cannot_work():
    image, spiral = photo(size=(32, 32)), run("EscherConformal", strands=0)
    for node, settings in (("EscherWarp", {"operator": "project"}), ("EscherZoomLoop", {})):
        with pytest.raises(ValueError, match="Set strands to 1"):
            run(node, image=image, geometry=spiral, **settings)


@pytest.mark.parametrize("periods", [1, -1, 2])
def test_keep_top_keeps_a_portraits_head(periods):
    x, y = centres(512, 512)
    head = (torch.hypot(x - 225, y - 100) < 85).float()[None]
    spiral = run("EscherConformal", periods=periods, keep_top=True)
    moved = run("EscherWarp", image=photo(), geometry=spiral, mask=head)[1]
    assert (moved * head).sum() > 0.8 * head.sum()
