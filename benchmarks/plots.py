"""The manual's table and plots, from a run of one of studies/. It needs the `plots` extra."""

import argparse
from pathlib import Path
from typing import Any

import altair as alt
import numpy as np

from baton.labels import parse_label
from baton.study.record.results import MethodResult, bytes_per_question
from baton.study.report.verdict import Assessment
from baton.study.timeline import Conditions
from baton.study.units import format_bytes, format_seconds
from channel import api

CODECS = ("packed", "kivi", "cachegen", "transform")
SIZE = {"width": 560, "height": 340}
LOG = alt.Scale(type="log", nice=False, padding=20)


def save(chart: Any, path: Path) -> None:
    chart.save(path, scale_factor=1.5)


def quality_by_time(assessment: Assessment) -> Any:
    decision, metric = assessment.decision, assessment.metric
    rows = [
        {
            "method": each.method,
            "steps": "+".join(step.name for step in parse_label(each.method)),
            "seconds": decision.time(each.method).mean,
            **each.intervals[metric].model_dump(),
        }
        for each in assessment.compared
        if each.method in decision.sample.compared
    ]
    base = alt.Chart({"values": rows}, **SIZE).encode(
        alt.X("seconds:Q", title="seconds to the first token", scale=LOG)
    )
    legend = alt.Legend(labelLimit=360, symbolLimit=60, offset=50)
    points = base.encode(alt.Color("method:N", title=None, legend=legend).scale(scheme="tableau20"))
    score = alt.Y("mean:Q", title=metric)
    intervals = points.mark_rule(opacity=0.5).encode(alt.Y("low:Q"), alt.Y2("high:Q"))
    names = base.mark_text(align="left", dx=8, angle=320, fontSize=10).encode(score, text="steps:N")
    return points.mark_point(filled=True, size=90, opacity=1).encode(score) + intervals + names


def time_by_bandwidth(assessment: Assessment) -> Any:
    sample, rates = assessment.decision.sample, np.logspace(4, 11, 29)
    links = assessment.given.at(rates)
    rows = [
        {"method": method, "rate": rate, "seconds": float(np.median(times))}
        for method in sample.hand_offs
        for rate, times in zip(rates, sample.first_token_times(method, links), strict=True)
    ]
    axis = alt.Axis(labelExpr="format(datum.value, '~s') + 'bit/s'", values=rates[::4].tolist())
    return (
        alt.Chart({"values": rows}, **SIZE)
        .mark_line()
        .encode(
            alt.X("rate:Q", title="bandwidth", scale=LOG, axis=axis),
            alt.Y("seconds:Q", title="seconds to the first token", scale=LOG),
            alt.Color("method:N", title=None),
        )
    )


def rate_and_fidelity(results: list[MethodResult]) -> Any:
    rows = [
        {
            "codec": "transform, unweighted" if "weighted=false" in each.method else name,
            "bytes": each.bytes_down / each.source_tokens,
            **each.intervals["kl"].model_dump(),
        }
        for each in results
        if (name := each.method.partition("(")[0]) in CODECS
    ]
    base = alt.Chart({"values": rows}, **SIZE).encode(
        alt.X("bytes:Q", title="bytes for each token", scale=LOG), alt.Color("codec:N", title=None)
    )
    kl = alt.Y("mean:Q", title="KL from the full text, nats", scale=LOG)
    intervals = base.mark_rule(opacity=0.5).encode(alt.Y("low:Q"), alt.Y2("high:Q"))
    return base.mark_line(point=alt.OverlayMarkDef(size=80)).encode(kl) + intervals


def table_row(result: MethodResult) -> str:
    def interval(found: Any, form: str) -> str:
        if found is None:
            return ""
        if found.low is None:  # Too few documents give no interval.
            return f"{found.mean:{form}}"
        return f"{found.mean:{form}} ({found.low:{form}} to {found.high:{form}})"

    is_text = result.method == "text"
    cells = [
        f"`{result.method}`",
        interval(result.intervals["contains"], ".2f"),
        "" if is_text else interval(result.versus_text["contains"], "+.2f"),
        f"{result.f1:.2f}",
        "" if is_text else interval(result.intervals.get("kl"), ".3f"),
        f"{result.bytes_down / result.source_tokens:,.1f}",
        format_bytes(bytes_per_question(result)),
        format_seconds(result.ttft_s or 0),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--quality", type=Path, metavar="FILE.png", help="against time")
    parser.add_argument("--fidelity", type=Path, metavar="FILE.png", help="against bytes")
    options = parser.parse_args()
    ledger = api.load(options.run).ledger
    link = ledger.start.link
    assessment = Assessment(ledger, link, Conditions.on(link), "contains", 0.9)
    print(*map(table_row, assessment.results), *assessment.verdict().sentences, sep="\n")
    if options.quality:
        save(quality_by_time(assessment), options.quality)
    if options.fidelity:
        save(rate_and_fidelity(assessment.results), options.fidelity)


if __name__ == "__main__":
    main()
