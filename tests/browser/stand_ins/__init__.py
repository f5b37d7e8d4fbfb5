"""Another pack's nodes: tiny models that take the place of a template's loaders, a number, and a slow step."""

import os
import sys
import time
from pathlib import Path

import folder_paths
import torch

sys.path.append(os.environ["ESCHER_TESTS"])
from support.hosting import ROOT, load_package

load_package("escher_toy", ROOT / "tests" / "toy")
from support.models import tiny_inputs, tiny_prompt  # noqa: E402


class Text:
    def tokenize(self, text):
        return len(text)

    def encode_from_tokens_scheduled(self, tokens):
        return tiny_prompt(tokens)


class StandIn:
    RETURN_TYPES = ("MODEL", "CLIP", "VAE")
    FUNCTION = "load"
    CATEGORY = "Escher/toy"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"family": ("STRING",)}}

    def load(self, family):
        with torch.inference_mode(False):
            inputs = tiny_inputs(family)
        return inputs["model"], Text(), inputs["vae"]


class Half:
    RETURN_TYPES = ("FLOAT", "INT")
    FUNCTION = "halve"
    CATEGORY = "Escher/toy"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"number": ("FLOAT", {"step": 0.001})}}

    def halve(self, number):
        return number / 2, int(number / 2)


class Gate:
    """Holds a run for as long as the input folder has a file named `closed`."""

    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "wait"
    CATEGORY = "Escher/toy"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def wait(self, image):
        while Path(folder_paths.get_input_directory(), "closed").exists():
            time.sleep(0.02)
        return (image,)


NODE_CLASS_MAPPINGS = {"StandIn": StandIn, "Half": Half, "Gate": Gate}
