"""Having a model write outside any trial, in a process of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from baton.models.spec import ModelSpec
from baton.observations import AgentInfo
from baton.text.chat_prompt import ChatPrompt, Written
from channel.wire.peer import Peer
from channel.wire.processes import ProcessGroup
from protocol.completion import AnswerUnaided, CompletePrompts, LoadModel


class Completions:
    """The process, which loads each model when it is first named."""

    def __init__(self, process: Peer) -> None:
        self._process = process

    def load(self, model: ModelSpec) -> AgentInfo:
        """Load a model or reach its server, and say what it is."""
        return self._process.call(LoadModel(model=model))

    def complete(self, model: ModelSpec, prompts: Sequence[ChatPrompt]) -> Sequence[Written]:
        """The model's reply to each prompt."""
        return self._process.call(CompletePrompts(model=model, prompts=tuple(prompts)))

    def answer_unaided(self, model: ModelSpec, questions: Sequence[str]) -> Sequence[Written]:
        """The model's answer to each question, with nothing to go on."""
        return self._process.call(AnswerUnaided(model=model, questions=tuple(questions)))


@contextmanager
def completions(
    name: str, logs: Path, while_waiting: Callable[[], None] = lambda: None
) -> Iterator[Completions]:
    """Start the process under this name, for as long as the block lasts."""
    with ProcessGroup(logs, while_waiting) as processes:
        yield Completions(processes.start(name, "sender.completion"))
