"""Pictures through a geometry's operators."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .geometry import Geometry, Size, watched
from .resample import plan, resample
from .spirals.copies import Copies
from .spirals.outlines import CutOut, resized
from .spirals.spiral import Spiral, Tracked

FINISH_FEATHER = 0.02

Edit = Callable[[Tensor], Tensor]


def size_of(pictures: Tensor) -> Size:
    return pictures.shape[-2], pictures.shape[-1]


def each(geometry: Geometry | Tracked, count: int) -> Sequence[Geometry]:
    """The geometries among which `count` pictures are shared."""
    if not isinstance(geometry, Tracked):
        return [geometry]
    if count != len(geometry.spirals):
        raise ValueError(
            f"geometry has frames for {len(geometry.spirals)} pictures, and the batch has {count}. "
            "Give each picture a mask, or all of them one."
        )
    return geometry.spirals


def prepared(geometry: Geometry, operator: str, pictures: Tensor, size: Size) -> Tensor:
    return geometry.prepared(operator, pictures, size) if isinstance(geometry, Spiral) else pictures


def with_transparency(pictures: Tensor, geometry: Geometry | Tracked, operator: str) -> Tensor:
    """Load Image gives a cut-out's alpha as a mask, which the geometry holds. Here it joins the colours again."""
    outlines = [
        g.outline if isinstance(g, Spiral) and g.reads_band(operator) else None for g in each(geometry, len(pictures))
    ]
    if pictures.shape[1] == 4 or not any(isinstance(outline, CutOut) for outline in outlines):
        return pictures
    alphas = [
        resized(outline.alpha if isinstance(outline, CutOut) else torch.ones(1, 1), pictures) for outline in outlines
    ]
    return torch.cat([pictures, torch.cat(alphas).expand(len(pictures), -1, -1, -1)], 1)


class Warp:
    """One operator, for (B, C, H, W) pictures. A fourth channel is alpha."""

    def __init__(
        self, geometry: Geometry | Tracked, operator: str, source: Size, feather: float, poll: Callable[[], None]
    ) -> None:
        """`source` is the pictures' size, or any other of their shape."""
        self.geometry, self.operator, self.feather, self.poll = geometry, operator, feather, poll
        self.source = source
        self.last: tuple[Spiral, Copies] | None = None

    def copies(self, geometry: Geometry) -> Copies | None:
        """What reads a spiral along its seams, if this operator does. The latest is kept for the next picture."""
        if not (isinstance(geometry, Spiral) and geometry.follows_seam(self.operator)):
            return None
        if self.last is None or self.last[0] is not geometry:
            self.last = geometry, geometry.copies(self.source, self.feather, seamed=True)
        return self.last[1]

    def __call__(
        self, pictures: Tensor, size: Size, guides: Tensor | None = None, enlarge: Edit = lambda pictures: pictures
    ) -> Tensor:
        """Masks take the seams and silhouettes of their `guides`, the pictures that they belong to."""
        guides = pictures if guides is None else guides
        geometries = list(each(self.geometry, len(pictures)))
        if self.copies(geometries[0]) or guides.shape[1] == 4:  # each picture may need a map of its own
            geometries *= len(pictures) // len(geometries)
        parts = zip(geometries, pictures.chunk(len(geometries)), guides.chunk(len(geometries)), strict=True)
        results = [self._warped(*part, size, enlarge) for part in parts]
        return torch.cat(results) if len(results) > 1 else results[0]

    def _warped(self, geometry: Geometry, pictures: Tensor, guide: Tensor, size: Size, enlarge: Edit) -> Tensor:
        own = geometry.for_picture(guide) if isinstance(geometry, Spiral) else geometry
        pictures = enlarge(prepared(own, self.operator, pictures, size))
        source = size_of(pictures)
        if isinstance(own, Spiral) and own.follows_seam(self.operator) and (copies := self.copies(geometry)):
            mapping = own.read(self.operator, source, size, copies, copies.seam(guide, own.view(size_of(guide))))
        else:
            mapping = own.mapping(self.operator, source, size, self.feather)
        return resample(pictures, watched(plan(mapping, source, size, pictures.device), self.poll), size)


class Warps:
    """The braid's operators at one working size. Each is planned once, however often it is applied."""

    def __init__(
        self, geometry: Geometry | Tracked, size: Size, device: torch.device, poll: Callable[[], None], count: int = 1
    ) -> None:
        self.geometries, self.size, self.device, self.poll = each(geometry, count), size, device, poll
        self.planned: dict[tuple[str, Size], list[Edit]] = {}

    def __call__(self, name: str, pictures: Tensor) -> Tensor:
        edits = self.prepare(name, size_of(pictures))
        return torch.cat([edit(part) for edit, part in zip(edits, pictures.chunk(len(edits)), strict=True)])

    def prepare(self, name: str, source: Size) -> list[Edit]:
        if (name, source) not in self.planned:
            self.planned[name, source] = [self._plan(geometry, name, source) for geometry in self.geometries]
        return self.planned[name, source]

    def _plan(self, geometry: Geometry, name: str, source: Size) -> Edit:
        if name == "project" and isinstance(geometry, Spiral) and geometry.follows_seam(name):
            warp = Warp(geometry, name, source, FINISH_FEATHER, self.poll)
            warp.copies(geometry)
            return partial(warp, size=self.size)
        mapping = geometry.braid_mapping(name, source, self.size)
        taps = list(watched(plan(mapping, source, self.size, self.device), self.poll))
        return lambda pictures: resample(prepared(geometry, name, pictures, self.size), taps, self.size)

    def planes(self, name: str, values: Tensor) -> Tensor:
        """(B, ..., h, w) values of any range and size that cover the picture, moved with it."""
        if len(self.geometries) > 1:
            values = values[torch.arange(len(self.geometries)) % len(values)]
        planes = values.reshape(-1, 1, *values.shape[-2:]).to(self.device, torch.float32)
        low, high = planes.min().clamp(max=0), planes.max().clamp(min=1)
        moved = self(name, F.interpolate((planes - low) / (high - low), self.size, mode="nearest-exact"))
        # Rounding errors must not turn "kept" into "almost kept".
        moved = F.adaptive_avg_pool2d(moved, size_of(values)).mul_(1024).round_().div_(1024)
        return (moved * (high - low) + low).view(values.shape).to(values)
