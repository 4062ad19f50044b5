"""A cache as vectors for each token, with RoPE undone, and moving it to other positions."""

from dataclasses import replace

from baton.errors import TrialError
from baton.kv.cache import Cache, Layer
from baton.kv.carried import Window
from baton.kv.rope import Rope
from baton.lazy import Tensor, torch


def token_rows(cache: Cache, index: int, rope: Rope) -> Tensor:
    """A layer as one vector for each token, [rows, 2 * heads * head_dim], with RoPE undone."""
    layer = cache.layers[index]
    keys = rope.rotate(layer.keys, -positions(cache), index)
    return torch.cat([keys, layer.values.float()]).transpose(0, 1).flatten(1)


def from_token_rows(rows: Tensor, at: Tensor, index: int, rope: Rope) -> Layer:
    """The inverse of `token_rows`, for tokens at the given positions."""
    keys, values = rows.unflatten(1, (-1, rope.head_dim)).transpose(0, 1).chunk(2)
    return Layer(rope.rotate(keys, at, index).to(rows.dtype), values)


def head_vectors(cache: Cache, rope: Rope, rows: slice = slice(None)) -> Tensor:
    """All layers at once, [layers * 2 * heads, rows, head_dim], with RoPE undone."""
    back = -positions(cache)[rows]
    keys = rope.rotate_layers((layer.keys[:, rows] for layer in cache.layers), back)
    halves = [
        half
        for unrotated, layer in zip(keys, cache.layers, strict=True)
        for half in (unrotated.to(layer.values.dtype), layer.values[:, rows])
    ]
    return torch.cat(halves)


def from_head_vectors(vectors: Tensor, at: Tensor, rope: Rope) -> list[Layer]:
    """The inverse of `head_vectors`, for tokens at the given positions."""
    halves = vectors.unflatten(0, (2 * len(rope.rotated_layers), -1)).unbind()
    rotated = rope.rotate_layers(halves[::2], at)
    return [Layer(k.to(v.dtype), v) for k, v in zip(rotated, halves[1::2], strict=True)]


def token_ids(cache: Cache) -> Tensor:
    """Each row's token, or -1 for a row that stands for none."""
    origins = cache.layers[0].origins
    assert cache.tokenized is not None and origins is not None
    return torch.tensor([*cache.tokenized.ids, -1])[
        origins[0].cpu().clamp_max(len(cache.tokenized))
    ]


def positions(cache: Cache) -> Tensor:
    """The position of each row, in a cache that holds the same tokens in every head."""
    layer = cache.layers[0]
    if layer.positions is None:
        return torch.arange(cache.next_position - layer.rows, cache.next_position)
    return layer.positions[0]


def renumber(cache: Cache, start: int, rope: Rope) -> Cache:
    """The same rows at consecutive positions, from `start`."""
    if any(isinstance(layer, Window) for layer in cache.carried):
        raise TrialError("rows cannot be renumbered in a model with sliding-window layers")
    old = positions(cache)
    new = torch.arange(start, start + len(old), device=old.device)
    layers = [
        replace(
            layer,
            keys=rope.rotate(layer.keys, new - old, index).to(layer.keys.dtype),
            positions=new.expand(len(layer.keys), -1),
        )
        for index, layer in enumerate(cache.layers)
    ]
    return replace(cache.with_layers(layers), next_position=start + len(old))


def moved(cache: Cache, by: int, rope: Rope) -> Cache:
    """The same rows, so many positions later."""
    keys = rope.rotate_layers((layer.keys for layer in cache.layers), torch.tensor(by))
    layers = (
        Layer(rotated.to(layer.keys.dtype), layer.values)
        for rotated, layer in zip(keys, cache.layers, strict=True)
    )
    return replace(cache.with_layers(layers), next_position=cache.next_position + by)
