"""From a caller's options to a checked, frozen settings dataclass."""

from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from .errors import InputError

T = TypeVar("T")


def stated(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given. A domain's name is text, even where the caller wrote `holdout=2`."""
    return {name: str(value) if name == "holdout" else value for name, value in options.items() if value is not None}


def make_settings(schema: type[T], options: dict[str, Any]) -> T:
    """Build a settings dataclass from a caller's options. `None` leaves an option at its default."""
    given = stated(options)
    if unknown := given.keys() - schema.__dataclass_fields__.keys():  # type: ignore[attr-defined]
        raise InputError(f"Unknown setting {min(unknown)!r}. See the reference for the list.")
    try:
        # msgspec leaves defaults on the class, where saving would miss them. `replace` puts them on the instance.
        return replace(msgspec.convert(given, schema))  # type: ignore[type-var]
    except msgspec.ValidationError as error:
        problem, _, name = str(error).replace("`", "").partition(" - at $.")
        raise InputError(f"Bad value for {name}: {problem}." if name else problem) from None
