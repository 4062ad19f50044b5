"""`baton report`"""

import math
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError

from baton.errors import InputError
from baton.study.link import NAMED_LINKS, Link
from baton.study.record.results import recorded_rows
from baton.study.report.export import write_csv
from baton.study.report.sample import Quality
from baton.study.report.verdict import Assessment
from baton.study.timeline import Case, Conditions
from channel.command import JsonOption, RunArgument, application, print_results
from channel.options import CASE_HELP, METRIC_HELP, SHARE_HELP, NoTextOption, option, parse_share
from channel.reporting import (
    RunWithAnswers,
    print_details,
    print_recommendation,
    report_fields,
    write_page,
)


def report(
    run: RunArgument,
    link: Annotated[str | None, option(f"Another link: {', '.join(NAMED_LINKS)}.", "NAME")] = None,
    bandwidth: Annotated[
        str | None, option("The rate towards the receiver, as in '10 Mbit/s'.", "RATE")
    ] = None,
    bandwidth_up: Annotated[
        str | None, option("The rate towards the sender, if it differs.", "RATE")
    ] = None,
    rtt: Annotated[str | None, option("The round-trip time, as in 40ms.", "TIME")] = None,
    kept_warm: Annotated[
        bool | None, option("Whether the connection skips TCP's slow start.")
    ] = None,
    case: Annotated[Case, option(CASE_HELP)] = "warm",
    sender_speed: Annotated[float, option("Suppose the sender is this many times as fast.")] = 1,
    receiver_speed: Annotated[
        float, option("Suppose the receiver is this many times as fast.")
    ] = 1,
    metric: Annotated[Quality, option(METRIC_HELP)] = "score",
    min_quality: Annotated[str, option(SHARE_HELP, "SHARE")] = "90%",
    csv: Annotated[Path | None, option("Also write every answer to this CSV file.", "FILE")] = None,
    no_text: NoTextOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write RUN/report.html, and print the verdict for the run's link or another."""
    if not all(0 < speed < math.inf for speed in (sender_speed, receiver_speed)):
        raise InputError("--sender-speed and --receiver-speed must be more than 0")
    share, recorded = parse_share(min_quality), RunWithAnswers.read(run)
    changes = {
        "bandwidth": bandwidth,
        "bandwidth_up": bandwidth_up,
        "rtt": rtt,
        "kept_warm": kept_warm,
    }
    chosen = _link(
        recorded.ledger.start.link, link, {k: v for k, v in changes.items() if v is not None}
    )
    given = Conditions.on(chosen, case, sender_speed, receiver_speed)
    assessment = Assessment(recorded.ledger, chosen, given, metric, share)
    if csv:
        write_csv(recorded_rows(run), csv, with_text=not no_text)
    if as_json:
        print_results(run, assessment.results, as_json, **report_fields(assessment))
    else:
        print_results(run, assessment.results, as_json)
        print_recommendation(assessment)
        print_details(assessment)
    write_page(recorded, assessment, as_json, with_text=not no_text)


def _link(recorded: Link, name: str | None, changes: dict[str, Any]) -> Link:
    """A new bandwidth holds both ways, unless an upward one is given with it."""
    base = {"name": name} if name else recorded.model_dump()
    symmetric = {"bandwidth_up": None} if "bandwidth" in changes else {}
    try:
        return Link.model_validate({**base, **symmetric, **changes})
    except ValidationError as error:
        fault = error.errors()[0]
        option = str(fault["loc"][0] if fault["loc"] else "link").replace("_", "-")
        raise InputError(f"--{option}: {fault['msg'].removeprefix('Value error, ')}") from error


if __name__ == "__main__":
    application(report)()
