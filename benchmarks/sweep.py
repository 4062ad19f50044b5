"""A whole sweep against kvpress: the same prompts, stop tokens and dtype, each as one process.

A run always has `text` beside its methods, so kvpress also answers with no press.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from baton.study.record.transcript import read_events
from baton.study.tasks.layouts import read_documents
from benchmarks.common import arguments, scenario_file
from channel import api

QUESTIONS, ANSWER_TOKENS = 8, 16
STEPS, KEPT = ("recent", "random", "snapkv", "pyramid"), (0.5, 0.25)


def timed(*command: str | Path, given: str = "") -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run(command, input=given, text=True, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - began, done.stdout


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument(
        "--kvpress", required=True, help="the python of an environment with kvpress"
    )
    parser.add_argument("--articles", type=int, default=6)
    options = parser.parse_args()
    budgets = [f"{share:.0%}" for share in KEPT]
    with scenario_file(
        model=options.model,
        task={
            "file": options.data.resolve(),
            "documents": options.articles,
            "questions_per_document": QUESTIONS,
        },
        methods=[{step: {"budget": budgets}} for step in STEPS],
        answer_tokens=ANSWER_TOKENS,
    ) as scenario:
        out = scenario.with_name("run")
        ours, _ = timed(sys.executable, "-m", "channel.run", scenario, "--out", out, "--json")
        run = api.load(out)
        our_tokens = sum(row["tokens"] for row in run.rows())
        times = [(event.event, event.at) for event in read_events(out)]
    began = next(at for kind, at in times if kind == "document_started")
    our_work = max(at for kind, at in times if kind == "trial_finished") - began
    print(f"baton: {ours:.1f} s, {our_tokens:,} tokens generated", flush=True)

    assert run.ledger.agents
    receiver = run.ledger.agents.agents["receiver"]
    job = {
        "model": options.model,
        "dtype": receiver.dtype,
        "prompt": receiver.prompt,
        "steps": STEPS,
        "kept": KEPT,
        "answer_tokens": ANSWER_TOKENS,
        "documents": [
            [document.text, [question.ask for question in document.questions[:QUESTIONS]]]
            for document in read_documents(options.data)[: options.articles]
        ],
    }
    script = Path(__file__).with_name("sweep_kvpress.py")
    theirs, printed = timed(options.kvpress, "-P", script, given=json.dumps(job))
    their_tokens, pressed, unpressed = json.loads(printed)
    print(f"kvpress: {theirs:.1f} s, {their_tokens:,} tokens generated")
    print(f"ratio in {receiver.dtype}: {theirs / ours:.1f}")
    print(f"  less both start-ups: {(pressed + unpressed) / our_work:.1f}")
    print(f"  if only Baton answers from the full text: {(theirs - unpressed) / ours:.1f}")


if __name__ == "__main__":
    main()
