"""Fields from pictures, grown, repainted and enlarged, through their nodes."""

import math

import pytest
import torch
import torch.nn.functional as F

from escher.hyperbolic.painting.editing import MARGIN, MOST_EATEN
from escher.hyperbolic.painting.repaint import window_picture
from escher.hyperbolic.viewing.projections import PROJECTIONS, View
from escher.ops.canvas import Canvas
from escher_toy.loading import prompt
from support.hosting import run
from support.measures import both_stages, counting, decoded, plain
from support.memory import peak_of
from support.models import empty, tiny_inputs, tiny_upscaler
from support.motifs import field_counts, plain_counts
from support.pictures import centres, error, gradient, painted_field, photo, psnr, resized

STEP = 1.01 / 255


def layout(kind, size=128, **settings):
    return run(f"Escher{kind}Layout", window_size=size, **settings)[0]


def view(field, **settings):
    return run("EscherFieldRender", field=field, **{"width": 256} | settings)[0]


def spot(x, y, radius, size=(256, 256)):
    return (torch.hypot(*(v - at for v, at in zip(centres(*size), (x, y), strict=True))) < radius).float()[None]


def grown(mask, pixels):
    return F.max_pool2d(mask.float(), 2 * pixels + 1, 1, pixels) > 0


@pytest.mark.parametrize("name", [name for names in PROJECTIONS.values() for name in names])
def test_every_projection_finds_its_pixels_again(name):
    projection = next(names[name] for names in PROJECTIONS.values() if name in names)
    for canvas in (Canvas(100, 200), Canvas(200, 100)):
        screen = View(projection, canvas, 1.3, 1.1)
        x, y = canvas.to_pixels(*torch.tensor([[0.1, -0.7, 0.5], [0.6, 0.2, -0.5]], dtype=torch.float64))
        seen = screen.homogeneous(x, y)
        assert torch.allclose(torch.stack(screen.locate(seen[:3] / seen[3])), torch.stack([x, y]))


def test_a_panorama_survives_import_and_render(figure):
    ball = run("EscherTilingField", image=photo(), geometry=run("EscherTiling", p=4, q=3, symmetry="tile"))
    panorama = view(ball, width=1024)
    score = psnr(view(run("EscherImageToField", image=panorama, layout=layout("Sphere", 512)), width=1024), panorama)
    figure(f"{score:.1f} dB")
    assert score >= 38


PICTURES = {
    "photo": ("Sphere", {}, (96, 128), {"projection": "perspective", "camera_x": 1.9, "camera_y": -0.4, "zoom": 1.2}),
    "disc": ("Disc", {}, (128, 128), {"camera_x": 0.3, "rotation": 20, "zoom": 3}),
    "endless": ("Endless", {}, (128, 128), {"camera_x": 2.9, "zoom": 3}),
    "mural": ("Flat", {"width": 300, "height": 131, "wrap": "none"}, (131, 203), {}),
}


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_is_kept_and_the_rest_is_painted(toy, name):
    kind, sides, size, camera = PICTURES[name]
    surface, image = layout(kind, **sides), resized(photo(size=(24, 32)), size)
    hole = spot(16, 16, 8, size)
    start = run("EscherImageToField", image=image, layout=surface, mask=hole, **camera)
    seen = {"width": size[1], "height": size[0]} | camera
    if name == "mural":
        seen["zoom"] = 300 / 203  # the whole picture fits inside it
    before = view(start, **seen)
    inner = ~grown(hole, 4) & F.pad(torch.ones(1, size[0] - 6, size[1] - 6), (3,) * 4).bool()
    assert psnr(before[..., :3][inner], image[inner]) > 38
    assert before[0, 16, 16, 3] < 1e-6
    sampled = run("EscherFieldSampler", **toy, layout=surface, field=start, steps=4)
    repaired = run("EscherFieldRepair", **toy, field=sampled, steps=2)
    assert view(repaired).shape[-1] == 3
    unknown = F.pad(before[..., 3] < 0.999, (1,) * 4, value=True)
    pixels = min(MARGIN * 64, MOST_EATEN * max(size)) * (1.4 if name == "photo" else 1)  # a lens stretches its edges
    kept = ~grown(unknown, math.ceil(pixels) + 2)[:, 1:-1, 1:-1]
    assert kept.float().mean() > 0.1
    assert (view(repaired, **seen) - before[..., :3])[kept].abs().max() <= STEP
    assert error(view(sampled), view(start)[..., :3]) > 0.01


