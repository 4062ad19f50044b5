"""The one training loop: AdamW on a schedule, with progress, and resumed where it was stopped."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from statistics import fmean

from baton.errors import InputError
from baton.fitting.checkpoint import Tensors
from baton.fitting.context import FitContext
from baton.lazy import Tensor, torch
from baton.progress import Countdown

_WARM_UP_SHARE = 0.1
_WEIGHT_DECAY, _LONGEST_GRADIENT = 0.01, 1.0
_LOSSES_SHOWN = 20


def train(
    context: FitContext,
    module: torch.nn.Module,
    loss_at: Callable[[int], Tensor],
    steps: int,
    rate: float,
    own_rates: Mapping[str, float] | None = None,
) -> Tensors:
    """The module's state after `steps` steps, with each step's loss under `losses`.

    A step's data must follow from its number alone, so that a resumed fit ends as any other does.
    `own_rates` take the place of `rate` for some parameters, by the last part of their names.
    """
    parameters = dict(module.named_parameters())
    by_rate: dict[float, list[torch.nn.Parameter]] = {}
    for name, parameter in parameters.items():
        own = (own_rates or {}).get(name.rpartition(".")[2], rate)
        by_rate.setdefault(own, []).append(parameter)
    groups = [{"params": each} for each in by_rate.values()]
    optimizer = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
    losses: list[float] = []
    if saved := context.saved.read("training"):
        losses = saved.pop("losses").tolist()
        _restore(saved, parameters, optimizer)
    module.train()
    countdown = Countdown(steps, len(losses))
    for step in range(len(losses), steps):
        torch.manual_seed(step)
        for group, peak in zip(optimizer.param_groups, by_rate, strict=True):
            group["lr"] = peak * _schedule((step + 0.5) / steps)
        with torch.enable_grad():
            loss = loss_at(step)
            if not loss.isfinite():
                raise InputError(f"training diverged at step {step + 1}: its loss is not finite")
            loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters.values(), _LONGEST_GRADIENT)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        so_far = f"step {step + 1} of {steps}, loss {fmean(losses[-_LOSSES_SHOWN:]):.3f}"
        context.say(f"training: {so_far}{countdown.remark(step + 1)}")
        if context.saved.due:
            state = _state(parameters, optimizer) | {"losses": torch.tensor(losses)}
            context.saved.write("training", state)
    return dict(module.eval().state_dict()) | {"losses": torch.tensor(losses)}


def restored(
    build: Callable[[], torch.nn.Module], tensors: Tensors, device: str
) -> torch.nn.Module:
    """A module that holds what `train` returned, ready to be used."""
    with torch.device("meta"):
        module = build()
    module.load_state_dict({name: tensors[name] for name in module.state_dict()}, assign=True)
    return module.to(device).eval().requires_grad_(False)


def _schedule(progress: float) -> float:
    return min(progress / _WARM_UP_SHARE, (1 - progress) / (1 - _WARM_UP_SHARE))


def _state(parameters: dict[str, torch.nn.Parameter], optimizer: torch.optim.Optimizer) -> Tensors:
    def entries(parameter: torch.nn.Parameter) -> Iterable[tuple[str, Tensor]]:
        return {"value": parameter.detach(), **optimizer.state[parameter]}.items()

    return {f"{name} {kind}": t for name, each in parameters.items() for kind, t in entries(each)}


def _restore(
    saved: Tensors, parameters: dict[str, torch.nn.Parameter], optimizer: torch.optim.Optimizer
) -> None:
    for key, tensor in saved.items():
        name, kind = key.split()
        if kind == "value":
            parameters[name].data.copy_(tensor)
        else:
            optimizer.state[parameters[name]][kind] = tensor.to(parameters[name].device)
