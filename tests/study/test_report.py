import csv
import json
import re

import pytest
from typer.testing import CliRunner

from channel.cli import main
from tests.support.recordings import HOSTILE, record


@pytest.fixture
def report(tmp_path):
    def make(*options, **recording):
        record(tmp_path, **recording)
        done = CliRunner().invoke(main, ["report", str(tmp_path), "--json", *options])
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return make


def test_the_verdict_follows_the_link(report):
    slow, fast = (report("--bandwidth", rate)["verdict"] for rate in ("1 Mbit/s", "1 Gbit/s"))
    assert (slow["fastest"], fast["fastest"], fast["smallest"]) == ("text", "kv", "text")
    # 10 MB against 1 kB, to save two seconds of prefill.
    assert slow["crossover_bandwidth"] == pytest.approx(40e6, rel=0.07)
    assert not fast["sample_too_small"]
    assert "after 100 transfers" in " ".join(fast["sentences"])  # 190 s and 1 s, at 1.92 s each.


def test_the_verdict_follows_the_hardware_and_the_demand(report):
    assert report("--link", "lan", "--receiver-speed", "100")["verdict"]["fastest"] == "text"
    assert report("--link", "lan", "--case", "cold")["verdict"]["fastest"] == "text"
    assert report("--min-quality", "0.5")["verdict"]["smallest"] == "truncate(budget=9)"


def test_a_small_sample_is_called_one(report):
    verdict = report(documents=2)["verdict"]
    assert verdict["sample_too_small"] and "too small" in verdict["sentences"][-1]


def test_differences_from_text_are_paired(report):
    _, kv, truncate = report()["methods"]
    assert kv["intervals"]["score"]["low"] < kv["score"] == 0.75
    assert kv["versus_text"]["score"] == {"mean": 0, "low": 0, "high": 0}
    assert truncate["versus_text"]["score"]["mean"] == -0.25


def test_the_page_needs_no_network_and_text_stays_text_in_it_and_in_the_csv(report, tmp_path):
    report("--csv", str(tmp_path / "rows.csv"))
    page = (tmp_path / "report.html").read_text()
    assert "<img src=x" not in page and not re.search(r"<(script|link)[^>]* (src|href)=", page)
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert data["documents"][0]["trials"]["0"]["rows"][0][0] == HOSTILE
    assert set(data["charts"]) == {"bytes", "time", "bandwidth", "winners", "spent", "questions"}
    rows = list(csv.DictReader((tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="")))
    assert len(rows) == 36 and rows[0]["answer"] == f"'{HOSTILE}"


@pytest.mark.parametrize(
    "option", ["--bandwidth=fast", "--rtt=40", "--link=x", "--min-quality=90", "--sender-speed=0"]
)
def test_a_bad_option_is_named(tmp_path, option):
    done = CliRunner().invoke(main, ["report", str(record(tmp_path)), option])
    assert done.exit_code == 2 and option.partition("=")[0] in done.stderr
