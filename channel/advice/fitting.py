"""What the fitted codec could gain, where it was not tried."""

from baton.study.record.results import BASELINE, FLOOR
from baton.study.report.rule import Decision
from baton.study.timeline import Hop, first_token_time
from baton.study.units import format_bytes, format_seconds
from channel.advice.grid import FITTED_CODEC, Situation


def fit_prospect(situation: Situation, decision: Decision) -> str | None:
    """A bound from the run's own times: that of sending nothing, plus the cache's on the link."""
    sample = decision.sample
    is_timed = {BASELINE, FLOOR} <= set(sample.compared)
    if situation.shared is None or FITTED_CODEC in sample.methods or not is_timed:
        return None
    if situation.tokens >= situation.window:
        return None
    size = situation.cache_bytes(FITTED_CODEC)
    cache = Hop(down=True, bytes=size, read_s=0, blind_s=0, live_s=0, taking_s=0)
    soonest = float(first_token_time([cache], decision.time(FLOOR).mean, decision.given))
    text_s = decision.time(BASELINE).mean
    opening = (
        f"`{FITTED_CODEC}` was not tried, since it must be fitted for this model first, once. It "
        f"would send a document's whole cache in roughly {format_bytes(size)}"
    )
    if soonest >= text_s:
        return f"{opening}, which on this link could not beat text."
    return (
        f"{opening}, without seeing the question. At best its first token would come after "
        f"{format_seconds(soonest)}, against {format_seconds(text_s)} for text. --fit tries it, "
        "and takes some minutes more."
    )
