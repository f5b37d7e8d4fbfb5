"""Flights that loop."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from itertools import cycle
from typing import NamedTuple

import torch
from torch import Tensor

from ...ops.geometry import Size
from ...ops.resample import chunk_size
from ..field import Field
from ..space.group import Group, traces
from ..space.space import Space
from ..space.surface import HYPERBOLIC, SPHERE, turn
from .atlas import DISC, PANORAMA, Atlas, Chart, Survey, strip
from .bands import Band, bands, moved
from .cameras import camera_at
from .projections import View, edge_coverage, sphere_camera
from .render import render

PATHS = ("auto", "glide", "circle", "there_and_back", "spin")
LONGEST_WORD = 3
MOST_TEXELS = 64_000_000
SURVEYED_PIXELS = 8192


def glide(group: Group) -> tuple[Tensor, float]:
    """A frame near the origin on the axis of a short hyperbolic translation, and the length at which the picture
    repeats along it, colours included."""
    words, shades = group.pairings, group.shades
    for _ in range(LONGEST_WORD - 1):
        words = torch.cat([words, (words[:, None] @ group.pairings).flatten(0, 1)])
        shades = torch.cat([shades, (shades[:, None] + group.shades).flatten()])
    laps = group.colours // torch.gcd(shades, torch.tensor(group.colours))
    lengths = ((traces(words) - 1) / 2).clamp(min=1).acosh()
    if not (lengths > 0.1).any():
        raise ValueError("path is a glide, and this field never repeats along a line. Choose circle or there_and_back.")
    best = int(torch.where(lengths > 0.1, lengths * laps + HYPERBOLIC.away(words[:, :, 2].T), math.inf).argmin())
    values, vectors = torch.linalg.eig(words[best])
    behind, _, ahead = vectors.real[:, values.real.argsort()].T
    behind, ahead = behind / behind[2], ahead / ahead[2]
    frame = HYPERBOLIC.translation((ahead + behind) / (2 - 2 * ahead[:2] @ behind[:2]).sqrt())
    heading = HYPERBOLIC.invert(frame) @ ahead
    return frame @ turn(math.atan2(heading[1], heading[0])), float(lengths[best] * laps[best])


class Route(NamedTuple):
    """A loop, and the chart that suits it, centred on a frame. A glide only slides along that, by `length` in all."""

    camera: Callable[[float], Tensor]  # at a share of the loop; 1 has the view of 0
    chart: Chart | None
    frame: Tensor = turn(0)
    length: float = 0.0


def _glide(space: Space, distance: float, start: Tensor | None) -> Route:
    if math.isfinite(space.radius) or max(space.limits) < math.inf:
        raise ValueError(
            "path is 'glide', which would leave a finite field and never return. Choose circle or there_and_back."
        )
    if space.surface == HYPERBOLIC:
        frame, period = glide(space.group)
        laps, seen = max(1, round(distance / period)), turn(0) if start is None else HYPERBOLIC.invert(frame) @ start

        def along(share: float) -> Tensor:
            travel = math.remainder(share * laps * period, period)
            return space.group.home(frame @ HYPERBOLIC.step(travel, 0) @ seen)

        return Route(along, strip(period), frame, laps * period)
    first = turn(0) if start is None else start
    if not space.rectangle:
        return Route(lambda share: sphere_camera(4 * share, 0) @ first, PANORAMA, length=math.tau)
    axis = space.limits.index(math.inf)
    period = 2 * space.rectangle[axis]
    x, y = (max(1, round(distance / period)) * period * (axis == i) for i in (0, 1))
    return Route(lambda share: camera_at(space, x * share, y * share) @ first, None)


def route(space: Space, path: str, distance: float, start: Tensor | None = None) -> Route:
    """Without a `start`, a glide follows its own axis, and the other paths keep to the origin."""
    if path == "glide" or (path == "auto" and math.isinf(space.radius) and math.isinf(max(space.limits))):
        return _glide(space, distance, start)
    chart, first = {HYPERBOLIC: DISC, SPHERE: PANORAMA}.get(space.surface), turn(0) if start is None else start
    if path == "spin":
        return Route(lambda share: first @ turn(math.tau * share), chart, first if chart is DISC else turn(0))

    def place(share: float) -> tuple[float, float]:
        cosine, sine = distance * math.cos(math.tau * share), distance * math.sin(math.tau * share)
        return (sine, 0) if path == "there_and_back" else (cosine, sine)

    x0, y0 = (0.0, 0.0) if start is None else place(0)
    if space.surface == SPHERE:
        # It turns about the world's axis and tilts about its own, which keeps the horizon level.
        return Route(lambda s: sphere_camera(place(s)[0] - x0, 0) @ first @ sphere_camera(0, place(s)[1] - y0), chart)
    camera_at(space, distance, 0)  # refuses a path that is out of sight
    offset = space.surface.invert(camera_at(space, x0, y0)) @ first
    return Route(lambda share: camera_at(space, *place(share)) @ offset, chart, offset if start is not None else first)


class _Pixels(NamedTuple):
    """A rectangle of the screen."""

    place: tuple[slice, ...]
    points: Tensor  # (3, N)
    sides: Tensor  # (N,) on the surface
    coverage: Tensor  # (h, w)

    def seen(self, chart: Chart, camera: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Their places in a chart, and their footprints' sides there."""
        x, y, scale = chart.locate(moved(camera[None], self.points[:, None])[:, 0])
        return x, y, scale.mul_(self.sides)


