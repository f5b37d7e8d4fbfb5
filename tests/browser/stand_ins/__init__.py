"""A node pack of tiny models that take the place of a template's loaders."""

import os
import sys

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


NODE_CLASS_MAPPINGS = {"StandIn": StandIn}