def test_a_strip_of_panorama_gets_its_sky_and_ground(toy):
    sphere = layout("Sphere")
    start = run("EscherImageToField", image=photo("coffee", (64, 512)), layout=sphere)
    known = view(start, width=512)[0, :, :, 3].mean(1)
    assert known[98:158].min() > 0.99 > 0.01 > max(known[:94].max(), known[162:].max())
    whole = view(run("EscherFieldSampler", **toy, layout=sphere, field=start, steps=6, sky=prompt("day")), width=512)
    assert whole[0, :40].mean() > 0.5 > 0.35 > whole[0, -40:].mean()


def test_only_a_texture_that_does_not_tile_loses_its_edges(toy):
    tile = layout("Flat", width=128, height=128)
    start = run("EscherImageToField", image=photo(size=(128, 128)), layout=tile)
    made = view(run("EscherFieldSampler", **toy, layout=tile, field=start, steps=8), width=128)
    assert error(made[:, 0], made[:, -1]) < 0.3 * error(photo()[:, 0], photo()[:, -1])
    again = run("EscherImageToField", image=made, layout=tile)
    assert (view(again, width=128) - made)[:, 1:-1, 1:-1].abs().max() <= STEP
    inputs, shapes = counting(toy)
    assert torch.equal(view(run("EscherFieldSampler", **inputs, layout=tile, field=again)), view(again))
    assert shapes == []


def test_a_saved_disc_grows_by_the_windows_that_reach_beyond_it(toy, figure):
    small, large = layout("Disc", 64, radius=2.2), layout("Disc", 64, radius=2.7)
    saved = run("EscherSaveField", field=painted_field(small))["escher_saved"][0]
    start, (inputs, shapes) = run("EscherLoadField", file=saved), counting(toy)
    field = run("EscherFieldSampler", **inputs, layout=large, field=start, steps=1)
    beyond = int((large.surface.away(large.cover.centres) + large.trusted_radius > 2.2).sum())
    figure(f"{sum(shape[0] for shape in shapes)} of {large.count} windows; {beyond} reach beyond the old disc")
    assert sum(shape[0] for shape in shapes) <= beyond < 0.85 * large.count
    field = run("EscherFieldRepair", **toy, field=field, steps=1)
    radius = 2 * (torch.hypot(*(v - 128 for v in centres(256, 256))) / 128).clamp(max=0.999).atanh()
    change = (view(field) - view(start))[0].abs().amax(-1)
    assert change[radius < 2.2 - MARGIN * 0.8 - 0.05].max() <= STEP
    assert view(field)[0][(radius > 2.25) & (radius < 2.65)].amax(-1).min() > 0.05


def test_repaint_restyles_by_its_level_in_the_steps_asked_for(toy):
    tile = layout("Flat", width=128, height=128)
    start, (inputs, shapes) = run("EscherFieldSampler", **toy, layout=tile, steps=8), counting(toy)
    gentle, strong = (
        view(
            run(
                "EscherFieldSampler",
                **inputs | {"positive": prompt("day")},
                layout=tile,
                field=start,
                repaint=level,
                steps=4,
            )
        )
        for level in (0.1, 0.9)
    )
    assert sum(shape[0] for shape in shapes) == 2 * 4 * tile.count
    assert 0 < error(gentle, view(start)) < 0.3 * error(strong, view(start))


