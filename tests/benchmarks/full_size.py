"""What whole jobs cost with FLUX.1-dev, its VAE and Real-ESRGAN x4plus at 1024², all with random weights."""

import time
from collections import Counter
from functools import cache, partial
from unittest.mock import patch

import comfy.model_management as management
import comfy.sd
import comfy.supported_models
import torch
import torch.nn.functional as F
from comfy.ldm.flux.model import FluxParams
from comfy.ldm.models.autoencoder import AutoencodingEngine
from safetensors.torch import save_file
from spandrel.architectures.ESRGAN import ESRGAN
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.harness import DEVICE, report
from escher_toy.loading import patcher
from support.hosting import run
from support.measures import both_stages, decoded, plain
from support.models import FLUX, empty, known, load_upscaler, randomised, tiny_upscaler, toy_inputs

SIDE, TOKENS, CAP = 1024, 512, 8 * 2**30
DEV = FLUX | {
    "context_in_dim": 4096, "vec_in_dim": 768, "hidden_size": 3072, "mlp_ratio": 4.0, "num_heads": 24, "depth": 19,
    "depth_single_blocks": 38, "axes_dim": [16, 56, 56],
}  # fmt: skip
AUTOENCODER = {
    "double_z": True, "z_channels": 16, "resolution": 256, "in_channels": 3, "out_ch": 3, "ch": 128,
    "ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": [], "dropout": 0.0,
}  # fmt: skip


def flux(dtype):
    config = comfy.supported_models.Flux(known(DEV, FluxParams))
    config.set_inference_dtype(dtype, None)
    return config.get_model({})


def autoencoder():
    parts = {
        f"{name.lower()}_config": {"target": f"comfy.ldm.modules.diffusionmodules.model.{name}", "params": AUTOENCODER}
        for name in ("Encoder", "Decoder")
    }
    regularizer = {"target": "comfy.ldm.models.autoencoder.DiagonalGaussianRegularizer"}
    return AutoencodingEngine(regularizer_config=regularizer, **parts)


def jobs(inputs, upscaler):
    def gallery(steps=48, **schedule):
        settings = {"steps": steps, "schedule": run("EscherSchedule", **schedule), "upscale_model": upscaler}
        return partial(run, "EscherKSampler", **inputs, latent_image=empty(SIDE), geometry=spiral, **settings)

    spiral = run("EscherConformal")
    return {
        "a plain picture, 28 steps": lambda: decoded(inputs, plain(inputs, empty(SIDE))),
        "the paper's recipe": gallery(128, spacing="scheduler"),
        "48 steps, exact off": gallery(exact="off"),
        "48 steps, the default": gallery(),
        "with coarse_start": gallery(coarse_start=True),
        "with time travel": gallery(time_travel=0.75),
        "with both": gallery(time_travel=0.75, coarse_start=True),
        "a 12-step draft": gallery(12),
        "an endless world, repaired": lambda: both_stages(inputs, run("EscherEndlessLayout", window_size=SIDE)[0]),
    }


def counting_inputs(folder, calls):
    """Networks that do no work, and count each picture that they are given by its height and width."""

    def noted(part, given, result):
        calls[(part, *given.shape[2:])] += len(given)
        return result

    inputs, upscaler = toy_inputs(), tiny_upscaler(folder)
    inputs["model"].set_model_unet_function_wrapper(lambda _, a: noted("model", a["input"], a["input"] / 2))
    inputs["vae"].decode = lambda z: noted("decode", z, F.interpolate(z[:, :3], scale_factor=8).movedim(1, -1))
    inputs["vae"].encode = lambda x: noted("encode", x.movedim(-1, 1), x[:, ::8, ::8, [0] * 16].movedim(-1, 1))
    upscaler.model.forward = lambda x: noted("upscale", x, F.interpolate(x, scale_factor=4))
    return inputs, upscaler


