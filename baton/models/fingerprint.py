"""Digests that tell whether two models are the same, whichever library and dtype hold them."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from baton.lazy import Tensor, torch
from baton.models.stored_weights import Digests, remembered

Weights = Mapping[str, Callable[[], Tensor]]
"""What fetches each tensor, by its name, so that few are in memory at once."""

_VALUES_AT_ONCE = 2**20
_ROWS_PER_SAMPLE = 16
_THREADS, _TENSORS_AT_ONCE = 4, 32


class Fingerprints(NamedTuple):
    """Two digests of a model's configuration, vocabulary and weights."""

    exact: str
    """Of every weight, rounded to bfloat16."""
    float16: str
    """Of every 16th row, rounded through float16. That dtype loses the smallest weights' last
    bits, so only this one can be compared between a model loaded in it and one that is not."""


def fingerprints(description: Any, weights: Weights, pools: Sequence[Weights] = ()) -> Fingerprints:
    """The fingerprints of a model, whose settings and vocabulary are described in JSON values.

    Each of the `pools` counts by the sum of its values' bits, which is the same however a library
    names, stacks or transposes them.
    """
    # One library's 10000 is another's 10000.0.
    described = json.loads(json.dumps(description), parse_int=float)
    names = sorted(weights)
    named = [weights[name] for name in names]
    every = [*named, *(fetch for pool in pools for fetch in pool.values())]
    by_tensor = remembered(every, partial(_all_digests, named, pools))
    wholes = (
        json.dumps([described, names, each], sort_keys=True)
        for each in zip(*by_tensor, strict=True)
    )
    return Fingerprints(*(hashlib.sha256(whole.encode()).hexdigest()[:16] for whole in wholes))


def _all_digests(named: list[Callable[[], Tensor]], pools: Sequence[Weights]) -> Digests:
    found: Digests = []
    with ThreadPoolExecutor(_THREADS) as threads:
        for at in range(0, len(named), _TENSORS_AT_ONCE):
            # They are fetched on this thread, since MLX's arrays belong to it.
            tensors = [fetch() for fetch in named[at : at + _TENSORS_AT_ONCE]]
            found += threads.map(_digests, tensors)
        for pool in pools:
            sums = threads.map(_bit_sums, [fetch() for fetch in pool.values()])
            exact, float16 = map(sum, zip(*sums, strict=True))
            found.append((str(exact), str(float16)))
    return found


def _digests(tensor: Tensor) -> tuple[str, str]:
    sample = tensor[::_ROWS_PER_SAMPLE] if tensor.dim() > 1 else tensor
    if not tensor.is_floating_point():
        return _digest(tensor, tensor.dtype), _digest(sample, tensor.dtype)
    return _digest(tensor, torch.bfloat16), _digest(sample.half(), torch.bfloat16)


def _bit_sums(tensor: Tensor) -> tuple[int, int]:
    exact = float16 = 0
    for values in tensor.detach().flatten().split(_VALUES_AT_ONCE):
        if values.is_floating_point():
            exact += int(values.bfloat16().view(torch.int16).sum())
            float16 += int(values.half().bfloat16().view(torch.int16).sum())
        else:
            total = int(values.view(torch.uint8).sum())
            exact, float16 = exact + total, float16 + total
    return exact, float16


def _digest(tensor: Tensor, dtype: Any) -> str:
    digest = hashlib.sha256()
    for values in tensor.detach().flatten().split(_VALUES_AT_ONCE):
        digest.update(values.to("cpu", dtype).view(torch.uint8).numpy().data)
    return digest.hexdigest()
