"""Real ComfyUI and this pack in one process, with nodes called the way the executor calls them."""

import importlib.util
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HOST = Path(os.environ.get("COMFYUI_PATH") or ROOT / ".host")


def load_package(alias, folder):
    spec = importlib.util.spec_from_file_location(alias, folder / "__init__.py")
    sys.modules[alias] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[alias])


def start(base):
    """Import the host with its folders under `base`, then the pack as `escher` and the toy as `escher_toy`."""
    sys.dont_write_bytecode = True  # the host may be a user's own
    # Our nodes/ would hide the host's nodes.py.
    sys.path[:] = [str(HOST), *(entry for entry in sys.path if Path(entry or ".").resolve() != ROOT)]
    import torch
    from comfy.cli_args import args

    args.cpu, args.base_directory = not torch.cuda.is_available(), str(base)
    for folder in ("input", "output", "temp"):
        (Path(base) / folder).mkdir(exist_ok=True)
    load_package("escher", ROOT)
    load_package("escher_toy", ROOT / "tests" / "toy")


def node_class(node_id):
    return next(node for node in sys.modules["escher.nodes"].NODES if node.__name__ == node_id)


def defaults(node_id):
    required = node_class(node_id).INPUT_TYPES()["required"]
    options = {name: spec[1] for name, spec in required.items()}
    return {
        name: o.get("default", o.get("options", [None])[0])
        for name, o in options.items()
        if "default" in o or o.get("options")
    }


def run(node_id, **inputs):
    """A node's outputs, with its defaults for the widgets left out. A single output is unwrapped."""
    import torch

    node = node_class(node_id).PREPARE_CLASS_CLONE(None)
    with torch.inference_mode():
        result = node.execute(**defaults(node_id) | inputs)
    return result.args[0] if len(result.args) == 1 else result.args or result.ui
