"""A conversation with tool calls, as a server is sent it."""

import json

import pytest

from baton.models.server_spec import ServerSpec
from baton.models.spec import ModelSpec
from baton.servers.chat import ChatRequest
from baton.servers.client import ChatServer
from baton.study.tasks.messages import Conversation
from baton.text.source import Turn
from tests.support import traces
from tests.support.chat_server import Refusal, Stream, scripted

TURNS = (*Conversation(**traces.anthropic()).turns, Turn("user", "Which?"))


def shows_all(heard):
    shown = json.dumps([heard.body["messages"], heard.body.get("tools")])
    return Stream(["OK"], prompt_tokens=len(shown.split()))


def drops_calls(heard):
    return Stream(["OK"], prompt_tokens=heard.tokens + len(str(heard.body.get("tools")).split()))


def refuses_tools(heard):
    return Refusal(400, "it does not support tools") if "tools" in heard.body else Stream(["OK"])


def sent(script, turns=TURNS, timed=False):
    with scripted(script) as server:
        spec = ModelSpec(name="m", folder="", backend="openai", server=ServerSpec(url=server.url))
        ChatServer(spec).reply(ChatRequest(turns, limit=8), timed)
    return next(each.body for each in server.heard if each.body["max_tokens"] == 8)


def test_a_server_that_shows_its_model_tools_gets_them_in_openai_s_format():
    body = sent(shows_all)
    trace = traces.openai(
        lambda each: json.dumps(each, ensure_ascii=False), ["call00004", "call00005"]
    )
    assert body["messages"][:-1] == trace["messages"]
    assert (body["tools"], body["tool_choice"]) == (trace["tools"], "none")


@pytest.mark.parametrize(
    ("script", "turns"),
    [(drops_calls, TURNS), (refuses_tools, TURNS), (shows_all, (*TURNS[:7], TURNS[-1]))],
    ids=["dropped", "refused", "unanswered"],
)
def test_otherwise_they_are_labelled_text(script, turns):
    body = sent(script, turns)
    system, _, calling, results, *_ = body["messages"]
    assert "tools" not in body and system["content"].startswith("Be brief.\n\nTools: [")
    assert calling["content"].count("Tool call: {") == 2 and calling.keys() == {"role", "content"}
    assert results["role"] == "user" and "Tool result: The code is 7391." in results["content"]


def test_a_timed_request_s_tools_are_not_in_the_server_s_cache_either():
    without_system = (TURNS[0], *TURNS[2:])
    native, worded = (sent(each, without_system, timed=True) for each in (shows_all, drops_calls))
    assert native["tools"][0]["function"]["description"][1:10].isdecimal()
    assert native["messages"][0]["content"][1:10].isdecimal()
    assert worded["messages"][0]["content"][1:10].isdecimal()
