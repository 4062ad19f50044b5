"""Telling whether a server runs a given model, and how it orders a key's channels.

A slot file names no model, and the server takes any file of the right shape. So both the server
and the model read one short text, and their caches are compared. Quantized weights move a cache
about as far as a fine-tune does. But the first layer's values depend on one matrix and one token,
so the error that quantizing leaves in them can be worked out, and any excess is another model's.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from baton.kv.cache import Cache
from baton.lazy import Tensor, functional, torch
from baton.models.chat import Chat
from baton.models.checkpoint import Checkpoint
from baton.models.model import Model
from baton.text.source import Text

_TEXT = (
    "The ferry to Orsa left at 6:45 on Tuesday, carrying 212 passengers, two lorries and a piano. "
    "Why was it late? Nobody had checked the tide table, so Captain Mbeki waited for an hour. "
    "def area(radius): return 3.14 * radius ** 2. Please summarise this briefly, and be polite."
)
_MOST_TOKENS = 96
_LEAST_BITS_OF_Q8 = 8.4
_ARITHMETIC_ERROR = 0.03
"""Relative. torch computes in 16 bits, and llama.cpp rounds a matrix's input to 8."""
# docs/llama-cpp.md has the measurements that these two limits lie between.
_MOST_FIRST_LAYER = 1.2
_MOST_IN_ANY_LAYER = {4: 0.75, 8: 0.15}


class Comparison(NamedTuple):
    """How a server's cache relates to the model's own, for the same tokens."""

    interleaved: bool
    """Whether RoPE pairs adjacent channels there. In transformers it pairs a head's halves."""
    bits: int
    """The precision that the server's weights are taken to have at least."""
    first_layer: float
    """The error in the first layer's values, over what rounding to those bits explains."""
    worst_layer: float
    """The largest relative error in any layer's keys or values."""

    @property
    def objection(self) -> str | None:
        """Why the server's model is taken to be another, if it is."""
        if not self.first_layer <= _MOST_FIRST_LAYER:
            return (
                f"its first layer's values are off by {self.first_layer:.2f} times what "
                f"{self.bits}-bit weights explain, and the limit is {_MOST_FIRST_LAYER}"
            )
        if not self.worst_layer <= (most := _MOST_IN_ANY_LAYER[self.bits]):
            return (
                f"one layer's keys or values are off by {self.worst_layer:.0%}, and the limit "
                f"for {self.bits}-bit weights is {most:.0%}"
            )
        return None


def probe_ids(checkpoint: Checkpoint) -> list[int]:
    """The tokens that both read: a user's turn, in the model's chat template."""
    chat = Chat(checkpoint)
    return (chat.prefix + chat.tokenize(Text(text=_TEXT)).ids)[:_MOST_TOKENS]


def compare(served: Cache, ids: Sequence[int], model: Model, bits_per_weight: float) -> Comparison:
    """Hold a server's cache of these tokens against the model's, in the closer order of keys."""
    (own,) = model.extend((), ids)
    assert isinstance(own, Cache)
    as_stored, reordered = _worst_error(served, own), _worst_error(in_halves(served), own)
    bits = 8 if bits_per_weight >= _LEAST_BITS_OF_Q8 else 4
    values = own.layers[0].values
    explained = _rounding_error(model.checkpoint, ids, bits).hypot(
        _ARITHMETIC_ERROR * _norms(values)
    )
    first_layer = (_errors(served.layers[0].values, values) / explained).median()
    return Comparison(reordered < as_stored, bits, float(first_layer), min(as_stored, reordered))


def in_halves(cache: Cache) -> Cache:
    """Interleaved keys in transformers' order: adjacent channels go head_dim / 2 apart."""
    return cache.with_layers(
        replace(layer, keys=torch.cat([layer.keys[..., 0::2], layer.keys[..., 1::2]], -1))
        for layer in cache.layers
    )


def _worst_error(served: Cache, own: Cache) -> float:
    errors = [
        (_errors(theirs, ours) / _norms(ours)).median()
        for their, our in zip(served.layers, own.layers, strict=True)
        for theirs, ours in ((their.keys, our.keys), (their.values, our.values))
    ]
    return float(torch.stack(errors).max())


def _errors(served: Tensor, own: Tensor) -> Tensor:
    return _norms(served.float() - own.float().cpu())


def _norms(table: Tensor) -> Tensor:
    """One for each token."""
    return table.float().cpu().norm(dim=(0, 2))


def _rounding_error(checkpoint: Checkpoint, ids: Sequence[int], bits: int) -> Tensor:
    """How far each token's first-layer values move when the weights behind them are rounded."""
    embeddings = checkpoint.weight("model.embed_tokens.weight")[list(ids)].float().cpu()
    gain = checkpoint.weight("model.layers.0.input_layernorm.weight").float().cpu()
    projection = checkpoint.weight("model.layers.0.self_attn.v_proj.weight").float().cpu()

    def values(embeddings: Tensor, projection: Tensor) -> Tensor:
        normed = functional.rms_norm(embeddings, gain.shape, gain, checkpoint.config.rms_norm_eps)
        return normed @ projection.T

    # llama.cpp keeps at least 6 bits of embeddings that also serve as the output layer.
    embedding_bits = max(bits, 6) if checkpoint.config.tie_word_embeddings else bits
    moved = values(_rounded(embeddings, embedding_bits), _rounded(projection, bits))
    return (moved - values(embeddings, projection)).norm(dim=1)


def _rounded(weights: Tensor, bits: int) -> Tensor:
    """To the nearest of evenly spaced levels in blocks of 32, much as Q4_0 and Q8_0 do."""
    blocks = weights.reshape(-1, 32)
    step = blocks.abs().amax(1, keepdim=True).clamp_min(1e-12) / 2 ** (bits - 1)
    return ((blocks / step).round() * step).reshape(weights.shape)
