"""`baton run`"""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from baton.errors import ServerError
from baton.labels import short_label
from baton.study.record.results import summarise
from baton.study.report.provenance import provenance
from baton.study.report.verdict import headline
from baton.study.units import format_bytes, format_cost, format_count
from channel.command import (
    SCENARIO_HELP,
    JsonOption,
    PluginOption,
    SetOption,
    application,
    print_json,
    print_results,
)
from channel.runs.conductor import Conductor
from channel.runs.dry_run import Forecast, forecast
from channel.runs.hosts import choose_hosts
from channel.runs.invocation import plan_run
from channel.runs.preflight import cautions
from channel.tui.display import choose_display
from channel.tui.safe import literal, output_console, say, say_paragraph


class Recording(StrEnum):
    """Which payloads a run keeps."""

    SMALL = "small"
    ALL = "all"


def run(
    scenario: Annotated[
        str | None,
        typer.Argument(metavar="[SCENARIO]", help=f"{SCENARIO_HELP} --resume --out needs none."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run's folder; by default, under runs/.")
    ] = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish the run in --out, or the scenario's latest.")
    ] = False,
    plugins: PluginOption = None,
    record: Annotated[
        Recording, typer.Option(help="Which payloads to keep: those up to 1 MiB, or all.")
    ] = Recording.SMALL,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Only say what would run, be fitted, sent and spent."),
    ] = False,
    listen: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Wait for a receiver on another host.")
    ] = None,
    keys: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where `baton keys` put the keys.")
    ] = None,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run on a Ray cluster; `local` starts one."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Ray workers; by default, as many as fit.")
    ] = None,
    worker_cpus: Annotated[int | None, typer.Option(min=1, help="Each worker's CPUs.")] = None,
    worker_gpus: Annotated[float | None, typer.Option(min=0, help="Each worker's GPUs.")] = None,
) -> None:
    """Run a scenario: each method, on each document, as a real transfer."""
    hosts = choose_hosts(listen, keys, ray, workers, worker_cpus, worker_gpus)
    record_all = record is Recording.ALL
    plan, out, invocation = plan_run(
        scenario, out, overrides or (), plugins or (), resume=resume, record_all=record_all
    )
    for caution in cautions(plan):
        say(caution, "yellow", stderr=True)
    if dry_run:
        _print_forecast(forecast(plan), as_json)
        return
    display = choose_display()
    conductor = Conductor(plan, display, out, resume, invocation.record_all, hosts, invocation)
    folder = shlex.quote(str(conductor.path))
    try:
        conductor.run()
    except KeyboardInterrupt:
        say(f"Interrupted. To go on: baton run --resume --out {folder}", stderr=True)
        raise
    except ServerError as error:
        raise ServerError(f"{error}. To go on: baton run --resume --out {folder}") from error
    results = summarise(conductor.ledger)
    print_results(conductor.path, results, as_json)
    say(
        f"Times are for a sender that has prefilled the source, on {plan.settings.link}.",
        "dim",
        stderr=True,
    )
    say_paragraph(headline(conductor.ledger), "bold", stderr=as_json)
    say(f"Next: baton replay {folder}, or baton report {folder}", "dim", stderr=True)
    for sentence in provenance(conductor.ledger):
        say(sentence, "dim", stderr=True)
    if cut_off := sum(result.cut_off for result in results):
        say(f"`answer_tokens` cut off {format_count(cut_off, 'answer')}.", "dim", stderr=True)
    if failed := sum(result.failed for result in results):
        count = format_count(failed, "answer")
        say(f"{count} failed; the first error: {conductor.ledger.first_error}", stderr=True)
        raise typer.Exit(1)


def _print_forecast(expected: Forecast, as_json: bool) -> None:
    if as_json:
        print_json(expected.model_dump())
        return
    say(
        f"documents: {expected.documents:,}, with {format_count(expected.source_tokens, 'token')} "
        f"and {format_count(expected.questions, 'question')}; "
        f"trials: {expected.documents * len(expected.methods):,}"
    )
    headings = ["method", "transfers", "roughly", "receiver reads"]
    if any(method.cost is not None for method in expected.methods):
        headings.append("cost")
    table = Table(*headings, box=None, header_style="dim", pad_edge=False)
    for method in expected.methods:
        sent = format_bytes(method.bytes_down)
        cells = [f"{method.transfers:,}", sent, format_count(method.receiver_tokens_in, "token")]
        if method.cost is not None:
            cells.append(format_cost(method.cost))
        table.add_row(literal(short_label(method.method)), *cells)
    output_console().print(table)
    if expected.cost is not None:
        say(f"cost: about {format_cost(expected.cost)}, if every reply runs to its limit")
    for recipe in expected.artefacts:
        say(f"fitted first, unless it is cached: {recipe}")


if __name__ == "__main__":
    application(run)()
