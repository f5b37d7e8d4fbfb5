"""Short memory, cancelling, progress and devices."""

import comfy.model_management as management
import pytest
import torch
from comfy.cli_args import LatentPreviewMethod, args

from escher.nodes.host import painting, upscaling
from support.hosting import run
from support.models import empty, tiny_upscaler, toy_inputs, with_lora
from support.pictures import photo

SPIRAL = run("EscherConformal")
LAYOUT = run("EscherDiscLayout", radius=1.1, window_size=64)[0]


def braid(inputs, **settings):
    return run("EscherKSampler", **inputs, latent_image=empty(96), geometry=SPIRAL, steps=14, **settings)[0]["samples"]


def sample(inputs):
    return run("EscherFieldSampler", **inputs, layout=LAYOUT, steps=4)


def pixels(field):
    return torch.stack([window.levels[0] for window in field.windows]).float()


def repaired(inputs):
    return pixels(run("EscherFieldRepair", **inputs, field=sample(inputs), steps=3))


@pytest.mark.parametrize("job", ["braid", "field"])
def test_scarce_memory_changes_nothing_even_with_a_lora(job, monkeypatch, tmp_path, figure):
    upscaler = tiny_upscaler(tmp_path)
    make = repaired if job == "field" else lambda inputs: braid(inputs, upscale_model=upscaler)
    monkeypatch.setattr(painting, "LARGEST_BATCH", 1)
    inputs = toy_inputs()
    bare = make(inputs)
    inputs["model"] = with_lora(inputs["model"])
    ample = make(inputs)
    assert not torch.allclose(ample, bare, atol=1e-2)

    # The host manages "cpu:0" as it would a GPU. With no memory free there, every load evicts all else.
    management.unload_all_models()
    device, free, evictions = torch.device("cpu:0"), management.get_free_memory, []
    inputs["model"].load_device = inputs["vae"].patcher.load_device = device

    def scarce(dev=None, torch_free_too=False):
        return ((1, 1) if torch_free_too else 1) if dev == device else free(dev, torch_free_too)

    monkeypatch.setattr(management, "get_free_memory", scarce)
    monkeypatch.setattr(management, "DISABLE_SMART_MEMORY", True)
    inputs["model"].add_callback("on_detach_after", lambda *_: evictions.append(1))
    short = make(inputs)
    figure(f"{len(evictions)} evictions, largest difference {float((short - ample).abs().max())}")
    management.unload_all_models()
    assert len(evictions) >= 2
    assert torch.equal(short, ample)


def test_the_model_is_loaded_once_per_wave_and_not_per_window(toy, monkeypatch):
    loads, load = [], management.load_models_gpu
    monkeypatch.setattr(
        management,
        "load_models_gpu",
        lambda models, *a, **k: loads.append(models[0] is toy["model"]) or load(models, *a, **k),
    )
    field = run("EscherFieldSampler", **toy, layout=run("EscherDiscLayout", radius=3, window_size=64)[0], steps=1)
    assert sum(loads) == 1
    patches = len(run("EscherFieldRepair", **toy, field=field, steps=1).windows) - len(field.windows)
    assert sum(loads) - 1 <= 9 < patches / 5


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
def test_window_batches_halve_when_memory_runs_out(toy, error):
    sizes, model = [], toy["model"].clone()

    def limited(apply, arguments):
        sizes.append(len(arguments["input"]))
        if sizes[-1] > 2:
            raise error
        return apply(arguments["input"], arguments["timestep"], **arguments["c"])

    model.set_model_unet_function_wrapper(limited)
    assert (pixels(sample(toy | {"model": model})) - pixels(sample(toy))).abs().max() <= 1
    assert sizes[0] > 2
    assert max(sizes[4:]) == 2


@pytest.mark.parametrize("job", ["braid", "field"])
def test_a_decode_that_runs_out_of_memory_loses_no_sampling(job, monkeypatch):
    inputs, layout = toy_inputs(), run("EscherDiscLayout", radius=0.5, window_size=256)[0]
    make = {
        "braid": lambda: run("EscherKSampler", **inputs, latent_image=empty(256), geometry=SPIRAL, steps=4)[2],
        "field": lambda: pixels(run("EscherFieldSampler", **inputs, layout=layout, steps=4)) / 255,
    }[job]
    ample, network, refused = make(), inputs["vae"].first_stage_model, []
    decode = network.decode

    def limited(latent):
        if latent.shape[-2:].numel() > 16 * 16:
            refused.append(1)
            raise RuntimeError("MPS backend out of memory")
        return decode(latent)

    monkeypatch.setattr(network, "decode", limited)
    assert (make() - ample).abs().mean() < 0.02
    assert refused


