"""How long a task takes to draw its documents from a folder of 100 files, and of 10,000."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from baton.study.tasks.task import Task
from benchmarks.common import scenario_file

SIZES, DOCUMENTS, REPEATS = (100, 10_000), 16, 3


def write_notes(folder: Path, count: int) -> Path:
    for number in range(count):
        (shelf := folder / f"shelf-{number // 100}").mkdir(parents=True, exist_ok=True)
        (shelf / f"note-{number}.md").write_text(f"Kiln {number} was fired at dawn. " * 150)
    return folder


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def least_cpu_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        began = cpu_seconds()
        work()
        times.append(cpu_seconds() - began)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    model = parser.parse_args().model
    for size in SIZES:
        with tempfile.TemporaryDirectory() as temporary:
            folder = write_notes(Path(temporary), size)
            drawing = least_cpu_seconds(partial(Task(file=folder, documents=DOCUMENTS).load, len))
            task = {"file": str(folder), "documents": DOCUMENTS, "questions": ["Which kiln?"]}
            with scenario_file(model=model, task=task, methods=["text"]) as scenario:
                command = [sys.executable, "-m", "channel.run", str(scenario), "--dry-run"]
                run = partial(subprocess.run, command, check=True, capture_output=True)
                whole = least_cpu_seconds(run)
        print(
            f"{size:,} files: {drawing * 1000:.0f} ms of CPU to draw, {whole:.2f} s for --dry-run"
        )


if __name__ == "__main__":
    main()
