"""Where operators fall, on the host's own sigmas."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from escher.nodes.host.sampling import levels_of
from escher.ops.schedule import Schedule
from support.hosting import run
from support.models import tiny_model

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


def test_rimrings_defaults_to_one_twist():
    assert [op.name for op in placed(run("EscherRimrings").schedule)[1].values()] == ["twist"]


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
