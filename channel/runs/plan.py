"""All that can be settled about a run before a model is loaded."""

import math
import sys
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

from baton.errors import InputError
from baton.handoff.usage import usage_of
from baton.labels import StepSpec
from baton.models.model_files import count_tokens, locate, located, window
from baton.models.spec import ModelSpec, Style
from baton.plugins import load_plugins
from baton.servers.checkpoint import ServedCheckpoint
from baton.steps.chain import Chain, fitted_steps
from baton.steps.step import known_steps
from baton.study.record.events import MethodInfo, RunStarted
from baton.study.record.results import BASELINE, FLOOR
from baton.study.scenario.load import load_scenario
from baton.study.scenario.methods import Method
from baton.study.scenario.schema import End
from baton.study.scorers import ReplyScorer, find_scorer
from baton.study.tasks.document import Document
from baton.study.tasks.rows import listed
from baton.study.tasks.style import answering_style
from baton.text.instruction import split_instruction
from baton.text.source import Role, Text
from channel.runs.given import check_given
from channel.runs.growth import documents_in_order, methods_in_order
from channel.runs.servers import check_servers
from protocol.control import Fit, ReceiverSetup, SenderSetup

_ROLES: tuple[Role, Role] = ("sender", "receiver")
_LONG_LINE_CHARACTERS = 200
# For a model whose window is larger still, or has no limit.
_MOST_TOKENS_COUNTED = 2**20


