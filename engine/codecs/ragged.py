"""Caches whose heads differ in length, or whose rows have a bias. Padding is never sent."""

from collections.abc import Iterator
from typing import Any

import torch

from engine.codecs.base import Codec, Cursor, Piece, Site, wire_dtype
from engine.kv.cache import Cache, Layer
from protocol.errors import ProtocolError, TrialError
from protocol.messages import CacheHeader


def header_fields(cache: Cache) -> dict[str, Any]:
    if all(layer.bias is None for layer in cache.layers):
        return {}
    return {
        "head_rows": [layer.real.sum(1).tolist() for layer in cache.layers],
        "biased": any(_biases(layer).any() for layer in cache.layers),
    }


def encode(codec: Codec, cache: Cache, header: CacheHeader, site: Site) -> Iterator[Piece]:
    """Each layer goes through the codec as one long head."""
    if not codec.row_by_row:
        raise TrialError(f"the {codec.name} codec cannot carry biases or heads of unequal length")
    for layer in cache.layers:
        joined = Layer(layer.keys[layer.real][None], layer.values[layer.real][None])
        (piece,) = codec.encode(cache.with_layers([joined]), header, site)
        yield [*[_biases(layer).to(wire_dtype(header))] * header.biased, *piece]


def decode(
    codec: Codec, index: int, piece: Cursor, header: CacheHeader, site: Site, layers: list[Any]
) -> None:
    counts, rows = header.head_rows[index : index + 1], header.rows[index]
    if not codec.row_by_row or [(len(c), max(*c, 1, 1)) for c in counts] != [(header.heads, rows)]:
        raise ProtocolError("the rows of the cache's heads do not fit its shape or its codec")
    total, joined = sum(counts[0]), list[Any]()
    biases = piece.take(wire_dtype(header), total) if header.biased else torch.zeros(total)
    as_one_head = header.model_copy(update={"heads": 1, "rows": (total,)})
    codec.decode(0, piece, as_one_head, site.dense, joined)
    real = (torch.arange(rows) < torch.tensor(counts[0])[:, None]).to(site.device)
    keys, values = joined[0].keys.new_zeros(2, *real.shape, header.head_dim)
    bias = keys.new_full(real.shape, -torch.inf)
    keys[real], values[real], bias[real] = joined[0].keys[0], joined[0].values[0], biases.to(bias)
    layers.append(Layer(keys, values, bias))


def _biases(layer: Layer) -> torch.Tensor:
    return (layer.keys.new_zeros(layer.real.shape) if layer.bias is None else layer.bias)[
        layer.real
    ]
