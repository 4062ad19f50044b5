"""From a scenario's file or name to checked settings and methods."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from baton.errors import InputError, unknown
from baton.study.price import Price
from baton.study.scenario.checking import validated
from baton.study.scenario.methods import ChainCheck, Method, StepClasses, expand_methods
from baton.study.scenario.schema import End, Settings
from baton.study.scenario.tree import Address, Tree
from baton.study.tasks.folder.listing import is_glob
from baton.text.source import Role

_FILES = [
    *((section,) for section in ("task", "calibration")),
    *((s, key) for s in ("task", "calibration") for key in ("document", "questions", "file")),
]
_MODELS = [
    (*end, key)
    for end in ((), ("sender",), ("receiver",), ("judge",))
    for key in ("model", "fit_with", "tokenizer")
]
_SLOTS = ("receiver", "slots")
"""Like a model's folder, it may be on the receiver's host alone."""


@dataclass(frozen=True)
class Scenario:
    """A checked scenario, with its sweeps expanded."""

    name: str
    settings: Settings
    methods: tuple[Method, ...]
    tree: Tree

    @property
    def prices(self) -> dict[Role, Price]:
        """The prices of the ends that have one."""
        return {role: price for role in get_args(Role) if (price := self.end(role).price)}

    def end(self, role: Role) -> End:
        """One end's settings, with what it takes from those given for both."""
        own: End = getattr(self.settings, role)
        if own.model and own.model != self.settings.model:
            return own
        twin = own.fit_with or self.settings.fit_with
        return own.model_copy(update={"model": self.settings.model, "fit_with": twin})


def bundled_scenarios() -> dict[str, Path]:
    """The scenarios that come with Baton, by name."""
    return {path.stem: path for path in sorted(Path(str(files("scenarios"))).glob("*.yaml"))}


def load_scenario(
    name: str | Path, overrides: Sequence[str], classes: StepClasses, check: ChainCheck
) -> Scenario:
    """A scenario, by its file or bundled name, with each `--set` applied."""
    path = _find(Path(name))
    tree = Tree.read(path)
    for assignment in overrides:
        tree.override(assignment)
    tree.root = {key: value for key, value in tree.root.items() if value is not None}
    _resolve_paths(tree, path.parent)
    settings = validated(Settings, tree.root, tree)
    scenario = Scenario(path.stem, settings, expand_methods(tree, classes, check), tree)
    twins = (scenario.end("sender").fit_with, scenario.end("receiver").fit_with)
    if settings.fit_with and settings.fit_with not in twins:
        raise tree.error(("fit_with",), "each end has its own model, so put `fit_with` under one")
    return scenario


def _find(path: Path) -> Path:
    if path.exists() and not path.is_dir():
        return path
    bundled = bundled_scenarios()
    if str(path).lower() in bundled:
        return bundled[str(path).lower()]
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"the scenario {path} is not a file")
    raise InputError(unknown("scenario", str(path), bundled))


def _resolve_paths(tree: Tree, scenario_folder: Path) -> None:
    def resolved(address: Address, written: str) -> Path:
        """Relative to where it was written. `--set` may also mean the scenario's own folder."""
        folders = tree.place(address).folder, scenario_folder
        paths = [folder / os.path.expanduser(written) for folder in folders]  # noqa: PTH111
        return next((path for path in paths if _exists(path)), paths[0])

    for address, holder, written in _strings_at(tree, _FILES):
        holder[address[-1]] = path = resolved(address, written)
        if not _exists(path) and not (_may_be_a_glob(address) and is_glob(path)):
            raise tree.error(address, f"there is no file {path!s:.200}")
    for address, holder, written in _strings_at(tree, [*_MODELS, _SLOTS]):
        is_servers_name = address[-1] == "model" and holder.get("backend") == "openai"
        if written and not is_servers_name and _exists(path := resolved(address, written)):
            holder[address[-1]] = str(path.resolve())


def _may_be_a_glob(address: Address) -> bool:
    return len(address) == 1 or address[-1] == "file"


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # As when a whole text is given in place of a name.
        return False


def _strings_at(tree: Tree, addresses: Sequence[Address]) -> Iterator[tuple[Address, Any, str]]:
    for address in addresses:
        holder = tree.root if len(address) == 1 else tree.root.get(address[0])
        if isinstance(holder, dict) and isinstance(value := holder.get(address[-1]), str):
            yield address, holder, value
