"""One worker of a cluster: a pair of agents whose record is carried back a document at a time."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from baton.errors import InputError
from baton.memo import cache_folder
from baton.plugins import load_plugins, plugin_digest, plugin_files
from baton.study.record.events import Event, Status
from channel.runs.folder import pack_payload
from channel.runs.identity import conflicts, listed, step_parts
from channel.runs.pair import EventSink, Job, Pair, RunConfig, paired
from protocol.control import Setup
from protocol.framing import Frames
from protocol.network.store import file_digest, pieces_of, store, stored

SomeSetup = TypeVar("SomeSetup", bound=Setup)


@dataclass(frozen=True)
class WorkerInputs:
    """A run's configuration, with its artefacts and plugins in Ray's object store."""

    config: RunConfig
    files: dict[str, tuple[str, list[Any]]]
    """By path on the channel's host: a digest, and the references of the file's pieces."""
    plugins: dict[str, tuple[str, list[Path]]]
    """For each plugin, its digest and all of its files."""

    @classmethod
    def of(cls, config: RunConfig, put: Callable[[bytes], Any]) -> Self:
        """Gather a run's files. `put` stores a piece of a file, and returns its reference."""
        plugins = {
            path: (plugin_digest(path), plugin_files(path)) for path in config.sender.plugins
        }
        paths = [*config.sender.artefacts.values()]
        paths += [str(file) for _, files in plugins.values() for file in files]
        files = {path: (file_digest(path), list(map(put, pieces_of(path)))) for path in paths}
        return cls(config, files, plugins)

    def unpack(self) -> RunConfig:
        """The configuration with this host's paths. Only the files that it lacks are fetched."""
        import ray

        for digest, pieces in self.files.values():
            if not stored(digest).exists():
                store(digest, map(ray.get, pieces))
        config = self.config
        return RunConfig(config.run, self._localise(config.sender), self._localise(config.receiver))

    def _localise(self, setup: SomeSetup) -> SomeSetup:
        files = {recipe: stored(self.files[path][0]) for recipe, path in setup.artefacts.items()}
        return setup.localise(map(self._install_plugin, setup.plugins), files)

    def _install_plugin(self, plugin: str) -> str:
        """Give a plugin's files their own names again, so that it can import them."""
        digest, files = self.plugins[plugin]
        folder = stored(f"plugin-{digest}")
        for file in files:
            here = folder / file.relative_to(Path(plugin).parent)
            here.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                here.hardlink_to(stored(self.files[str(file)][0]))
        return str(folder / Path(plugin).name)


@dataclass
class JobResult:
    """What a worker recorded of one document."""

    events: list[Event] = field(default_factory=list)
    payloads: list[list[bytes]] = field(default_factory=list)
    peaks: dict[str, int] = field(default_factory=dict)

    def deliver(self, sink: EventSink) -> None:
        """Add it to the run's record."""
        for frames in self.payloads:
            sink.keep(frames, 0)
        for event in self.events:
            if not isinstance(event, Status):
                sink.emit(event)


class Worker:
    """A Ray actor, which starts its agents when it is given its first document."""

    def __init__(self, inputs: WorkerInputs, record_all: bool) -> None:
        self._inputs, self._record_all = inputs, record_all
        self._held = ExitStack()
        self._pair: Pair | None = None

    def ready(self) -> None:
        """Returns once the cluster has found this worker a place."""

    def work(self, job: Job) -> JobResult:
        """Run one document's trials."""
        self._result = JobResult()
        self._pair = self._pair or self._start()
        self._pair.work(job)
        self._result.peaks = self._pair.peaks()
        return self._result

    def _start(self) -> Pair:
        config = self._inputs.unpack()
        load_plugins(config.sender.plugins)
        assert isinstance(config.run.identity, dict)
        if changes := conflicts(config.run.identity, step_parts(config.sender)):
            raise InputError(f"from the channel's host to a worker's node, {listed(changes)}")
        logs = cache_folder() / "worker-logs"
        logs.mkdir(parents=True, exist_ok=True)
        sink = EventSink(logs, lambda event: self._result.events.append(event), self._keep)
        return self._held.enter_context(paired(config, sink))

    def _keep(self, frames: Frames, payload_bytes: int) -> str | None:
        if kept := pack_payload(frames, payload_bytes, self._record_all):
            self._result.payloads.append(list(map(bytes, frames)))
        return kept[0] if kept else None
