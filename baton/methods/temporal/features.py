"""The four features of each token, kept up to date as a text is read."""

from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from typing import Literal

from baton.kv.cache import Cache
from baton.lazy import Tensor, functional, torch
from baton.models.tokenized import TokenizedSource
from baton.selection.blocks import TokenBlock
from baton.selection.scorer import grown
from baton.text.sentences import sentence_spans

Unit = Literal["sentence", "token"]

NAMES: dict[Unit, tuple[str, ...]] = {
    "token": ("recency", "importance", "relevance", "attended"),
    "sentence": ("recency", "importance", "relevance", "surprisal"),
}
_DECAY = 0.995
_IMPORTANCE = {"user": 1.0, "system": 0.7, "assistant": 0.4, None: 0.0}
_IMPORTANCE |= {"tools": 0.7, "call": 0.4, "result": 1.0}  # As the turns that they stand in.
_USUAL_NATS = 3


class Features:
    """Each token's features, for all layers and heads. A shallow copy can go on alone."""

    def __init__(self, unit: Unit, keep: int) -> None:
        self._unit, self._keep = unit, keep
        self._last_attended = self._times_attended = self._surprisal = torch.empty(0)
        self._topic = torch.zeros(())
        self._topic_turn, self._topic_tokens = -1, 0

    def observe(self, block: TokenBlock) -> None:
        """Take in a block.

        A token attends to a row if, over all heads, it gives it more than 1 / `keep` of its weight.
        """
        self._tokenized, self._read = block.tokenized, block.span.stop
        layers, origins = range(len(block.queries)), _origins(block.cache)
        weights = torch.stack([block.attention(at).mean((0, 1)) for at in layers]).mean(0).cpu()
        attended = weights * min(max(self._keep, 2), len(origins)) > weights.sum(1, keepdim=True)
        steps, born = torch.arange(block.span.start, self._read), torch.arange(self._read).float()
        latest = (attended * steps[:, None]).amax(0).float()
        last = grown(self._last_attended, born).maximum(born)
        self._last_attended = last.scatter_reduce(0, origins, latest, "amax")
        self._times_attended = grown(self._times_attended, born).index_add(
            0, origins, attended.sum(0).float()
        )
        if self._unit == "sentence":
            self._surprisal = torch.cat(
                [self._surprisal[: block.span.start], block.surprisal.cpu()]
            )
        self._follow_topic(block)

    def of(self, cache: Cache) -> Tensor:
        """[rows, 4]: the features of the cache's rows, in the order of `NAMES`."""
        origins, meanings = _origins(cache), _meanings(cache)
        centre = meanings.mean(0)
        age = self._read - 1 - self._last_attended[origins]
        speakers = (self._tokenized.tokens[origin].speaker for origin in origins.tolist())
        if self._unit == "sentence":
            # Over the whole sentence, or a remnant of its first words would outscore it.
            nats = by_sentence(self._surprisal[:, None], self._tokenized, torch.arange(self._read))
            fourth = nats[origins, 0] / _USUAL_NATS
        else:
            fourth = self._times_attended[origins] / (self._read - origins)
        columns = [
            _DECAY**age,
            torch.tensor([_IMPORTANCE[speaker] for speaker in speakers]),
            functional.cosine_similarity(
                meanings - centre, (self._topic - centre).expand_as(meanings)
            ),
            fourth,
        ]
        features = torch.stack(columns, 1)
        return (
            by_sentence(features, self._tokenized, origins)
            if self._unit == "sentence"
            else features
        )

    def _follow_topic(self, block: TokenBlock) -> None:
        """The topic is the mean of the user's latest turn, as far as it has been read."""
        tokens = block.tokenized.tokens[block.span]
        for token, meaning in zip(tokens, _meanings(block.cache)[-len(tokens) :], strict=True):
            if token.speaker == "user":
                self._topic_tokens = 1 if token.turn != self._topic_turn else self._topic_tokens + 1
                self._topic = self._topic + (meaning - self._topic) / self._topic_tokens
                self._topic_turn = token.turn


def by_sentence(values: Tensor, tokenized: TokenizedSource, origins: Tensor) -> Tensor:
    """[rows, columns]: each row's values replaced by their mean over its sentence's rows."""
    _, members, sizes = _sentences(tokenized)[origins].unique(
        return_inverse=True, return_counts=True
    )
    sums = values.new_zeros(len(sizes), values.shape[1]).index_add(0, members, values)
    return (sums / sizes[:, None])[members]


@lru_cache(maxsize=2)
def _sentences(tokenized: TokenizedSource) -> Tensor:
    """A number for each token, which changes with the sentence and with the speaker."""
    pieces = [token.piece for token in tokenized.tokens]
    ends = [end for _, end in sentence_spans("".join(pieces))]
    starts = accumulate(map(len, pieces), initial=0)
    places = [
        (bisect_right(ends, start), token.speaker, token.turn)
        for token, start in zip(tokenized.tokens, starts, strict=False)
    ]
    numbers = {place: number for number, place in enumerate(dict.fromkeys(places))}
    return torch.tensor([numbers[place] for place in places])


def _origins(cache: Cache) -> Tensor:
    origins = cache.layers[0].origins
    assert origins is not None
    return origins[0].cpu()


def _meanings(cache: Cache) -> Tensor:
    """The middle layer's values, which unlike keys hold no position."""
    return cache.layers[len(cache.layers) // 2].values.transpose(0, 1).flatten(1).float().cpu()
