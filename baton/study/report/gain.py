"""What a method gains over the full text, in time, bytes and money."""

import math

from baton.labels import short_label
from baton.observations import ArtefactInfo
from baton.study.report.confidence import reference_name
from baton.study.report.rule import Decision
from baton.study.report.sample import Sample
from baton.study.units import format_bytes, format_cost, format_count, format_seconds

PHRASES = {
    "time": "{method} gives its first token after {time}, against {baseline} for {reference}.",
    "payback": (
        "Saving {saved} a transfer, its artefact pays for its fitting and sending after "
        "{transfers}."
    ),
    "no_payback": "On this link it is no faster than text, so its artefact never pays for itself.",
}
"""The sentences that depend on the link. The page fills them in as its controls move."""


def gain(decision: Decision, method: str) -> str:
    """A method's time and bytes beside the reference's. The reference itself gains nothing."""
    if method == decision.reference:
        return ""
    time = PHRASES["time"].format(
        method=short_label(method),
        time=format_seconds(decision.time(method).mean),
        baseline=format_seconds(decision.time(decision.reference).mean),
        reference=reference_name(decision),
    )
    return f"{time} {traffic(decision, method)} {payback(decision, method)}".strip()


def traffic(decision: Decision, method: str) -> str:
    """A method's bytes beside the reference's."""
    sizes = decision.sample.bytes_per_question
    return (
        f"It sends {format_bytes(sizes[method])} for each question, against "
        f"{format_bytes(sizes[decision.reference])}."
    )


def payback(decision: Decision, method: str) -> str:
    """When fitting a method's artefact and sending it once has been won back in first tokens."""
    reference, artefacts = decision.reference, artefacts_of(decision.sample, method)
    if not (artefacts and method in decision.kept and decision.sample.has_baseline):
        return ""
    saved = decision.time(reference).mean - decision.time(method).mean
    if saved <= 0 or not decision.is_faster(method, reference):
        return PHRASES["no_payback"]
    once = sum(each.fit_s + each.bytes * 8 / float(decision.given.down) for each in artefacts)
    transfers = format_count(math.ceil(once / saved), "transfer")
    return PHRASES["payback"].format(saved=format_seconds(saved), transfers=transfers)


def artefacts_of(sample: Sample, method: str) -> list[ArtefactInfo]:
    """What was fitted for a method."""
    fitted = sample.ledger.artefacts
    return [fitted[recipe] for recipe in sample.methods[method].recipes if recipe in fitted]


def cheapest(decision: Decision) -> str:
    """Which method's tokens cost least, if the run has prices."""
    if (label := decision.cheapest) is None:
        return ""
    costs = {m: format_cost(cost * 1000) for m, cost in decision.sample.cost_per_question.items()}
    reference = decision.reference
    beside = "" if label == reference else f", against {costs[reference]} for {reference}"
    sentence = (
        f"The cheapest method that reaches the bar is {label}, at {costs[label]} for 1,000 "
        f"questions{beside}."
    )
    if (shown := decision.cheapest_of(decision.shown)) and shown != label:
        sentence += f" That is only as measured: of those shown to reach it, {shown} costs least."
    return sentence
