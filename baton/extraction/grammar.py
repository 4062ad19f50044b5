"""Decoding under a grammar, with one budget of tokens for a whole batch."""

from dataclasses import dataclass

import numpy as np
from llguidance import LLMatcher, LLTokenizer

from baton.errors import TrialError
from baton.lazy import Tensor
from baton.memo import cached_on_first_argument
from baton.models.checkpoint import Checkpoint
from baton.models.decoding import Writer


@cached_on_first_argument
def grammar_tokenizer(checkpoint: Checkpoint) -> LLTokenizer:
    """The checkpoint's vocabulary as llguidance needs it, which is slow to build."""
    from llguidance import hf  # It imports transformers.

    return hf.from_tokenizer(checkpoint.tokenizer)


@dataclass
class TokenPool:
    """A budget for writers of lists. An item that is cut off is wasted, so few should be."""

    left: int
    item_tokens: int
    """What an item usually takes."""
    item_end: bytes
    promised: int = 0
    """What the items now being written are still expected to take."""

    @property
    def can_fund_item(self) -> bool:
        """Whether one more item can be started, and those under way still be finished."""
        return self.left - self.promised >= self.item_tokens


class GrammarWriter(Writer):
    """Writes a list greedily under a Lark grammar, for as long as the pool funds its items."""

    def __init__(self, checkpoint: Checkpoint, lark: str, pool: TokenPool) -> None:
        super().__init__(pool.left, checkpoint.end_tokens)
        self._tokenizer = grammar_tokenizer(checkpoint)
        self._matcher = LLMatcher(self._tokenizer, LLMatcher.grammar_from_lark(lark), log_level=0)
        self._pool = pool
        self._items = self._promised = 0
        self._promise(pool.item_tokens)

    @property
    def text(self) -> str:
        """What has been written, less a character that was cut off."""
        return self._tokenizer.decode_bytes(self.tokens).decode(errors="ignore")

    def write(self, logits: Tensor, likeliest: int) -> list[int]:
        """Add the best token that the grammar allows, and any that it then forces."""
        pool, matcher = self._pool, self._matcher
        allowed = np.frombuffer(matcher.compute_logit_bias(), np.uint8)[: len(logits)] > 0
        token = likeliest
        if token >= len(allowed) or not allowed[token]:
            scores = logits[: len(allowed)].float().cpu().numpy()
            token = int(np.where(allowed, scores, -np.inf).argmax())
        matcher.consume_token(token)
        forced = matcher.compute_ff_tokens()
        matcher.consume_tokens(forced)
        if matcher.is_error():
            raise TrialError(f"the grammar failed: {matcher.get_error().splitlines()[0]}")
        written = [token, *forced][: pool.left]
        self.tokens += written
        pool.left -= len(written)
        self._promise(max(self._promised - len(written), 1))
        items = self._tokenizer.decode_bytes(self.tokens).count(pool.item_end)
        if items > self._items:
            self._items = items
            self._promise(0)
            if pool.can_fund_item:
                self._promise(pool.item_tokens)
        if matcher.is_stopped() or not pool.left or not self._promised:
            self.stop = "end" if matcher.is_stopped() else "length"
            self._promise(0)
        return written

    def _promise(self, tokens: int) -> None:
        self._pool.promised += tokens - self._promised
        self._promised = tokens
