"""The braid's operators on latents: through the VAE, the upscaler and a warp, and back."""

from collections.abc import Iterable
from typing import Any

import comfy.model_patcher
import comfy.sampler_helpers
import torch.nn.functional as F
from torch import Tensor

from ...ops.braid import changed_cells
from ...ops.geometry import Geometry, Size
from ...ops.schedule import Operator
from ...ops.warps import Warps, size_of
from .codec import Codec
from .pictures import compute_device, poll
from .places import Placed, Places
from .stepping import StockModel
from .upscaling import upscale

PATCH = 16  # pixels in a model's token; a coarse picture is made of whole ones


class Operators:
    """Applies operators to clean latents during one run. Whatever can fail is tried before the first step."""

    def __init__(
        self,
        model: StockModel,
        vae: Any,
        geometry: Geometry,
        upscale_model: Any,
        operators: Iterable[Operator],
        coarse: bool,
    ) -> None:
        """`operators` are in the order of the run, which starts at half the side if it is `coarse`."""
        self.model, self.guider, self.upscale_model = model, model.inner_model.denoiser.inner_model, upscale_model
        self.codec = Codec(vae, self.guider.inner_model)
        # Some VAEs misreport their stride, so a corner of the latent is taken there and back.
        corner = self.codec.decode(model.latent_image[:1, ..., :8, :8])
        stride = corner.shape[-1] // self.codec.encode(corner).shape[-1]
        height, width = (cells * stride for cells in size_of(model.latent_image))
        self.size = height, width
        sizes = {False: self.size, True: _halved(self.size, max(PATCH, stride))}
        device, count = compute_device(), len(model.latent_image)
        self.warps = {small: Warps(geometry, size, device, poll, count) for small, size in sizes.items()}
        self.places = Places(model, self.guider, self.codec, stride)
        self.first = self.places.moved(None, self.warps[True]) if coarse else self.places.given
        self.placed: dict[tuple[str, bool], Placed] = {}
        scales, source = dict[str, int](), sizes[coarse]
        for name, _, small in operators:
            if name not in scales:
                scales[name] = self._enlarged(name, corner).shape[-1] // corner.shape[-1]
            self.warps[small].prepare(name, (source[0] * scales[name], source[1] * scales[name]))
            if name != "project" and (stage := (_stage(name), small)) not in self.placed:
                self.placed[stage] = self.places.moved(_stage(name), self.warps[small])
            source = sizes[small]
        self.stages: list[Tensor] = []
        self.previous = ""
        self._reload()

    def __call__(self, operator: Operator, clean: Tensor) -> Tensor:
        name, before = operator.name, self.codec.decode(clean)
        pictures = self.warps[operator.coarse](name, self._enlarged(name, before))
        edited = self.codec.encode(pictures).to(clean)
        if name == "project":
            edited = clean.lerp(edited, changed_cells(before, pictures, size_of(clean)).to(clean).view_as(clean[:, :1]))
        else:
            if self.previous == name == "droste":
                self.stages.pop()
            self.stages.append(F.interpolate(pictures, self.size, mode="bilinear").cpu())
            self.previous = name
            self.places.enter(self.placed[_stage(name), operator.coarse])
        self._reload()
        mask = self.model.extra_args.get("denoise_mask")
        return edited if mask is None else self.model.latent_image.lerp(edited, mask)

    def finished(self, pictures: Tensor) -> Tensor:
        return self.warps[False]("project", pictures)

    def _enlarged(self, name: str, pictures: Tensor) -> Tensor:
        # Enhancing every noisy warm-up picture would darken it (Appendix B), and a projection only shrinks.
        enlarge = name in ("twist", "untwist") and self.upscale_model is not None
        return upscale(self.upscale_model, pictures) if enlarge else pictures

    def _reload(self) -> None:
        """The VAE or the upscaler may have evicted the guider's models, and their LoRAs with them."""
        main = self.guider.model_patcher
        held = [value for value in vars(self.guider).values() if isinstance(value, comfy.model_patcher.ModelPatcher)]
        others = {"additional_models": [model for model in held if not model.is_clone(main)]}
        conds = self.guider.conds | {"": [others]}
        comfy.sampler_helpers.prepare_sampling(main, self.model.latent_image.shape, conds, self.guider.model_options)


def _stage(name: str) -> str:
    return "twist" if name == "twist" else "droste"


def _halved(size: Size, step: int) -> Size:
    return max(size[0] // (2 * step), 1) * step, max(size[1] // (2 * step), 1) * step