def _pixels(field: Field, band: Band) -> Iterator[_Pixels]:
    """The part of a band that shows the surface. No pixel needs more detail than the field has."""
    finest = min(2 * window.half_width / window.size for window in field.windows)
    points, sides = band.untile(band.points), band.untile(band.sizes[None])[0].sqrt().clamp_(min=finest)
    coverage, step = band.crop(edge_coverage(band.rim)), max(1, chunk_size(sides.device) // 2 // sides.shape[1])
    for top in range(0, len(coverage), step):
        rows = slice(top, top + step)
        if len(shown := coverage[rows].amax(0).nonzero()):
            columns = slice(int(shown[0]), int(shown[-1]) + 1)
            place = slice(None), slice(band.top + top, min(band.top + top + step, band.bottom)), columns
            # What lies beyond the rim is not drawn, but must stay finite.
            part = points[:, rows, columns].where(coverage[rows, columns] > 0, turn(0)[2, :, None, None].to(points))
            yield _Pixels(
                place, field.surface.settle_(part.flatten(1)), sides[rows, columns].flatten(), coverage[rows, columns]
            )


def _survey(chart: Chart, screen: list[_Pixels], cameras: Iterable[Tensor]) -> Survey:
    step = math.ceil(math.sqrt(sum(len(part.sides) for part in screen) / SURVEYED_PIXELS))
    points, sides = [], []
    for part in screen:
        numbers = torch.arange(len(part.sides), device=part.sides.device).view_as(part.coverage)
        chosen = numbers[::step, ::step][part.coverage[::step, ::step] > 0]
        points.append(part.points[:, chosen])
        sides.append(part.sides[chosen])
    probes = screen[0]._replace(points=torch.cat(points, 1), sides=torch.cat(sides))
    return Survey.of(chart, (torch.stack(probes.seen(chart, camera)) for camera in cameras), 2 * step)


def flight_frames(
    field: Field,
    view: View,
    path: str,
    distance: float,
    count: int,
    device: torch.device,
    poll: Callable[[], None],
    start: Tensor | None = None,
) -> Iterator[Tensor]:
    """The (3, H, W) frames of one loop, the first of which is the view of the camera `start`."""
    loop, size = route(field.space, path, distance, start), (view.canvas.height, view.canvas.width)
    screen, shares = list(bands(field.surface, view, device)), [frame / count for frame in range(count)]

    @cache
    def camera(share: float) -> Tensor:
        poll()
        return loop.camera(share)

    if loop.chart and not any(band.hops for band in screen):
        parts, back = [part for band in screen for part in _pixels(field, band)], field.surface.invert(loop.frame)
        # Every camera counts: in a field that repeats, one may be far from the one before.
        cameras = [back @ camera(share) for share in shares[: 1 if loop.length else count]]
        survey = _survey(loop.chart, parts, cameras)
        # A short flight, or one that magnifies far places, is drawn sooner frame by frame.
        if sum(map(math.prod, survey.sizes)) <= min(MOST_TEXELS, math.prod(size) * count / 3):
            atlas = Atlas(field, loop.chart, loop.frame, survey, device, poll)
            return _read(atlas, parts, size, zip(cycle(cameras), (share * loop.length for share in shares)), poll)
    return (render(field, screen, camera(s), torch.empty(4, *size, device=device), poll)[:3] for s in shares)


def _read(
    atlas: Atlas, screen: list[_Pixels], size: Size, stops: Iterable[tuple[Tensor, float]], poll: Callable[[], None]
) -> Iterator[Tensor]:
    """Each stop is a camera, and a distance along the chart. While the camera is the same, so are its taps."""

    @lru_cache(1)
    def taps(camera: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        return [(x, y, atlas.scales(sides)) for x, y, sides in (part.seen(atlas.chart, camera) for part in screen)]

    for camera, distance in stops:
        poll()
        frame, slid = atlas.texture.new_zeros(3, *size), distance % (atlas.chart.period or 1)
        for part, (x, y, scales) in zip(screen, taps(camera), strict=True):
            colour = atlas.read(x + slid, y, scales).view(3, *part.coverage.shape)
            torch.mul(colour, part.coverage, out=frame[part.place])
        yield frame
