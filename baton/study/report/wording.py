"""A decision in plain sentences."""

import math
from collections.abc import Iterator, Sequence

from baton.study.link import Link
from baton.study.record.results import BASELINE, Standing
from baton.study.report.rule import Decision
from baton.study.report.speed import FEWEST_DOCUMENTS, Range
from baton.study.timeline import CASES
from baton.study.units import format_bytes, format_cost, format_count, format_rate, format_seconds

_NOTHING_TO_COMPARE = (
    "Without its answers, the others can only be ranked by gold `answers` or drafted questions."
)


def headline(decision: Decision) -> str:
    """What to send, how sure that is, and what would make it surer."""
    if obstacle := _obstacle(decision):
        return obstacle
    chosen, reference, bar = decision.recommended, decision.reference, _bar(decision)
    if chosen and chosen != reference:
        opening = (
            f"Send {chosen}. It is shown, with 95% confidence, to keep {bar}, and its first token "
            f"comes after {_time(decision, chosen)}, against {_time(decision, reference)} for "
            f"{reference}."
        )
    elif decision.confident:
        opening = f"Send {reference}. No method is both faster and able to keep {bar}."
    else:
        opening = (
            f"Send {reference} for now, as the safe choice: the sample is too small to show that a "
            f"faster method keeps {bar}."
        )
    context = [*_without_text(decision), *_floor(decision)]
    return " ".join([opening, *context, *_prospect(decision), *_cheapest(decision)])


def details(decision: Decision, link: Link) -> Iterator[str]:
    """What the headline rests on: the rule, the sample, and how the choice moves with the link."""
    sample = decision.sample
    if decision.kept:
        candidates = len(decision.kept) + len(sample.ledger.dropped)
        yield (
            f"The rule: recommend the fastest method that is shown to keep {_bar(decision)}, "
            f"allowing for {format_count(candidates, 'candidate')}. A tie goes to text."
        )
    if sample.documents:
        yield f"{_documents(decision)} Times are for {link}, with {CASES[decision.given.case]}."
    for label, failed in sample.left_out.items():
        if label != BASELINE:
            yield (
                f"{label} is left out, since it failed on {format_count(len(failed), 'document')} "
                f"that {sample.chosen_by} answered: {sample.trials[label][failed[0]].error}"
            )
    yield from _dropped(decision)
    if decision.ranking and not sample.has_baseline:
        yield f"The methods that answered, {_ranks(decision)}."
    if (rest := decision.beyond_text) and rest.ranking:
        failed_on = format_count(len(rest.sample.documents), "document")
        yield f"On {failed_on} that text failed on, the methods that answered, {_ranks(rest)}."
    yield from _as_measured(decision)
    yield from _other_links(decision)
    if controls := [label for label in decision.passing if label not in decision.contenders]:
        yield f"The share is also reached without handing the source over: {', '.join(controls)}."


def payback(decision: Decision, result: Standing) -> str | None:
    """When fitting an artefact and sending it once has been won back in first tokens."""
    if not result.artefact_bytes or result.method not in decision.kept:
        return None
    if not decision.sample.has_baseline:
        return None
    cost = (
        f"{result.method} needs an artefact of {format_bytes(result.artefact_bytes)}, fitted "
        f"in {format_seconds(result.fit_s)}"
    )
    saved = decision.time(BASELINE).mean - decision.time(result.method).mean
    if saved <= 0 or not decision.is_faster(result.method, BASELINE):
        return f"{cost}. On this link it is no faster than text, so that never pays for itself."
    once = result.fit_s + result.artefact_bytes * 8 / float(decision.given.down)
    transfers = format_count(math.ceil(once / saved), "transfer")
    return (
        f"{cost}. It saves {format_seconds(saved)} a transfer over text, so fitting it and "
        f"sending it once pays for itself after {transfers}."
    )


def _obstacle(decision: Decision) -> str | None:
    sample = decision.sample
    if not sample.tried:
        return "There is no recommendation yet: no document has been through every method."
    if BASELINE not in sample.methods:
        return "There is no recommendation without `text` among the methods to judge the others by."
    if decision.recommended is None:
        lack = "" if sample.scores or not sample.hand_offs else f" {_NOTHING_TO_COMPARE}"
        return f"There is no recommendation, since {_text_failure(decision)}{lack}"
    safe = "Send text for now, as the safe choice"
    if not sample.scores:
        return f"{safe}: no question that it answered has a gold answer. Give gold `answers`."
    if not decision.contenders:
        return f"{safe}: its {sample.metric} is 0, so these questions cannot tell methods apart."
    if decision.floor_passes:
        return (
            f"{safe}: with nothing sent, {sample.measure} is already {sample.floor:.2f}, so these "
            "questions cannot tell methods apart. Ask what only the documents can answer."
        )
    return None


def _text_failure(decision: Decision) -> str:
    sample = decision.sample
    return f"text failed on every document: {sample.trials[BASELINE][min(sample.tried)].error}"


def _without_text(decision: Decision) -> Iterator[str]:
    if not decision.sample.has_baseline:
        failure = _text_failure(decision).removesuffix(".")
        yield f"{decision.reference} scores best and is the reference, since {failure}."


def _floor(decision: Decision) -> Iterator[str]:
    sample = decision.sample
    if sample.is_relative and sample.floor is not None:
        yield f"With nothing sent (none), {sample.measure} is {sample.floor:.2f}."


