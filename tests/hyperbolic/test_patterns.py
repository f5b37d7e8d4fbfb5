"""Tilings on all three surfaces as artists use them: repeats, colours and motifs."""

import colorsys

import pytest
import torch
from skimage.measure import label

from escher.hyperbolic.motif import region_mask
from escher.ops.resample import turn_hue
from support.hosting import run
from support.measures import decoded, plain
from support.models import empty
from support.pictures import centres, cut_out, error, photo, psnr

PHOTO = photo(size=(256, 256))
KINDS = [(4, 4, "rotation", 4), (6, 3, "tile", 3), (3, 6, "mirror", 2), (3, 3, "rotation", 3), (6, 4, "tile", 4)]
KINDS += [(5, 3, "tile", 1), (6, 6, "rotation", 6), (4, 4, "tile", 1), (6, 3, "rotation", 6), (3, 6, "tile", 2)]


def tiling(p, q, symmetry, colours=1):
    return run("EscherTiling", p=p, q=q, symmetry=symmetry, colours=colours)


def view(field, **settings):
    return run("EscherFieldRender", field=field, **{"width": 256} | settings)[0]


def test_a_turn_of_hue_is_the_one_that_paint_programs_make():
    colours = torch.rand(3, 50, generator=torch.Generator().manual_seed(0))
    colours[:, 0] = 0.4
    wanted = [
        colorsys.hsv_to_rgb((h + 0.3) % 1, s, v) for h, s, v in (colorsys.rgb_to_hsv(*c) for c in colours.T.tolist())
    ]
    assert torch.allclose(turn_hue(colours, torch.tensor(0.3)), torch.tensor(wanted).T, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_the_field_shows_what_the_warp_draws(kind):
    geometry = tiling(*kind)
    field = run("EscherTilingField", image=PHOTO, geometry=geometry)
    operator, name = {-1: ("twist", "poincare"), 0: ("unroll", "flat"), 1: ("twist", "ball")}[
        geometry.surface.curvature
    ]
    seen = view(field, projection=name, width=384)
    drawn = run(
        "EscherWarp", image=PHOTO, geometry=geometry, operator=operator, feather=0.02, width=384, height=seen.shape[1]
    )
    assert psnr(seen, drawn[0]) > 28
    twisted = run("EscherWarp", image=PHOTO, geometry=geometry, width=512, height=512)[0]
    assert error(run("EscherWarp", image=twisted, geometry=geometry, operator="project")[0], twisted) < 0.02


@pytest.mark.parametrize("kind", [kind for kind in KINDS if (kind[0] - 2) * (kind[1] - 2) == 4], ids=str)
def test_a_flat_tiling_renders_as_one_exact_repeat(kind):
    field = run("EscherTilingField", image=PHOTO, geometry=tiling(*kind))
    one = view(field, width=200)
    height = one.shape[1]
    assert height == round(200 * field.space.rectangle[1] / field.space.rectangle[0])
    x, y = (2 * half for half in field.space.rectangle)
    assert psnr(view(field, width=200, camera_x=x, camera_y=-2 * y), one) > 45
    for part in (2, 3):
        assert (
            max(psnr(view(field, width=200, **c), one) for c in ({"camera_x": x / part}, {"camera_y": y / part})) < 25
        )


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind[3] > 1], ids=str)
def test_copies_take_every_hue_and_masks_take_none(kind):
    red, geometry = torch.tensor([0.9, 0.1, 0.1]).expand(1, 128, 128, 3), tiling(*kind)
    image, mask = run("EscherWarp", image=red, geometry=geometry, mask=torch.ones(1, 128, 128), width=256, height=256)
    hues = turn_hue(red[0, 0, : kind[3]].T, torch.arange(kind[3]) / kind[3]).T
    shares = ((image[0, :, :, None] - hues).abs().amax(-1) < 0.01).float().mean((0, 1))
    assert shares.min() > 0.15 / kind[3]
    assert shares.sum() > 0.5
    assert mask[0, 64:192, 64:192].min() > 0.999


