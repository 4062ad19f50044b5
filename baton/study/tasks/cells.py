"""Lists and dicts that were written into one cell: as JSON, or as Python and NumPy print them."""

import ast
import json
import re
import warnings
from typing import Any

from baton.study.tasks.rows import JSON, Number

_OPENING = re.compile(r"""\s*(?:[\[{]|array\(|\(["'])""")
# NumPy leaves out the commas, which Python's own parser would take as joining the strings.
_TOKEN = re.compile(
    r"""(?:[\s,:]|dtype=(?:'[^']*'|\w+)|shape=\([\d, ]*\))*+(?:
        (?P<string>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")
      | [“‘](?P<curled>.*?)[”’](?=\s*[,:\]}])
      | (?P<number>-?\d+\.?\d*(?:e[+-]?\d+)?)
      | (?P<open>[\[{(]|(?:array|list|np\.\w+)\()
      | (?P<close>[\]})])
      | (?P<constant>None|nan|NaN|null|True|False|true|false)
    )""",
    re.VERBOSE | re.DOTALL,
)
_MAX_DEPTH = 32


def structure(cell: Any) -> Any:
    """The list or dict that a cell spells out. Any other value is returned as it is."""
    if not isinstance(cell, str) or not _OPENING.match(cell):
        return cell
    try:
        return JSON.decode(cell)
    except (json.JSONDecodeError, RecursionError):
        pass
    try:
        return _printed(cell.strip())
    except (ValueError, SyntaxError):
        return cell


def _printed(text: str) -> Any:
    unclosed: list[tuple[str, list[Any]]] = []
    at = 0
    while len(unclosed) <= _MAX_DEPTH and (token := _TOKEN.match(text, at)):
        at = token.end()
        if token["open"]:
            unclosed.append((token["open"], []))
            continue
        value = _container(*unclosed.pop()) if token["close"] else _scalar(token)
        if unclosed:
            unclosed[-1][1].append(value)
        elif at == len(text):
            return value
        else:
            break
    raise ValueError("not a printed value")


def _container(opening: str, items: list[Any]) -> Any:
    if opening == "{":
        return dict(zip(map(str, items[::2]), items[1::2], strict=True))
    if opening in ("[", "("):
        return items
    (wrapped,) = items  # As in array([...]) or np.int64(7).
    return wrapped


def _scalar(token: re.Match[str]) -> str | bool | None:
    if token["string"]:
        with warnings.catch_warnings(action="ignore"):  # A stray backslash stays as it is.
            return str(ast.literal_eval(token["string"]))
    if token["number"]:
        return Number(token["number"].removesuffix("."))  # NumPy prints 7.0 as "7.".
    if token["constant"]:
        return {"true": True, "false": False}.get(token["constant"].lower())
    return token["curled"]
