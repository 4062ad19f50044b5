import pytest

from baton.errors import TrialError
from baton.models.model import Model
from protocol import control


@pytest.fixture
def replayed(run):
    """A receiver at the start of a new trial, and the messages of a cache that it would take."""
    done = run(["kv"])
    receiver, messages = done.agents["receiver"], done.received("cache") + done.received("chunk")
    receiver.call(control.StartTrial(trial=9, aware=False))
    receiver.call(control.Ask(number=0, question="Who?"))
    return receiver, messages


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"fingerprint": "0" * 16}, "fingerprints differ"),
        ({"heads": 4}, "has 3 layers × 4 heads × 64, but"),
        ({"next_position": 5}, "ends at position 5"),
        ({"next_position": 10**12}, "holds at most 1,024"),
        ({"codec": "zip"}, "unknown codec"),
        ({"codec": "packed"}, "codec is misset"),
        ({"pieces": 7}, "do not make 7 pieces"),
    ],
)
def test_a_header_that_does_not_fit_the_model_is_refused(replayed, change, reason):
    receiver, (header, *_) = replayed
    with pytest.raises(TrialError, match=reason):
        receiver.receive(header.model_copy(update=change).encode())


@pytest.mark.parametrize(
    ("order", "reason"),
    [([1], "outside a cache transfer"), ([0, 2], "checksum"), ([0, 1, 2], "cut short")],
)
def test_chunks_that_are_missing_or_out_of_order_are_refused(replayed, order, reason):
    receiver, messages = replayed
    with pytest.raises(TrialError, match=reason):
        for at in order:
            receiver.receive(messages[at].encode())
        receiver.call(control.Enqueue(time_first_token=False))


def test_a_question_sees_nothing_of_the_others_on_its_cache(run):
    questions = ["Who was it?", "What is the gate code?", "When?"]
    together = run(["kv"], task={"text": "The gate code is 7391.", "questions": questions})
    alone = run(["kv"], task={"text": "The gate code is 7391.", "questions": questions[1:2]})
    assert together.answers("kv")[1] == alone.answers("kv")[0]


def test_batching_across_methods_and_documents_changes_no_answer(run, monkeypatch):
    methods = ["text", {"snapkv": {"budget": 40, "aware": True}}, {"pyramid": {"budget": 50}}]
    settings = {"task": {"generate": "needles", "documents": 2, "tokens": 200}, "fidelity": True}
    batched = run(methods, **settings)
    monkeypatch.setattr("receiver.engines.answering._BATCH_SEQUENCES", 1)
    for one, other in zip(batched.rows, run(methods, **settings).rows, strict=True):
        assert one["answer"] == other["answer"] and one["kl"] == pytest.approx(
            other["kl"], abs=1e-4
        )
    assert all(sum(header.rows) in (120, 150) for header in batched.received("cache"))


def test_a_batch_that_runs_out_of_memory_is_answered_in_smaller_ones(run, monkeypatch):
    open_session = Model.open

    def open_unless_large(model, contexts):
        if len(contexts) > 1 and any(len(context) > 1 for context in contexts):
            raise MemoryError
        return open_session(model, contexts)

    settings = {"task": {"generate": "needles", "documents": 2, "tokens": 200}}
    expected = run(["none", "text"], **settings).rows
    monkeypatch.setattr(Model, "open", open_unless_large)
    assert run(["none", "text"], **settings).rows == expected
