"""How the time and memory of `kvzip` and `attention_matching` grow, on a two-layer random model."""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

import torch

from baton.models.model import Model
from baton.steps.chain import Chain
from baton.steps.context import StepContext
from baton.steps.runner import Runner
from baton.steps.step import known_steps
from baton.steps.timer import WorkTimer
from baton.study.tasks.layouts import read_documents
from baton.text.source import Text
from protocol.agent import peak_memory_bytes
from tests.support import models

LENGTHS = 2048, 4096, 8192


@torch.inference_mode()
def measured(folder: Path, name: str, budget: str, text: str) -> tuple[float, float]:
    """The CPU seconds to prefill and compact a text, and the MiB by which the peak memory rose."""
    model, chain = Model.load(models.spec(folder)), Chain((known_steps()[name](budget=budget),))
    source = {"sources": (Text(text=text),), "source_tokens": model.checkpoint.source_length(text)}
    held, seconds = peak_memory_bytes(), []
    for _ in range(2):  # The first time includes faulting the memory in.
        context = StepContext(model, model.checkpoint, WorkTimer(time.process_time), **source)
        began = time.process_time()
        Runner(chain, context).run()
        seconds.append(time.process_time() - began)
    return min(seconds), (peak_memory_bytes() - held) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a SQuAD-format file, such as xquad.en.json")
    parser.add_argument("--budget", default="25%")
    options = parser.parse_args()
    torch.set_num_threads(1)  # OpenMP's threads would not survive a fork.
    text = "\n\n".join(document.text for document in read_documents(options.data))
    with tempfile.TemporaryDirectory() as scratch:
        folder = models.build(Path(scratch), num_hidden_layers=2, max_position_embeddings=16384)
        checkpoint = Model.load(models.spec(folder)).checkpoint
        for name in ("kvzip", "attention_matching"):
            jobs = [(folder, name, options.budget, checkpoint.cut(text, each)) for each in LENGTHS]
            # Each gets a new process, since a process's peak cannot be reset.
            with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
                found = pool.starmap(measured, jobs, chunksize=1)
            for tokens, (seconds, mebibytes) in zip(LENGTHS, found, strict=True):
                print(f"{name}, {tokens:,} tokens: {seconds:.2f} s, {mebibytes:.0f} MiB")
            slower, larger = (last / first for first, last in zip(found[0], found[-1], strict=True))
            print(f"{name} grows {slower:.1f}× in time and {larger:.1f}× in memory", flush=True)


if __name__ == "__main__":
    main()
