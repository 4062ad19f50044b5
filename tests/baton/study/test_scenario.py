import pytest
from hypothesis import given
from hypothesis import strategies as st

from baton.errors import InputError
from baton.study.link import Link
from baton.study.scenario.load import bundled_scenarios
from channel.runs.identity import identity
from channel.runs.plan import Plan

BASE = """\
model: some/model
task:
  text: The gate code is 7391.
  questions:
    - {ask: What is the code?, answers: [7391]}
methods:
  - text
"""


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenario") / "s.yaml"

    def load(text=BASE, *overrides):
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return Plan(path, overrides)

    return load


def labels(plan):
    return [method.label for method in plan.methods]


@pytest.mark.parametrize("name", bundled_scenarios())
def test_every_bundled_scenario_loads_by_name_with_its_controls(name):
    assert {"none", "text"} <= set(labels(Plan(name)))


def test_sweeps_and_chains_expand_in_order(plan):
    methods = "  - [snapkv: {budget: [50%, 25%], aware: True}, packed: {bits: [8, 4]}]\n"
    assert labels(plan(BASE + methods))[1:] == [
        f"snapkv(budget={budget}, aware=true)+packed(bits={bits})"
        for budget in ("50%", "25%")
        for bits in (8, 4)
    ]


def test_values_are_converted_by_their_field_s_type(plan):
    answers = "no, 010, 12:30, 1.10, 123e4567, null, 2024-13-45"
    loaded = plan(BASE.replace("[7391]", f"[{answers}]") + "link: {bandwidth: 1e6}\nfidelity: yes")
    assert loaded.documents[0].questions[0].answers == tuple(answers.split(", "))
    assert loaded.settings.link.bandwidth == 1e6 and loaded.settings.fidelity is True


def test_a_file_as_windows_saves_it_means_the_same(plan):
    saved = b"\xef\xbb\xbf" + BASE.replace("\n", "\r\n").replace("methods", "Methods").encode()
    assert identity(plan(saved)) == identity(plan())


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("fidelty: true", "line 8: unknown key `fidelty`; did you mean `fidelity`"),
        ("link: {bandwith: 1e6}", "line 8: unknown key `bandwith`; did you mean `bandwidth`"),
        ("model: other", "line 8: `model` is given twice"),
        ("  - snapkb: {budget: 3}", "line 8: unknown step `snapkb`; did you mean `snapkv`"),
        ("  - snapkv:\n      budgte: 3", "line 9: unknown key `budgte`; did you mean `budget`"),
        ("  - snapkv", "line 8: `budget` is missing from snapkv"),
        ("  - snapkv: {budget: 0.25}", "line 8: `budget` is '0.25': expected a count"),
        ("  - snapkv: {budget: []}", "line 8: `budget`: expected a value"),
        ("  - snapkv: 25%", "line 8: snapkv's settings need their names"),
        ("  - packed: {bits: 7}", "line 8: `bits` is '7': expected one of 2, 3"),
        ("  - text", "line 8: text is listed twice"),
        ("  - [zstd, text]", "line 8: text takes text, but zstd gives a payload"),
        ("  - [kv, zstd]", "line 8: zstd takes text, but kv gives a cache"),
        ("  - [text, wrong_document]", "wrong_document cannot follow text"),
        ("  - [snapkv: {budget: 3}, linear_map]", "needs the same tokens in every head"),
        ("  - [identity, snapkv: {budget: 3}]", "needs a cache that the sender's own model"),
        ("  - wrong_document", "needs a task of two or more"),
        (f"  - recent: {{budget: {[*range(1, 50)]}, sinks: {[*range(50)]}}}", "2,450 methods"),
        ("link: {bandwidth: .nan}", "line 8: `link.bandwidth` is '.nan': expected a rate"),
        ("link: {bandwidth: -5}", "expected a rate"),
        ("link: {rtt: 40}", "expected a time with its unit"),
        ("link: dialup", "one of radio, 3g"),
        ("calibration: missing.txt", "line 8: there is no file"),
        ("calibration: {text: The gate code is 7391.}", "shares text with document 1"),
        ("calibration: {text: a, tokens: 5}", "`tokens` does not go with `text`"),
        ('prompt: "\\ud83d"', "line 8: the text holds half of a character"),
        ("prompt: '{question} {text}'", "line 8: in `prompt`, put {text} before"),
        ("calibration: {text: a, columns: {context: b}}", "`columns` does not go with `text`"),
        ("prompt: [a", "not valid YAML"),
        ("prompt: &a [*a]", "levels deep"),
        ("prompt: " + "[" * 400 + "]" * 400, "deep|recursion"),
        ("#" * 2**20, "over the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_with_its_place(plan, more, message):
    with pytest.raises(InputError, match=message):
        plan(BASE + more)


def test_set_changes_adds_and_replaces(plan):
    loaded = plan(
        BASE + "  - packed\nlink: lte",
        "link.rtt=5ms",
        "methods.1.packed.bits=[8, 2]",
        "receiver.backend=mlx",
        "task.questions=[Who?]",
    )
    assert loaded.settings.link == Link(bandwidth=30e6, bandwidth_up=10e6, rtt=0.005)
    assert labels(loaded) == ["text", "packed(bits=8)", "packed(bits=2)", "none"]
    assert loaded.scenario.end("receiver").backend == "mlx"
    assert loaded.documents[0].questions[0].ask == "Who?"


@pytest.mark.parametrize(
    "assignment", ["modle=x", "model", "methods.5=kv", "link.rtt=soon", "link=", "link.rtt= "]
)
def test_a_mistake_in_set_names_the_option(plan, assignment):
    with pytest.raises(InputError, match=f"^--set {assignment}: "):
        plan(BASE, assignment)


@given(st.data())
def test_a_mangled_scenario_loads_or_is_refused_clearly(plan, data):
    text = BASE + "  - [recent: {budget: 5}, kv]\nlink: {rtt: 1 ms}\nsender: {dtype: auto}\n"
    start = data.draw(st.integers(0, len(text)))
    patch = data.draw(st.text(":[]{},-\n a1&*!?~"))[:4]
    try:
        assert labels(plan(text[:start] + patch + text[start + data.draw(st.integers(0, 30)) :]))
    except InputError as error:
        assert "s.yaml" in str(error)


@pytest.mark.parametrize(
    ("written", "rate"),
    [("10 Mbit/s", 1e7), ("10mbps", 1e7), ("1.5 GB/s", 1.2e10), ("1 KiB/s", 8192), ("9600", 9600)],
)
def test_rates_are_read_as_people_write_them(written, rate):
    assert Link(bandwidth=written).bandwidth == rate
