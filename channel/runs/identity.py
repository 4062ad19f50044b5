"""What must stay the same throughout a run, as a map from each part's name to its value.

The names are written for the user, who is shown them when a part differs.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from baton.models.model_files import locate
from baton.observations import AgentInfo
from baton.plugins import plugin_digest
from baton.steps.chain import Chain
from baton.study.record import events
from baton.text.source import Role
from channel.runs.digests import DIGEST_PREFIX, digest, document_digest
from channel.runs.given import given_to
from channel.runs.growth import questions_part
from channel.runs.plan import Plan
from protocol.control import SenderSetup
from protocol.network.store import file_digest

Parts = dict[str, str]

# These change no result, and may be what must change for a run to go on.
_ACCESS_SETTINGS = ("api_key_env", "concurrency", "timeout_s")
# These are parts by what they hold, so that their files may be moved.
_FILE_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(("task", "calibration", "methods", "model"), True),
    **{role: {"model", *_ACCESS_SETTINGS} for role in ("sender", "receiver", "judge")},
}
_MOST_NAMED = 8


def identity(plan: Plan) -> Parts:
    """What a scenario means, whatever its spelling and wherever its files lie."""
    parts = {"Baton's version": version("baton")}
    for key, value in _flattened(plan.settings.model_dump(exclude=_FILE_SETTINGS)):
        parts[f"the setting `{key}`"] = json.dumps(value, ensure_ascii=False)
    for method in plan.scenario.methods:
        parts[f"the method {method.label}"] = "listed"
    if plan.settings.judge:
        standard = "the full text's answers" if plan.is_judged_against_text else "gold answers"
        parts["what the judge goes by"] = standard
    parts |= plugin_parts(plan.plugins)
    parts["the calibration text"] = digest(plan.calibration)
    for number, document in enumerate(plan.documents, start=1):
        parts[f"document {number}"] = document_digest(document)
        parts[questions_part(number)] = digest(document.questions)
        for info, chain in zip(plan.methods, plan.chains, strict=True):
            if given := given_to(chain, document):
                parts[f"the hand-off of {info.label} for document {number}"] = digest(given)
    return parts


def plugin_parts(plugins: Iterable[str]) -> Parts:
    """The code of each plugin, by its file's name."""
    digests: dict[str, list[str]] = {}
    for plugin in plugins:
        digests.setdefault(Path(plugin).name, []).append(plugin_digest(plugin))
    return {f"the plugin {name}": digest(sorted(each)) for name, each in digests.items()}


def step_parts(setup: SenderSetup) -> Parts:
    """The steps' code and the other models that they use, as this host has them."""
    steps = [step for method in setup.methods for step in Chain.from_specs(method).steps]
    parts = {f"the code of the step {step.name}": digest(step.version()) for step in steps}
    for name in sorted({name for step in steps for name in step.downloads}):
        folder = locate(name)
        files = [file for kind in ("json", "safetensors") for file in folder.glob(f"*.{kind}")]
        parts[f"the model {name}"] = digest([file_digest(file) for file in sorted(files)])
    return parts


def model_parts(role: str, ready: AgentInfo) -> Parts:
    """Which model an agent loaded."""
    fingerprint = digest(ready.fingerprint)
    return {
        f"the {role}'s model (its weights, configuration or vocabulary)": fingerprint,
        f"the {role}'s chat template": digest(ready.template),
    }


def machine_parts(role: Role, ready: AgentInfo) -> Parts:
    """How an agent runs its model, with every `auto` settled."""
    return {
        f"the {role}'s back end": ready.backend,
        f"the {role}'s device": ready.device,
        f"the {role}'s dtype": ready.dtype,
    }


def loaded_parts(event: events.Event) -> Parts:
    """The parts that an event reveals, which are not known until something has been loaded."""
    parts: Parts = {}
    match event:
        case events.ArtefactReady(artefact=artefact):
            parts[f"the artefact {artefact.recipe}"] = digest(artefact.digest)
        case events.JudgeReady(judge=judge):
            parts |= model_parts("judge", judge)
        case events.AgentsReady():
            for role, ready in event.agents.items():
                parts |= model_parts(role, ready) | machine_parts(role, ready)
    return parts


def differences(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """A phrase for each part that has changed, come or gone."""
    names = [name for name in {**then, **now} if then.get(name) != now.get(name)]
    return [f"{name} {_change(then.get(name), now.get(name))}" for name in names]


def conflicts(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The same, for the parts that both know."""
    shared = [name for name in now if name in then]
    return differences({name: then[name] for name in shared}, {name: now[name] for name in shared})


def listed(phrases: list[str]) -> str:
    """The first few differences, and how many more there are."""
    named = phrases[:_MOST_NAMED]
    if len(phrases) > _MOST_NAMED:
        named.append(f"and {len(phrases) - _MOST_NAMED:,} more")
    return "; ".join(named)


def _change(then: str | None, now: str | None) -> str:
    if then is None:
        return "was added"
    if now is None:
        return "was removed"
    if now.startswith(DIGEST_PREFIX):
        return "changed"
    return f"changed from {then:.100} to {now:.100}"


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
