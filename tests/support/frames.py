"""Frames as people paint them, and measures of what becomes of them."""

import math

import numpy as np
import torch
from PIL import Image, ImageDraw

from support.hosting import run
from support.pictures import centres

GREEN = torch.tensor([0.0, 1.0, 0.0])


def framed(mask, periods=1, **settings):
    masks = mask.float().reshape(-1, *mask.shape[-2:])
    return run("EscherFrameFromMask", geometry=run("EscherConformal", periods=periods), mask=masks, **settings)[0]


def nested(image, geometry, operator="twist", **settings):
    return run("EscherWarp", image=image, geometry=geometry, operator=operator, **settings)[0]


def polygon(corners, size):
    """The pixels whose centres lie within clockwise (x, y) corners."""
    (x, y), inside = centres(*size), True
    for (ax, ay), (bx, by) in zip(corners, np.roll(corners, -1, 0), strict=True):
        inside = inside & ((bx - ax) * (y - ay) - (by - ay) * (x - ax) > 0)
    return inside


def painted_green(image, mask):
    return torch.where(mask[None, ..., None] > 0, GREEN, image)


def greenness(image):
    return image[..., 1] - torch.maximum(image[..., 0], image[..., 2])


def ramp(size):
    """A picture whose red and green say where each pixel lies."""
    x, y = centres(*size)
    return torch.stack([x / size[1], y / size[0], 0 * x], -1)[None]


def seeded_frame(seed):
    """A rectangle, oval or quadrilateral of any shape and place; a third have an arm across them or a thumb on them."""
    random = np.random.default_rng(seed)
    height, width = [(256, 256), (216, 320), (320, 216)][seed // 3 % 3]
    half = np.exp(random.uniform(math.log(0.07), math.log(0.28), 2)) * [width, height]
    if seed % 3 == 1:
        angles = np.linspace(0, math.tau, 48, endpoint=False)
        points = np.stack([np.cos(angles), np.sin(angles)], 1) * half
    else:
        points = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * half
        points = points + (seed % 3 == 2) * random.uniform(-0.25, 0.25, (4, 2)) * half
    points = points @ [1, 1j] * np.exp(1j * random.uniform(-0.5, 0.5) * random.integers(2))
    points = np.stack([points.real, points.imag], 1)
    middle = random.uniform(6 - points.min(0), np.maximum([width, height] - points.max(0) - 6, 7 - points.min(0)))
    cover = Image.new("1", (width, height))
    if random.random() < 1 / 3:
        tip, heading = middle + random.uniform(-0.6, 0.6, 2) * half, random.uniform(0, math.tau)
        away = 1000 * np.array([math.cos(heading), math.sin(heading)])
        start = tip - away * (random.random() < 0.3)
        ImageDraw.Draw(cover).line([*start, *(tip + away)], 1, round(half.min() * random.uniform(0.15, 0.35)) + 3)
    return polygon(points + middle, (height, width)) & ~torch.from_numpy(np.array(cover))


def magnified(geometry, size):
    """The share of a twist that is magnified, in any direction, by more than 10 or 2 ÷ inset_scale."""
    (x, y), mapping = (v[1::3, 1::3] for v in centres(*size)), geometry.mapping("twist", size, size)
    here, right, below = (torch.stack(mapping(x + dx, y + dy)[0][:2], -1) for dx, dy in ((0, 0), (0.1, 0), (0, 0.1)))
    least = torch.linalg.svdvals(torch.stack([right - here, below - here], -1) / 0.1)[..., 1]
    return float((least < 1 / max(10, 2 / geometry.inset_scale)).float().mean())
