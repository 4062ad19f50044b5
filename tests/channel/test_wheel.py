"""The built wheel, installed in a new environment outside the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_all_that_a_run_and_its_report_need(tmp_path, checkpoint):
    def run(*command):
        clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(command, cwd=tmp_path, env=clean, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    pip, programs = (sys.executable, "-m", "pip"), tmp_path / "env/bin"
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", ROOT)
    venv.create(tmp_path / "env", symlinks=True)
    run(*pip, "--python", programs / "python", "install", "--no-deps", *tmp_path.glob("*.whl"))
    # The libraries are lent by this environment. Its editable link to the checkout is not.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "lent.pth").write_text(sysconfig.get_path("purelib"))
    assert str(packages) in run(programs / "python", "-c", "import study; print(study.__file__)")
    model = checkpoint(max_position_embeddings=8192)
    printed = json.loads(run(programs / "baton", "run", "a6", "--json", "--set", f"model={model}"))
    assert [each["failed"] for each in printed["methods"]] == [0, 0, 0]
    run(programs / "baton", "report", printed["run"])
    generated = "task={generate: callbacks}"
    assert "temporal" in run(
        programs / "baton",
        "run",
        "callback",
        "--dry-run",
        "--set",
        generated,
        "--set",
        f"model={model}",
    )
    assert (packages / "engine/eviction/temporal/weights.json").exists()
    assert "--connect" in run(programs / "baton-receiver", "--help")
