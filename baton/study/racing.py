"""Racing: which methods need no more documents, since they are beaten on those so far.

Dropping a method cannot get another recommended wrongly. The run never stops early for a good
result, and the verdict's test allows for the dropped methods as if they had run to the end. What
it risks is missing a good method, so each is judged anew after every document, and goes on from
where it was if the cause is gone.
"""

from baton.study.record.ledger import Ledger
from baton.study.record.results import BASELINE
from baton.study.report.rule import Decision
from baton.study.report.sample import Sample
from baton.study.timeline import Conditions

FEWEST_DOCUMENTS = 3
"""No method is judged on fewer."""


def beaten_methods(ledger: Ledger, share: float) -> dict[int, str]:
    """Why each beaten method is, by its number, on the run's own link."""
    now = Decision(Sample(ledger, "score"), Conditions.on(ledger.start.link), share)
    reasons = {
        number: _why_beaten(info.label, now.as_far_as(number), now)
        for number, info in enumerate(ledger.start.methods)
        if info.is_hand_off
        and info.label != BASELINE
        and len(ledger.finished[number]) < ledger.start.documents
    }
    return {number: reason for number, reason in reasons.items() if reason}


def _why_beaten(method: str, then: Decision, now: Decision) -> str | None:
    """`then` is the decision on the method's own documents, and `now` that on all so far."""
    sample = then.sample
    if not sample.has_baseline:
        return None
    if failed := sample.left_out.get(method):
        return f"it failed where text answered: {sample.trials[method][failed[0]].error}"
    if len(sample.documents) < FEWEST_DOCUMENTS:
        return None
    if then.is_faster(BASELINE, method):
        return "it is slower than text"
    if method not in then.kept:
        return None
    if then.findings[method] == "ruled out":
        return f"it keeps only {then.kept[method].interval.mean:.0%} of text's {sample.measure}"
    rivals = (label for label in now.ranking if label != method and _leads(label, now))
    return next(filter(None, (_why_behind(method, rival, then, now) for rival in rivals)), None)


def _why_behind(method: str, rival: str, then: Decision, now: Decision) -> str | None:
    if not then.is_faster(rival, method):
        is_no_sooner = then.time(rival).mean <= then.time(method).mean
        if is_no_sooner and method not in then.contenders:
            return f"it falls short of the bar, which {rival} reaches as soon"
        return None
    if rival in now.shown:
        return f"{rival} is faster, and is shown to keep the quality"
    if _is_on_course(rival, now):
        return f"{rival} is faster, and on course to be shown to keep the quality"
    scores_more = then.kept[method].interval.mean > now.kept[rival].interval.mean
    if scores_more or _is_on_course(method, then):
        return None
    return f"{rival} is faster, and scores as well"


def _leads(method: str, decision: Decision) -> bool:
    """Whether it would be recommended over text, if its score were shown to be as measured."""
    reaches_share = method in decision.kept and method in decision.contenders
    return reaches_share and decision.is_faster(method, BASELINE)


def _is_on_course(method: str, decision: Decision) -> bool:
    """Whether it will be shown to keep the share by the run's end, if it goes on as it has."""
    sample = decision.sample
    growth = sample.ledger.start.documents / len(sample.tried)
    return decision.kept[method].would_be_shown(decision.share, growth)
