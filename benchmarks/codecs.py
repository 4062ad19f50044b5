"""Bytes, KL and score of cache codecs on many kinds of text, with each document prefilled once.

Bytes are those of the link's own messages. With `--caches`, a later sweep prefills nothing.
"""

import argparse
import hashlib
import time
from collections import defaultdict
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from baton.coding.codec import CodecContext
from baton.coding.decoder import CacheDecoder
from baton.fitting.artefact import Artefact
from baton.fitting.context import FitContext
from baton.fitting.store import fit_unless_stored
from baton.fitting.synthetic_questions import Item, answer_logits
from baton.kv.cache import Cache, Layer
from baton.labels import parse_label
from baton.models.checkpoint import Checkpoint
from baton.models.decoding import decode_all
from baton.models.model import Model
from baton.models.model_files import locate
from baton.models.prompt import prompt_for
from baton.models.spec import ModelSpec, Style
from baton.steps.chain import Chain, fitted_steps
from baton.steps.context import StepContext
from baton.steps.timer import WorkTimer
from baton.study.scores import judge
from baton.study.statistics import pooled_mean
from baton.study.tasks.document import Document
from baton.study.tasks.layouts import read_documents
from benchmarks.common import MODEL
from benchmarks.texts import kinds
from protocol.framing import wire_bytes
from protocol.payloads import payload_messages

ANSWER_TOKENS = 16


def fit(spec: ModelSpec, chains: list[Chain], calibration: Path) -> dict[str, Artefact]:
    """The methods' artefacts by recipe, from Baton's cache if they are there."""
    checkpoint, texts = Checkpoint.load(spec), [each.source for each in read_documents(calibration)]
    models: Any = {"sender": checkpoint, "receiver": checkpoint}
    context = FitContext(lambda _, gradients: Model.load(spec, gradients), models, texts, str)
    steps = fitted_steps(chains, texts).items()
    return {recipe: Artefact.load(fit_unless_stored(step, context)[0]) for recipe, step in steps}


