"""Putting the page together: its data, its styles and its scripts."""

from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from baton.labels import short_label
from baton.study.comparison import Comparison
from baton.study.link import NAMED_LINKS, Link
from baton.study.report import confidence, gain
from baton.study.report.page.run import PageRun
from baton.study.report.page.tracing import timeline_module
from baton.study.report.recommendation import headline
from baton.study.timeline import CASES

_PACKAGE = "baton.study.report.page"
_BARS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 1)


def render_page(
    runs: Sequence[PageRun], comparison: Comparison | None = None, *, with_text: bool = True
) -> str:
    """The page of one run, or of those that were compared. It opens on the first's conditions."""
    if not with_text:
        runs = [run.without_text() for run in runs]
    first = runs[0].assessment
    bars = sorted({*_BARS, first.min_quality})
    own_link = {"name": "this run's", "figures": _figures(first.ledger.start.link)}
    named = [{"name": name, "figures": _figures(Link.model_validate(name))} for name in NAMED_LINKS]
    if same := next((each for each in named if each["figures"] == own_link["figures"]), None):
        same["name"] = f"{same['name']} (this run's)"
    data = {
        "conditions": {
            **_figures(first.link),
            "keptWarm": first.link.kept_warm,
            "case": first.given.case,
            "senderSpeed": first.given.sender_speed,
            "receiverSpeed": first.given.receiver_speed,
            "bar": first.min_quality,
        },
        "links": named if same else [own_link, *named],
        "bars": bars,
        "cases": CASES,
        "phrases": {**gain.PHRASES, "dropped": confidence.DROPPED},
        "has_text": with_text,
        "runs": [
            {"number": at, "name": name, **run.figures(bars)}
            for at, (run, name) in enumerate(zip(runs, _names(runs), strict=True))
        ],
        "comparison": _side_by_side(comparison) if comparison else None,
    }
    templates = Environment(
        loader=PackageLoader(_PACKAGE, "."), autoescape=True, undefined=StrictUndefined
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates.get_template("page.html").render(
        data=data,
        answers=[run.answers.for_page(run.assessment.decision.sample) for run in runs],
        headline=headline(first.decision),
        styles="\n".join(_sources("styles", ".css").values()),
        modules=_import_map(_sources("scripts", ".js") | {"timeline.js": timeline_module()}),
    )


def _side_by_side(comparison: Comparison) -> dict[str, Any]:
    """Without each run's recommendation, which follows the controls."""
    kept = {"sender", "receiver", "questions", "shared_questions"}
    return {
        "metric": comparison.metric,
        "runs": [run.model_dump(include=kept) for run in comparison.runs],
        "methods": [
            {**row.model_dump(), "method": short_label(row.method)} for row in comparison.methods
        ],
    }


def _names(runs: Sequence[PageRun]) -> list[str]:
    """Their folders' names, unless it takes more of the path to tell them apart."""
    names = [run.path.resolve().name for run in runs]
    return names if len(set(names)) == len(names) else [str(run.path) for run in runs]


def _figures(link: Link) -> dict[str, float]:
    up = link.up if link.up != link.bandwidth else 0
    return {"bandwidth": link.bandwidth, "up": up, "rtt": link.rtt}


def _sources(folder: str, suffix: str) -> dict[str, str]:
    found = sorted(files(_PACKAGE).joinpath(folder).iterdir(), key=lambda file: file.name)
    return {file.name: file.read_text("utf-8") for file in found if file.name.endswith(suffix)}


def _import_map(modules: dict[str, str]) -> dict[str, Any]:
    """With each module as a data URL, they import each other by name and need no bundler."""
    encoded = {name: b64encode(source.encode()).decode() for name, source in modules.items()}
    return {"imports": {n: f"data:text/javascript;base64,{text}" for n, text in encoded.items()}}
