"""The report as one HTML file that needs no network."""

import re
from typing import Any

import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined

from study.report import charts
from study.report.verdict import Assessment, Verdict, bytes_per_question
from study.timeline import CASES
from study.units import format_bytes, format_rate, format_seconds


def render_page(assessment: Assessment, verdict: Verdict, answers: list[dict[str, Any]]) -> str:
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
        loader=PackageLoader("study.report"), autoescape=True, undefined=StrictUndefined
    )
    templates.filters |= {"bytes": format_bytes, "seconds": format_seconds}
    measures = sorted({name for result in assessment.results for name in result.measures})
    methods = enumerate(assessment.ledger.start.methods)
    return templates.get_template("report.html").render(
        assessment=assessment,
        ledger=assessment.ledger,
        verdict=verdict,
        measures=measures + ["topic"] * any(each.topic is not None for each in assessment.results),
        case=CASES[assessment.given.case],
        bytes_per_question=bytes_per_question,
        vega=re.sub(r"<(?=/script|!--)", r"\\x3c", vl_convert.javascript_bundle(), flags=re.I),
        data={
            "charts": {
                name: each.to_dict(validate=False) for name, each in figures.items() if each
            },
            "stops": list(map(format_rate, stops)),
            "stop": stops.index(assessment.link.bandwidth),
            "methods": [[number, info.label] for number, info in methods if info.asked_for],
            "documents": answers,
        },
    )
