"""What the templates promise, apart from running: notes, costs and groups that can be muted."""

import math
import re
from functools import cache

import pytest
import torch

from escher.hyperbolic.painting import junctions
from support.hosting import ROOT, node_class, run
from support.models import empty, tiny_inputs, tiny_prompt
from support.pictures import painted_field, photo
from support.templates import MUTED, TEMPLATES, family_of, note_of

SAMPLERS = (
    "KSampler",
    "SamplerCustomAdvanced",
    "EscherKSampler",
    "EscherFieldSampler",
    "EscherFieldRepair",
    "EscherFieldRepaint",
)
OPTIONAL = 7  # a socket's shape
SIDE = 64
each_template = pytest.mark.parametrize("name", TEMPLATES)


def of_type(name, *types):
    return [node for node in TEMPLATES[name]["nodes"] if node["type"] in types]


def settings(node):
    """An Escher node's widgets by name."""
    specs = {
        k: v
        for group in ("required", "optional")
        for k, v in node_class(node["type"]).INPUT_TYPES().get(group, {}).items()
    }
    sockets = {socket["name"] for socket in node["inputs"]}
    values = [value for value in node["widgets_values"] if value != "fixed"]
    return dict(zip((key for key in specs if key not in sockets), values, strict=True))


@each_template
def test_a_template_has_a_thumbnail_a_note_and_model_links(name):
    assert (ROOT / "workflows" / f"{name}.jpg").is_file()
    assert TEMPLATES[name]["nodes"][-1]["type"] == "MarkdownNote"
    for node in TEMPLATES[name]["nodes"]:
        files = [value for value in node["widgets_values"] if str(value).endswith((".safetensors", ".pth"))]
        assert [model["name"] for model in node["properties"].get("models", [])] == files
        assert all(model["url"] in note_of(name) for model in node["properties"].get("models", []))


@each_template
def test_muting_a_group_that_saves_breaks_no_other(name):
    nodes, saving = {node["id"]: node for node in TEMPLATES[name]["nodes"]}, 0
    for group in TEMPLATES[name]["groups"]:
        left, top, width, height = group["bounding"]
        inside = {
            i for i, n in nodes.items() if left <= n["pos"][0] < left + width and top <= n["pos"][1] < top + height
        }
        if any(re.search("Save|Export", nodes[i]["type"]) for i in inside):
            saving += 1
            for _, source, _, target, slot, _ in TEMPLATES[name]["links"]:
                if source in inside and target not in inside:
                    assert nodes[target]["inputs"][slot].get("shape") == OPTIONAL, group["title"]
    assert saving


@each_template
def test_nothing_lies_where_a_samplers_live_preview_grows(name):
    for sampler in of_type(name, *SAMPLERS):
        (x, y), width = sampler["pos"], sampler["size"][0]
        assert not [n["type"] for n in TEMPLATES[name]["nodes"] if n["pos"][1] > y and abs(n["pos"][0] - x) < width]


def test_a_template_opens_only_fields_that_every_install_has():
    loaders = [node for name in TEMPLATES for node in of_type(name, "EscherLoadField")]
    assert {settings(node)["file"].partition("/")[0] for node in loaders} == {"example"}


def test_the_zoom_that_the_note_gives_fills_the_picture_with_the_finite_disc():
    name = "11_hyperbolic_world_flux"
    layout = run("EscherDiscLayout", **settings(*of_type(name, "EscherDiscLayout")) | {"window_size": SIDE})[0]
    zoom = float(re.search(r"`zoom` ([\d.]+)", note_of(name))[1])
    assert run("EscherFieldRender", field=painted_field(layout), zoom=zoom, width=128)[1].min() == 1


def evaluations(workflow, tiny):
    """How many pictures the model is asked for, when the workflow's own Escher nodes run small on a tiny model."""
    nodes, links = {node["id"]: node for node in workflow["nodes"]}, {link[0]: link for link in workflow["links"]}
    counts, model, spot = [], tiny["model"].clone(), torch.zeros(1, SIDE, SIDE)
    spot[:, 30:34, 30:34] = 1

    def counting(apply_model, call):
        counts.append(len(call["input"]))
        return apply_model(call["input"], call["timestep"], **call["c"])

    model.set_model_unet_function_wrapper(counting)
    stock = {"MODEL": model, "VAE": tiny["vae"], "LATENT": empty(SIDE), "IMAGE": photo(size=(SIDE, SIDE))}

    def given(node, link):
        _, source, slot, *_, kind = links[link]
        if nodes[source]["type"].startswith("Escher"):
            return outputs(source)[slot]
        masks = {"MASK": spot if node["type"] == "EscherFieldRepaint" else spot * 0}
        return (stock | masks | {"CONDITIONING": tiny_prompt(source)}).get(kind)

    @cache
    def outputs(node_id):
        node = nodes[node_id]
        inputs = {socket["name"]: given(node, socket["link"]) for socket in node["inputs"] if socket["link"]}
        inputs |= {k: SIDE if k in ("width", "height", "window_size") else v for k, v in settings(node).items()}
        result = run(node["type"], **inputs)
        return result if isinstance(result, tuple) else (result,)

    for node in (node for node in nodes.values() if node["type"] in SAMPLERS and node["mode"] != MUTED):
        if node["type"] == "KSampler":
            counts.append(node["widgets_values"][2])
        elif node["type"] == "SamplerCustomAdvanced":
            counts.append(len(given(node, node["inputs"][3]["link"])) - 1)
        else:
            outputs(node["id"])
    return sum(counts)


@pytest.mark.parametrize("name", [name for name in TEMPLATES if of_type(name, *SAMPLERS)])
def test_a_note_gives_the_true_number_of_model_evaluations(name, monkeypatch):
    """A repair may skip windows that agree already. Its cost is then a range: from where all do, to where none does."""
    stated = re.search(r"\*\*Cost:\*\* ([\d,]+(?: to [\d,]+)?) model evaluations", note_of(name))[1]
    counts = []
    for calm in (math.inf, -1)[: 1 + len(of_type(name, "EscherFieldRepair"))]:
        monkeypatch.setattr(junctions, "CALM", calm)
        counts.append(f"{evaluations(TEMPLATES[name], tiny_inputs(family_of(name))):,}")
    assert stated == " to ".join(dict.fromkeys(counts))
