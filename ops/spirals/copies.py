"""Reading a scene back from the copies of it that a twisted picture holds."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..canvas import Canvas
from ..footprints import plan
from ..resample import Map, Read, resample, smoothstep
from .inverse import Inverse, Places
from .seam import BAND, Seam, band_points, cheapest_seam

Margin = Callable[[Tensor, Tensor], Tensor]
AT_HOME = 2e-3  # in plane units
HARD = 1e-6  # the width of a seam without a feather


class Copies:
    """Each point of the scene comes from the most magnified copy inside a seam, which may lie `reach` from the edge.

    `chart` takes plane points to the torus. One of these serves pictures of any size with the canvas's shape.
    """

    def __init__(self, chart: Places, length: float, canvas: Canvas, feather: float, reach: float = 0.0) -> None:
        self.chart, self.canvas, self.feather, self.reach = chart, canvas, feather, reach
        self.inverse = Inverse(chart, length, canvas, reach + feather, feather)

    def seam(self, picture: Tensor, given: Canvas) -> Seam:
        """The seam of one (1, C, H, W) picture, whose canvas is `given`."""

        def band(rank: int | None) -> Tensor:
            def mapping(column: Tensor, row: Tensor) -> list[Read]:
                x, y = band_points(self.canvas, self.reach, column, row)
                if rank is not None:
                    found = self.inverse(*self.chart(x, y))
                    x, y, _ = torch.where(self.inverse.exists(found[rank]), found[rank], found[0])
                return [Read(*given.to_pixels(x, y))]

            return resample(picture, plan(mapping, (given.height, given.width), BAND, picture.device), BAND)[0]

        painted = band(None)
        mismatch = torch.stack([(band(rank) - painted).abs().amax(0) for rank in (0, 1)]).amax(0)
        return cheapest_seam(self.canvas, self.reach, self.feather, mismatch)

    def mapping(self, place: Places, given: Canvas, seam: Seam | None = None, out: Canvas | None = None) -> Map:
        """`place` takes output pixels to the torus. With `out`, their canvas, what lies beyond the seam stays."""
        margin: Margin = seam.margin if seam else self.canvas.depth

        def fade(solution: Tensor) -> Tensor:
            return smoothstep(margin(solution[0], solution[1]) / (self.feather or HARD))

        def reads(x: Tensor, y: Tensor) -> list[Read]:
            found = self.inverse(*place(x, y))
            if len(found) == 1:
                return [Read(*given.to_pixels(found[0, 0], found[0, 1]))]
            first, second, share = found[0, :2], found[1, :2], self.inverse.share(found, fade)
            if out:
                own = torch.stack(out.to_plane(x, y))
                # The outermost copy is its own best source. Any other fades in from the seam.
                home, inside = (first - own).abs().sum(0) < AT_HOME, fade(own)
                rim = inside < 1
                first, second = torch.where(rim | home, own, first), torch.where(rim & ~home, first, second)
                share = torch.where(rim, 1 - inside * ~home, share)
            if not self.feather:
                return [Read(*given.to_pixels(*torch.where(share > 0.5, first, second)))]
            return [Read(*given.to_pixels(*first), share), Read(*given.to_pixels(*second), 1 - share)]

        return reads
