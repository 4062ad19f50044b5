"""A document's trials. Each has its own transfer; their answers are written in shared batches."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from baton.errors import InputError, TrialError
from baton.study.matching import occurs_in
from baton.study.record import events
from baton.study.record.events import Outcome
from baton.study.record.results import BASELINE
from baton.study.scores import score_reply
from channel.runs.ordering import DocumentOrder
from channel.wire.peer import Peer
from channel.wire.relay import Relay
from protocol import control
from protocol.order import Order

# The screen and the transcript fall behind by at most this many.
_DOCUMENTS_IN_A_BATCH = 8


@dataclass
class _Pending:
    """A trial that still has questions without an outcome."""

    document: events.DocumentStarted
    method: int
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    queued: dict[int, bool | None] = field(default_factory=dict)
    """For each question in the receiver's queue, whether its gold answer survived."""


class Trials:
    """Leads both agents through trials, and records what happens as events."""

    def __init__(
        self,
        run: events.RunStarted,
        sender: Peer,
        receiver: Peer,
        relay: Relay,
        record: DocumentOrder,
    ) -> None:
        """The relay must record through `record` too."""
        self._run, self._sender, self._receiver = run, sender, receiver
        self._relay, self._record, self._emit = relay, record, record.emit
        self._numbers = count()
        self._pending: dict[int, _Pending] = {}

    def run(
        self,
        document: events.DocumentStarted,
        methods: Iterable[int],
        is_last: bool = True,
        given: Mapping[int, dict[str, str]] | None = None,
    ) -> None:
        """Try each of these methods on a document that the sender already holds.

        Unless it `is_last`, a server may answer some of its questions with the next document's.
        """
        self._document = document
        self._record.start(document.document)
        if not self._pending:
            self._record.close_earlier()
        self._emit(document)
        for method in methods:
            self._transfer(method, (given or {}).get(method, {}))
            # A run on one document is there to be watched, so each trial answers straight away.
            if self._run.documents == 1:
                self._answer()
        if is_last or not self._may_wait():
            self._answer()

    def _may_wait(self) -> bool:
        """A server's time goes by the round of requests, however few it holds."""
        has_room = self._record.open_documents < _DOCUMENTS_IN_A_BATCH
        has_untimed = len(self._document.questions) > 1
        return self._run.receiver.model.is_text_only and has_untimed and has_room

    def _transfer(self, method: int, given: dict[str, str]) -> None:
        info, questions = self._run.methods[method], self._document.questions
        number, order = next(self._numbers), Order(info.aware, info.caps)
        self._pending[number] = trial = _Pending(self._document, method)
        self._emit(events.TrialStarted(document=self._document.document, method=method))
        self._relay.start_trial(order)
        start = control.StartTrial(trial=number, aware=info.aware, kl=self._kl_role(info))
        try:
            self._receiver.call(start)
            self._sender.call(control.StartMethod(method=method, given=given))
            began = time.perf_counter()
            if not info.aware:
                self._relay.deliver(None)
        except (TrialError, InputError) as error:
            trial.outcomes = dict.fromkeys(range(len(questions)), Outcome(error=str(error)))
            return
        blind_words = len(self._relay.words_sent)
        for question in range(len(questions)):
            order.start_question()
            del self._relay.words_sent[blind_words:]
            try:
                enqueued = self._ask(question)
            except (TrialError, InputError) as error:
                trial.outcomes[question] = Outcome(error=str(error))
                continue
            if question == 0:
                warm_up_s = self._relay.warm_up_s + enqueued.warm_up_s
                wall_s = time.perf_counter() - began - warm_up_s
                times = {"wall_s": wall_s, "reading_s": self._relay.reading_s}
                self._emit(events.FirstToken(receiver_s=enqueued.first_token_s, **times))
            if enqueued.notes:
                self._emit(events.Noted(question=question, notes=enqueued.notes))
            answers, sent = questions[question].answers, "\n".join(self._relay.words_sent)
            trial.queued[question] = None
            # The gold of a multiple choice is a letter, which says nothing of what was sent.
            if answers and self._document.metric != "choice":
                trial.queued[question] = occurs_in(sent, answers)
            if enqueued.batch_full:
                self._answer()

    def _kl_role(self, info: events.MethodInfo) -> Literal["off", "reference", "compare"]:
        if not self._run.fidelity:
            return "off"
        return "reference" if info.label == BASELINE else "compare"

    def _ask(self, question: int) -> control.Enqueued:
        self._emit(events.QuestionPosed(question=question))
        ask = self._document.questions[question].ask
        self._receiver.call(control.Ask(number=question, question=ask))
        while self._relay.ask(question):
            self._relay.deliver(question)
        enqueue = control.Enqueue(time_first_token=question == 0)
        return self._receiver.call(enqueue)

    def _answer(self) -> None:
        """Have the receiver answer its queue, and finish the trials that this completes."""
        replies = self._receiver.call(control.Generate(), self._show_drafts)
        for reply in replies:
            trial = self._pending[reply.trial]
            trial.outcomes[reply.question] = _judge(
                reply, trial.document, trial.queued.pop(reply.question)
            )
        for number, trial in list(self._pending.items()):
            asked = range(len(trial.document.questions))
            if len(trial.outcomes) == len(asked):
                del self._pending[number]
                finished = events.TrialFinished(
                    document=trial.document.document,
                    method=trial.method,
                    outcomes=tuple(trial.outcomes[question] for question in asked),
                )
                self._emit(finished, finished.document)
        self._record.close_earlier()

    def _show_drafts(self, progress: control.Progress) -> None:
        """Only the latest trial is on the screen, so only its drafts are recorded."""
        latest = max(self._pending)
        drafts = {reply.question: reply.text for reply in progress.drafts if reply.trial == latest}
        self._emit(events.Drafted(drafts=drafts))


def _judge(
    reply: control.Completion, document: events.DocumentStarted, survived: bool | None
) -> Outcome:
    if reply.error is not None:
        return Outcome(error=reply.error)
    question = document.questions[reply.question]
    return Outcome(
        answer=reply.text,
        scores=score_reply(reply.text, question.answers, question.facts, document.metric),
        survived=survived,
        **reply.model_dump(include={"tokens", "tokens_in", "stop", "kl", "kl_tokens"}),
    )
