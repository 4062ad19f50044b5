"""One `baton advise`, from its scenario to its finished or interrupted run."""

import math
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from baton.errors import InputError
from baton.models.checkpoint import TEXT_ONLY
from baton.study.record.transcript import TRANSCRIPT, has_events
from baton.study.tasks.folder.listing import RUN_MARKER
from channel.advice.grid import Situation
from channel.advice.scenario import Proposal, Request, propose
from channel.advice.situation import survey
from channel.runs.conductor import Conductor
from channel.runs.folder import new_folder
from channel.runs.invocation import plan_run
from channel.runs.preflight import cautions
from channel.runs.race import Race
from channel.tui.display import choose_display
from channel.tui.safe import say, say_paragraph

_SCENARIO = "scenario.yaml"
# Of a time limit. What is left is about enough to try the methods on what was drafted.
_DRAFTING_SHARE = 1 / 3


class Session:
    """A run's folder, with the scenario that is proposed for it unless the run is resumed."""

    situation: Situation
    """What the methods were chosen for. Like `scenario`, it is known once the run has begun."""
    scenario: str

    def __init__(self, folder: Path, proposal: Proposal | None, overrides: Sequence[str]) -> None:
        self.folder, self._proposal, self._overrides = folder, proposal, overrides
        self.has_begun = False
        """Whether there is a run to resume."""

    @classmethod
    def new(cls, request: Request, out: Path | None, overrides: Sequence[str]) -> Self:
        """Choose a scenario, for a folder that has neither a scenario nor a run."""
        if out and (out / TRANSCRIPT).exists():
            raise InputError(
                f"{out} already holds a run: choose another --out, or go on with "
                f"baton advise --resume --out {shlex.quote(str(out))}"
            )
        if out and (out / _SCENARIO).exists():
            raise InputError(f"{out / _SCENARIO} would be overwritten: choose another --out")
        proposal = propose(request, overrides)
        return cls(out or new_folder("advise"), proposal, ())

    def race(self, share: float, minutes: float | None) -> None:
        """Run it. At the time limit, which leaves out downloads, this raises `OutOfTime`."""
        seconds = minutes * 60 if minutes else math.inf
        if (proposal := self._proposal) is None:
            self._run(share, seconds)
            return
        try:
            self._run_proposal(proposal, share, seconds)
        except InputError as error:
            # Some models are found to take no cache only when they are loaded.
            if TEXT_ONLY not in str(error) or proposal.has_given_methods:
                raise
            self._run_proposal(proposal.without_caches(str(error)), share, seconds)

    def _run_proposal(self, proposal: Proposal, share: float, seconds: float) -> None:
        """A run that is refused leaves no scenario, so that its folder can be given again."""
        for remark in proposal.remarks:
            say_paragraph(remark, stderr=True)
        self.situation = proposal.situation
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            (self.folder / RUN_MARKER).touch()  # It may lie within the folder of documents.
            proposal.write(self.folder / _SCENARIO)
            self._run(share, seconds)
        finally:
            if not (self.folder / TRANSCRIPT).exists():
                for name in (_SCENARIO, RUN_MARKER):
                    (self.folder / name).unlink(missing_ok=True)
                with suppress(OSError):
                    self.folder.rmdir()

    def _run(self, share: float, seconds: float) -> None:
        folder, resume = self.folder, self._proposal is None
        # A run that was stopped while it drafted has not yet recorded its scenario's place.
        scenario = None if resume and has_events(folder) else folder / _SCENARIO
        plan, _, invocation = plan_run(
            scenario, folder, self._overrides, (), resume=resume, record_all=False
        )
        self.scenario = invocation.scenario
        if resume:
            self.situation, _ = survey(plan.scenario, plan.documents, blind=False, may_fit=True)
        for caution in cautions(plan):
            say(caution, "yellow", stderr=True)
        conductor = Conductor(
            plan, choose_display(), folder, resume, invocation.record_all, invocation=invocation
        )
        self.has_begun, now = True, time.monotonic()
        plan.drafting_deadline = now + seconds * _DRAFTING_SHARE
        conductor.run(Race(share, deadline=now + seconds))
