"""Fields that start from a picture, and ways to direct, mend and enlarge one."""

import math
from dataclasses import replace
from typing import Any

import comfy.utils
import torch
from comfy_api.latest import io
from torch import Tensor

from ..hyperbolic.covers.layout import LARGEST_WINDOW, Layout
from ..hyperbolic.field import Field
from ..hyperbolic.memory import Latents, needed, needed_to_enlarge
from ..hyperbolic.painting.editing import MENDING, plan_spot
from ..hyperbolic.painting.importing import enlarged, enlarged_size, image_field, with_poles, without_seams
from ..hyperbolic.painting.regions import Region
from ..hyperbolic.space.space import Space
from ..hyperbolic.space.surface import SPHERE
from ..hyperbolic.viewing.cameras import Camera, camera_at
from ..hyperbolic.viewing.placing import Placed
from ..hyperbolic.viewing.projections import resolve, view_of
from ..ops.canvas import Canvas
from ..ops.resample import premultiply
from ..ops.warps import with_alpha
from . import sockets
from .field_sockets import custom_sampling, field_output
from .host.guiding import in_region
from .host.memory import require_memory, reserved_device
from .host.painting import Sampling
from .host.pictures import poll, to_planes
from .host.upscaling import upscale
from .sockets import number
from .tilings import cut_out
from .views import CATEGORY, FLAT_NAMES, camera_inputs, chosen_camera

PANORAMA = 1.9  # a picture at least this much wider than high goes all around a sphere
PAINTED = 0.25  # of a mask's strongest value; the Mask Editor's default brush is not opaque


def _camera() -> Any:
    return sockets.camera("The view from Escher Field Viewer, in place of the camera's numbers here.")


def _placed(planes: Tensor, space: Space, camera: Camera) -> Placed:
    view = view_of(space, resolve(space.surface, camera.projection), Canvas(*planes.shape[1:]), camera.zoom)
    return Placed(planes, space, view, camera_at(space, camera.x, camera.y, math.radians(camera.rotation)), poll)


class EscherImageToField(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            io.Image.Input("image", tooltip="A photo, a panorama, a disc or a texture."),
            sockets.Layout.Input("layout", tooltip="The surface to lay it on. Give Escher Field Sampler the same."),
            *camera_inputs(FLAT_NAMES),
            io.Mask.Input("mask", optional=True, tooltip="1 where the picture is unknown, and is to be painted."),
            _camera(),
        ]
        return io.Schema(
            "EscherImageToField",
            "Escher Image to Field",
            CATEGORY,
            inputs,
            field_output(),
            description="Lays a picture on a surface, as a camera would see it. Escher Field Sampler paints the rest.",
        )

    @classmethod
    def execute(cls, image: Tensor, layout: Layout, mask: Tensor | None = None, **view: Any) -> io.NodeOutput:
        layout.require_few(0)
        require_memory(needed(layout.pixels), layout.economy)
        picture, camera = with_alpha(cut_out(image, mask), torch.ones(1, 1))[0], chosen_camera(**view)
        if layout.surface == SPHERE and camera.projection == "auto" and image.shape[2] < PANORAMA * image.shape[1]:
            camera = replace(camera, projection="perspective")
        if resolve(layout.surface, camera.projection) == "equirectangular":
            picture = with_poles(picture)
        if layout.space.rectangle:
            # A view holds the whole rectangle, whereas here the rectangle is to hold the whole picture.
            misfit = layout.space.rectangle[0] / layout.space.rectangle[1] * image.shape[1] / image.shape[2]
            if abs(misfit - 1) * max(image.shape[1:3]) > 2:
                camera = replace(camera, zoom=camera.zoom * max(misfit, 1 / misfit))
        planes = premultiply(without_seams(picture, layout.space)[None])[0]
        return io.NodeOutput(image_field(layout, _placed(planes, layout.space, camera)))


