"""The timeline as JavaScript, made by running it on symbols, so that its logic is written once."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from baton.study.tcp import Flow
from baton.study.timeline import Conditions, Timeline

_OPERATIONS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "power": "Math.pow({}, {})",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "less_equal": "{} <= {}",
    "maximum": "Math.max({}, {})",
    "minimum": "Math.min({}, {})",
    "ceil": "Math.ceil({})",
    "log2": "Math.log2({})",
    "where": "{} ? {} : {}",
}

Body = dict[str, str]
"""A function's expressions in the order of their evaluation, with the constant that holds each."""


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for a number, and records what NumPy is asked to do with it."""

    def __init__(self, expression: str, body: Body) -> None:
        self._body = body
        self.name = body.setdefault(expression, f"v{len(body)}")

    def __array_ufunc__(self, operation: np.ufunc, _method: str, *operands: Any, **_: Any) -> Any:
        return self._apply(operation.__name__, operands)

    def __array_function__(self, function: Any, _types: Any, operands: Any, _options: Any) -> Any:
        # `np.all` only ever guards a short cut, and the long way holds for any number.
        return False if function is np.all else self._apply(function.__name__, operands)

    def __bool__(self) -> bool:
        raise TypeError("the timeline branches on a number, so it cannot be traced: use np.where")

    def _apply(self, operation: str, operands: tuple[Any, ...]) -> "_Symbol":
        return _Symbol(_OPERATIONS[operation].format(*map(_source, operands)), self._body)


def timeline_module() -> str:
    """A module with `Timeline` as two classes: for an idle connection, and for one kept warm."""
    return _class("IdleTimeline", kept_warm=False) + _class("WarmTimeline", kept_warm=True)


def _class(name: str, kept_warm: bool) -> str:
    message = "size", "making", "taking"
    methods = [
        _constructor(kept_warm),
        _method("sendDown", Timeline.send_down, message, kept_warm),
        _method("sendUp", Timeline.send_up, message, kept_warm),
        _method("firstToken", Timeline.first_token, ("seconds",), kept_warm),
    ]
    return f"export class {name} {{\n{''.join(methods)}}}\n"


def _constructor(kept_warm: bool) -> str:
    body: Body = {}
    ahead: Any = _Symbol("ahead", body)
    timeline = Timeline(_conditions(body, kept_warm), ahead)
    stores = [f"this.{key} = {_source(vars(part)[name])};" for key, part, name in _state(timeline)]
    return _function("constructor(given, ahead)", ["this.given = given;", *_lines(body), *stores])


def _method(name: str, method: Callable[..., Any], takes: tuple[str, ...], kept_warm: bool) -> str:
    body: Body = {}
    timeline, before = Timeline(_conditions(body, kept_warm), 0), {}
    for key, part, field in _state(timeline):
        before[key] = vars(part)[field] = _Symbol(f"this.{key}", body)
    result = method(timeline, *(_Symbol(each, body) for each in takes))
    stores = [
        f"this.{key} = {_source(vars(part)[field])};"
        for key, part, field in _state(timeline)
        if vars(part)[field] is not before[key]
    ]
    returning = [] if result is None else [f"return {_source(result)};"]
    return _function(f"{name}({', '.join(takes)})", [*_lines(body), *stores, *returning])


def _conditions(body: Body, kept_warm: bool) -> Conditions:
    def given(name: str) -> Any:
        return _Symbol(f"this.given.{name}", body)

    speeds = given("senderSpeed"), given("receiverSpeed")
    return Conditions(given("down"), given("up"), given("rtt"), "warm", *speeds, kept_warm)


def _state(timeline: Timeline) -> Iterator[tuple[str, Timeline | Flow, str]]:
    """Each number that a timeline holds: its name in JavaScript, its holder and its field."""
    parts: dict[str, Timeline | Flow] = {"": timeline, "down": timeline.down, "up": timeline.up}
    for prefix, part in parts.items():
        for field, value in list(vars(part).items()):
            if type(value) in (int, float, _Symbol):
                yield prefix + field, part, field


def _source(value: _Symbol | float) -> str:
    return value.name if isinstance(value, _Symbol) else repr(value).replace("inf", "Infinity")


def _lines(body: Body) -> list[str]:
    return [f"const {name} = {expression};" for expression, name in body.items()]


def _function(signature: str, lines: list[str]) -> str:
    return "\n    ".join([f"  {signature} {{", *lines]) + "\n  }\n"
