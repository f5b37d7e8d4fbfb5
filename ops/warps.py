"""Pictures through a geometry's operators."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .enlarging import Upscaler, details
from .footprints import plan
from .geometry import Geometry, Size, watched
from .resample import resample
from .spirals.copies import Copies
from .spirals.outlines import CutOut, with_plane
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


def silhouette(geometry: Geometry, operator: str) -> Tensor | None:
    """Load Image gives a cut-out's alpha as a mask, which the geometry holds. This is that, if the operator needs it."""
    cut_out = isinstance(geometry, Spiral) and geometry.reads_band(operator) and geometry.outline
    return cut_out.alpha if isinstance(cut_out, CutOut) else None


def with_alpha(pictures: Tensor, alpha: Tensor | None) -> Tensor:
    """Pictures that have no alpha of their own, with an (h, w) one."""
    return pictures if pictures.shape[1] == 4 or alpha is None else with_plane(pictures, alpha)


class Warp:
    """One operator, for (B, C, H, W) pictures. A fourth channel is alpha."""

    def __init__(
        self, geometry: Geometry, operator: str, source: Size, feather: float, poll: Callable[[], None]
    ) -> None:
        """`source` is the pictures' size, or any other of their shape."""
        self.geometry, self.operator, self.feather, self.poll = geometry, operator, feather, poll
        self.copies: Copies | None = None  # what reads a spiral along its seams, if this operator does
        if isinstance(geometry, Spiral) and geometry.follows_seam(operator):
            self.copies = geometry.copies(source, feather, seamed=True)

    def __call__(
        self, pictures: Tensor, size: Size, guides: Tensor | None = None, upscaler: Upscaler | None = None
    ) -> Tensor:
        """Masks take the seams and silhouettes of their `guides`, the pictures that they belong to."""
        guides = pictures if guides is None else guides
        if len(pictures) == 1 or not (self.copies or upscaler or guides.shape[1] == 4):
            return self._warped(pictures, guides, size, upscaler)
        # Each picture needs a map, or upscaled blocks, of its own.
        pairs = zip(pictures.split(1), guides.split(1), strict=True)
        return torch.cat([self._warped(*pair, size, upscaler) for pair in pairs])

    def _warped(self, pictures: Tensor, guide: Tensor, size: Size, upscaler: Upscaler | None) -> Tensor:
        own = self.geometry.for_picture(guide) if isinstance(self.geometry, Spiral) else self.geometry
        pictures = prepared(own, self.operator, pictures, size)
        source, copies = size_of(pictures), self.copies
        if copies and isinstance(own, Spiral) and own.follows_seam(self.operator):
            mapping = own.read(self.operator, source, size, copies, copies.seam(guide, own.view(size_of(guide))))
        else:
            mapping = own.mapping(self.operator, source, size, self.feather)
        taps = watched(plan(mapping, source, size, pictures.device), self.poll)
        return resample(pictures, taps, size, details(pictures, mapping, size, upscaler, self.poll) if upscaler else ())


class Warps:
    """The braid's operators at one working size. Each is planned once, however often it is applied."""

    def __init__(
        self, geometry: Geometry | Tracked, size: Size, device: torch.device, poll: Callable[[], None], count: int = 1
    ) -> None:
        self.geometries, self.size, self.device, self.poll = each(geometry, count), size, device, poll
        self.planned: dict[tuple[str, Size], list[Edit]] = {}

    def __call__(self, name: str, pictures: Tensor) -> Tensor:
        edits = self.prepare(name, size_of(pictures))
        return torch.cat(
            [edit(part.to(self.device)) for edit, part in zip(edits, pictures.chunk(len(edits)), strict=True)]
        )

    def prepare(self, name: str, source: Size) -> list[Edit]:
        if (name, source) not in self.planned:
            self.planned[name, source] = [self._plan(geometry, name, source) for geometry in self.geometries]
        return self.planned[name, source]

    def _plan(self, geometry: Geometry, name: str, source: Size) -> Edit:
        if name == "project" and isinstance(geometry, Spiral) and geometry.follows_seam(name):
            return partial(Warp(geometry, name, source, FINISH_FEATHER, self.poll), size=self.size)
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
