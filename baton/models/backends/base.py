"""What a back end must do. Model code is the library's; Baton supplies attention and the cache."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from baton.errors import TrialError
from baton.kv.cache import Layer, Past
from baton.kv.carried import Carried
from baton.kv.softmax import Softmax
from baton.lazy import Tensor, torch
from baton.models.architecture import LayerKind
from baton.models.backends.clock import Clock

# On a CPU products are at full speed by this many tokens, and the activations still fit its cache.
PASS_TOKENS = 512
# Owners of rows, besides the sequences.
NOBODY, EVERYONE = -1, -2


@dataclass(eq=False)
class Group:
    """Sequences that follow one past. Their own rows lie together, in the order fed."""

    past: Past
    owners: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))
    """For each own row, the sequence that may see it."""
    rows: dict[int, Any] = field(default_factory=dict)
    """Own keys and values by layer, in the back end's form. A pass replaces each with another."""
    expected_rows: int = 0
    """How many own rows it will have once the tokens now being fed have been read."""
    carried: dict[int, Any] = field(default_factory=dict)
    """The state of each windowed or recurrent layer, in a group of one sequence."""
    softmaxes: dict[int, Softmax] = field(default_factory=dict)
    """Those of the full layers that have a soft cap or sinks."""


@dataclass(frozen=True)
class Stretch:
    """The tokens of a pass that belong to one group."""

    group: Group
    tokens: slice
    owners: Tensor
    """Those of the group's own rows, of which the last are these tokens'."""

    @property
    def length(self) -> int:
        """How many tokens it has."""
        return self.tokens.stop - self.tokens.start

    @cached_property
    def causal(self) -> bool:
        """Whether each token sees every row up to its own, so that no mask is needed."""
        return bool(((self.owners == self.owners[-1]) | (self.owners == EVERYONE)).all())

    def visible(self, block: range | None = None, device: torch.device | str = "cpu") -> Tensor:
        """bool [tokens, own rows up to the last token's]: what each token, or a block's, sees."""
        block = block or range(self.length)
        earlier = len(self.owners) - self.length + block.start
        owners = self.owners[: earlier + len(block)].to(device)
        return ((owners[earlier:, None] == owners) | (owners == EVERYONE)).tril(earlier)


@dataclass
class Trace:
    """The queries and hidden state that a pass records when it is given one of these."""

    queries: list[Tensor] = field(default_factory=list)
    """Each full layer's scaled queries, [query_heads, tokens, head_dim]."""
    hidden: Tensor = field(default_factory=lambda: torch.empty(0))
    """The last wanted token's final hidden state."""


@dataclass(frozen=True)
class Pass:
    """One forward pass: many sequences' tokens as a single stream, so that nothing is padded."""

    ids: list[int]
    positions: list[int]
    stretches: list[Stretch]
    wanted: list[int]
    """The tokens whose logits are returned."""
    trace: Trace | None = None
    embeddings: Tensor | None = None
    """[tokens, hidden_size], to read in place of the ids' own."""


class Backend(ABC):
    """Runs a library's model: on Baton's attention with `run`, on its own with `run_native`."""

    name: str
    device: str
    dtype: torch.dtype
    layers: tuple[LayerKind, ...]
    """As `run` treats them. Only a model that `Probe` has passed may be given to it."""
    pass_tokens = PASS_TOKENS
    """The most tokens that `run` should be given at once."""
    attends_packed = False
    """Whether it reads a quantized cache without a dense copy."""
    resumes_in_chunks = True
    """Whether `run_native` takes several tokens after a state, and not only one."""
    short_rope_tokens = sys.maxsize
    """Past this length LongRoPE changes its frequencies, for the earlier tokens too."""

    @cached_property
    def clock(self) -> Clock:
        """What this back end's work is timed by."""
        return Clock(self.synchronize)

    @property
    def cache_device(self) -> str:
        """Where the torch tensors of its caches live."""
        return "cpu"

    @property
    def codec_device(self) -> str:
        """Where codecs compute: on the hardware that prefills, so that neither is handicapped."""
        return self.cache_device

    @abstractmethod
    def run(self, forward: Pass) -> Tensor:
        """Add the tokens to their groups' rows, and return logits [wanted, vocabulary]."""

    @abstractmethod
    def export(self, group: Group) -> list[Layer]:
        """The group's own rows."""

    @abstractmethod
    def export_carried(self, group: Group) -> Carried:
        """The state of the group's other layers."""

    @abstractmethod
    def embedding_tables(self) -> tuple[Tensor, Tensor]:
        """The input and the output embeddings, each [vocabulary, hidden_size]."""

    @abstractmethod
    def run_native(
        self, ids: Sequence[int], start: int, state: Any, keep: int
    ) -> tuple[Tensor, Any]:
        """Read tokens after the `start` that a state holds, on the library's own attention.

        Returns the last `keep` logits, which may be none, and the state, which may be updated in
        place. A sequence starts with a state of None.
        """

    @abstractmethod
    def peak_memory_bytes(self) -> int:
        """The most memory held on an accelerator, which the process's own figure leaves out."""

    def synchronize(self) -> None:  # noqa: B027 (only a back end that queues work needs it)
        """Wait for queued work, so that a clock can be read."""

    def check_logits(self, logits: Tensor) -> None:
        """Fail the trial if the model overflowed, since no token can then be chosen."""
        if logits.amax(-1).isfinite().all():
            return
        dtype = str(self.dtype).removeprefix("torch.")
        remedies = {
            "float16": "set `dtype: bfloat16` or `dtype: float32`, whose range is wider",
            "bfloat16": "set `dtype: float32`, and if that fails too, check the weights",
        }
        remedy = remedies.get(dtype, "its weights, or a cache that it was given, may be damaged")
        raise TrialError(f"the model's logits are NaN or infinite in {dtype}: {remedy}")
