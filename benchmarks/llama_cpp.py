"""A quantized llama-server that is given a coded cache, beside the same server given the text.

A run of the simulator times the first token, with blocks coded, sent and decoded as a stream. Then
`CacheCodec` takes each stage in turn, and the answers are scored and held against the full model's.
LLAMA_SERVER names the program. Build it natively for the times to mean anything.
"""

import copy
import json
import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import baton
from baton.adapters import adapter_for
from baton.adapters.llama_cpp.client import Client
from baton.adapters.llama_cpp.slot import Slot
from baton.labels import parse_label
from baton.models.prompt import prompt_for
from baton.models.server_spec import ServerSpec
from baton.models.spec import Style
from baton.steps.chain import Chain
from baton.study.scores import judge
from baton.study.statistics import median_interval, pooled_mean
from baton.study.tasks.layouts import read_documents
from benchmarks.common import arguments, long_documents, scenario_file
from channel import api
from tests.support.llama_server import find_program, serving

TOP_TOKENS = 100
"""The server gives so many probabilities. All other tokens count as one, so KL is a lower bound."""
SCORES = ("KL from the full model", "same answer as the full model", "contains")


class Benchmark:
    def __init__(self, options, url, slots, artefacts):
        self.options = options
        self.model = AutoModelForCausalLM.from_pretrained(options.model, dtype="auto")
        tokenizer = AutoTokenizer.from_pretrained(options.model)
        self.adapter = adapter_for(self.model, tokenizer)
        self.prompt = prompt_for(self.adapter.model.checkpoint, Style())
        self.slot = Slot(Client(ServerSpec(url=url)), slots, 0, self.adapter.model)
        self.slot.check_model()
        self.codecs = {
            method: baton.CacheCodec(self.model, tokenizer, method, artefact=artefacts.get(method))
            for method in options.methods
        }
        for codec in self.codecs.values():  # Loads any artefact, which no document should pay for.
            codec.unpack(codec.pack(self.prompt.prefix + list(range(100, 164))))
        self.times = defaultdict(list)
        """For each method and document, the seconds of each stage."""
        self.scores = defaultdict(list)
        """For each method and document, the scores of each question."""
        self.bytes_per_token = defaultdict(list)

    def run(self, text, questions):
        ids = self.prompt.prefix + self.prompt.tokenize(baton.Text(text=text)).ids
        asked = [self.prompt.question(question.ask) for question in questions]
        self.logprobs_after(ids, cache := DynamicCache(config=self.model.config))
        references = [self.full_answer(cache, each) for each in asked]
        self.scores["the full model"].append(
            [
                (0, 1, self.contains(tokens, question))
                for question, (tokens, _) in zip(questions, references, strict=True)
            ]
        )
        for method in ("text", *self.codecs):
            self.slot.predict(self.prompt.prefix, reuse=False)
            if method == "text":
                size, stages = len(text.encode()), {}
                first_token_s, _ = timed(self.slot.predict, ids + asked[0])
            else:
                size, stages = self.hand_over(self.codecs[method], ids, cache)
                first_token_s, _ = timed(self.slot.predict_after, ids, asked[0])
            link_s = 8 * size / (self.options.mbit * 1e6)
            self.times[method].append(stages | {"link": link_s, "server": first_token_s})
            self.bytes_per_token[method].append(size / len(ids))
            self.scores[method].append(
                [self.score(ids, *each) for each in zip(questions, asked, references, strict=True)]
            )

    def hand_over(self, codec, ids, cache):
        pack_s, blob = timed(codec.pack, ids, cache)
        unpack_s, (rows, _) = timed(lambda: self.adapter.read(codec.unpack(blob)[1], ids, 0))
        restore_s, _ = timed(self.slot.restore, ids, rows)
        return len(blob), {"pack": pack_s, "unpack": unpack_s, "restore": restore_s}

    def logprobs_after(self, ids, cache):
        logits = self.model(torch.tensor([ids]), cache=cache, logits_to_keep=1).logits
        return logits[0, -1].double().log_softmax(-1)

    def full_answer(self, cache, asked):
        """The full model's answer, and its distribution at each token of that."""
        cache, writer, logprobs = copy.deepcopy(cache), self.writer(), []
        while not writer.stop:
            logprobs.append(self.logprobs_after(writer.tokens[-1:] or asked, cache))
            writer.add(int(logprobs[-1].argmax()))
        return writer.tokens, logprobs

    def score(self, ids, question, asked, reference):
        tokens, logprobs = reference
        along = [
            self.slot.predict_after(ids, asked + tokens[:at], TOP_TOKENS)
            for at in range(len(tokens))
        ]
        writer = self.writer()
        while not writer.stop:
            if writer.tokens == tokens[: len(writer.tokens)]:
                writer.add(along[len(writer.tokens)].token)
            else:
                writer.add(self.slot.predict_after(ids, asked + writer.tokens).token)
        kl = np.mean([divergence(*pair) for pair in zip(logprobs, along, strict=True)])
        is_same = self.prompt.read(writer.tokens) == self.prompt.read(tokens)
        return kl, is_same, self.contains(writer.tokens, question)

    def writer(self):
        return self.prompt.writer(Style().answer_tokens)

    def contains(self, tokens, question):
        return judge(self.prompt.read(tokens), question.answers, "contains").contains

    def report(self):
        print(f"\nFirst token at {self.options.mbit:g} Mbit/s: medians, with no stages overlapped")
        baseline = np.array([sum(stages.values()) for stages in self.times["text"]])
        for method, times in self.times.items():
            totals = np.array([sum(stages.values()) for stages in times])
            parts = [f"{name} {median(each[name] for each in times):.2f}" for name in times[0]]
            print(
                f"  {method}: {median(self.bytes_per_token[method]):,.0f} bytes a token, "
                f"{median(totals):.2f} s ({', '.join(parts)}), "
                f"{shown(median_interval(baseline / totals))} times sooner"
            )
        counts = [len(questions) for questions in self.scores["text"]]
        sums = {
            method: np.array([np.sum(questions, 0) for questions in documents])
            for method, documents in self.scores.items()
        }
        print(f"{sum(counts)} questions on {len(counts)} documents, with 95% intervals over those")
        for at, name in enumerate(SCORES):
            print(f"  {name}")
            for method, totals in sums.items():
                line = f"    {method}: {shown(pooled_mean(totals[:, at], counts))}"
                if method in self.codecs:
                    gain = pooled_mean((totals - sums["text"])[:, at], counts)
                    line += f"; less text's, paired: {shown(gain)}"
                print(line, flush=True)


