import os
import shutil
from unittest.mock import patch

import pytest

from baton.models import fingerprint, stored_weights
from baton.models.checkpoint import Checkpoint
from tests.support.models import spec


@pytest.fixture
def folder(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("BATON_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(stored_weights, "_SETTLED_S", -1)
    return shutil.copytree(tiny, tmp_path / "model")


def fingerprinted(folder):
    """The fingerprints, and whether the weights were read for them."""
    with patch.object(fingerprint, "_digests", wraps=fingerprint._digests) as hashing:
        return Checkpoint.load(spec(folder)).fingerprints, hashing.called


def test_weights_are_read_again_only_when_their_file_changes(folder):
    first, _ = fingerprinted(folder)
    assert fingerprinted(folder) == (first, False)
    before = (file := folder / "model.safetensors").stat()
    file.write_bytes(file.read_bytes()[:-4] + bytes(4))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fingerprinted(folder)[0].exact != first.exact


def test_a_file_that_has_just_changed_is_not_remembered(folder, monkeypatch):
    monkeypatch.setattr(stored_weights, "_SETTLED_S", 3600)
    assert fingerprinted(folder)[1] and fingerprinted(folder)[1]


def test_a_damaged_or_unwritable_cache_changes_no_fingerprint(folder, tmp_path, monkeypatch):
    expected = fingerprinted(folder)
    (note,) = (tmp_path / "cache" / "weight-digests").iterdir()
    note.write_text(note.read_text()[:99])
    assert fingerprinted(folder) == expected
    monkeypatch.setenv("BATON_CACHE", str(note))
    assert fingerprinted(folder) == expected