class Sweep:
    """One model, and the methods to try on it."""

    def __init__(self, options: argparse.Namespace) -> None:
        spec = ModelSpec(name=options.model, folder=str(locate(options.model)))
        self.options = options
        self.chains = {label: Chain.from_specs(parse_label(label)) for label in options.methods}
        artefacts = fit(spec, list(self.chains.values()), options.calibration)
        self.model = model = Model.load(spec)
        self.prompt = prompt_for(model.checkpoint, Style())
        self.context = StepContext(
            model,
            model.checkpoint,
            WorkTimer(time.perf_counter),
            artefacts=artefacts,
            receiver_fingerprint=model.checkpoint.fingerprint,
        )

    def prefilled(self, ids: list[int]) -> Cache:
        """The cache of these tokens after the prompt's prefix."""
        prefix = self.model.prefix(tuple(self.prompt.prefix))
        fingerprint, folder = self.model.checkpoint.fingerprint, self.options.caches
        name = hashlib.sha256(repr((fingerprint, self.prompt.prefix, ids)).encode()).hexdigest()
        if folder and (folder / name).exists():
            layers = [Layer(*pair) for pair in load_file(folder / name)["layers"]]
        else:
            layers = self.model.extend(prefix, ids)[-1].layers
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
                pairs = [torch.stack([layer.keys, layer.values]) for layer in layers]
                save_file({"layers": torch.stack(pairs)}, folder / name)
        return Cache(tuple(layers), len(self.prompt.prefix) + len(ids), fingerprint, prefix)

    def sent(self, cache: Cache, chain: Chain) -> tuple[Cache, int]:
        """The cache as it arrives, and the bytes that crossed."""
        (coded,) = chain.steps[0].apply(cache, self.context).segments
        header, *chunks = messages = list(payload_messages([coded]))
        context = CodecContext.for_decoding(self.model, coded.context.artefacts)
        decoder = CacheDecoder(header, context)
        *_, arrived = (decoder.add(bytearray(b"".join(chunk.buffers))) for chunk in chunks)
        size = sum(wire_bytes(message.encode()) for message in messages)
        return replace(arrived, prefix=cache.prefix), size

    def answers(
        self, caches: list[Cache], document: Document, prompts: list[list[int]]
    ) -> list[list[list[int]]]:
        """What the model writes after each cache for each question, all in one batch."""
        limit = document.answer_tokens or ANSWER_TOKENS
        writers = [[self.prompt.writer(limit) for _ in prompts] for _ in caches]
        session = self.model.open([each.with_prefix for each in caches for _ in prompts])
        decode_all(session, prompts * len(caches), [writer for each in writers for writer in each])
        return [[writer.tokens for writer in each] for each in writers]

    def measure(self, document: Document) -> dict[tuple[str, str], tuple[float, int]]:
        """By method and measure, a total and what it is to be divided by."""
        ids = self.prompt.tokenize(document.source).ids
        caches, found = {"text": self.prefilled(ids)}, {("text", "tokens"): (len(ids), 1)}
        for label, chain in self.chains.items():
            caches[label], size = self.sent(caches["text"], chain)
            found[label, "bytes"] = size, len(ids)
        measured = self.scores if self.options.scores else self.divergences
        return found | measured(caches, document, document.questions[: self.options.questions])

    def scores(self, caches: dict[str, Cache], document: Document, questions: tuple) -> dict:
        """Each method answers for itself."""
        prompts, found = [self.prompt.question(question.ask) for question in questions], {}
        written = self.answers(list(caches.values()), document, prompts)
        for label, answers in zip(caches, written, strict=True):
            replies = zip(map(self.prompt.read, answers), questions, strict=True)
            scores = [judge(reply, q.answers, document.metric).score for reply, q in replies]
            found[label, "score"] = sum(scores), len(scores)
        return found

    def divergences(self, caches: dict[str, Cache], document: Document, questions: tuple) -> dict:
        """Each method's KL along the full text's answers."""
        prompts = [self.prompt.question(question.ask) for question in questions]
        (answers,) = self.answers([caches["text"]], document, prompts)
        items = list(map(Item, prompts, answers))
        chances = {
            label: answer_logits(self.model, cache.with_prefix, items).log_softmax(-1)
            for label, cache in caches.items()
        }
        full = chances.pop("text")
        return {
            (label, "kl"): (float((full.exp() * (full - each)).sum()), len(full))
            for label, each in chances.items()
        }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the files that texts.py names")
    parser.add_argument("calibration", type=Path)
    parser.add_argument("kinds", nargs="+", metavar="KIND:DOCUMENTS", help="such as English:16")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--methods", nargs="+", default=["packed", "transform"])
    parser.add_argument("--questions", type=int, default=24, help="at most, for each document")
    parser.add_argument("--longest", type=int, default=6000, help="skip documents of more tokens")
    parser.add_argument("--scores", action="store_true", help="score answers, in place of `kl`")
    parser.add_argument("--caches", type=Path, metavar="FOLDER", help="keep prefilled caches here")
    sweep = Sweep(options := parser.parse_args())

    def count(text: str) -> int:
        return len(sweep.model.checkpoint.encode(text))

    for kind, _, number in (each.partition(":") for each in options.kinds):
        short = (d for d in kinds(options.data, count)[kind]() if count(d.text) <= options.longest)
        sums, documents = defaultdict(list), list(islice(short, int(number)))
        for document in documents:
            for key, pair in sweep.measure(document).items():
                sums[key].append(pair)
        print(f"{kind}, {len(documents)} documents")
        for (label, measure), pairs in sums.items():
            mean = pooled_mean(*zip(*pairs, strict=True))
            interval = "" if mean.low is None else f" ({mean.low:.4g} to {mean.high:.4g})"
            print(f"  {label} {measure}: {mean.mean:.4g}{interval}", flush=True)


if __name__ == "__main__":
    main()
