"""Round and cut-out spirals beside G'MIC's, and finding the geometry of finished ones."""

import math
import time
from functools import partial

import numpy as np
import torch
from PIL import Image, ImageDraw

from benchmarks.harness import benchmark, report
from support.frames import framed, nested, polygon
from support.hosting import run
from support.pictures import photo
from support.recursion import PHOTO_SPIRALS, drawn_spiral

SIDE = 1024


def _drawing(paint):
    sheet = Image.new("RGBA", (3 * SIDE, 3 * SIDE))
    paint(ImageDraw.Draw(sheet), lambda z: (1.5 * SIDE * (1 + z.real), 1.5 * SIDE * (1 + z.imag)), 1.5 * SIDE)
    return torch.from_numpy(np.array(sheet.resize((SIDE, SIDE), Image.Resampling.LANCZOS)))[None] / 255


def clock(pen, at, unit):
    for radius, colour in ((1, "#5a3a12"), (0.985, "#d9a441"), (0.93, "#7a5218"), (0.915, "#f7f0dc")):
        pen.circle(at(0), radius * unit, colour)
    for minute in range(60):
        way, hour = -1j * np.exp(1j * math.tau * minute / 60), minute % 5 == 0
        pen.line([at(0.89 * way), at((0.8 if hour else 0.85) * way)], "#222", round(unit * (0.02 if hour else 0.007)))
        if hour:
            pen.text(at(0.65 * way), str(minute // 5 or 12), "#222", anchor="mm", font_size=0.22 * unit)


def flower(pen, at, unit):
    along = np.linspace(0, math.pi, 40)
    petal = np.concatenate([(1 - np.cos(along)) / 2 + 0.13j * np.sin(along) ** 0.8 * (1.3 - np.cos(along) * 0.5)] * 2)
    petal[40:] = petal[:40][::-1].conj()
    for ring, (length, colour) in enumerate(((0.96, (214, 60, 110)), (0.8, (240, 130, 160)))):
        for turn in (np.arange(12) + ring / 2) * math.tau / 12:
            pen.polygon([at(z) for z in petal * length * np.exp(1j * turn)], colour, (110, 20, 60), round(unit / 130))
    pen.circle(at(0), 0.2 * unit, "#f5c030", "#8a5a10", round(unit / 100))


def by_gmic(image, inset_scale, periods=1, strands=1, center=(0, 0), by_alpha=False):
    """G'MIC's souphead_droste10, antialiased. A cut-out is tiled by its transparency, which points outward."""
    import gmic

    settings = [100 * inset_scale, 100, periods, strands, 1, 0, 0, 0, *center, 3, 12, 1, 0, 90, 0, 0, 0, 0, 1]
    settings += [0, int(not by_alpha), int(by_alpha), 0, 0, 0, 0, 0, 1, 0, 0]
    pictures = gmic.ImageList([gmic.Image.from_yxc(image[0].numpy() * 255)])
    (result,) = gmic.run(f"souphead_droste10 {','.join(map(str, settings))}", pictures)
    return torch.from_numpy(np.array(result.yxc))[None].float().clamp(0, 255) / 255


def _round(inset_scale):
    ends = {"left": -1, "top": -1, "right": 1, "bottom": 1}
    corners = {
        f"{row}_{column}_{axis}": 0.5 + ends[edge] * inset_scale / 2
        for row in ("top", "bottom")
        for column in ("left", "right")
        for axis, edge in (("x", column), ("y", row))
    }
    return run("EscherFrame", geometry=run("EscherConformal"), shape="ellipse", **corners)


@report
def classics(options, base):
    """a clock and a cut-out flower beside G'MIC's, on one sheet"""
    face, bloom = _drawing(clock), _drawing(flower)
    cut_out = run("EscherFrameFromMask", geometry=run("EscherConformal", inset_scale=0.5), mask=1 - bloom[..., 3])[0]
    rows = [
        (face, nested(face[..., :3], _round(0.48)), by_gmic(face, 0.48)),
        (bloom, nested(bloom[..., :3], cut_out), by_gmic(bloom, 0.5, by_alpha=True)),
    ]
    sheet = Image.new("RGB", (3 * SIDE, 2 * SIDE + 60), "white")
    for column, title in enumerate(("The drawing", "Escher", "G'MIC")):
        ImageDraw.Draw(sheet).text((column * SIDE + 12, 8), title, "black", font_size=40)
        for row, pictures in enumerate(rows):
            picture = Image.fromarray(pictures[column][0].mul(255).round().byte().numpy()).convert("RGBA")
            sheet.paste(picture, (column * SIDE, 60 + row * SIDE), picture)
    options.out.mkdir(parents=True, exist_ok=True)
    sheet.save(options.out / "classics.png")
    print(options.out / "classics.png")


@report
def finding(options, base):
    """Escher Find Spiral on twenty spirals of photographs, six of them G'MIC's"""
    spirals = [(name, drawn_spiral(photo(name), size, **truth), truth) for name, size, truth in PHOTO_SPIRALS]
    peers = [("astronaut", 0.25, 1, 1), ("coffee", 0.4, 1, 1), ("chelsea", 0.3, 1, -1)]
    peers += [("rocket", 0.35, 1, 1), ("coffee", 0.2, 1, 2), ("astronaut", 0.5, 1, -2)]
    for name, scale, turns, steps in peers:
        # G'MIC's "strands" are our periods, its "periodicity" our strands, and it winds the other way.
        truth = {"inset_scale": scale, "periods": -steps, "strands": turns, "center_x": 0.5, "center_y": 0.5}
        spirals.append((f"{name}, G'MIC", by_gmic(photo(name, (SIDE, SIDE)), scale, turns, steps)[..., :3], truth))
    for name, picture, truth in spirals:
        started = time.perf_counter()
        try:
            found, text = run("EscherFindSpiral", image=picture)
        except ValueError:
            print(f"  {name:24} NOT FOUND")
            continue
        seconds, (x, y) = time.perf_counter() - started, found.center
        miss = math.hypot((x - truth["center_x"]) * picture.shape[2], (y - truth["center_y"]) * picture.shape[1])
        twist = (found.family.periods, found.family.strands) == (truth["periods"], truth["strands"])
        off = abs(found.inset_scale / truth["inset_scale"] - 1)
        print(f"  {name:24} {miss:5.2f} px {off:6.2%} {seconds:4.1f} s  {'' if twist else 'WRONG TWIST: '}{text}")


def _framing(side, corners, cut_out=False):
    def variant(kind):
        image, mask = photo(size=(side, side)), polygon(np.array(corners) * side, (side, side)) ^ cut_out
        if kind == "G'MIC":  # its mode that follows transparency, with no perspective
            return (partial(by_gmic, torch.cat([image, ~mask[None, ..., None]], -1), 0.35, by_alpha=True),)
        geometry = framed(mask)
        return (lambda: nested(image, geometry if kind == "the warp" else framed(mask)),)

    return {kind: partial(variant, kind) for kind in ("G'MIC", "the warp", "with fitting its mask")}


@benchmark(512, 2048, 6400)
def frame(side):
    """a photograph twisted in a painted rectangle"""
    return _framing(side, [[0.3, 0.35], [0.7, 0.35], [0.7, 0.7], [0.3, 0.7]])


@benchmark(512, 2048, 6400)
def perspective(side):
    """a photograph twisted in a slanted frame"""
    return _framing(side, [[0.5, 0.3], [0.85, 0.36], [0.83, 0.62], [0.48, 0.7]])


@benchmark(512, 2048, 6400)
def cut_out(side):
    """a cut-out twisted"""
    return _framing(side, [[0.5, 0.05], [0.95, 0.5], [0.5, 0.95], [0.05, 0.5]], cut_out=True)
