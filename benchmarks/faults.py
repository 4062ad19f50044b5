"""A hundred seeded faults on a tiny model. Each run is resumed and compared with a calm one."""

import argparse
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from tests.support import faults, local, models


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--at-once", type=int, default=1)
    options = parser.parse_args()
    seconds, failures = defaultdict(list), 0
    with (
        tempfile.TemporaryDirectory() as scratch,
        ThreadPoolExecutor(options.at_once) as pool,
        # Resuming is done in this process, which spares starting two more for each fault.
        local.in_process(),
    ):
        folder = Path(scratch)
        scenario = faults.fault_scenario(folder, models.build(folder / "model"))
        calm = local.LocalRun(scenario, folder / "calm").folder
        planned = list(enumerate(islice(cycle(faults.FAULTS), options.count)))
        strikes = [pool.submit(faults.strike, f, n, scenario, folder / str(n)) for n, f in planned]
        for (seed, fault), strike in zip(planned, strikes, strict=True):
            aftermath, out = strike.result(), folder / str(seed)
            resume = partial(local.LocalRun, scenario, out, resume=True)
            complaints = faults.complaints(fault, aftermath, out, resume, calm)
            print(f"{seed}: {fault}, {aftermath.seconds:.1f} s", *complaints, sep="; ", flush=True)
            seconds[fault].append(aftermath.seconds)
            failures += bool(complaints)
    for fault, times in seconds.items():
        print(f"{fault}: {len(times)} times, the run ended within {max(times):.1f} s")
    print(f"{options.count - failures} of {options.count} passed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
