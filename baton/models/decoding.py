"""The decoding loop. What each sequence writes next is up to its writer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set

from baton.lazy import Tensor, torch
from baton.models.backends.session import Session
from baton.observations import Stop


class Writer:
    """Writes greedily, up to an end token or a limit."""

    def __init__(self, limit: int, end_tokens: Set[int]) -> None:
        self.tokens: list[int] = []
        """All that was written, an end token included."""
        self.stop: Stop | None = None
        self._limit = limit
        self._end_tokens = end_tokens

    def write(self, logits: Tensor, likeliest: int) -> list[int]:
        """Add one or more tokens, and return them. The logits are on the model's device."""
        self.add(likeliest)
        return [likeliest]

    def add(self, token: int) -> None:
        """Add a token that has been chosen, and stop if the reply ends with it."""
        self.tokens.append(token)
        if token in self._end_tokens:
            self.stop = "end"
        elif len(self.tokens) >= self._limit:
            self.stop = "length"


class Sampler(Writer):
    """Draws exactly `limit` tokens from the model's own distribution, less the banned ones."""

    def __init__(self, limit: int, banned: Set[int], generator: torch.Generator) -> None:
        super().__init__(limit, end_tokens=frozenset())
        self._banned = torch.tensor(sorted(banned), dtype=torch.long)
        self._generator = generator

    def write(self, logits: Tensor, likeliest: int) -> list[int]:
        """Add a token drawn with the generator, which is on the CPU whatever the device."""
        self._banned = self._banned.to(logits.device)
        cumulative = logits.float().index_fill(0, self._banned, -torch.inf).softmax(-1).cumsum(-1)
        draw = torch.rand((), generator=self._generator) * cumulative[-1]
        self.add(token := int(torch.searchsorted(cumulative, draw)))
        return [token]


def decode(
    session: Session, prompts: Sequence[Sequence[int]], writers: Sequence[Writer]
) -> Iterator[None]:
    """Let every writer continue its prompt, all in one batch. Yields after each step."""
    pending = dict(enumerate(prompts))
    while pending:
        logits = session.feed(pending)
        peaks, likeliest = logits.max(-1, keepdim=True)
        session.backend.check_logits(peaks)
        rows = zip(pending, logits, likeliest.flatten().tolist(), strict=True)
        written = {at: writers[at].write(row, token) for at, row, token in rows}
        pending = {at: tokens for at, tokens in written.items() if writers[at].stop is None}
        yield


def decode_all(
    session: Session, prompts: Sequence[Sequence[int]], writers: Sequence[Writer]
) -> None:
    """Let every writer finish."""
    for _ in decode(session, prompts, writers):
        pass