def teraflops():
    """The cost of one call of each full-size network, counted on the meta device, which needs no weights."""
    with torch.device("meta"):
        model, vae, upscaler = flux(torch.float32).diffusion_model, autoencoder(), ESRGAN()
    new = partial(torch.empty, device="meta")
    calls = {
        "model": lambda *size: model(new(1, 16, *size), new(1), new(1, TOKENS, 4096), new(1, 768), new(1)),
        "decode": lambda *size: vae.decoder(new(1, 16, *size)),
        "encode": lambda *size: vae.encoder(new(1, 3, *size)),
        "upscale": lambda *size: upscaler(new(1, 3, *size)),
    }

    @cache
    def cost(part, *size):
        # The host's attention asks how much memory is free, which the meta device cannot say.
        ample = patch.object(management, "get_free_memory", lambda _, both=False: (1e12, 0) if both else 1e12)
        with ample, FlopCounterMode(display=False) as counter:
            calls[part](*size)
        return counter.get_total_flops() / 1e12

    return cost


def real_inputs(folder):
    save_file(randomised(ESRGAN()).state_dict(), folder / "x4plus.safetensors")
    prompt = [[torch.randn(1, TOKENS, 4096), {"pooled_output": torch.randn(1, 768)}]]
    model, vae = patcher(randomised(flux(torch.bfloat16))), comfy.sd.VAE(randomised(autoencoder()).state_dict())
    inputs = {"model": model, "vae": vae, "positive": prompt, "negative": prompt}
    return inputs, load_upscaler(folder / "x4plus.safetensors")


def timed(job):
    """Seconds, and the most bytes that the GPU held."""
    torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    job()
    torch.cuda.synchronize()
    return time.perf_counter() - started, torch.cuda.max_memory_allocated()


def on_the_gpu(folder):
    work = jobs(*real_inputs(folder))
    baseline, *_ = work.values()
    baseline()  # loads the weights
    ordinary = timed(baseline)[1]
    print(f"\n{torch.cuda.get_device_name()}; the aim is at most 3 GB above a plain picture")
    for name, job in work.items():
        seconds, peak = timed(job)
        print(f"  {name:28}{seconds:8.1f} s {peak / 1e9:6.1f} GB {(peak - ordinary) / 1e9:+6.1f} GB", flush=True)
    management.unload_all_models()
    management.soft_empty_cache()
    ballast = torch.empty(max(torch.cuda.mem_get_info()[0] - CAP, 0), dtype=torch.uint8, device=DEVICE)
    print("\nwith all but 8 GB of it taken; the aim is to finish")
    for name in ("48 steps, the default", "an endless world, repaired"):
        seconds, peak = timed(work[name])
        print(f"  {name:28}{seconds:8.1f} s {(peak - ballast.numel()) / 1e9:6.1f} GB", flush=True)


@report
def full_size(options, base):
    """TFLOP of whole jobs with FLUX.1 at 1024², and on a GPU their time and memory; that needs 32 GB of RAM"""
    calls, cost, totals = Counter(), teraflops(), {}
    print(f"  {'':28}{'steps':>6}{'model':>8}{'VAE':>6}{'upscaler':>9}{'TFLOP':>8}  the paper's over it")
    for name, job in jobs(*counting_inputs(base, calls)).items():
        calls.clear()
        job()
        parts, steps = Counter(), sum(count for (part, *_), count in calls.items() if part == "model")
        for (part, *size), count in calls.items():
            parts[part] += count * cost(part, *size)
        totals[name] = total = parts.total()
        ratio = f"{totals[paper] / total:6.2f}" if (paper := "the paper's recipe") in totals else ""
        vae = parts["decode"] + parts["encode"]
        print(
            f"  {name:28}{steps:6}{parts['model']:8.0f}{vae:6.0f}{parts['upscale']:9.0f}{total:8.0f}{ratio}", flush=True
        )
    if DEVICE.type == "cuda":
        on_the_gpu(base)
