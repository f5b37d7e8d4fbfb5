"""The two stages that paint a field, and its file."""

from typing import Any

from comfy_api.latest import io

from ..hyperbolic.covers.layout import Layout
from ..hyperbolic.field import Field
from ..hyperbolic.painting.junctions import THRESHOLD
from ..hyperbolic.painting.repair import plan_repair, repair_field
from ..hyperbolic.painting.sampling import sample_field
from ..hyperbolic.space.surface import SPHERE, Surface
from ..hyperbolic.storage import load_field, save_field
from . import sockets
from .host import folders
from .host.painting import HostPainter
from .host.sampling import stock_sigmas
from .sockets import number

CATEGORY = "Escher/field"


def _zones() -> list[Any]:
    return [
        io.Conditioning.Input("sky", optional=True, tooltip="Spheres only: a prompt for what is overhead."),
        io.Conditioning.Input("ground", optional=True, tooltip="Spheres only: a prompt for what is underfoot."),
    ]


def _field_output() -> list[Any]:
    return [sockets.Field.Output(display_name="field")]


def _painter(
    surface: Surface,
    denoise: float,
    model: Any,
    vae: Any,
    seed: int,
    steps: int,
    cfg: float,
    sampler_name: str,
    scheduler: str,
    **prompts: Any,
) -> HostPainter:
    if surface != SPHERE and (prompts.get("sky") or prompts.get("ground")):
        raise ValueError("sky and ground are for spheres; this field has neither. Disconnect them.")
    return HostPainter(
        model, vae, prompts, cfg, sampler_name, stock_sigmas(model, sampler_name, scheduler, steps, denoise), seed
    )


class EscherFieldSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            sockets.model(),
            sockets.vae(),
            *sockets.conditioning(),
            sockets.Layout.Input("layout", tooltip="From Escher Endless, Disc, Sphere or Flat Layout."),
            *sockets.sampling(28, "Steps per window."),
            number(
                "sharpness",
                16,
                1,
                32,
                1,
                "How quickly one window hands over to the next. Low values blend widely, and blur.",
            ),
            *_zones(),
        ]
        return io.Schema(
            "EscherFieldSampler",
            "Escher Field Sampler",
            CATEGORY,
            inputs,
            _field_output(),
            description="Paints all the windows of a world, a sphere or a flat field together. Follow it with Escher Field Repair.",
        )

    @classmethod
    def execute(cls, layout: Layout, sharpness: float, **sampling: Any) -> io.NodeOutput:
        layout.require_fit(sampling["steps"], folders.free_memory())
        painter = _painter(layout.surface, 1, **sampling)
        painter.expect(layout.count)
        return io.NodeOutput(sample_field(layout, painter, sampling["seed"], sharpness))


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
            number("strength", 0.35, 0, 1, 0.01, "How freely the junctions are repainted, like KSampler's denoise."),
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
            *_zones(),
        ]
        return io.Schema(
            "EscherFieldRepair",
            "Escher Field Repair",
            CATEGORY,
            inputs,
            _field_output(),
            description="Repaints the places where a field's windows meet.",
        )

    @classmethod
    def execute(
        cls, field: Field, strength: float, threshold: float, window_scale: float, joins: str, **sampling: Any
    ) -> io.NodeOutput:
        if strength == 0:
            return io.NodeOutput(field)
        painter = _painter(field.surface, strength, **sampling)
        repair = plan_repair(field, painter, window_scale, threshold, joins == "in_sequence")
        repair.require_fit(folders.free_memory())
        painter.expect(repair.evaluations_per_step())
        return io.NodeOutput(repair_field(repair, painter, sampling["seed"]))


class EscherSaveField(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "EscherSaveField",
            "Escher Save Field",
            CATEGORY,
            [sockets.field(), sockets.filename_prefix("escher/field")],
            [],
            description="Keeps a field in the output folder, to render or repair another day.",
            is_output_node=True,
        )

    @classmethod
    def execute(cls, field: Field, filename_prefix: str) -> io.NodeOutput:
        path = save_field(field, *folders.output_place(filename_prefix))
        return io.NodeOutput(ui={"escher_saved": [folders.label(path)]})


class EscherLoadField(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tooltip = "A .escher file in ComfyUI's output or input folder. Press R to list new ones."
        return io.Schema(
            "EscherLoadField",
            "Escher Load Field",
            CATEGORY,
            [io.Combo.Input("file", options=folders.field_files(), tooltip=tooltip)],
            _field_output(),
            description="Opens a field that Escher Save Field wrote.",
        )

    @classmethod
    def validate_inputs(cls, file: str) -> bool | str:
        try:
            folders.field_path(file)
        except ValueError as error:
            return str(error)
        return True

    @classmethod
    def fingerprint_inputs(cls, file: str) -> tuple[int, int]:
        status = folders.field_path(file).stat()
        return status.st_mtime_ns, status.st_size

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        return io.NodeOutput(load_field(folders.field_path(file), folders.free_memory()))


NODES = [EscherFieldSampler, EscherFieldRepair, EscherSaveField, EscherLoadField]
