import io
import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console
from typer.testing import CliRunner

from baton.errors import InputError
from baton.study.record.ledger import Ledger
from baton.study.record.results import summarise
from channel.cli import main
from channel.runs.rerun import rerun
from channel.tui.player import Player
from channel.tui.screen import screen
from tests.support.recordings import record


def drawn(player, width=80, height=24):
    console = Console(file=io.StringIO(), width=width, height=height)
    console.print(screen(player.board, width, height, player.footer))
    return console.file.getvalue()


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record(tmp_path_factory.mktemp("run"), documents=2)


@pytest.mark.parametrize("size", [(80, 24), (200, 50), (50, 16)])
def test_every_moment_of_a_real_run_fits_the_screen(run, size):
    methods = [{"references": {"budget": 200}}, {"snapkv": {"budget": 40, "aware": True}}, "none"]
    player = Player(run(methods, fidelity=True).folder)
    while not player.ended:
        player.step()
        lines = drawn(player, *size).splitlines()
        assert len(lines) <= size[1] and max(map(cell_len, lines)) <= size[0]


def test_text_is_shown_as_text(recording):
    player = Player(recording)
    player.jump(2)
    shown = drawn(player, 250, 40)
    assert "[/INST] [ref] :smile: ␛[2J" in shown and "\x1b" not in shown


def test_a_cache_shows_its_map_and_an_answer_shows_as_it_is_written(recording):
    player = Player(recording)
    player.jump(2)
    for _ in range(4):
        player.press("s")
    shown = drawn(player)
    assert " 0 █████████    " in shown and "so far▌" in shown and "10 MB" in shown


def test_keys_pause_change_speed_and_jump(recording):
    player = Player(recording)
    player.press(" ")
    player.advance(1000)
    assert player.board.ledger.trials_started == 0
    for keys, trial in [("5\r", 5), ("p", 4), ("n", 5), ("1\n", 1)]:
        for key in keys:
            player.press(key)
        assert player.board.ledger.trials_started == trial
    for key in " ++":
        player.press(key)
    player.advance(0.5)
    assert player.speed == 4 and player.board.ledger.trials_started == 2


@given(st.data())
def test_a_transcript_cut_anywhere_replays_and_a_mangled_one_is_refused(
    recording, tmp_path_factory, data
):
    whole, folder = (recording / "transcript.jsonl").read_bytes(), tmp_path_factory.mktemp("cut")
    cut = whole[: data.draw(st.integers(whole.index(b"\n"), len(whole)))]
    (folder / "transcript.jsonl").write_bytes(cut)
    finished = sum(b"trial_finished" in line and line.endswith(b"]}") for line in cut.split(b"\n"))
    assert Ledger.of(folder).trials_done == finished
    lines = whole.splitlines(keepends=True)
    lines[data.draw(st.integers(0, len(lines) - 1))] = data.draw(st.sampled_from([*lines, b"{\n"]))
    (folder / "transcript.jsonl").write_bytes(b"".join(lines))
    try:
        assert len(summarise(Ledger.of(folder))) == 3
    except InputError as error:
        assert "line" in str(error) or "event" in str(error)


def test_a_transcript_from_a_newer_version_says_so(tmp_path):
    (tmp_path / "transcript.jsonl").write_text('{"format": 99}\n')
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        Ledger.of(tmp_path)


def test_a_replay_prints_the_results_of_the_run(run):
    done = run(["text", "kv"])
    replayed = CliRunner().invoke(main, ["replay", str(done.folder), "--json"])
    assert json.loads(replayed.stdout)["methods"] == [r.model_dump() for r in done.results.values()]


def test_a_rerun_compares_answers_and_names_what_was_not_kept(run, monkeypatch):
    monkeypatch.setattr("channel.runs.folder._SMALL_PAYLOAD_BYTES", 10_000)
    methods = ["none", "zstd", {"references": {"budget": 200}}, "sender_alone", "kv", "text"]
    partly = rerun(run(methods).folder, [])
    assert (partly.same, partly.different, [t.method for t in partly.not_kept]) == (10, (), ["kv"])
    folder = run(methods, record_all=True).folder
    assert rerun(folder, []).same == 12
    transcript = folder / "transcript.jsonl"
    transcript.write_bytes(transcript.read_bytes().replace(b'"answer":"', b'"answer":"x', 1))
    assert [each.method for each in rerun(folder, []).different] == ["text"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["channel.run", "--help"], 0),
        (["channel.run", "a6", "--set", "methods=[snapkv]"], 2),
        (["channel.methods"], 0),
        (["channel.replay", "RUN"], 0),
        (["channel.report", "RUN"], 0),
    ],
)
def test_commands_without_a_model_start_without_torch(recording, arguments, status):
    arguments = [str(recording) if each == "RUN" else each for each in arguments]
    command = [sys.executable, "-X", "importtime", "-m", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == status and "Traceback" not in done.stderr
    assert "pydantic" in imported and not imported & {"torch", "mlx", "transformers"}
