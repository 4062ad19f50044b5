"""A loaded model, whichever back end runs it."""

import importlib.util
import platform
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from baton.errors import missing_extra
from baton.kv.cache import Cache, Past, next_position
from baton.lazy import Tensor, torch, transformers
from baton.models.backends.base import Backend
from baton.models.backends.limited_session import LimitedSession
from baton.models.backends.session import NativeSession, Session, SharedSession
from baton.models.checkpoint import Checkpoint, refuse_caches
from baton.models.probe import Probe
from baton.models.spec import ModelSpec

_WARM_UP_TOKENS = 8
_PREFIXES_KEPT = 8


class Observation(NamedTuple):
    """The keys, values, queries and logits of some tokens that a model has read."""

    rows: Cache
    queries: list[Tensor]
    """For each full layer, [query_heads, tokens, head_dim], scaled."""
    logits: Tensor


class Model:
    """A checkpoint's weights on a back end, ready to read and write."""

    def __init__(self, checkpoint: Checkpoint, backend: Backend) -> None:
        self.checkpoint, self.backend = checkpoint, backend
        self.probe = Probe(checkpoint, backend)
        self._prefixes: dict[tuple[int, ...], Past] = {}

    @classmethod
    def load(cls, spec: ModelSpec, gradients: bool = False) -> Self:
        """Load from a folder. With `gradients`, they can flow from the logits back into a cache."""
        transformers.logging.disable_progress_bar()
        checkpoint = Checkpoint.load(spec)
        model = cls(checkpoint, _load_backend(spec, checkpoint, gradients))
        # The first pass pages the weights in, which no method should be charged for.
        if model.cache_obstacle:  # Otherwise the probe has just made it.
            model.open([()]).feed({0: [0] * _WARM_UP_TOKENS})
        return model

    @property
    def cache_obstacle(self) -> str | None:
        """Why it runs on its library's own attention, and so has no cache methods, if it does."""
        return self.checkpoint.cache_obstacle or self.probe.obstacle

    def require_cache(self) -> None:
        """Refuse a model that has no cache methods."""
        refuse_caches(self.checkpoint.name, self.cache_obstacle)

    @property
    def shares_past(self) -> bool:
        """Whether sequences of any length can follow one cache without a copy of it each."""
        return not self.cache_obstacle and not self.checkpoint.architecture.limit.reason

    def open(self, pasts: Sequence[Past]) -> Session:
        """A batch for decoding, with one sequence after each of these pasts."""
        if self.cache_obstacle:
            return NativeSession(self.backend, pasts)
        if self.shares_past:
            return SharedSession(self.backend, pasts)
        return LimitedSession(self.backend, pasts, self.checkpoint.architecture.limit)

    def extend(self, past: Past, ids: Sequence[int]) -> Past:
        """Prefill: the past with one more part, made of these tokens."""
        if not ids:
            return past
        self.checkpoint.check_fits("the text", next_position(past) + len(ids))
        return (*past, self.open([past]).prefill(ids))

    def extend_and_ask(
        self, past: Past, ids: Sequence[int], question: Sequence[int]
    ) -> tuple[Past, bool]:
        """`extend`, and whether the first token after the question was chosen in the same pass.

        A server reads both at once, and on a GPU a short pass takes as long as one of 1,000 tokens.
        The question's rows are then cut off, which a window or a recurrence does not allow.
        """
        end = next_position(past) + len(ids)
        can_cut = self.shares_past and not self.checkpoint.architecture.carried
        if not (ids and question and can_cut and end + len(question) <= self.checkpoint.window):
            return self.extend(past, ids), False
        session = SharedSession(self.backend, [past])
        int(session.feed({0: [*ids, *question]}).argmax())
        both = session.export()
        text = both.with_layers(layer.sliced(slice(len(ids))) for layer in both.layers)
        return (*past, replace(text, next_position=end)), True

    def prefix(self, ids: tuple[int, ...]) -> Past:
        """The rows of a prompt's fixed start. The latest few are kept."""
        rows = self._prefixes.pop(ids, None) or self.extend((), ids)
        self._prefixes[ids] = rows
        if len(self._prefixes) > _PREFIXES_KEPT:
            del self._prefixes[next(iter(self._prefixes))]
        return rows

    def observe(self, past: Past, ids: Sequence[int], every: bool = False) -> Observation:
        """Prefill tokens, and return their rows and queries, and `every` logit or none."""
        self.require_cache()
        self.checkpoint.check_cache_fits("the text", next_position(past) + len(ids))
        session, size = SharedSession(self.backend, [past]), self.backend.pass_tokens
        parts = (ids[at : at + size] for at in range(0, len(ids), size))
        passes = [session.trace(part, wanted=len(part) if every else 0) for part in parts]
        by_layer = zip(*(trace.queries for _, trace in passes), strict=True)
        logits = torch.cat([logits for logits, _ in passes])
        return Observation(session.export(), [torch.cat(each, 1) for each in by_layer], logits)


def _load_backend(spec: ModelSpec, checkpoint: Checkpoint, gradients: bool) -> Backend:
    apple_silicon = sys.platform == "darwin" and platform.machine() == "arm64"
    if spec.backend == "torch" or (spec.backend == "auto" and not apple_silicon):
        from baton.models.backends.torch_backend import TorchBackend

        return TorchBackend.load(checkpoint, spec, gradients)
    if not all(map(importlib.util.find_spec, ("mlx", "mlx_lm"))):
        raise missing_extra("`backend: mlx`", "mlx")
    from baton.models.backends.mlx_backend import MlxBackend

    return MlxBackend.load(checkpoint, spec)
