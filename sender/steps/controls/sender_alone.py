from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from protocol.messages import Answer, Text
from sender.step import Form, Payload, Size, Step

if TYPE_CHECKING:
    from sender.desk import Desk

_TYPICAL_ANSWER_TOKENS = 8


class SenderAlone(Step):
    """The question goes up, the sender's model answers it, and the answer comes down.

    The answer is one message, so its first token arrives with its last.
    """

    name = "sender_alone"
    gives = Form.PAYLOAD
    fidelity = "control"
    is_hand_off = False

    @property
    def reads_question(self) -> bool:
        return True

    def apply(self, source: Text, desk: Desk) -> Payload:
        request = desk.prompt.question(desk.question)
        reply = desk.reply(source, desk.prompt, request, desk.answer_tokens)
        desk.note(self, tokens_out=reply.tokens_out)
        return Payload([Answer(text=reply.text, cut_off=reply.stop == "length")])

    def estimate(self, size: Size) -> Size:
        return replace(size, tokens=_TYPICAL_ANSWER_TOKENS)
