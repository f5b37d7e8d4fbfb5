"""Start a real ComfyUI and make one picture of each kind, from a photograph and with the toy models.

With a model of your own, it makes the Print Gallery picture only.
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path
from typing import Any

import own_model
from comfy_server import Prompt, install, node, serve
from environment import ROOT, enter

TOY: dict[str, Any] = {"model": ["toy", 0], "vae": ["toy", 1], "positive": ["toy", 2], "negative": ["toy", 4]}
EXAMPLE = "example.png"
PROMPT = "A sunlit printmaker's workshop. In the middle of the back wall hangs a framed etching of this same workshop."


def braided(geometry: dict[str, Any], side: int) -> Prompt:
    return {
        "toy": node("EscherToy"),
        "geometry": geometry,
        "latent": node("EmptyLatentImage", width=side, height=side),
        "sampler": node("EscherKSampler", **TOY, latent_image=["latent", 0], geometry=["geometry", 0], seed=1),
        "decoded": node("VAEDecode", samples=["sampler", 0], vae=["toy", 1]),
    }


def field(layout: dict[str, Any], zoom: float, **zones: Any) -> Prompt:
    return {
        "toy": node("EscherToy"),
        "layout": layout,
        "sampler": node("EscherFieldSampler", **TOY, layout=["layout", 0], **zones),
        "repair": node("EscherFieldRepair", **TOY, field=["sampler", 0], **zones),
        "picture": node("EscherFieldRender", field=["repair", 0], width=1024, zoom=zoom),
    }


def print_gallery(nodes: Prompt, inputs: dict[str, Any]) -> Prompt:
    return nodes | {
        "geometry": node("EscherConformal", inset_scale=0.33),
        "sampler": node("EscherKSampler", **inputs, geometry=["geometry", 0], seed=3),
        "picture": node("ImageFromBatch", image=["sampler", 2]),
    }


def jobs(photo: str) -> dict[str, Prompt]:
    """Each job's result is its node `picture`."""
    return {
        "photo_spiral": {
            "photo": node("LoadImage", image=photo),
            "geometry": node("EscherConformal", keep_top=True),
            "picture": node("EscherWarp", image=["photo", 0], geometry=["geometry", 0]),
        },
        "print_gallery": print_gallery(*own_model.loaders(own_model.parse(argparse.ArgumentParser(), []), "")),
        "endless_world": field(node("EscherEndlessLayout", window_size=256), 1),
        "seamless_texture": field(node("EscherFlatLayout", width=384, height=384, window_size=256), 0.5),
        "hyperbolic_field": field(node("EscherDiscLayout", window_size=256), 2.35),
        "circle_limit": braided(node("EscherTiling"), 384)
        | {
            "field": node("EscherTilingField", image=["decoded", 0], geometry=["geometry", 0]),
            "picture": node("EscherFieldRender", field=["field", 0], width=1024),
        },
        "sphere": field(node("EscherSphereLayout", window_size=256), 1, ground=["toy", 3]),
    }


def place_example(photo: Path | None, folder: Path) -> None:
    """The templates open with example.png: the given photograph, else that of the last visit, else an astronaut."""
    from PIL import Image, ImageOps
    from skimage import data

    folder.mkdir(exist_ok=True)
    if photo or not (folder / EXAMPLE).exists():
        try:
            image = ImageOps.exif_transpose(Image.open(photo or Path(data.data_dir) / "astronaut.png"))
        except OSError as error:
            raise RuntimeError(f"--image {photo} cannot be read ({error}). Choose a PNG, JPEG or WebP.") from error
        (image.convert("RGB") if image.mode == "CMYK" else image).save(folder / EXAMPLE, icc_profile=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "demo-output", help="where the pictures go")
    parser.add_argument("--image", type=Path, help="your own photograph to warp, and to open the templates with")
    parser.add_argument("--serve", action="store_true", help="leave ComfyUI open afterwards; uploads are kept in --out")
    options = own_model.parse(parser)
    if options.image and not options.image.is_file():
        parser.error(f"--image {options.image} is not a file")
    host = enter()
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder)
        install(base)
        # What is uploaded, painted or saved in the open UI must outlive the temporary folder.
        kept = out if options.serve else base
        place_example(options.image, kept / "input")
        flags = [
            "--output-directory",
            str(out),
            "--input-directory",
            str(kept / "input"),
            "--user-directory",
            str(kept),
        ]
        flags += ["--preview-method", "auto" if options.serve else "none", *own_model.server_flags(options, base)]
        with serve(host, base, *flags) as server:
            own = {"print_gallery": print_gallery(*own_model.loaders(options, options.prompt or PROMPT))}
            for title, prompt in (own if options.model else jobs(EXAMPLE) | own).items():
                started = time.monotonic()
                saved = server.run(prompt | {"save": node("SaveImage", images=["picture", 0], filename_prefix=title)})
                print(
                    f"{out / saved['save']['images'][0]['filename']} ({time.monotonic() - started:.1f} s)", flush=True
                )
            if options.serve:
                print(f"ComfyUI is at {server.url} (Ctrl+C stops it). Try Templates > ComfyUI-Escher.", flush=True)
                with contextlib.suppress(KeyboardInterrupt):
                    server.process.wait()


if __name__ == "__main__":
    try:
        main()
    except RuntimeError as error:
        raise SystemExit(str(error)) from None
