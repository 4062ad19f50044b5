"""A run's recommendation in the terminal, as JSON and as a page, for every command that ends so."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from baton.errors import BatonError, InputError
from baton.handoff.usage import usage_of
from baton.labels import parse_label, short_label
from baton.study.comparison import Comparison
from baton.study.record.events import MethodInfo
from baton.study.record.ledger import Ledger
from baton.study.record.transcript import find_transcript, read_events
from baton.study.report.page.answers import Answers
from baton.study.report.page.render import render_page
from baton.study.report.page.run import PageRun
from baton.study.report.recommendation import recommend
from baton.study.report.verdict import Assessment
from baton.study.timeline import Conditions
from baton.study.units import format_bytes
from channel.tui.safe import say, say_paragraph

_HOLDS_TEXT = (
    "It holds the text of your documents, questions and answers. `--no-text` leaves them out."
)


@dataclass(frozen=True)
class RunWithAnswers:
    """A recorded run, read once for both its verdict and its page."""

    path: Path
    ledger: Ledger
    answers: Answers

    @classmethod
    def read(cls, run: Path) -> Self:
        """The run in this folder or transcript."""
        ledger = Ledger()
        answers = Answers(ledger.follow(read_events(run)))
        methods = tuple(map(_with_usage, ledger.start.methods))
        ledger.start = ledger.start.model_copy(update={"methods": methods})
        return cls(run, ledger, answers)


def report_fields(assessment: Assessment) -> dict[str, Any]:
    """What `baton report --json` gives beside the run's name and its methods' summaries."""
    return {
        "link": assessment.link.model_dump(exclude={"pace"}),
        "case": assessment.given.case,
        "verdict": assessment.verdict().model_dump(),
        "recommendation": recommend(assessment.decision).model_dump(),
        "peak_memory_bytes": assessment.ledger.peak_memory_bytes,
    }


def print_recommendation(assessment: Assessment) -> None:
    """What to send, how sure that is, what it gains and needs, and the lines that apply it."""
    decision = assessment.decision
    said = recommend(decision)
    sureness = "Confident" if decision.confident else "Not confident"
    how_sure = [
        ("How sure", f"{sureness}. {said.confidence}"),
        ("Evidence", said.basis),
        ("Still open", said.prospect),
    ]
    method = [("What it does", said.about), ("Gain", said.gain), ("Needs", said.needs)]
    say("")
    say_paragraph(said.title, "bold")
    if said.method == decision.reference:
        _print_labelled(how_sure)
    elif said.method == decision.recommended:
        _print_labelled([*method, *how_sure])
    else:
        _print_labelled(how_sure)
        say("")
        say_paragraph(f"Worth a closer look: {short_label(said.method or '')}", "bold")
        _print_labelled(method)
    _print_labelled([("Cost", said.cost)])
    if said.code:
        say("")
        say("In Python:", "bold")
        for line in said.code.splitlines():
            say(line, "cyan")


def print_details(assessment: Assessment) -> None:
    """What the recommendation rests on, and how it moves with the link."""
    say("")
    for sentence in assessment.verdict().sentences[1:]:
        say_paragraph(sentence, "dim")
    peaks = assessment.ledger.peak_memory_bytes
    if listed := ", ".join(f"{role} {format_bytes(peak)}" for role, peak in peaks.items()):
        say_paragraph(f"Peak memory: {listed}.", "dim")


def write_page(
    run: RunWithAnswers, assessment: Assessment, as_json: bool = False, with_text: bool = True
) -> Path:
    """Write the run's report.html, and say where it is and what it holds."""
    page = find_transcript(run.path).with_name("report.html")
    html = render_page([PageRun(run.path, assessment, run.answers)], with_text=with_text)
    return _save(html, page, as_json, with_text)


def write_comparison(
    folders: Sequence[Path], comparison: Comparison, share: float, as_json: bool, with_text: bool
) -> Path:
    """Write the same page for several runs, as comparison.html in the first one's folder."""
    link, runs = comparison.link, []
    given = Conditions.on(link, comparison.case)
    for run in map(RunWithAnswers.read, folders):
        assessment = Assessment(run.ledger, link, given, comparison.metric, share)
        runs.append(PageRun(run.path, assessment, run.answers))
    page = find_transcript(folders[0]).with_name("comparison.html")
    return _save(render_page(runs, comparison, with_text=with_text), page, as_json, with_text)


def _save(html: str, page: Path, as_json: bool, with_text: bool) -> Path:
    """With JSON the page is an extra: what is said of it goes to standard error, even a failure."""
    try:
        page.write_text(html, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        fault = f"{page} cannot be written: {error.strerror}"
        if not as_json:
            raise BatonError(fault) from error
        say(fault, "yellow", stderr=True)
        return page
    say(f"The report is {page}", stderr=as_json)
    if with_text:
        say_paragraph(_HOLDS_TEXT, "yellow", stderr=as_json)
    return page


def _print_labelled(parts: list[tuple[str, str]]) -> None:
    for label, text in parts:
        if text:
            say_paragraph(f"{label}: {text}")


def _with_usage(info: MethodInfo) -> MethodInfo:
    """An earlier run did not record it, but a method that is still known can say."""
    with suppress(InputError):
        return info.model_copy(update={"usage": info.usage or usage_of(parse_label(info.label))})
    return info
