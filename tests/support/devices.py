"""A pretend GPU, so that a machine without one still notices tensors on the wrong device.

Tensors sent to "cpu:0" are marked, and the mark spreads to whatever is computed from them.
As on CUDA, marked and unmarked tensors may meet only as scalars, indices or copies.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cpu:0")


def on_gpu(tensor):
    return tensor.__dict__.get("on_gpu", False)


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls = set()  # (name, whether on the GPU) of every function that gave a tensor

    def __torch_function__(self, function, types, arguments=(), settings=None):
        settings, name = settings or {}, getattr(function, "__name__", "")
        if function == torch.Tensor.device.__get__ and on_gpu(arguments[0]):
            return GPU
        inputs = [v for v in tree_leaves((arguments, settings)) if isinstance(v, torch.Tensor)]
        there = self.destination(name, arguments, settings, inputs)
        result = function(*arguments, **settings)
        if name in ("to", "cpu") and result is arguments[0] and there != on_gpu(result):
            result = result.clone()
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor):
                self.calls.add((name, there))
                if not any(tensor is given for given in inputs):
                    tensor.on_gpu = there
        return result

    def destination(self, name, arguments, settings, inputs):
        named = [
            v for v in (settings.get("device"), *arguments[: 2 * (name == "to")]) if isinstance(v, torch.device | str)
        ]
        if named:
            return torch.device(named[0]) == GPU
        if name in ("to", "type_as"):
            return on_gpu(inputs[-1])
        if name in ("copy_", "view_as", "expand_as", "cpu"):
            return name != "cpu" and on_gpu(inputs[0])
        assert name != "numpy" or not on_gpu(inputs[0]), "numpy() of a tensor on the GPU"
        if name in ("__getitem__", "__setitem__"):
            indices = [v for v in tree_leaves(arguments[1]) if isinstance(v, torch.Tensor)]
            assert on_gpu(inputs[0]) or not any(map(on_gpu, indices)), "an index on the GPU into a tensor that is not"
            if name == "__getitem__" or not indices:
                return on_gpu(inputs[0])
            inputs = [inputs[0], *inputs[1 + len(indices) :]]
        # The host moves weights by swapping their data, which leaves no mark.
        places = {on_gpu(v) for v in inputs if not isinstance(v, torch.nn.Parameter) and (v.ndim or on_gpu(v))}
        assert len(places) < 2, f"{name} mixes devices"
        return any(places)
