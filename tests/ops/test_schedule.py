"""Where operators fall, on the host's own sigmas."""

import comfy.samplers
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from escher.nodes.host.sampling import levels_of
from escher.ops.schedule import Schedule
from support.hosting import run
from support.models import shifted, tiny_inputs, tiny_model

MODELS = {family: tiny_model(family) for family in ("Flux", "SD15")}


def placed(schedule, family="Flux", **settings):
    model = MODELS[family]
    levels = levels_of(
        model.get_model_object("model_sampling"), run("EscherSigmas", model=model, schedule=schedule, **settings)
    )
    return levels, schedule.place(levels)


def test_128_scheduler_steps_are_table_3():
    names = {
        step: operator.name
        for step, operator in placed(run("EscherSchedule", spacing="scheduler"), steps=128)[1].items()
    }
    assert names == dict.fromkeys(range(19, 41), "droste") | {41: "twist", 50: "untwist", 97: "twist"}


def test_48_fast_steps_keep_every_operator_with_its_levels_and_its_noise():
    (fine, paper), (coarse, fast) = (
        placed(Schedule(spacing="scheduler"), steps=128),
        placed(run("EscherSchedule", exact="off")),
    )
    assert len(coarse) == 49
    assert sorted(fast) == [*range(4, 27), 29, 40]
    assert {op: coarse[i : i + 2] for i, op in fast.items()} == {op: fine[i : i + 2] for i, op in paper.items()}


def test_eps_models_switch_at_the_same_signal_to_noise_ratio():
    sigmas = run("EscherSigmas", model=MODELS["SD15"])
    switches = [float(sigmas[step]) for step, op in sorted(placed(Schedule(), "SD15")[1].items()) if "twist" in op.name]
    assert switches == pytest.approx([0.87 / 0.13, 0.83 / 0.17, 1], rel=0.03)


@given(
    st.integers(1, 200),
    st.floats(0.02, 1),
    st.sampled_from(["simple", "karras", "normal", "sgm_uniform", "exponential"]),
    st.sampled_from(list(MODELS)),
    st.sampled_from(
        [Schedule(), Schedule(spacing="scheduler"), run("EscherRimrings").schedule, run("EscherTiling").schedule]
    ),
)
def test_any_run_takes_its_steps_and_ends_twisted_once(steps, denoise, scheduler, family, schedule):
    levels, operators = placed(schedule, family, steps=steps, denoise=denoise, scheduler=scheduler)
    assert len(levels) == steps + 1
    assert levels == sorted(levels, reverse=True)
    switches = [op.name for _, op in sorted(operators.items()) if "twist" in op.name]
    assert switches in (["twist"], ["twist", "untwist", "twist"])
    keys = [op.key for op in operators.values() if op.name != "project"]
    assert len(set(keys)) == len(keys)
    assert steps == 1 or max(operators) < steps - 1  # the model has the last word


def names(operators):
    return [op.name for _, op in sorted(operators.items())]


def test_rimrings_has_one_twist_and_no_projection_whatever_is_asked():
    for schedule in (None, run("EscherSchedule", exact="on")):
        own = (schedule or Schedule()).under(run("EscherRimrings").schedule, "untwisted")
        assert names(placed(own)[1]) == ["twist"]


def test_projections_fall_late_and_in_the_last_pass():
    levels, operators = placed(Schedule())
    late = [levels[step] for step, op in sorted(operators.items()) if op.name == "project"]
    assert late == pytest.approx([0.42, 0.3, 0.2], abs=0.05)
    travel = [0.75, *(level for level in levels if level < 0.74)]
    steps = [step for step, op in Schedule().place(levels, travel).items() if op.name == "project"]
    assert [travel[step - 48] for step in sorted(steps)] == late
    # Time travel from a level too low to hold them leaves them in the first pass.
    assert Schedule().place(levels, [0.05, 0]) == operators


@pytest.mark.parametrize(
    ("spacing", "exact", "projects"),
    [
        ("fast", "auto", True),
        ("distilled", "auto", True),
        ("scheduler", "auto", False),
        ("scheduler", "on", True),
        ("fast", "off", False),
    ],
)
def test_exact(spacing, exact, projects):
    assert ("project" in names(placed(run("EscherSchedule", spacing=spacing, exact=exact))[1])) == projects


@pytest.mark.parametrize("shift", [0, 1.15, 2.3])
@pytest.mark.parametrize("steps", [1, 2, 4, 6, 8])
def test_distilled_spacing_trades_at_most_one_trained_sigma(steps, shift):
    model = shifted(MODELS["Flux"], shift)
    trained = comfy.samplers.calculate_sigmas(model.get_model_object("model_sampling"), "simple", steps).tolist()
    ours = run("EscherSigmas", model=model, steps=steps, schedule=run("EscherSchedule", spacing="distilled")).tolist()
    assert len(ours) == steps + 1
    assert [sigma for sigma in ours if sigma not in trained] in ([], [pytest.approx(0.2)])
    assert steps == 1 or ours[-2] < 0.32
    assert steps > 6 or run("EscherSigmas", model=model, steps=steps).tolist() == ours


@pytest.mark.parametrize("steps", [7, 12, 48])
def test_an_eps_model_gets_a_free_phase(steps):
    inputs, seen = tiny_inputs("SDXL"), []
    encode = inputs["vae"].encode
    inputs["vae"].encode = lambda pixels: seen.append("warp" if pixels.shape[1] > 64 else "") or encode(pixels)
    inputs["model"].set_model_sampler_post_cfg_function(lambda given: seen.append("step") or given["denoised"])
    latent = {"samples": torch.zeros(1, 4, 10, 10)}
    run("EscherKSampler", **inputs, latent_image=latent, geometry=run("EscherConformal"), steps=steps)
    assert seen[: seen.index("warp")].count("step") >= (4 if steps == 48 else 2)
    assert seen.count("step") == steps


@pytest.mark.parametrize("node", ["EscherTiling", "EscherRimrings"])
def test_a_schedule_keeps_the_geometrys_levels_until_others_are_set(node):
    def sigmas(**inputs):
        return run("EscherSigmas", model=MODELS["Flux"], **inputs).tolist()

    own = sigmas(geometry=run(node))
    assert sigmas(geometry=run(node), schedule=run("EscherSchedule", time_travel=0.75)) == own != sigmas()
    for changed in ({"levels": "as set"}, {"last_twist": 0.55}):
        schedule = run("EscherSchedule", **changed)
        assert sigmas(geometry=run(node), schedule=schedule) == sigmas(schedule=schedule)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"last_twist": 0.9}, "must be below"),
        ({"untwist": 0}, "twisted twice"),
        ({"last_twist": 0}, "needs a twist"),
        ({"first_twist": 0, "untwist": 0, "last_twist": 0}, "warm_up lasts"),
    ],
)
def test_senseless_schedules_are_refused(settings, words):
    with pytest.raises(ValueError, match=words):
        run("EscherSchedule", **settings)
