"""Baton from Python."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from baton.study.link import Link
from baton.study.record.ledger import Ledger
from baton.study.record.results import MethodResult, Row, recorded_rows, summarise
from baton.study.report.sample import Quality
from baton.study.report.verdict import Assessment, Verdict
from baton.study.timeline import Case, Conditions
from channel.runs.conductor import Conductor
from channel.runs.hosts import choose_hosts
from channel.runs.invocation import plan_run
from channel.runs.preflight import cautions
from channel.tui.display import Display, choose_display
from channel.tui.safe import say


@dataclass(frozen=True)
class Run:
    """A recorded run, with its results and its verdict on any link."""

    folder: Path
    ledger: Ledger

    def results(
        self, link: Link | str | None = None, case: Case = "warm"
    ) -> dict[str, MethodResult]:
        """Each method's summary by its label, on the run's link or on another."""
        given = Conditions.on(self._link(link), case)
        return {result.method: result for result in summarise(self.ledger, given)}

    def rows(self) -> list[Row]:
        """One row for each document, method and question."""
        return recorded_rows(self.folder)

    def verdict(
        self,
        link: Link | str | None = None,
        case: Case = "warm",
        metric: Quality = "score",
        min_quality: float = 0.9,
    ) -> Verdict:
        """Which method to use, as `baton report` says it."""
        chosen = self._link(link)
        given = Conditions.on(chosen, case)
        return Assessment(self.ledger, chosen, given, metric, min_quality).verdict()

    def _link(self, link: Link | str | None) -> Link:
        return Link.model_validate(link or self.ledger.start.link)


def run(
    scenario: str | Path | None = None,
    *,
    out: str | Path | None = None,
    overrides: Sequence[str] = (),
    plugins: Sequence[str | Path] = (),
    resume: bool = False,
    record_all: bool = False,
    progress: bool = False,
    listen: str | None = None,
    keys: str | Path | None = None,
    ray: str | None = None,
    workers: int | None = None,
    worker_cpus: int | None = None,
    worker_gpus: float | None = None,
) -> Run:
    """Run a scenario as `baton run` does. Bad input raises `protocol.errors.InputError`.

    To resume a run, `out` and `resume=True` are enough.
    """
    hosts = choose_hosts(
        listen, Path(keys) if keys else None, ray, workers, worker_cpus, worker_gpus
    )
    plan, folder, invocation = plan_run(
        scenario,
        Path(out) if out else None,
        overrides,
        [Path(plugin) for plugin in plugins],
        resume=resume,
        record_all=record_all,
    )
    if progress:
        for caution in cautions(plan):
            say(caution, "yellow", stderr=True)
    display = choose_display() if progress else Display()
    conductor = Conductor(plan, display, folder, resume, invocation.record_all, hosts, invocation)
    conductor.run()
    return Run(conductor.path, conductor.ledger)


def load(folder: str | Path) -> Run:
    """A run that was recorded earlier."""
    return Run(Path(folder), Ledger.of(Path(folder)))
