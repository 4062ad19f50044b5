"""How a run was asked for, so that its folder is all that is needed to resume it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

from baton.errors import InputError
from baton.memo import cache_folder
from baton.plugins import plugin_digest
from baton.study.record.events import Invocation, RunStarted
from baton.study.record.transcript import has_events, read_events
from baton.study.scenario.tree import Address
from baton.text.source import Role
from channel.runs.folder import latest_folder
from channel.runs.plan import Plan


class Planned(NamedTuple):
    """A run that is ready to be conducted."""

    plan: Plan
    out: Path | None
    invocation: Invocation


def plan_run(
    scenario: str | Path | None,
    out: Path | None,
    overrides: Sequence[str],
    plugins: Sequence[Path],
    *,
    resume: bool,
    record_all: bool,
) -> Planned:
    """The plan for these options. To resume, they are added to those that the run was given."""
    if resume and scenario and not out:
        out = latest_folder(Path(scenario).stem)
    start = None
    if resume and out and has_events(out):
        start = _latest_start(out)
        require_resumable(out, start)
        if earlier := start.invocation:
            scenario = scenario or earlier.scenario
            overrides = [*earlier.overrides, *overrides]
            record_all = record_all or earlier.record_all
        if start.receiver.plugins and not plugins:
            plugins = _remembered_plugins(out, start)
    if not scenario and resume and out:
        raise InputError(f"{out} does not say what its scenario was: name the scenario")
    if not scenario:
        raise InputError("name a scenario, or a run to finish with --resume --out DIR")
    plan = Plan(scenario, overrides, plugins, start)
    if Path(scenario).exists() and not Path(scenario).is_dir():  # Else it is a bundled one's name.
        scenario = Path(scenario).absolute()
    anchored = [*overrides, *_absolute_paths(plan, plan.scenario.tree.root, ())]
    latest = tuple(reversed(dict.fromkeys(reversed(anchored))))
    return Planned(
        plan, out, Invocation(scenario=str(scenario), overrides=latest, record_all=record_all)
    )


def require_resumable(run: Path, start: RunStarted) -> dict[str, str]:
    """The parts of a recorded run's identity. A run that has none cannot be gone on with."""
    if isinstance(start.identity, str):
        raise InputError(
            f"{run} cannot be resumed: Baton {start.environment.get('baton', '0.2.0')} recorded "
            "neither its models' fingerprints nor its steps' code, so new trials could not be "
            "shown to match. It can still be replayed and reported; to run it again, choose "
            "another --out"
        )
    return start.identity


def remember_plugins(run: Path, plugins: Sequence[str]) -> None:
    """Note in the user's own cache that they chose to run this code in this folder."""
    if plugins:
        with suppress(OSError):  # Resuming will then ask for them.
            (note := _plugin_note(run)).parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps({plugin: plugin_digest(plugin) for plugin in plugins}))


def _remembered_plugins(run: Path, start: RunStarted) -> list[Path]:
    # A transcript may come from anyone, so it does not get to choose what code is run.
    try:
        digests: dict[str, str] = json.loads(_plugin_note(run).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{run} was not started here, and it used plugins; if you trust them, name them with "
            f"--plugin: {' '.join(start.receiver.plugins)}"
        ) from error
    for plugin, digest in digests.items():
        if not Path(plugin).is_file():
            raise InputError(f"the plugin {plugin} is gone: say where it is now with --plugin")
        if plugin_digest(plugin) != digest:
            raise InputError(
                f"{run} cannot be resumed: the plugin {plugin}, or a file that it imports, has "
                "changed since it was started"
            )
    return [Path(plugin) for plugin in digests]


def _plugin_note(run: Path) -> Path:
    return cache_folder() / "run-plugins" / hashlib.sha256(bytes(run.resolve())).hexdigest()


def _latest_start(run: Path) -> RunStarted:
    return [event for event in read_events(run) if isinstance(event, RunStarted)][-1]


def _absolute_paths(plan: Plan, value: Any, address: Address) -> Iterator[str]:
    """An override for each path that was found from the working directory."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _absolute_paths(plan, inner, (*address, key))
        return
    served = [role for role in get_args(Role) if plan.scenario.end(role).is_text_only]
    if plan.settings.judge and plan.settings.judge.is_text_only:
        served.append("judge")
    if address in [(role, "model") for role in served]:
        return
    is_model = address[-1] in ("model", "fit_with", "tokenizer") and value and Path(value).is_dir()
    is_typed = plan.scenario.tree.place(address).name.startswith("--set")
    if (is_model and not Path(value).is_absolute()) or (
        is_typed and (is_model or isinstance(value, Path))
    ):
        path = json.dumps(str(Path(value).absolute()), ensure_ascii=False)
        yield f"{'.'.join(map(str, address))}={path}"
