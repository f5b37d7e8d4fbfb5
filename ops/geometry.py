"""What every geometry offers."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from .resample import Map, Taps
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
