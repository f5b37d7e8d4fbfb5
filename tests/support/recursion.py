"""How well a picture repeats, measured from the closed form of a conformal spiral and with none of the pack's warps."""

import math

import numpy as np
import torch
from scipy import ndimage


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


def cut_motifs(picture, depths, periods=1):
    """How many motifs a seam cuts in a centred toy picture; `depths` are the seam's, at even angles from -π.

    The seam joins the picture along it to the picture one copy further in. A motif on either side is cut
    where the other side does not continue it, for more than two of the inner copy's pixels.
    """
    side, factor, picture = len(picture), inward(0.25, periods), picture.numpy()
    angles = np.linspace(-math.pi, math.pi, 2048, endpoint=False)
    rays, center = np.exp(1j * angles), side * (0.5 + 0.5j)
    depth = np.interp(angles, np.linspace(-math.pi, math.pi, len(depths)), torch.as_tensor(depths).numpy())
    path = rays * (1 - depth) / (1 - _depth(rays, (side, side), (0.5, 0.5)))
    broken = np.abs(_outer(picture, center + path, factor) - _read(picture, center + path * factor)).max(-1) > 0.25
    drawn = np.abs(picture - np.median(picture, (0, 1))).max(-1) > 0.2
    motifs, lengths = ndimage.label(drawn)[0], np.abs(path - np.roll(path, 1)) * abs(factor)
    count = 0
    for places in (center + path, center + path * factor):
        crossed = motifs[places.imag.astype(int).clip(0, side - 1), places.real.astype(int).clip(0, side - 1)]
        count += int((np.bincount(crossed, lengths * broken)[1:] > 2).sum())
    return count
