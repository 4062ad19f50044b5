"""Whether drafted questions rank methods as a data set's own questions do.

Both kinds are asked in one run, so that they share each document's transfers.
"""

import json
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean

from scipy.stats import spearmanr

from baton.study.drafting.prompt import longest_quote
from benchmarks.common import arguments, scenario_file
from channel import api
from channel.runs.drafting import draft_questions
from channel.runs.plan import Plan

RETRIEVE = "retrieve(budget=64)"
METHODS = [
    "text",
    {"retrieve": {"budget": 64}},
    {"truncate": {"budget": ["50%", "25%", "10%"]}},
    {"snapkv": {"budget": "50%"}},
    {"recent": {"budget": "50%"}},
    {"random": {"budget": "25%"}},
    "none",
]
KINDS = ("own", "drafted")


def documents(model, task, folder=None):
    """The task's documents, with questions that are drafted into the folder if one is given."""
    with scenario_file(model=model, task=task, methods=["text"]) as scenario:
        plan = Plan(scenario)
        if folder:
            draft_questions(plan, folder, print)
        return plan.documents


def run_both(options, folder):
    """The rows of the run, and the text and kind of each question."""
    task = {"file": options.data.resolve(), "documents": options.documents}
    own = documents(options.model, task | {"questions_per_document": options.own})
    began = time.perf_counter()
    drafted = documents(options.model, task | {"questions": {"draft": options.draft}}, folder)
    print(f"drafting took {time.perf_counter() - began:.0f} s")
    asked = [
        (kind, document.text, question)
        for kind, some in zip(KINDS, (own, drafted), strict=True)
        for document in some
        for question in document.questions
    ]
    lines = ({"context": text, "question": q.ask, "answers": q.answers} for _, text, q in asked)
    (both := folder / "both.jsonl").write_text("\n".join(map(json.dumps, lines)))
    settings = {"task": {"file": both.resolve()}, "methods": METHODS, "answer_tokens": 16}
    with scenario_file(model=options.model, **settings) as scenario:
        out = folder / "run"
        return api.run(scenario, out=out, resume=out.exists()).rows(), asked


def main():
    parser = arguments(__doc__)
    parser.add_argument("--documents", type=int, default=16)
    parser.add_argument("--draft", type=int, default=8, help="drafted questions on each")
    parser.add_argument("--own", type=int, help="how many of each one's own; by default all")
    parser.add_argument("--keep", type=Path, help="a folder to keep the work in, and go on from")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        rows, asked = run_both(options, folder)

    by_method = defaultdict(lambda: defaultdict(list))
    for kind in KINDS:
        questions = {
            (question.ask, question.answers) for each, _, question in asked if each == kind
        }
        for row in rows:
            if (row["question"], row["answers"]) in questions:
                by_method[row["method"]][kind].append(row)
    scores = {
        method: [mean(row["contains"] for row in kinds[kind]) for kind in KINDS]
        for method, kinds in by_method.items()
    }
    print("| method | own questions | drafted |\n|---|---|---|")
    for method, (own, drafted) in scores.items():
        print(f"| `{method}` | {own:.2f} | {drafted:.2f} |")
    # Drafts that `none` answers are dropped, so its last place is no merit of theirs.
    without_none = [pair for method, pair in scores.items() if method != "none"]
    for pairs in (list(scores.values()), without_none):
        print(f"Spearman over {len(pairs)} methods: {spearmanr(pairs).statistic:.2f}")
    for kind in KINDS:
        quotes = [longest_quote(q.ask, text) for each, text, q in asked if each == kind]
        found = mean(row["survived"] for row in by_method[RETRIEVE][kind])
        print(
            f"{kind}: {len(quotes)} questions, whose longest quote of the text averages "
            f"{mean(quotes):.1f} words; {RETRIEVE} sends the answer to {found:.0%}"
        )


if __name__ == "__main__":
    main()
