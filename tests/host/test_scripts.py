"""The demo and the gallery with a model of the user's own: Stable Diffusion 1.5, narrow and with random weights."""

import argparse
import os
import subprocess
import sys

import comfy.sd1_clip
import comfy.supported_models
import own_model
import pytest
import torch
from comfy.taesd.taesd import TAESD
from comfy_server import install, node, serve
from PIL import Image
from safetensors.torch import save_file

from support.hosting import HOST, ROOT
from support.models import UNET, randomised

SMALL = ["--size", "64", "--steps", "8", "--prompt", "a mirror that shows a mirror"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my models")
    shape = {"model_channels": 320, "context_dim": 768, "num_res_blocks": [1], "channel_mult": [1]}
    config = comfy.supported_models.SD15(UNET | shape | {"transformer_depth": [1], "transformer_depth_output": [1, 1]})
    config.set_inference_dtype(torch.float32, None)
    parts = {
        "unet": ("model.diffusion_model.", config.get_model({}).diffusion_model),
        "clip": ("cond_stage_model.transformer.", comfy.sd1_clip.SDClipModel().transformer),
        "vae": ("first_stage_model.", TAESD()),
    }
    whole = {}
    for name, (prefix, module) in parts.items():
        weights = {key: value.half() for key, value in randomised(module).state_dict().items()}
        save_file(weights, folder / f"{name}.safetensors")
        whole |= {prefix + key: value for key, value in weights.items()}
    save_file(whole, folder / "checkpoint.safetensors")
    yield {name: str(folder / f"{name}.safetensors") for name in (*parts, "checkpoint")}
    for path in folder.iterdir():
        path.unlink()


def script(name, *arguments):
    ready = os.environ | {"ESCHER_READY": "1"}
    return subprocess.run(
        [sys.executable, ROOT / "scripts" / name, *arguments], env=ready, capture_output=True, text=True
    )


def test_the_demo_paints_with_a_checkpoint(files, tmp_path):
    done = script("demo.py", "--checkpoint", files["checkpoint"], *SMALL, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    (picture,) = map(Image.open, tmp_path.glob("print_gallery*.png"))
    assert picture.size == (64, 64)
    assert SMALL[-1] in picture.info["prompt"]
    assert '"cfg": 6' in picture.info["prompt"]
    assert len(picture.getcolors(4096)) > 10


def test_the_gallery_writes_a_sheet_and_figures_from_separate_files(files, tmp_path):
    parts = [word for name in ("unet", "clip", "vae") for word in (f"--{name}", files[name])]
    done = script(
        "bench.py", "gallery", *parts, "--clip-type", "stable_diffusion", "--cfg", "1", *SMALL, "--out", tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert Image.open(tmp_path / "gallery.png").size == (5 * 384, 24 + 384)
    rows = {line[:46].strip(): line[46:].split() for line in (tmp_path / "gallery.txt").read_text().splitlines()[1:]}
    assert float(rows["correlation, finished picture"][0]) > float(rows["correlation, the paper, 128 steps"][0])


def test_the_host_accepts_fluxs_four_files(tmp_path, monkeypatch):
    """FLUX's second text encoder cannot be made small, so this graph is validated and not run."""
    unet, first, second, vae = (tmp_path / name / f"{name}.safetensors" for name in ("flux", "clip", "t5", "ae"))
    for path in (unet, first, second, vae):
        path.parent.mkdir()
        save_file({}, path)
    monkeypatch.setattr(sys, "argv", ["", *map(str, ("--unet", unet, "--clip", first, second, "--vae", vae))])
    options = own_model.parse(argparse.ArgumentParser())
    nodes, inputs = own_model.loaders(options, "words")
    nodes |= {"spiral": node("EscherConformal"), "sampler": node("EscherKSampler", **inputs, geometry=["spiral", 0])}
    install(tmp_path)
    with serve(HOST, tmp_path, *own_model.server_flags(options, tmp_path)) as server:
        assert server.queue(nodes | {"save": node("SaveImage", images=["sampler", 2])})
    assert inputs["cfg"] == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--checkpoint", "nowhere"], "not a file"),
        (["--unet", __file__], "go together"),
        (["--prompt", "a cat"], "reads no text"),
    ],
)
def test_incomplete_options_are_refused(arguments, words):
    assert words in script("demo.py", *arguments).stderr
