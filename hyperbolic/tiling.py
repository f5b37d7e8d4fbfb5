"""Regular {p,q} tilings of the hyperbolic plane, the flat plane and the sphere, as a geometry.

A source picture is a window centred on one polygon, and the group repeats its fundamental region.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import torch
from torch import Tensor

from ..ops.canvas import Canvas
from ..ops.geometry import Size
from ..ops.resample import Map, Read, smoothstep
from ..ops.schedule import Schedule
from .space.colours import MOST_COLOURS, colouring
from .space.group import MOST_EDGES, Group
from .space.polygons import Polygon
from .space.space import Space
from .space.surface import Surface
from .viewing.projections import View, ball, flat, poincare, to_points, view_of

SYMMETRIES = {"rotation": Polygon.rotations, "mirror": Polygon.mirrors, "tile": Polygon.tiles}
MOST_SIDES = MOST_EDGES
FARTHEST = 12.0  # float32 holds no hyperbolic place beyond this, so the ends of a very wide picture stop here
SHORTCUT_CELLS = 256
BRAID_FEATHER = 0.03
WALLPAPER = 3.0  # circumradii from the middle of a flat tiling's picture to its nearer edges


def _group(p: int, q: int, symmetry: str, colours: int) -> Group | None:
    found = SYMMETRIES[symmetry](Polygon(p, q))
    shades = found and colouring(found[1], colours)
    return replace(found[0], shades=torch.tensor(shades), colours=colours) if found and shades else None


@dataclass(frozen=True)
class Tiling:
    p: int
    q: int
    symmetry: str = "rotation"
    tile_size: float = 0.8  # the polygon's circumradius over half the picture's shorter side
    colours: int = 1

    def __post_init__(self) -> None:
        _ = self.region

    @cached_property
    def region(self) -> Group:
        """The whole group, on the region that the picture is read from."""
        group = _group(self.p, self.q, self.symmetry, self.colours)
        if group is None:
            raise ValueError(self._alternatives())
        return group

    def _alternatives(self) -> str:
        p, q, symmetry, colours = self.p, self.q, self.symmetry, self.colours
        sides = range(3, MOST_SIDES + 1)
        pairs = sorted(((i, j) for i in sides for j in sides), key=lambda pair: math.dist(pair, (p, q)))
        # Mirrors allow two colours at most, so the search has to end.
        names = [f"{{{i},{j}}}" for i, j in pairs[:60] if _group(i, j, symmetry, colours)][:3]
        if not _group(p, q, symmetry, 1):
            reason = "symmetry 'tile' needs q to have a divisor from 2 to p"
            return f"p = {p} and q = {q} give no such tiling: {reason}. Try {', '.join(names) or 'another symmetry'}."
        counts = [n for n in range(1, MOST_COLOURS + 1) if _group(p, q, symmetry, n)]
        remedies = ["colours " + " or ".join(map(str, sorted(counts, key=lambda n: abs(n - colours))[:3]))]
        remedies += [f"symmetry '{other}'" for other in SYMMETRIES if _group(p, q, other, colours)]
        remedies += [f"p and q of {', '.join(names)}"] * bool(names)
        return (
            f"colours is {colours}, which cannot be shared out evenly over a {{{p},{q}}} tiling with symmetry "
            f"'{symmetry}'. Try {'; or '.join(remedies)}."
        )

    @property
    def polygon(self) -> Polygon:
        return Polygon(self.p, self.q)

    @property
    def surface(self) -> Surface:
        return self.polygon.surface

    @property
    def half_width(self) -> float:
        return self.polygon.circumradius / self.tile_size

    @cached_property
    def group(self) -> Group:
        """The elements that carry polygon to polygon. They fold in far fewer steps than the region's."""
        if self.symmetry == "tile":
            return self.region
        whole = self.polygon.glued(range(self.p))
        neighbours = self.surface.invert(whole.pairings) @ self._inner_point
        return replace(whole, shades=self.region.fold(neighbours.T)[1].shades(), colours=self.colours)

    @property
    def _inner_point(self) -> Tensor:
        """A point of the region that no symmetry fixes."""
        return self.polygon.facing(0.1) @ self.surface.step(self.polygon.inradius / 2, 0)[:, 2]

    def fundamental(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(3, ...) points carried into the region, and the shades of the copies that they lay in."""
        points, outer = self.group.fold(points)
        points, inner = self.region.fold(points)
        return points, (outer.shades() + inner.shades()) % self.colours

    @cached_property
    def _shortcuts(self) -> Tensor:
        """(7, cells²) over the Poincaré disc: two rows of the element that folds each cell's middle, and its shade."""
        axis = (torch.arange(SHORTCUT_CELLS, dtype=torch.float64) + 0.5) * (2 / SHORTCUT_CELLS) - 1
        middles = torch.stack(torch.meshgrid(axis, axis, indexing="xy")).flatten(1)
        x, y = middles / (middles.norm(dim=0) + 1 / SHORTCUT_CELLS).clamp(min=1)
        points, outer = self.group.fold(to_points(torch.stack(poincare(x, y, Canvas(1, 1)))))
        inner = self.region.fold(points)[1]
        elements = (inner.matrices() @ outer.matrices())[:, :2].flatten(1)
        return torch.cat([elements.T, (outer.shades() + inner.shades())[None]]).float()

    def _fundamental_pixels(self, points: Tensor) -> tuple[Tensor, Tensor | None]:
        """Likewise for very many points, and with their hues. In the hyperbolic plane, one leap takes most all the way."""
        if self.surface.curvature >= 0:
            points, shades = self.fundamental(points)
        else:
            x, y, t = flat = points.flatten(1)
            column, row = (flat[:2] / (t + 1)).add_(1).mul_(SHORTCUT_CELLS / 2).clamp_(0, SHORTCUT_CELLS - 1).floor_()
            table = self._shortcuts[: 6 + (self.colours > 1)].to(points.device)
            found = table.gather(1, column.add_(row, alpha=SHORTCUT_CELLS).long().expand(len(table), -1))
            leapt = torch.empty_like(flat)
            torch.mul(found[0:6:3], x, out=leapt[:2]).addcmul_(found[1:6:3], y).addcmul_(found[2:6:3], t)
            points, words = self.region.fold(leapt.view_as(points))
            shades = words.shades() + found[-1].view_as(points[0]) if self.colours > 1 else x
        return points, shades % self.colours / self.colours if self.colours > 1 else None

    @cached_property
    def space(self) -> Space:
        if self.surface.curvature:
            return Space(self.group)
        side = 2 * math.sin(math.pi / self.p)
        return Space(self.group, rectangle=(self._repeat(side, 0) / 2, self._repeat(0, 2 * self.polygon.inradius) / 2))

    def _repeat(self, x: float, y: float) -> float:
        """The length of the first multiple of (x, y) that slides a flat pattern onto itself, colours included."""
        for n in count(1):
            point, shade = self.fundamental(self.surface.step(n * x, n * y) @ self._inner_point)
            if not shade and torch.allclose(point, self._inner_point, atol=1e-6):
                break
        return n * math.hypot(x, y)

    @property
    def schedule(self) -> Schedule:
        # A few late folds join motifs across the edges better than a spiral's many early ones, and cost less.
        return Schedule(warm_up=0.8, first_twist=0, untwist=0, last_twist=0.35, warm_up_limit=5)

    @property
    def in_place(self) -> bool:
        return True

    def _view(self, operator: str, canvas: Canvas) -> View:
        if operator != "unroll":
            projection, zoom = {-1: (poincare, 1), 0: (flat, 1 / WALLPAPER), 1: (ball, 1)}[self.surface.curvature]
            return View(projection, canvas, zoom)
        if not self.space.rectangle:
            raise ValueError(
                "operator 'unroll' needs a spiral or a flat tiling. For a strip of this tiling, use Escher Field "
                "Render's band or equirectangular view."
            )
        return view_of(self.space, "flat", canvas, 1, fill=True)

    def mapping(self, operator: str, source: Size, size: Size, feather: float = 0.0) -> Map:
        """twist draws a disc, wallpaper or a ball, which untwist and project read. droste makes a picture symmetric
        in place, and unroll draws one repeat of wallpaper."""
        given, view = Canvas(*source), self._view(operator, Canvas(*size))

        def read(points: Tensor, hue: Tensor | None, weight: Tensor) -> Read:
            if operator in ("untwist", "project"):
                x, y = self._view("twist", given).locate(points)
            else:
                x, y = given.to_pixels(*(v / self.half_width for v in self.surface.log(points)))
            return Read(x, y, weight, hue)

        def reads(x: Tensor, y: Tensor) -> list[Read]:
            if operator in ("droste", "untwist"):
                x, y = view.canvas.to_plane(x, y)
                reach = (
                    (FARTHEST / torch.hypot(x, y)).clamp_(max=self.half_width)
                    if self.surface.curvature < 0
                    else self.half_width
                )
                points, shown = self.surface.exp(x * reach, y * reach), torch.ones_like(x)
            else:
                seen = view.homogeneous(x, y)
                shown = (view.rim(seen) > 0).float()
                points = to_points(seen) * shown
            points, hue = self._fundamental_pixels(points)
            # A mirror's edges have no seam, unless the colour changes there.
            if not feather or (self.symmetry == "mirror" and self.colours == 1):
                return [read(points, hue, shown)]
            across, further, share = self._across(points, feather * self.half_width)
            beyond = None if hue is None else hue + further / self.colours
            return [read(points, hue, shown * (1 - share)), read(across, beyond, shown * share)]

        return reads

    def _across(self, points: Tensor, width: float) -> tuple[Tensor, Tensor, Tensor]:
        """The same points as seen beyond the partner of their nearest edge, the shade that this adds, and their
        share: half on the edge."""
        normals, pairings = self.region.normals.to(points), self.region.pairings.to(points)
        depths = -(points.movedim(0, -1) @ normals.T)
        nearest, edge = depths.min(-1, keepdim=True)
        # The feather narrows towards corners, so that it is continuous where the nearest edge changes.
        room = depths.scatter_(-1, edge, math.inf).amin(-1).clamp_(1e-6, width)
        across = (pairings[edge[..., 0]] * points.movedim(0, -1)[..., None, :]).sum(-1).movedim(-1, 0)
        shades = self.region.shades.to(points.device)[edge[..., 0]]
        return across, shades, 1 - smoothstep(0.5 + 0.5 * nearest[..., 0] / room)

    def braid_mapping(self, operator: str, source: Size, size: Size) -> Map:
        return self.mapping("droste", source, size, BRAID_FEATHER)
