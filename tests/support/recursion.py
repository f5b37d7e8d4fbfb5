"""How well a picture repeats, measured from the closed form of a conformal spiral and with none of the pack's warps."""

import math

import numpy as np
import torch
from scipy import ndimage

# Spirals to measure, one for each of eight seeds.
CASES = [
    {"periods": periods, "center_x": x, "center_y": y}
    for x, y in ((0.5, 0.5), (0.38, 0.6))
    for periods in (-1, 0, 1, 2)
]


def inward(inset_scale=0.25, periods=1):
    """The complex factor that takes each point of a spiral with one strand to its next copy (Equation 2)."""
    length = -math.log(inset_scale)
    return np.exp(-length / (1 - 1j * periods * length / math.tau))


def _read(picture, places):
    at = [places.imag - 0.5, places.real - 0.5]
    return np.stack(
        [ndimage.map_coordinates(plane, at, order=1, mode="nearest") for plane in picture.T.swapaxes(1, 2)], -1
    )


def _depth(places, shape, center):
    """The share of the way from the canvas's edge to the centre, of offsets from that centre."""
    x, y = places.real / shape[1], places.imag / shape[0]
    return 1 - np.maximum.reduce([-x / center[0], x / (1 - center[0]), -y / center[1], y / (1 - center[1])])


def _outer(picture, places, factor):
    """The picture at `places`, averaged over what one pixel of the next copy shows."""
    offsets = (np.arange(4) - 1.5) / 4
    return np.mean([_read(picture, places + complex(x, y) / factor) for x in offsets for y in offsets], 0)


def correlation(image, inset_scale=0.25, periods=1, center_x=0.5, center_y=0.5):
    """For each picture, between all its inner copies and the picture one copy further out, less its outer 15%."""
    height, width = image.shape[1:3]
    factor, center = inward(inset_scale, periods), complex(center_x * width, center_y * height)
    y, x = np.mgrid[:height, :width] + 0.5
    inner = (x + 1j * y - center).ravel()
    shown = _depth(inner / factor, (height, width), (center_x, center_y)) > 0.15
    scores = []
    for picture in image[..., :3].numpy():
        a, b = picture.reshape(-1, 3)[shown], _outer(picture, center + inner[shown] / factor, factor)
        scores.append(float(np.corrcoef((a - a.mean(0)).ravel(), (b - b.mean(0)).ravel())[0, 1]))
    return scores


def seam_of(picture, **case):
    """The depths of the middle of the feathered seam that the pack finds in a spiral."""
    from escher.ops.warps import FINISH_FEATHER
    from support.hosting import run

    spiral, size = run("EscherConformal", **case), picture.shape[:2]
    seam = spiral.copies(size, FINISH_FEATHER, seamed=True).seam(picture.movedim(-1, 0)[None], spiral.view(size))
    return seam.depths + FINISH_FEATHER / 2


def _along_seam(picture, depths, periods=1, center_x=0.5, center_y=0.5):
    """A seam's two sides as pixel positions, and each point's length in the inner one if the two differ there.

    `depths` are the seam's, at even angles from -π. It joins the picture to the picture one copy further in.
    """
    (height, width), factor = picture.shape[:2], inward(0.25, periods)
    angles = np.linspace(-math.pi, math.pi, 2048, endpoint=False)
    rays, center = np.exp(1j * angles), complex(center_x * width, center_y * height)
    depth = np.interp(angles, np.linspace(-math.pi, math.pi, len(depths)), depths.numpy())
    path = rays * (1 - depth) / (1 - _depth(rays, (height, width), (center_x, center_y)))
    broken = np.abs(_outer(picture, center + path, factor) - _read(picture, center + path * factor)).max(-1) > 0.25
    return (center + path, center + path * factor), np.abs(path - np.roll(path, 1)) * abs(factor) * broken


def _long(labels, lengths):
    return int((np.bincount(labels, lengths)[1:] > 2).sum())


def breaks(picture, depths, **case):
    """How many stretches of a seam, of more than two pixels, have different colours on their two sides."""
    lengths = _along_seam(picture.numpy(), depths, **case)[1]
    return _long(ndimage.label(lengths)[0], lengths)


def cut_motifs(picture, depths, **case):
    """How many of a toy's motifs, on either side of a seam, the other side fails to continue for over two pixels."""
    picture = picture.numpy()
    sides, lengths = _along_seam(picture, depths, **case)
    motifs = ndimage.label(np.abs(picture - np.median(picture, (0, 1))).max(-1) > 0.2)[0]
    crossed = (ndimage.map_coordinates(motifs, [z.imag - 0.5, z.real - 0.5], order=0, mode="nearest") for z in sides)
    return sum(_long(labels, lengths) for labels in crossed)


def _spiral(name, size, inset_scale, periods, strands=1, center=(0.5, 0.5)):
    settings = {"inset_scale": inset_scale, "periods": periods, "strands": strands}
    return name, size, settings | {"center_x": center[0], "center_y": center[1]}


PHOTO_SPIRALS = [
    _spiral("astronaut", (1024, 1024), 0.25, 1),
    _spiral("coffee", (1024, 1024), 0.4, -1, center=(0.37, 0.58)),
    _spiral("chelsea", (768, 1024), 0.3, 2, center=(0.6, 0.45)),
    _spiral("rocket", (1024, 1024), 0.25, 1, center=(0.5, 0.62)),
    _spiral("coffee", (1024, 768), 0.15, 0, center=(0.45, 0.4)),
    _spiral("astronaut", (1024, 1024), 0.6, 3),
    _spiral("rocket", (1024, 1024), 0.35, -1, 2),
    _spiral("chelsea", (1024, 1024), 0.2, 2, 2, (0.55, 0.5)),
    _spiral("astronaut", (1024, 1024), 1 / 256, 1),
    _spiral("coffee", (576, 1024), 0.08, -2, center=(0.3, 0.5)),
    _spiral("chelsea", (1024, 1024), 0.5, 1, 3),
    _spiral("immunohistochemistry", (1024, 1024), 0.3, 1, center=(0.75, 0.25)),
    _spiral("hubble_deep_field", (1024, 1024), 0.45, -2),
    _spiral("astronaut", (1024, 1024), 0.75, 1, center=(0.42, 0.52)),
]


def drawn_spiral(image, size, inset_scale, periods, strands, center_x, center_y):
    """A spiral of a round band from the middle of an IMAGE, by Equation 2 with 2 x 2 samples in each pixel."""
    source, length = image[0].numpy(), -math.log(inset_scale)
    y, x = np.mgrid[: 2 * size[0], : 2 * size[1]] / 2 + 0.25
    q = np.log(x - center_x * size[1] + 1j * (y - center_y * size[0])) * (strands - 1j * periods * length / math.tau)
    places = np.exp(q.real % length - length + 1j * q.imag) * min(source.shape[:2]) / 2
    fine = _read(source, places + complex(source.shape[1], source.shape[0]) / 2)
    return torch.from_numpy(fine.reshape(size[0], 2, size[1], 2, 3).mean((1, 3)))[None].float()