@pytest.mark.parametrize("kind", [(4, 4, "rotation", 4), (3, 3, "rotation", 3), (6, 6, "rotation", 3)], ids=str)
def test_the_braid_paints_across_edges_where_the_colour_changes(toy, kind, figure):
    """A picture that already has the symmetry is left as it is by a fold, also outside the region.

    Only motifs are compared, since the toy's VAE knows no other ground than its own.
    """
    geometry = tiling(*kind)
    inside = torch.nn.functional.interpolate(region_mask(geometry).float()[None, None], 256)
    beside = (torch.nn.functional.max_pool2d(inside, 41, 1, 20) - inside)[0, 0] > 0

    def mismatch(latent):
        images = decoded(toy, latent)
        folded = run("EscherWarp", image=images, geometry=geometry, operator="droste")[0]
        motifs = beside & (torch.maximum(images, folded).amax(-1) > 0.5)
        return error(images[motifs], folded[motifs])

    def braided(geometry):
        return run("EscherKSampler", **toy, latent_image=empty(256, count=3), geometry=geometry, steps=20)[0]

    ours, uncoloured = mismatch(braided(geometry)), mismatch(braided(tiling(*kind[:3])))
    stock = mismatch(plain(toy, empty(256, count=3), steps=20))
    figure(f"{ours:.3f} braided, {uncoloured:.3f} braided without colours, {stock:.3f} plain")
    assert ours < 0.5 * stock
    assert ours < 0.85 * uncoloured


@pytest.mark.parametrize("kind", [(4, 4, "tile"), (4, 5, "rotation"), (5, 3, "mirror")], ids=str)
def test_a_cut_out_lands_whole_in_the_region_and_stays_transparent(kind):
    geometry, (image, mask) = tiling(*kind), cut_out()
    placed, preview = run("EscherTilingMotif", image=image, mask=mask, geometry=geometry)
    region = region_mask(geometry)
    alpha = torch.nn.functional.interpolate(placed[None, ..., 3], region.shape, mode="area")[0, 0]
    assert alpha[~region].max() < 0.05 < 0.15 < alpha[region].mean()
    assert preview[0][region].mean() > 2 * preview[0][~region].mean()
    seen, coverage = run(
        "EscherFieldRender", field=run("EscherTilingField", image=placed, geometry=geometry), width=384
    )
    assert torch.equal(seen[..., 3], coverage)
    assert 0.1 < coverage.mean() < 0.7
    # What was cut away is green, and must leave no fringe.
    assert seen[..., 1][coverage > 0.1].max() < 0.3


def test_a_motif_moves_turns_and_scales():
    geometry, (image, mask) = tiling(4, 4, "tile"), cut_out()

    def moments(**settings):
        alpha = run("EscherTilingMotif", image=image, mask=mask, geometry=geometry, **settings)[0][0, ..., 3]
        places = torch.stack(centres(*alpha.shape)).flatten(1) / len(alpha)
        weights = alpha.flatten()
        return places @ weights / weights.sum(), places.cov(aweights=weights), label(alpha > 0.5).max()

    middle, spread, _ = moments()
    half = 0.8 * 0.5**0.5 / 2
    assert torch.allclose(moments(x=0.5, y=-0.25)[0] - middle, torch.tensor([0.5, -0.25]) * half, atol=0.003)
    assert torch.allclose(moments(scale=0.5)[1], spread / 4, atol=1e-4)
    assert moments(rotation=45)[1][0, 1] > 0.3 * spread[0, 0]  # its long axis now runs down to the right
    assert moments(scale=0.1)[2] == 1


def test_sloppy_motifs():
    geometry = tiling(4, 4, "tile")
    opaque = run("EscherTilingMotif", image=PHOTO[:, :131, :203], mask=torch.zeros(1, 64, 64), geometry=geometry)[0]
    assert opaque.shape[-1] == 3
    assert view(run("EscherTilingField", image=PHOTO[..., :1], geometry=geometry)).shape[-1] == 3
    image, mask = cut_out()
    assert view(run("EscherTilingField", image=image, mask=mask[0, ::2, ::2], geometry=geometry)).shape[-1] == 4
    with pytest.raises(ValueError, match="wholly transparent"):
        run("EscherTilingMotif", image=PHOTO, mask=torch.ones(1, 8, 8), geometry=geometry)
    with pytest.raises(ValueError, match="needs a tiling"):
        run("EscherTilingMotif", image=PHOTO, geometry=run("EscherConformal"))
