"""Answering queued questions as one batch, whichever trials they belong to."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from baton.errors import TrialError
from baton.kv.cache import Past, carried_by
from baton.kv.carried import carried_bytes
from baton.models.backends.session import Session
from baton.models.decoding import Writer, decode
from baton.steps.receiver import ReceiverState
from protocol.control import Completion, OnProgress, Progress

# A step is as cheap for each token at half this size, but a small batch left over is costly.
_BATCH_SEQUENCES = 128
_BATCH_BYTES = 2**30
_SCORED_TOGETHER = 16
_PROGRESS_INTERVAL_S = 0.15


@dataclass(frozen=True)
class QueuedQuestion:
    """One question, ready to be answered after its context."""

    trial: int
    question: int
    past: Past
    prompt: list[int]
    kl: Literal["off", "reference", "compare"]
    tokens_in: int


@dataclass(frozen=True)
class _FullTextAnswer:
    """The answer from the full text, and the logits that each of its tokens was chosen from."""

    tokens: list[int]
    logits: Tensor


class AnswerQueue:
    """Questions that wait to be answered together, and the full text's answers for `kl`."""

    def __init__(self, state: ReceiverState) -> None:
        self._state = state
        self._jobs: list[QueuedQuestion] = []
        self._references: dict[int, _FullTextAnswer] = {}

    def add(self, job: QueuedQuestion) -> None:
        """Queue a question."""
        self._jobs.append(job)

    def forget_references(self) -> None:
        """Drop the full text's answers, before those of another document come."""
        self._references.clear()

    @property
    def full(self) -> bool:
        """Whether the queue should be answered before more is added."""
        if not self._state.model.shares_past:
            return True  # Every sequence would need its own copy of the state.
        held = sum(part.nbytes for part in {part for job in self._jobs for part in job.past})
        # Each sequence goes on with windows and recurrent states of its own.
        held += sum(carried_bytes(carried_by(job.past)) for job in self._jobs)
        return len(self._jobs) >= _BATCH_SEQUENCES or held >= _BATCH_BYTES

    def answer(self, on_progress: OnProgress) -> list[Completion]:
        """Answer every queued question, reporting drafts on the way, and empty the queue."""
        jobs, self._jobs = self._jobs, []
        return self._answer_or_halve(jobs, on_progress)

    def _answer_or_halve(
        self, jobs: list[QueuedQuestion], on_progress: OnProgress
    ) -> list[Completion]:
        """A batch that fails, as for want of memory, must not fail the trials that share it."""
        try:
            return self._answer(jobs, on_progress)
        except (TrialError, RuntimeError, MemoryError) as error:
            if len(jobs) == 1:
                kind = "" if isinstance(error, TrialError) else f"{type(error).__name__}: "
                (job,) = jobs
                return [
                    Completion(
                        trial=job.trial, question=job.question, text="", error=f"{kind}{error}"
                    )
                ]
        halves = jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]
        return [reply for half in halves for reply in self._answer_or_halve(half, on_progress)]

    def _answer(self, jobs: list[QueuedQuestion], on_progress: OnProgress) -> list[Completion]:
        model, limit = self._state.model, self._state.answer_tokens
        session = model.open([job.past for job in jobs])
        writers = [self._state.prompt.writer(limit) for _ in jobs]
        reported = 0.0
        for _ in decode(session, [job.prompt for job in jobs], writers):
            if time.monotonic() - reported > _PROGRESS_INTERVAL_S:
                reported = time.monotonic()
                on_progress(Progress(drafts=tuple(map(self._reply, jobs, writers))))
        replies = list(map(self._reply, jobs, writers))
        # Only now that the answers are final does anything of the reference touch their contexts.
        self._keep_references(session, jobs, writers)
        for at, divergences in self._compare(session, jobs).items():
            scores = {"kl": float(divergences.mean()), "kl_tokens": len(divergences)}
            replies[at] = replies[at].model_copy(update=scores)
        return replies

    def _reply(self, job: QueuedQuestion, writer: Writer) -> Completion:
        return Completion(
            trial=job.trial,
            question=job.question,
            text=self._state.prompt.read(writer.tokens),
            tokens=len(writer.tokens),
            tokens_in=job.tokens_in,
            stop=writer.stop,
        )

    def _keep_references(
        self, session: Session, jobs: list[QueuedQuestion], writers: list[Writer]
    ) -> None:
        answers = {at: writers[at].tokens for at, job in enumerate(jobs) if job.kl == "reference"}
        for at, logits in _teacher_force(session, jobs, answers):
            self._references[jobs[at].question] = _FullTextAnswer(answers[at], logits.clone())

    def _compare(self, session: Session, jobs: list[QueuedQuestion]) -> dict[int, Tensor]:
        """KL(full text ‖ method) at each token of the full text's answer."""
        references = {
            at: self._references[job.question]
            for at, job in enumerate(jobs)
            if job.kl != "off" and job.question in self._references
        }
        divergences = {at: torch.zeros(len(each.tokens)) for at, each in references.items()}
        answers = {at: each.tokens for at, each in references.items() if jobs[at].kl == "compare"}
        for at, logits in _teacher_force(session, jobs, answers):
            full, method = references[at].logits.float().log_softmax(-1), logits.float()
            divergences[at] = (full.exp() * (full - method.log_softmax(-1))).sum(-1).clamp_min(0)
        return divergences


def _teacher_force(
    session: Session, jobs: list[QueuedQuestion], answers: dict[int, list[int]]
) -> Iterator[tuple[int, Tensor]]:
    """Each job's logits along a given answer. The rows of its question are used again."""
    waiting = list(answers)
    for start in range(0, len(waiting), _SCORED_TOGETHER):
        feeds = {}
        for at in waiting[start : start + _SCORED_TOGETHER]:
            session.rewind(at, len(jobs[at].prompt) - 1)
            feeds[at] = [jobs[at].prompt[-1], *answers[at][:-1]]
        logits = session.feed(feeds, every=True)
        session.backend.check_logits(logits)
        yield from zip(feeds, logits.split([len(ids) for ids in feeds.values()]), strict=True)
