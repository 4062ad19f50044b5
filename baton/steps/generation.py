"""Having the sender's model write something about a text, here or on its server."""

from collections.abc import Sequence
from typing import NamedTuple

from baton.errors import TooLongError
from baton.kv.cache import next_position
from baton.memo import cached_on_first_argument
from baton.models.chat import Chat
from baton.models.checkpoint import Checkpoint
from baton.models.decoding import decode_all
from baton.observations import Fact, Stop
from baton.servers.chat import ChatReply, ChatRequest, question_request, read_answer, turns_about
from baton.steps.context import StepContext
from baton.steps.step import Step
from baton.text.source import Speaker, Text


class Generation(NamedTuple):
    """What the sender's model wrote, and what that took."""

    text: str
    tokens_in: int
    tokens_out: int
    stop: Stop
    seconds: float

    @classmethod
    def total(cls, text: str, parts: Sequence["Generation"]) -> "Generation":
        """A text that took all these generations."""
        return cls(
            text,
            sum(part.tokens_in for part in parts),
            sum(part.tokens_out for part in parts),
            "length" if any(part.stop == "length" for part in parts) else "end",
            sum(part.seconds for part in parts),
        )

    def note(self, step: Step, context: StepContext, **facts: Fact) -> None:
        """Put its sizes and its time on record."""
        context.note(
            step,
            tokens_in=self.tokens_in,
            tokens_out=self.tokens_out,
            stop=self.stop,
            generation_s=self.seconds,
            utf8_bytes=len(self.text.encode()),
            receiver_tokens=len(context.receiver.encode(self.text)),
            **facts,
        )


def prepare_replies(context: StepContext) -> None:
    """Prefill the chat template's start, which is the same for every text."""
    if not context.server:
        context.model.prefix(tuple(_chat(context.checkpoint, context.style.first_speakers).prefix))


def write_reply(context: StepContext, source: Text, request: str, limit: int) -> Generation:
    """The model's greedy reply, of at most `limit` tokens, to a request about a text."""
    if context.server:
        return generate_on_server(context, ChatRequest(turns_about(source, request), limit))
    chat = _chat(context.checkpoint, context.style.first_speakers)
    return generate(context, chat, source, chat.request(chat.paragraph(request)), limit)


def check_reply_fits(context: StepContext, source: Text, request: str, limit: int) -> None:
    """Raise a `TooLongError` before anything is read, if a local `write_reply` would."""
    if context.server:
        return
    chat = _chat(context.checkpoint, context.style.first_speakers)
    with context.model.backend.clock.paused():
        chat.check_fits(source)
        read = len(chat.prefix + chat.request(chat.paragraph(request))) + len(chat.tokenize(source))
    context.checkpoint.check_fits("the text with the reply", read + limit)


def write_answer(context: StepContext, source: Text) -> Generation:
    """The model's answer to the question, asked for as the receiver's would be."""
    style = context.style
    if context.server:
        request = question_request(style, source, context.question)
        return _generation(read_answer(style, _ask_server(context, request)))
    prompt = context.sender_prompt
    return generate(context, prompt, source, prompt.question(context.question), style.answer_tokens)


def generate_on_server(context: StepContext, request: ChatRequest) -> Generation:
    """The server's reply, held to the request's limit even if the server ignored that."""
    reply = _ask_server(context, request)
    text = reply.text.strip()
    if reply.tokens_out > request.limit:
        text, reply = context.checkpoint.cut(text, request.limit), reply._replace(stop="length")
    return _generation(reply._replace(text=text))


def generate(
    context: StepContext, chat: Chat, source: Text, request: list[int], limit: int
) -> Generation:
    """A local model's greedy reply, of at most `limit` tokens, to a request after a text."""
    model = context.model
    with model.backend.clock.paused():
        chat.check_fits(source)
    past = context.read_tokens(source, model.prefix(tuple(chat.prefix)), chat.tokenize(source))
    began, tokens_in = context.timer.now(), next_position(past) + len(request)
    model.checkpoint.check_fits("the text with the reply", tokens_in + limit)
    writer = chat.writer(limit)
    decode_all(model.open([past]), [request], [writer])
    text, stop = chat.read(writer.tokens), writer.stop or "length"
    return Generation(text, tokens_in, len(writer.tokens), stop, context.timer.now() - began)


def _ask_server(context: StepContext, request: ChatRequest) -> ChatReply:
    """All of a sender's work is timed, but only the attempt that succeeds is charged."""
    assert context.server is not None
    began = context.timer.now()
    try:
        reply = context.server.reply(request, timed=True)
    except TooLongError:  # A program that knew its server's window would not have asked.
        context.server.clock.leave_out(context.timer.now() - began)
        raise
    context.server.clock.leave_out(context.timer.now() - began - reply.seconds)
    return reply


def _generation(reply: ChatReply) -> Generation:
    return Generation(reply.text, reply.tokens_in, reply.tokens_out, reply.stop, reply.seconds)


@cached_on_first_argument
def _chat(checkpoint: Checkpoint, first_speakers: tuple[Speaker, ...]) -> Chat:
    return Chat(checkpoint, first_speakers=first_speakers)
