"""What dropping beaten methods does to the verdict, in simulated runs of eight methods."""

import argparse
from itertools import product

import numpy as np

from tests.support.racing import agrees, is_wrong, just_under_the_bar, mixed_field, race_drawn
from tests.support.simulation import LOSSES

SETTINGS = list(product([(16, 6), (40, 4), (60, 10)], [0.44, 0.9]))
"""Documents with their questions, and text's score."""


def main() -> None:
    """Print each rate with the methods dropped, and with all of them run to the end."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10, help="for each setting and kind of loss")
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    cases = [(*size, mean, loss) for size, mean in SETTINGS for loss in LOSSES] * options.runs

    runs = [race_drawn(rng, *case, just_under_the_bar([loss])) for *case, loss in cases]
    raced, whole = (np.mean([is_wrong(run[at]) for run in runs]) for at in range(2))
    print(f"wrongly recommended, of {len(runs)}: {raced:.1%}; with none dropped, {whole:.1%}")

    at_the_bar = [[(0.9, loss, 0.5)] for *_, loss in cases]
    runs = [race_drawn(rng, *case[:3], each) for case, each in zip(cases, at_the_bar, strict=True)]
    raced, whole = (np.mean([_is_sure_of_text(run[at]) for run in runs]) for at in range(2))
    print(f"a method at the bar ruled out: {raced:.1%}; with none dropped, {whole:.1%}")

    runs = [race_drawn(rng, *case, mixed_field(rng, loss)) for *case, loss in cases]
    found = [run for run in runs if run.whole.recommended != "text"]
    print(
        f"in a mixed field, the same choice or a tie: {np.mean(list(map(agrees, runs))):.1%}"
        f" ({np.mean(list(map(agrees, found))):.1%} of the {len(found)} where it is not text), in "
        f"{np.mean([run.share_of_trials for run in runs]):.0%} of the trials"
    )


def _is_sure_of_text(decision) -> bool:
    return decision.recommended == "text" and decision.confident


if __name__ == "__main__":
    main()
