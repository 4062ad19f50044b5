"""A fake GPU. Its tensors are the CPU's, but mixing the two is refused as a real one refuses it."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

_CPU = torch.device("cpu")
_SAME_ANYWHERE = {"shape", "dtype", "requires_grad", "dim", "size", "__len__"}
_MAY_MIX = {"copy_", "new_tensor", "expand_as", "_has_compatible_shallow_copy_type", "__set__"}


def _tensors(tree):
    if isinstance(tree, tuple | list):
        return [tensor for branch in tree for tensor in _tensors(branch)]
    return [tree] if isinstance(tree, torch.Tensor) else []


def _is_there(tensor):
    return getattr(tensor.untyped_storage(), "is_on_gpu", False)


def _mark(tree):
    for tensor in _tensors(tree):
        tensor.untyped_storage().is_on_gpu = True
    return tree


class FakeGpu(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device = torch.device(kind)
        self._attributes = {"device": self.device, "is_cpu": False, f"is_{kind}": True}
        self.on_gpu, self.on_cpu = Counter(), Counter()
        """How often each function has run there."""
        self.bytes_to_cpu = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = function.__name__, dict(options or {})
        if name == "__get__":
            name = function.__self__.__name__
            if name in self._attributes and _is_there(arguments[0]):
                return self._attributes[name]
        if name in _SAME_ANYWHERE:
            return function(*arguments, **options)
        if name in ("to", "cpu"):
            return self._moved(*arguments, *([_CPU] if name == "cpu" else []), **options)
        given = _tensors((*arguments, *options.values()))
        is_there = any(map(_is_there, given))
        if is_there:
            self._check(name, arguments, given)
        if options.get("device") is not None and name != "_parse_to":
            is_there = torch.device(options["device"]) == self.device
            options["device"] = _CPU if is_there else options["device"]
        (self.on_gpu if is_there else self.on_cpu)[name] += 1
        result = function(*arguments, **options)
        return _mark(result) if is_there and name != "copy_" else result

    def _check(self, name, arguments, given):
        assert name not in ("numpy", "__array__"), "a tensor on the GPU is read by NumPy"
        assert name != "double" or self.device.type != "mps", "Apple's GPUs have no float64"
        if name in ("__getitem__", "__setitem__"):
            target, indices = arguments[0], _tensors(arguments[1])
            assert _is_there(target) or not any(map(_is_there, indices)), "an index is on the GPU"
            given = _tensors((target, arguments[2:])) if indices else []
        if name not in _MAY_MIX:
            places = {_is_there(tensor) for tensor in given if tensor.dim() or _is_there(tensor)}
            assert len(places) < 2, f"{name} is given tensors of both the CPU and the GPU"

    def _moved(self, tensor, *arguments, **options):
        if arguments and isinstance(like := arguments[0], torch.Tensor):
            arguments = self.device if _is_there(like) else _CPU, like.dtype
        copy = options.pop("copy", False)
        device, dtype, *_ = torch._C._nn._parse_to(*arguments, **options)
        if tensor.is_meta or (device and device.type == "meta"):  # As while a model is loaded.
            return tensor.to(*arguments, **options)
        goes_there = _is_there(tensor) if device is None else device != _CPU
        moved = tensor.to(dtype or tensor.dtype, copy=copy or goes_there != _is_there(tensor))
        if _is_there(tensor) and not goes_there:
            self.bytes_to_cpu += moved.nbytes
        return _mark(moved) if goes_there else moved


@contextmanager
def fake_gpu(kind):
    """In this block torch takes "cuda" or "mps" for a device that it has."""
    answers = {
        "torch.accelerator.synchronize": None,
        "torch.mps.synchronize": None,
        "torch.cuda.is_bf16_supported": False,
        "torch.cuda.is_current_stream_capturing": False,
        "torch.cuda.max_memory_allocated": 0,
        "torch.backends.mps.is_available": kind == "mps",
        "baton.models.backends.torch_kernels._has_flash_attention": False,
    }
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(patch(name, return_value=answer))
        yield stack.enter_context(FakeGpu(kind))
