"""Command-line options for a model of the user's own, and the nodes that load it."""

import argparse
import json
from pathlib import Path
from typing import Any

from comfy_server import Prompt, node

FOLDERS = {
    "checkpoint": "checkpoints",
    "unet": "diffusion_models",
    "clip": "text_encoders",
    "vae": "vae",
    "upscaler": "upscale_models",
}


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text).absolute()


def parse(parser: argparse.ArgumentParser, arguments: list[str] | None = None) -> argparse.Namespace:
    group = parser.add_argument_group("your own model, in place of the toy")
    source = group.add_mutually_exclusive_group()
    source.add_argument("--checkpoint", type=_file, help="one file with the model, its text encoders and its VAE")
    source.add_argument("--unet", type=_file, help="a diffusion model alone, such as flux1-dev.safetensors")
    group.add_argument("--clip", type=_file, nargs="+", help="its one or two text encoders")
    group.add_argument("--clip-type", default="flux", help="as in ComfyUI's CLIP loaders (default: flux)")
    group.add_argument("--vae", type=_file, help="its VAE")
    group.add_argument("--upscaler", type=_file, help="an upscale model for the twists")
    group.add_argument("--prompt", help="what the picture shows")
    group.add_argument("--cfg", type=float, help="default: 6 for Stable Diffusion's UNets, else 1")
    group.add_argument("--steps", type=int, default=48, help="default: 48")
    group.add_argument("--size", type=int, help="the picture's side (default: 1024, and 512 for the toy)")
    options = parser.parse_args(arguments)
    if not (bool(options.unet) == bool(options.clip) == bool(options.vae)) or len(options.clip or ()) > 2:
        parser.error("--unet, --clip (one or two files) and --vae go together")
    options.model = options.checkpoint or options.unet
    if options.prompt and not options.model:
        parser.error("--prompt needs --checkpoint or --unet: the toy model reads no text")
    options.size = options.size or (1024 if options.model else 512)
    return options


def server_flags(options: argparse.Namespace, base: Path) -> list[str]:
    """Flags that let ComfyUI find the files where they lie."""
    folders = {}
    for name, folder in FOLDERS.items():
        if given := getattr(options, name):
            folders[folder] = "\n".join(str(path.parent) for path in (given if name == "clip" else [given]))
    (base / "models.yaml").write_text(json.dumps({"own": folders}, ensure_ascii=False), encoding="utf-8")
    return ["--extra-model-paths-config", str(base / "models.yaml")]


def _cfg(model: Path) -> float:
    from safetensors import safe_open

    if model.suffix == ".ckpt":
        return 6
    with safe_open(model, "pt") as weights:
        return 6 if any("input_blocks" in key for key in list(weights.keys())) else 1


def loaders(options: argparse.Namespace, text: str) -> tuple[Prompt, dict[str, Any]]:
    """Nodes that load the model and read `text`, and the inputs of Escher KSampler that they provide."""
    nodes = {"latent": node("EmptyLatentImage", width=options.size, height=options.size)}
    inputs: dict[str, Any] = {"model": ["model", 0], "latent_image": ["latent", 0], "steps": options.steps}
    if options.upscaler:
        nodes["upscaler"] = node("UpscaleModelLoader", model_name=options.upscaler.name)
        inputs["upscale_model"] = ["upscaler", 0]
    if not options.model:
        nodes["model"] = node("EscherToy", scenes="gallery")
        return nodes, inputs | {"vae": ["model", 1], "positive": ["model", 2], "negative": ["model", 4]}
    if options.checkpoint:
        nodes["model"] = node("CheckpointLoaderSimple", ckpt_name=options.checkpoint.name)
        clip, inputs["vae"] = ["model", 1], ["model", 2]
    else:
        nodes["model"] = node("UNETLoader", unet_name=options.unet.name, weight_dtype="default")
        nodes["vae"] = node("VAELoader", vae_name=options.vae.name)
        first, *second = (path.name for path in options.clip)
        nodes["clip"] = (
            node("DualCLIPLoader", clip_name1=first, clip_name2=second[0], type=options.clip_type)
            if second
            else node("CLIPLoader", clip_name=first, type=options.clip_type)
        )
        clip, inputs["vae"] = ["clip", 0], ["vae", 0]
    for name, words in (("positive", text), ("negative", "")):
        nodes[name], inputs[name] = node("CLIPTextEncode", clip=clip, text=words), [name, 0]
    return nodes, inputs | {"cfg": _cfg(options.model) if options.cfg is None else options.cfg}