class Plan:
    """A scenario with its task read and its methods checked, and the agents' setups from it."""

    def __init__(
        self,
        scenario: str | Path,
        overrides: Sequence[str] = (),
        plugins: Sequence[Path] = (),
        earlier: RunStarted | None = None,
    ) -> None:
        """`earlier` is the start of a run to go on with, whose numbering is kept."""
        steps = known_steps()
        load_plugins(plugins)
        self.plugins = tuple(str(plugin.resolve()) for plugin in plugins)
        self._locate, self._located = cache(locate), cache(located)
        self.scenario = load_scenario(scenario, overrides, steps, Chain.from_specs)
        self.settings = self.scenario.settings
        self._methods = list(self.scenario.methods)
        self.chains = [Chain.from_specs(method.steps) for method in self._methods]
        self._add_control(BASELINE)
        check_servers(self.scenario, [method.label for method in self._methods], self.chains)
        self._count_source = cache(self.count_tokens)
        sampled = earlier.sample.titles if earlier and earlier.sample else ()
        self.material = self.settings.task.material(self._count_tokens, first=sampled)
        self.documents = documents_in_order(self.material.documents, earlier)
        self._check_task()
        self.earlier, self.scorer = earlier, self._find_scorer()
        self.awaits_questions = self.settings.task.draft is not None
        """Whether its documents have only stand-ins, until their questions are drafted."""
        self.drafting_deadline = math.inf
        """The `time.monotonic()` after which no more documents are drafted for."""
        if self.settings.judge or not self._has_gold():
            self._add_control(FLOOR)  # Such scores are read beside what they are with nothing sent.
        if earlier:
            self._keep_numbers(earlier)
        self._check_methods()
        self.calibration = self._load_calibration()
        self.fitted_steps = fitted_steps(self.chains, self.calibration)
        self.style = self._style()

    def take_questions(self, documents: Sequence[Document]) -> None:
        """Go on with these documents, which have their drafted questions."""
        self.documents = documents_in_order(documents, self.earlier)
        self.awaits_questions, self.style = False, self._style()
        self._check_methods()

    @property
    def is_judged_against_text(self) -> bool:
        """Whether it has a judge, but nothing for that to go by except the full text's answers."""
        return self.settings.judge is not None and not self._has_gold()

    @property
    def questions_by(self) -> tuple[str, ...]:
        """The models that wrote some of its questions."""
        models = {each.written_by_model for d in self.documents for each in d.questions}
        return tuple(sorted(filter(None, models)))

    def model(self, role: Role, name: str | None = None) -> ModelSpec:
        """One end's model, or another run in the same way. It is downloaded if need be."""
        return self._spec(self.scenario.end(role), name)

    def judge_model(self) -> ModelSpec | None:
        """The judge's model, if there is a judge. It is downloaded if need be."""
        return self._spec(self.settings.judge) if self.settings.judge else None

    @cached_property
    def methods(self) -> tuple[MethodInfo, ...]:
        """What the transcript records of each method."""
        return tuple(
            MethodInfo(
                label=method.label,
                wp30="+".join(step.wp30 for step in chain.steps if step.wp30),
                fidelity="+".join(dict.fromkeys(step.fidelity for step in chain.steps)),
                aware=chain.aware,
                sends_cache=chain.sends_cache,
                is_hand_off=all(step.is_hand_off for step in chain.steps),
                caps=chain.caps,
                recipes=tuple(fitted_steps([chain], self.calibration)),
                asked_for=method in self.scenario.methods,
                usage=usage_of(method.steps),
            )
            for method, chain in zip(self._methods, self.chains, strict=True)
        )

    def description(self, role: Role) -> Path | None:
        """The folder of one end's configuration, without weights. None if only a server has it."""
        end = self.scenario.end(role)
        return None if end.is_text_only else self._locate(str(end.model), weights=False)

    def window(self, role: Role) -> int:
        """The most tokens that one end reads, or `sys.maxsize` if no limit is known."""
        folder = self.description(role)
        return window(folder) if folder else sys.maxsize

    def count_tokens(self, role: Role, text: str, enough: int = sys.maxsize) -> int:
        """A text's length for one end. Far past `enough` tokens, the rest is estimated."""
        if folder := self.description(role):
            return count_tokens(folder, text, enough)
        return ServedCheckpoint(self.model(role)).count(text, enough).tokens

    def source_tokens(self, role: Role, document: Document) -> int:
        """A document's length for one end. Far beyond that end's window, it is an estimate."""
        return self._count_source(role, document.text, min(self.window(role), _MOST_TOKENS_COUNTED))

    def sender_setup(self, artefacts: dict[str, str]) -> SenderSetup:
        """What the sender starts with, given the artefacts' files by recipe."""
        return SenderSetup(
            model=self.model("sender"),
            receiver=self.model("receiver"),
            methods=tuple(method.steps for method in self._methods),
            fidelity=self.settings.fidelity,
            style=self.style,
            plugins=self.plugins,
            artefacts=artefacts,
        )

    def receiver_setup(self, artefacts: dict[str, str]) -> ReceiverSetup:
        """What the receiver starts with. It gets only the artefacts that it decodes with."""
        steps = self.fitted_steps
        needed = {r: path for r, path in artefacts.items() if steps[r].receiver_needs_artefact}
        return ReceiverSetup(
            model=self.model("receiver"),
            takes_caches=any(chain.sends_cache for chain in self.chains),
            style=self.style,
            plugins=self.plugins,
            artefacts=needed,
        )

    def fit_command(self) -> Fit | None:
        """None if no method needs an artefact."""
        if not self.fitted_steps:
            return None
        twins = {role: self.scenario.end(role).fit_with for role in _ROLES}
        return Fit(
            setup=self.sender_setup({}),
            calibration=self.calibration,
            fit_with={role: self.model(role, twin) for role, twin in twins.items() if twin},
        )

    def _add_control(self, name: str) -> None:
        if all(method.label != name for method in self._methods):
            self._methods.append(method := Method((StepSpec(name=name),)))
            self.chains.append(Chain.from_specs(method.steps))

    def _keep_numbers(self, earlier: RunStarted) -> None:
        for info in earlier.methods:
            if not info.asked_for and info.label == FLOOR:
                self._add_control(FLOOR)
        self._methods = methods_in_order(self._methods, earlier)
        self.chains = [Chain.from_specs(method.steps) for method in self._methods]

    def _has_gold(self) -> bool:
        return any(each.has_gold for document in self.documents for each in document.questions)

    def _find_scorer(self) -> ReplyScorer | None:
        try:
            return find_scorer(self.settings.scorer) if self.settings.scorer else None
        except InputError as error:
            raise self._error("scorer", str(error)) from error

    def _style(self) -> Style:
        settings = self.settings
        is_marked = bool(settings.judge or settings.scorer) and not settings.task.draft
        return answering_style(self.documents, self._prompt(), settings.answer_tokens, is_marked)

    def _spec(self, end: End, name: str | None = None) -> ModelSpec:
        name = name or str(end.model)
        options = end.model_dump(include={"backend", "device", "dtype"})
        return self._located(ModelSpec(name=name, folder="", server=end.server, **options))

    def _count_tokens(self, text: str) -> int:
        return self.count_tokens("receiver", text)

    def _check_task(self) -> None:
        documents, headings = self.documents, self.material.headings
        for number, document in enumerate(documents, start=1):
            if not document.questions:
                problem = f"document {number} has no `questions`"
                if headings:
                    problem += f". The headings are {listed(headings)}; name one in `columns:`"
                raise self._error("task", problem)
            if bool(document.turns) != bool(documents[0].turns):
                raise self._error(
                    "task",
                    f"of documents 1 and {number}, only one is a conversation; the two kinds get "
                    "different prompts, so give each its own run",
                )
        if not documents:
            raise self._error("task", "it holds no documents")

    def _check_methods(self) -> None:
        if len(self.documents) < 2 and any(chain.sources_needed > 1 for chain in self.chains):
            raise self._error("methods", "the wrong document needs a task of two or more")
        for chain in self.chains:
            try:
                chain.check_question_comes_last(of_conversation=bool(self.documents[0].turns))
            except InputError as error:
                raise self._error("methods", str(error)) from error
        check_given(self.chains, self.material, self.settings.task.draft is not None)

    def _prompt(self) -> str | None:
        if prompt := self.settings.prompt:
            try:
                split_instruction(prompt)
            except InputError as error:
                raise self.scenario.tree.error(("prompt",), str(error)) from error
        return prompt

    def _load_calibration(self) -> tuple[Text, ...]:
        if not self.settings.calibration:
            return ()
        passages = tuple(each.source for each in self.settings.calibration.load(self._count_tokens))
        fitted_on = {stretch for each in passages for stretch in _stretches(each.text)}
        for number, document in enumerate(self.documents, start=1):
            if not fitted_on.isdisjoint(_stretches(document.text)):
                raise self._error(
                    "calibration",
                    f"it shares text with document {number} of the task, and nothing may be "
                    "fitted on what it is judged on",
                )
        return passages

    def _error(self, key: str, problem: str) -> InputError:
        return self.scenario.tree.error((key,), f"`{key}`: {problem}")


def _stretches(text: str) -> list[str]:
    """The text, and those of its lines that are too long to recur by chance."""
    return [text, *(line for line in text.split("\n") if len(line) >= _LONG_LINE_CHARACTERS)]