def cancelling(monkeypatch, owner, name, calls):
    """Presses Cancel during the first call of a method, and counts the calls."""
    original = getattr(owner, name)

    def method(*arguments, **settings):
        calls.append(1)
        management.interrupt_current_processing(len(calls) == 1 or management.processing_interrupted())
        return original(*arguments, **settings)

    monkeypatch.setattr(owner, name, method)


@pytest.mark.parametrize("during", ["step", "window", "decode", "upscale", "zoom_frame", "flight_frame"])
def test_cancel_stops_at_once_and_the_next_run_is_right(during, monkeypatch, tmp_path):
    inputs, upscaler, calls = toy_inputs(), tiny_upscaler(tmp_path), []
    network, field = inputs["model"].model.diffusion_model, sample(inputs)
    monkeypatch.setattr(painting, "LARGEST_BATCH", 1)
    monkeypatch.setattr(upscaling, "UPSCALE_TILE", 64)

    def film(node, **inputs):
        return run(node, **inputs, seconds=0.3, width=32).get_components().images

    job, owner, name = {
        "step": (lambda: braid(inputs), network, "forward"),
        "window": (lambda: pixels(sample(inputs)), network, "forward"),
        "decode": (lambda: pixels(sample(inputs)), inputs["vae"], "decode"),
        "upscale": (lambda: braid(inputs, upscale_model=upscaler), upscaler.model, "forward"),
        "zoom_frame": (lambda: film("EscherZoomLoop", image=photo(size=(64, 64)), geometry=SPIRAL), painting.comfy.utils.ProgressBar, "update"),
        "flight_frame": (lambda: film("EscherFieldFlight", field=field), painting.comfy.utils.ProgressBar, "update"),
    }[during]  # fmt: skip
    expected = job()
    cancelling(monkeypatch, owner, name, calls)
    with pytest.raises(management.InterruptProcessingException):
        job()
    assert len(calls) == 1
    assert torch.equal(job(), expected)


@pytest.mark.parametrize("method", [LatentPreviewMethod.NoPreviews, LatentPreviewMethod.Latent2RGB])
@pytest.mark.parametrize("job", ["braid", "adaptive", "sample", "repair"])
def test_one_progress_bar_moves_forward_and_previews_obey_the_setting(
    toy, job, method, progress, monkeypatch, tmp_path
):
    monkeypatch.setattr(args, "preview_method", method)
    field, settings = (
        sample(toy),
        {"schedule": run("EscherSchedule", time_travel=0.75), "upscale_model": tiny_upscaler(tmp_path)},
    )
    if job != "sample":
        progress.clear()
    if job == "repair":
        run("EscherFieldRepair", **toy, field=field, steps=3, window_scale=2)
    elif job != "sample":
        braid(toy, sampler_name="euler" if job == "braid" else "dpm_fast", **settings)
    values, totals, previews = zip(*progress, strict=True)
    assert list(values) == sorted(values)
    assert len(set(totals)) == 1
    assert values[-1] == totals[0] or job == "adaptive"  # dpm_fast skips numbers, in the stock node too
    assert any(previews) == (method == LatentPreviewMethod.Latent2RGB)


def test_apples_gpu_is_given_no_warp(monkeypatch):
    """It lacks float64 and bicubic grid_sample. This machine has no such device, so any use of it would fail."""
    monkeypatch.setattr(management, "get_torch_device", lambda: torch.device("mps"))
    image = photo(size=(64, 64))
    assert run("EscherWarp", image=image, geometry=SPIRAL, operator="untwist")[0].device.type == "cpu"
    field = run("EscherTilingField", image=image, geometry=run("EscherTiling"))
    assert run("EscherFieldRender", field=field, width=32)[0].device.type == "cpu"


@pytest.mark.parametrize("job", [braid, sample])
def test_only_float32_meets_the_models_tensors(toy, job):
    """Follows everything computed from the model's output, which on a Mac lives on the GPU."""

    class OnDevice(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, arguments=(), settings=None):
            result = super().__torch_function__(function, types, arguments, settings)
            dtypes.update(v.dtype for v in (*arguments, result) if type(v) is torch.Tensor)
            return result

    dtypes, model = set(), toy["model"].clone()
    model.set_model_unet_function_wrapper(
        lambda apply, a: apply(a["input"], a["timestep"], **a["c"]).as_subclass(OnDevice)
    )
    job(toy | {"model": model})
    assert torch.float32 in dtypes
    assert not dtypes & {torch.float64, torch.complex64, torch.complex128}
