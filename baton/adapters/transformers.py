"""Models and caches of transformers."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import torch
from torch import Tensor
from transformers import DynamicCache, cache_utils
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer, StaticLayer

from baton.adapters.base import (
    STAMP_VALUES,
    Adapter,
    Provenance,
    require_class,
    require_one_sequence,
)
from baton.errors import InputError
from baton.kv.cache import Cache, Layer
from baton.kv.carried import Recurrence, Window
from baton.models.architecture import LayerKind
from baton.models.backends.torch_backend import TorchBackend
from baton.models.backends.torch_carried import recurrence_of, restore_recurrence
from baton.models.backends.torch_models import FarEnoughError
from baton.models.checkpoint import Checkpoint, listed_ids
from baton.models.model import Model


class PrunedLayer(DynamicLayer):  # type: ignore[misc]
    """A layer with fewer rows than tokens. It counts the tokens, as a sliding window's does."""

    def __init__(self, dropped: int) -> None:
        super().__init__()
        self.dropped = dropped

    def get_seq_length(self) -> int:
        """What `generate` skips, and where it starts counting positions."""
        return super().get_seq_length() + self.dropped

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        """The rows' count, and the position that the mask takes the first of them to have."""
        return super().get_seq_length() + query_length, self.dropped

    def reset(self) -> None:
        """Start again as an ordinary layer."""
        super().reset()
        self.dropped, self.baton_provenance = 0, Provenance()


class TransformersAdapter(Adapter):
    """A model from `AutoModelForCausalLM`, with `DynamicCache` as its cache."""

    def __init__(self, loaded: Any, tokenizer: Any) -> None:
        devices = {str(weight.device) for weight in loaded.parameters()}
        if len(devices) > 1 or "meta" in devices:
            raise InputError(
                f"the model's weights are on {' and '.join(sorted(devices))}: expected all of "
                "them on one device, and none offloaded"
            )
        weights = {name: weight.detach for name, weight in loaded.named_parameters()}
        ends = listed_ids(getattr(loaded.generation_config, "eos_token_id", None))
        self._backend = backend = TorchBackend(loaded)
        name = loaded.name_or_path or "the model"
        checkpoint = Checkpoint(name, tokenizer, backend.model.config, ends, lambda: weights)
        super().__init__(loaded, Model(checkpoint, backend))

    def for_fitting(self) -> Model:
        """The model itself."""
        return self.model

    def _stamp_of(self, loaded: Any) -> Hashable:
        weights = list(loaded.parameters())
        changes = tuple(0 if each.is_inference() else each._version for each in weights)
        starts = torch.cat([each.detach().flatten()[:STAMP_VALUES] for each in weights])
        places = tuple(each.data_ptr() for each in weights)
        return changes, places, starts.float().cpu().numpy().tobytes()

    def _layers_of(self, cache: Any) -> list[Any]:
        if not hasattr(cache, "layers"):
            raise InputError(
                f"the cache is a {type(cache).__name__}: expected a transformers `DynamicCache`"
            )
        return list(cache.layers)

    def _rows_of(self, layer: Any, index: int, dropped: int) -> Layer | None:
        classes = DynamicLayer, PrunedLayer, StaticLayer, DynamicSlidingWindowLayer
        require_class(layer, classes, "a plain `DynamicCache` or `StaticCache`")
        if not (rows := int(layer.get_seq_length()) - dropped):
            return None
        if layer.keys.shape[2] < rows:
            raise InputError("the cache has passed its sliding window, and lost its first rows")
        return Layer(*self._own(layer.keys[:, :, :rows], layer.values[:, :, :rows]))

    def _state_of(self, layer: Any, kind: LayerKind) -> tuple[Window | Recurrence, int | None]:
        if kind.kind == "windowed":
            require_class(layer, (DynamicSlidingWindowLayer, DynamicLayer), "a `DynamicCache`")
            return Window(*self._own(layer.keys, layer.values)), layer.get_seq_length()
        require_class(layer, [cache_utils.LinearAttentionLayer], "a `DynamicCache`")
        inputs, state = (each.detach().to(self._backend.device) for each in recurrence_of(layer))
        return Recurrence(inputs.to(self._backend.dtype), state), int(layer.get_seq_length())

    def _new_cache(self, rows: Cache, dropped: int) -> Any:
        cache = DynamicCache(config=self.model.checkpoint.config)
        for at, kind in enumerate(self.model.checkpoint.architecture.layers):
            if kind.kind == "full" and dropped:
                cache.layers[at] = PrunedLayer(dropped)
            held = (rows.layers if kind.kind == "full" else rows.carried)[kind.place]
            _fill(cache.layers[at], held, rows.next_position)
        return cache

    def first_values(self, ids: Sequence[int]) -> Tensor:
        """From a pass that ends where the first layer stores them."""
        backend = self._backend
        cache = _FirstUpdate(config=self.model.checkpoint.config)
        # As a batch of single tokens, which need no mask.
        tokens = torch.tensor(ids, device=backend.device)[:, None]
        with suppress(FarEnoughError):
            backend.model(tokens, **{backend.state_name: cache}, use_cache=True)
        return cache.given.flatten(1)

    def _own(self, *batches: Tensor) -> list[Tensor]:
        require_one_sequence(len(batches[0]))
        return [each.detach()[0].to(self._backend.device, self._backend.dtype) for each in batches]


class _FirstUpdate(DynamicCache):  # type: ignore[misc]
    """Ends a pass at the first layer, and keeps what that would have stored."""

    given: Tensor

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> NoReturn:
        self.update_conv_state(values)

    def update_conv_state(self, inputs: Tensor, *_: Any, **__: Any) -> NoReturn:
        self.given = inputs
        raise FarEnoughError


def _fill(layer: Any, held: Layer | Window | Recurrence, tokens: int) -> None:
    if isinstance(held, Recurrence):
        restore_recurrence(layer, held)
        layer.cumulative_length_linear.fill_(tokens)
        return
    # `update` would copy them once more.
    keys, values = held.keys[None], held.values[None]
    layer.lazy_initialization(keys, values)
    layer.keys, layer.values = keys, values
    if isinstance(layer, DynamicSlidingWindowLayer):
        layer.cumulative_length = tokens
