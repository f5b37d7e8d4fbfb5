"""Endless worlds and flat fields, through their nodes."""

import numpy as np
import pytest
import torch

from escher.hyperbolic.painting import lattice
from escher.hyperbolic.viewing.bands import bands
from escher.hyperbolic.viewing.cameras import camera_at
from escher.hyperbolic.viewing.flight import flight_frames
from escher.hyperbolic.viewing.projections import View, poincare, resolve, view_of
from escher.hyperbolic.viewing.render import draw_band
from escher.ops.canvas import Canvas
from support.hosting import run
from support.measures import both_stages, counting
from support.models import tiny_inputs
from support.motifs import field_counts, plain_counts
from support.pictures import centres, error, gradient, painted_field, psnr

LAYOUTS = {
    "endless": run("EscherEndlessLayout", window_size=256)[0],
    "tile": run("EscherFlatLayout", width=256, height=256, window_size=256)[0],
    "sphere": run("EscherSphereLayout", window_size=256)[0],
    "disc": run("EscherDiscLayout", window_size=256)[0],
}


def view(field, **settings):
    return run("EscherFieldRender", field=field, **{"width": 256} | settings)


@pytest.fixture(scope="module")
def plain(toy):
    return plain_counts(toy)


def counted(toy, layout, seeds, agree=True):
    """The share of broken motifs, and the number of motifs, before and after repair."""
    totals = 0
    for seed in range(seeds):
        field = run("EscherFieldSampler", **toy, layout=layout, seed=seed, agree=agree)
        totals += np.array([field_counts(field), field_counts(run("EscherFieldRepair", **toy, field=field, seed=seed))])
    return [(broken / count, count) for broken, count in totals]


@pytest.mark.parametrize(
    ("name", "seeds", "slack"), [("endless", 4, 0), ("sphere", 2, 0), ("tile", 6, 0.1), ("disc", 3, 0.1)]
)
def test_a_field_has_no_more_broken_motifs_than_plain_samples_have(toy, plain, name, seeds, slack, figure):
    (before, sampled), (after, kept) = counted(toy, LAYOUTS[name], seeds)
    figure(f"{before:.0%} of {sampled} before repair, {after:.0%} of {kept} after; plain {plain[0] / plain[1]:.0%}")
    assert max(before - slack, after) <= plain[0] / plain[1]
    assert kept > 0.85 * sampled  # erasing the motifs would be no repair


def test_without_agreement_it_takes_the_repair_to_pass_that_count(toy, plain, figure):
    (before, sampled), (after, kept) = counted(toy, LAYOUTS["endless"], 4, agree=False)
    figure(f"{before:.0%} of {sampled} before repair, {after:.0%} of {kept} after")
    assert after <= plain[0] / plain[1] < before - 0.1
    assert kept > 0.85 * sampled


@pytest.mark.parametrize("name", ["endless", "tile"])
def test_without_shared_ids_too_even_the_repair_fails_it(toy, plain, name, monkeypatch, figure):
    monkeypatch.setattr(lattice, "_borrow", lambda ids, which, *_: torch.full_like(which, -1))
    (before, _), (after, _) = counted(toy, LAYOUTS[name], 8, agree=False)
    figure(f"{before:.0%} before repair, {after:.0%} after")
    assert after > plain[0] / plain[1]


def test_the_default_endless_world_is_cheap_fills_the_disc_and_is_sharp_far_away(toy, figure):
    inputs, shapes = counting(toy)
    field = both_stages(inputs, LAYOUTS["endless"])[1]
    evaluations = sum(shape[0] for shape in shapes)
    sharpness = [
        sum(
            float(gradient(view(field, width=384, camera_x=x * d, camera_y=y * d)[0]).mean())
            for x, y in ((1, 0), (0.6, 0.8), (-0.28, 0.96))
        )
        for d in (0, 100)
    ]
    figure(f"{evaluations} evaluations; at distance 100 it is {sharpness[1] / sharpness[0]:.2f} times as sharp")
    assert evaluations <= 336
    assert 0.95 < sharpness[1] / sharpness[0] < 1.1


@pytest.mark.parametrize("windows", [6, 24])
@pytest.mark.parametrize("distance", [0, 100])
def test_every_pixel_of_an_endless_disc_has_a_window(windows, distance):
    field = painted_field(run("EscherEndlessLayout", windows=windows, window_size=64)[0])
    (band,) = bands(field.surface, View(poincare, Canvas(700, 700)), torch.device("cpu"))
    found = draw_band(field, band, camera_at(field.space, 0.6 * distance, 0.8 * distance), lambda: None, whole=True)[1]
    radius = torch.hypot(*(v - 350 for v in centres(700, 700)))
    assert found[radius < 350].min() == 1
    assert view(field, width=700, camera_x=distance)[1][0][radius < 349.3].min() == 1