SPOTS = {
    "the panorama's edge": ("Sphere", {}, {}, spot(0, 60, 3, (128, 256)) + spot(256, 60, 3, (128, 256))),
    "a pole": ("Sphere", {}, {}, (centres(128, 256)[1] < 3).float()[None]),
    "a far copy": ("Endless", {}, {"camera_x": 40, "camera_y": 9}, spot(225, 100, 3)),
    "a large disc": ("Disc", {"radius": 3.5}, {"camera_x": 2}, spot(150, 140, 5)),
    "a tile's corner": ("Flat", {"width": 256, "height": 256}, {"zoom": 0.5}, spot(64, 192, 2)),
}


@pytest.mark.parametrize("name", SPOTS)
def test_a_small_spot_costs_one_window_and_changes_only_its_place(toy, name):
    kind, sides, camera, mask = SPOTS[name]
    field = painted_field(layout(kind, 64, **sides), lambda points: torch.zeros_like(points).float())
    inputs, shapes = counting(toy | {"positive": prompt("day")})
    # The Mask Editor's brush is not opaque, and a mask may have another size than its view.
    sloppy = 0.7 * mask.repeat_interleave(2, 1).repeat_interleave(2, 2)
    repainted = run("EscherFieldRepaint", **inputs, field=field, mask=sloppy, steps=4, **camera)
    assert sum(shape[0] for shape in shapes) == 4 + 2  # one window, and its mending
    assert view(repainted, **camera).amax(-1)[mask > 0].min() > 0.1
    # Around the spot, and in the views of all the field's windows, nothing else has changed.
    patch, space = repainted.windows[-1], field.space
    for frame in field.frames:
        picture = window_picture(repainted, frame, patch.half_width, 32, torch.device("cpu"), lambda: None)[0]
        changed = field.surface.grid(patch.half_width, 32)[:, picture.amax(0).flatten() > STEP]
        if changed.numel():
            copies = space.group.near(patch.frame[None], frame, 3 * patch.half_width)[1][:, :, 2].T
            assert field.surface.distances(copies, changed).amin(0).max() < (0.2 + MARGIN + 0.1) * patch.half_width


def test_a_large_mask_is_covered_whole(toy):
    field, mask = (
        painted_field(layout("Sphere", 64), lambda points: torch.zeros_like(points).float()),
        torch.zeros(1, 128, 256),
    )
    mask[:, 30:70, 20:200] = mask[:, 115, 240] = 1
    seen = view(run("EscherFieldRepaint", **toy | {"positive": prompt("day")}, field=field, mask=mask, steps=2))
    assert seen.amax(-1)[mask > 0].min() > 0.05
    assert seen[0, 86:100].max() <= STEP


def test_joins_have_no_more_broken_motifs_than_plain_samples(toy, figure):
    """Motifs are counted within about a motif's width of each join."""
    tile, small, large = (
        layout("Flat", 256, width=384, height=384),
        *(layout("Disc", 256, radius=r) for r in (1.1, 1.5)),
    )
    counts = {"texture": 0, "grown disc": 0, "spot": 0}
    for seed in range(4):
        start = run("EscherImageToField", image=decoded(toy, plain(toy, empty(384), seed)), layout=tile)
        texture = run("EscherFieldSampler", **toy, layout=tile, field=start, seed=seed)
        texture = run("EscherFieldRepair", **toy, field=texture, seed=seed)
        counts["texture"] += field_counts(texture, tile.cover, lambda p: p[:2].abs().amax(0) > 1.1)
        disc = run("EscherFieldSampler", **toy, layout=large, field=both_stages(toy, small, seed=seed)[1], seed=seed)
        disc = run("EscherFieldRepair", **toy, field=disc, seed=seed)
        counts["grown disc"] += field_counts(disc, large.cover, lambda p: (p[2].acosh() - 1.1).abs() < 0.2)
        for turn in range(3):
            mended = run(
                "EscherFieldRepaint", **toy, field=texture, mask=spot(192, 192, 60, (384, 384)), seed=4 * seed + turn
            )
            counts["spot"] += field_counts(mended, tile.cover, lambda p: (p[:2].norm(dim=0) - 0.5).abs() < 0.25)
    stock = plain_counts(toy)
    figure(", ".join(f"{name} {a / b:.0%} of {b}" for name, (a, b) in (counts | {"plain": stock}).items()))
    assert all(broken / count <= stock[0] / stock[1] for broken, count in counts.values())


