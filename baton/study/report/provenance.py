"""Who wrote a run's questions and scored its answers, where that was a model or a plugin."""

from collections.abc import Iterator

from baton.study.record.ledger import Ledger
from baton.study.units import format_count


def provenance(ledger: Ledger) -> Iterator[str]:
    """A sentence on each, and one on the answers that could not be scored."""
    start = ledger.start
    if start.questions_by:
        models = " and ".join(start.questions_by)
        yield f"It has model-written questions and gold answers, written by {models}."
    if start.judge:
        standard = "the full text's answers" if start.judged_against_text else "what was expected"
        yield f"The score is a model's judgement: {start.judge} held each reply to {standard}."
    if start.scorer:
        yield f"The score comes from the scorer {start.scorer}."
    failures = [
        t for trials in ledger.finished for t in trials.values() if t.judge_error is not None
    ]
    if failures:
        answers = format_count(sum(trial.counts["judge_failed"] for trial in failures), "answer")
        marker = "judge" if start.judge else "scorer"
        yield f"The {marker} failed on {answers}; the first error: {failures[0].judge_error}"
