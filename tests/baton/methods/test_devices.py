"""Methods on a fake GPU: none mixes devices, and the codecs compute where prefill does."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from baton import CacheCodec
from baton.models.decoding import Writer, decode_all
from baton.models.model import Model
from tests.support.devices import fake_gpu
from tests.support.logits import QUESTION, TEXT
from tests.support.models import spec
from tests.support.steps import CONVERSATION

FIT = {"fit_tokens": 256}
CALIBRATION = {"generate": "needles", "haystack": "needles", "tokens": 1000}
CODECS = ["kv", "packed", {"kivi": {"residual": 32}}, "cachegen", {"transform": FIT}]
SELECTIONS = [{name: {"budget": 40}} for name in ("recent", "random", "pyramid", "h2o")]
OTHERS = [
    *({name: {"budget": 12}} for name in ("attention_matching", "evidence")),
    [{"kvzip": {"budget": 40}}, "packed"],
    {"latent": {"steps": 2}},
    {"c2c": {"fit_steps": 1}},
]


def assert_none_failed(done):
    assert not {(row["method"], row["error"]) for row in done.rows if row["error"]}


def run_on(run, methods, task=None, **end):
    settings = {"task": task} if task else {}
    settings |= {"sender": end, "receiver": end, "calibration": CALIBRATION, "answer_tokens": 2}
    return run(methods, fidelity=True, **settings)


def test_no_method_mixes_devices_and_coefficients_stay_on_the_gpu(run):
    with fake_gpu("cuda") as gpu:
        assert_none_failed(run_on(run, [*CODECS, *SELECTIONS, *OTHERS], device="cuda"))
    for arithmetic in ("embedding_bag", "trunc_", "copysign_", "__rshift__"):
        assert gpu.on_gpu[arithmetic] and not gpu.on_cpu[arithmetic]


def test_no_policy_for_conversations_mixes_devices(run):
    policies = [{name: {"budget": 40}} for name in ("recent", "snapkv", "h2o", "temporal")]
    short = CONVERSATION | {"messages": CONVERSATION["messages"][:4]}
    with fake_gpu("cuda"):
        assert_none_failed(run_on(run, policies, short, device="cuda"))


def test_beside_mlx_on_a_gpu_the_codecs_compute_on_mps(run, monkeypatch):
    pytest.importorskip("mlx_lm")
    monkeypatch.setattr("baton.models.backends.mlx_backend.MlxBackend.codec_device", "mps")
    with fake_gpu("mps") as gpu:
        assert_none_failed(run_on(run, CODECS, backend="mlx"))
    assert all(gpu.on_gpu[name] for name in ("index_select", "matmul", "round_", "bincount"))


@pytest.mark.parametrize("method", ["kv", "recent(budget=40)+packed"])
def test_a_cache_on_the_gpu_is_packed_and_unpacked_there(tiny, method):
    with fake_gpu("cuda") as gpu:
        model = AutoModelForCausalLM.from_pretrained(tiny).to("cuda").requires_grad_(False)
        codec = CacheCodec(model, AutoTokenizer.from_pretrained(tiny), method)
        cache = model(torch.tensor([TEXT], device="cuda")).cache
        _, unpacked = codec.unpack(codec.pack(TEXT, cache))
        assert all(layer.keys.device == gpu.device for layer in unpacked.layers)


def test_decoding_moves_no_logits_to_the_cpu(tiny):
    with fake_gpu("cuda") as gpu:
        model = Model.load(spec(tiny).model_copy(update={"device": "cuda"}))
        gpu.bytes_to_cpu, writer = 0, Writer(3, frozenset())
        decode_all(model.open([()]), [QUESTION], [writer])
    assert len(writer.tokens) == 3 and gpu.bytes_to_cpu == 0
