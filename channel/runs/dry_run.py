"""What a plan would run and fit, and roughly how many bytes and tokens it would take."""

from dataclasses import replace

from baton.models.cache_size import cache_row_bytes, carried_bytes, layer_count
from baton.record import Record
from baton.steps.chain import Chain
from baton.steps.step import Size
from baton.study.price import Tokens, total_cost
from baton.text.source import Role
from channel.runs.given import given_to
from channel.runs.plan import Plan
from channel.runs.preflight import cautions

# What a chat template and a reply's lead add to a prompt.
_TEMPLATE_TOKENS = 20
_BYTES_PER_TOKEN = 4


class MethodForecast(Record):
    """What one method would send over the whole task."""

    method: str
    transfers: int
    bytes_down: int
    """A rough total, with every lookup taken up to its cap."""
    receiver_tokens_in: int
    sender_tokens_out: int
    cost: float | None
    """Rough totals too, with every reply taken up to its limit."""


class Forecast(Record):
    """What `--dry-run` prints."""

    documents: int
    questions: int
    source_tokens: int
    methods: tuple[MethodForecast, ...]
    cost: float | None
    """Of all the methods, or None if neither end has a price."""
    artefacts: tuple[str, ...]
    """What is fitted first, unless it has been before."""
    cautions: tuple[str, ...]
    """What will go wrong, or is probably not what was meant."""


def forecast(plan: Plan) -> Forecast:
    """The forecast, from the models' configurations and tokenizers alone."""
    documents = plan.documents
    sizes = _source_sizes(plan)
    asking = sum(_asking_tokens(plan, q.ask) for each in documents for q in each.questions)
    methods = [
        _method_forecast(plan, info.label, chain, sizes, asking)
        for info, chain in zip(plan.methods, plan.chains, strict=True)
    ]
    return Forecast(
        documents=len(documents),
        questions=sum(len(document.questions) for document in documents),
        source_tokens=sum(size.source_tokens for size in sizes),
        methods=tuple(methods),
        cost=sum(method.cost or 0 for method in methods) if plan.scenario.prices else None,
        artefacts=tuple(plan.fitted_steps),
        cautions=tuple(cautions(plan)),
    )


def _source_sizes(plan: Plan) -> list[Size]:
    folder = plan.description("receiver")
    row_bytes, layers = (cache_row_bytes(folder), layer_count(folder)) if folder else (0, 0)
    sizes = []
    for document in plan.documents:
        count = max(plan.source_tokens("receiver", document), 1)
        sizes.append(Size(count, len(document.text.encode()) / count, count, row_bytes, layers))
    return sizes


def _asking_tokens(plan: Plan, question: str) -> int:
    return _TEMPLATE_TOKENS + plan.count_tokens("receiver", f"{plan.style.instruction}\n{question}")


def _method_forecast(
    plan: Plan, label: str, chain: Chain, sources: list[Size], asking_tokens: int
) -> MethodForecast:
    folder, reader = plan.description("sender"), plan.description("receiver")
    sender_row_bytes = cache_row_bytes(folder) if folder else 0
    transfers, sent, sender_in, sender_out, text_in, answers = 0, 0.0, 0.0, 0.0, 0.0, 0
    for document, source in zip(plan.documents, sources, strict=True):
        if given := list(given_to(chain, document).values()):
            tokens = sum(plan.count_tokens("receiver", text) for text in given) / len(given)
            source = replace(source, tokens=tokens)
        questions = len(document.questions)
        count = questions if chain.aware else 1
        size, fetched = chain.estimate(source, sender_row_bytes), chain.caps.fetch_bytes
        transfers += count
        sent += count * size.bytes + questions * fetched
        sender_in += count * size.sender_tokens_in
        sender_out += count * size.sender_tokens_out
        if size.is_answer:
            continue
        answers += questions
        if chain.sends_cache:
            sent += count * carried_bytes(reader, source.source_tokens) if reader else 0
            sender_in += source.tokens
        else:
            text_in += questions * (size.tokens + fetched / _BYTES_PER_TOKEN)
    receiver_in = text_in + asking_tokens if answers else 0
    used: dict[Role, Tokens] = {
        "sender": Tokens(sender_in, sender_out),
        "receiver": Tokens(receiver_in, answers * plan.style.answer_tokens),
    }
    return MethodForecast(
        method=label,
        transfers=transfers,
        bytes_down=round(sent),
        receiver_tokens_in=round(receiver_in),
        sender_tokens_out=round(sender_out),
        cost=total_cost(plan.scenario.prices, used),
    )
