"""What a scenario's servers cannot do, and who will see its documents."""

from collections.abc import Sequence

from baton.methods.c2c import CacheToCache
from baton.steps.chain import Chain
from baton.steps.step import FittedStep, Form, Trait
from baton.study.scenario.load import Scenario
from baton.text.source import Role

_SEES: dict[Role, str] = {
    "sender": "the documents",
    "receiver": "the questions, and all that the methods send of the documents",
}


def check_servers(scenario: Scenario, labels: Sequence[str], chains: Sequence[Chain]) -> None:
    """Refuse what no server can do, before anything is spent."""
    for role in _SEES:
        end = scenario.end(role)
        backend = f"the {role}'s `backend: {end.backend}`"
        if end.server and scenario.settings.fidelity and role == "receiver":
            raise scenario.tree.error(
                ("fidelity",), f"`fidelity`: `kl` needs all the logits, and {backend} gives none"
            )
        if end.backend == "llama.cpp" and role == "sender":
            raise scenario.tree.error(
                ("sender", "backend"),
                "`backend: llama.cpp` is for the receiver. A sender of text can use llama-server "
                "with `backend: openai`",
            )
        for label, chain in zip(labels, chains, strict=True):
            if end.is_text_only and (need := _need_of_weights(chain)):
                problem = f"{label} {need}, but {backend} works with text methods only"
                raise scenario.tree.error(("methods",), problem)
            if end.backend == "llama.cpp" and (what := _beyond_a_slot(chain)):
                problem = f"{label} sends {what}, which {backend} cannot read"
                raise scenario.tree.error(("methods",), problem)


def destinations(scenario: Scenario) -> list[str]:
    """A sentence for each server, on what it will be sent."""
    ends = [(str(role), scenario.end(role), seen) for role, seen in _SEES.items()]
    if judge := scenario.settings.judge:
        ends.append(("judge", judge, "the questions, their gold answers, and the replies"))
    return [
        f"The {name}'s model is on {end.server.host}, which will see {seen}."
        for name, end, seen in ends
        if end.server
    ]


def _need_of_weights(chain: Chain) -> str | None:
    if any(Form.CACHE in (step.takes, step.gives) for step in chain.steps):
        return "sends a KV cache"
    if any(isinstance(step, FittedStep) for step in chain.steps):
        return "is fitted on a model's weights"
    return None


def _beyond_a_slot(chain: Chain) -> str | None:
    """What a method sends that llama-server's slot file has no room for."""
    for step in chain.steps:
        if Trait.EVEN_HEADS in step.spoils:
            return "heads of unequal length or rows with a bias"
        if Trait.EVEN_LAYERS in step.spoils:
            return "layers of unequal length"
        if isinstance(step, CacheToCache):
            return "a cache that is to be fused with the receiver's own"
    return None
