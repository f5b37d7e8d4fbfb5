"""The geometry nodes of the five spiral families."""

import math
from typing import Any

from comfy_api.latest import io

from ..ops.spirals.families import Conformal, Family, Pole, Poles, Rimrings, Square, mobius
from ..ops.spirals.recursion import Recursion
from ..ops.spirals.spiral import Spiral, Tracked
from . import sockets
from .host.reporting import with_settings
from .sockets import number, whole

MOST_TURNS = 12
MOST_POLES = 32


def _place(name: str, x: float, y: float, what: str) -> list[Any]:
    return [
        number(f"{name}_x", x, 0.02, 0.98, 0.005, f"{what}, across the picture: 0 is the left edge and 1 the right."),
        number(f"{name}_y", y, 0.02, 0.98, 0.005, f"{what}, down the picture: 0 is the top edge and 1 the bottom."),
    ]


def _schema(node_id: str, name: str, description: str, *own: Any) -> io.Schema:
    inputs = [
        number(
            "inset_scale",
            0.25,
            1 / 256,
            0.9,
            0.005,
            "The size of the inner copy before twisting: 0.25 is a quarter as wide.",
        ),
        whole(
            "periods",
            1,
            -MOST_TURNS,
            MOST_TURNS,
            "How many copies inward one turn leads. 0 nests without a twist; a minus sign winds the other way.",
        ),
        whole(
            "strands",
            1,
            -MOST_TURNS,
            MOST_TURNS,
            "How many times the scene repeats around the centre. A minus sign turns it inside out.",
        ),
        *_place("center", 0.5, 0.5, "Where the copies of the untwisted scene close in"),
        number(
            "zoom", 1, 0.01, 100, 0.01, "Slides the scene outward along the spiral, to choose which part is largest."
        ),
        number("rotation", 0, -360, 360, 1, "Turns the scene within the spiral, in degrees clockwise."),
        *own,
    ]
    outputs = [sockets.Geometry.Output(display_name="geometry")]
    return io.Schema(node_id, name, "Escher/geometry", inputs, outputs, description=description)


def _spiral(
    family: Family,
    inset_scale: float,
    center_x: float,
    center_y: float,
    zoom: float,
    rotation: float,
    keep_top: bool = False,
) -> io.NodeOutput:
    return io.NodeOutput(
        Spiral(family, Recursion.similar(inset_scale, (center_x, center_y)), zoom, math.radians(rotation), keep_top)
    )


def require_spiral(geometry: Any, remedy: str) -> Spiral:
    if isinstance(geometry, Tracked):
        raise ValueError("geometry has a frame for each picture of a batch, and this node takes one. Connect one mask.")
    if not isinstance(geometry, Spiral):
        raise ValueError(f"geometry is a tiling, and this node needs a spiral. {remedy}")
    return geometry


def parse_poles(text: str, periods: int, strands: int) -> Poles:
    """One pole per line: `x, y`, or `x, y, periods, strands`."""
    poles = []
    for line_number, line in enumerate(text.lstrip("\ufeff").splitlines(), 1):
        words = line.replace(",", " ").replace(";", " ").replace("\u2212", "-").split()
        if not words:
            continue
        where = f"poles, line {line_number} ({line.strip()[:40]!r})"
        try:
            x, y, k, around = map(float, words) if len(words) == 4 else (*map(float, words), periods, strands)
        except ValueError:
            raise ValueError(f"{where}: write 'x, y' or 'x, y, periods, strands', such as '0.25, 0.5, 1, 1'.") from None
        if not (0 < x < 1 and 0 < y < 1):
            raise ValueError(f"{where}: x and y are fractions of the picture, between 0 and 1, with a decimal point.")
        if not all(abs(turns) <= MOST_TURNS and turns == round(turns) for turns in (k, around)) or k == around == 0:
            raise ValueError(
                f"{where}: the spiral closes up only if periods and strands are whole numbers. "
                f"Use -{MOST_TURNS} to {MOST_TURNS}, and not 0 for both."
            )
        poles.append(Pole(x, y, Conformal(int(k), int(around))))
    if not 1 <= len(poles) <= MOST_POLES:
        raise ValueError(
            f"poles lists {len(poles)} centres. Write 1 to {MOST_POLES}, one per line, such as '0.25, 0.5'."
        )
    return Poles(tuple(poles))


class EscherConformal(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "EscherConformal",
            "Escher Spiral (Print Gallery)",
            "The picture contains itself, joined by one smooth spiral.",
            io.Boolean.Input(
                "keep_top",
                default=False,
                optional=True,
                tooltip="Keeps the top of the picture upright and at its size, so that a portrait keeps its head.",
            ),
        )

    @classmethod
    @with_settings
    def execute(cls, periods: int, strands: int, **shared: Any) -> io.NodeOutput:
        return _spiral(Conformal(periods, strands), **shared)


class EscherSquare(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema("EscherSquare", "Escher Square Spiral", "A spiral with four corners.")

    @classmethod
    @with_settings
    def execute(cls, periods: int, strands: int, **shared: Any) -> io.NodeOutput:
        return _spiral(Square(periods, strands), **shared)


class EscherRimrings(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "EscherRimrings",
            "Escher Rim Rings",
            "Copies shrink towards the centre, and crowd into rings against an outer rim.",
            number("crowding", 1.2, 0.05, 5, 0.05, "How quickly the rings pile up towards the rim."),
            number("rim", 0.97, 0.2, 3, 0.01, "The rim's radius: 1 touches the nearer edges of a centred picture."),
        )

    @classmethod
    @with_settings
    def execute(cls, periods: int, strands: int, crowding: float, rim: float, **shared: Any) -> io.NodeOutput:
        return _spiral(Rimrings(periods, strands, crowding, rim), **shared)


class EscherMobius(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _schema(
            "EscherMobius",
            "Escher Double Spiral (Möbius)",
            "The scene unwinds from one point and winds into another.",
            *_place("a", 0.25, 0.5, "The first spiral's eye"),
            *_place("b", 0.75, 0.5, "The second spiral's eye"),
        )

    @classmethod
    @with_settings
    def execute(
        cls, periods: int, strands: int, a_x: float, a_y: float, b_x: float, b_y: float, **shared: Any
    ) -> io.NodeOutput:
        return _spiral(mobius((a_x, a_y), (b_x, b_y), periods, strands), **shared)


class EscherPoles(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tooltip = "One spiral per line: 'x, y' as fractions of the picture. Add ', periods, strands' to give it a twist of its own."
        return _schema(
            "EscherPoles",
            "Escher Poles",
            "Several spirals in one picture.",
            io.String.Input("poles", multiline=True, default="0.25, 0.5\n0.75, 0.5", tooltip=tooltip),
        )

    @classmethod
    @with_settings
    def execute(cls, periods: int, strands: int, poles: str, **shared: Any) -> io.NodeOutput:
        return _spiral(parse_poles(poles, periods, strands), **shared)


NODES = [EscherConformal, EscherSquare, EscherRimrings, EscherMobius, EscherPoles]
