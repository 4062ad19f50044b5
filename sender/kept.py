"""Which parts of the source a cache holds, for the screen and the report."""

from itertools import groupby

import torch
from torch import Tensor

from engine.kv.cache import Cache
from engine.text.script import Script
from protocol.control import Held, Kept, Tokens
from protocol.messages import Text

_STRETCHES = 96


def shown(script: Script) -> Tokens | None:
    if not script.source.turns:
        return None
    return Tokens(
        pieces=tuple(token.piece for token in script.tokens),
        speakers="".join((token.speaker or " ")[0] for token in script.tokens),
    )


def held(cache: Cache, read: int) -> Held:
    """What is left of the first so many tokens."""
    assert cache.script is not None
    turn = cache.script.tokens[read - 1].turn
    return Held(turn=turn, shares=_digits(_shares(cache, read).mean(0)))


def survey(cache: Cache, source: Text) -> Kept | None:
    if not (script := cache.script) or any(layer.origins is None for layer in cache.layers):
        return None
    by_token = _shares(cache, len(script))
    by_stretch = torch.nn.functional.adaptive_avg_pool1d(by_token, min(_STRETCHES, len(script)))
    marked = zip((by_token.mean(0) >= 0.5).tolist(), script.tokens, strict=True)
    runs = (
        "".join(token.piece for _, token in run) if kept else " … "
        for kept, run in groupby(marked, lambda pair: pair[0])
    )
    return Kept(
        layers=tuple(map(_digits, by_stretch)),
        text="".join(runs),
        held=held(cache, len(script)) if source.turns and script.source == source else None,
    )


def _shares(cache: Cache, tokens: int) -> Tensor:
    """[layers, tokens]: the share of each layer's heads that hold the token."""
    shares = []
    for layer in cache.layers:
        assert layer.origins is not None
        holders = layer.origins[layer.real].cpu().bincount(minlength=tokens)[:tokens]
        shares.append(holders / len(layer.origins))
    return torch.stack(shares)


def _digits(shares: Tensor) -> str:
    return "".join(map(str, (shares * 9 - 1e-4).ceil().int().tolist()))
