"""What to send and how sure that is, in sentences that hold on any link.

Each is for a choice that the caller has made, so that the page can be given them for every choice.
"""

from collections.abc import Iterator

from baton.labels import short_label
from baton.study.record.results import BASELINE
from baton.study.report.rule import Decision
from baton.study.report.speed import FEWEST_DOCUMENTS
from baton.study.units import format_count

DROPPED = "Dropped, but not ruled out: {methods}."

_NOTHING_TO_COMPARE = (
    "Without its answers, the others can only be ranked by gold `answers` or drafted questions."
)


def title(chosen: str | None, confident: bool) -> str:
    """The recommendation in a few words."""
    if chosen is None:
        return "There is no recommendation."
    what = "text in full" if chosen == BASELINE else short_label(chosen)
    return f"Send {what}." if confident else f"Send {what}, for now."


def confidence(decision: Decision, chosen: str | None, confident: bool) -> str:
    """How sure it is that this is the method to send."""
    if obstacle := _obstacle(decision):
        return obstacle
    if chosen in decision.kept:
        kept = decision.kept[chosen].interval
        return (
            f"It keeps {share_of_score(decision, kept.mean)}. With 95% confidence it keeps at "
            f"least {kept.low:.0%}, and the bar is {decision.share * 100:g}%."
        )
    bar = share_of_score(decision, decision.share)
    if confident:
        return f"No other method is both faster and able to keep {bar}."
    if len(decision.sample.documents) < FEWEST_DOCUMENTS:
        return (
            f"It is the safe choice: it takes {FEWEST_DOCUMENTS} documents to tell times apart, "
            f"and more to show that a method keeps {bar}."
        )
    return f"It is the safe choice: the sample is too small to show that a faster one keeps {bar}."


def prospect(decision: Decision, method: str) -> str:
    """How near an undecided method is to being shown, and what would settle it."""
    kept = decision.kept[method].interval
    settling = "That is so near the bar that more questions are unlikely to settle it."
    if more := decision.shortfall_of(method):
        settling = (
            f"About {format_count(more.questions, 'more question')}, on "
            f"{format_count(more.documents, 'more document')}, would settle it."
        )
    return (
        f"The most promising undecided method is {short_label(method)}, which keeps "
        f"{kept.mean:.0%} (between {kept.low:.0%} and {kept.high:.0%}). {settling}"
    )


def yardsticks(decision: Decision) -> Iterator[str]:
    """What the scores are measured against, where that is not simply the gold answers."""
    sample = decision.sample
    if decision.shown and not sample.has_baseline:
        failure = _text_failure(decision).removesuffix(".")
        yield f"{decision.reference} scores best and is the reference, since {failure}."
    if sample.is_relative and sample.floor is not None and not decision.floor_passes:
        yield f"With nothing sent (none), {sample.measure} is {sample.floor:.2f}."


def reference_name(decision: Decision) -> str:
    """What the methods are held to."""
    return "the full text" if decision.reference == BASELINE else short_label(decision.reference)


def share_of_score(decision: Decision, share: float) -> str:
    """As in `90% of the full text's score of 0.75`."""
    sample = decision.sample
    percent = f"{share * 100:g}%" if share == decision.share else f"{share:.0%}"
    if sample.is_relative:
        return f"{percent} {sample.measure} with the full text's answers"
    score = sample.scores[decision.reference]
    return f"{percent} of {reference_name(decision)}'s {sample.metric} of {score:.2f}"


def _obstacle(decision: Decision) -> str | None:
    sample = decision.sample
    if not sample.tried:
        return "No document has been through every method yet."
    if BASELINE not in sample.methods:
        return "The run does not have `text` among the methods to judge the others by."
    if not decision.shown:
        lack = "" if sample.scores or not sample.hand_offs else f" {_NOTHING_TO_COMPARE}"
        return f"That is because {_text_failure(decision)}{lack}"
    safe = "It is the safe choice"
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
