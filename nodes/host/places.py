"""What is tied to places in the picture, moved along with it: the noise mask, hints, areas and a model's own picture."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import comfy.samplers
import comfy.utils
from torch import Tensor

from ...ops.braid import pooled
from ...ops.geometry import Size
from ...ops.warps import Warps, size_of
from .codec import Codec
from .sampling import with_hints

Cond = dict[str, Any]


@dataclass
class Placed:
    """Everything that has a place, for one stage of a run."""

    latent: Tensor
    noise: Tensor  # for what the mask protects
    mask: Tensor | None
    conds: list[list[Cond]]
    patches: dict[str, list[Any]]


class Places:
    """Takes a StockModel and its guider from stage to stage. Each is made from the originals, so no blur builds up."""

    def __init__(self, model: Any, guider: Any, codec: Codec, stride: int) -> None:
        self.model, self.guider, self.codec, self.stride = model, guider, codec, stride
        self.prompts = [(guider.inner_model, name, conds) for name, conds in guider.conds.items() if conds]
        if getattr(guider, "uncond_inner", None) is not None:  # the host's guider with two models
            self.prompts.append((guider.uncond_inner, "negative", guider._uncond_conds))
        self.options = model.extra_args["model_options"]["transformer_options"]
        conds = [list(conds) for _, _, conds in self.prompts]
        mask = model.extra_args.get("denoise_mask")
        self.given = Placed(model.latent_image, model.noise, mask, conds, self.options.get("patches", {}))

    def enter(self, stage: Placed) -> None:
        self.model.latent_image, self.model.noise = stage.latent, stage.noise
        self.model.extra_args["denoise_mask"] = stage.mask
        for (_, _, conds), moved in zip(self.prompts, stage.conds, strict=True):
            conds[:] = moved
        if stage.patches:
            self.options["patches"] = stage.patches

    def rewind(self, sigmas: Tensor) -> None:
        """Take the host's keyframes, which only ever move forward, back to the first of these sigmas."""
        groups = {cond["hooks"] for _, _, conds in self.prompts for cond in conds if cond.get("hooks")}
        for hook in (hook for group in groups for hook in group.hooks):
            hook.reset()
            hook.hook_keyframe.prepare_current_keyframe(float(sigmas[0]) * (1 + 1e-6), {"sample_sigmas": sigmas})
        if groups:
            self.guider.model_patcher.clean_hooks()

    def moved(self, name: str | None, warps: Warps) -> Placed:
        """The stage after `droste`, `twist` or no operator, at the size of `warps`."""
        given, move = self.given, _Move(name, self.codec, warps, self.stride, size_of(self.given.latent))
        latent, mask = move.shrunk(given.latent), given.mask
        noise = given.noise if latent is given.latent else 2 * pooled(given.noise, move.cells)
        if mask is not None:
            mask = move.weights(mask[:, :1]).expand_as(latent)
        if mask is not None or (latent.any() and any(_has_picture(cond) for conds in given.conds for cond in conds)):
            latent = move.latent(given.latent)
        conds = [
            [move.cond(cond, model, prompt, latent, mask) for cond in conds]
            for (model, prompt, _), conds in zip(self.prompts, given.conds, strict=True)
        ]
        patches = {kind: [move.patch(patch) for patch in group] for kind, group in given.patches.items()}
        return Placed(latent, noise, mask, conds, patches)


def _has_picture(cond: Cond) -> bool:
    return "c_concat" in cond["model_conds"]


class _Move:
    """Copies under one operator. What the prompts share, they go on sharing, so that the host can batch them."""

    def __init__(self, name: str | None, codec: Codec, warps: Warps, stride: int, full: Size) -> None:
        """`full` is the size of the run's own latent."""
        self.name, self.codec, self.warps, self.full = name, codec, warps, full
        self.cells = warps.size[0] // stride, warps.size[1] // stride
        self.control, self.concat = with_hints(self.hint), cache(self._concat)
        self.patch: Callable[[Any], Any] = lambda patch: self._patch(patch) if hasattr(patch, "image") else patch

    def fitted(self, values: Tensor) -> Tensor:
        """(..., h, w) values at the picture's size, cropped to its shape as the host crops them."""
        height, width = self.warps.size
        planes = comfy.utils.common_upscale(
            values.reshape(-1, 1, *size_of(values)).float(), width, height, "area", "center"
        )
        return planes.view(*values.shape[:-2], height, width)

    def shrunk(self, values: Tensor) -> Tensor:
        return values if self.cells == self.full else pooled(values, self.cells)

    def _planes(self, values: Tensor) -> Tensor:
        return self.warps.planes(self.name, values) if self.name else values

    def weights(self, values: Tensor) -> Tensor:
        """(B, ..., h, w) values, one for each cell of the run's own latent."""
        return self._planes(self.shrunk(values))

    def hint(self, values: Tensor) -> Tensor:
        return self._planes(self.fitted(values))

    def latent(self, latent: Tensor) -> Tensor:
        pictures = self.fitted(self.codec.decode(latent))
        if len(pictures) == 1:
            pictures = pictures.expand(len(self.warps.geometries), -1, -1, -1)
        return self.codec.encode(self.warps(self.name, pictures) if self.name else pictures).to(latent)

    def cond(self, cond: Cond, model: Any, prompt: str, latent: Tensor, mask: Tensor | None) -> Cond:
        if cond.get("gligen") is not None and (self.cells != self.full or not self.warps.geometries[0].in_place):
            raise ValueError(
                "The conditioning has a GLIGEN box, which cannot bend or shrink with the picture. Use Conditioning (Set Area)."
            )
        cond = dict(cond)
        if "area" in cond or "mask" in cond:
            # The host's own weights for an area, soft edge included, become a mask.
            place = {key: cond.pop(key) for key in ("area", "mask") if key in cond}
            weights = latent.new_zeros(len(latent), 1, *latent.shape[2:-2], *self.full)
            found = comfy.samplers.get_area_and_mult(place | {"model_conds": {}, "uuid": None}, weights, None)
            found.input_x.copy_(found.mult)
            cond["mask"] = self.weights(weights[:, 0])
        if cond.get("control") is not None:
            cond["control"] = self.control(cond["control"])
        if _has_picture(cond):
            if cond.get("concat_latent_image") is not None:
                cond["concat_latent_image"] = self.concat(cond["concat_latent_image"])
            if cond.get("concat_mask") is not None:
                cond["concat_mask"] = self.hint(cond["concat_mask"])
            start = {"latent_image": latent, "denoise_mask": mask, "seed": 0, "latent_shapes": [latent.shape]}
            (cond,) = comfy.samplers.encode_model_conds(
                model.extra_conds, [cond], latent, latent.device, prompt, **start
            )
        return cond

    def _concat(self, latent: Tensor) -> Tensor:
        model = self.codec.model
        return model.process_latent_out(self.latent(model.process_latent_in(latent)))

    def _patch(self, patch: Any) -> Any:
        """A ControlNet that is a model patch. It encodes its pictures again when it finds none."""
        moved = copy.copy(patch)
        moved.encoded_image = None
        for name in ("image", "inpaint_image"):
            if (image := getattr(patch, name, None)) is not None:
                setattr(moved, name, self.hint(image.movedim(-1, 1)).movedim(1, -1))
        if getattr(patch, "mask", None) is not None:
            moved.mask = self.hint(patch.mask)
        return moved
