"""Each method's words and figures, as far as they hold on any link and at any bar."""

from dataclasses import replace
from statistics import fmean
from typing import Any

from baton.labels import short_label
from baton.study.price import Tokens, total_cost
from baton.study.record.ledger import stack_trials
from baton.study.record.results import BASELINE, FLOOR, MethodResult
from baton.study.report import confidence, gain, glossary, speed
from baton.study.report.page import timings
from baton.study.report.recommendation import needs
from baton.study.report.rule import Decision
from baton.study.report.sample import Sample
from baton.study.report.snippet import snippet
from baton.study.timeline import CASES, Conditions


def method_figures(decision: Decision, label: str, result: MethodResult | None) -> dict[str, Any]:
    """A method as the page knows it. One that the verdict does not compare has no `trials`."""
    sample, ranking = decision.sample, decision.ranking
    info, is_dropped = sample.methods[label], label not in sample.trials
    described = {
        "label": short_label(label),
        "full_label": label,
        "title": confidence.title(label, confident=True),
        "about": info.usage.about if info.usage else "",
        "origin": glossary.origin(info),
        "needs": needs(sample, label) if info.is_hand_off else "",
        "code": snippet(sample.ledger, info) if info.is_hand_off and label != BASELINE else "",
        "measures": list(glossary.explained(sample, result)) if result else [],
        "rank": ranking.index(label) if label in ranking else len(ranking),
        "is_text": label == BASELINE,
        "is_hand_off": info.is_hand_off,
        "is_dropped": is_dropped,
        "sends_cache": info.sends_cache,
    }
    return described | _compared(decision, label) if label in sample.compared else described


def _compared(decision: Decision, label: str) -> dict[str, Any]:
    sample = decision.sample
    trials, artefacts = sample.trials_of(label), gain.artefacts_of(sample, label)
    stacked, as_measured = stack_trials(trials), Conditions.on(sample.ledger.start.link)
    spent = {case: stacked.median_time_spent(replace(as_measured, case=case)) for case in CASES}
    fitted = {name: sum(getattr(each, name) for each in artefacts) for name in ("bytes", "fit_s")}
    return {
        "score": sample.scores.get(label),
        "bytes": sample.bytes_per_question[label],
        "traffic": gain.traffic(decision, label) if label in decision.kept else "",
        "artefact": fitted if artefacts else None,
        "tie_order": speed.tie_order(sample, sample.compared).index(label),
        "sender_s": {case: each.sender_s for case, each in spent.items()},
        "receiver_s": spent["warm"].receiver_s,
        "trials": timings.first_question(trials),
        "later_trials": timings.later_question(trials, _share_to_repeat(sample, label)),
        "by_question": _by_question(sample, label),
    }


def _mean_count(sample: Sample, label: str, name: str) -> float:
    return fmean(trial.counts[name] for trial in sample.trials_of(label))


def _for_each_question(sample: Sample, label: str, name: str) -> float:
    return _mean_count(sample, label, name) / _mean_count(sample, label, "questions")


def _share_to_repeat(sample: Sample, label: str) -> float:
    """How much of its work on the first question the receiver does again for a later one.

    Baton's own receiver keeps its prefill of a blind transfer, and so reads only the question. That
    was timed if some method sent no text, and otherwise goes by its share of the tokens.
    """
    info, prompt = sample.methods[label], _for_each_question(sample, label, "receiver_tokens_in")
    is_read_again = info.aware or info.caps.lookups or sample.ledger.start.receiver.model.server
    if is_read_again or info.sends_cache or not (prompt and sample.has_baseline):
        return 1
    infos = (sample.methods[each] for each in sample.compared)
    textless = [m.label for m in infos if m.label == FLOOR or (m.sends_cache and not m.aware)]
    if textless:
        question_s = min(_mean_receiver_s(sample, each) for each in textless)
        return min(question_s / _mean_receiver_s(sample, label), 1)
    source = fmean(trial.source_tokens for trial in sample.trials_of(BASELINE))
    question = _for_each_question(sample, BASELINE, "receiver_tokens_in") - source
    return min(max(question / prompt, 0), 1)


def _mean_receiver_s(sample: Sample, label: str) -> float:
    return fmean(map(timings.receiver_s, sample.trials_of(label)))


def _by_question(sample: Sample, label: str) -> dict[str, tuple[float, float]]:
    """What a document's first question takes, and each one after it."""
    info, questions = sample.methods[label], _mean_count(sample, label, "questions")
    once = _mean_count(sample, label, "shared_bytes")
    each = sample.bytes_per_question[label] - once / questions
    sender, receiver = (
        Tokens(*(_mean_count(sample, label, f"{role}_tokens_{way}") for way in ("in", "out")))
        for role in ("sender", "receiver")
    )
    prices, nothing = sample.ledger.start.prices, Tokens(0, 0)
    sending = total_cost(prices, {"sender": sender, "receiver": nothing}) or 0
    answering = (total_cost(prices, {"sender": nothing, "receiver": receiver}) or 0) / questions
    cost = sending + answering, answering
    if info.aware and not info.sends_cache:  # The sender's model reads the source each time.
        cost = (sending / questions + answering,) * 2
    tokens = receiver.read / questions
    return {"bytes": (once + each, each), "tokens": (tokens, tokens), "cost": cost}
