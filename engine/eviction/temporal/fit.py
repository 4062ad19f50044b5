"""Training the scorer to tell which rows of a full cache will be needed."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from engine.compaction.replay import replay_scores
from engine.eviction.audit import Oracle
from engine.eviction.reading import read_in_blocks
from engine.eviction.temporal.features import Features, Unit, by_sentence
from engine.eviction.temporal.scorer import network
from engine.fitting.artefact import Artefact
from engine.fitting.notebook import Tensors
from engine.fitting.training import train
from engine.fitting.workshop import Workshop
from engine.text.prompt import Prompt
from engine.text.script import Script
from protocol.control import Style
from protocol.errors import InputError

# The labels are made for a cache of this size, or of an eighth of a shorter conversation.
_ROWS, _COMPRESSION = 128, 8
_LONGEST_TOKENS, _SHORTEST_TOKENS = 1024, 64
_STEPS, _BATCH, _RATE = 1500, 4096, 0.02


def fit_scorer(workshop: Workshop, unit: Unit, tokens: int) -> Artefact:
    firsts = {each.turns[0][0] for each in workshop.conversations}
    prompt = Prompt(workshop.receiver_checkpoint, Style(first_speakers=sorted(firsts)))
    scripts = list(_scripts(workshop, prompt, tokens))
    if not scripts:
        raise InputError(
            "to be fitted, temporal needs a `calibration` of conversations over "
            f"{_SHORTEST_TOKENS} tokens long"
        )
    pages = [
        workshop.notebook.once(f"samples {at}", partial(_samples, workshop, prompt, script, unit))
        for at, script in enumerate(workshop.track(scripts, "reading calibration conversations"))
    ]
    features, labels = (
        torch.cat([page[name] for page in pages]) for name in ("features", "labels")
    )
    torch.manual_seed(0)
    weights = network()

    def loss_at(step: int) -> Tensor:
        drawn = torch.randint(len(labels), (_BATCH,))
        return functional.binary_cross_entropy_with_logits(
            weights(features[drawn])[:, 0], labels[drawn]
        )

    return Artefact(train(workshop, weights, loss_at, _STEPS, _RATE))


def _scripts(workshop: Workshop, prompt: Prompt, tokens: int) -> Iterator[Script]:
    longest = min(_LONGEST_TOKENS, workshop.receiver_checkpoint.window // 2)  # It is read twice.
    for conversation in workshop.conversations:
        script = Script(conversation, prompt.script(conversation).tokens[:longest])
        if len(script) > _SHORTEST_TOKENS and tokens > 0:
            tokens -= len(script)
            yield script


def _samples(workshop: Workshop, prompt: Prompt, script: Script, unit: Unit) -> Tensors:
    """Every token's features after each block of the second half, with its label."""
    model, keep = workshop.sender, min(_ROWS, len(script) // _COMPRESSION)
    opening, features, seen = model.extend((), prompt.opening), Features(unit, _ROWS), {}
    surprisal = []
    for block, cache in read_in_blocks(
        model, opening, script, lambda block: block.cache, with_logits=unit == "sentence"
    ):
        features.watch(block)
        surprisal += [block.surprisal] if unit == "sentence" else []
        if len(script) // 2 <= block.span.stop < len(script):
            seen[block.span.stop] = features.of(cache)
    if unit == "token":
        demand = Oracle.of(model, opening, script).demand
        needs = [demand[read].float().mean((0, 1)).cpu() for read in seen]
    else:
        peaks = replay_scores(model, prompt, (*opening, cache)).mean((0, 1)).cpu()
        # A row is needed if repeating the text draws on it, and its token cannot be guessed.
        need = peaks * torch.cat(surprisal).cpu()
        need = by_sentence(need[:, None], script, torch.arange(len(script)))[:, 0]
        needs = [need[:read] for read in seen]
    labels = [need >= need.topk(keep).values[-1] for need in needs]
    return {"features": torch.cat(list(seen.values())), "labels": torch.cat(labels).float()}
