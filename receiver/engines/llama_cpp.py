"""A stock llama-server as the receiver's model, which is given caches through its slot files."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from baton.adapters.llama_cpp.client import Client, Prediction
from baton.adapters.llama_cpp.slot import Slot
from baton.errors import InputError, TrialError
from baton.kv.cache import Cache
from baton.observations import AgentInfo
from baton.segment import CacheRows, DropPrefix, QuestionIncluded, Segment
from baton.text.source import Text
from protocol.control import Completion, Enqueued, OnProgress, ReceiverSetup
from receiver.engines.base import Asked
from receiver.engines.local import LocalEngine


@dataclass
class _Context:
    """What one transfer's questions follow."""

    segments: tuple[Segment, ...]
    cached: list[int] = field(default_factory=list)
    """The ids that the restored rows go by."""
    text: list[int] = field(default_factory=list)
    """What the server reads after those."""
    tokens_in: int = 0
    includes_question: bool = False


class LlamaCppEngine(LocalEngine):
    """The server reads all text and writes every answer, one question at a time.

    The GGUF's source model is loaded too, on the CPU. It checks the server's model, and gives the
    rows of the prompt's prefix, which a sender's cache follows.
    """

    def __init__(self, setup: ReceiverSetup) -> None:
        server = setup.model.server
        assert server and server.slots
        client = Client(server)
        source = setup.model.model_copy(update={"backend": "torch", "device": "cpu"})
        super().__init__(setup.model_copy(update={"model": source, "takes_caches": True}))
        self._takes_caches = setup.takes_caches
        folder = Path(server.slots).expanduser()
        self._slot = Slot(client, folder, client.slots_by_last_use()[0], self._model)
        self._slot.check_model()
        self._context: _Context | None = None
        self._answered: list[Completion] = []

    def describe(self) -> AgentInfo:
        """The source model and the prompt, with the server's build and precision."""
        build, bits = self._slot.client.properties.build_info, self._slot.client.weights.bits
        precision = f"{bits:.1f} bits a weight"
        if not self._slot.swapped:
            precision += ", in a GGUF that could not be read to rule out a light fine-tune"
        served = {"backend": "llama.cpp", "device": build, "dtype": precision}
        return super().describe().model_copy(update=served)

    def forget_transfer(self) -> None:
        """Have the next question restore or read its context afresh."""
        self._context = None

    def enqueue(self, asked: Asked, timed: bool) -> Enqueued:
        """Answer at once, while the slot holds this transfer, and time the first token."""
        try:
            first_token_s = self._ask(asked)
        except InputError as error:
            self.forget_transfer()
            raise TrialError(str(error)) from error
        return Enqueued(first_token_s=first_token_s, batch_full=True)

    def answer(self, on_progress: OnProgress) -> list[Completion]:
        """The answers since the last call."""
        answered, self._answered = self._answered, []
        return answered

    def _ask(self, asked: Asked) -> float:
        """Add the question's answer to the others, and return the seconds to its first token."""
        prompt, context = self.state.prompt, self._context
        is_new = context is None or context.segments != asked.segments
        if is_new and prompt.prefix:
            # Like Baton's own engine, the server has read the prefix, and nothing of the text.
            self._slot.predict(prompt.prefix, reuse=False)
        began = time.perf_counter()
        if context is None or is_new:
            self._context = context = self._load(asked.segments)
        question = prompt.closing if context.includes_question else prompt.question(asked.question)
        ids = context.text + question
        needed = len(context.cached) + len(ids) + self.state.answer_tokens
        self._slot.check_fits("the text with its question and answer", needed)
        prediction = self._slot.predict_after(context.cached, ids)
        if is_new and not context.cached and prediction.reused > len(prompt.prefix):
            # It found the text among the prompts that it keeps in memory.
            began, prediction = time.perf_counter(), self._slot.predict(ids, reuse=False)
        first_token_s = time.perf_counter() - began
        tokens_in = context.tokens_in + len(question)
        self._answered.append(self._written(asked, context.cached, ids, prediction, tokens_in))
        return first_token_s

    def _written(
        self, asked: Asked, cached: list[int], ids: list[int], first: Prediction, tokens_in: int
    ) -> Completion:
        """A token at a time, so that the answer ends by the same rule as on any other back end."""
        writer = self.state.prompt.writer(self.state.answer_tokens)
        writer.add(first.token)
        while not writer.stop:
            writer.add(self._slot.predict_after(cached, ids + writer.tokens).token)
        return Completion(
            trial=asked.trial,
            question=asked.number,
            text=self.state.prompt.read(writer.tokens),
            tokens=len(writer.tokens),
            tokens_in=tokens_in,
            stop=writer.stop,
        )

    def _load(self, segments: tuple[Segment, ...]) -> _Context:
        """Restore the segments' caches into the slot, and tokenize their text."""
        prompt, context = self.state.prompt, _Context(segments)
        prefix, caches = prompt.prefix, list[Cache]()
        for segment in segments:
            match segment:
                case Text():
                    prompt.check_fits(segment)
                    context.text += prompt.tokenize(segment).ids
                case DropPrefix() if not (caches or context.text):
                    prefix = []
                case CacheRows(Cache() as cache) if not context.text:
                    caches.append(cache)
                case QuestionIncluded():
                    context.includes_question = True
                case _:
                    raise TrialError("llama-server can read a cache and then text, and no more")
        context.tokens_in = len(prefix) + len(context.text)
        if caches:
            context.cached = self._restore(prefix, caches)
        else:
            context.text = prefix + context.text
        return context

    def _restore(self, prefix: list[int], caches: Sequence[Cache]) -> list[int]:
        layers = [layer for cache in caches for layer in cache.layers]
        if any(layer.bias is not None for layer in layers):
            raise TrialError("llama-server cannot read heads of unequal length, or a bias")
        if any(len({layer.rows for layer in cache.layers}) > 1 for cache in caches):
            raise TrialError("llama-server cannot read layers of unequal length")
        parts = [part for part in self._model.prefix(tuple(prefix)) if isinstance(part, Cache)]
        cache = reduce(Cache.followed_by, [*parts, *caches])
        # A cache comes without its tokens. The server only compares ids with the next prompt's,
        # so any will do that are not those of some other rows that it keeps in memory.
        vocabulary = self._model.checkpoint.tokenizer.vocab_size
        ids = random.Random().choices(range(vocabulary), k=cache.next_position)
        self._slot.restore(ids, cache)
        return ids