def _ranks(decision: Decision) -> str:
    sample = decision.sample
    ranks = ", ".join(f"{label} {sample.scores[label]:.2f}" for label in decision.ranking)
    return f"by {sample.measure}: {ranks}"


def _prospect(decision: Decision) -> Iterator[str]:
    if (label := decision.most_promising) is None:
        if decision.confident:
            return
        if dropped := decision.dropped_undecided:
            yield f"Dropped, but not ruled out: {', '.join(dropped)}."
        else:
            yield f"Times need {FEWEST_DOCUMENTS} documents or more to be told apart."
        return
    kept = decision.kept[label].interval
    yield (
        f"The most promising undecided method is {label}, which keeps {kept.mean:.0%} "
        f"({kept.low:.0%} to {kept.high:.0%}), with its first token after {_time(decision, label)}."
    )
    if more := decision.shortfall:
        yield (
            f"About {format_count(more.questions, 'more question')}, on "
            f"{format_count(more.documents, 'more document')}, would settle it."
        )
    else:
        yield "That is so near the bar that more questions are unlikely to settle it."


def _cheapest(decision: Decision) -> Iterator[str]:
    if (label := decision.cheapest) is None:
        return
    costs = {m: format_cost(cost * 1000) for m, cost in decision.sample.cost_per_question.items()}
    reference = decision.reference
    beside = "" if label == reference else f", against {costs[reference]} for {reference}"
    yield (
        f"The cheapest method that reaches the share is {label}, at {costs[label]} for 1,000 "
        f"questions{beside}."
    )
    if (shown := decision.cheapest_of(decision.shown)) and shown != label:
        yield f"That is only as measured: of those shown to keep the share, {shown} costs least."


def _dropped(decision: Decision) -> Iterator[str]:
    ledger = decision.sample.ledger
    for number, reason in sorted(ledger.dropped.items()):
        tried = format_count(len(ledger.finished[number]), "document")
        label = ledger.start.methods[number].label
        yield f"{label} was dropped after {tried}: {reason.removesuffix('.')}."
    if ledger.dropped:
        yield (
            f"Methods were dropped for {ledger.start.link} and a warm sender. "
            "`baton run --resume` gives them the other documents too."
        )


def _documents(decision: Decision) -> str:
    sample = decision.sample
    sentence = (
        f"Score, time and bytes are compared on {format_count(len(sample.documents), 'document')}"
        f" with {format_count(int(sample.questions.sum()), 'scored question')}"
    )
    reasons = []
    if failed := len(sample.tried) - len(sample.documents):
        reasons.append(f"{failed:,} on which {sample.chosen_by} failed")
    if (untried := sample.ledger.start.documents - len(sample.tried)) > 0:
        reasons.append(f"{untried:,} that not every method has tried")
    return f"{sentence}, leaving out {' and '.join(reasons)}." if reasons else f"{sentence}."


def _as_measured(decision: Decision) -> Iterator[str]:
    fastest, smallest, sample = decision.fastest, decision.smallest, decision.sample
    if fastest is None or smallest is None:
        return
    time, sizes = decision.time(fastest), sample.bytes_per_question
    spread = tied = beside = ""
    if time.low is not None and time.high is not None:
        spread = f" ({format_seconds(time.low)} to {format_seconds(time.high)})"
    if ties := decision.ties(fastest, decision.contenders):
        tied = f", in a tie with {', '.join(ties)}"
    if smallest != BASELINE and sample.has_baseline:
        beside = f", against {format_bytes(sizes[BASELINE])} for text"
    yield (
        f"Reaching {_bar(decision)} as measured, whether shown or not: "
        f"{len(decision.contenders)} of {format_count(len(sample.methods), 'method')}. "
        f"The fastest is {fastest}, at {format_seconds(time.mean)}{spread}{tied}. The smallest is "
        f"{smallest}, at {format_bytes(sizes[smallest])} for each question{beside}."
    )


def _other_links(decision: Decision) -> Iterator[str]:
    recommended, fastest = decision.ranges(decision.shown), decision.ranges(decision.contenders)
    if len(recommended) > 1:
        yield f"By bandwidth, the recommendation is {_list_ranges(recommended)}."
    if len(fastest) > 1 and fastest != recommended:
        yield f"By bandwidth, the fastest as measured is {_list_ranges(fastest)}."
    caches = {label for label, info in decision.sample.methods.items() if info.sends_cache}
    if first := decision.crossover:
        yield f"As measured, a cache beats text {_span(first)}, starting with {first.method}."
    elif not decision.sample.has_baseline:
        return
    elif decision.kept and caches.intersection(decision.contenders):
        yield "No cache that reaches the share is shown to beat text at any bandwidth."
    elif decision.kept and caches:
        yield "No method that sends a cache reaches the share."


def _list_ranges(ranges: Sequence[Range]) -> str:
    return "; ".join(f"{each.method} {_span(each)}" for each in ranges)


def _span(rates: Range) -> str:
    ends = ("from", rates.low), ("up to", rates.high)
    words = [f"{word} {format_rate(rate)}" for word, rate in ends if rate]
    return " ".join(words) or "at any bandwidth"


def _bar(decision: Decision) -> str:
    sample, reference = decision.sample, decision.reference
    if sample.is_relative:
        return f"{decision.share * 100:g}% {sample.measure} with the full text's answers"
    return (
        f"{decision.share * 100:g}% of {reference}'s {sample.metric} of "
        f"{sample.scores[reference]:.2f}"
    )


def _time(decision: Decision, method: str) -> str:
    return format_seconds(decision.time(method).mean)
