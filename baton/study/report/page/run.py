"""One run as the page needs it."""

import copy
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from baton.labels import short_label
from baton.study.record.ledger import Ledger, Trial
from baton.study.report import speed
from baton.study.report.confidence import reference_name
from baton.study.report.page import standings
from baton.study.report.page.answers import HIDDEN_ERROR, Answers
from baton.study.report.page.methods import method_figures
from baton.study.report.recommendation import basis
from baton.study.report.rule import Decision
from baton.study.report.verdict import Assessment
from baton.study.units import format_bytes, format_count


@dataclass(frozen=True)
class PageRun:
    """A run's results and answers, and where it is."""

    path: Path
    assessment: Assessment
    answers: Answers

    def without_text(self) -> Self:
        """The same with no word of a document, question or answer. An error may quote one."""
        ledger = copy.copy(self.assessment.ledger)
        ledger.finished = [
            {document: _hide_error(trial) for document, trial in trials.items()}
            for trials in ledger.finished
        ]
        ledger.dropped = {at: _reason(self.assessment.ledger, at) for at in ledger.dropped}
        assessment = replace(self.assessment, ledger=ledger)
        return replace(self, assessment=assessment, answers=self.answers.without_text())

    def figures(self, bars: Sequence[float]) -> dict[str, Any]:
        """All but the answers, with the findings at each of these bars."""
        assessment, decision = self.assessment, self.assessment.decision
        sample = decision.sample
        decisions = [Decision(sample, decision.given, bar) for bar in bars]
        results = {result.method: result for result in assessment.compared}
        return {
            "command": shlex.join(["baton", "report", str(self.path), "--metric", sample.metric]),
            "summary": self._summary(),
            "basis": basis(decision),
            "facts": list(self._facts()),
            "measure": sample.measure,
            "has_prices": bool(sample.cost_per_question),
            "reference": short_label(decision.reference),
            "reference_name": reference_name(decision),
            "sign_test": speed.sign_test(len(sample.documents))._asdict(),
            "bars": list(map(standings.at_bar, decisions)),
            "dropped": list(standings.dropped(decisions)),
            "methods": [
                {
                    "number": number,
                    **method_figures(decision, label, results.get(label)),
                    "standings": [standings.of_method(each, label) for each in decisions],
                }
                for number, label in enumerate(sample.methods, start=1)
            ],
        }

    def _summary(self) -> str:
        start = self.assessment.ledger.start
        models = " → ".join(dict.fromkeys([start.sender_model, start.receiver.model.name]))
        return f"{start.scenario} · {models} · {format_count(len(start.methods), 'method')}"

    def _facts(self) -> Iterator[tuple[str, str]]:
        ledger = self.assessment.ledger
        if ledger.start.task:
            yield "documents from", ledger.start.task
        if folder := ledger.start.sample:
            counts = f"{len(folder.unreadable):,} unreadable, {len(folder.left_out):,} left out"
            named = " ".join(folder.remarks()) if self.answers.has_text else ""
            yield "files", f"{len(folder.titles):,} used of {folder.files:,}; {counts}. {named}"
        if ready := ledger.agents:
            for role, agent in ready.agents.items():
                yield role, f"{agent.model}, on {agent.backend} ({agent.device}, {agent.dtype})"
            if self.answers.has_text:
                yield "prompt", ready.agents["receiver"].prompt
            yield "handshake", f"{format_bytes(ready.handshake_bytes)}, charged to no method"
        for name, peak in ledger.peak_memory_bytes.items():
            yield f"peak memory, {name}", format_bytes(peak)
        yield from ledger.start.environment.items()


def _reason(ledger: Ledger, method: int) -> str:
    """Why a method was dropped, unless that may quote an error, even one since put right."""
    reason = ledger.dropped[method]
    return "it failed" if reason.startswith("it failed") else reason


def _hide_error(trial: Trial) -> Trial:
    error, judge_error = (each and HIDDEN_ERROR for each in (trial.error, trial.judge_error))
    return replace(trial, error=error, judge_error=judge_error)
