"""A slot refuses a model that it cannot hold, before it asks the server anything."""

import pytest

from baton.adapters.llama_cpp.slot import Slot
from baton.errors import InputError
from baton.models.model import Model
from tests.support.models import spec


@pytest.mark.parametrize(
    ("family", "reason"),
    [
        ("gemma3", "windowed layers"),
        ("qwen3_5", "recurrent layers"),
        ("phi", "RoPE is partial"),
        ("olmo2", "not laid out as Llama's"),
    ],
)
def test_a_model_that_a_slot_cannot_hold_is_refused(family_folder, tmp_path, family, reason):
    with pytest.raises(InputError, match=f"slots cannot hold .*{reason}"):
        Slot(None, tmp_path, 0, Model.load(spec(family_folder(family))))
