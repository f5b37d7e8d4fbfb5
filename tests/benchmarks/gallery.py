"""Our own prompts under the paper's recipe and under ours, with any model: a contact sheet, and its figures."""

import statistics
import time

import torch
from comfy_server import install, node, serve
from own_model import loaders, server_flags
from PIL import Image, ImageDraw

from benchmarks.harness import report
from support.browsing import image_file
from support.hosting import HOST
from support.pictures import psnr
from support.recursion import CASES, breaks, correlation, seam_of

PROMPTS = [
    "A sunlit printmaker's workshop. In the middle of the back wall hangs a framed etching of this same workshop.",
    "A Victorian greenhouse full of ferns and iron stairs, with a tall mirror at its centre that shows the same greenhouse.",
    "An enamel tea tin among lemons on a kitchen table. The picture on the tin shows the same tin on the same table.",
    "A night market in the rain. A large screen above the middle of the street shows this same market.",
    "A ship's chart room with brass instruments. The map on the table is a drawing of this same room.",
    "A child's bedroom with wooden toys. An open doll's house in the middle holds this same bedroom.",
    "A snowy mountain railway station. A travel poster in the middle of the platform shows this same station.",
    "A tiled Lisbon courtyard. Through the arch in its middle lies the same courtyard again. Gouache.",
]
COLUMNS = [
    "the paper, 128 steps",
    "decoded latent",
    "finished picture",
    "12-step draft",
    "refined at 0.5",
    "coarse_start",
]
THUMBNAIL = 384


def graph(options, text, case, seed):
    """Nodes named after COLUMNS save those pictures."""
    nodes, inputs = loaders(options, text)
    inputs |= {"geometry": ["geometry", 0], "seed": seed}
    again = {"latent_image": ["ours", 0], "start": "twisted", "denoise": 0.5, "steps": 12, "seed": seed + 100}
    nodes |= {
        "geometry": node("EscherConformal", **case),
        "recipe": node("EscherSchedule", spacing="scheduler"),
        "paper": node("EscherKSampler", **inputs | {"steps": 128, "schedule": ["recipe", 0]}),
        "ours": node("EscherKSampler", **inputs),
        "halving": node("EscherSchedule", coarse_start=True),
        "coarse": node("EscherKSampler", **inputs | {"schedule": ["halving", 0]}),
        "draft": node("EscherKSampler", **inputs | {"steps": 12}),
        "again": node("EscherKSampler", **inputs | again),
        "decoded": node("VAEDecode", samples=["ours", 0], vae=inputs["vae"]),
        "refined": node("VAEDecode", samples=["again", 0], vae=inputs["vae"]),
    }
    sources = [["paper", 2], ["decoded", 0], ["ours", 2], ["draft", 2], ["refined", 0], ["coarse", 2]]
    return nodes | {name: node("SaveImage", images=source) for name, source in zip(COLUMNS, sources, strict=True)}


def figures(pictures, case):
    paper, latent, finished, draft, *_ = pictures
    found = {f"correlation, {name}": correlation(p, **case)[0] for name, p in zip(COLUMNS, pictures, strict=True)}
    return found | {
        "breaks along the canvas's edge, the paper": breaks(paper[0], torch.full((2,), 0.01), **case),
        "breaks along our seam": breaks(latent[0], seam_of(latent[0], **case), **case),
        "draft against the finished picture, dB": psnr(draft, finished),
    }


@report
def gallery(options, base):
    """our prompts with any model, beside the paper's recipe: a contact sheet and its figures"""
    prompts = [options.prompt] if options.prompt else PROMPTS
    options.out.mkdir(parents=True, exist_ok=True)
    sheet, rows = Image.new("RGB", (THUMBNAIL * len(COLUMNS), 24 + THUMBNAIL * len(prompts)), "white"), []
    for column, name in enumerate(COLUMNS):
        ImageDraw.Draw(sheet).text((column * THUMBNAIL + 6, 3), name, "black", font_size=16)
    install(base)
    with serve(HOST, base, "--output-directory", str(options.out), *server_flags(options, base)) as server:
        for seed, text in enumerate(prompts):
            started, case = time.monotonic(), CASES[(seed + 2) % len(CASES)]
            saved = server.run(graph(options, text, case, seed))
            files = [options.out / saved[name]["images"][0]["filename"] for name in COLUMNS]
            for column, file in enumerate(files):
                picture = Image.open(file).resize((THUMBNAIL, THUMBNAIL), Image.Resampling.LANCZOS)
                sheet.paste(picture, (column * THUMBNAIL, 24 + seed * THUMBNAIL))
            sheet.save(options.out / "gallery.png")
            rows.append(figures([image_file(file) for file in files], case))
            print(f"{seed + 1} of {len(prompts)}: {time.monotonic() - started:.0f} s", flush=True)
    lines = [f"{'':46}{'median':>8}{'least':>8}{'most':>8}"]
    for name in rows[0]:
        values = [row[name] for row in rows]
        lines.append(f"{name:46}{statistics.median(values):8.3f}{min(values):8.3f}{max(values):8.3f}")
    (options.out / "gallery.txt").write_text("\n".join(lines) + "\n")
    print(*lines, options.out / "gallery.png", sep="\n")
