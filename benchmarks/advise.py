"""`baton advise` against a run of its whole grid, each as a whole process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from baton.study.record.ledger import Ledger
from baton.study.report.rule import Decision
from baton.study.report.sample import Sample
from baton.study.tasks.layouts import read_documents
from baton.study.timeline import Conditions
from benchmarks.common import arguments


class Timed(NamedTuple):
    wall_s: float
    cpu_s: float
    decision: Decision


def main() -> None:
    """Print what each took and concluded."""
    parser = arguments(__doc__)
    parser.add_argument("--documents", type=int, default=16)
    parser.add_argument("--link", default="100 Mbit/s, 10 ms")
    parser.add_argument("--draft", action="store_true", help="give advise the articles alone")
    parser.add_argument("--keep", type=Path, help="a folder to leave both runs in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        path = _articles(options.data, options.documents, folder) if options.draft else options.data
        given = ["--model", options.model, "--link", options.link, "--documents", options.documents]
        advised = _timed(folder / "advised", "advise", path, *given)
        whole = _timed(folder / "whole", "run", folder / "advised" / "scenario.yaml")
    for name, each in (("advise", advised), ("the whole grid", whole)):
        print(f"{name}: {json.dumps(_figures(each))}")
    print(
        f"advise takes {advised.wall_s / whole.wall_s:.0%} of the time, and "
        f"{advised.cpu_s / whole.cpu_s:.0%} of the CPU time"
    )
    for choice in ("recommended", "most_promising"):
        ours, theirs = getattr(advised.decision, choice), getattr(whole.decision, choice)
        is_tie = bool(ours and theirs) and ours in whole.decision.ties(theirs, [ours])
        print(f"{choice}: {'the same' if ours == theirs else 'a tie' if is_tie else 'DIFFERENT'}")


def _articles(data: Path, count: int, folder: Path) -> Path:
    (articles := folder / "articles").mkdir(parents=True)
    for number, document in enumerate(read_documents(data)[:count]):
        (articles / f"{number}.txt").write_text(document.text)
    return articles


def _timed(out: Path, command: str, *given: object) -> Timed:
    began, before = time.perf_counter(), os.times()
    line = [sys.executable, "-m", f"channel.{command}", *map(str, given), "--out", str(out)]
    subprocess.run(line, check=True, stdout=sys.stderr)
    wall_s, after = time.perf_counter() - began, os.times()
    cpu_s = after.children_user + after.children_system
    cpu_s -= before.children_user + before.children_system
    ledger = Ledger.of(out)
    decision = Decision(Sample(ledger, "score"), Conditions.on(ledger.start.link), 0.9)
    return Timed(wall_s, cpu_s, decision)


def _figures(timed: Timed) -> dict[str, Any]:
    decision = timed.decision
    return {
        "seconds": round(timed.wall_s),
        "CPU seconds": round(timed.cpu_s),
        "trials": decision.sample.ledger.trials_done,
        "recommended": decision.recommended,
        "confident": decision.confident,
        "most promising": decision.most_promising,
    }


if __name__ == "__main__":
    main()
