"""Both stages of a field, through their nodes, on the toy model."""

import pytest
import torch

from escher.hyperbolic.painting.junctions import plan_repairs
from escher.hyperbolic.space.surface import HYPERBOLIC
from escher.nodes.host import painting
from escher_toy.loading import prompt
from support.hosting import run
from support.measures import both_stages, counting
from support.pictures import error


def view(field, **settings):
    return run("EscherFieldRender", field=field, **{"width": 256} | settings)[0]


def test_a_repaired_sphere_takes_at_most_690_evaluations_and_all_its_steps(toy, figure):
    inputs, shapes = counting(toy)
    first, repaired = both_stages(inputs, run("EscherSphereLayout", window_size=256)[0])
    evaluations = sum(shape[0] for shape in shapes)
    figure(f"{evaluations}: {len(first.windows)} windows, {len(repaired.windows) - len(first.windows)} repairs")
    assert evaluations == 28 * len(first.windows) + 16 * (len(repaired.windows) - len(first.windows)) <= 690


@pytest.mark.parametrize(
    ("node", "sampling", "repairing", "all_of_them"),
    [
        ("Endless", {}, {}, False),
        ("Endless", {"agree": False}, {}, True),
        ("Endless", {}, {"threshold": 1}, True),
        ("Disc", {}, {}, True),
    ],
)
def test_only_repairs_where_windows_agree_are_left_out(toy, node, sampling, repairing, all_of_them):
    field = run("EscherFieldSampler", **toy, layout=run(f"Escher{node}Layout", window_size=256)[0], **sampling)
    planned = len(plan_repairs(field, field.cover.half_width, repairing.get("threshold", 1.5), lambda: None).frames)
    made = len(run("EscherFieldRepair", **toy, field=field, steps=1, **repairing).windows) - len(field.windows)
    assert made == (planned if all_of_them else planned - planned // 2) > 1


@pytest.mark.parametrize("sampler", ["euler", "euler_ancestral_cfg_pp"])
def test_results_do_not_depend_on_the_window_batch(toy, sampler, monkeypatch, figure):
    layout, pictures = run("EscherDiscLayout", window_size=128)[0], []
    for batch in (1, 4, 16):
        monkeypatch.setattr(painting, "LARGEST_BATCH", batch)
        inputs, shapes = counting(toy)
        field = run("EscherFieldSampler", **inputs, layout=layout, steps=8, sampler_name=sampler, cfg=1.5)
        assert max(shape[0] for shape in shapes) == 2 * min(batch, layout.count)
        pictures.append(torch.stack([window.levels[0] for window in field.windows]).float())
    worst = max(float((other - pictures[0]).abs().max()) for other in pictures)
    figure(f"largest difference {worst:.0f} of 255")
    assert worst <= 1


def test_a_repaired_spot_stays_put_when_the_camera_moves(disc, figure):
    def change(**camera):
        return (view(disc[1], width=1024, **camera) - view(disc[0], width=1024, **camera)).abs().mean(-1)[None]

    home, moved = change(), change(camera_x=0.6, camera_y=-0.3)
    points = HYPERBOLIC.grid(0.9, 200)

    def at(picture, points):
        grid = (points[:2] / (1 + points[2])).T[None, None].float()
        return torch.nn.functional.grid_sample(picture, grid, align_corners=False).flatten()

    same_place, same_pixel = (
        float(torch.stack([at(home, points), at(moved, seen)]).corrcoef()[0, 1])
        for seen in (HYPERBOLIC.step(-0.6, 0.3) @ points, points)
    )
    figure(f"what the repair changed correlates {same_place:.3f} at the same place, {same_pixel:.3f} at the same pixel")
    assert same_place > 0.97
    assert same_pixel < 0.3


def test_the_papers_settings_repair_only_their_mask_with_multidiffusion(toy, disc):
    inputs, shapes = counting(toy)
    before = [window.weight.clone() for window in disc[0].windows]
    paper = run(
        "EscherFieldRepair", **inputs, field=disc[0], threshold=2, strength=0.55, joins="one_owner", window_scale=1.5
    )
    assert {shape[2:] for shape in shapes} == {(32, 32)}
    assert paper.windows[-1].size == 384
    changed = (view(paper, width=512) - view(disc[0], width=512)).abs().amax(-1) > 0.05
    assert changed.any()
    assert view(disc[0], width=512, show="junctions")[..., 0][changed].mean() > 0.95
    assert all(torch.equal(window.weight, weight) for window, weight in zip(disc[0].windows, before, strict=True))


def test_sky_and_ground_take_their_own_prompts(toy):
    layout = run("EscherSphereLayout", window_size=128)[0]
    for zone, rows, other in (("sky", slice(0, 16), slice(-48, None)), ("ground", slice(-16, None), slice(0, 48))):
        panorama = view(both_stages(toy, layout, steps=10, **{zone: prompt("day")})[1])[0]
        assert panorama[rows].mean() > 0.5 > 0.35 > panorama[other].mean()
    with pytest.raises(ValueError, match="for spheres"):
        run("EscherFieldSampler", **toy, layout=run("EscherDiscLayout")[0], sky=prompt("day"))


def test_seeds_repeat_and_a_field_without_junctions_is_left_alone(toy):
    layout = run("EscherDiscLayout", radius=0.5, window_size=64)[0]
    a, b, again = (
        view(both_stages(toy, layout, seed=seed, steps=4, sampler_name="euler_ancestral")[1], zoom=4)
        for seed in (1, 2, 1)
    )
    assert torch.equal(a, again)
    assert error(a, b) > 0.001
