"""Every number at its ends, and memory that stays bounded."""

import json
import tempfile
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import folder_paths
import numpy as np
import psutil
import pytest
import torch
from comfy_server import install, node, serve
from PIL import Image

from escher.nodes import NODES
from support.hosting import HOST, defaults, node_class, run
from support.memory import memory_cap, peak_of
from support.models import empty, tiny_upscaler, toy_inputs
from support.pictures import FAMILIES, painted_field, photo

ENDS = [
    (cls.__name__, name, end)
    for cls in NODES
    for name, spec in cls.INPUT_TYPES()["required"].items()
    if spec[0] in ("INT", "FLOAT")
    for end in ("min", "max")
    if (cls.__name__, name, end) != ("EscherSigmas", "denoise", "min")  # which has a test of its own
]
# The ends that make no sense beside the other defaults. Every other one must give pictures.
REFUSED = {
    "EscherRimrings": "strands:min",
    "EscherFrame": "top_left_x:max top_left_y:max top_right_x:min top_right_y:max bottom_right_x:min bottom_right_y:min "
    "bottom_left_x:max bottom_left_y:min shows_left:max shows_top:max shows_right:min shows_bottom:min",
    "EscherSchedule": "first_twist:min first_twist:max untwist:min untwist:max last_twist:min last_twist:max",
    "EscherKSampler": "denoise:min",
    "EscherDiscLayout": "radius:max half_width:min trusted_radius:max",
    "EscherFieldFlight": "distance:max",
    # These leave a finite disc behind.
    **dict.fromkeys(
        ("EscherImageToField", "EscherFieldRender", "EscherFieldViewer"),
        "camera_x:min camera_x:max camera_y:min camera_y:max",
    ),
}
SMALL = {"width": 48, "height": 32, "window_size": 64, "steps": 3, "seconds": 0.1, "fps": 1}
IMAGE, TOY = photo(size=(48, 64)), toy_inputs()


def small(node_id, **inputs):
    return run(node_id, **{key: value for key, value in SMALL.items() if key in defaults(node_id)} | inputs)


def shown(field):
    """A long strip is seen from close by, or it would blur to one colour."""
    long = field.space.rectangle and max(field.space.rectangle) > 20 * min(field.space.rectangle)
    return small("EscherFieldRender", field=field, zoom=20 if long else 1)[0]


def braid(**inputs):
    return small("EscherKSampler", **TOY, **{"latent_image": empty(32), "geometry": run("EscherConformal")} | inputs)[1]


def opened(saved):
    with Image.open(Path(folder_paths.base_path, saved["escher_saved"][0])) as file:
        file.thumbnail((64, 64))
        return torch.from_numpy(np.array(file.convert("RGB"))) / 255


@cache
def small_disc():
    return small("EscherDiscLayout", radius=0.65)[0]


@cache
def fields():
    """A flat pattern, a hyperbolic one and a sampled disc."""
    patterns = (run("EscherTilingField", image=IMAGE, geometry=run("EscherTiling", q=q)) for q in (4, 5))
    return *patterns, small("EscherFieldSampler", **TOY, layout=small_disc())


def planned(node_id, setting):
    """With few windows, as far as the setting allows."""
    others = {"radius": 0.65} if node_id == "EscherDiscLayout" else {}
    if node_id == "EscherFlatLayout":
        others = {"width": 128, "height": 128, "window_size": 128}
        others["wrap"] = {"width": "horizontal", "height": "vertical"}.get(*setting, "both")
    return small(node_id, **others | setting)[:2]


def results(node_id, setting):
    """The pictures that a node leads to, with one input changed."""
    spiral = run("EscherConformal")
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
        layout, preview = planned(node_id, setting)
        yield preview
        if layout.window_size <= 128:  # at 4096 the toy alone would take minutes
            yield shown(small("EscherFieldSampler", **TOY, layout=layout, steps=1))
    elif node_id == "EscherFieldSampler":
        yield shown(small(node_id, **TOY, layout=small_disc(), **setting))
    elif node_id == "EscherImageToField":
        for each in (small("EscherSphereLayout")[0], small("EscherFlatLayout", width=64, height=64)[0], small_disc()):
            yield shown(run(node_id, image=IMAGE, layout=each, **setting))
    elif node_id == "EscherFieldRegion":
        inputs = TOY | {"positive": run(node_id, conditioning=TOY["negative"], others=TOY["positive"], **setting)}
        yield shown(small("EscherFieldSampler", **inputs, layout=small("EscherEndlessLayout")[0], steps=1))
    elif node_id == "EscherFieldUpscale":
        with tempfile.TemporaryDirectory() as folder:
            yield shown(
                run(node_id, field=painted_field(small_disc()), upscale_model=tiny_upscaler(Path(folder)), **setting)
            )
    elif node_id == "EscherFieldRepaint":
        field = painted_field(small("EscherEndlessLayout")[0])
        yield shown(small(node_id, **TOY, field=field, mask=torch.eye(32)[None], **setting))
    elif node_id == "EscherTilingMotif":
        yield from run(node_id, image=IMAGE, geometry=run("EscherTiling"), **setting)
    elif node_id == "EscherTilingField":
        yield shown(run(node_id, image=IMAGE, geometry=run("EscherTiling"), **setting))
    elif node_id == "EscherFieldRepair":
        yield shown(small(node_id, **TOY, field=fields()[-1], **setting))
    elif node_id == "EscherSavePrint":
        yield from (opened(run(node_id, images=IMAGE, format=format, **setting)) for format in ("png", "jpeg"))
    elif node_id == "EscherSavePanorama":
        yield opened(run(node_id, field=painted_field(small("EscherSphereLayout")[0]), **setting))
    elif node_id == "EscherSaveLoop":
        video = small("EscherFieldFlight", field=fields()[1], height=4)
        yield from (opened(run(node_id, video=video, format=format, **setting)) for format in ("gif", "webp"))
    else:
        for each in fields():
            if node_id == "EscherFieldFlight":
                yield small(node_id, field=each, **setting).get_components().images
            elif node_id == "EscherFieldViewer":
                yield small("EscherFieldRender", field=each, camera=run(node_id, field=each, **setting))[0]
            else:
                yield small(node_id, field=each, **setting)[0]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(("node_id", "name", "end"), ENDS)
