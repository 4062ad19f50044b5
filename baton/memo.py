"""Keeping results: in memory for as long as their subject lives, and on disk."""

import os
from collections.abc import Callable, Hashable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])


def cached_on_first_argument(function: Function) -> Function:
    """Like `functools.cache`, which would keep a user's model or an artefact alive for ever."""

    @wraps(function)
    def cached(subject: object, *arguments: Hashable) -> Any:
        results = vars(subject).setdefault("_cached_results", {})
        if (function, arguments) not in results:
            results[function, arguments] = function(subject, *arguments)
        return results[function, arguments]

    return cast(Function, cached)


def cache_folder() -> Path:
    """Where Baton keeps what it can make again: `$BATON_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("BATON_CACHE") or user_cache_path("baton")).resolve()
