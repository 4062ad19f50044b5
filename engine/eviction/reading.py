"""Reading a script block by block, with a watcher that sees each block and scores the rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from engine.kv.attention import attention_weights, keys_of
from engine.kv.cache import Cache, Context
from engine.model import Model
from engine.text.script import Script
from protocol.control import Fact

BLOCK_TOKENS = 32
# Where nothing is evicted in between, a block only bounds the attention weights held at once.
UNEVICTED_BLOCK_TOKENS = 256


@dataclass(frozen=True)
class Block:
    """Tokens just read."""

    script: Script
    span: slice
    opening: Context
    cache: Cache
    """The rows held, followed by the block's own."""
    queries: list[Tensor]
    logits: Tensor
    """Those that each of the block's tokens was predicted by, if they were asked for."""

    def attention(self, layer: int) -> Tensor:
        """[kv_heads, group, tokens, rows]: the weights that the block put on the cache's rows."""
        keys = keys_of((*self.opening, self.cache), layer)
        return attention_weights(self.queries[layer], keys)[..., -self.cache.layers[layer].rows :]

    @cached_property
    def surprisal(self) -> Tensor:
        """For each token, in nats. The script's first was not predicted, and has none."""
        ids = [token.id for token in self.script.tokens[self.span]]
        predicted = torch.tensor(ids[len(ids) - len(self.logits) :], device=self.logits.device)
        nats = torch.nn.functional.cross_entropy(self.logits.float(), predicted, reduction="none")
        return torch.nn.functional.pad(nats, (len(ids) - len(nats), 0))


class Watcher(ABC):
    """What a selection rule remembers as a text is read. It rebinds state and never changes it,
    so that a shallow copy can go on alone."""

    needs_logits = False

    def watch(self, block: Block) -> None:  # noqa: B027 (some rules need only the cache)
        """Take note of a block."""

    @abstractmethod
    def scores(self, cache: Cache) -> list[Tensor]:
        """For each layer, [kv_heads, rows]: the highest are kept."""

    def facts(self) -> dict[str, Fact]:
        """For the transcript, once all is read."""
        return {}


def read_in_blocks(
    model: Model,
    opening: Context,
    script: Script,
    evict: Callable[[Block], Cache],
    *,
    held: Cache | None = None,
    start: int = 0,
    block_tokens: int = BLOCK_TOKENS,
    with_logits: bool = False,
) -> Iterator[tuple[Block, Cache]]:
    """Each block from `start` on, with what `evict` left of the cache for the next to see."""
    ids, carried = script.ids, list[Tensor]()
    for first in range(start, len(ids), block_tokens):
        span = slice(first, min(first + block_tokens, len(ids)))
        seen = model.observe((*opening, held) if held else opening, ids[span], every=with_logits)
        rows = replace(seen.rows.numbered(first), fingerprint=model.checkpoint.fingerprint)
        cache = replace(held.followed_by(rows) if held else rows, script=script)
        logits, carried = torch.cat([*carried, seen.logits[:-1]]), [seen.logits[-1:]]
        block = Block(script, span, opening, cache, seen.queries, logits)
        held = evict(block)
        yield block, held


def by_token(cache: Cache, values: list[Tensor], tokens: int) -> Tensor:
    """[layers, kv_heads, tokens]: each row's value at its token's place, and 0 elsewhere."""
    table = values[0].new_zeros(len(values), len(values[0]), tokens)
    for shelf, layer, value in zip(table, cache.layers, values, strict=True):
        assert layer.origins is not None
        shelf.scatter_add_(1, layer.origins, value)
    return table


def by_row(cache: Cache, table: Tensor) -> list[Tensor]:
    """The inverse of `by_token`. The table may be one row for all layers and heads."""
    shelves = table.expand(len(cache.layers), len(cache.layers[0].keys), -1)
    rows = []
    for shelf, layer in zip(shelves, cache.layers, strict=True):
        assert layer.origins is not None
        rows.append(shelf.to(layer.origins.device).gather(1, layer.origins))
    return rows


def grown(table: Tensor | None, like: Tensor) -> Tensor:
    """A table by token, with zeros for the tokens that it has not met."""
    if table is None:
        return torch.zeros_like(like)
    return torch.nn.functional.pad(table, (0, like.shape[-1] - table.shape[-1]))
