"""The scenario that `baton advise` runs: from its options to a file that a person can edit."""

import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from baton.errors import InputError
from baton.labels import StepSpec, parse_label
from baton.steps.chain import Chain
from baton.steps.step import known_steps
from baton.study.record.results import BASELINE, FLOOR
from baton.study.scenario.load import Scenario, load_scenario
from baton.study.units import format_count
from channel.advice.grid import FITTED_CODEC, Situation, choose_methods
from channel.advice.situation import survey
from channel.options import link_settings

USUAL_DOCUMENTS = 40
"""A method that answers as `text` does needs 29 on which `text` scores, to be shown to."""

_QUESTIONS_IN_ALL, _FEWEST_EACH, _MOST_EACH = 96, 4, 16


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    path: Path
    model: str | None = None
    sender: str | None = None
    receiver: str | None = None
    url: str | None = None
    api_key_env: str | None = None
    tokenizer: str | None = None
    link: str | None = None
    documents: int | None = None
    questions: int | None = None
    blind: bool = False
    fit: bool = False


@dataclass(frozen=True)
class Proposal:
    """A scenario's settings, with what they were chosen for and what the user is told of them."""

    settings: dict[str, Any]
    situation: Situation
    remarks: list[str]
    has_given_methods: bool = False
    """Whether the user listed the methods with `--set`."""

    def without_caches(self, obstacle: str) -> "Proposal":
        """The same with text methods alone, for a model that turns out to take no other."""
        situation = replace(self.situation, shared=None)
        methods = [_entry(parse_label(label)) for label in choose_methods(situation)]
        remark = f"No KV cache is tried: {obstacle}."
        return Proposal(self.settings | {"methods": methods}, situation, [remark])

    def write(self, file: Path) -> None:
        """Write the scenario, with paths that hold from any working directory."""
        _write(self.settings, file)


def propose(request: Request, overrides: Sequence[str] = ()) -> Proposal:
    """Read the documents, and choose the questions and methods for them."""
    scenario = _checked(_settings(request), overrides)
    material = scenario.settings.task.material(count_tokens=len)
    if not material.documents:
        raise InputError(f"{request.path} holds no documents")
    situation, obstacle = survey(
        scenario, material.documents, blind=request.blind, may_fit=request.fit
    )
    if request.fit and obstacle:
        raise InputError(f"--fit is for a cache, and none can be sent here, since {obstacle}")
    settings = dict(scenario.tree.root)
    task = settings["task"]
    settings["task"] = task = dict(task) if isinstance(task, dict) else {"file": task}
    count = request.questions or _questions_each(len(material.documents))
    if scenario.settings.task.draft or scenario.settings.task.questions_per_document:
        if request.questions:
            raise InputError("--questions has no effect beside a number of them in --set")
    elif material.has_questions:
        task["questions_per_document"] = count
    else:
        task["questions"] = {"draft": count}
    labels = list(dict.fromkeys([BASELINE, FLOOR, *(each.label for each in scenario.methods)]))
    has_given_methods = scenario.tree.place(("methods",)).name.startswith("--set")
    if not has_given_methods:
        labels = choose_methods(situation)
    if request.fit and FITTED_CODEC not in {each.name for m in labels for each in parse_label(m)}:
        raise InputError(
            f"--fit has no effect, since `{FITTED_CODEC}` is not among the methods for these "
            f"documents on this link: {', '.join(labels)}. --set methods=[...] can name it"
        )
    settings["methods"] = [_entry(parse_label(label)) for label in labels]
    remarks = list(_remarks(len(material.documents), task, labels, situation, obstacle))
    if (receiver := scenario.end("receiver")).is_text_only and not receiver.tokenizer:
        remarks.append("Budgets are estimated. --tokenizer counts them, as the library does.")
    return Proposal(settings, situation, remarks, has_given_methods)


def _settings(request: Request) -> dict[str, Any]:
    names = {"sender": request.sender, "receiver": request.receiver}
    if not request.model and not all(names.values()):
        raise InputError("name a model with --model, or one each with --sender and --receiver")
    if request.model and all(names.values()):
        raise InputError("--model has no effect beside both --sender and --receiver")
    if (request.api_key_env or request.tokenizer) and not request.url:
        raise InputError("--api-key-env and --tokenizer only go with --url")
    settings: dict[str, Any] = {}
    if request.url:
        server = {"backend": "openai", "url": request.url, "api_key_env": request.api_key_env}
        given = {key: value for key, value in server.items() if value}
        settings = {role: {**given, "model": name or request.model} for role, name in names.items()}
        if request.tokenizer:
            settings["receiver"]["tokenizer"] = _located(request.tokenizer)
    else:
        settings = {"model": _located(request.model)} if request.model else {}
        settings |= {role: {"model": _located(name)} for role, name in names.items() if name}
    if request.link is not None:
        settings["link"] = link_settings(request.link)
    task = {"file": request.path.expanduser(), "documents": request.documents or USUAL_DOCUMENTS}
    return settings | {"task": task, "methods": [BASELINE]}


def _located(model: str) -> str | Path:
    folder = Path(model).expanduser()
    return folder if model and folder.is_dir() else model


def _checked(settings: dict[str, Any], overrides: Sequence[str]) -> Scenario:
    """An error does not name the scratch file, which the user has never seen."""
    with tempfile.TemporaryDirectory() as scratch:
        _write(settings, file := Path(scratch, "scenario.yaml"))
        try:
            return load_scenario(file, overrides, known_steps(), Chain.from_specs)
        except InputError as error:
            place = rf"^{re.escape(str(file))}(, line \d+)?: "
            raise InputError(re.sub(place, "", str(error))) from error


def _questions_each(documents: int) -> int:
    """More documents help more than more questions on each, so many get only a few."""
    return min(max(math.ceil(_QUESTIONS_IN_ALL / documents), _FEWEST_EACH), _MOST_EACH)


def _remarks(
    documents: int,
    task: dict[str, Any],
    labels: list[str],
    situation: Situation,
    obstacle: str | None,
) -> Iterator[str]:
    asked = "questions that the sender's model writes"
    if most := task.get("questions_per_document"):
        asked = f"up to {most} of the questions on each"
    yield f"Taking {format_count(documents, 'document')}, with {asked}."
    yield f"Trying on {situation.link}: {', '.join(labels)}."
    if obstacle:
        yield f"No KV cache is tried, since {obstacle}."
    elif not any(Chain.from_specs(parse_label(label)).sends_cache for label in labels):
        yield "No KV cache is tried, since none suits documents of this length on this link."


def _entry(steps: Sequence[StepSpec]) -> Any:
    """A method as it stands under `methods:`."""
    entries = [{step.name: step.settings} if step.settings else step.name for step in steps]
    return entries if len(entries) > 1 else entries[0]


def _write(settings: dict[str, Any], file: Path) -> None:
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 10_000
    yaml.dump(_plain(settings), file)


def _plain(value: Any) -> Any:
    """A scenario is read as text whatever its types, so a number needs no quotation marks."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, Path):
        return str(value.absolute())
    if isinstance(value, str) and re.fullmatch(r"[1-9][0-9]{0,17}", value):
        return int(value)
    return True if value == "true" else value
