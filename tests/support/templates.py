"""The templates, as they are stored."""

import json

import comfy.supported_models
import pytest

from .hosting import ROOT

TEMPLATES = {
    path.stem: json.loads(path.read_text(encoding="utf-8")) for path in sorted((ROOT / "workflows").glob("*.json"))
}
FAMILIES = {"flux2": "Flux2", "sdxl": "SDXL", "pixeldit": "PixelDiTT2I"}
MUTED = 2  # a node's mode


def note_of(name):
    return TEMPLATES[name]["nodes"][-1]["widgets_values"][0]


def family_of(name):
    """The host's class for a template's model. Skips the test if this host is too old for it."""
    family = FAMILIES.get(name.rpartition("_")[2], "Flux")
    if not hasattr(comfy.supported_models, family):
        assert "Needs ComfyUI 0.33" in note_of(name)
        pytest.skip(f"this ComfyUI is older than {family}")
    return family
