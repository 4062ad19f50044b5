"""What the rule finds at each bar on quality, before any time is known. The page looks it up."""

from collections.abc import Iterator, Sequence
from typing import Any

from baton.labels import short_label
from baton.study.report import confidence, gain, speed, wording
from baton.study.report.page.timings import first_question
from baton.study.report.rule import Decision


def at_bar(decision: Decision) -> dict[str, Any]:
    """What holds for the whole run. `unsure` is what to say where nothing is settled."""
    fallback = decision.reference if decision.shown else None
    return {
        "can_settle": decision.can_settle,
        "unsure": {
            "title": confidence.title(fallback, confident=False),
            "confidence": confidence.confidence(decision, fallback, confident=False),
        },
        "cheapest": gain.cheapest(decision),
        "notes": list(wording.notes(decision)),
    }


def of_method(decision: Decision, method: str) -> dict[str, Any]:
    """A method's finding, with what to say should it be recommended or the most promising."""
    finding, is_shown = decision.findings.get(method), method in decision.shown
    return {
        "finding": finding,
        "shown": is_shown,
        "contender": method in decision.contenders,
        "kept": decision.kept[method].interval.model_dump() if finding else None,
        "confidence": confidence.confidence(decision, method, confident=True) if is_shown else "",
        "prospect": confidence.prospect(decision, method) if finding == "undecided" else "",
    }


def dropped(decisions: Sequence[Decision]) -> Iterator[dict[str, Any]]:
    """Each dropped method's trials beside the reference's, and the bars that leave it open."""
    ledger = decisions[0].sample.ledger
    for number in ledger.dropped:
        label = ledger.start.methods[number].label
        then = [decision.as_far_as(number) for decision in decisions]
        is_open = [each.findings.get(label, "ruled out") != "ruled out" for each in then]
        if any(is_open):
            sample = then[0].sample
            yield {
                "label": short_label(label),
                "open": is_open,
                "own": first_question(sample.trials_of(label)),
                "reference": first_question(sample.trials_of(then[0].reference)),
                "sign_test": speed.sign_test(len(sample.documents))._asdict(),
            }
