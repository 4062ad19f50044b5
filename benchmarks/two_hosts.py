"""The measured time to the first token between two hosts, against the timeline's for that link.

The hosts are network namespaces with a core each, joined by a veth pair that `tc tbf` limits. It
needs Linux, root and iproute2.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import arguments, long_documents, scenario_file
from channel import api
from protocol.network.keys import admit_new_receiver

DOCUMENTS = 3
HOSTS = {f"baton-{os.getpid()}-near": "192.0.2.1", f"baton-{os.getpid()}-far": "192.0.2.2"}


@contextmanager
def two_hosts(megabits: float) -> Iterator[list[list[str]]]:
    """Gives, for each host, the start of a command that runs there."""

    def run(command: str) -> None:
        subprocess.run(command.split(), check=True)

    (near, far), limit = HOSTS, f"tbf rate {megabits}mbit burst 32kb latency 50ms"
    try:
        for host in HOSTS:
            run(f"ip netns add {host}")
        run(f"ip link add wire netns {near} type veth peer name wire netns {far}")
        for host, address in HOSTS.items():
            run(f"ip -n {host} address add {address}/24 dev wire")
            run(f"ip -n {host} link set wire up")
            run(f"tc -n {host} qdisc add dev wire root {limit}")
        cores = sorted(os.sched_getaffinity(0))
        yield [f"ip netns exec {h} taskset -c {cores[at]}".split() for at, h in enumerate(HOSTS)]
    finally:
        for host in HOSTS:
            subprocess.run(["ip", "netns", "delete", host], check=False)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("calibration", type=Path)
    parser.add_argument("--megabits", type=float, default=100)
    parser.add_argument("--tokens", type=int, default=1000)
    options = parser.parse_args()
    with (
        scenario_file(
            model=options.model,
            link={"bandwidth": f"{options.megabits} Mbit/s", "rtt": "0.1 ms"},
            task={"file": "task.jsonl"},
            calibration=options.calibration.resolve(),
            methods=["text", "packed", {"transform": {"fit_tokens": 16384}}],
            answer_tokens=1,
        ) as scenario,
        two_hosts(options.megabits) as (near, far),
    ):
        folder, address = scenario.parent, f"{next(iter(HOSTS.values()))}:5555"
        task = long_documents(options.data, options.model, options.tokens, DOCUMENTS)
        (folder / "task.jsonl").write_text(task)
        admit_new_receiver(folder, "receiver")
        python, keys = [sys.executable, "-m"], ["--keys", folder]
        receiver = subprocess.Popen([*far, *python, "receiver", "--connect", address, *keys])
        try:
            run = ["channel.run", scenario, "--out", folder / "run", "--listen", address, *keys]
            subprocess.run([*near, *python, *run], check=True, stdout=subprocess.DEVNULL)
        finally:
            receiver.terminate()
        for label, result in api.load(folder / "run").results().items():
            measured, predicted = result.wall_ttft_s or 0, result.ttft_s or 1
            print(
                f"{label}: measured {measured:.2f} s, predicted {predicted:.2f} s "
                f"({measured / predicted - 1:+.1%}); encryption added {result.encryption_bytes:,} "
                f"to {result.bytes_down:,} bytes"
            )


if __name__ == "__main__":
    main()