def simulate(options, url, slots):
    """Time the first token in a run. Returns the artefact of each method that has one."""
    chains = {method: parse_label(method) for method in options.methods}
    with scenario_file(
        model=options.model,
        receiver={"backend": "llama.cpp", "url": url, "slots": slots, "model": options.model},
        link={"bandwidth": f"{options.mbit} Mbit/s", "rtt": "10 ms"},
        calibration=options.calibration.resolve(),
        task={"file": "task.jsonl"},
        methods=["text", *([{s.name: s.settings} for s in chain] for chain in chains.values())],
        answer_tokens=1,
    ) as scenario:
        rows = long_documents(options.data, options.model, options.tokens, options.documents)
        scenario.with_name("task.jsonl").write_text(rows)
        run = api.run(scenario, out=scenario.with_name("run"))
    results = run.results()
    for method, result in results.items():
        sooner = results["text"].ttft_s / result.ttft_s
        print(f"In a run, {method}: {result.ttft_s:.2f} s, {sooner:.1f} times sooner", flush=True)
    paths = {each.recipe: each.path for each in run.ledger.artefacts.values()}
    steps = {method: Chain.from_specs(chain).steps[-1] for method, chain in chains.items()}
    return {method: paths.get(getattr(step, "recipe", None)) for method, step in steps.items()}


def timed(function, *given):
    began = time.perf_counter()
    result = function(*given)
    return time.perf_counter() - began, result


def divergence(full, prediction):
    """KL(full ‖ server), over the server's likeliest tokens and one class of all the rest."""
    ours = full[list(prediction.logprobs)].exp()
    theirs = torch.tensor(list(prediction.logprobs.values()), dtype=torch.float64).exp()
    ours, theirs = (
        torch.cat([each, 1 - each.sum(0, keepdim=True)]).clamp_min(1e-7) for each in (ours, theirs)
    )
    return float((ours * (ours / theirs).log()).sum())


def shown(interval):
    if interval.low is None:
        return f"{interval.mean:.3f}"
    return f"{interval.mean:.3f} ({interval.low:.3f} to {interval.high:.3f})"


def documents(options):
    """Each long text, with questions spread evenly over the articles that it holds whole."""
    articles = list(read_documents(options.data))
    rows = long_documents(options.data, options.model, options.tokens, options.documents)
    for row in rows.split("\n"):
        text = json.loads(row)["context"]
        held = [each for each in articles if each.text in text]
        held = held or [each for each in articles if each.text.startswith(text)]
        questions = [
            question
            for article in held
            for question in article.questions
            if question.answers[0] in text
        ]
        yield text, questions[:: max(len(questions) // options.questions, 1)][: options.questions]


def main():
    parser = arguments(__doc__)
    parser.add_argument("calibration", type=Path)
    parser.add_argument("gguf", type=Path, help="the model, quantized")
    parser.add_argument("--methods", nargs="+", default=["transform"])
    parser.add_argument("--tokens", type=int, default=2000)
    parser.add_argument("--documents", type=int, default=10)
    parser.add_argument("--questions", type=int, default=6, help="0 stops after the run")
    parser.add_argument("--mbit", type=float, default=30)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--flash-attn", default="auto", choices=["auto", "on", "off"])
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    settings = ["--threads", options.threads, "--flash-attn", options.flash_attn, "--parallel", 1]
    settings += ["--ctx-size", options.tokens + 512, "--cache-ram", 0]
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        slots = Path(scratch, "slots")
        with serving(find_program(), options.gguf, slots, *settings) as url:
            artefacts = simulate(options, url, slots)
            if not options.questions:
                return
            benchmark = Benchmark(options, url, slots, artefacts)
            build = benchmark.slot.client.properties.build_info
            print(f"{options.gguf.name} on llama-server {build}, {options.threads} threads")
            for number, document in enumerate(documents(options), 1):
                seconds, _ = timed(benchmark.run, *document)
                print(f"document {number}: {seconds:.0f} s", flush=True)
            benchmark.report()


if __name__ == "__main__":
    main()
