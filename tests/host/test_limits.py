"""Every number at its ends, and memory that stays bounded."""

import tempfile
from pathlib import Path

import psutil
import pytest
import torch
from comfy_server import install, node, serve

from escher.nodes import NODES
from support.hosting import HOST, defaults, run
from support.memory import memory_cap, peak_of
from support.models import empty, tiny_upscaler, toy_inputs
from support.pictures import FAMILIES, painted_field, photo

ENDS = [
    (cls.__name__, name, spec[1][end])
    for cls in NODES
    for name, spec in cls.INPUT_TYPES()["required"].items()
    if spec[0] in ("INT", "FLOAT")
    for end in ("min", "max")
]
SMALL = {"width": 48, "height": 32, "window_size": 64, "steps": 3, "seconds": 0.1, "fps": 1}
IMAGE, TOY = photo(size=(48, 64)), toy_inputs()


def small(node_id, **inputs):
    return run(node_id, **{key: value for key, value in SMALL.items() if key in defaults(node_id)} | inputs)


def shown(field):
    return small("EscherFieldRender", field=field)[0]


def braid(**inputs):
    return small("EscherKSampler", **TOY, **{"latent_image": empty(32), "geometry": run("EscherConformal")} | inputs)[1]


def results(node_id, setting):
    """The pictures that a node leads to, with one input changed."""
    spiral, layout = run("EscherConformal"), small("EscherDiscLayout", radius=0.65)[0]
    if node_id in (*FAMILIES, "EscherTiling"):
        geometry = run(node_id, **setting)
        yield from (
            small("EscherWarp", image=IMAGE, geometry=geometry, operator=op, feather=0.04)[0]
            for op in ("twist", "untwist")
        )
        if node_id == "EscherTiling":
            yield run("EscherTilingMotif", image=IMAGE, geometry=geometry)[0]
            yield shown(run("EscherTilingField", image=IMAGE, geometry=geometry))
    elif node_id == "EscherFrame":
        yield small("EscherWarp", image=IMAGE, geometry=run(node_id, geometry=spiral, **setting))[0]
    elif node_id == "EscherWarp":
        yield from (
            small(node_id, image=IMAGE, geometry=spiral, operator=op, **setting)[0] for op in ("twist", "project")
        )
    elif node_id == "EscherZoomLoop":
        yield small(node_id, image=IMAGE, geometry=spiral, **setting).get_components().images
    elif node_id == "EscherSchedule":
        yield braid(schedule=run(node_id, **setting))
    elif node_id == "EscherKSampler":
        yield braid(**setting)
    elif node_id == "EscherSigmas":
        yield run(node_id, model=TOY["model"], **setting)
    elif node_id in ("EscherDiscLayout", "EscherSphereLayout", "EscherEndlessLayout", "EscherFlatLayout"):
        sides = {"width": 64, "height": 64} if node_id == "EscherFlatLayout" else {}
        layout, preview = small(node_id, **sides | setting)[:2]
        yield preview
        if layout.window_size == 64:  # at 4096 the toy alone would take minutes
            yield shown(small("EscherFieldSampler", **TOY, layout=layout, steps=1))
    elif node_id == "EscherFieldSampler":
        yield shown(small(node_id, **TOY, layout=layout, **setting))
    elif node_id == "EscherImageToField":
        for each in (layout, small("EscherSphereLayout")[0], small("EscherFlatLayout", width=64, height=64)[0]):
            yield shown(run(node_id, image=IMAGE, layout=each, **setting))
    elif node_id == "EscherFieldRegion":
        inputs = TOY | {"positive": run(node_id, conditioning=TOY["negative"], others=TOY["positive"], **setting)}
        yield shown(small("EscherFieldSampler", **inputs, layout=small("EscherEndlessLayout")[0], steps=1))
    elif node_id == "EscherFieldUpscale":
        with tempfile.TemporaryDirectory() as folder:
            yield shown(run(node_id, field=painted_field(layout), upscale_model=tiny_upscaler(Path(folder)), **setting))
    elif node_id == "EscherFieldRepaint":
        field = painted_field(small("EscherEndlessLayout")[0])
        yield shown(small(node_id, **TOY, field=field, mask=torch.eye(32)[None], **setting))
    elif node_id == "EscherTilingMotif":
        yield from run(node_id, image=IMAGE, geometry=run("EscherTiling"), **setting)
    elif node_id == "EscherTilingField":
        yield shown(run(node_id, image=IMAGE, geometry=run("EscherTiling"), **setting))
    else:
        field = small("EscherFieldSampler", **TOY, layout=layout)
        if node_id == "EscherFieldRepair":
            yield shown(small(node_id, **TOY, field=field, **setting))
            return
        for each in (
            *(run("EscherTilingField", image=IMAGE, geometry=run("EscherTiling", q=q)) for q in (4, 5)),
            field,
        ):
            if node_id == "EscherFieldFlight":
                yield small(node_id, field=each, **setting).get_components().images
            elif node_id == "EscherFieldViewer":
                yield small("EscherFieldRender", field=each, camera=run(node_id, field=each, **setting))[0]
            else:
                yield small(node_id, field=each, **setting)[0]


@pytest.mark.parametrize(("node_id", "name", "value"), ENDS)
def test_each_end_of_each_number_gives_a_picture_or_a_clear_error(node_id, name, value):
    with memory_cap(4 * 2**30):
        try:
            for picture in results(node_id, {name: value}):
                assert torch.isfinite(picture).all()
        except ValueError as error:
            assert name in str(error)


def test_a_loop_takes_the_same_memory_at_any_length(figure):
    def peak(frames):
        return peak_of(
            f"run('EscherZoomLoop', image=photo(), geometry=run('EscherConformal'), width=1920, height=1080, fps=24, seconds={frames / 24})"
        )

    short, long = peak(24), peak(240)
    figure(f"{short / 1e9:.2f} GB at 24 frames, {long / 1e9:.2f} GB at 240")
    assert long < 1.1 * short


def test_an_a2_poster_fits_in_4_gb(figure):
    peak = peak_of(
        "run('EscherWarp', image=photo(size=(4096, 4096)), geometry=run('EscherConformal'), operator='project', width=4961, height=7016, feather=0.04)"
    )
    figure(f"{peak / 1e9:.2f} GB")
    assert peak <= 4e9


def test_fifty_mixed_runs_leave_a_servers_memory_flat(tmp_path, figure):
    from demo import jobs

    install(tmp_path)
    with serve(HOST, tmp_path, "--cache-classic") as server:
        (tmp_path / "input" / "photo.png").write_bytes((HOST / "input" / "example.png").read_bytes())
        prompts, sizes = list(jobs("photo.png").values()), []
        for index in range(60):
            prompt = {}
            for key, entry in prompts[index % len(prompts)].items():
                known = defaults(entry["class_type"]) if entry["class_type"] in {cls.__name__ for cls in NODES} else {}
                changes = {"seed": index, "steps": 4, "window_size": 128, "rotation": index}
                prompt[key] = node(
                    entry["class_type"], **entry["inputs"] | {k: v for k, v in changes.items() if k in known}
                )
            server.run(prompt | {"shown": node("PreviewImage", images=["picture", 0])})
            sizes.append(psutil.Process(server.process.pid).memory_info().rss)
    # The first ten warm up the allocator and the libraries.
    early, late = (sorted(part)[len(part) // 2] for part in (sizes[10:25], sizes[45:]))
    figure(f"{early / 1e6:.0f} MB over runs 11-25, {late / 1e6:.0f} MB over runs 46-60")
    assert late < 1.1 * early
