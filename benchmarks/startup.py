"""A whole run on a one-line document, against a bare transformers script that answers it."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from baton.models.model_files import locate
from baton.study.record.results import recorded_rows
from baton.study.record.transcript import read_events
from benchmarks.common import MODEL, scenario_file

TEXT, QUESTION = "The gate code is 7391.", "What is the gate code?"
RUNS = {
    "text": ["text"],
    "text and a cache": ["text", [{"snapkv": {"budget": "25%"}}, "packed"]],
}


def timed(*arguments: str | Path) -> float:
    """Seconds for a whole process, which may keep its bytecode as an installed package does."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, check=True)
    return time.perf_counter() - began


def job_like(run: Path, model: str) -> str:
    """For the bare script: the run's prompt and dtype, and as many tokens as its answer had."""
    ready = next(event for event in read_events(run) if event.event == "agents_ready")
    receiver, (answer, *_) = ready.agents["receiver"], recorded_rows(run)
    prompt = receiver.prompt.replace("{text}", TEXT).replace("{question}", QUESTION)
    loading = {"model": str(locate(model)), "dtype": receiver.dtype, "device": receiver.device}
    return json.dumps(loading | {"prompt": prompt, "tokens": answer["tokens"]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    task = {"text": TEXT, "questions": [{"ask": QUESTION}]}
    ends = {role: {"backend": "torch"} for role in ("sender", "receiver")}
    seconds: dict[str, list[float]] = {name: [] for name in ("bare", *RUNS)}
    with scenario_file(model=options.model, task=task, methods=["text"], **ends) as scenario:
        first = scenario.with_name("first")
        # This one is not counted: it brings the libraries and the weights into the page cache.
        timed("-m", "channel.run", scenario, "--out", first)
        bare = Path(__file__).with_name("startup_bare.py"), job_like(first, options.model)
        for lap in range(options.rounds):
            seconds["bare"].append(timed("-P", *bare))
            for name, methods in RUNS.items():
                out, chosen = scenario.with_name(f"{name} {lap}"), f"methods={json.dumps(methods)}"
                seconds[name].append(
                    timed("-m", "channel.run", scenario, "--out", out, "--set", chosen)
                )
    for name, each in seconds.items():
        ratio = median(each) / median(seconds["bare"])
        print(f"{name}: {median(each):.1f} s ({min(each):.1f} to {max(each):.1f}), {ratio:.2f}×")


if __name__ == "__main__":
    main()
