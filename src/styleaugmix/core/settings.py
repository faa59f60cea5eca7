"""Settings: frozen dataclasses whose fields each carry a type, limits, a default and a help text.

The command line and the functions' signatures are derived from them, so a module of settings imports no
numerical library.
"""

import inspect
import os
import textwrap
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, Field, dataclass, fields, replace
from typing import Annotated, Any, get_args, get_origin

import msgspec
from msgspec import Meta

from .errors import InputError, listing

CONSISTENCY_WEIGHT = 4.0
"""The default weight of the Jensen-Shannon term, in `consistency_loss` and in training alike."""


def about(text: str, *, default: str | None = None, flag: str | None = None, **limits: Any) -> Meta:
    """A setting's help text and msgspec's limits, for `Annotated`.

    `default` words a default that depends on the data or on other settings. `flag` replaces the usual flag.
    """
    return Meta(description=text, extra={"default": default, "flag": flag}, **limits)


Seed = Annotated[int, about("The seed of every random draw.", ge=0, lt=2**63 - 1)]
Holdout = Annotated[str | None, about("A hospital (a domain) to keep from all training and model selection.")]


@dataclass(frozen=True)
class Setting:
    """One field of a settings dataclass, as users see it."""

    name: str
    kind: Any
    default: Any
    """None where it is worked out later."""
    help: str
    flag: str | None


def settings_in(schema: type) -> list[Setting]:
    """The fields of `schema` that have an `about`."""
    return [setting for field in fields(schema) if (setting := _described(field))]


def lists_settings[Function: Callable[..., Any]](
    *schemas: type, without: Collection[str] = ()
) -> Callable[[Function], Function]:
    """Show each setting in place of `**options`, in a function's signature and under its docstring's `Args`."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = {name: p for name, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
        settings = {
            s.name: s for schema in schemas for s in settings_in(schema) if s.name not in [*own, *without]
        }.values()
        added = [
            inspect.Parameter(s.name, inspect.Parameter.KEYWORD_ONLY, default=s.default, annotation=s.kind)
            for s in settings
        ]
        function.__signature__ = signature.replace(parameters=[*own.values(), *added])  # type: ignore[attr-defined]
        entries = "\n".join(textwrap.fill(f"{s.name}: {s.help}", 100, subsequent_indent="    ") for s in settings)
        lines = inspect.cleandoc(function.__doc__ or "").splitlines()
        function.__doc__ = "\n".join(
            textwrap.indent(entries, "    ") if line.strip().startswith("**options") else line for line in lines
        )
        return function

    return decorate


def stated(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, as plain values. A domain's name is text, even if it is written `holdout=2`."""
    given = {name: _plain(name, value) for name, value in options.items() if value is not None}
    return {name: str(value) if name == "holdout" else value for name, value in given.items()}


def make_settings[Settings](schema: type[Settings], options: Mapping[str, Any]) -> Settings:
    """Build a settings dataclass from a caller's options. `None` leaves an option at its default."""
    given, known = stated(options), [field.name for field in fields(schema)]  # type: ignore[arg-type]
    if unknown := given.keys() - known:
        raise InputError(f"Unknown setting {min(unknown)!r}. The known ones are {listing(known, 40)}.")
    try:
        # msgspec leaves defaults on the class, where saving would miss them. `replace` puts them on the instance.
        return replace(msgspec.convert(given, schema))  # type: ignore[type-var]
    except msgspec.ValidationError as error:
        problem, _, name = str(error).replace("`", "").partition(" - at $.")
        if not name:
            raise InputError(problem) from None
        advice = next((f" {s.help}" for s in settings_in(schema) if s.name == name), "")
        raise InputError(f"Bad value for {name}: {problem}.{advice}") from None


def _described(field: Field) -> Setting | None:
    if get_origin(field.type) is not Annotated:
        return None
    kind, *notes = get_args(field.type)
    note = next((note for note in reversed(notes) if note.description), None)
    if note is None:
        return None
    worded = note.extra["default"]
    default = None if worded or field.default is MISSING else field.default
    shown = worded or (None if default in (None, "", ()) else default)
    text = note.description + ("" if shown is None else f" Default: {shown}.")
    return Setting(field.name, kind, default, text, note.extra["flag"])


def _plain(name: str, value: Any) -> Any:
    """NumPy's and PyTorch's numbers become Python's, and paths become text."""
    try:
        return msgspec.to_builtins(
            value, enc_hook=lambda odd: odd.tolist() if hasattr(odd, "tolist") else os.fspath(odd)
        )
    except TypeError:
        raise InputError(f"Bad value for {name}: a {type(value).__name__}. Give a number or a text.") from None
