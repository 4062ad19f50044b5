"""One `baton advise`, from its scenario to its finished or interrupted run."""

import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from baton.errors import InputError
from baton.study.record.transcript import TRANSCRIPT
from channel.advice.grid import Situation
from channel.advice.scenario import Request, propose
from channel.advice.situation import survey
from channel.runs.conductor import Conductor
from channel.runs.folder import new_folder
from channel.runs.invocation import plan_run
from channel.runs.plan import Plan
from channel.runs.preflight import cautions
from channel.runs.race import Race
from channel.tui.display import choose_display
from channel.tui.safe import say, say_paragraph

SCENARIO = "scenario.yaml"

# Of a time limit. What is left is about enough to try the methods on what was drafted.
_DRAFTING_SHARE = 1 / 3


@dataclass(frozen=True)
class Session:
    """A run that is ready to start, and the situation that its methods were chosen for."""

    plan: Plan
    conductor: Conductor
    situation: Situation

    @classmethod
    def new(cls, request: Request, out: Path | None, overrides: Sequence[str]) -> Self:
        """Write the scenario in a new run's folder. If it is refused, nothing is left there."""
        if out:
            _require_unused(out)
        proposal = propose(request, overrides)
        is_made_here = not (out and out.exists())
        folder = out or new_folder("advise")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            proposal.write(folder / SCENARIO)
            plan, conductor = _prepare(folder / SCENARIO, folder, (), proposal.remarks)
        except BaseException:
            (folder / SCENARIO).unlink(missing_ok=True)
            if is_made_here:
                with suppress(OSError):
                    folder.rmdir()
            raise
        return cls(plan, conductor, proposal.situation)

    @classmethod
    def resumed(cls, out: Path, overrides: Sequence[str]) -> Self:
        """Go on with a run, whose scenario may have gained methods or documents."""
        plan, conductor = _prepare(None, out, overrides, [])
        situation, _ = survey(plan.scenario, plan.documents, blind=False, may_fit=True)
        return cls(plan, conductor, situation)

    @property
    def folder(self) -> Path:
        """The run's."""
        return self.conductor.path

    @property
    def scenario(self) -> str:
        """The scenario's file."""
        invocation = self.conductor.ledger.start.invocation
        return invocation.scenario if invocation else ""

    def race(self, share: float, minutes: float | None) -> None:
        """Run it. At the time limit, which leaves out downloads, this raises `OutOfTime`."""
        race = Race(share)
        if minutes:
            now, seconds = time.monotonic(), minutes * 60
            race.deadline = now + seconds
        self.conductor.run(race)


def _prepare(
    scenario: Path | None, out: Path, overrides: Sequence[str], remarks: list[str]
) -> tuple[Plan, Conductor]:
    resume = scenario is None
    plan, _, invocation = plan_run(scenario, out, overrides, (), resume=resume, record_all=False)
    for remark in remarks:
        say_paragraph(remark, stderr=True)
    for caution in cautions(plan):
        say(caution, "yellow", stderr=True)
    display, record_all = choose_display(), invocation.record_all
    return plan, Conductor(plan, display, out, resume, record_all, invocation=invocation)


def _require_unused(out: Path) -> None:
    if (out / TRANSCRIPT).exists():
        raise InputError(
            f"{out} already holds a run: choose another --out, or go on with "
            f"baton advise --resume --out {shlex.quote(str(out))}"
        )
    if (out / SCENARIO).exists():
        raise InputError(f"{out / SCENARIO} would be overwritten: choose another --out")
