"""What directs a field's windows: regions, hints, masks, custom samplers and several GPUs."""

import comfy.controlnet
import comfy.model_management as management
import comfy.samplers
import nodes
import pytest
import torch
import torch.nn.functional as F
from comfy_extras.nodes_apg import APG

from escher.hyperbolic.viewing.cameras import camera_at
from escher.nodes.host.sampling import levels_of, stock_sigmas
from escher_toy.loading import load_model, prompt
from support.hosting import run
from support.measures import both_stages, counting
from support.models import tiny_inputs
from support.pictures import centres, error, painted_field

LAYOUTS = {
    "disc": run("EscherDiscLayout", window_size=256)[0],
    "endless": run("EscherEndlessLayout", window_size=256)[0],
    "sphere": run("EscherSphereLayout", window_size=128)[0],
    "tile": run("EscherFlatLayout", width=384, height=256, window_size=256)[0],
}
SMALL = run("EscherDiscLayout", window_size=64)[0]
each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS.keys())


def view(field, **settings):
    return run("EscherFieldRender", field=field, **{"width": 256} | settings)[0]


def echo(toy):
    """A model and VAE that paint white wherever the prompt is 'day' or a hint is white, and black elsewhere."""
    model, vae = toy["model"].clone(), tiny_inputs("Flux")["vae"]
    vae.decode = lambda latent: F.interpolate(latent[:, :3], scale_factor=8).movedim(1, -1)

    def paint(_, arguments):
        value, control = arguments["c"]["c_crossattn"][:, 0, 1, None, None, None], arguments["c"].get("control")
        return torch.zeros_like(arguments["input"]) + value + (control["mark"] if control else 0)

    model.set_model_unet_function_wrapper(paint)
    return toy | {"model": model, "vae": vae}


class Marker(comfy.controlnet.ControlBase):
    def get_control(self, x, t, cond, batched, options):
        earlier = self.previous_controlnet and self.previous_controlnet.get_control(x, t, cond, batched, options)
        if self.cond_hint is None:
            self.cond_hint = F.adaptive_avg_pool2d(self.cond_hint_original[:, :1], x.shape[2:])
        return {"mark": self.cond_hint.repeat(batched, 1, 1, 1) + (earlier["mark"] if earlier else 0)}

    def copy(self):
        twin = Marker()
        self.copy_to(twin)
        return twin


