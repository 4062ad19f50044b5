"""`baton compare`"""

from pathlib import Path
from typing import Annotated

import typer

from baton.study.comparison import Comparison, compare_runs
from baton.study.report.sample import Quality
from baton.study.timeline import CASES, Case
from channel.command import JsonOption, application, print_json
from channel.options import (
    CASE_HELP,
    LINK_HELP,
    METRIC_HELP,
    SHARE_HELP,
    NoTextOption,
    parse_link,
    parse_share,
)
from channel.reporting import write_comparison
from channel.tui.comparison import methods_table, runs_table
from channel.tui.safe import output_console, say, say_paragraph


def compare(
    runs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN RUN...", help="The runs' folders. Each is compared with the first."
        ),
    ],
    link: Annotated[
        str | None, typer.Option(metavar="LINK", help=f"{LINK_HELP} By default, the first run's.")
    ] = None,
    case: Annotated[Case, typer.Option(help=CASE_HELP)] = "warm",
    metric: Annotated[Quality, typer.Option(help=METRIC_HELP)] = "score",
    min_quality: Annotated[str, typer.Option(metavar="SHARE", help=SHARE_HELP)] = "90%",
    no_text: NoTextOption = False,
    as_json: JsonOption = False,
) -> None:
    """Set runs side by side, paired where they share questions, and write a page of them."""
    chosen = None if link is None else parse_link(link)
    share = parse_share(min_quality)
    comparison = compare_runs(runs, chosen, case, metric, share)
    if as_json:
        print_json(comparison.model_dump())
    else:
        _print_comparison(comparison)
    write_comparison(runs, comparison, share, as_json, with_text=not no_text)


def _print_comparison(comparison: Comparison) -> None:
    for table in (runs_table(comparison), methods_table(comparison)):
        output_console().print(table)
        say("")
    say_paragraph(
        "Differences from run 1 are paired, on the questions that both answered, with 95% "
        f"intervals. Times are for {comparison.link}, with {CASES[comparison.case]}.",
        "dim",
    )
    for number, run in enumerate(comparison.runs, start=1):
        say("")
        say_paragraph(f"Run {number}: {run.headline}")
        if not run.shared_questions:
            say_paragraph(
                "It shares no question with run 1, so its figures may differ for that alone.",
                "yellow",
            )


if __name__ == "__main__":
    application(compare)()
