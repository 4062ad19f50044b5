"""On 2,000 tokens and an unpaced local link: `kv` against `text`, and the memory that it takes."""

import threading
from statistics import median

import psutil

from baton.models.cache_size import cache_row_bytes
from baton.models.model_files import locate
from baton.study.record.events import Event, TrialFinished, TrialStarted
from baton.study.record.ledger import Trial
from benchmarks.common import arguments, long_documents, scenario_file
from channel import api
from channel.runs.conductor import Conductor
from channel.runs.plan import Plan
from channel.tui.display import Display

TOKENS, DOCUMENTS = 2000, 3


def seen_by_the_channel(trial: Trial) -> float:
    """Wall time, real sockets included and with no overlap, less the sender's own prefill."""
    assert trial.first_token
    return trial.first_token.wall_s - sum(hop.read_s for hop in trial.hops)


def main() -> None:
    options = arguments(__doc__).parse_args()
    settings = {"model": options.model, "task": {"file": "task.jsonl"}, "methods": ["text", "kv"]}
    with scenario_file(**settings) as scenario:
        rows = long_documents(options.data, options.model, TOKENS, DOCUMENTS)
        scenario.with_name("task.jsonl").write_text(rows)
        run = api.run(scenario, out=scenario.with_name("run"))
    text, kv = (result.ttft_s or 0 for result in run.results().values())
    print(f"ttft_s: text {text:.2f}, kv {kv:.2f}: {text / kv:.1f}× sooner")
    text, kv = (median(map(seen_by_the_channel, t.values())) for t in run.ledger.finished)
    print(f"wall time: text {text:.2f}, kv {kv:.2f}: {text / kv:.1f}× sooner")
    report_memory(options.model, rows.partition("\n")[0], cache_row_bytes(locate(options.model)))


def report_memory(model: str, row: str, row_bytes: int) -> None:
    """The agents' resident memory through a `kv` trial, over what they held before it."""
    sampler = _MemorySampler()
    with scenario_file(model=model, task={"file": "task.jsonl"}, methods=["kv"]) as scenario:
        scenario.with_name("task.jsonl").write_text(row)
        Conductor(Plan(scenario), sampler, scenario.with_name("run"), False, False).run()
    for role, grown in sampler.grown.items():
        print(f"the {role} grew by {grown >> 20} MiB: {grown / (TOKENS * row_bytes):.2f} caches")


class _MemorySampler(Display):
    def show(self, event: Event) -> None:
        if isinstance(event, TrialStarted):
            agents = {child.cmdline()[3]: child for child in psutil.Process().children()}
            self.grown = dict.fromkeys(agents, 0)
            self._finished = threading.Event()
            threading.Thread(target=self._sample, args=(agents,), daemon=True).start()
        elif isinstance(event, TrialFinished):
            self._finished.set()

    def _sample(self, agents: dict[str, psutil.Process]) -> None:
        before = {role: agent.memory_info().rss for role, agent in agents.items()}
        while not self._finished.wait(0.002):
            for role, agent in agents.items():
                self.grown[role] = max(self.grown[role], agent.memory_info().rss - before[role])


if __name__ == "__main__":
    main()
