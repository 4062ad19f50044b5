"""The requests to the process that drafts questions or judges replies, outside any trial."""

from baton.models.spec import ModelSpec
from baton.observations import AgentInfo
from baton.text.chat_prompt import ChatPrompt, Written
from protocol.control import Request


class LoadModel(Request[AgentInfo]):
    """Load a model now, so that one which cannot be used is found before a run's work."""

    kind = "load_model"

    model: ModelSpec


class CompletePrompts(Request[tuple[Written, ...]]):
    """Have a model reply to each prompt."""

    kind = "complete_prompts"

    model: ModelSpec
    prompts: tuple[ChatPrompt, ...]


class AnswerUnaided(Request[tuple[Written, ...]]):
    """Have a model answer each question with nothing to go on."""

    kind = "answer_unaided"

    model: ModelSpec
    questions: tuple[str, ...]
