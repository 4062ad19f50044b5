"""Spreading a run's documents over Ray actors, into one run folder."""

import importlib.util
import logging
import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

from channel.runs.pair import Brief, Job, Outlet
from channel.runs.worker import Luggage, Worker
from channel.wire.connection import POLL_S
from protocol.errors import AgentError, BatonError, InputError, missing_extra

LOCAL = "local"
_MOST_CPUS = 4
_LOCAL_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this keeps any Ray on loopback.
    "RAY_AUTH_MODE": "token",
}
_OBJECT_STORE_BYTES = 2**30


@dataclass(frozen=True)
class Cluster:
    address: str
    workers: int | None = None
    cpus: int | None = None
    gpus: float | None = None
    """These two are each worker's share."""

    def __post_init__(self) -> None:
        if not importlib.util.find_spec("ray"):
            raise missing_extra("--ray", "ray")

    def work(
        self, brief: Brief, jobs: Sequence[Job], outlet: Outlet, record_all: bool
    ) -> dict[str, int]:
        """Returns the greatest peak memory of each role."""
        outlet.say("joining the Ray cluster")
        with self._joined() as ray:
            share, count = self._shares(ray)
            count = min(count, len(jobs))
            outlet.say(f"loading the models on {count} workers, each with {share['num_cpus']} CPUs")
            actor, luggage = ray.remote(**share)(Worker), Luggage.of(brief, ray.put)
            return _Dispatch(ray, lambda: actor.remote(luggage, record_all), outlet).run(
                jobs, count
            )

    @contextmanager
    def _joined(self) -> Iterator[Any]:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        if self.address == LOCAL:
            os.environ.update(_LOCAL_SETTINGS)
        import ray

        join = partial(ray.init, self.address, log_to_driver=False, logging_level=logging.ERROR)
        try:
            if self.address != LOCAL:
                join()
            else:
                # Even with no dashboard and no reporting, this server asks the metadata addresses
                # of three clouds where it is. No option turns that off, and nothing here needs it.
                with patch("ray._private.node.Node.start_api_server"):
                    join(include_dashboard=False, object_store_memory=_OBJECT_STORE_BYTES)
        except (ConnectionError, ValueError, RuntimeError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise InputError(f"--ray {self.address}: {reason}") from error
        try:
            yield ray
        finally:
            ray.shutdown()

    def _shares(self, ray: Any) -> tuple[dict[str, float], int]:
        """What each worker gets, and how many there are."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        largest = int(max(node.get("CPU", 0) for node in nodes))
        cpus = self.cpus or min(max(largest // 2, 1), _MOST_CPUS)
        gpus = any(node.get("GPU") for node in nodes) * 1 if self.gpus is None else self.gpus
        share = {"CPU": cpus, "GPU": gpus} if gpus else {"CPU": cpus}
        room = sum(int(min(node.get(kind, 0) / share[kind] for kind in share)) for node in nodes)
        if room < (self.workers or 1):
            raise InputError(
                f"the Ray cluster has room for {room} workers of {cpus} CPUs and {gpus:g} GPUs, "
                f"not {self.workers or 1}"
            )
        return {"num_cpus": cpus, "num_gpus": gpus}, self.workers or room


class _Dispatch:
    """Each worker has one document at a time. If it is lost, that is tried once more."""

    def __init__(self, ray: Any, hire: Any, outlet: Outlet) -> None:
        self._ray, self._hire, self._outlet = ray, hire, outlet
        self._busy: dict[Any, tuple[Any, Job]] = {}
        self._lost: set[int] = set()

    def run(self, jobs: Sequence[Job], workers: int) -> dict[str, int]:
        waiting, peaks = deque(jobs), Counter[str]()
        for _ in range(workers):
            self._give(self._hire(), waiting.popleft())
        while self._busy:
            done, _ = self._ray.wait(list(self._busy), timeout=POLL_S)
            self._outlet.while_waiting()
            for future in done:
                worker, job = self._busy.pop(future)
                try:
                    harvest = self._ray.get(future)
                except self._ray.exceptions.RayError as error:
                    self._replace(worker, job, getattr(error, "cause", error))
                    continue
                harvest.deliver(self._outlet)
                peaks |= Counter(harvest.peaks)
                if waiting:
                    self._give(worker, waiting.popleft())
        return dict(peaks)

    def _give(self, worker: Any, job: Job) -> None:
        self._busy[worker.work.remote(job)] = worker, job

    def _replace(self, worker: Any, job: Job, error: Exception) -> None:
        if isinstance(error, BatonError) and not isinstance(error, AgentError):
            raise error
        self._ray.kill(worker)
        reason = str(error).strip().partition("\n")[0]
        if job.number in self._lost:
            raise AgentError(f"document {job.number + 1} has lost two workers: {reason}")
        self._lost.add(job.number)
        self._outlet.say(f"a worker was lost, and document {job.number + 1} is redone: {reason}")
        self._give(self._hire(), job)
