"""The demo and the gallery with a model of the user's own: Stable Diffusion 1.5, narrow and with random weights."""

import argparse
import asyncio
import contextlib
import io
import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import aiohttp
import comfy.sd1_clip
import comfy.supported_models
import own_model
import pytest
import torch
from comfy.taesd.taesd import TAESD
from comfy_server import Server, install, node, serve
from demo import jobs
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


def command(name, *arguments):
    ready = os.environ | {"ESCHER_READY": "1"}
    return {"args": [sys.executable, ROOT / "scripts" / name, *arguments], "env": ready, "text": True}


def script(name, *arguments):
    return subprocess.run(**command(name, *arguments), capture_output=True)


async def upload_and_watch(server):
    """As the page does: upload a photo and a mask on it, and see whether a run sends live previews."""
    Image.new("RGBA", (8, 8)).save(picture := io.BytesIO(), "PNG")
    original = json.dumps({"filename": "mine.png", "type": "input"})
    async with aiohttp.ClientSession(server.url, raise_for_status=True) as session:
        for route, fields in (("image", {}), ("mask", {"subfolder": "clipspace", "original_ref": original})):
            form = aiohttp.FormData(fields)
            form.add_field("image", picture.getvalue(), filename="mine.png")
            await session.post(f"/upload/{route}", data=form)
        async with session.ws_connect("/ws") as socket:
            prompt = jobs("")["circle_limit"] | {"picture": node("PreviewImage", images=["decoded", 0])}
            prompt["sampler"]["inputs"]["steps"] = 4
            server.run(prompt)
            with contextlib.suppress(asyncio.TimeoutError):
                while (await socket.receive(5)).type == aiohttp.WSMsgType.TEXT:
                    pass
                return not socket.closed
    return False


@pytest.fixture(scope="module")
def visit(files, tmp_path_factory):
    """One visit to the demo, from its start to Ctrl+C, with a checkpoint and a phone's photo that lies on its side."""
    if os.name == "nt":
        pytest.skip("needs SIGINT")
    out, photo = tmp_path_factory.mktemp("demo"), tmp_path_factory.mktemp("phone") / "my photo.JPG"
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (96, 64), "red").save(photo, "JPEG", exif=exif)
    (out / "input").mkdir()
    Image.new("RGB", (8, 8)).save(out / "input" / "last time.png")
    options = "--checkpoint", files["checkpoint"], *SMALL, "--out", out, "--image", photo, "--serve"
    # A test run in the background inherits a SIGINT that is ignored.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(**command("demo.py", *options), stdout=subprocess.PIPE, preexec_fn=heed) as demo:
        try:
            server = Server(next(found for line in demo.stdout for found in re.findall(r"http\S+", line)), out, demo)
            seen = {"offered": server.request("/object_info/LoadImage")["LoadImage"]["input"]["required"]["image"][0]}
            with ThreadPoolExecutor(1) as pool:  # the browser tests leave an event loop running in this thread
                seen["previews"] = pool.submit(asyncio.run, upload_and_watch(server)).result()
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    return seen | {"out": out}


def test_the_demo_keeps_photos_and_masks_from_visit_to_visit(visit):
    assert "last time.png" in visit["offered"]
    assert (visit["out"] / "input" / "mine.png").is_file()
    assert (visit["out"] / "input" / "clipspace" / "mine.png").is_file()


def test_the_demo_shows_live_previews(visit):
    assert visit["previews"]


def test_the_first_template_opens_with_the_demos_photo(visit):
    loader = json.loads((ROOT / "workflows" / "01_photo_spiral.json").read_text(encoding="utf-8"))["nodes"][0]
    assert loader["widgets_values"][0] in visit["offered"]
    picture = Image.open(visit["out"] / "input" / loader["widgets_values"][0])
    assert picture.size == (64, 96) and picture.getpixel((0, 0))[0] > 250


def test_the_demo_paints_with_a_checkpoint(visit):
    (picture,) = map(Image.open, visit["out"].glob("print_gallery*.png"))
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
    assert Image.open(tmp_path / "gallery.png").size == (6 * 384, 24 + 384)
    rows = {line[:46].strip(): line[46:].split() for line in (tmp_path / "gallery.txt").read_text().splitlines()[1:]}
    for ours in ("finished picture", "coarse_start"):
        assert float(rows[f"correlation, {ours}"][0]) > float(rows["correlation, the paper, 128 steps"][0])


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
        (["--image", __file__], "cannot be read"),
    ],
)
def test_incomplete_options_are_refused(arguments, words, tmp_path):
    assert words in script("demo.py", *arguments, "--out", tmp_path).stderr
