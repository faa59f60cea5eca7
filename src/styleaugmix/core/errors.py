"""The errors that users can act on. Each message names the cause and the remedy."""

import importlib
from collections.abc import Iterable
from types import ModuleType


class Error(Exception):
    """Base of every error that styleaugmix raises on purpose."""


class InputError(Error, ValueError):
    """An image, table, file or setting cannot be used as given."""


class JobError(Error, RuntimeError):
    """A job stopped part of the way. What it had saved is intact."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names for a message, without letting a thousand of them bury it."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that needs one of the package's optional extras."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"{error}. Install styleaugmix with its [{extra}] extra.") from error
