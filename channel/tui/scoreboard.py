"""The table of methods, as it stands during a run and at its end."""

from collections.abc import Callable, Sequence

from rich.console import OverflowMethod
from rich.table import Table
from rich.text import Text

from baton.labels import short_label
from baton.study.record.results import Standing
from baton.study.units import format_bytes, format_cost, format_seconds
from channel.tui.safe import literal

_Column = tuple[str, str, Callable[[float], str], int]

# Heading, field, format, and the width of screen from which the column is shown.
_COLUMNS: tuple[_Column, ...] = (
    ("score", "score", "{:.2f}".format, 0),
    ("contains", "contains", "{:.2f}".format, 0),
    ("exact", "exact", "{:.2f}".format, 110),
    ("F1", "f1", "{:.2f}".format, 0),
    ("agreement", "agreement", "{:.2f}".format, 0),
    ("topic", "topic", "{:.2f}".format, 0),
    ("KL", "kl", "{:.3f}".format, 0),
    ("down", "bytes_down", format_bytes, 0),
    ("up", "bytes_up", format_bytes, 0),
    ("encryption", "encryption_bytes", format_bytes, 120),
    ("lookups", "lookups", "{:,}".format, 100),
    ("1st token", "ttft_s", format_seconds, 0),
    ("cost", "cost", format_cost, 0),
    ("failed", "failed", "{:,}".format, 0),
    ("unjudged", "judge_failed", "{:,}".format, 0),
    ("artefact", "artefact_bytes", format_bytes, 130),
    ("fitted in", "fit_s", format_seconds, 130),
)
_ONLY_IF_ANY = (
    "kl",
    "cost",
    "encryption_bytes",
    "lookups",
    "failed",
    "judge_failed",
    "artefact_bytes",
    "fit_s",
)
_AGREEMENT_BESIDE_SCORES = 110


def scoreboard(
    standings: Sequence[Standing], width: int, *, current: str = "", one_line_each: bool = False
) -> Table:
    """The table of methods and their results, fitted to the terminal's width."""
    columns = [
        column
        for column in _COLUMNS
        if width >= column[3]
        and (column[1] not in _ONLY_IF_ANY or any(getattr(each, column[1]) for each in standings))
        and (column[1] != "topic" or any(each.topic is not None for each in standings))
    ]
    idle = _idle_scores(standings, width)
    columns = [column for column in columns if column[1] not in idle]
    table = Table(box=None, header_style="dim", pad_edge=False, expand=one_line_each)
    overflow: OverflowMethod = "ellipsis" if one_line_each else "fold"
    table.add_column("method", no_wrap=one_line_each, overflow=overflow, ratio=1)
    for heading, *_ in columns:
        table.add_column(heading, justify="right", no_wrap=True)
    for standing in standings:
        is_idle = standing.dropped or not standing.questions
        style = "bold" if standing.method == current else "dim" if is_idle else ""
        name = f"dropped: {standing.method}" if standing.dropped else standing.method
        cells = [_cell(standing, column) for column in columns]
        table.add_row(literal(short_label(name)), *cells, style=style)
    return table


def _idle_scores(standings: Sequence[Standing], width: int) -> set[str]:
    """Those that the run lacks, or that only repeat another, or that there is no room for."""
    idle = set()
    if all(each.score in (None, each.contains, each.f1) for each in standings):
        idle.add("score")
    if any(each.contains is None and each.agreement is not None for each in standings):
        idle |= {"contains", "exact", "f1"}
    elif width < _AGREEMENT_BESIDE_SCORES:
        idle.add("agreement")
    return idle


def _cell(standing: Standing, column: _Column) -> Text:
    _, name, show, _ = column
    value = getattr(standing, name)
    if value is None or not standing.questions or (not value and name in _ONLY_IF_ANY[2:]):
        return Text("·", "dim")
    if name in ("contains", "agreement"):
        return Text(show(value), "green" if value >= 0.5 else "yellow" if value >= 0.2 else "red")
    return Text(show(value), "red" if name == "failed" else "")
