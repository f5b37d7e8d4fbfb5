"""Permanent IDs."""

import pytest
import torch

from escher.hyperbolic.painting.lattice import flat_lattice, surface_lattice
from support.hosting import run

LAYOUTS = {
    "disc": run("EscherDiscLayout", radius=2.5)[0],
    "sphere": run("EscherSphereLayout")[0],
    "endless": run("EscherEndlessLayout")[0],
    "tile": run("EscherFlatLayout", width=2048)[0],
}
CELLS = 32


@pytest.fixture(scope="module", params=LAYOUTS)
def built(request):
    cover = LAYOUTS[request.param].cover
    return cover, surface_lattice(cover, CELLS, 4, lambda: None)


def test_no_window_holds_an_id_twice(built):
    assert all(len(row.unique()) == CELLS**2 for row in built[1].index)


def test_gathered_noise_is_white(built, figure):
    lattice = built[1]
    noise = torch.randn(64, lattice.size, generator=torch.Generator().manual_seed(0))
    windows = lattice.gather(noise, torch.arange(len(lattice.index)))
    lags = [(i, j) for i in range(3) for j in range(-2, 3) if (i, j) > (0, 0)]
    worst = max(abs(float((windows * windows.roll(lag, (2, 3))).mean())) for lag in lags)
    figure(f"variance {windows.var():.3f}, largest correlation {worst:.4f}")
    assert windows.var() == pytest.approx(1, abs=0.02)
    assert worst < 0.01


def test_an_id_is_one_place_and_overlaps_are_shared(built):
    cover, lattice = built
    places = (cover.frames @ cover.surface.grid(cover.half_width, CELLS)).transpose(0, 1).flatten(1)
    places, elements = cover.group.fold(places)[0], cover.group.elements(6)
    ids, last = lattice.index.flatten(), torch.zeros(lattice.size, dtype=torch.long)
    last[ids] = torch.arange(len(ids))
    apart = cover.surface.between(places[:, None], (elements @ places[:, last[ids]]).transpose(0, 1)).amin(0)
    assert apart.max() < 3.3 * (2 * cover.half_width / CELLS)
    distances = (
        cover.surface.distances((elements @ cover.centres).transpose(0, 1).flatten(1), places)
        .topk(2, 0, largest=False)
        .values
    )
    overlapping = distances[1] < 0.8 * cover.half_width
    # A window's outer cells are stretched, and too few to borrow all that they cover: more so in wide windows.
    assert (torch.bincount(ids)[ids][overlapping] > 1).float().mean() > (0.9 if cover.half_width <= 1 else 0.85)


@pytest.mark.parametrize("side", [16, 24, 32])
def test_fusing_what_was_gathered_changes_nothing(built, side):
    for lattice in (built[1], flat_lattice(3, side, 16)):
        field, windows = torch.randn(2, lattice.size), torch.arange(len(lattice.index))
        fused = torch.zeros_like(field)
        lattice.fuse_(fused, windows, lattice.gather(field, windows))
        assert torch.allclose(fused, field, atol=1e-5)
