"""What every geometry offers, and a warp of pictures through one."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from torch import Tensor

from .resample import Map, Taps, plan, resample
from .schedule import Schedule

Size = tuple[int, int]  # height, width


class Geometry(Protocol):
    """A rule for which point of a small region each output point shows."""

    @property
    def schedule(self) -> Schedule:
        """The braid's schedule when the artist connects none."""

    @property
    def in_place(self) -> bool:
        """Whether the braid only ever projects, so that things stay where they are in the picture."""

    def mapping(self, operator: str, source: Size, size: Size, feather: float) -> Map:
        """The map of `twist` (T), `untwist` (T†), `droste` (T0), `project` (TT†) or `unroll`."""

    def braid_mapping(self, operator: str, source: Size, size: Size) -> Map:
        """The map that the braid applies for `twist`, `untwist` or `droste`."""


def watched(taps: Iterable[Taps], poll: Callable[[], None]) -> Iterator[Taps]:
    """The same taps, with a chance to cancel before each."""
    for group in taps:
        poll()
        yield group


def warp(
    pictures: Tensor,
    geometry: Geometry,
    operator: str,
    size: Size | None = None,
    feather: float = 0.0,
    poll: Callable[[], None] = lambda: None,
) -> Tensor:
    """An operator applied to (B, C, H, W) pictures. A fourth channel is alpha."""
    source = (pictures.shape[2], pictures.shape[3])
    size = size or source
    taps = plan(geometry.mapping(operator, source, size, feather), source, size, pictures.device)
    return resample(pictures, watched(taps, poll), size)
