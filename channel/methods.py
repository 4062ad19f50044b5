"""`baton methods`"""

import inspect
import re
import sys
from typing import Any

from rich.table import Table

from baton.plugins import load_plugins
from baton.steps.step import Form, Step, known_steps
from channel.command import JsonOption, PluginOption, application, print_json
from channel.tui.safe import literal, output_console


def methods(plugins: PluginOption = None, as_json: JsonOption = False) -> None:
    """List the steps that methods are made of, with their settings."""
    steps = known_steps()
    load_plugins(plugins or ())
    forms = list(Form)
    ordered = sorted(steps.values(), key=lambda s: (forms.index(s.takes), forms.index(s.gives)))
    described = list(map(_describe, ordered))
    if as_json:
        print_json(described)
        return
    table = Table(box=None, header_style="dim", pad_edge=False, padding=(0, 1, 1, 1))
    table.add_column("step", style="bold", no_wrap=True)
    table.add_column("takes → gives, fidelity", no_wrap=True)
    table.add_column("what it does")
    for step in described:
        settings = [f"{name}={default}" for name, default in step["settings"].items()]
        name = literal(step["name"])
        if step["experimental"]:
            name = name + "\n" + literal("experimental", "yellow")
        table.add_row(
            name,
            literal(f"{step['takes']} → {step['gives']}") + "\n" + literal(step["fidelity"], "dim"),
            literal(step["about"]) + "\n" + literal("  ".join(settings), "cyan"),
        )
    output_console().print(table)


def _describe(step: type[Step]) -> dict[str, Any]:
    settings = {
        name: "…" if field.is_required() else "auto" if field.default is None else field.default
        for name, field in step.model_fields.items()
    }
    cited = re.search(r"\d{4},\s+(https://[^\s)]+)", sys.modules[step.__module__].__doc__ or "")
    return {
        "name": step.name,
        "takes": step.takes.name.lower(),
        "gives": step.gives.name.lower(),
        "wp30": step.wp30,
        "fidelity": step.fidelity,
        "experimental": step.is_experimental,
        "about": " ".join(inspect.cleandoc(step.__doc__ or "").split()),
        "paper": cited[1] if cited else None,
        "settings": {
            n: str(v).lower() if isinstance(v, bool) else str(v) for n, v in settings.items()
        },
    }


if __name__ == "__main__":
    application(methods)()
