"""The one recommendation, as the terminal and the page both give it."""

from collections.abc import Iterator

from baton.labels import short_label
from baton.record import Record
from baton.study.record.results import BASELINE
from baton.study.report import confidence, gain, glossary
from baton.study.report.provenance import provenance
from baton.study.report.rule import Decision
from baton.study.report.sample import Sample
from baton.study.report.snippet import obstacle_to_use, snippet
from baton.study.units import format_bytes, format_count, format_seconds


class Recommendation(Record):
    """What to send, in plain words. docs/report.md describes each field."""

    title: str
    confidence: str
    prospect: str
    basis: str
    method: str | None
    """What the rest is about: the recommended method or, if that is text, the most promising
    one, provided that its measured score reaches the bar."""
    about: str
    gain: str
    cost: str
    needs: str
    code: str


def recommend(decision: Decision) -> Recommendation:
    """A decision in words."""
    chosen, promising, sample = decision.recommended, decision.most_promising, decision.sample
    is_worth_a_look = chosen == decision.reference and promising in decision.contenders
    method = promising if is_worth_a_look else chosen
    info = sample.methods[method] if method else None
    return Recommendation(
        title=confidence.title(chosen, decision.confident),
        confidence=confidence.confidence(decision, chosen, decision.confident),
        prospect=_prospect(decision),
        basis=basis(decision),
        method=method,
        about=info.usage.about if info and info.usage else "",
        gain=gain.gain(decision, method) if method else "",
        cost=gain.cheapest(decision),
        needs=needs(sample, method) if method else "",
        code=snippet(sample.ledger, info) if info and method != BASELINE else "",
    )


def headline(decision: Decision) -> str:
    """What to send, how sure that is and what it gains, as one paragraph."""
    said = recommend(decision)
    rest = [said.prospect, said.gain]
    if said.method == decision.recommended:
        rest.reverse()
    context = [*confidence.yardsticks(decision), said.cost]
    return " ".join(filter(None, [said.title, said.confidence, *rest, *context]))


def basis(decision: Decision) -> str:
    """How many questions and documents the recommendation rests on, and what weakens them."""
    sample, start = decision.sample, decision.sample.ledger.start
    if not sample.documents:
        return ""
    questions = format_count(int(sample.questions.sum()), "scored question")
    documents = format_count(len(sample.documents), "document")
    source = f" from {start.task}" if start.task else ""
    opening = f"This rests on {questions} about {documents}{source}."
    measure = [glossary.quality(sample), *provenance(sample.ledger)]
    cautions = [*_beyond_text(decision), *_cautions(sample)]
    return " ".join([opening, *cautions, *measure, *confidence.yardsticks(decision)])


def needs(sample: Sample, method: str) -> str:
    """What must be so for a method to be used."""
    if method == BASELINE:
        return ""
    return " ".join(_needs(sample, method)) or "Nothing special: any model can read what it sends."


def _prospect(decision: Decision) -> str:
    if decision.most_promising:
        return confidence.prospect(decision, decision.most_promising)
    if decision.confident or not decision.dropped_undecided:
        return ""
    return confidence.DROPPED.format(
        methods=", ".join(map(short_label, decision.dropped_undecided))
    )


def _beyond_text(decision: Decision) -> Iterator[str]:
    if not (rest := decision.beyond_text):
        return
    documents = format_count(len(decision.sample.beyond_text), "more document")
    best = f", where {rest.reference} scores best" if rest.shown else ""
    yield f"It does not hold for {documents} on which text failed{best}."


def _cautions(sample: Sample) -> Iterator[str]:
    ledger = sample.ledger
    counts = [trial.counts for trials in ledger.finished for trial in trials.values()]
    if ledger.trials_done < ledger.trials_due and not ledger.dropped:
        yield "The run is partial."
    answers = format_count(sum(each["questions"] for each in counts), "answer")
    if cut_off := sum(each["cut_off"] for each in counts):
        limit = format_count(ledger.start.receiver.style.answer_tokens, "token")
        yield f"Of {answers}, {cut_off:,} were cut off at {limit}."
    if failed := sum(each["failed"] for each in counts):
        yield f"Of {answers}, {failed:,} failed."
    if (folder := ledger.start.sample) and folder.unreadable:
        yield f"{format_count(len(folder.unreadable), 'file')} could not be read."


def _needs(sample: Sample, method: str) -> Iterator[str]:
    info, ledger = sample.methods[method], sample.ledger
    if info.aware:
        yield "The sender must have the question first, and sends again for each question."
    if info.caps.lookups:
        yield "The sender must stay within reach, to answer the receiver's lookups."
    if info.sends_cache:
        same = ledger.start.sender_model == ledger.start.receiver.model.name
        ends = "Both ends must run the same model" if same else "It is tied to these two models"
        yield f"{ends}, since it sends a KV cache: a model's state after reading the text."
    elif any(trial.counts["sender_tokens_out"] for trial in sample.trials.get(method, {}).values()):
        yield "The sender must run a model, which writes what is sent."
    for artefact in gain.artefacts_of(sample, method):
        yield (
            f"It needs an artefact, a file that is fitted once for the model: "
            f"{format_bytes(artefact.bytes)}, fitted in {format_seconds(artefact.fit_s)}."
        )
    if obstacle := obstacle_to_use(ledger, info):
        yield obstacle
