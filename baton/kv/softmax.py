"""How a layer turns attention logits into weights."""

from typing import NamedTuple

from baton.lazy import Tensor


class Softmax(NamedTuple):
    """A softmax, with Gemma 2's soft cap or gpt-oss's sinks if the layer has them."""

    cap: float | None = None
    sinks: Tensor | None = None
    """[query_heads]: a further logit for each head, whose weight goes to no row."""

    @property
    def is_plain(self) -> bool:
        """Whether it has neither."""
        return self.cap is None and self.sinks is None

    def capped(self, logits: Tensor) -> Tensor:
        """The logits within the cap, before any mask or bias is added."""
        return logits if self.cap is None else (logits / self.cap).tanh() * self.cap

    def weights(self, logits: Tensor) -> Tensor:
        """From capped logits [kv_heads, group, tokens, rows]."""
        if self.sinks is None:
            return logits.softmax(-1)
        sinks = self.sinks.to(logits).view(len(logits), -1, 1, 1)
        return (logits - logits.logsumexp(-1, keepdim=True).logaddexp(sinks)).exp()


PLAIN_SOFTMAX = Softmax()
