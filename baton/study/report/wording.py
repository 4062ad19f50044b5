"""What a recommendation rests on, in plain sentences."""

from collections.abc import Iterator, Sequence

from baton.study.link import Link
from baton.study.record.results import BASELINE
from baton.study.report.confidence import share_of_score
from baton.study.report.rule import Decision
from baton.study.report.speed import Range
from baton.study.timeline import CASES
from baton.study.units import format_bytes, format_count, format_rate, format_seconds


def details(decision: Decision, link: Link) -> Iterator[str]:
    """What the headline rests on, and how the choice moves with the link."""
    yield from notes(decision)
    if decision.sample.documents:
        yield f"Times are for {link}, with {CASES[decision.given.case]}."
    yield from _as_measured(decision)
    yield from _other_links(decision)


def notes(decision: Decision) -> Iterator[str]:
    """The rule, the sample and the methods that are not compared. These hold on any link."""
    sample = decision.sample
    if decision.kept:
        candidates = len(decision.kept) + len(sample.ledger.dropped)
        bar = share_of_score(decision, decision.share)
        yield (
            f"The rule: recommend the fastest method that is shown to keep {bar}, "
            f"allowing for {format_count(candidates, 'candidate')}. A tie goes to text."
        )
    if sample.documents:
        yield _documents(decision)
    for label, failed in sample.left_out.items():
        if label != BASELINE:
            yield (
                f"{label} is left out, since it failed on {format_count(len(failed), 'document')} "
                f"that {sample.chosen_by} answered: {sample.trials[label][failed[0]].error}"
            )
    yield from dropped(decision)
    if decision.ranking and not sample.has_baseline:
        yield f"The methods that answered, {_ranks(decision)}."
    if (rest := decision.beyond_text) and rest.ranking:
        failed_on = format_count(len(rest.sample.documents), "document")
        yield f"On {failed_on} that text failed on, the methods that answered, {_ranks(rest)}."
    if controls := [label for label in decision.passing if label not in decision.contenders]:
        yield f"The bar is also reached without handing the source over: {', '.join(controls)}."


def _ranks(decision: Decision) -> str:
    sample = decision.sample
    ranks = ", ".join(f"{label} {sample.scores[label]:.2f}" for label in decision.ranking)
    return f"by {sample.measure}: {ranks}"


def dropped(decision: Decision) -> Iterator[str]:
    """A sentence for each method that was dropped."""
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
        f"Reaching {share_of_score(decision, decision.share)} as measured, whether shown or not: "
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
        yield "No cache that reaches the bar is shown to beat text at any bandwidth."
    elif decision.kept and caches:
        yield "No method that sends a cache reaches the bar."


def _list_ranges(ranges: Sequence[Range]) -> str:
    return "; ".join(f"{each.method} {_span(each)}" for each in ranges)


def _span(rates: Range) -> str:
    ends = ("from", rates.low), ("up to", rates.high)
    words = [f"{word} {format_rate(rate)}" for word, rate in ends if rate]
    return " ".join(words) or "at any bandwidth"
