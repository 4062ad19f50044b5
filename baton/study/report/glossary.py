"""What each measure and label means, for a reader who did not run the study."""

from collections.abc import Iterator

from baton.study.record.events import MethodInfo
from baton.study.record.ledger import Ledger
from baton.study.record.results import MethodResult
from baton.study.report.sample import Sample
from baton.study.statistics import Interval
from baton.study.units import format_cost, format_count

_MEASURES = {
    "contains": "the share of replies that hold a gold (known right) answer",
    "exact": "the share of replies that are a gold answer and no more",
    "f1": "how far a reply's words overlap with the gold (known right) answer's",
    "agreement": "how closely a reply matches the one that the receiver gave from the full text",
    "topic": "the share of right replies on what a conversation was about, which is scored apart",
    "kl": (
        "how far the receiver's predictions move from those with the full text, as the "
        "Kullback-Leibler divergence in nats per token; 0 is no change"
    ),
    "exp(−kl)": "how like the receiver's predictions are to those with the full text",
    "auc": "the chance that it ranks a token that is about to be needed above one that is not",
    "delta_ppl": "how much eviction raises the conversation's perplexity; 0 is no harm",
}
_DATA_SET_SCORES = {
    **_MEASURES,
    "hotpot_f1": _MEASURES["f1"],
    "recall": "the share of the gold answers that a reply holds",
    "any_found": _MEASURES["contains"],
    "right_number": "the share of a reply's numbers that are right",
    "choice": "the share of replies that pick the right choice",
}
_FIDELITIES = {
    "faithful": "follows a published method's rule and defaults",
    "adapted": "is a published method, changed for this setting",
    "inspired": "takes only the idea of a published method",
    "custom": "claims no published counterpart",
    "control": "is there to judge the others by",
}
_PRECISION = "precision_at_"


def quality(sample: Sample) -> str:
    """The one score by which methods are judged and answers are marked."""
    name = sample.measure
    opening = "The score is" if name == "score" else f"Quality goes by {name}:"
    return f"{opening} {_meaning(sample, name)}."


def origin(info: MethodInfo) -> str:
    """How closely a method's steps follow published ones."""
    said = [_FIDELITIES[each] for each in info.fidelity.split("+") if each in _FIDELITIES]
    if len(said) > 1:
        return f"One step {', and another '.join(said)}."
    return f"It {said[0]}." if said else ""


def explained(sample: Sample, result: MethodResult) -> Iterator[tuple[str, str, str]]:
    """Each of a method's measures, with its value and its meaning."""
    for name, interval in (result.intervals | result.measures).items():
        yield name, _written(interval, 3 if name == "kl" else 2), _meaning(sample, name)
    yield "answers", f"{result.questions:,}", "how many it was asked for"
    if result.failed:
        yield "failed", f"{result.failed:,}", "answers that ended in an error"
    if result.cut_off:
        yield "cut off", f"{result.cut_off:,}", "answers that reached the limit on their length"
    if result.judge_failed:
        yield "unscored", f"{result.judge_failed:,}", "answers on which the judge or scorer failed"
    if result.receiver_tokens_in:
        tokens = format_count(result.receiver_tokens_in, "token")
        yield "prompts", tokens, "in all, less what the receiver got as a cache"
    if result.cost is not None:
        yield "cost", format_cost(result.cost), "of all its tokens, at the scenario's prices"


def _meaning(sample: Sample, name: str) -> str:
    if name == "score":
        return _meaning_of_score(sample.ledger)
    if name.startswith(_PRECISION):
        depth = float(name.removeprefix(_PRECISION))
        return f"the share of kept tokens that are about to be needed, {depth:.0%} of the way in"
    return _MEASURES.get(name, "as the method measures it")


def _meaning_of_score(ledger: Ledger) -> str:
    if ledger.start.judge or ledger.start.scorer:
        return f"the mark from 0 to 1 that the {'judge' if ledger.start.judge else 'scorer'} gives"
    if ledger.document is None or any(each.facts for each in ledger.document.questions):
        return "the share of the expected facts that a reply holds"
    return _DATA_SET_SCORES[ledger.document.metric]


def _written(interval: Interval, decimals: int) -> str:
    """The range goes on a line of its own, so that a table of many stays narrow."""
    if interval.low is None:
        return f"{interval.mean:.{decimals}f}"
    return "{:.{n}f}\n{:.{n}f} to {:.{n}f}".format(
        interval.mean, interval.low, interval.high, n=decimals
    )
