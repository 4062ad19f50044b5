"""What is said while the models load."""

import pytest

from baton.models.spec import ModelSpec
from channel.runs.loading import loading


def test_only_a_finished_load_of_the_same_models_is_quoted(tmp_path, monkeypatch):
    monkeypatch.setenv("BATON_CACHE", str(tmp_path))
    one, other, said = (ModelSpec(name="a", folder="a"),), (ModelSpec(name="b", folder="b"),), []
    with pytest.raises(KeyboardInterrupt), loading(one, said.append):
        raise KeyboardInterrupt
    for models in (one, other, one):
        with loading(models, said.append):
            pass
    assert said == ["loading the models"] * 3 + ["loading the models: last time that took 1 s"]
