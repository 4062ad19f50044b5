"""The time to the first token on 2,000 tokens, from text and through each cache codec."""

import json
from contextlib import ExitStack
from functools import cache
from itertools import islice
from pathlib import Path
from unittest.mock import patch

from baton.models.model import Model
from baton.study.link import Link
from baton.study.report.verdict import Assessment
from baton.study.timeline import Conditions
from benchmarks.common import arguments, long_documents, scenario_file
from benchmarks.plots import save, time_by_bandwidth
from benchmarks.texts import identifiers
from channel import api
from tests.support.local import in_process

METHODS = ["text", "kv", "packed", "cachegen", "transform"]


def identifier_rows(count: int) -> str:
    """JSON lines of lists of UUIDs."""
    rows = [
        {"context": each.text, "question": asked.ask, "answers": asked.answers}
        for each in islice(identifiers(), count)
        for asked in each.questions[:1]
    ]
    return "\n".join(map(json.dumps, rows))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("calibration", type=Path)
    parser.add_argument("--documents", type=int, default=3)
    parser.add_argument("--uuids", action="store_true", help="lists of UUIDs in place of articles")
    parser.add_argument("--plot", type=Path, metavar="FILE.png")
    parser.add_argument(
        "--one-process",
        action="store_true",
        help="have the agents share one copy of the weights, where two would not fit in memory",
    )
    options = parser.parse_args()
    settings = {"model": options.model, "calibration": options.calibration.resolve()}
    with scenario_file(
        **settings, task={"file": "task.jsonl"}, methods=METHODS, answer_tokens=4
    ) as scenario:
        if options.uuids:
            rows = identifier_rows(options.documents)
        else:
            rows = long_documents(options.data, options.model, 2000, options.documents)
        scenario.with_name("task.jsonl").write_text(rows)
        with ExitStack() as sharing:
            if options.one_process:
                sharing.enter_context(in_process())
                sharing.enter_context(patch.object(Model, "load", cache(Model.load)))
            run = api.run(scenario, out=scenario.with_name("run"))
    for bandwidth in ("10 Mbit/s", "100 Mbit/s"):
        link = Link.model_validate({"bandwidth": bandwidth, "rtt": "10 ms"})
        for name, each in run.results(link).items():
            size = each.bytes_down / each.source_tokens
            print(f"{link}: {name} {each.ttft_s:.2f} s, {size:,.0f} bytes a token", flush=True)
    if options.plot:
        assessment = Assessment(run.ledger, link, Conditions.on(link), "score", 0)
        save(time_by_bandwidth(assessment), options.plot)


if __name__ == "__main__":
    main()
