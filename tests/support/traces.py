"""One agent's trace in each API's format, and chat templates that know tools in different ways."""

import json

SCHEMA = {"type": "object", "properties": {"gate": {"type": "integer", "maximum": 9}}}
TOOL = {"name": "gate_code", "description": "Look one up.", "parameters": SCHEMA}
ARGUMENTS = [{"gate": 1, "note": "café"}, {"gate": 2.5, "note": "7"}]
SYSTEM, ASKED, LOOKING, SAID = "Be brief.", "What are the codes?", "Looking.", "Here they are."
RESULTS = ["The code is 7391.", '{"code": 5120}']


def openai(spelt=json.dumps, ids=("b", "a")):
    calls = [
        {"id": id, "type": "function", "function": {"name": "gate_code", "arguments": spelt(each)}}
        for id, each in zip(ids, ARGUMENTS, strict=True)
    ]
    return {
        "tools": [{"type": "function", "function": TOOL}],
        "messages": [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": ASKED},
            {"role": "assistant", "content": LOOKING, "tool_calls": calls},
            {"role": "tool", "tool_call_id": ids[0], "content": RESULTS[0]},
            {"role": "tool", "tool_call_id": ids[1], "content": RESULTS[1]},
            {"role": "assistant", "content": SAID},
        ],
    }


def anthropic():
    uses = [
        {"type": "tool_use", "id": id, "name": "gate_code", "input": each}
        for id, each in zip("ba", ARGUMENTS, strict=True)
    ]
    results = [  # The second call was the first to finish.
        {
            "type": "tool_result",
            "tool_use_id": "a",
            "content": [{"type": "text", "text": RESULTS[1]}],
        },
        {"type": "tool_result", "tool_use_id": "b", "content": RESULTS[0]},
    ]
    thought = {"type": "thinking", "thinking": "Two gates.", "signature": "x"}
    return {
        "system": [{"type": "text", "text": SYSTEM}],
        "tools": [{"name": "gate_code", "description": "Look one up.", "input_schema": SCHEMA}],
        "messages": [
            {"role": "user", "content": ASKED},
            {"role": "assistant", "content": [thought, {"type": "text", "text": LOOKING}, *uses]},
            {"role": "user", "content": results},
            {"role": "assistant", "content": SAID},
        ],
    }


def responses():
    calls = [
        {"type": "function_call", "call_id": id, "name": "gate_code", "arguments": json.dumps(each)}
        for id, each in zip("ba", ARGUMENTS, strict=True)
    ]
    outputs = [
        {"type": "function_call_output", "call_id": id, "output": each}
        for id, each in zip("ba", RESULTS, strict=True)
    ]
    looking = [{"type": "output_text", "text": LOOKING}]
    return {
        "instructions": SYSTEM,
        "tools": [{"type": "function", **TOOL}],
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": ASKED}]},
            {"type": "reasoning", "summary": []},
            {"type": "message", "role": "assistant", "content": looking},
            *calls,
            *outputs,
            {"role": "assistant", "content": SAID},
        ],
    }


def sharegpt():
    calls = json.dumps([{"name": "gate_code", "arguments": each} for each in ARGUMENTS])
    said = [("human", ASKED), ("gpt", LOOKING), ("function_call", calls)]
    said += [*(("observation", each) for each in RESULTS), ("gpt", SAID)]
    turns = [{"from": speaker, "value": value} for speaker, value in said]
    return {"system": SYSTEM, "tools": json.dumps([TOOL]), "conversations": turns}


_OPEN = "{% if add_generation_prompt %}<|assistant|>{% endif %}"
TEMPLATES = {
    # As Qwen's: it writes the calls, and a turn holds all the results.
    "writes calls": (
        "{{ bos_token }}{% if tools %}Tools: {{ tools | tojson }}<|end|>{% endif %}"
        "{% for m in messages %}{% if m.role == 'tool' %}"
        "{{ '<|user|>' if loop.previtem.role != 'tool' }}<result>\n{{ m.content }}\n</result>"
        "{{ '<|end|>' if loop.nextitem.role != 'tool' }}{% else %}<|{{ m.role }}|>{{ m.content }}"
        "{% for c in m.tool_calls %}\n<call>{{ c.function.name }}("
        "{% for key, value in c.function.arguments | items %}{{ key }}={{ value }};{% endfor %})"
        "</call>{% endfor %}<|end|>{% endif %}{% endfor %}" + _OPEN
    ),
    # As Llama's: one call to a message, whose own words it drops.
    "one call": (
        "{{ bos_token }}{{ tools | tojson(indent=1) if tools }}{% for m in messages %}"
        "{{ raise_exception('One call at a time') if m.tool_calls and m.tool_calls[1:] }}"
        "<|{{ m.role }}|>{{ m.tool_calls[0].function | tojson if m.tool_calls else m.content }}"
        "<|end|>{% endfor %}" + _OPEN
    ),
    # As SmolLM3's: it asks for calls in tags, and writes none.
    "asks for tags": (
        "{{ bos_token }}{% if tools %}Put calls in <tool_call>: {{ tools | string }}{% endif %}"
        "{% for m in messages %}<|{{ 'user' if m.role == 'tool' else m.role }}|>{{ m.content }}"
        "<|end|>{% endfor %}" + _OPEN
    ),
}
