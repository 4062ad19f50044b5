"""Models and caches of mlx-lm."""

from collections.abc import Hashable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import mlx.core as mx
import torch
import transformers
from mlx.utils import tree_flatten
from mlx_lm.models.cache import (
    ArraysCache,
    KVCache,
    QuantizedKVCache,
    RotatingKVCache,
    make_prompt_cache,
)
from torch import Tensor

from baton.adapters.base import STAMP_VALUES, Adapter, require_class, require_one_sequence
from baton.adapters.mlx_twin import transformers_twin
from baton.errors import InputError
from baton.kv.cache import Cache, Layer
from baton.kv.carried import Recurrence, Window
from baton.models.architecture import LayerKind, match_mlx_lm
from baton.models.backends import mlx_models
from baton.models.backends.mlx_arrays import Array, to_mlx, to_torch
from baton.models.backends.mlx_backend import MlxBackend
from baton.models.backends.mlx_carried import from_arrays, to_arrays
from baton.models.backends.torch_backend import TorchBackend
from baton.models.checkpoint import Checkpoint
from baton.models.model import Model


class MlxAdapter(Adapter):
    """A model from `mlx_lm.load`, with the list that `make_prompt_cache` makes as its cache.

    `KVCache` takes the next position from its count of rows. So after a selection the keys are
    rotated back by the number of dropped tokens, which keeps every distance as it was.
    """

    def __init__(self, loaded: Any, tokenizer: Any) -> None:
        self._backend = backend = MlxBackend(loaded)
        arrays = tree_flatten(loaded.parameters())
        weights = {name: partial(to_torch, array, copy=False) for name, array in arrays}
        name = tokenizer.name_or_path or "the model"
        checkpoint = Checkpoint(name, tokenizer, _config(loaded), (), lambda: weights)
        super().__init__(loaded, Model(checkpoint, backend))

    def for_fitting(self) -> Model:
        """A transformers model with the same weights, dequantized. It takes memory of its own."""
        checkpoint = self.model.checkpoint
        twin = transformers_twin(mlx_models.language_model(self._backend.model), checkpoint)
        return Model(checkpoint, TorchBackend(twin))

    def _stamp_of(self, loaded: Any) -> Hashable:
        arrays = [array for _, array in tree_flatten(loaded.parameters())]
        starts = mx.concatenate([each.flatten()[:STAMP_VALUES] for each in arrays])
        return tuple(map(id, arrays)), to_torch(starts.astype(mx.float32)).numpy().tobytes()

    def _layers_of(self, cache: Any) -> list[Any]:
        if not isinstance(cache, list):
            raise InputError(
                f"the cache is a {type(cache).__name__}: expected one from `make_prompt_cache`"
            )
        return cache

    def _rows_of(self, layer: Any, index: int, dropped: int) -> Layer | None:
        require_class(layer, (KVCache, QuantizedKVCache), "`KVCache` or `QuantizedKVCache`")
        if not layer.offset:
            return None
        arrays = layer.keys, layer.values
        if isinstance(layer, QuantizedKVCache):
            arrays = tuple(mx.dequantize(*each, layer.group_size, layer.bits) for each in arrays)
        require_one_sequence(len(arrays[0]))
        keys, values = (
            to_torch(each, copy=False)[0, :, : layer.offset].to(self._backend.dtype)
            for each in arrays
        )
        return Layer(self._moved(keys, dropped, index), values)

    def _state_of(self, layer: Any, kind: LayerKind) -> tuple[Window | Recurrence, int | None]:
        if kind.kind == "recurrent":
            require_class(layer, [ArraysCache], "an `ArraysCache` for a recurrent layer")
            return from_arrays((layer[0], layer[1]), kind), None
        require_class(layer, [RotatingKVCache], "a `RotatingKVCache` for a windowed layer")
        keys, values = (layer._temporal_order(each)[0] for each in (layer.keys, layer.values))
        return from_arrays((keys, values), kind), layer.offset

    def _new_cache(self, rows: Cache, dropped: int) -> Any:
        cache = []
        for kind in self.model.checkpoint.architecture.layers:
            if kind.kind == "full":
                layer = rows.layers[kind.place]
                keys = self._moved(layer.keys, -dropped, kind.place)
                cache.append(KVCache())
                mx.eval(cache[-1].update_and_fetch(to_mlx(keys[None]), to_mlx(layer.values[None])))
            else:
                arrays = to_arrays(rows.carried[kind.place], self._backend.float)
                cache.append(_carrying(arrays, kind, rows.next_position))
        return cache

    def first_values(self, ids: Sequence[int]) -> Tensor:
        """MLX is lazy, so nothing is computed but what is taken from the first layer's cache."""
        cache = make_prompt_cache(self._backend.model)
        self._backend.model(mx.array([ids]), cache=cache)
        if isinstance(first := cache[0], ArraysCache):
            return to_torch(first[0][0, -len(ids) :])
        return to_torch(first.values[0, :, : len(ids)]).transpose(0, 1).flatten(1)

    def _moved(self, keys: Tensor, by: int, layer: int) -> Tensor:
        if not by:
            return keys
        return self.model.checkpoint.rope.rotate(keys, torch.tensor(by), layer).to(keys.dtype)


def _carrying(arrays: tuple[Array, Array], kind: LayerKind, tokens: int) -> Any:
    """mlx-lm's cache of a windowed or recurrent layer that has read so many tokens."""
    if kind.kind == "recurrent":
        recurrent = ArraysCache(size=2)
        recurrent[0], recurrent[1] = arrays
        return recurrent
    # A full ring also has the row that the next token will overwrite.
    stale = [(0, 0), (int(tokens >= kind.window), 0), (0, 0)]
    ring = RotatingKVCache(max_size=kind.window)
    mx.eval(ring.update_and_fetch(*(mx.pad(each, stale)[None] for each in arrays)))
    ring.offset = tokens
    return ring


def _config(loaded: Any) -> Any:
    """The transformers configuration of what mlx-lm really runs."""
    settings = asdict(mlx_models.language_model(loaded).args)
    # Only for the window does None mean something other than the default.
    given = {n: v for n, v in settings.items() if v is not None or n == "sliding_window"}
    kind = given.pop("model_type") or loaded.model_type
    if f"{kind}_text" in transformers.CONFIG_MAPPING:
        kind += "_text"
    try:
        config = transformers.AutoConfig.for_model(kind, **given | {"pad_token_id": None})
    except ValueError as error:
        raise InputError(f"transformers does not know the architecture {kind}") from error
    match_mlx_lm(config)
    return config
