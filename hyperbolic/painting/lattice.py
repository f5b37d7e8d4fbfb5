"""Permanent latent IDs (Section 3.2): which variable each cell of each window holds, and its weight there.

A place belongs to its nearest window, whose own cells there are the IDs. So every window sees its
middle exactly as a flat picture. Its outer cells borrow their neighbours' nearest IDs, one to one.
A cell that finds no free ID gets a private one, which keeps every window's noise white.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..covers.cover import Cover, hann

FLOOR = 1e-300  # a weight for the corners of windows, where Hann's is 0


@dataclass(frozen=True)
class Lattice:
    index: Tensor  # (windows, cells²) IDs
    weight: Tensor  # (windows, cells²); each ID's weights sum to 1
    cells: int
    size: int  # the number of IDs

    @staticmethod
    def normalised(index: Tensor, weight: Tensor, cells: int) -> "Lattice":
        size = int(index.max()) + 1
        total = weight.new_zeros(size).index_add_(0, index.flatten(), weight.flatten())
        return Lattice(index, (weight / total[index]).float(), cells, size)

    def to(self, device: torch.device) -> "Lattice":
        return Lattice(self.index.to(device), self.weight.to(device), self.cells, self.size)

    def gather(self, field: Tensor, windows: Tensor) -> Tensor:
        """(B, C, cells, cells) windows of a (C, IDs) field."""
        index = self.index[windows][:, None].expand(-1, len(field), -1)
        return field.expand(len(index), -1, -1).gather(2, index).unflatten(2, (self.cells, self.cells))

    def fuse_(self, field: Tensor, windows: Tensor, values: Tensor) -> None:
        """Add these windows' share of equation 7 to a (C, IDs) field. One at a time, so the sum's order is fixed."""
        for index, weight, value in zip(self.index[windows], self.weight[windows], values.flatten(2), strict=True):
            field.scatter_add_(1, index.expand(len(field), -1), value * weight)


def window_weight(distance: Tensor, half_width: float, sharpness: float) -> Tensor:
    """In float64, since a high power of Hann's tail is too small for float32."""
    return hann(distance.double(), half_width) ** sharpness + FLOOR


def surface_lattice(
    cover: Cover, cells: int, sharpness: float, poll: Callable[[], None], private: Tensor | None = None
) -> Lattice:
    """`private` marks (windows, cells²) cells that are to share nothing."""
    surface, half_width = cover.surface, cover.half_width
    grid = surface.grid(half_width, cells).float()
    sights, owners, owned = [], [], []
    for window in range(len(cover.frames)):
        poll()
        near, frames, itself = cover.around(window, 3 * half_width)
        sights.append((near, surface.invert(frames).float()))
        owners.append(surface.nearest(frames[:, :, 2].T.float(), grid).short())
        owned.append(owners[-1] == itself)
    own = torch.stack(owned)
    index = torch.where(own, own.flatten().cumsum(0).view_as(own) - 1, -1)
    ids = index.clone()
    for window, ((near, inverses), owner) in enumerate(zip(sights, owners, strict=True)):
        poll()
        # A corner that reaches the window's own copy would repeat its IDs.
        cell = (near[owner.long()] != window).nonzero().flatten()
        copy = owner[cell].long()
        lenders, which = near[copy].unique(return_inverse=True)
        seen = (inverses[copy] * grid.T[cell, None]).sum(2).T
        position = (torch.stack(surface.log(seen)) / half_width + 1) * (cells / 2) - 0.5
        index[window, cell] = _borrow(ids[lenders], which, position, cells)
    private = index < 0 if private is None else private | (index < 0)
    index[private] = int(own.sum()) + torch.arange(int(private.sum()))
    weight = window_weight(surface.away(grid), half_width, sharpness)
    return Lattice.normalised(index, weight.expand(len(index), -1), cells)


def _borrow(ids: Tensor, which: Tensor, position: Tensor, cells: int) -> Tensor:
    """For points at (2, M) positions in the grids ids[which], a distinct ID from the four around each, or -1.

    It is an auction: in each round every waiting point bids for its nearest free cell, and the nearest bidder wins.
    """
    corner = position.floor().long()[:, None] + torch.tensor([[0, 1, 0, 1], [0, 0, 1, 1]])[..., None]
    slot = which * cells**2 + (corner[1] * cells + corner[0]).clamp(0, cells**2 - 1)
    distance = ((corner - position[:, None]).square().sum(0) * 4096).long()
    # The point's number makes each bid unique, so that a tie cannot give one ID to two.
    bid, never = distance * len(which) + torch.arange(len(which)), 2**60
    outside = ((corner < 0) | (corner >= cells)).any(0)
    bid.masked_fill_(outside, never)
    free, borrowed, waiting = ids.flatten() >= 0, torch.full_like(which, -1), torch.arange(len(which))
    while len(waiting):
        taken = ~free[slot[:, waiting]]
        offer, choice = bid[:, waiting].masked_fill(taken, never).min(0)
        hopeful = offer < never
        waiting, offer, wanted = waiting[hopeful], offer[hopeful], slot[choice, waiting][hopeful]
        best_offer = torch.full(free.shape, never).scatter_reduce_(0, wanted, offer, "amin")
        won = offer == best_offer[wanted]
        borrowed[waiting[won]], free[wanted[won]] = ids.flatten()[wanted[won]], False
        waiting = waiting[~won]
    return borrowed


def flat_lattice(count: int, side: int, cells: int) -> Lattice:
    """MultiDiffusion over `count` separate side x side latents, with windows that overlap by a quarter or more."""
    across = 1 + -(-(side - cells) // (cells * 3 // 4))
    starts = torch.linspace(0, side - cells, across).round().long().tolist()
    ids = torch.arange(count * side * side).view(count, side, side)
    index = torch.stack([ids[:, y : y + cells, x : x + cells].flatten(1) for y in starts for x in starts], 1).flatten(
        0, 1
    )
    ramp = hann((torch.arange(cells) + 0.5 - cells / 2).abs(), cells / 2)
    return Lattice.normalised(index, (ramp[:, None] * ramp).flatten().expand(len(index), -1), cells)
