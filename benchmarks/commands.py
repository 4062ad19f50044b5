"""How long each command takes, as a whole process, on one line and on about 8,000 tokens."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.common import arguments, long_documents, scenario_file

ONE_LINE = '{"context": "The gate code is 7391.", "question": "What is the gate code?"}'
METHODS = ["text", [{"snapkv": {"budget": "25%"}}, "packed"]]


def main() -> None:
    options = arguments(__doc__).parse_args()
    baton = Path(sys.executable).with_name("baton")
    for name, task in [
        ("one line", ONE_LINE),
        ("8,000 tokens", long_documents(options.data, options.model, 8000, 1)),
    ]:
        with scenario_file(model=options.model, task={"file": "t.jsonl"}, methods=METHODS) as file:
            (file.parent / "t.jsonl").write_text(task)
            for command in [
                "--help",
                "methods",
                "keys keys",
                "run scenario.yaml --dry-run",
                "fit scenario.yaml",
                "run scenario.yaml --out run",
                "replay run",
                "report run",
            ]:
                began = time.perf_counter()
                subprocess.run(
                    [baton, *command.split()], cwd=file.parent, capture_output=True, check=True
                )
                print(f"{name}: {command}: {time.perf_counter() - began:.1f} s", flush=True)


if __name__ == "__main__":
    main()
