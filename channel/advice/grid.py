"""Which methods are worth trying for some documents, models and link.

Each is one that the library can run in a user's own program, and that has won in some study.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from baton.labels import parse_label
from baton.steps.chain import Chain
from baton.steps.step import Size
from baton.study.link import Link
from baton.study.record.results import BASELINE, FLOOR

FITTED_CODEC = "transform"

_RETRIEVAL_BUDGETS = 64, 256, 1024
_SUMMARY_BUDGET = 128
# A small CPU's. Where a cache arrives later than this would prefill the text, it cannot win.
_SLOWEST_FLOPS = 50e9
# A whole cache is preferred to one in 8 bits where sending it takes less than this share of that.
_NEGLIGIBLE_SHARE = 0.1


@dataclass(frozen=True)
class SharedModel:
    """A model that both ends run, so that a cache can pass between them."""

    parameters: int
    row_bytes: int
    """Of one token's keys and values."""
    head_dim: int
    has_artefact: bool
    """Whether the fitted codec is fitted for it already, or may be."""
    carried_bytes: int = 0
    """What its windowed and recurrent layers add to any cache of a typical document."""


@dataclass(frozen=True)
class Situation:
    """What the choice of methods depends on."""

    tokens: int
    """Roughly, of a typical document."""
    window: int
    """The receiver's."""
    of_conversations: bool
    link: Link
    blind: bool
    """Whether the sender must do without the question."""
    shared: SharedModel | None

    def cache_bytes(self, method: str) -> float:
        """Roughly what a cache method sends of a typical document."""
        assert self.shared is not None
        row_bytes = self.shared.row_bytes
        source = Size(self.tokens, 0, self.tokens, row_bytes)
        coded = Chain.from_specs(parse_label(method)).estimate(source, row_bytes)
        return coded.bytes + self.shared.carried_bytes

    def could_win(self, method: str, share: float = 1) -> bool:
        """Whether a cache method's transfer takes less than this share of a slow prefill."""
        if self.shared is None or self.tokens >= self.window:
            return False
        prefill_s = 2 * self.shared.parameters * self.tokens / _SLOWEST_FLOPS
        return self.cache_bytes(method) * 8 / self.link.bandwidth < share * prefill_s


def choose_methods(situation: Situation) -> list[str]:
    """The methods' labels, with the two controls first."""
    labels = [*_text_methods(situation), *_cache_methods(situation)]
    if situation.blind:
        labels = [label for label in labels if not Chain.from_specs(parse_label(label)).aware]
    return [BASELINE, FLOOR, *labels]


def _text_methods(situation: Situation) -> Iterator[str]:
    """A budget of over half the document would save too little."""
    largest = min(situation.tokens, situation.window) // 2
    budgets = [str(budget) for budget in _RETRIEVAL_BUDGETS if budget <= largest]
    for budget in budgets or ["50%"]:
        yield f"retrieve(budget={budget})"
    budget = "25%" if situation.tokens // 4 <= largest else str(largest)
    if situation.of_conversations:
        yield from ("last_turns(turns=4)", f"truncate(budget={budget}, keep=end)")
    else:
        yield f"truncate(budget={budget})"
    if largest >= _SUMMARY_BUDGET:
        yield f"summary(budget={_SUMMARY_BUDGET})"


def _cache_methods(situation: Situation) -> Iterator[str]:
    if (model := situation.shared) is None:
        return
    labels = []
    if situation.could_win("kv", _NEGLIGIBLE_SHARE):
        labels.append("kv")
    if model.head_dim % 32 == 0:
        group = "" if model.head_dim % 64 == 0 else ", group=32"
        labels = labels or [f"packed(bits=8{group})"]
        labels.append(f"packed(bits=4{group})")
        labels.append(f"snapkv(budget=25%, aware=true)+packed(bits=4{group})")
    if model.has_artefact:
        labels.append(FITTED_CODEC)
    yield from filter(situation.could_win, labels or ["kv"])
