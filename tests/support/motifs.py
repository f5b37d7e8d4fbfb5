"""Counting the first toy's broken motifs. A seam has gradients too, so sharpness cannot tell it from an outline."""

import numpy as np
import torch
from scipy import ndimage
from skimage.measure import regionprops

from escher.hyperbolic.painting.repaint import window_picture
from support.measures import decoded, plain
from support.models import empty

# The toy's night theme: its ground, its outline and its four fills.
COLOURS = np.array([(22, 28, 62), (248, 244, 232), (235, 80, 65), (250, 190, 50), (60, 190, 160), (90, 140, 240)])
SPECK = 40  # pixels; anything smaller is not counted
AREAS = (550, 2500)  # the toy was taught areas from 690 (its smallest star) to 2120 (its largest disc)
LONGEST = 66  # and none is more than 57 across


def motifs(picture):
    """For each thing on an (H, W, 3) picture's ground: its row, its column, and whether it is whole.

    A whole motif has one fill, a closed outline, and the size of those that the toy was taught.
    """
    pixels = picture.numpy() * 255
    nearest = np.linalg.norm(pixels[:, :, None] - COLOURS, axis=-1).argmin(-1)
    solid = ndimage.binary_fill_holes(np.linalg.norm(pixels - COLOURS[0], axis=-1) > 90)
    # The red channel of an outline blended with the ground passes for a fill, so fills must be two pixels thick.
    fills = [ndimage.binary_opening(nearest == colour, np.ones((3, 3))) for colour in range(2, 6)]
    exposed = np.any(fills, 0) & ndimage.binary_dilation(~solid, iterations=1)
    for thing in regionprops(ndimage.label(solid)[0]):
        if thing.area >= SPECK:
            place = tuple(thing.coords.T)
            second, first = sorted(fill[place].sum() for fill in fills)[-2:]
            sized = AREAS[0] < thing.area < AREAS[1] and max(thing.image.shape) < LONGEST
            yield *thing.centroid, bool(sized and second < 0.1 * first and exposed[place].sum() < 6)


def plain_counts(inputs, seeds=8, side=384, border=40):
    """How many motifs are broken in stock samples, and how many there are, away from the borders."""
    found = [
        whole
        for seed in range(seeds)
        for row, column, whole in motifs(decoded(inputs, plain(inputs, empty(side), seed))[0])
        if border < min(row, column) and max(row, column) < side - border
    ]
    return np.array([found.count(False), len(found)])


def field_counts(field, cover=None, where=None):
    """Likewise in a field. Each motif is counted once, in a chart at the scale of its nearest window.

    `where` chooses among (3, N) points of the field.
    """
    cover, found = cover or field.cover, []
    size, half_width = field.window_size * 3 // 2, cover.half_width * 3 / 2
    for i, frame in enumerate(cover.frames):
        picture = window_picture(field, frame, half_width, size, torch.device("cpu"), lambda: None)[0]
        row, column, whole = torch.tensor(list(motifs(picture.movedim(0, -1)))).double().view(-1, 3).T
        points = field.surface.exp(*(((v + 0.5) * 2 / size - 1) * half_width for v in (column, row)))
        mine = cover.territory(i, points) & field.space.holds(frame @ points, -0.3 * cover.half_width)
        if where:
            mine &= where(cover.group.fold(frame @ points)[0])
        found += whole[mine].tolist()
    return np.array([found.count(0), len(found)])