def test_each_end_of_each_number_gives_a_picture_or_a_clear_error(node_id, name, end):
    value, count = node_class(node_id).INPUT_TYPES()["required"][name][1][end], 0
    refused = f"{name}:{end}" in REFUSED.get(node_id, "").split()
    with memory_cap(4 * 2**30), pytest.raises(ValueError, match=rf"\b{name}\b") if refused else nullcontext():
        for picture in results(node_id, {name: value}):
            count += 1
            assert picture.isfinite().all()
            pixels = picture.flatten(0, -2) if picture.ndim > 1 else picture[:, None]
            assert pixels.std(0).max() > 0.001, "it is blank"
    assert refused or count


def test_no_denoising_takes_no_sigmas_as_with_the_stock_scheduler():
    assert run("EscherSigmas", model=TOY["model"], denoise=0).tolist() == []


MEASURE = """
import json, pathlib
from support.memory import high_water
def measured(node_id, **inputs):
    pathlib.Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, result = high_water(), run(node_id, **inputs)
    figures.append((before, high_water()))
    return result
figures = []
"""


def peaks(code, folder):
    """The memory before, and at the peak of, each `measured` node of some code in a fresh process."""
    peak_of(f"{MEASURE}{code}\npathlib.Path({str(folder / 'peaks')!r}).write_text(json.dumps(figures))")
    return json.loads((folder / "peaks").read_text())


def test_a_loop_takes_the_same_memory_at_any_length_to_make_and_to_save(tmp_path, monkeypatch, figure):
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "4000000")  # else glibc raises it, and keeps what one run has freed
    code = """
for frames in (24, 240):
    video = measured("EscherZoomLoop", image=photo(), geometry=run("EscherConformal"), width=640, height=360, fps=24, seconds=frames / 24)
    measured("EscherSaveLoop", video=video, format="gif")
    measured("EscherSaveLoop", video=video, format="webp")
"""
    found = [peak for _, peak in peaks(code, tmp_path)]
    growth = [long - short for short, long in zip(found[:3], found[3:], strict=True)]
    figure("216 more frames add " + ", ".join(f"{size / 1e6:.0f}" for size in growth) + " MB: video, GIF, WebP")
    assert max(growth) < 216 * 640 * 360  # a byte for each pixel


def test_an_a2_poster_fits_in_4_gb_and_is_saved_without_another_copy(tmp_path, figure):
    code = """
poster = measured("EscherWarp", image=photo(size=(4096, 4096)), geometry=run("EscherConformal"), operator="project", width=4961, height=7016, feather=0.04)
measured("EscherSavePrint", images=poster[0], format="jpeg")
"""
    (_, warp), (before, saving) = peaks(code, tmp_path)
    figure(f"{warp / 1e9:.2f} GB; saving adds {(saving - before) / (4961 * 7016):.1f} bytes a pixel")
    assert max(warp, saving) <= 4e9
    assert saving - before < 6 * 4961 * 7016  # Pillow's own picture has 4, and an IMAGE 12


def test_fifty_mixed_runs_leave_a_servers_memory_flat(tmp_path, figure):
    from demo import jobs

    install(tmp_path)
    with serve(HOST, tmp_path, "--cache-classic") as server:
        (tmp_path / "input" / "photo.png").write_bytes((HOST / "input" / "example.png").read_bytes())
        prompts, sizes = list(jobs("photo.png").values()), []
        for index in range(60):
            prompt = {}
            for key, entry in prompts[index % len(prompts)].items():
                kind, given = entry["class_type"], entry["inputs"]
                known = defaults(kind) if kind in {cls.__name__ for cls in NODES} else {}
                changes = {"seed": index, "steps": 3, "window_size": 64, "rotation": index, "field_of_view": 120}
                halved = {side: given[side] // 2 for side in ("width", "height") if side in given}
                prompt[key] = node(kind, **given | halved | {k: v for k, v in changes.items() if k in known})
            server.run(prompt | {"shown": node("PreviewImage", images=["picture", 0])})
            sizes.append(psutil.Process(server.process.pid).memory_info().rss)
    # The first ten warm up the allocator and the libraries.
    early, late = (sorted(part)[len(part) // 2] for part in (sizes[10:25], sizes[45:]))
    figure(f"{early / 1e6:.0f} MB over runs 11-25, {late / 1e6:.0f} MB over runs 46-60")
    assert late < 1.02 * early
