"""Which parts of the source a cache holds, for the screen and the report."""

from itertools import groupby

import torch

from engine.checkpoint import Checkpoint
from engine.kv.cache import Cache
from protocol.control import Kept

_STRETCHES = 96


def survey(cache: Cache, text: str, checkpoint: Checkpoint) -> Kept | None:
    spans = checkpoint.token_spans(text)
    shares = []
    for layer in cache.layers:
        if layer.origins is None:
            return None
        holders = layer.origins.flatten().cpu().bincount(minlength=len(spans))
        shares.append(holders / len(layer.origins))
    by_token = torch.stack(shares)
    by_stretch = torch.nn.functional.adaptive_avg_pool1d(by_token, min(_STRETCHES, len(spans)))
    digits = (by_stretch * 9 - 1e-4).ceil().int().tolist()
    runs, start = [], 0
    for kept, tokens in groupby((by_token.mean(0) >= 0.5).tolist()):
        end = start + len(list(tokens))
        runs.append(text[spans[start][0] : spans[end - 1][1]] if kept else " … ")
        start = end
    return Kept(layers=tuple("".join(map(str, row)) for row in digits), text="".join(runs))
