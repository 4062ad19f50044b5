"""Models from mlx-lm, on MLX.

mlx-lm gives RoPE one offset for each sequence of a batch, so a pass goes in as a batch of
one-token sequences. Only attention needs to know better.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import mlx.core as mx
import torch
from mlx_lm.models.cache import make_prompt_cache
from torch import Tensor

from baton.kv.affine import Packed
from baton.kv.cache import Layer, NativeCache, PackedLayer, Part, carried_by
from baton.kv.carried import Carried
from baton.models.architecture import rope_parameters
from baton.models.backends import mlx_models
from baton.models.backends.base import Backend, Group, Pass, Stretch
from baton.models.backends.mlx_arrays import Array, to_mlx, to_torch
from baton.models.backends.mlx_attention import LayerView, Quantized, Rows
from baton.models.backends.mlx_carried import from_arrays, layers_of, to_arrays
from baton.models.checkpoint import Checkpoint
from baton.models.spec import ModelSpec


class MlxBackend(Backend):
    """Runs a loaded mlx-lm model, quantized or not, in its own dtype on MLX's default device.

    The model is never altered: every pass runs on a copy that shares its weights.
    """

    name = "mlx"
    attends_packed = True

    def __init__(self, model: Any) -> None:
        self.model = self._short_model = mlx_models.copy_sharing_weights(model)
        """The second reads sequences of up to `short_rope_tokens`, and so all of most models'."""
        self.model.eval()
        self.layers = layers_of(model)
        self.device = "gpu" if mx.default_device() == mx.gpu else "cpu"
        self.float = self.model(mx.array([[0]])).dtype
        self.dtype = to_torch(mx.zeros(1, self.float)).dtype
        self._imported: WeakKeyDictionary[Part, list[Rows]] = WeakKeyDictionary()

    @classmethod
    def load(cls, checkpoint: Checkpoint, spec: ModelSpec) -> Self:
        """Load a checkpoint, and make the device MLX's default."""
        backend = cls(mlx_models.load_model(checkpoint, spec))
        backend._follow(checkpoint)
        return backend

    @property
    def codec_device(self) -> str:
        """Apple's GPU by torch's name, if the model runs on it. Caches stay on the CPU."""
        return "mps" if self.device == "gpu" and torch.backends.mps.is_available() else "cpu"

    def run(self, forward: Pass) -> Tensor:
        """Run a pass on Baton's attention."""
        model = self._attending
        picker, embedder = model.model.norm, model.model.embed_tokens
        shared = [list(map(self._import, each.group.past)) for each in forward.stretches]
        masks = [
            mx.where(_visible(stretch), 0, -mx.inf).astype(self.float)
            for stretch in forward.stretches
        ]
        offsets = mx.array(forward.positions)
        views = [LayerView(forward, shared, masks, layer, offsets) for layer in self.layers]
        groups = [stretch.group for stretch in forward.stretches]
        for group in groups:
            if not group.carried:
                states = (to_arrays(state, self.float) for state in carried_by(group.past))
                group.carried.update(enumerate(states))
        picker.rows = mx.array(forward.wanted or [0])
        given = forward.embeddings
        embedder.given = None if given is None else to_mlx(given).astype(self.float)[:, None]
        logits = model(mx.array(forward.ids)[:, None], cache=views)[:, 0]
        state = [[*group.rows.values(), *group.carried.values()] for group in groups]
        if not forward.wanted:  # MLX is lazy, so it stops at the last layer's keys and values.
            mx.eval(state)
            return torch.empty(0)
        mx.eval(logits, state)
        if forward.trace:
            forward.trace.hidden = to_torch(picker.normed[-1, 0])
        return to_torch(logits)

    def embedding_tables(self) -> tuple[Tensor, Tensor]:
        """The input and the output embeddings, as dense torch tensors."""
        # Either layer may be quantized, and then only shows its weights by being run.
        model = mlx_models.language_model(self.model)
        table = model.model.embed_tokens
        inputs = table(mx.arange(len(table.weight)))
        output_layer = getattr(model, "lm_head", table.as_linear)
        units = mx.eye(inputs.shape[1], dtype=self.float)
        return to_torch(inputs), to_torch(output_layer(units) - output_layer(0 * units[:1])).T

    def export(self, group: Group) -> list[Layer]:
        """The group's own rows, copied into torch."""
        return [Layer(to_torch(keys), to_torch(values)) for keys, values in group.rows.values()]

    def export_carried(self, group: Group) -> Carried:
        """The state of the group's other layers, copied into torch."""
        others = (layer for layer in self.layers if layer.kind != "full")
        return tuple(from_arrays(group.carried[layer.place], layer) for layer in others)

    def run_native(
        self, ids: Sequence[int], start: int, state: Any, keep: int
    ) -> tuple[Tensor, Any]:
        """Run one sequence on mlx-lm's attention and cache."""
        model = self.model if start + len(ids) > self.short_rope_tokens else self._short_model
        state = state or make_prompt_cache(model)
        tokens, unwanted = mx.array([list(ids)]), len(ids) - keep
        if unwanted:
            # MLX is lazy: asked only for the cache, it never computes these tokens' logits.
            model(tokens[:, :unwanted], cache=state)
            mx.eval([layer.state for layer in state])
        if not keep:
            return torch.empty(0), state
        return to_torch(model(tokens[:, unwanted:], cache=state)[0]), state

    def peak_memory_bytes(self) -> int:
        """The most that MLX has held on the GPU, and 0 on the CPU."""
        return int(mx.get_peak_memory()) if self.device == "gpu" else 0

    def _follow(self, checkpoint: Checkpoint) -> None:
        """Run as the configuration says where mlx-lm does not, and so as transformers does."""
        if ropes := mlx_models.long_ropes(self.model):
            self.short_rope_tokens = ropes[0].original_max_position_embeddings
            self._short_model = mlx_models.with_short_factors(self.model)
        if checkpoint.cache_obstacle:
            return
        if rope_parameters(checkpoint.config).get("truncate") is False:
            self._short_model = mlx_models.with_unrounded_yarn(self.model, checkpoint)
        if checkpoint.config.model_type == "gemma2":  # mlx-lm leaves its windows out.
            self.layers = checkpoint.architecture.layers

    def synchronize(self) -> None:
        """Wait for MLX's queue, and for torch's if a codec may have left work there."""
        mx.synchronize()
        if self.codec_device == "mps":
            torch.mps.synchronize()

    @cached_property
    def _attending(self) -> Any:
        return mlx_models.with_batons_attention(mlx_models.language_model(self._short_model))

    def _import(self, part: Part) -> list[Rows]:
        """A part in MLX's arrays. It is copied once, however many sequences follow it."""

        def convert(tensor: Tensor | Packed) -> Array:
            if isinstance(tensor, Tensor):
                return to_mlx(tensor).astype(self.float)
            words = to_mlx(tensor.words).view(mx.uint32)
            arrays = words, convert(tensor.scales), convert(tensor.biases)
            return Quantized(arrays, tensor.group, tensor.bits)

        def rows(layer: Layer | PackedLayer) -> Rows:
            bias = layer.bias if isinstance(layer, Layer) else None
            bias_array = None if bias is None else convert(bias)[:, None]
            return Rows(convert(layer.keys), convert(layer.values), bias_array)

        assert not isinstance(part, NativeCache)
        if part not in self._imported:
            self._imported[part] = [rows(layer) for layer in part.layers]
        return self._imported[part]


def _visible(stretch: Stretch) -> Array:
    """A causal mask is made by MLX, which never computes it if no kernel asks for it."""
    if not stretch.causal:
        return to_mlx(stretch.visible())
    rows = mx.arange(len(stretch.owners))
    return rows[-stretch.length :, None] >= rows
