"""`baton replay`"""

from pathlib import Path
from typing import Annotated

import typer

from baton.errors import InputError
from baton.study.record.ledger import Ledger
from baton.study.record.results import summarise
from baton.study.record.transcript import read_events
from baton.study.units import format_count
from channel.command import (
    JsonOption,
    PluginOption,
    RunArgument,
    application,
    print_results,
)
from channel.runs.rerun import Comparison, rerun
from channel.tui.display import PlainDisplay, terminal
from channel.tui.player import Player, play
from channel.tui.safe import say


def replay(
    run: RunArgument,
    speed: Annotated[float, typer.Option(help="How many times faster than it ran.")] = 1,
    trial: Annotated[int, typer.Option(min=1, help="The trial to start from.")] = 1,
    paused: Annotated[bool, typer.Option("--paused", help="Start paused.")] = False,
    as_json: JsonOption = False,
    again: Annotated[
        bool,
        typer.Option("--rerun", help="Send the recorded payloads again, and compare the answers."),
    ] = False,
    plugins: PluginOption = None,
) -> None:
    """Play a run's transcript back, with no model."""
    if not speed > 0:
        raise InputError(f"--speed is {speed:g}: expected more than 0")
    if plugins and not again:
        raise InputError("--plugin only goes with --rerun")
    ledger = Ledger.of(run)
    if trial > max(ledger.trials_started, 1):
        raise InputError(f"--trial is {trial}, but the run has {ledger.trials_started}")
    if again:
        comparison = rerun(run, plugins or [])
        print_results(run, summarise(ledger), as_json, rerun=comparison.model_dump())
        _describe(comparison, stderr=as_json)
        raise typer.Exit(0 if comparison.reproduced else 1)
    if not as_json:
        _show(run, speed, trial, paused)
    print_results(run, summarise(ledger), as_json)
    if ledger.trials_done < ledger.trials_due:
        due = format_count(ledger.trials_due, "trial")
        say(f"The run is partial: {ledger.trials_done:,} of {due}.", stderr=True)


def _show(run: Path, speed: float, trial: int, paused: bool) -> None:
    if console := terminal():
        player = Player(run, speed, paused)
        player.jump(trial)
        play(player, console)
        return
    ledger, display = Ledger(), PlainDisplay()
    with display.showing(ledger):
        for event in ledger.follow(read_events(run)):
            if trial == 1 or ledger.trials_started >= trial:
                display.show(event)


def _describe(comparison: Comparison, stderr: bool) -> None:
    lines = [
        f"differs: document {each.document + 1}, {each.method}, {each.question!r}: recorded "
        f"{each.recorded!r}, now {each.now!r}"
        for each in comparison.different
    ]
    skipped = {
        "its payload was not kept (see --record all)": comparison.not_kept,
        "it failed when it was recorded": comparison.failed,
    }
    for reason, trials in skipped.items():
        lines += [f"skipped: document {t.document + 1}, {t.method}: {reason}" for t in trials]
    changes = *comparison.model_changes, *comparison.other_changes
    lines += [f"not as recorded: {change}" for change in changes]
    if compared := comparison.compared:
        lines.append(f"A new receiver gave the same answer to {comparison.same} of {compared}.")
    else:
        lines.append("Nothing was compared: no trial that succeeded has its payloads kept.")
    for text in lines:
        say(text, stderr=stderr)


if __name__ == "__main__":
    application(replay)()
