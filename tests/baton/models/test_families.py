"""Whole runs on tiny models of the well-known families."""

import json

import pytest

from tests.support.families import build_family

SAID = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "The gate is shut."},
    {"role": "assistant", "content": "The code is 7391."},
    {"role": "user", "content": "A gale is expected."},
]


@pytest.mark.parametrize(
    ("family", "caches"),
    [
        ("qwen", ["kv"]),
        ("llama", ["kv"]),
        ("mistral", ["kv", {"temporal": {"budget": "100%"}}]),
        ("gemma", ["kv"]),
        ("gpt-oss", ["kv"]),
    ],
)
def test_a_conversation_is_answered_alike_from_text_and_cache(run, tmp_path, family, caches):
    (file := tmp_path / "task.jsonl").write_text(json.dumps({"messages": SAID, "question": "Who?"}))
    model = build_family(tmp_path / family, family)
    rows = run(["text", "zstd", *caches], model=model, task={"file": file}).rows
    assert [row["error"] for row in rows] == [None] * (2 + len(caches))
    assert len({row["answer"] for row in rows}) == 1
