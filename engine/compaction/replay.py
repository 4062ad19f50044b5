"""Having a model repeat its text, to see which rows it needs for that (Kim et al., 2025)."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from engine.checkpoint import Checkpoint
from engine.kv.attention import attention_weights, keys_of
from engine.kv.cache import Cache, Context
from engine.model import Model, Observation
from engine.text.chat import Chat
from protocol.errors import TrialError

CHUNK_TOKENS = 2048
_FIRST_REQUEST = "Repeat the previous context exactly."
_LATER_REQUEST = "Repeat the part of the previous context exactly, starting with"
_CUE_TOKENS, _SINKS = 8, 4
_LEAST_CHUNK_TOKENS = 16
_QUERIES_AT_ONCE = 256


class Replay(NamedTuple):
    chunk: slice
    seen: Observation


def replays(
    model: Model, chat: Chat, context: Context, chunk_tokens: int = CHUNK_TOKENS
) -> Iterator[Replay]:
    """Each chunk of the last part's script, teacher-forced as the reply to a request for it."""
    cache = context[-1]
    assert isinstance(cache, Cache) and cache.script is not None
    ids, encode = cache.script.ids, model.checkpoint.encode
    first, later = (encode(chat.paragraph(each)) for each in (_FIRST_REQUEST, _LATER_REQUEST))
    asking = len(later) + _CUE_TOKENS + len(chat.turn_end)
    size = min(chunk_tokens, _room(model.checkpoint, cache.next_position + asking))
    for start in range(0, len(ids), size):
        request = [*later, *ids[max(start - _CUE_TOKENS, 0) : start]] if start else first
        chunk = slice(start, start + size)
        yield Replay(chunk, model.observe(context, [*request, *chat.turn_end, *ids[chunk]]))


def peak_attention(replay: Replay, context: Context) -> Tensor:
    """[layers, kv_heads, chunk]: the most weight that any of the replay's queries put on a row.

    The softmax is over the sinks, the chunk and the replay's own rows.
    """
    peaks = []
    for at, (queries, own) in enumerate(
        zip(replay.seen.queries, replay.seen.rows.layers, strict=True)
    ):
        *opening, text = keys_of(context, at)
        sinks = torch.cat([*opening, text[:, : replay.chunk.start]], 1)[:, :_SINKS]
        chunk = text[:, replay.chunk]
        columns, peak = slice(sinks.shape[1], sinks.shape[1] + chunk.shape[1]), []
        for start in range(0, own.rows, _QUERIES_AT_ONCE):
            end = start + _QUERIES_AT_ONCE
            weights = attention_weights(queries[:, start:end], [sinks, chunk, own.keys[:, :end]])
            peak.append(weights[..., columns].amax((1, 2)))
        peaks.append(torch.stack(peak).amax(0))
    return torch.stack(peaks)


def replay_scores(
    model: Model, chat: Chat, context: Context, chunk_tokens: int = CHUNK_TOKENS
) -> Tensor:
    """[layers, kv_heads, rows], for the whole of the last part."""
    chunks = replays(model, chat, context, chunk_tokens)
    return torch.cat([peak_attention(replay, context) for replay in chunks], -1)


def best_overall(scores: Tensor, mean_rows: int) -> Tensor:
    """A mask of the highest scores of [layers, kv_heads, rows], wherever they lie."""
    count = scores[..., :mean_rows].numel()
    mask = torch.zeros(scores.numel(), dtype=torch.bool, device=scores.device)
    return mask.index_fill(0, scores.flatten().topk(count).indices, True).view_as(scores)


def _room(checkpoint: Checkpoint, used: int) -> int:
    """Chunks shrink so that the text and its replay fit the model together."""
    room = checkpoint.window - used
    if room < _LEAST_CHUNK_TOKENS:
        raise TrialError(f"the text leaves {checkpoint.name} no room to repeat it")
    return room
