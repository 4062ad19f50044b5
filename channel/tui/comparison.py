"""A comparison of runs as tables in the terminal. Runs go by their numbers, from 1."""

from collections.abc import Callable

from rich.table import Table

from baton.labels import short_label
from baton.study.comparison import Comparison, Entry
from baton.study.statistics import Interval
from baton.study.units import format_bytes, format_cost, format_seconds
from channel.tui.safe import literal

_NOTHING = "·"


def runs_table(comparison: Comparison) -> Table:
    """What each run was."""
    table = _table("", "run", "sender", "receiver", "documents", "questions", "shared with 1")
    for number, run in enumerate(comparison.runs, start=1):
        counts = [run.documents, run.questions, *([run.shared_questions] if number > 1 else [])]
        names = map(literal, (run.run, run.sender, run.receiver))
        table.add_row(str(number), *names, *(f"{count:,}" for count in counts))
    return table


def methods_table(comparison: Comparison) -> Table:
    """Each method's figures in each run that has it, and how they differ from the first run's."""
    entries = [entry for row in comparison.methods for entry in row.runs if entry]
    columns: dict[str, Callable[[Entry], str]] = {
        comparison.metric: lambda entry: f"{entry.score.mean:.2f}" if entry.score else _NOTHING,
        "less 1's": _score_difference,
        "1st token": lambda entry: format_seconds(entry.ttft_s) if entry.ttft_s else _NOTHING,
        "over 1's": _time_ratio,
        "each question": lambda entry: format_bytes(entry.bytes_per_question),
    }
    if any(entry.cost_per_question is not None for entry in entries):
        columns["cost of 1,000"] = _cost
    if any(entry.failed for entry in entries):
        columns["failed"] = lambda entry: f"{entry.failed:,}" if entry.failed else _NOTHING
    table = _table("method", "run", *columns)
    for row in comparison.methods:
        label = short_label(row.method)
        for number, entry in enumerate(row.runs, start=1):
            if entry:
                cells = (cell(entry) for cell in columns.values())
                table.add_row(literal(label), str(number), *cells)
                label = ""
    return table


def _table(*headings: str) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table


def _score_difference(entry: Entry) -> str:
    paired = entry.versus_first
    return _interval(paired.score_difference if paired else None, "{:+.2f}")


def _time_ratio(entry: Entry) -> str:
    paired = entry.versus_first
    return _interval(paired.ttft_ratio if paired else None, "{:.2f}×")


def _cost(entry: Entry) -> str:
    cost = entry.cost_per_question
    return _NOTHING if cost is None else format_cost(cost * 1000)


def _interval(interval: Interval | None, form: str) -> str:
    if interval is None:
        return _NOTHING
    if interval.low is None:
        return form.format(interval.mean)
    return f"{form} ({form} to {form})".format(interval.mean, interval.low, interval.high)
