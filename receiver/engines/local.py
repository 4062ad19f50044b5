"""Baton's own engine: the model's weights in this process, on torch or MLX."""

from dataclasses import replace
from pathlib import Path

import torch

from baton.fitting.artefact import Artefact
from baton.kv.cache import next_position
from baton.models.model import Model
from baton.observations import AgentInfo
from baton.segment import Prefill, Segment
from baton.steps.receiver import ReceiverState
from protocol.agent import describe_model
from protocol.control import Completion, Enqueued, OnProgress, ReceiverSetup, StartTrial
from protocol.messages import Hello
from receiver.engines.answering import AnswerQueue, QueuedQuestion
from receiver.engines.base import Asked, Engine


class LocalEngine(Engine):
    """Prefills each transfer once, and answers its questions in batches.

    A short pass on a GPU waits for the host, whose work torch's inference mode cuts.
    """

    def __init__(self, setup: ReceiverSetup) -> None:
        artefacts = [Artefact.load(Path(file)) for file in setup.artefacts.values()]
        self._model = model = Model.load(setup.model)
        self._takes_caches = setup.takes_caches
        if setup.takes_caches:
            model.require_cache()
        self.state = ReceiverState(model, setup.style, artefacts, setup.checks_fingerprints)
        self._queue = AnswerQueue(self.state)
        self._prefilled: tuple[tuple[Segment, ...], Prefill] | None = None

    def describe(self) -> AgentInfo:
        """The model, how it runs, and the prompt."""
        return describe_model(self._model).model_copy(update={"prompt": str(self.state.prompt)})

    def greeting(self) -> Hello:
        """With the model's fingerprint and the prompt's prefix, if any method sends a cache."""
        hello = super().greeting()
        if not self._takes_caches:
            return hello
        fingerprint, opening = self._model.checkpoint.fingerprint, tuple(self.state.prompt.prefix)
        return hello.model_copy(update={"fingerprint": fingerprint, "opening": opening})

    def start_trial(self, trial: StartTrial) -> None:
        """Drop the last document's full-text answers when those of another are due."""
        if trial.kl == "reference":
            self._queue.forget_references()

    def forget_transfer(self) -> None:
        """Drop the last transfer's prefill."""
        self._prefilled = None

    @torch.inference_mode()
    def enqueue(self, asked: Asked, timed: bool) -> Enqueued:
        """Prefill the segments, unless the last question had the same, and queue the question."""
        clock = self._model.backend.clock
        began, left_out = clock.now(), clock.warm_up_s
        with clock.timing(timed):
            if self._prefilled is None or self._prefilled[0] != asked.segments:
                prefill = self.state.read(asked.segments, asked.question if timed else None)
                self._prefilled = asked.segments, replace(prefill, asked_after=None)
            else:
                prefill = self._prefilled[1]
            queued = self._queued(asked, prefill)
            if timed and prefill.asked_after is not prefill.past:
                int(self._model.open([queued.past]).feed({0: queued.prompt}).argmax())
            self._queue.add(queued)
        return Enqueued(
            first_token_s=clock.now() - began,
            warm_up_s=clock.warm_up_s - left_out,
            batch_full=self._queue.full,
        )

    @torch.inference_mode()
    def answer(self, on_progress: OnProgress) -> list[Completion]:
        """Answer the queue as one batch."""
        return self._queue.answer(on_progress)

    def synchronize(self) -> None:
        """Wait for the device."""
        self._model.backend.synchronize()

    def accelerator_bytes(self) -> int:
        """The back end's peak."""
        return self._model.backend.peak_memory_bytes()

    def _queued(self, asked: Asked, prefill: Prefill) -> QueuedQuestion:
        state = self.state
        prompt = state.question_ids(prefill, asked.question)
        needed = next_position(prefill.past) + len(prompt) + state.answer_tokens
        self._model.checkpoint.check_fits("the text with its question and answer", needed)
        tokens_in = prefill.text_tokens + len(prompt)
        return QueuedQuestion(asked.trial, asked.number, prefill.past, prompt, asked.kl, tokens_in)
