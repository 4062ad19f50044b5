"""Loading a user's file of steps, messages and readers, in whichever process needs it."""

import importlib.util
import sys
import traceback
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader
from pathlib import Path

from protocol.errors import InputError


def load_plugins(paths: Iterable[str | Path]) -> None:
    """Run each file once. Its classes register themselves as they are defined."""
    for path in (Path(path).resolve() for path in paths):
        name = f"baton plugin {path}".replace(".", "_")
        if name in sys.modules:
            continue
        if not path.is_file():
            raise InputError(f"the plugin {path} does not exist")
        loader = SourceFileLoader(name, str(path))
        spec = importlib.util.spec_from_loader(name, loader)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(module)
        except Exception as error:
            del sys.modules[name]
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
            place = f"{path}{lines[-1] if lines else ''}"
            raise InputError(f"{place}: {type(error).__name__}: {error}") from error
