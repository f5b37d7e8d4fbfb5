"""What is tied to places in the picture, moved along with it: the noise mask, hints, areas and a model's own picture."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import comfy.samplers
import comfy.utils
import torch
from torch import Tensor

from ...ops.warps import Warps, size_of
from .pictures import Codec

Cond = dict[str, Any]


@dataclass
class Placed:
    """Everything that has a place, for one stage of a run."""

    latent: Tensor
    mask: Tensor | None
    conds: list[list[Cond]]
    patches: dict[str, list[Any]]


class Places:
    """Takes a StockModel and its guider from stage to stage. Each is made from the originals, so no blur builds up."""

    def __init__(self, model: Any, guider: Any, codec: Codec, warps: Warps) -> None:
        self.model, self.codec, self.warps = model, codec, warps
        self.prompts = [(guider.inner_model, name, conds) for name, conds in guider.conds.items() if conds]
        if getattr(guider, "uncond_inner", None) is not None:  # the host's guider with two models
            self.prompts.append((guider.uncond_inner, "negative", guider._uncond_conds))
        self.options = model.extra_args["model_options"]["transformer_options"]
        conds = [list(conds) for _, _, conds in self.prompts]
        mask = model.extra_args.get("denoise_mask")
        self.given = Placed(model.latent_image, mask, conds, self.options.get("patches", {}))

    def enter(self, stage: Placed) -> None:
        self.model.latent_image, self.model.extra_args["denoise_mask"] = stage.latent, stage.mask
        for (_, _, conds), moved in zip(self.prompts, stage.conds, strict=True):
            conds[:] = moved
        if stage.patches:
            self.options["patches"] = stage.patches

    def moved(self, name: str) -> Placed:
        """The stage after `droste` or `twist`."""
        given, move = self.given, _Move(name, self.codec, self.warps)
        latent, mask = given.latent, given.mask
        if mask is not None:
            mask = self.warps.planes(name, mask[:, :1]).expand_as(mask)
        if mask is not None or (latent.any() and any(_has_picture(cond) for conds in given.conds for cond in conds)):
            latent = move.latent(latent)
        conds = [
            [move.cond(cond, model, prompt, latent, mask) for cond in conds]
            for (model, prompt, _), conds in zip(self.prompts, given.conds, strict=True)
        ]
        patches = {kind: [move.patch(patch) for patch in group] for kind, group in given.patches.items()}
        return Placed(latent, mask, conds, patches)


def _has_picture(cond: Cond) -> bool:
    return "c_concat" in cond["model_conds"]


class _Move:
    """Copies under one operator. What the prompts share, they go on sharing, so that the host can batch them."""

    def __init__(self, name: str, codec: Codec, warps: Warps) -> None:
        self.name, self.codec, self.warps = name, codec, warps
        self.control, self.concat = cache(self._control), cache(self._concat)
        self.patch: Callable[[Any], Any] = lambda patch: self._patch(patch) if hasattr(patch, "image") else patch

    def fitted(self, values: Tensor) -> Tensor:
        """(..., h, w) values at the picture's size, cropped to its shape as the host crops them."""
        height, width = self.warps.size
        planes = comfy.utils.common_upscale(
            values.reshape(-1, 1, *size_of(values)).float(), width, height, "area", "center"
        )
        return planes.view(*values.shape[:-2], height, width)

    def hint(self, values: Tensor) -> Tensor:
        return self.warps.planes(self.name, self.fitted(values))

    def latent(self, latent: Tensor) -> Tensor:
        pictures = self.fitted(self.codec.decode(latent))
        if len(pictures) == 1:
            pictures = pictures.expand(len(self.warps.geometries), -1, -1, -1)
        return self.codec.encode(self.warps(self.name, pictures)).to(latent)

    def cond(self, cond: Cond, model: Any, prompt: str, latent: Tensor, mask: Tensor | None) -> Cond:
        if cond.get("gligen") is not None and not self.warps.geometries[0].in_place:
            raise ValueError(
                "The conditioning has a GLIGEN box, which cannot bend with the picture. Use Conditioning (Set Area)."
            )
        cond = dict(cond)
        if "area" in cond or "mask" in cond:
            # The host's own weights for an area, soft edge included, become a mask.
            place = {key: cond.pop(key) for key in ("area", "mask") if key in cond}
            weights = torch.zeros_like(latent[:, :1])
            found = comfy.samplers.get_area_and_mult(place | {"model_conds": {}, "uuid": None}, weights, None)
            found.input_x.copy_(found.mult)
            cond["mask"] = self.warps.planes(self.name, weights[:, 0])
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

    def _control(self, control: Any) -> Any:
        if control is None or (control.cond_hint_original is None and control.previous_controlnet is None):
            return control
        moved = copy.copy(control)
        moved.cond_hint, moved.previous_controlnet = None, self.control(control.previous_controlnet)
        if control.cond_hint_original is not None:
            moved.cond_hint_original = self.hint(control.cond_hint_original)
        moved.extra_concat_orig = [self.hint(mask) for mask in control.extra_concat_orig]
        if hasattr(control, "multigpu_clones"):
            moved.multigpu_clones = {device: self.control(clone) for device, clone in control.multigpu_clones.items()}
        return moved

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
