"""Upscalers in warps, and the memory of large jobs."""

import comfy.model_management as management
import pytest
import torch
import torch.nn.functional as F

from escher.nodes import warps
from escher.nodes.host import memory, upscaling
from escher.ops import enlarging
from support.hosting import run
from support.memory import growth_of
from support.models import load_upscaler, tiny_upscaler
from support.pictures import photo, psnr


def warp(image, geometry, **settings):
    return run("EscherWarp", image=image, geometry=geometry, **settings)[0]


def counted(upscaler):
    """A list that fills with the pixels of each tile that an upscaler is given."""
    tiles = []
    upscaler.model.register_forward_pre_hook(lambda _, given: tiles.append(given[0][0, 0].numel()))
    return tiles


@pytest.mark.parametrize("node", ["EscherConformal", "EscherTiling"])
def test_blocks_of_detail_give_the_warp_of_the_whole_upscaled_picture(weights, node, monkeypatch, figure):
    esrgan, image, geometry = (
        load_upscaler(weights / "realesr-animevideov3.safetensors"),
        photo(size=(160, 200)),
        run(node),
    )
    settings = {"width": 1000, "height": 800, "operator": "droste"}
    whole = warp(upscaling.upscale(esrgan, image.movedim(-1, 1)).movedim(1, -1), geometry, **settings)
    monkeypatch.setattr(enlarging, "BLOCK", 400)
    tiles = counted(esrgan)
    ours, without = (psnr(warp(image, geometry, **settings, **more), whole) for more in ({"upscale_model": esrgan}, {}))
    figure(f"{ours:.1f} dB from {len(tiles)} blocks; {without:.1f} dB with no upscaler")
    assert len(tiles) >= 4
    assert ours > 42 > without + 10


def test_only_what_is_magnified_is_upscaled(tmp_path):
    upscaler, image = tiny_upscaler(tmp_path), photo(size=(768, 1024))
    tiles, shares = counted(upscaler), []
    for node, width in (("EscherConformal", 64), ("EscherConformal", 400), ("EscherTiling", 2048)):
        warp(image, run(node), width=width, upscale_model=upscaler)
        shares.append(sum(tiles) / image[0, ..., 0].numel())
        tiles.clear()
    assert shares[0] == 0
    assert 0.02 < min(shares[1:]) <= max(shares[1:]) < 0.5


def test_a_12_megapixel_photo_with_a_4x_upscaler_makes_a_poster_under_4_gb(figure):
    before, peak = growth_of(
        "from pathlib import Path; from support.models import tiny_upscaler; import torch.nn.functional as F\n"
        "image, upscaler = photo(size=(4000, 3000)), tiny_upscaler(Path(sys.argv[1]))\n"
        "upscaler.model.forward = lambda x: F.interpolate(x, scale_factor=4)",
        "run('EscherWarp', image=image, geometry=run('EscherConformal'), width=4961, height=7016, upscale_model=upscaler)",
    )
    figure(f"{peak / 1e9:.2f} GB")
    assert before < peak < 4e9


def test_a_batch_takes_its_result_and_little_more(figure):
    before, peak = growth_of(
        "image = photo(size=(720, 1280)).repeat(64, 1, 1, 1)",
        "run('EscherWarp', image=image, geometry=run('EscherConformal'), operator='droste')",
    )
    result = 64 * 720 * 1280 * 12
    figure(f"{(peak - before) / result:.2f} times the result")
    assert result < peak - before < 1.5 * result


def test_a_batch_in_runs_equals_the_batch_at_once(monkeypatch):
    images = torch.cat([photo(name, (48, 64)) for name in ("coffee", "rocket", "chelsea", "astronaut", "coffee")])
    settings = {"image": images, "geometry": run("EscherConformal"), "mask": images[:3, ..., 0]}
    whole = run("EscherWarp", **settings)
    monkeypatch.setattr(warps, "RUN_PIXELS", 4 * 48 * 64)
    assert all(map(torch.allclose, run("EscherWarp", **settings), whole))


@pytest.mark.parametrize(("free", "index"), [(4e9, 0), (1e9, None)])
def test_a_gpu_is_asked_for_room_and_left_if_it_has_none(monkeypatch, free, index):
    gpu, asked = torch.device("cpu:0"), []
    monkeypatch.setattr(memory, "compute_device", lambda: gpu)
    monkeypatch.setattr(management, "free_memory", lambda needed, device: asked.append((needed, device)))
    monkeypatch.setattr(management, "get_free_memory", lambda device: free * len(asked))
    assert memory.reserved_device(4096**2).index == index
    assert asked[0][0] > 4096**2 * 32 and asked[0][1] == gpu


def test_an_upscaler_that_runs_out_is_retried_after_the_hosts_clean_up(tmp_path, monkeypatch):
    upscaler, events = tiny_upscaler(tmp_path, 2), []

    def limited(pixels):
        events.append(pixels.shape[-1])
        if pixels.shape[-1] > 256:
            raise torch.OutOfMemoryError
        return F.interpolate(pixels, scale_factor=2)

    upscaler.model.forward = limited
    monkeypatch.setattr(management, "soft_empty_cache", lambda *_: events.append("cleaned"))
    picture = photo(size=(64, 300)).movedim(-1, 1)
    assert psnr(upscaling.upscale(upscaler, picture), F.interpolate(picture, scale_factor=2)) > 60
    assert events[events.index(300) :][:3] == [300, "cleaned", 256]


def test_an_upscaler_runs_on_its_own_gpu_whatever_the_default_is(tmp_path, monkeypatch):
    upscaler = tiny_upscaler(tmp_path, 2)
    if not hasattr(upscaler, "patcher"):
        pytest.skip("this ComfyUI has one device for everything")
    monkeypatch.setattr(management, "load_models_gpu", lambda *_, **__: None)
    monkeypatch.setattr(management, "get_torch_device", lambda: torch.device("meta"))
    upscaler.model.to(upscaler.patcher.load_device)
    assert upscaling.upscale(upscaler, photo(size=(16, 16)).movedim(-1, 1)).std() > 0.1
