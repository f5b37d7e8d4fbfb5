"""Every job with its model and its warps on another device than the CPU."""

import sys

import comfy.model_management as management
import pytest
import torch

from escher.nodes.host import pictures
from support.devices import GPU, PretendGpu, on_gpu
from support.hosting import run
from support.models import empty, tiny_upscaler, toy_inputs
from support.pictures import FAMILIES, centres, cut_out, photo

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the whole suite runs on the real GPU")


@pytest.fixture(params=["cuda", "mac"])
def gpu(request, monkeypatch):
    """On a Mac the model is on the GPU and the warps are not."""
    compute_device, warps_there = pictures.compute_device, request.param == "cuda"
    for name, module in list(sys.modules.items()):
        if name.startswith("escher.") and getattr(module, "compute_device", None) is compute_device:
            monkeypatch.setattr(module, "compute_device", lambda: GPU if warps_there else torch.device("cpu"))
    monkeypatch.setattr(management, "get_torch_device", lambda: GPU)
    with PretendGpu() as mode:
        yield mode
    management.unload_all_models()
    assert ("grid_sample", warps_there) in mode.calls


def arrived(*images):
    return all(not on_gpu(image) and image.isfinite().all() for image in images)


def test_the_pretend_gpu_objects_to_mixing():
    with PretendGpu(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2).to(GPU).sin() + torch.ones(2)


@pytest.mark.parametrize("node", [*FAMILIES, "EscherTiling", "EscherFrameFromMask"])
def test_warps_and_zooms(gpu, node, tmp_path):
    x, y = centres(48, 64)
    mask = (torch.hypot(x - 30, y - 20) < 9).float()[None]
    geometry = run(node, geometry=run("EscherConformal"), mask=mask)[0] if node == "EscherFrameFromMask" else run(node)
    geometry = geometry[0] if isinstance(geometry, tuple) else geometry
    image, upscaler = torch.cat([photo(size=(48, 64)), mask[..., None]], -1), tiny_upscaler(tmp_path, 2)
    for operator, feather in (("twist", 0.04), ("droste", 0), ("project", 0)):
        settings = {"operator": operator, "feather": feather, "upscale_model": upscaler}
        assert arrived(*run("EscherWarp", image=image, geometry=geometry, mask=mask, **settings))
    if node == "EscherConformal":
        assert arrived(run("EscherZoomLoop", image=image, geometry=geometry, seconds=0.1).get_components().images)


@pytest.mark.parametrize("node", ["EscherConformal", "EscherTiling"])
@pytest.mark.parametrize("sampler", ["euler", "dpmpp_2m_sde"])
def test_braids(gpu, node, sampler, tmp_path):
    latent = empty(64) | {"noise_mask": torch.rand(1, 1, 64, 64).round()}
    settings = {"schedule": run("EscherSchedule", time_travel=0.75), "upscale_model": tiny_upscaler(tmp_path)}
    latent, *images = run(
        "EscherKSampler",
        **toy_inputs(),
        latent_image=latent,
        geometry=run(node),
        steps=12,
        sampler_name=sampler,
        **settings,
    )
    assert arrived(latent["samples"], *images)


def test_editing(gpu, tmp_path):
    inputs, (image, mask) = toy_inputs() | {"steps": 2}, cut_out()
    layout = run("EscherFlatLayout", width=96, height=64, window_size=64)[0]
    masked = [[text, extra | {"mask": mask}] for text, extra in inputs["negative"]]
    inputs["positive"] = run("EscherFieldRegion", conditioning=masked, others=inputs["positive"])
    field = run("EscherImageToField", image=image, mask=mask, layout=layout)
    field = run("EscherFieldRepair", **inputs, field=run("EscherFieldSampler", **inputs, layout=layout, field=field))
    field = run("EscherFieldRepaint", **inputs, field=field, mask=1 - mask)
    field = run("EscherFieldUpscale", field=field, upscale_model=tiny_upscaler(tmp_path))
    assert arrived(*run("EscherFieldRender", field=field, width=48))


@pytest.mark.parametrize(
    "node", ["EscherDiscLayout", "EscherSphereLayout", "EscherEndlessLayout", "EscherFlatLayout", "EscherTiling"]
)
def test_fields(gpu, node):
    if node == "EscherTiling":
        geometry, (image, mask) = run(node, colours=2), cut_out()
        placed, preview = run("EscherTilingMotif", image=image, mask=mask, geometry=geometry, scale=4)
        assert arrived(placed, preview)
        field = run("EscherTilingField", image=placed, geometry=geometry)
    else:
        inputs = toy_inputs() | {"steps": 2}
        if node == "EscherSphereLayout":
            inputs |= {"sky": inputs["negative"], "sampler_name": "euler_ancestral_cfg_pp"}
        sides = {"width": 128, "height": 96, "wrap": "horizontal"} if node == "EscherFlatLayout" else {}
        field = run("EscherFieldSampler", **inputs, layout=run(node, window_size=64, **sides)[0])
        field = run(
            "EscherFieldRepair", **inputs, field=field, window_scale=1 if node == "EscherEndlessLayout" else 1.5
        )
        assert ("scatter_add_", True) in gpu.calls
    for show in ("picture", "junctions"):
        assert arrived(*run("EscherFieldRender", field=field, width=48, camera_x=0.2, show=show))
    assert arrived(run("EscherFieldFlight", field=field, width=32, seconds=0.1).get_components().images)
    assert run("EscherSaveField", field=field)["escher_saved"]
    assert run("EscherExportViewer", field=field)["escher_saved"]
