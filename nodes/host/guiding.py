"""Conditioning that is tied to places, shared out among the windows of a field."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...hyperbolic.covers.cover import Cover
from ...hyperbolic.painting.regions import Region
from ...hyperbolic.space.space import Space
from ...hyperbolic.space.surface import turn
from ...hyperbolic.viewing.placing import Placed
from ...hyperbolic.viewing.projections import resolve, view_of
from ...ops.canvas import Canvas
from ...ops.geometry import Size
from .pictures import compute_device, poll
from .sampling import with_hints

REGION, MASK = "escher_region", "escher_mask"
PROMPTS = ("positive", "negative")
AREA_CELL = 8  # pixels in a unit of the host's areas
FAINT = 1e-4


def in_region(conditioning: Any, region: Region) -> list[Any]:
    """What already has a region keeps it."""
    return [[text, {REGION: region} | extra] for text, extra in conditioning]


def with_places_set_aside(conditioning: Any, view: Size) -> list[Any]:
    """Areas and masks as one mask of the default view, under a key that the host leaves alone."""
    result = []
    for text, given in conditioning:
        extra = {key: v for key, v in given.items() if key not in ("area", "mask", "set_area_to_bounds")}
        if (mask := given.get("mask")) is not None:
            extra[MASK] = mask.reshape(-1, *mask.shape[-2:])[:1].float().cpu()
        if (area := given.get("area")) is not None:
            units = (1, 1) if area[0] == "percentage" else (AREA_CELL / view[0], AREA_CELL / view[1])
            mask = extra.get(MASK, torch.ones(1, max(view[0] // AREA_CELL, 1), max(view[1] // AREA_CELL, 1)))
            for axis, unit, length, start in zip((1, 2), units, area[-4:-2], area[-2:], strict=True):
                places = (torch.arange(mask.shape[axis]) + 0.5) / (mask.shape[axis] * unit)
                mask = mask * ((places > start) & (places < start + length)).unsqueeze(2 - axis)
            extra[MASK] = mask
        result.append([text, extra])
    return result


def _unshareable(guider: Any) -> str | None:
    """The name of any conditioning whose places cannot be shared out, once the guider has prepared it."""
    for cond in (cond for conds in guider.conds.values() for cond in conds):
        if cond.get("gligen") is not None:
            return "a GLIGEN box"
        if "c_concat" in cond["model_conds"]:
            return "an inpainting or control model's picture"
    patches = guider.model_options.get("transformer_options", {}).get("patches", {})
    if any(hasattr(patch, "image") for group in patches.values() for patch in group):
        return "a ControlNet model patch"
    return None


class Guide:
    """Turns windows' frames into conditioning, from the conds that a guider has prepared for one window."""

    def __init__(self, guider: Any, space: Space, cover: Cover, shape: Sequence[int], pixels: int) -> None:
        """`shape` is that of a window's latent, after its channels, and `pixels` its side."""
        self.conds, self.space, self.cover, self.shape, self.pixels = guider.conds, space, cover, shape, pixels
        if found := _unshareable(guider):
            raise ValueError(
                f"The conditioning includes {found}, which would repeat in every window of the field. Remove it."
            )
        self.placed: dict[int, Placed] = {}
        self.made: dict[tuple[int, ...], dict[str, Any]] = {}
        self.masks = {name: self._masks(self.conds[name]) for name in PROMPTS}

    def _parts(self, planes: Tensor, windows: Sequence[int], size: int) -> Tensor:
        """Windows' parts of the first of some (B, C, H, W) planes, which show the field's default view."""
        if id(planes) not in self.placed:
            view = view_of(self.space, resolve(self.space.surface, "auto"), Canvas(*planes.shape[2:]), 1, fill=True)
            self.placed[id(planes)] = Placed(planes[0].to(compute_device()).float(), self.space, view, turn(0), poll)
        placed, cover = self.placed[id(planes)], self.cover
        return torch.stack([placed.window(cover.frames[i], cover.half_width, size).cpu() for i in windows]).clamp_(0, 1)

    def _masks(self, conds: list[dict[str, Any]]) -> Tensor:
        """(conds, windows, n, n) weights, with n = 1 if no cond has a place. Regions take theirs from the rest."""
        cover, count = self.cover, len(self.cover.frames)
        cells = self.shape[-1] if any(REGION in cond or MASK in cond for cond in conds) else 1
        masks = torch.ones(len(conds), count, cells, cells)
        for mask, cond in zip(masks, conds, strict=True):
            if REGION in cond:
                mask *= cond[REGION].masks(self.space, cover.frames, cover.half_width, cells)
            if MASK in cond:
                mask *= self._parts(cond[MASK][None], range(count), cells)[:, 0]
                self.placed.clear()
        regional = torch.tensor([REGION in cond for cond in conds])
        masks[~regional] *= (1 - masks[regional].sum(0)).clamp(min=0)
        return masks

    def _present(self, name: str, window: int) -> tuple[int, ...]:
        """The conds that show in a window. One that none reaches gets them all."""
        masks = self.masks[name][:, window]
        return tuple((masks.amax((1, 2)) > FAINT).nonzero().flatten().tolist() or range(len(masks)))

    def groups(self) -> list[list[int]]:
        """Windows that have the same conds, and so can share a batch."""
        found: dict[Any, list[int]] = {}
        for window in range(len(self.cover.frames)):
            found.setdefault(tuple(self._present(name, window) for name in PROMPTS), []).append(window)
        return list(found.values())

    def conditioning(self, windows: Sequence[int], device: torch.device) -> dict[str, Any]:
        """Both prompts for a batch from one group. They are kept, so that a hint is encoded only once."""
        if tuple(windows) not in self.made:
            made = self.made[tuple(windows)] = {name: [] for name in PROMPTS}
            control = with_hints(lambda hint: self._parts(hint, windows, self.pixels))
            for name in PROMPTS:
                present = self._present(name, windows[0])
                for i in present:
                    cond = dict(self.conds[name][i])
                    cond["control"] = control(cond.get("control"))
                    if len(present) > 1 and self.masks[name].shape[-1] > 1:
                        mask = self.masks[name][i, list(windows)] + FAINT**2
                        cond["mask"] = mask.view(len(windows), *self.shape).to(device)
                    made[name].append(cond)
        return self.made[tuple(windows)]
