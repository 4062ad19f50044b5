import json
import sys
from contextlib import contextmanager
from functools import cache
from itertools import count
from unittest.mock import patch

import pytest
import torch
from hypothesis import settings

from baton.steps.step import known_steps
from tests.support import local, models
from tests.support.architectures import build_architecture
from tests.support.llama_server import llama_server, start_llama_server  # noqa: F401 (fixtures)

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # Tiny models gain nothing from more.


@pytest.fixture(scope="session", autouse=True)
def artefact_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BATON_CACHE", str(folder := tmp_path_factory.mktemp("artefacts")))
        yield folder


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Builds a tiny checkpoint, once for each set of arguments."""

    @cache
    def build(arguments):
        return models.build(tmp_path_factory.mktemp("model"), **json.loads(arguments))

    return lambda **arguments: build(json.dumps(arguments, sort_keys=True))


@pytest.fixture(scope="session")
def family_folder(tmp_path_factory):
    """Builds a tiny checkpoint of a family, as a back end reads it, once."""

    @cache
    def build(family, backend):
        return build_architecture(tmp_path_factory.mktemp(family), family, backend)

    return lambda family, backend="torch": build(family, backend if family == "gpt_oss" else None)


@pytest.fixture(scope="session")
def tiny(checkpoint):
    return checkpoint()


@pytest.fixture(params=["torch", "mlx"])
def backend(request):
    if request.param == "mlx":
        pytest.importorskip("mlx_lm")
    return request.param


@pytest.fixture
def in_process():
    with local.in_process():
        yield


@pytest.fixture
def new_process(tmp_path):
    """A block after which the plugins in the test's folder are forgotten."""

    @contextmanager
    def forgetting():
        with patch.dict(known_steps()), patch.object(sys, "path", list(sys.path)):
            yield
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]

    return forgetting


@pytest.fixture
def run(in_process, tmp_path, tiny):
    """Runs methods in this process, on the tiny model unless another is named."""
    numbers = count()

    def run_methods(methods, model=tiny, record_all=False, plugins=(), **settings):
        scenario = local.write_scenario(tmp_path, model, methods, **settings)
        out = tmp_path / f"run-{next(numbers)}"
        return local.LocalRun(scenario, out, record_all=record_all, plugins=plugins)

    return run_methods


@pytest.fixture(scope="session")
def quantized(tiny, tmp_path_factory):
    """The tiny model with 8-bit weights, as mlx-lm converts it."""
    mlx_lm = pytest.importorskip("mlx_lm")
    folder = tmp_path_factory.mktemp("quantized") / "model"
    mlx_lm.convert(str(tiny), str(folder), quantize=True, q_bits=8, q_group_size=32)
    return folder


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    """A random LLMLingua-2 classifier, in a folder whose name says nothing of its kind."""
    return models.build_classifier(tmp_path_factory.mktemp("compressor"))
