"""The drawings that the toy models learn from. None of them is twisted."""

import cmath
import math
import random
from itertools import pairwise

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

PALETTE = [(235, 80, 65), (250, 190, 50), (60, 190, 160), (90, 140, 240)]
GROUND_AND_LINE = [((22, 28, 62), (248, 244, 232)), ((240, 230, 205), (30, 26, 44))]
FINE = 3  # drawings are made this much larger, and reduced
RADII = (3 * FINE, 48 * FINE)  # of a gallery's motifs

Colour = tuple[int, int, int]


class Sheet:
    def __init__(self, side: int, theme: int) -> None:
        self.ground, self.line = GROUND_AND_LINE[theme]
        self.side = side * FINE
        self.image = Image.new("RGB", (self.side, self.side), self.ground)
        self.pen = ImageDraw.Draw(self.image)

    def motif(self, x: float, y: float, r: float, stroke: int) -> None:
        """A star, a disc or a ring."""
        colour, kind = random.choice(PALETTE), random.randrange(3)
        if kind == 0:
            turn = random.uniform(0, math.tau)
            spokes = [(r * (0.6 if i % 2 else 1.1), turn + i * math.pi / 5) for i in range(10)]
            self.polygon([complex(x, y) + cmath.rect(*spoke) for spoke in spokes], colour, stroke)
        else:
            self.pen.circle((x, y), r, colour, self.line, stroke)
        if kind == 2:
            self.pen.circle((x, y), r * 0.52, self.ground, self.line, stroke)

    def polygon(self, corners: list[complex], colour: Colour, stroke: int) -> None:
        self.pen.polygon([(corner.real, corner.imag) for corner in corners], colour, self.line, stroke)

    def pixels(self) -> Tensor:
        """(3, side, side) in [-1, 1]."""
        return torch.from_numpy(np.array(self.image.reduce(FINE))).permute(2, 0, 1) / 127.5 - 1


def pattern(theme: int, side: int = 384) -> Tensor:
    """Outlined motifs of one size that never touch."""
    sheet = Sheet(side, theme)
    placed: list[tuple[float, float, float]] = []
    for _ in range(900):
        x, y, r = random.uniform(-60, sheet.side + 60), random.uniform(-60, sheet.side + 60), random.uniform(57, 78)
        if not any(math.hypot(x - u, y - v) < r + s + 18 for u, v, s in placed):
            placed.append((x, y, r))
            sheet.motif(x, y, r, 12)
    return sheet.pixels()


class Wall(Sheet):
    """A sheet that is furnished in coordinates about its middle, turned by `tilt` and bowed as by a wide lens."""

    def __init__(self, side: int, theme: int, tilt: float, bow: complex) -> None:
        super().__init__(side, theme)
        self.turn, self.bow = cmath.exp(1j * tilt), bow
        self.taken = np.zeros((0, 5))  # x, y, half width, half height and radius of rounded boxes

    def on_sheet(self, at: complex) -> complex:
        return at * (self.turn + self.bow * at / self.side) + self.side * (0.5 + 0.5j)

    def polygon(self, corners: list[complex], colour: Colour, stroke: int) -> None:
        """Pillow's own outline takes a mask of the whole sheet, which is slow for many small shapes."""
        points = [(corner.real, corner.imag) for corner in corners]
        self.pen.polygon(points, colour)
        self.pen.line(points + points[:2], self.line, stroke, "curve")

    def box(self, at: complex, half: complex, colour: Colour, stroke: float) -> None:
        corners = [at + corner for corner in (half, -half.conjugate(), -half, half.conjugate(), half)]
        outline = [self.on_sheet(a + (b - a) * i / 12) for a, b in pairwise(corners) for i in range(12)]
        self.polygon(outline, colour, max(3, round(stroke)))

    def take(self, at: complex, half: complex = 0, radius: float = 0) -> None:
        self.taken = np.vstack([self.taken, [at.real, at.imag, half.real, half.imag, radius]])

    def room(self, at: complex) -> float:
        """The distance to the nearest thing."""
        gaps = (np.abs(self.taken[:, :2] - [at.real, at.imag]) - self.taken[:, 2:4]).clip(0)
        return float((np.hypot(*gaps.T) - self.taken[:, 4]).min(initial=math.inf))

    def frame(self, at: complex, opening: complex, bar: float) -> None:
        self.box(at, opening + bar * (1 + 1j), PALETTE[1], bar * 0.16)
        self.box(at, opening, self.ground, bar * 0.16)
        for sign in (-1, 1):
            self.take(at + sign * (opening.real + bar / 2), complex(bar / 2, opening.imag + bar))
            self.take(at + sign * (opening.imag + bar / 2) * 1j, complex(opening.real + bar, bar / 2))

    def shelf(self, at: complex, half: complex) -> None:
        self.box(at, half, PALETTE[2], half.imag * 0.45)
        self.take(at, half)

    def scatter(self, count: int) -> None:
        """Motifs, from the largest to the smallest, wherever there is room."""
        low, high = RADII
        for r in sorted((low * (high / low) ** random.random() for _ in range(count)), reverse=True):
            for _ in range(2 + round(r / 6)):
                # Small things gather towards the middle, as distant ones do.
                reach = self.side * min(0.5, 0.08 + r / 90)
                at = complex(random.uniform(-reach, reach), random.uniform(-reach, reach))
                if self.room(at) > 1.2 * r + 12:
                    self.take(at, radius=1.1 * r)
                    place = self.on_sheet(at)
                    self.motif(place.real, place.imag, r, max(3, round(r * 0.14)))
                    break


def gallery(theme: int, side: int) -> Tensor:
    """Motifs over a 16:1 range of sizes, with frames and shelves. At night, frames mostly nest near the middle."""
    nested = not theme and random.random() < 0.9
    tilt = random.uniform(-1, 1) * (0.4 * (random.random() < 0.15) if nested else math.pi * (random.random() < 0.7))
    bow = cmath.rect(random.uniform(0, 0.5), random.uniform(0, math.tau)) * (random.random() < (0.1 if nested else 0.6))
    wall = Wall(side, theme, tilt, bow)
    half = wall.side / 2
    if nested:
        at = complex(random.gauss(0, 0.02), random.gauss(0, 0.02)) * half
        opening = complex(1, random.uniform(0.95, 1.05)) * random.uniform(0.34, 0.46) * half
    else:
        at = complex(random.uniform(-0.5, 0.5), random.uniform(-0.5, 0.5)) * half
        opening = complex(1, random.uniform(0.7, 1.4)) * random.uniform(0.15, 0.7) * half
    bar = random.uniform(0.22, 0.28) * opening.real
    for sign in (-1, 1):
        if random.random() < (0.7 if sign > 0 else 0.2):
            height = at.imag + sign * (opening.imag + bar + random.uniform(0.1, 0.34) * half)
            wall.shelf(complex(0, height), complex(random.uniform(0.8, 1.6), random.uniform(0.025, 0.04)) * half)
    while bar > 2 * FINE:
        wall.frame(at, opening, bar)
        shrink = random.uniform(0.23, 0.33) * (nested or random.random() < 0.5)
        opening, bar = opening * shrink, bar * shrink
    wall.scatter(side // 8)
    return wall.pixels()
