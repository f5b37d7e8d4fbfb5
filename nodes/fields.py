"""The two stages that paint a field."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from ..hyperbolic.covers.layout import Layout
from ..hyperbolic.field import Field
from ..hyperbolic.memory import Latents, needed
from ..hyperbolic.painting.editing import plan_filling
from ..hyperbolic.painting.junctions import THRESHOLD
from ..hyperbolic.painting.repaint import Painter
from ..hyperbolic.painting.repair import plan_repair, repair_field
from ..hyperbolic.painting.sampling import SHARPNESS, sample_field
from . import editing, sockets
from .field_sockets import custom_sampling, field_output, horizon, zones
from .host.memory import require_memory, reserved_device
from .host.painting import Sampling
from .host.pictures import poll
from .sockets import number

CATEGORY = "Escher/field"


class EscherFieldSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        repaint = "The noise level from which the field's known places are repainted too: 0 keeps them, 0.4 adds detail, 0.75 restyles."
        agree = "The windows compare their pictures four times late in the run, which joins them far better. Off is the paper's method."
        inputs = [
            sockets.model(),
            sockets.vae(),
            *sockets.conditioning(),
            sockets.Layout.Input("layout", tooltip="From Escher Endless, Disc, Sphere or Flat Layout."),
            *sockets.sampling(28, "Steps per window."),
            number(
                "sharpness",
                SHARPNESS,
                1,
                32,
                1,
                "How quickly one window hands over to the next. Low values blend widely, and blur.",
            ),
            *zones(),
            sockets.Field.Input("field", optional=True, tooltip="A field to start from. What it lacks is painted."),
            io.Float.Input("repaint", default=0, min=0, max=1, step=0.01, optional=True, tooltip=repaint),
            horizon(),
            *custom_sampling(),
            io.Boolean.Input("agree", default=True, optional=True, tooltip=agree),
        ]
        return io.Schema(
            "EscherFieldSampler",
            "Escher Field Sampler",
            CATEGORY,
            inputs,
            field_output(),
            description="Paints all the windows of a world, a sphere or a flat field together. Follow it with Escher Field Repair.",
        )

    @classmethod
    def execute(
        cls,
        layout: Layout,
        sharpness: float,
        field: Field | None = None,
        repaint: float = 0.0,
        agree: bool = True,
        **inputs: Any,
    ) -> io.NodeOutput:
        sampling = Sampling(**inputs)
        layout.require_few(sampling.steps)

        def painter_of(windows: int, level: float) -> Painter:
            painter, pixels = sampling.painter(layout.space, layout.window_size, level), windows * layout.window_size**2
            latents = Latents(painter.channels, painter.stride, agree, field is not None)
            require_memory(needed(pixels, pixels, latents), layout.economy)
            painter.expect(windows)
            return painter

        if field is None:
            return io.NodeOutput(sample_field(layout, painter_of(layout.count, 1), sampling.seed, sharpness, agree))
        edit = plan_filling(field, layout, repaint > 0, reserved_device(0), poll)
        if not len(edit.cover.frames):
            return io.NodeOutput(replace(field, space=layout.space) if field.surface.curvature else field)
        painter = painter_of(len(edit.cover.frames), 1 if edit.wanted.any() else repaint)
        return io.NodeOutput(edit.paint(painter, sampling.seed, min(repaint / painter.levels[0], 1), sharpness, agree))


class EscherFieldRepair(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        joins = "in_sequence: each repair continues its neighbours'. one_owner: repairs ignore each other, which can cut motifs."
        inputs = [
            sockets.field(),
            sockets.model(),
            sockets.vae(),
            *sockets.conditioning(),
            *sockets.sampling(16, "The steps really taken in each repair window."),
            number(
                "strength",
                0.35,
                0,
                1,
                0.01,
                "How freely the junctions are repainted, like KSampler's denoise on FLUX.1.",
            ),
            number(
                "threshold",
                THRESHOLD,
                1,
                4,
                0.05,
                "Repairs wherever at least this many windows blend. Lower repaints more; 1 is everything.",
            ),
            number(
                "window_scale",
                1,
                1,
                2,
                0.25,
                "The size of repair windows. Above 1 they see more context, and cost four or more times as much each.",
            ),
            io.Combo.Input("joins", options=["in_sequence", "one_owner"], tooltip=joins),
            *zones(),
            horizon(),
            *custom_sampling(),
        ]
        return io.Schema(
            "EscherFieldRepair",
            "Escher Field Repair",
            CATEGORY,
            inputs,
            field_output(),
            description="Repaints the places where a field's windows meet.",
        )

    @classmethod
    def execute(
        cls, field: Field, strength: float, threshold: float, window_scale: float, joins: str, **inputs: Any
    ) -> io.NodeOutput:
        if strength == 0:
            return io.NodeOutput(field)
        sampling = Sampling(**inputs)
        painter = sampling.painter(field.space, field.window_size, sampling.level_of(strength))
        repair = plan_repair(field, painter, window_scale, threshold, joins == "in_sequence")
        require_memory(repair.memory(painter), "Raise threshold, or lower window_scale")
        painter.expect(repair.evaluations_per_step())
        return io.NodeOutput(repair_field(repair, painter, sampling.seed))


NODES = [EscherFieldSampler, EscherFieldRepair, *editing.NODES]
