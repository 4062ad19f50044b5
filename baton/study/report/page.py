"""The report as one HTML file that needs no network."""

import re
from typing import Any

import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined

from baton.study.record.results import bytes_per_question
from baton.study.report import charts, gain
from baton.study.report.verdict import Assessment, Verdict
from baton.study.timeline import CASES
from baton.study.units import format_bytes, format_cost, format_rate, format_seconds


def render_page(assessment: Assessment, verdict: Verdict, answers: list[dict[str, Any]]) -> str:
    """The page's HTML, with the verdict, its tables and charts, and every answer."""
    stops = charts.bandwidth_stops(assessment)
    figures = {
        "bytes": charts.quality_by_bytes(assessment),
        "time": charts.quality_by_time(assessment, stops),
        "bandwidth": charts.time_by_bandwidth(assessment),
        "winners": charts.winners(assessment),
        "spent": charts.where_time_goes(assessment),
        "questions": charts.cost_by_questions(assessment),
    }
    templates = Environment(
        loader=PackageLoader("baton.study.report"), autoescape=True, undefined=StrictUndefined
    )
    templates.filters |= {"bytes": format_bytes, "cost": format_cost, "seconds": format_seconds}
    measures = sorted({name for result in assessment.compared for name in result.measures})
    if any(result.topic is not None for result in assessment.compared):
        measures.append("topic")
    paybacks = [gain.payback(assessment.decision, result.method) for result in assessment.compared]
    methods = enumerate(assessment.ledger.start.methods)
    return templates.get_template("report.html").render(
        assessment=assessment,
        ledger=assessment.ledger,
        verdict=verdict,
        measures=measures,
        decision=assessment.decision,
        paybacks=list(filter(None, paybacks)),
        case=CASES[assessment.given.case],
        bytes_per_question=bytes_per_question,
        vega=re.sub(r"<(?=/script|!--)", r"\\x3c", vl_convert.javascript_bundle(), flags=re.I),
        data={
            "charts": {
                name: each.to_dict(validate=False) for name, each in figures.items() if each
            },
            "stops": list(map(format_rate, stops)),
            "stop": stops.index(assessment.link.bandwidth),
            "methods": [[number, info.label] for number, info in methods],
            "documents": answers,
        },
    )
