"""Having a model repeat its text, to see which rows it needs for that (KVzip's replay)."""

from collections.abc import Iterator
from typing import NamedTuple

from baton.errors import TrialError
from baton.kv.attention import attention_weights, keys_of, weights_at_once
from baton.kv.cache import Cache
from baton.kv.softmax import Softmax
from baton.lazy import Tensor, torch
from baton.models.chat import Chat
from baton.models.model import Model, Observation

CHUNK_TOKENS = 2048
_FIRST_REQUEST = "Repeat the previous context exactly."
_LATER_REQUEST = "Repeat the part of the previous context exactly, starting with"
_CUE_TOKENS, _SINKS = 8, 4
_LEAST_CHUNK_TOKENS = 16
_FEWEST_TOKENS_AT_ONCE = 32


class Replay(NamedTuple):
    """One chunk of the text, and what the model worked out as it repeated it."""

    chunk: slice
    seen: Observation


def replays(
    model: Model, chat: Chat, cache: Cache, chunk_tokens: int = CHUNK_TOKENS
) -> Iterator[Replay]:
    """Each chunk of the cache's text, teacher-forced as the reply to a request for it."""
    assert cache.tokenized is not None
    ids, checkpoint = cache.tokenized.ids, model.checkpoint
    first, later = (checkpoint.encode(chat.paragraph(r)) for r in (_FIRST_REQUEST, _LATER_REQUEST))
    # Chunks shrink so that the text and its replay fit the model together.
    asking = len(later) + _CUE_TOKENS + len(chat.turn_end)
    room = checkpoint.cache_window - cache.next_position - asking
    if room < _LEAST_CHUNK_TOKENS:
        raise TrialError(f"the text leaves {checkpoint.name} no room to repeat it")
    size = min(chunk_tokens, room)
    for start in range(0, len(ids), size):
        request = [*later, *ids[max(start - _CUE_TOKENS, 0) : start]] if start else first
        chunk = slice(start, start + size)
        yield Replay(
            chunk, model.observe(cache.with_prefix, [*request, *chat.turn_end, *ids[chunk]])
        )


def peak_attention(replay: Replay, cache: Cache) -> Tensor:
    """[layers, kv_heads, chunk]: the most weight that any of the replay's queries put on a row.

    The softmax is over the attention sinks, the chunk and the replay's own rows.
    """
    peaks, seen = [], replay.seen
    for at, (queries, own) in enumerate(zip(seen.queries, seen.rows.layers, strict=True)):
        *prefix, text = keys_of(cache.with_prefix, at)
        sinks = torch.cat([*prefix, text[:, : replay.chunk.start]], 1)[:, :_SINKS]
        keys = torch.cat([sinks, text[:, replay.chunk], own.keys], 1).float()
        columns = slice(sinks.shape[1], keys.shape[1] - own.rows)
        peaks.append(_peaks(queries, keys, columns, cache.softmax(at)))
    return torch.stack(peaks)


def replay_scores(
    model: Model, chat: Chat, cache: Cache, chunk_tokens: int = CHUNK_TOKENS
) -> Tensor:
    """[layers, kv_heads, rows]: `peak_attention` for the whole cache."""
    chunks = replays(model, chat, cache, chunk_tokens)
    return torch.cat([peak_attention(replay, cache) for replay in chunks], -1)


def _peaks(queries: Tensor, keys: Tensor, chunk: slice, softmax: Softmax) -> Tensor:
    """[kv_heads, chunk] for one layer. The keys after the chunk's are the queries' own."""
    heads, tokens, _ = queries.shape
    at_once = max(weights_at_once(keys) // (heads * keys.shape[1]), _FEWEST_TOKENS_AT_ONCE)
    peaks = keys.new_zeros(len(keys), chunk.stop - chunk.start)
    for start in range(0, tokens, at_once):
        end = start + at_once
        weights = attention_weights(
            queries[:, start:end], [keys[:, : chunk.stop + end]], softmax=softmax
        )
        peaks = peaks.maximum(weights.flatten(1, 2)[..., chunk].amax(1))
    return peaks
