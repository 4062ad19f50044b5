"""Serving requests for replies, from whichever model each of them names."""

from typing import Any

from baton.models.spec import ModelSpec
from protocol.completion import AnswerUnaided, CompletePrompts, LoadModel
from protocol.control import OnProgress, Request
from protocol.errors import ProtocolError
from sender.completion.engines import Engine, load_engine


class Completer:
    """Loads each model when it is first named, and keeps it."""

    def __init__(self) -> None:
        self._engines: dict[ModelSpec, Engine] = {}

    def handle(self, request: Request[Any], on_progress: OnProgress) -> object:
        """Describe a model, or have it reply to a batch."""
        match request:
            case LoadModel():
                return self._engine(request.model).describe()
            case CompletePrompts():
                return tuple(self._engine(request.model).complete(request.prompts))
            case AnswerUnaided():
                return tuple(self._engine(request.model).answer_unaided(request.questions))
        raise ProtocolError(f"this process has no use for a {request.kind} request")

    def _engine(self, model: ModelSpec) -> Engine:
        if model not in self._engines:
            self._engines[model] = load_engine(model)
        return self._engines[model]