def window_points(field):
    """For each window, its pixels' brightness and their points, in the group's region."""
    for window in field.windows:
        points = window.frame @ field.surface.grid(window.half_width, window.size // 8)
        yield window.levels[3][0].flatten() / 255, field.space.group.fold(points)[0]


@each_layout
def test_a_regions_prompt_shows_within_it_and_not_beyond_its_blend(toy, layout):
    unit = torch.pi / 2 if layout.surface.curvature > 0 else 1
    places, positive = [(1.2, 0.1, 0.3), (-0.4, -0.5, 0.25)], prompt()
    for x, y, radius in places:
        positive = run("EscherFieldRegion", conditioning=prompt("day"), others=positive, x=x, y=y, radius=radius)
    field = run("EscherFieldSampler", **echo(toy) | {"positive": positive}, layout=layout, steps=1)
    slack, lit = 2 * 16 * layout.half_width / layout.window_size, 0  # two latent cells
    for value, points in window_points(field):
        copies = (layout.space.group.elements(6) @ camera_at(layout.space, x, y)[:, 2] for x, y, _ in places)
        beyond = torch.stack(
            [layout.surface.distances(c.T, points).amin(0) - p[2] * unit for c, p in zip(copies, places, strict=True)]
        ).amin(0)
        assert (value[beyond < -slack] > 0.99).all()
        assert (value[beyond > 0.1 * unit + slack] < 0.01).all()
        lit += int((beyond < -slack).sum())
    assert lit > 20


@each_layout
@pytest.mark.parametrize("kind", ["hint", "mask", "area"])
def test_a_mark_in_the_default_view_lands_in_that_one_place(toy, layout, kind):
    inputs, size = echo(toy), view(painted_field(layout)).shape[1:3]
    x, y = (v / n for v, n in zip(centres(*size), size[::-1], strict=True))
    mark = ((x > 0.55) & (x < 0.7) & (y > 0.3) & (y < 0.5)).float()[None]
    if kind == "hint":
        for hint in (mark, 0 * mark):
            inputs["positive"], inputs["negative"] = nodes.ControlNetApplyAdvanced().apply_controlnet(
                inputs["positive"], inputs["negative"], Marker(), hint[..., None].repeat(1, 1, 1, 3), 1, 0, 1
            )
    elif kind == "mask":
        inputs["positive"] = prompt() + nodes.ConditioningSetMask().append(prompt("day"), mark, "mask bounds", 9)[0]
    else:
        inputs["positive"] = (
            prompt() + nodes.ConditioningSetAreaPercentage().append(prompt("day"), 0.15, 0.2, 0.55, 0.3, 9)[0]
        )
    field = run("EscherFieldSampler", **inputs, layout=layout, steps=2, cfg=1.01, sharpness=1)
    seen = view(field)[..., 0]
    # An endless world shows the mark's copies too, towards its rim.
    near = torch.hypot(x - 0.5, y - 0.5)[None] < (0.33 if layout is LAYOUTS["endless"] else 1)
    assert seen[F.avg_pool2d(mark, 15, 1, 7) > 0.99].min() > 0.75
    assert seen[near & (F.max_pool2d(mark, 21, 1, 10) == 0)].max() < 0.05


def test_the_hosts_controlnet_steers_flux_and_encodes_each_hint_once(monkeypatch):
    class Network(torch.nn.Module):
        dtype = torch.float32

        def __init__(self):
            super().__init__()
            self.gain = torch.nn.Parameter(torch.ones(1))

        def forward(self, hint, **_):
            return {"input": [F.pixel_unshuffle(hint, 2).flatten(2).mT * self.gain]}

    inputs, encoded = tiny_inputs("Flux"), []
    model, vae, encode = inputs["model"], inputs["vae"], inputs["vae"].encode
    monkeypatch.setattr(vae, "encode", lambda pixels: encoded.append(len(pixels)) or encode(pixels))
    control = comfy.controlnet.ControlNet(Network(), False, 1, model.model.latent_format, model.load_device)
    hint = torch.rand(1, 131, 203, 3, generator=torch.Generator().manual_seed(0))
    positive, negative = nodes.ControlNetApplyAdvanced().apply_controlnet(
        inputs["positive"], inputs["negative"], control, hint, 1, 0, 1, vae
    )
    steered, free = (
        view(run("EscherFieldSampler", **inputs | prompts, layout=SMALL, steps=3, cfg=2, windows_at_once=4), zoom=2)
        for prompts in ({"positive": positive, "negative": negative}, {})
    )
    assert error(steered, free) > 0.005
    assert sum(encoded) == SMALL.count
    assert positive[0][1]["control"].cond_hint_original.shape == (1, 3, 131, 203)


def test_an_area_in_pixels_is_measured_in_a_flat_fields_own(toy):
    positive = prompt() + nodes.ConditioningSetArea().append(prompt("day"), 64, 32, 296, 16, 9)[0]
    seen = view(
        run("EscherFieldSampler", **echo(toy) | {"positive": positive}, layout=LAYOUTS["tile"], steps=1), width=384
    )
    rows, columns = (seen[0, :, :, 0] > 0.5).nonzero().T
    assert [int(v) for v in (columns.min(), columns.max(), rows.min(), rows.max())] == [296, 359, 16, 47]


def test_the_horizon_moves_the_sky_and_costs_nothing(toy):
    inputs, shares = echo(toy), []
    for horizon in (0, 30, 70):
        field = run(
            "EscherFieldSampler", **inputs, layout=LAYOUTS["sphere"], steps=1, sky=prompt("day"), horizon=horizon
        )
        shares.append(float(view(field).mean()))
    assert 0.6 > shares[0] > shares[1] > shares[2] > 0
    inputs, shapes = counting(toy)
    run("EscherFieldSampler", **inputs, layout=LAYOUTS["sphere"], steps=1, sky=prompt("day"), ground=prompt("day"))
    assert sum(shape[0] for shape in shapes) == LAYOUTS["sphere"].count


def test_a_custom_sampler_and_sigmas_replace_the_widgets(toy):
    custom = {
        "sampler": comfy.samplers.sampler_object("heun"),
        "sigmas": stock_sigmas(toy["model"], "heun", "normal", 3),
    }
    fields = [
        run("EscherFieldSampler", **toy, layout=SMALL, **s)
        for s in (custom, {"sampler_name": "heun", "scheduler": "normal", "steps": 3})
    ]
    assert torch.equal(*map(view, fields))
    with pytest.raises(ValueError, match="sigmas must .* end at 0"):
        run("EscherFieldSampler", **toy, layout=SMALL, sigmas=custom["sigmas"][:-2])


@pytest.mark.parametrize("family", ["Flux", "Flux2", "SDXL"])
@pytest.mark.parametrize("steps", [4, 16])
def test_a_repairs_strength_is_one_level_on_all_models_and_flux_keeps_its_own(toy, family, steps):
    inputs, seen = tiny_inputs(family), []
    inputs["model"].set_model_unet_function_wrapper(lambda _, a: seen.append(a["timestep"][0]) or 0 * a["input"])
    run("EscherFieldRepair", **inputs, field=painted_field(SMALL), steps=steps)
    levels = levels_of(inputs["model"].get_model_object("model_sampling"), torch.stack(seen))
    flux = stock_sigmas(toy["model"], "euler", "simple", steps, 0.35)
    assert levels[0] == levels[steps] == pytest.approx(float(flux[0]), abs=0.002)
    assert family != "Flux" or levels[:steps] == pytest.approx(flux[:-1].tolist(), abs=0.002)


def test_full_size_windows_go_one_at_a_time_unless_asked(toy):
    inputs, sizes, mural = echo(toy), [], run("EscherFlatLayout", width=1600, wrap="none")[0]
    inputs["model"].set_model_unet_function_wrapper(lambda _, a: sizes.append(len(a["input"])) or 0 * a["input"])
    for settings in ({}, {"windows_at_once": 2}):
        run("EscherFieldSampler", **inputs, layout=mural, steps=1, **settings)
    assert sizes == [1, 1, 2]


def test_nan_and_momentum_stop_the_run_by_name(toy):
    broken, calls = toy["model"].clone(), []
    broken.set_model_unet_function_wrapper(
        lambda _, a: calls.append(1) or a["input"] * (torch.nan if len(calls) == 3 else 0)
    )
    with pytest.raises(ValueError, match="NaN or infinity at step 3"):
        run("EscherFieldSampler", **toy | {"model": broken}, layout=SMALL)
    assert len(calls) == 3
    with pytest.raises(ValueError, match="APG.* momentum"):
        run("EscherFieldSampler", **toy | {"model": APG.execute(toy["model"], 1, 5, -0.5).args[0]}, layout=SMALL, cfg=2)
    run(
        "EscherFieldSampler",
        **toy | {"model": APG.execute(toy["model"], 1, 5, 0).args[0]},
        layout=SMALL,
        cfg=2,
        steps=1,
    )


@pytest.mark.parametrize("settings", [{}, {"cfg": 2, "windows_at_once": 1, "sampler_name": "euler_cfg_pp"}])
def test_two_gpus_share_the_windows_and_paint_the_same(toy, settings, monkeypatch, figure):
    multigpu = pytest.importorskip("comfy.multigpu")
    model, counts = load_model(), {}
    model.cached_patcher_init = (lambda **_: load_model(), ())
    monkeypatch.setattr(management, "get_all_torch_devices", lambda **_: [model.load_device, torch.device("cpu:1")])

    def counted(apply, a):
        counts[id(apply.__self__)] = counts.get(id(apply.__self__), 0) + len(a["input"])
        return apply(a["input"], a["timestep"], **a["c"])

    model.set_model_unet_function_wrapper(counted)
    shared = toy | {"model": multigpu.create_multigpu_deepclones(model, 2)}
    pictures = [view(both_stages(inputs, SMALL, steps=6, **settings)[1], zoom=1.6) for inputs in (shared, toy)]
    shares = [count / sum(counts.values()) for count in counts.values()]
    figure(
        f"shares {shares[0]:.0%} and {shares[-1]:.0%}; difference {(pictures[0] - pictures[1]).abs().max() * 255:.2f} of 255"
    )
    assert len(shares) == 2
    assert 0.4 <= shares[0] <= 0.6
    assert (pictures[0] - pictures[1]).abs().max() <= 1.01 / 255
    management.unload_all_models()