@pytest.mark.parametrize("family", ["toy", "Flux", "SDXL", "Flux2"])
def test_a_tile_steps_no_more_across_its_edges_than_inside(toy, family, figure):
    inputs, side, seeds = (toy, 256, 4) if family == "toy" else (tiny_inputs(family), 128, 2)
    layout = run("EscherFlatLayout", width=side, height=side, window_size=side)[0]
    fields = [both_stages(inputs, layout, seed=seed, steps=8)[1] for seed in range(seeds)]
    tiles = torch.cat([view(field, width=side)[0] for field in fields])
    # Both ways, the mean step from each line to the next. Decoders step most between latent cells, as at the edge.
    steps = torch.stack([(t - t.roll(1, 1)).abs().mean((0, 2, 3)) for t in (tiles, tiles.transpose(1, 2))]).mean(0)
    figure(f"{steps[0]:.4f} across the edges; inside {steps[16::16].mean():.4f}, at most {steps[16::16].max():.4f}")
    assert 0 < steps[0] <= steps[16::16].max()
    # Seen from its corner, the same tile has those edges in its middle.
    assert psnr(view(fields[0], width=side, camera_x=1, camera_y=1)[0], tiles[:1].roll((side // 2,) * 2, (1, 2))) > 60


@pytest.mark.parametrize(
    ("width", "height", "wrap", "size"),
    [
        (203, 131, "none", (203, 131)),
        (64, 64, "none", (64, 64)),
        (500, 90, "horizontal", (496, 90)),
        (100, 300, "both", (96, 304)),
    ],
)
def test_flat_windows_share_their_cells_exactly_and_render_as_their_rectangle(width, height, wrap, size):
    layout = run("EscherFlatLayout", width=width, height=height, wrap=wrap, window_size=128)[0]
    cells, cover = layout.window_size // 8, layout.cover
    ids = lattice.surface_lattice(cover, cells, 16, lambda: None).index.flatten()
    places = cover.group.fold((cover.frames @ cover.surface.grid(1, cells)).transpose(0, 1).flatten(1))[0]
    keys = ((places[:2] - places[:2, :1]) * cells / 2).round().long()
    assert len(ids.unique()) == len(keys.unique(dim=1).T) == len(torch.cat([keys, ids[None]]).unique(dim=1).T)

    truth = torch.rand(3, size[1], size[0], generator=torch.Generator().manual_seed(0))

    def paint(points):
        x, y = ((points[axis] * layout.window_size + size[axis]).div(2).floor().long() % size[axis] for axis in (0, 1))
        return truth[:, y, x]

    image, coverage = view(painted_field(layout, paint), width=size[0])
    assert image.shape == (1, size[1], size[0], 3)
    assert (image[0] - truth.movedim(0, -1)).abs().max() < 0.75 / 255
    assert coverage.min() > 0.999


def test_a_frieze_repeats_one_way_and_ends_the_other(toy):
    layout = run("EscherFlatLayout", width=256, height=96, wrap="horizontal", window_size=128)[0]
    field = both_stages(toy, layout, steps=4)[1]
    image, coverage = view(field, width=768, zoom=1 / 3)
    assert psnr(image[:, 96:192], view(field)[0].repeat(1, 1, 3, 1)) > 50
    assert coverage[0, :95].max() == coverage[0, 193:].max() == 0


@pytest.mark.parametrize(
    ("node", "settings"),
    [
        ("EscherEndlessLayout", {}),
        ("EscherEndlessLayout", {"windows": 24}),
        ("EscherFlatLayout", {"width": 128, "height": 128}),
        ("EscherFlatLayout", {"width": 128, "height": 192, "wrap": "vertical"}),
    ],
)
def test_a_straight_flight_closes_into_a_loop(toy, node, settings):
    field = run("EscherFieldSampler", **toy, layout=run(node, window_size=64, **settings)[0], steps=4)
    screen = view_of(field.space, resolve(field.surface, "auto"), Canvas(64, 64), 1)
    frames = torch.stack(list(flight_frames(field, screen, "auto", 0.5, 90, torch.device("cpu"), lambda: None)))
    steps = (frames - frames.roll(1, 0)).abs().mean((1, 2, 3))
    assert 0 < steps[0] <= 1.05 * steps[1:].max() < 0.8 * error(frames[0], frames[45])


def test_what_cannot_be_is_refused(toy):
    tile = run("EscherFieldSampler", **toy, layout=run("EscherFlatLayout", width=64, height=64)[0], steps=1)
    with pytest.raises(ValueError, match="window_scale 2 .* wider than the field's repeat"):
        run("EscherFieldRepair", **toy, field=tile, window_scale=2)
    with pytest.raises(ValueError, match="this field is flat"):
        view(tile, projection="poincare")
    with pytest.raises(ValueError, match="never return"):
        run(
            "EscherFieldFlight",
            field=painted_field(run("EscherFlatLayout", wrap="none", width=64, height=64, window_size=64)[0]),
            path="glide",
        )
    with pytest.raises(ValueError, match="6 or 24"):
        run("EscherEndlessLayout", windows=12)
    with pytest.raises(ValueError, match="Lower width and height"):
        run("EscherFieldSampler", **toy, layout=run("EscherFlatLayout", width=16384, height=16384, window_size=64)[0])