def test_an_upscaled_field_has_no_new_seams_and_can_be_painted_again(toy, tmp_path):
    surface = layout("Flat", 64, width=128, height=64)
    field = painted_field(surface)
    large = run("EscherFieldUpscale", field=field, upscale_model=tiny_upscaler(tmp_path))
    assert {window.size for window in large.windows} == {128}
    assert psnr(view(large), view(field)) > 25
    assert gradient(view(large)).max() < 1.5 * gradient(view(field)).max()
    inputs, shapes = counting(toy)
    run("EscherFieldRepair", **inputs, field=large, steps=1)
    detailed = run(
        "EscherFieldSampler",
        **inputs,
        layout=layout("Flat", 64, width=256, height=128),
        field=large,
        repaint=0.2,
        steps=2,
    )
    assert (
        run("EscherFieldRepaint", **inputs, field=large, mask=spot(9, 9, 4, (64, 128)), steps=1).windows[-1].half_width
        == 0.5
    )
    assert {shape[2:] for shape in shapes} == {(8, 8)}
    assert view(detailed).shape == view(large).shape


UPSCALING = """
from support.models import tiny_upscaler; from support.pictures import painted_field; import pathlib, tempfile
field = painted_field(run('EscherSphereLayout')[0])
field = run('EscherFieldUpscale', field=field, upscale_model=tiny_upscaler(pathlib.Path(tempfile.mkdtemp()), 2))
assert run('EscherFieldRender', field=field, width=8192)[0].shape == (1, 4096, 8192, 3)
"""


def test_a_sphere_is_upscaled_and_rendered_at_8k_within_6_gb(figure):
    peak = peak_of(UPSCALING)
    figure(f"{peak / 1e9:.2f} GB")
    assert peak <= 6e9


@pytest.mark.parametrize("family", ["Flux2", "SDXL", "QwenImage"])
def test_other_families_fill_and_repaint(family):
    inputs, tile = tiny_inputs(family), layout("Flat", 64, width=96, height=64)
    inputs["positive"] = run("EscherFieldRegion", conditioning=inputs["negative"], others=inputs["positive"])
    start = run("EscherImageToField", image=photo(size=(40, 40)).half(), layout=tile)
    field = run("EscherFieldSampler", **inputs, layout=tile, field=start, steps=2, repaint=0.3, cfg=2)
    again = run("EscherFieldRepaint", **inputs, field=field, mask=spot(30, 30, 9, (64, 96)), steps=2, denoise=0.5)
    assert error(view(again), view(field)) > 0


def test_mistakes_are_named(toy):
    field = painted_field(layout("Disc", 64))
    with pytest.raises(ValueError, match="different surfaces"):
        run("EscherFieldSampler", **toy, layout=layout("Endless", 64), field=field)
    assert run("EscherFieldRepaint", **toy, field=field, mask=torch.zeros(1, 64, 64)) is field
    with pytest.raises(ValueError, match="mask marks no place"):
        run("EscherFieldRepaint", **toy, field=field, mask=spot(5, 5, 4))
    tiling = run("EscherTilingField", image=photo(size=(64, 64)), geometry=run("EscherTiling"))
    with pytest.raises(ValueError, match="is a tiling"):
        run("EscherFieldRepaint", **toy, field=tiling, mask=spot(128, 128, 9))
