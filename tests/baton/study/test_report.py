import csv
import json
import re

import pytest
from typer.testing import CliRunner

from channel import api
from channel.cli import main
from tests.support.recordings import HOSTILE, record, record_trials


@pytest.fixture
def report(tmp_path):
    def make(*options, **recording):
        record(tmp_path, **recording)
        done = CliRunner().invoke(main, ["report", str(tmp_path), "--json", *options])
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return make


def test_the_verdict_follows_the_link(report):
    slow, fast = (
        report("--bandwidth", rate, documents=40)["verdict"] for rate in ("1 Mbit/s", "1 Gbit/s")
    )
    assert (slow["recommended"], fast["recommended"], fast["smallest"]) == ("text", "kv", "text")
    # 10 MB against 1 kB, to save two seconds of prefill.
    assert slow["crossover_bandwidth"] == pytest.approx(40e6, rel=0.03)
    assert slow["confident"] and fast["confident"] and not fast["sample_too_small"]
    assert "after 100 transfers" in " ".join(fast["sentences"])  # 190 s and 1 s, at 1.92 s each.


def test_a_connection_that_is_kept_warm_spares_a_cache_the_slow_start(report):
    idle, warm = (
        report("--rtt", "100ms", *more)["methods"][1]["ttft_s"] for more in ([], ["--kept-warm"])
    )
    assert idle - warm == pytest.approx(0.9, abs=0.01)  # 10 MB take ten windows.


def test_the_verdict_follows_the_hardware_and_the_demand(report):
    assert report("--link", "lan", "--receiver-speed", "100")["verdict"]["fastest"] == "text"
    assert report("--link", "lan", "--case", "cold")["verdict"]["fastest"] == "text"
    assert report("--min-quality", "0.5")["verdict"]["smallest"] == "truncate(budget=9)"


def test_json_is_printed_where_the_page_cannot_be_written(report, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("pathlib.Path.write_text", refuse)  # Root can write to any folder.
    assert report()["verdict"]["recommended"] == "text"
    done = CliRunner().invoke(main, ["report", str(tmp_path)])
    assert done.exit_code == 1 and "Send text" in done.stdout and "report.html" in done.stderr


def test_a_terminal_gets_the_verdict_wrapped_between_words(report, tmp_path):
    sentences = report()["verdict"]["sentences"][1:]
    terminal = {"TTY_COMPATIBLE": "1", "COLUMNS": "80", "TERM": "xterm"}
    shown = CliRunner().invoke(main, ["report", str(tmp_path)], env=terminal).stdout
    lines = re.sub(r"\x1b\[[\d;]*m", "", shown).partition("The report is")[0].splitlines()[4:]
    prose = [*lines[: lines.index("In Python:")], *lines[-len(sentences) :]]
    assert max(map(len, prose)) <= 80 and all(each in " ".join(lines) for each in sentences)


def test_rows_count_documents_from_one_and_give_their_titles(tmp_path):
    rows = api.load(record_trials(tmp_path, {"text": [(9, 1, [1])] * 2})).rows()
    assert [(row["document"], row["title"]) for row in rows] == [(1, "Report 1"), (2, "Report 2")]


@pytest.mark.parametrize("other", [(9, 1, [1]), (9, 1, "broken")])
def test_the_page_is_written_when_text_never_answered(tmp_path, other):
    record_trials(tmp_path, {"text": [(9, 1, "too long")], "truncate": [other]})
    done = CliRunner().invoke(main, ["report", str(tmp_path)])
    assert done.exit_code == 0 and "too long" in (tmp_path / "report.html").read_text()


def test_differences_from_text_are_paired(report):
    _, kv, truncate = report()["methods"]
    assert kv["intervals"]["score"]["low"] < kv["score"] == 0.75
    assert kv["versus_text"]["score"] == {"mean": 0, "low": 0, "high": 0}
    assert truncate["versus_text"]["score"]["mean"] == -0.25


def test_text_stays_text_in_the_csv(report, tmp_path):
    report("--csv", str(tmp_path / "rows.csv"))
    rows = list(csv.DictReader((tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="")))
    assert len(rows) == 36 and rows[0]["answer"] == f"'{HOSTILE}"


@pytest.mark.parametrize(
    "option", ["--bandwidth=fast", "--rtt=40", "--link=x", "--min-quality=90", "--sender-speed=0"]
)
def test_a_bad_option_is_named(tmp_path, option):
    done = CliRunner().invoke(main, ["report", str(record(tmp_path)), option])
    assert done.exit_code == 2 and option.partition("=")[0] in done.stderr
