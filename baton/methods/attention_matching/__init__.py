"""`attention_matching`: fewer rows that give the same attention output.

The fast variant of Attention Matching (Zweiger et al., 2026, https://arxiv.org/abs/2602.16284).
"""

import math
import weakref
from typing import Literal

from baton.kv.cache import Cache
from baton.lazy import Tensor, torch
from baton.methods.attention_matching.blocks import References
from baton.methods.attention_matching.fit import matched
from baton.selection.allocation import quotas_by_rank
from baton.selection.replay import peak_attention, replays
from baton.steps.context import StepContext
from baton.steps.step import Budgeted, Form, Trait

_MOST_QUERIES = 50_000
# Every head gets this share of the mean, since even one that replay ignores has mass to make up.
_LEAST_SHARE = 1 / 6


class AttentionMatching(Budgeted):
    """Shrink the KV cache to a few keys, and refit their values and biases to stand in for all.

    Departures: heads' budgets follow this text's replay, not a table measured once for the model;
    both regressions have a slight ridge towards the plain rows; and in a long text they are solved
    for a block of rows at a time.
    """

    name = "attention_matching"
    takes = gives = Form.CACHE
    fidelity = "adapted"
    needs = (Trait.UNREAD,)
    spoils = (Trait.SAME_TOKENS, Trait.EVEN_HEADS)

    heads: Literal["replay", "uniform"] = "replay"
    """How heads share the budget: by their attention as the text is repeated, or equally."""

    def apply(self, cache: Cache, context: StepContext) -> Cache:
        """The compacted cache. One replay serves every budget."""
        key = self.name, weakref.ref(cache)
        references, peaks = context.shared(key, lambda: self._replay(cache, context))
        keep = least = min(context.allowance(self.budget), peaks.shape[-1])
        if self.heads == "replay" and keep < peaks.shape[-1]:
            least = int(keep * _LEAST_SHARE)
        quotas = quotas_by_rank(peaks, keep, least)
        softmaxes = map(cache.softmax, range(len(cache.layers)))
        kept = cache.with_layers(map(matched, cache.layers, references, quotas, softmaxes))
        context.note(self, mean_rows=kept.mean_rows)
        return kept

    def _replay(self, cache: Cache, context: StepContext) -> tuple[list[References], Tensor]:
        began, peaks = context.timer.now(), []
        references: list[References] = [[] for _ in cache.layers]
        heads, rows, head_dim = cache.layers[0].keys.shape
        for replay in replays(context.model, context.sender_prompt, cache):
            peaks.append(peak_attention(replay, cache))
            most = _MOST_QUERIES * peaks[-1].shape[-1] / rows
            for of_layer, queries in zip(references, replay.seen.queries, strict=True):
                grouped = queries.reshape(heads, -1, head_dim)
                thinned = grouped[:, :: math.ceil(grouped.shape[1] / most)].contiguous()
                of_layer.append((replay.chunk, thinned))
        context.note(self, scoring_s=context.timer.now() - began)
        return references, torch.cat(peaks, -1)
