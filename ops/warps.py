"""Pictures through a geometry's operators."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .geometry import Geometry, Size, watched
from .resample import Map, Taps, plan, resample
from .spirals.copies import Copies
from .spirals.spiral import Spiral

FINISH_FEATHER = 0.02


def size_of(pictures: Tensor) -> Size:
    return pictures.shape[-2], pictures.shape[-1]


class Warp:
    """One operator, for (B, C, H, W) pictures. A fourth channel is alpha."""

    def __init__(
        self, geometry: Geometry, operator: str, source: Size, feather: float, poll: Callable[[], None]
    ) -> None:
        """`source` is the pictures' size, or any other of their shape."""
        self.geometry, self.operator, self.feather, self.poll = geometry, operator, feather, poll
        self.copies: Copies | None = None
        if isinstance(geometry, Spiral) and geometry.follows_seam(operator):
            self.copies = geometry.copies(source, feather, seamed=True)

    def __call__(self, pictures: Tensor, size: Size, guides: Tensor | None = None) -> Tensor:
        """Masks take the seams of their `guides`, the pictures that they belong to."""
        source = size_of(pictures)
        if not (self.copies and isinstance(self.geometry, Spiral)):
            return self._through(pictures, self.geometry.mapping(self.operator, source, size, self.feather), size)
        results = []
        for picture, guide in zip(pictures.split(1), (pictures if guides is None else guides).split(1), strict=True):
            seam = self.copies.seam(guide, self.geometry.canvas(size_of(guide)))
            results.append(
                self._through(picture, self.geometry.read(self.operator, source, size, self.copies, seam), size)
            )
        return torch.cat(results) if len(results) > 1 else results[0]

    def _through(self, pictures: Tensor, mapping: Map, size: Size) -> Tensor:
        return resample(pictures, watched(plan(mapping, size_of(pictures), size, pictures.device), self.poll), size)


class Warps:
    """The braid's operators at one working size. Each is planned once, however often it is applied."""

    def __init__(self, geometry: Geometry, size: Size, device: torch.device, poll: Callable[[], None]) -> None:
        self.geometry, self.size, self.device, self.poll = geometry, size, device, poll
        self.planned: dict[tuple[str, Size], Callable[[Tensor], Tensor]] = {}

    def __call__(self, name: str, pictures: Tensor) -> Tensor:
        return self.prepare(name, size_of(pictures))(pictures)

    def prepare(self, name: str, source: Size) -> Callable[[Tensor], Tensor]:
        if (name, source) not in self.planned:
            self.planned[name, source] = self._plan(name, source)
        return self.planned[name, source]

    def _plan(self, name: str, source: Size) -> Callable[[Tensor], Tensor]:
        if name == "project" and isinstance(self.geometry, Spiral):
            return partial(Warp(self.geometry, name, source, FINISH_FEATHER, self.poll), size=self.size)
        mapping = self.geometry.braid_mapping(name, source, self.size)
        taps: list[Taps] = list(watched(plan(mapping, source, self.size, self.device), self.poll))
        return lambda pictures: resample(pictures, taps, self.size)

    def planes(self, name: str, values: Tensor) -> Tensor:
        """(..., h, w) values of any range and size that cover the picture, moved with it."""
        planes = values.reshape(-1, 1, *values.shape[-2:]).to(self.device, torch.float32)
        low, high = planes.min().clamp(max=0), planes.max().clamp(min=1)
        moved = self(name, F.interpolate((planes - low) / (high - low), self.size, mode="nearest-exact"))
        # Rounding errors must not turn "kept" into "almost kept".
        moved = F.adaptive_avg_pool2d(moved, size_of(values)).mul_(1024).round_().div_(1024)
        return (moved * (high - low) + low).view(values.shape).to(values)
