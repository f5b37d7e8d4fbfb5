"""A field drawn once, at every scale that a flight shows it, so that a frame is one tap for each pixel."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ...ops.canvas import Canvas
from ...ops.resample import sample
from ..field import Field
from .bands import bands
from .projections import Homogeneous, Projection, View, band, equirectangular, poincare
from .render import draw_band

STEP = math.sqrt(2)  # from the texel of one scale to the next
TEXELS = math.sqrt(3)  # across a pixel: a bilinear tap then blurs as much as the pixel's own square
FINEST = 0.02  # the share of pixels that may be finer than the first scale


class Chart(NamedTuple):
    """A flat map of a surface. `locate` gives (3, ...) points' x and y, and the map's length for one on the surface."""

    projection: Projection
    locate: Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]
    period: float = 0.0  # along x, if the picture repeats


def _in_disc(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    scale = (points[2] + 1).reciprocal_()
    return points[0] * scale, points[1] * scale, scale


def _in_strip(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    scale = (points[1] * points[1]).add_(1).rsqrt_()
    return (points[0] * scale).asinh_(), points[1].atan(), scale


def _in_panorama(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    x, y, t = points
    return torch.atan2(x, t), torch.atan2(y, torch.hypot(x, t)), torch.ones_like(x)


def _in_radians(projection: Projection) -> Projection:
    def project(x: Tensor, y: Tensor, canvas: Canvas) -> Homogeneous:
        return projection(x * (2 / math.pi), y * (2 / math.pi), Canvas(1, 2))

    return project


DISC = Chart(poincare, _in_disc)
PANORAMA = Chart(_in_radians(equirectangular), _in_panorama, math.tau)


def strip(period: float) -> Chart:
    return Chart(_in_radians(band), _in_strip, period)


@dataclass(frozen=True)
class Survey:
    """The part of a chart that a flight sees, and the texels that it needs there."""

    low: tuple[float, float]
    high: tuple[float, float]
    texels: tuple[float, ...]

    @staticmethod
    def of(chart: Chart, frames: Iterable[Tensor], slack: float) -> "Survey":
        """From each frame's (3, N) x, y and footprint side in the chart, at pixels that are under `slack` apart."""
        least = []
        for seen in frames:
            places, sides = seen[:2], seen[2]
            margin, fine = (sides * slack).clamp_(max=0.1), sides.kthvalue(1 + int(FINEST * len(sides))).values
            ends = (places - margin).amin(1), -(places + margin).amax(1), fine[None], -sides.max()[None]
            least.append(torch.cat(ends))
        left, top, right, bottom, finest, coarsest = (
            torch.stack(least).amin(0).cpu() * torch.tensor([1, 1, -1, -1, STEP**0.5, -1])
        ).tolist()
        if chart.period:
            left, right = -chart.period / 2, chart.period / 2
        count = max(round(math.log(min(coarsest, 1) / finest, STEP)), 0) + 1
        return Survey((left, top), (right, bottom), tuple(finest / TEXELS * STEP**i for i in range(count)))

    @property
    def sizes(self) -> list[tuple[int, int]]:
        """Each scale's height and width, with a texel to spare on every side."""
        width, height = (high - low for low, high in zip(self.low, self.high, strict=True))
        return [(math.ceil(height / texel) + 2, math.ceil(width / texel) + 2) for texel in self.texels]


def _shelved(sizes: list[tuple[int, int]]) -> tuple[list[tuple[int, int]], int]:
    """The tops and lefts of shrinking rectangles in rows as wide as the first, and the rows' total height."""
    corners, top, left, bottom = [], 0, 0, 0
    for height, width in sizes:
        if left + width > sizes[0][1]:
            top, left = bottom, 0
        corners.append((top, left))
        left, bottom = left + width, max(bottom, top + height)
    return corners, bottom


class Atlas:
    def __init__(
        self, field: Field, chart: Chart, frame: Tensor, survey: Survey, device: torch.device, poll: Callable[[], None]
    ) -> None:
        """The chart is centred on `frame`."""
        self.chart, self.survey = chart, survey
        (corners, height), width = _shelved(survey.sizes), survey.sizes[0][1]
        self.texture, rows = torch.zeros(3, height, width, device=device), []
        # Beyond the plane's rim, black would darken the last pixels of a field that never ends.
        beyond = field.mean_colour[:3, None, None].to(device) / 255 * math.isinf(field.space.radius)
        for (top, left), size, texel in zip(corners, survey.sizes, survey.texels, strict=True):
            x, y = (1 - low / texel for low in survey.low)
            canvas = Canvas(*size, (x / size[1], y / size[0]))
            part = self.texture[:, top:, left:]
            for screen in bands(field.surface, View(chart.projection, canvas, 1 / (canvas.unit * texel)), device):
                colour, coverage = draw_band(field, screen, frame, poll)
                part[screen.place] = torch.lerp(beyond, colour[:3], coverage)
            rows.append([2 / texel / width, 2 / texel / height, 2 * (left + x) / width - 1, 2 * (top + y) / height - 1])
        self.table = torch.tensor(rows, device=device).T.contiguous()

    def scales(self, footprints: Tensor) -> Tensor:
        """(4, N): for each pixel, what stretches and shifts the chart onto the scale that suits its footprint."""
        texels = self.survey.texels
        scale = (footprints / (texels[0] * TEXELS)).log_().div_(math.log(STEP)).add_(0.5).clamp_(0, len(texels) - 1)
        return self.table.gather(1, scale.long().expand(4, -1))

    def read(self, x: Tensor, y: Tensor, scales: Tensor) -> Tensor:
        """(3, N) colours at places in the chart."""
        (left, top), (right, bottom), period = self.survey.low, self.survey.high, self.chart.period
        x = torch.sub(x, (x / period).round_(), alpha=period) if period else x.clamp(left, right)
        grid = scales[2:].clone()
        grid[0].addcmul_(x, scales[0])
        grid[1].addcmul_(y.clamp(top, bottom), scales[1])
        return sample(self.texture, grid.T, "bilinear")