class EscherFieldRepaint(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            sockets.field(),
            io.Mask.Input("mask", tooltip="The spot, painted on a view from Escher Field Render with this camera."),
            sockets.model(),
            sockets.vae(),
            *sockets.conditioning(),
            *camera_inputs(FLAT_NAMES),
            *sockets.sampling(28, "The steps of the new paint. Half as many again then mend its edge."),
            number("denoise", 1, 0, 1, 0.01, "1 paints the spot anew. Lower keeps more of what is there."),
            _camera(),
            *custom_sampling(),
        ]
        return io.Schema(
            "EscherFieldRepaint",
            "Escher Field Repaint",
            CATEGORY,
            inputs,
            field_output(),
            description="Repaints the place under a mask, in every view of the field.",
        )

    @classmethod
    def execute(
        cls,
        field: Field,
        mask: Tensor,
        projection: str,
        camera_x: float,
        camera_y: float,
        rotation: float,
        zoom: float,
        denoise: float,
        camera: Camera | None = None,
        **inputs: Any,
    ) -> io.NodeOutput:
        if denoise == 0 or not mask.any():
            return io.NodeOutput(field)
        strength = to_planes(mask).amax(0, keepdim=True).to(reserved_device(mask.numel()))
        camera = chosen_camera(projection, camera_x, camera_y, rotation, zoom, camera)
        edit = plan_spot(field, _placed((strength > PAINTED * strength.max()).float(), field.space, camera))
        sampling = Sampling(**inputs)
        painter = sampling.painter(field.space, field.window_size, sampling.level_of(denoise))
        pixels = len(edit.cover.frames) * field.window_size**2
        latents = Latents(painter.channels, painter.stride, agreeing=False, masked=True)
        require_memory(needed(2 * pixels, pixels, latents), "Paint a smaller mask")
        mending_steps = (len(painter.sigmas) // 2) * (painter.levels[0] > MENDING)
        painter.expect(len(edit.cover.frames), mending_steps)
        field = edit.paint(painter, sampling.seed)
        if mending_steps:
            painter.sigmas = replace(sampling, steps=mending_steps, sigmas=None).sigmas_from(MENDING)
            field = edit.mending(field).paint(painter, sampling.seed)
        return io.NodeOutput(field)


class EscherFieldRegion(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            io.Conditioning.Input("conditioning", tooltip="What this place should show."),
            number(
                "x", 0, -1000, 1000, 0.05, "Its middle: the camera_x that looks at it. On a sphere 1 is a quarter turn."
            ),
            number("y", 0, -1000, 1000, 0.05, "Likewise camera_y. On a sphere -1 is overhead."),
            number("radius", 0.5, 0.01, 100, 0.05, "How far it reaches, in the same units. A window is about 2 wide."),
            number("blend", 0.1, 0, 10, 0.05, "How much further it fades out."),
            io.Conditioning.Input("others", optional=True, tooltip="The prompt for everywhere else, or more regions."),
            sockets.camera("The view from Escher Field Viewer. The region is then around its middle."),
        ]
        return io.Schema(
            "EscherFieldRegion",
            "Escher Field Region",
            CATEGORY,
            inputs,
            [io.Conditioning.Output(tooltip="For the positive of a field's sampler and repair.")],
            description="Ties a prompt to a place in a field.",
        )

    @classmethod
    def execute(
        cls, conditioning: Any, x: float, y: float, radius: float, blend: float, others: Any = None, camera: Any = None
    ) -> io.NodeOutput:
        region = Region(camera.x if camera else x, camera.y if camera else y, radius, blend)
        return io.NodeOutput([*(others or []), *in_region(conditioning, region)])


class EscherFieldUpscale(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        inputs = [
            sockets.field(),
            io.UpscaleModel.Input("upscale_model", tooltip="Any upscale model, such as Real-ESRGAN."),
            number("scale", 2, 1, 4, 0.25, "How much larger the field gets. 2 suits an 8192 x 4096 panorama."),
        ]
        return io.Schema(
            "EscherFieldUpscale",
            "Escher Field Upscale",
            CATEGORY,
            inputs,
            field_output(),
            description="Gives a field more pixels, with no new seams.",
        )

    @classmethod
    def execute(cls, field: Field, upscale_model: Any, scale: float = 2) -> io.NodeOutput:
        sizes = [enlarged_size(window.size, scale) for window in field.windows]
        if max(sizes) > LARGEST_WINDOW:
            raise ValueError(
                f"scale {scale:g} makes windows of {max(sizes)} pixels; the limit is {LARGEST_WINDOW}. Lower it."
            )
        largest = max(window.size for window in field.windows) * upscale_model.scale
        require_memory(needed_to_enlarge(sum(size**2 for size in sizes), largest**2), "Lower scale")
        progress = comfy.utils.ProgressBar(len(sizes))

        def one(picture: Tensor) -> Tensor:
            large = upscale(upscale_model, picture)
            progress.update(1)
            return large

        return io.NodeOutput(enlarged(field, scale, one))


NODES = [EscherImageToField, EscherFieldRepaint, EscherFieldRegion, EscherFieldUpscale]
