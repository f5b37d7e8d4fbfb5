"""What the memory guards expect, beside what jobs take."""

import json
import subprocess
import sys

import pytest

from escher.nodes.host import memory
from support.hosting import ROOT, run
from support.measures import counting
from support.memory import PRELUDE
from support.models import tiny_inputs

JOBS = """
import ctypes, gc, json, pathlib
import torch.nn.functional as F
from escher.nodes import editing, fields
from support.models import tiny_inputs, tiny_upscaler

def free(family):
    inputs = tiny_inputs(family) | {"steps": 4}
    inputs["model"].set_model_unet_function_wrapper(lambda _, a: a["input"] * 0.5)
    if family == "Flux":
        inputs["vae"].decode = lambda z: F.interpolate(z[:, :3], scale_factor=8).movedim(1, -1)
        inputs["vae"].encode = lambda x: x[:, ::8, ::8, [0] * 16].movedim(-1, 1)
    return inputs

def measured(name, node, **inputs):
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    open("/proc/self/clear_refs", "w", 1).write("5\\n")
    before, result = high_water(), run(node, **inputs)
    found[name] = expected.pop() / (high_water() - before)
    return result

found, expected, flux = {}, [], free("Flux")
editing.require_memory = fields.require_memory = lambda needed, _: expected.append(needed)
layout, upscaler = run("EscherDiscLayout", radius=2.9, window_size=512)[0], tiny_upscaler(pathlib.Path(sys.argv[1]), 2)
upscaler.model.forward = lambda x: F.interpolate(x, scale_factor=2)
measured("sample", "EscherFieldSampler", **flux, layout=layout, sampler_name="dpmpp_3m_sde")
field = measured("without agreement", "EscherFieldSampler", **flux, layout=layout, agree=False)
measured("repair", "EscherFieldRepair", **flux, field=field, threshold=1)
measured("import", "EscherImageToField", image=photo(), layout=layout)
measured("upscale", "EscherFieldUpscale", field=field, upscale_model=upscaler)
small = run("EscherDiscLayout", radius=2.2, window_size=320)[0]
measured("pixel space", "EscherFieldSampler", **free("ChromaRadiance"), layout=small)
print(json.dumps(found))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_each_guard_expects_within_half_again_of_the_peak(tmp_path, figure):
    output = subprocess.check_output([sys.executable, "-c", PRELUDE + JOBS, tmp_path], cwd=ROOT / "tests")
    ratios = json.loads(output.splitlines()[-1])
    figure(", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items()))
    assert len(ratios) == 6
    assert all(1 / 1.5 < ratio < 1.5 for ratio in ratios.values())


def test_a_pixel_space_model_is_refused_where_flux_would_fit(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 170_000_000)
    layout = run("EscherDiscLayout", window_size=256)[0]
    run("EscherFieldSampler", **tiny_inputs("Flux"), layout=layout, steps=1)
    inputs, calls = counting(tiny_inputs("ChromaRadiance"))
    with pytest.raises(ValueError, match="GB is free. Lower radius"):
        run("EscherFieldSampler", **inputs, layout=layout)
    assert not calls
